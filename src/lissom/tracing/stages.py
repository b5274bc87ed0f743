"""Cuts a trace's graph where a size that depends on values is needed, so that each part is one program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lissom.graph.node import LEAF, UNSETTLED, Node, topological
from lissom.runtime.counts import respell
from lissom.tracing.graphs import Recorded, needed_counts


class Stage(NamedTuple):
    stored: list[int]  # the places of the nodes that its program computes
    counts: list[int]  # the numbers of the counts that are known after it; none if it is the last


def advance(graph: Recorded, stage: Stage, values: Sequence[int]) -> None:
    """Makes the graph what it is after a stage has run and has counted `values`."""
    for number, value in zip(stage.counts, values, strict=True):
        graph.counts[number].resolve(value)
    for node in map(graph.nodes.__getitem__, stage.stored):
        node.become_leaf(node.type, None)
    respell(graph.nodes)


def next_stage(graph: Recorded) -> Stage:
    """It counts all that can be counted now, and keeps what later stages would otherwise compute again."""
    counts = needed_counts(graph.roots)
    if not counts:
        return Stage([graph.places[x] for x in graph.roots if type(x) is Node and x.op is not LEAF], [])
    ready = {c for c in counts if all(node.sig.token != UNSETTLED for node in topological([c.node]))}
    early = {node for node in topological(count.node for count in ready) if not node.op.cheap}
    kept = [*(x for x in graph.roots if type(x) is Node), *(count.node for count in counts - ready)]
    kept += [source for node in topological(kept, early) for source in node.inputs]
    stored = {*early.intersection(kept), *(count.node for count in ready)}
    return Stage(
        sorted(graph.places[node] for node in stored if node.op is not LEAF),
        sorted(map(graph.counts.index, ready)),
    )
