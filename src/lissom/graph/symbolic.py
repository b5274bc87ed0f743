"""From a recorded graph with known sizes to a graph of primitives with symbolic sizes and guards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lissom.graph.node import LEAF, SCALAR, Node, leaf, signature, topological, type_of
from lissom.graph.reductions import CHECKED
from lissom.graph.simplify import simplify
from lissom.shapes import algebra
from lissom.shapes.assumptions import Assumptions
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


def slot_name(slot: Slot) -> str:
    return f"s{slot[0]}_{slot[1]}"


def generalise(
    nodes: Sequence[Node],
    outputs: Sequence[Node],
    pinned: set[Node],
    changing: set[Slot],
    static: bool = False,
) -> Graph:
    """The most general form of the recorded `nodes`. Feature sizes are built in, except those in `changing`."""
    places = {node: place for place, node in enumerate(nodes)}
    order = topological(outputs)
    assumptions = Assumptions()
    symbols: dict[Node, list[Any]] = {}
    for node in sorted(order, key=lambda node: node.op is not LEAF):  # ties keep the older symbol
        values = enumerate(node.sig.sizes)
        symbols[node] = [assumptions.fresh(slot_name((places[node], dim)), value) for dim, value in values]

    # Running the shape rules on symbols ties together what the ops demand to be equal.
    types: dict[Node, Any] = {}
    for node in order:
        sig = node.sig
        types[node] = signature(sig.op, sig.attrs, tuple(symbols[node]), *map(types.get, node.inputs)).type  # type: ignore[arg-type]

    varying: set[algebra.Symbol] = set()
    for place, dim in changing:
        varying |= algebra.free(assumptions.resolve(symbols[nodes[place]][dim]))
    for node in order:
        shape = types[node].shape
        for size in symbols[node] if static else shape[-1:] if node.op.featured and len(shape) > 1 else ():
            size = assumptions.resolve(size)
            if isinstance(size, algebra.Poly) and (static or node.op is LEAF or algebra.as_atom(size)):
                for symbol in sorted(algebra.free(size) - (set() if static else varying)):
                    assumptions.equate(symbol.poly, assumptions.seen[symbol])

    graph = Graph()
    built: dict[Node, Node] = {}
    for node in nodes:
        if node.op is LEAF:
            shape = tuple(map(assumptions.resolve, symbols[node]))
            built[node] = leaf(type_of(node.dtype, shape, node.type.device), len(graph.inputs))
            graph.inputs.append(built[node])
        elif node.op is SCALAR:
            built[node] = Node(node.sig, (), len(graph.scalars))
            graph.scalars.append(built[node])
    faults = []
    for node in order:
        if node not in built:
            sig, inputs = node.sig, [built[source] for source in node.inputs]
            result = (sig.op.expand or sig.op)(
                sig.attrs, tuple(map(assumptions.resolve, symbols[node])), *inputs
            )
            while result.op is CHECKED:
                graph.checks.append(Check(places[node], *result.sig.attrs, result.sig.sizes))  # type: ignore[call-arg]
                result, fault = result.inputs
                faults.append(fault)
            built[node] = result
    graph.outputs = simplify([*(built[node] for node in outputs), *faults])
    graph.pinned = {built[node] for node in pinned}
    graph.guards = list(assumptions.guards)
    graph.names = [
        slot_name((places[node], dim))
        for node in order
        for dim, size in enumerate(symbols[node])
        if assumptions.resolve(size) == size or not isinstance(size, algebra.Poly)
    ]
    return graph
