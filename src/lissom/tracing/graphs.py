"""The graph of a trace, and the two ways to replay it: call its program, or record it again."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from lissom.backends.generated import define
from lissom.graph.node import (
    CLOCK,
    LEAF,
    NEVER,
    SCALAR,
    UNSETTLED,
    Node,
    leaf,
    signature,
    topological,
    type_of,
)
from lissom.graph.symbolic import slot_name
from lissom.handles.cell import look_at, uploaded
from lissom.handles.recording import operand
from lissom.runtime import faults
from lissom.runtime.devices import BACKENDS
from lissom.runtime.evaluate import evaluate, program_for
from lissom.runtime.lines import with_lines
from lissom.runtime.program import Program
from lissom.shapes.devices import META
from lissom.shapes.proxy import Traced
from lissom.shapes.symint import Count, SymInt, is_counted, sym_max, sym_min
from lissom.tracing.tensors import value_of
from lissom.tracing.trace import Key, Trace

MOST_PROGRAMS = 8
_NAME = re.compile(r"\b[sv]\d+\b")
_SLOT = re.compile(r"\bs\d+_\d+\b")
_OBVIOUS = re.compile(r"(.+) == \1|\((\w+) is \2 or .*")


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


def _ordered(roots: Sequence[Any], given: Sequence[Node]) -> list[Any]:
    """The nodes and counts that `roots` need, each after those that it depends on."""
    nodes = [root for root in roots if type(root) is Node]
    counts: dict[Count, None] = {}
    sizes = [root for root in roots if type(root) is not Node]
    seen, fresh = set(given), nodes
    while fresh or sizes:
        for node in topological(fresh, seen):
            seen.add(node)
            sizes += (*node.sig.sizes, *node.shape) if node.sig.token == UNSETTLED else ()
        found = [count for size in sizes if is_counted(size) for count in size.counts if not count.script]
        fresh, sizes = [count.node for count in found if count not in counts], []
        counts.update(dict.fromkeys(found))
    order: list[Any] = []
    for count in sorted(counts, key=lambda count: count.symbol):
        order += [*topological([count.node], [*given, *order]), count]
    return order + topological(nodes, [*given, *order])


class Template:
    """`run(leaves, cells, *numbers) or rerun(leaves, cells, *numbers)` gives the roots, given the cells that
    are written. `leaves` and `numbers` are the expressions for those arguments. Nothing here holds a node of the trace, but for its constants."""

    def __init__(self, trace: Trace, roots: Sequence[Any], has_history: bool) -> None:
        script, stores = trace.script, {store.stand_in: store for store in trace.tensors.stores.values()}
        given = [*stores, *trace.uploads]
        order = _ordered(roots, given)
        read = [source for node in order if type(node) is Node for source in node.inputs]
        wanted = set(given)
        inputs = list(
            dict.fromkeys(node for node in (*read, *roots) if type(node) is Node and node in wanted)
        )
        self.leaves = [self._leaf(trace, node, stores.get(node)) for node in inputs]
        # A buffer may be overwritten if only its cell holds it, and that is about to get another value.
        kept = {root for root in roots if type(root) is Node}
        self.holders = [
            -1 if node in kept else int(node in stores and stores[node].is_written) for node in inputs
        ]

        names = {node: f"leaves[{number}]" for number, node in enumerate(inputs)}
        lines, self.scalars = [], {}
        for node in order:
            if type(node) is Count:
                node.symbol.name = name = script.fresh("c")
                most, source = node.symbol.extent and node.symbol.extent - 1, names[node.node]
                lines.append(
                    f"{name} = Count({source}, {source}, {script.constant(node.fetch)}, {most}).size"
                )
                continue
            name = names[node] = f"n{len(names)}"
            lines.append(f"{name} = {self._node(trace, node, [names[source] for source in node.inputs])}")
        results = [names[root] if type(root) is Node else script.source(root) for root in roots]
        lines.append(f"return [{', '.join(results)}]")

        # What a program needs to know of each node, by its number.
        numbers = {node: number for number, node in enumerate(names)}
        self.roots = [numbers.get(root) if type(root) is Node else None for root in roots]
        self.wiring = [[] if node in wanted else [numbers[x] for x in node.inputs] for node in names]
        self.sizes = [
            list(map(script.source, node.shape if node in wanted else node.sig.sizes)) for node in names
        ]
        self.shapes = {numbers[node]: script.source(node.shape) for node in (*inputs, *kept)}
        self.scalars = {numbers[node]: self._number(trace, node) for node in names if node.op is SCALAR}
        text = " ".join([*lines, *self.shapes.values()])
        self.numbers = sorted(set(_NAME.findall(text)))
        self.ops = len(order)
        places = {id(root): place for place, root in enumerate(roots)}
        self.written = [places[id(store.cell.node)] for store in stores.values() if store.is_written]

        self.names = script.names
        helpers = {"Node": Node, "Count": Count, "signature": signature, "operand": operand}
        parameters = ["leaves", *self.numbers]
        self.record = define(
            "record", parameters, lines, script.names | helpers | {"min": sym_min, "max": sym_max}
        )
        devices = {node.type.device for node in kept - wanted}
        self.lazy: str | None = None  # why no program is called at once
        if has_history:
            self.lazy = "its results need gradients, so it fuses with the backward pass to come"
        elif len(order) > len(names) - len(inputs):
            self.lazy = "it has sizes that depend on values"
        elif len(devices) != 1 or META in devices:
            self.lazy = "it has no work on a single device"
        self.programs: list[tuple[list[Node], Program]] = []
        self.runners: list[Callable[..., Any]] = []
        self.example: tuple[Any, ...] = ()

    @staticmethod
    def _leaf(trace: Trace, node: Node, store: Any) -> str:
        script = trace.script
        if store:
            return f"{store.name}._node or ({script.constant(value_of)}(c) if (c := {store.name}._cell).shared else c.node)"
        if trace.uploads[node] is None:
            return script.constant(node)
        parts = ", ".join(map(script.source, (node.dtype, node.shape, node.type.device)))
        return f"{script.constant(uploaded)}({script.source(trace.uploads[node])}, {script.constant(type_of)}({parts}))"

    @staticmethod
    def _number(trace: Trace, node: Node) -> str:
        value = trace.scalars.get(node, node.data)
        return value.name if type(value) is Key else trace.script.source(value)

    def _node(self, trace: Trace, node: Node, inputs: list[str]) -> str:
        script, sig = trace.script, node.sig
        if sig.op is SCALAR:
            return f"operand({self._number(trace, node)})"
        if sig.op is LEAF or node.born < trace.began:
            raise CannotReplay("it uses a tensor that no guard covers")
        attrs, step = script.constant(pin(sig.attrs)), script.constant(sig)
        if sig.token == UNSETTLED:
            types = "".join(f", {name}.type" for name in inputs)
            step = f"signature({script.constant(sig.op)}, {attrs}, {script.source(sig.sizes)}{types})"
        return f"Node({step}, ({''.join(name + ', ' for name in inputs)}), {script.constant(node.data)})"

    def rerun(self, leaves: list[Node], cells: Any, *numbers: Any) -> list[Any]:
        if not self.example:
            self.example = ([leaf(node.type, None) for node in leaves], *numbers)
        if not self.lazy:
            for device in {node.type.device for node in leaves if node.sig.op is not LEAF}:
                evaluate(*dict.fromkeys([node for node in leaves if node.type.device is device]))
        if self.lazy or any(node.sig.op is not LEAF for node in leaves):
            return self._lazily(leaves, numbers)
        for runner in self.runners:
            if made := runner(leaves, cells, *numbers):
                self.names["run"] = runner
                return made
        self.names["run"] = runner = self._runner([leaf(node.type, None) for node in leaves], numbers)
        self.runners[MOST_PROGRAMS - 1 :] = []
        self.runners.insert(0, runner)
        return runner(leaves, cells, *numbers)

    def _lazily(self, leaves: list[Node], numbers: tuple[Any, ...]) -> list[Any]:
        made = self.record(leaves, *numbers)
        CLOCK.now += self.ops
        for node in made:
            if type(node) is Node and CLOCK.now - node.born > CLOCK.patience + self.ops:
                look_at(node)
        return made

    def _runner(self, blanks: list[Node], numbers: tuple[Any, ...]) -> Callable[..., Any]:
        """A function that checks the guards of the program for these sizes, and calls it."""
        made = self.record(blanks, *numbers)
        nodes = [node for node in made if node.op is not LEAF]
        outputs = {node: number for number, node in enumerate(nodes)}
        program = program_for(nodes)
        self.programs[MOST_PROGRAMS - 1 :] = []
        self.programs.insert(0, (nodes, program))
        own: dict[Node, Any] = dict(zip(made, self.roots, strict=True))
        for node in nodes:
            own.update(zip(node.inputs, self.wiring[own[node]], strict=True))

        formulas: dict[str, str] = {}
        slots = {}
        for place, node in enumerate(nodes):
            for dim, text in enumerate(self.sizes[own[node]]):
                bare = text.strip("()")
                slots[slot_name((place, dim))] = (
                    bare if bare.isalnum() else formulas.setdefault(text, f"z{len(formulas)}")
                )

        def spelled(line: str) -> str:
            return _SLOT.sub(lambda match: slots[match[0]], line)

        device = nodes[0].type.device
        guards = [guard for guard in map(spelled, program.guards) if not _OBVIOUS.fullmatch(guard)]
        guards += [f"nodes[{number}].born == {NEVER}" for number in range(len(blanks))]
        guards.append("backends[device] is backend")
        lines = [f"{name} = {text}" for text, name in formulas.items()]
        lines += [f"if not ({guard}): return None" for guard in dict.fromkeys(guards)]
        inputs = {place: own[node] for place, node in enumerate(nodes) if node.op is LEAF}
        names = (
            self.names | program.names | {"backends": BACKENDS, "device": device, "backend": BACKENDS[device]}
        )
        types = {
            (node.dtype, self.shapes[number]): f"nodes[{number}].type"
            for number, node in enumerate(blanks)
            if node.type.device is device
        }
        results = []
        for node in made:
            if node.op is LEAF:
                results.append(f"nodes[{own[node]}]")
                continue
            shape, name = self.shapes[own[node]], f"type{outputs[node]}"
            if _NAME.search(shape):
                names[f"d{name}"] = node.dtype
                lines.append(
                    f"{name} = " + types.get((node.dtype, shape), f"type_of(d{name}, {shape}, device)")
                )
                types[node.dtype, shape] = name
            else:
                names[name] = node.type
            results.append(f"leaf({name}, out{outputs[node]})")
        # The cells get their values with the call, so that an interrupt cannot come between.
        commit = [f"made = [{', '.join(results)}]"]
        commit += [f"cells[{number}].node = made[{root}]" for number, root in enumerate(self.written)]
        calling = program.calling(
            [(number, self.holders[number]) for number in inputs.values()],
            [self.scalars[own[node]] for node in nodes if node.op is SCALAR],
            commit,
        )
        lines += [*map(spelled, calling), "return made"]
        names["made_by"] = with_lines(program.outline, nodes)

        def mark(leaves: list[Node], buffers: Any, sizes: Any) -> None:
            walk = nodes
            if faults.SPOILED:
                program.tracker.causes(nodes)
                walk = [
                    leaves[inputs[place]] if place in inputs else node for place, node in enumerate(nodes)
                ]
            program.tracker.mark(walk, buffers, sizes)

        return define(
            "run",
            ["nodes", "cells", *self.numbers],
            lines,
            names | {"mark": mark, "leaf": leaf, "type_of": type_of},
        )
