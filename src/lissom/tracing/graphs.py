"""The graph of a trace, written as Python that records it again for other sizes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lissom.backends.generated import define
from lissom.graph.node import (
    LEAF,
    SCALAR,
    UNSETTLED,
    Node,
    signature,
    topological,
    type_of,
)
from lissom.handles.cell import uploaded
from lissom.handles.recording import operand
from lissom.runtime.counts import counts_in
from lissom.shapes.proxy import Traced
from lissom.shapes.symint import Count, SymInt, is_counted, sym_max, sym_min
from lissom.tracing.tensors import Store, value_of

if TYPE_CHECKING:  # a trace has templates of its own
    from lissom.tracing.trace import Trace

VARIABLE = re.compile(r"\b[svc]\d+\b")  # a number, a ragged size or a count of a script


class Key(int):
    """A random op's key. A replay draws its own, once its guards have held."""

    name: str


class CannotReplay(Exception):
    """Its message is the reason."""


def pin(attrs: Any) -> Any:
    """Guards any number that an op builds into its program."""
    if type(attrs) is Traced:
        attrs._script.pinned(attrs)
    elif isinstance(attrs, SymInt):
        if is_counted(attrs):
            raise CannotReplay("it needs a size that depends on values")
        attrs.static_value()
    elif isinstance(attrs, tuple):
        for part in attrs:
            pin(part)
    return attrs


def needed_counts(roots: Sequence[Any], given: Sequence[Node] = ()) -> set[Count]:
    """The unknown counts that `roots`, which are nodes and sizes, need, and those that these need in turn."""
    fresh = [root for root in roots if type(root) is Node]
    sizes = [root for root in roots if type(root) is not Node]
    seen, counts = set(given), set[Count]()
    while fresh or sizes:
        added = topological(fresh, seen)
        seen.update(added)
        found = {count for count in counts_in(added, sizes) if not count.script} - counts
        counts, fresh, sizes = counts | found, [count.node for count in found], []
    return counts


def given_nodes(trace: Trace) -> list[Node]:
    """Those that a replay has before it runs the graph."""
    stand_ins = [store.stand_in for store in trace.tensors.stores.values()]
    return [*stand_ins, *trace.uploads, *trace.measures.sources]


def inputs_of(roots: Sequence[Any], given: Sequence[Node]) -> tuple[list[Any], list[Node]]:
    """The nodes and counts that `roots` need, each after those that it depends on, and which of the `given`
    nodes they read."""
    nodes = [root for root in roots if type(root) is Node]
    order: list[Any] = []
    for count in sorted(needed_counts(roots, given), key=lambda count: count.symbol):
        order += [*topological([count.node], [*given, *order]), count]
    order += topological(nodes, [*given, *order])
    read, known = [source for node in order if type(node) is Node for source in node.inputs], set(given)
    return order, [node for node in dict.fromkeys(read + nodes) if node in known]


def _leaf_source(trace: Trace, node: Node, store: Store | None) -> str:
    script = trace.script
    if store:
        shared = f"{script.constant(value_of)}(cell) if (cell := {store.name}._cell).shared else cell.node"
        return f"{store.name}._node or ({shared})"
    if node in trace.measures.sources:
        return trace.measures.sources[node]
    if trace.uploads[node] is None:
        return script.constant(node)
    parts = ", ".join(map(script.source, (node.dtype, node.shape, node.type.device)))
    type = f"{script.constant(type_of)}({parts})"
    return f"{script.constant(uploaded)}({script.source(trace.uploads[node])}, {type})"


def _number_source(trace: Trace, node: Node) -> str:
    value = trace.scalars.get(node, node.data)
    return value.name if type(value) is Key else trace.script.source(value)


def _node_source(trace: Trace, node: Node, inputs: list[str]) -> str:
    script, sig = trace.script, node.sig
    if sig.op is SCALAR:
        return f"operand({_number_source(trace, node)})"
    if sig.op is LEAF or node.born < trace.began:
        raise CannotReplay("it uses a tensor that no guard covers")
    attrs = script.constant(pin(sig.attrs))
    if sig.token != UNSETTLED:
        step = script.constant(sig)
    else:  # it may hold a count, and so the trace's inputs
        types = "".join(f", {name}.type" for name in inputs)
        step = f"signature({script.constant(sig.op)}, {attrs}, {script.source(sig.sizes)}{types})"
    return f"Node({step}, ({''.join(name + ', ' for name in inputs)}), {script.constant(node.data)})"


class Recorded(NamedTuple):
    """A template's graph for some sizes."""

    roots: list[Any]
    nodes: list[Node]  # by their places, the leaves first
    places: dict[Node, int]
    counts: list[Count]
    counted: list[Node]  # the node of each count


class Template:
    """A trace's graph as Python. It holds no node of the trace, but for constants.

    `record(leaves, *numbers)` gives the roots and, if asked, the nodes and the counts. The rest are
    expressions in a replay's variables, and those of nodes are listed by the nodes' places.
    """

    def __init__(self, trace: Trace, roots: Sequence[Any], is_last: bool = True) -> None:
        script, stores = trace.script, {store.stand_in: store for store in trace.tensors.stores.values()}
        given, kept = set(given_nodes(trace)), [root for root in roots if type(root) is Node]
        order, inputs = inputs_of(roots, list(given))
        written = {node: store for node, store in stores.items() if is_last and store.is_written}
        self.leaves = [_leaf_source(trace, node, stores.get(node)) for node in inputs]
        # How many holders of each leaf will let go of it. A cell that gets another value is one.
        self.released = [int(node in written) if is_last else -1 for node in inputs]
        places = {id(root): place for place, root in enumerate(roots)}
        self.written = [places[id(store.cell.node)] for store in written.values()]

        names, lines = {node: f"leaves[{number}]" for number, node in enumerate(inputs)}, []
        self.counts: list[str] = []
        for node in order:
            if type(node) is Count:
                node.symbol.name = name = script.fresh("c")
                self.counts.append(name)
                most, source = node.symbol.extent and node.symbol.extent - 1, names[node.node]
                text = f"(of_{name} := Count({source}, {source}, {script.constant(node.fetch)}, {most})).size"
            else:
                text = _node_source(trace, node, [names[source] for source in node.inputs])
                name = names[node] = f"n{len(names)}"
            lines.append(f"{name} = {text}")
        self.results = [names[root] if type(root) is Node else script.source(root) for root in roots]
        every = f"[{', '.join(names.values())}], [{', '.join(f'of_{name}' for name in self.counts)}]"
        lines.append(f"return [{', '.join(self.results)}], every and ({every})")

        self.released += [0] * (len(names) - len(inputs))
        for place, node in enumerate(names):
            if id(node) in places:
                self.released[place] = -1
        stored = names if self.counts else given.union(kept)  # a stage may store any node
        self.sizes = [list(map(script.source, () if x in given else x.sig.sizes)) for x in names]
        self.dims = [list(map(script.source, x.shape if x in stored else ())) for x in names]
        self.scalars = [_number_source(trace, node) if node.op is SCALAR else "" for node in names]
        mentioned = VARIABLE.findall(" ".join(itertools.chain(lines, *self.dims)))
        self.numbers = sorted({*mentioned} - {*self.counts})
        self.names, self.name = script.names, script.fresh("run")
        helpers = {"Node": Node, "Count": Count, "signature": signature, "operand": operand}
        helpers |= {"min": sym_min, "max": sym_max}
        self.record = define("record", ["leaves", *self.numbers, "every=False"], lines, self.names | helpers)

    def shape(self, place: int) -> str:
        return f"({''.join(size + ', ' for size in self.dims[place])})"

    def graph(self, *arguments: Any) -> Recorded:
        roots, (nodes, counts) = self.record(*arguments, True)
        places = {node: place for place, node in enumerate(nodes)}
        return Recorded(roots, nodes, places, counts, [count.node for count in counts])
