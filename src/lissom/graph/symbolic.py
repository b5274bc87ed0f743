"""From a recorded graph with known sizes to a graph of primitives with symbolic sizes and guards."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lissom.graph import counted, origins
from lissom.graph.complex import WithoutComplex
from lissom.graph.masking import COUNT
from lissom.graph.nesting import WithoutNesting
from lissom.graph.node import LEAF, SCALAR, Node, Type, leaf, signature, topological, type_of
from lissom.graph.reductions import CHECKED
from lissom.graph.simplify import simplify
from lissom.shapes import algebra, sizes
from lissom.shapes.assumptions import Assumptions
from lissom.shapes.memo import MEMO
from lissom.shapes.sizes import Shape

Slot = tuple[int, int]  # a node's place in the walk, and a place in its sizes


@dataclass
class Check:
    """A check of values: the place of the recorded node that it belongs to, and how to word its failure."""

    place: int
    error: type[Exception]
    message: str
    sizes: Shape


@dataclass
class Graph:
    """What a back end is asked to compute. Leaves and scalars hold their own number in `data`."""

    inputs: list[Node] = field(default_factory=list)
    scalars: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)  # the values asked for, then one fault for each check
    checks: list[Check] = field(default_factory=list)
    pinned: set[Node] = field(default_factory=set)  # inputs that something still pending will read
    names: list[str] = field(default_factory=list)  # the sizes that the program is called with
    guards: list[str] = field(default_factory=list)
    steps: list[origins.Step] = field(default_factory=list)  # the recorded nodes, by place
    counts: dict[algebra.Symbol, counted.Count] = field(default_factory=dict)  # the sizes that it works out


def slot_name(slot: Slot) -> str:
    return f"s{slot[0]}_{slot[1]}"


def generalise(
    nodes: Sequence[Node],
    outputs: Sequence[Node],
    pinned: set[Node],
    changing: set[Slot] | None,
    unknowns: counted.Unknowns | None = None,
) -> Graph:
    """The most general form of `nodes`. Feature sizes are built in, except those in `changing`.
    Given None, every dense size is built in."""
    if not unknowns:
        return _generalised(nodes, outputs, pinned, changing, counted.Unknowns({}, {}, {}))
    try:
        return _generalised(nodes, outputs, pinned, changing, unknowns)
    except (RuntimeError, IndexError, ValueError) as error:  # a shape rule refused what stands for a count
        raise counted.NeedsCount from error


def _generalised(
    nodes: Sequence[Node],
    outputs: Sequence[Node],
    pinned: set[Node],
    changing: set[Slot] | None,
    unknowns: counted.Unknowns,
) -> Graph:
    counts, numbers, formulas, guesses = unknowns
    places = {node: place for place, node in enumerate(nodes)}
    order = topological(outputs)
    assumptions = Assumptions()
    MEMO[assumptions] = None  # what follows this entry may mention the symbols
    values = numbers | {name: counted.SOME + number for number, name in enumerate(counts)}
    variables = {name: assumptions.fresh(name, value) for name, value in values.items()}
    assumptions.counts.update(*[variables[name].free for name in counts])  # type: ignore[union-attr]

    def symbol(slot: Slot, value: Any) -> Any:
        if slot in formulas:
            return eval(formulas[slot], {"min": algebra.minimum, "max": algebra.maximum}, variables)
        return assumptions.fresh(slot_name(slot), value)

    symbols: dict[Node, Shape] = {}
    for node in sorted(order, key=lambda node: node.op is not LEAF):  # ties keep the older symbol
        symbols[node] = tuple([symbol((places[node], dim), size) for dim, size in enumerate(node.sig.sizes)])

    # Running the shape rules on symbols ties together what the ops demand to be equal.
    types: dict[Node, Type] = {}
    for node in order:
        types[node] = signature(node.op, node.sig.attrs, symbols[node], *[types[x] for x in node.inputs]).type

    # Each read of a view records its steps anew. Their ragged sizes are the same by no mere chance.
    twins: dict[tuple[object, ...], Node] = {}
    first: dict[Node, Node] = {}
    for node in order:
        key = (node.sig, *[first[source] for source in node.inputs])
        first[node] = twin = twins.setdefault(key, node) if node.op.cheap and node.inputs else node
        for mine, other in zip(symbols[node], symbols[twin], strict=True) if twin is not node else ():
            if sizes.is_ragged(mine):
                assumptions.equate(other, mine)

    varying: set[algebra.Symbol] = set()
    if changing is None:
        for size in (size for node in order for size in symbols[node] if isinstance(size, algebra.Poly)):
            assumptions.equate(size, assumptions.hint(size))
    for place, dim in (*(changing or ()), *formulas):
        varying |= algebra.free(assumptions.resolve(symbols[nodes[place]][dim]))
    for node in order:
        if node.op.featured and len(node.shape) > 1:
            size = assumptions.resolve(types[node].shape[-1])
            if isinstance(size, algebra.Poly) and (not node.op.cheap or algebra.as_atom(size)):
                for feature in sorted(size.free - varying):
                    assumptions.equate(feature.poly, assumptions.seen[feature])

    while True:  # expanding may tie more sizes, which the nodes built before then do not show
        ties = assumptions.ties
        # A tie changes a ragged size's total, which the types that were worked out before it still spell.
        while MEMO and MEMO.popitem()[0] is not assumptions:
            pass
        MEMO[assumptions] = None
        resolved = {node: tuple(map(assumptions.resolve, symbols[node])) for node in order}
        graph, built, faults = _expand(nodes, order, resolved)
        if assumptions.ties == ties:
            break
    for node in order:
        origins.mark(built[node], places[node])
    for check, fault in zip(graph.checks, faults, strict=True):
        origins.mark(fault, check.place)
    graph.steps = origins.steps(nodes, built)
    graph.outputs = [*(built[node] for node in outputs), *faults]
    graph.pinned = {built[node] for node in pinned}
    if any(node.dtype.is_complex for node in order):
        stored = WithoutComplex([*graph.inputs, *graph.outputs]).stored
        graph.inputs, graph.outputs = list(map(stored, graph.inputs)), list(map(stored, graph.outputs))
        graph.pinned = set(map(stored, graph.pinned))
    if any(sizes.batch_rank(node.shape) > 1 for node in order):
        stored = WithoutNesting([*graph.inputs, *graph.outputs]).stored
        graph.inputs, graph.outputs = list(map(stored, graph.inputs)), list(map(stored, graph.outputs))
        graph.pinned = set(map(stored, graph.pinned))
    graph.outputs = simplify(graph.outputs)
    for name, node in counts.items():
        bounds: list[Any] = [built[node.inputs[0]].type.numel] if node.op is COUNT else []
        most = functools.reduce(
            algebra.minimum, bounds + ([variables[counted.room(name)]] if guesses else [])
        )
        graph.counts[algebra.as_atom(variables[name])] = counted.Count(outputs.index(node), most, guesses)  # type: ignore[index, arg-type]
    if counts:
        _check_counts(graph, assumptions, guesses)
    graph.guards = list(assumptions.guards)
    graph.names = [
        slot_name((places[node], dim))
        for node in order
        for dim, size in enumerate(symbols[node])
        if (places[node], dim) not in formulas
        if resolved[node][dim] == size
        or not isinstance(size, algebra.Poly)
        or size.free <= assumptions.mentioned
    ]
    graph.names += numbers
    return graph


def _check_counts(graph: Graph, assumptions: Assumptions, guesses: bool) -> None:
    """Guards that whatever the counts come to, the program is right and its memory modest."""
    for nbytes in dict.fromkeys(node.type.nbytes for node in topological(graph.outputs)):
        most = counted.ceiling(nbytes, graph.counts)
        if most != nbytes and not guesses and not sizes.at_least(counted.MODEST, most):
            raise counted.NeedsCount
    for hope in list(map(assumptions.resolve, assumptions.hopes)):
        if not sizes.at_least(0, counted.ceiling(-hope, graph.counts)):
            raise counted.NeedsCount
    names = {name for symbol in graph.counts for name in (symbol.name, counted.room(symbol.name))}
    in_guards = any(names.intersection(re.findall(r"\w+", guard)) for guard in assumptions.guards)
    if in_guards or not assumptions.mentioned.isdisjoint(graph.counts):
        raise counted.NeedsCount


def _expand(
    nodes: Sequence[Node], order: Sequence[Node], sizes: dict[Node, Shape]
) -> tuple[Graph, dict[Node, Node], list[Node]]:
    """A graph with its inputs and checks, each recorded node in primitives, and the checks' faults."""
    graph = Graph()
    built: dict[Node, Node] = {}
    for node in nodes:
        if node.op is LEAF:
            built[node] = leaf(type_of(node.dtype, sizes[node], node.type.device), len(graph.inputs))
            graph.inputs.append(built[node])
        elif node.op is SCALAR:
            built[node] = Node(node.sig, (), len(graph.scalars))
            graph.scalars.append(built[node])
    faults = []
    for node in order:
        if node not in built:
            result = (node.op.expand or node.op)(
                node.sig.attrs, sizes[node], *[built[x] for x in node.inputs]
            )
            while result.op is CHECKED:
                error, message = result.sig.attrs
                graph.checks.append(Check(nodes.index(node), error, message, result.sig.sizes))
                result, fault = result.inputs
                faults.append(fault)
            built[node] = result
    return graph, built, faults
