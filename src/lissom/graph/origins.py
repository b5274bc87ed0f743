"""Ties primitives to the recorded ops that they came from, for `ls.explain` and `ls.profile`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from lissom.graph.node import CONST, LEAF, SCALAR, Node, Op
from lissom.shapes.symint import is_unknown

UNMARKED = (LEAF, SCALAR, CONST)
_NAMED_BY_ATTRS = ("elementwise", "norm", "running", "ranked", "class_loss")  # each serves several functions


class Step(NamedTuple):
    """A recorded node, as plain data that keeps no tensor alive."""

    name: str
    options: Any  # its `attrs`
    dtype: str
    shape: tuple[str, ...]  # each size as Python, in terms of the program's symbols
    ragged: tuple[int, ...]
    inputs: tuple[int, ...]
    cheap: bool  # a view, a fill or a node of the tape
    site: Any  # where the user's code recorded it, if that was noted


def name_of(op: Op, attrs: Any) -> str:
    """The name that the user knows."""
    if op.name == "gradient":
        return f"{name_of(*attrs[:2])}_backward"
    if op.name in _NAMED_BY_ATTRS and isinstance(attrs[0], str):
        return attrs[0]
    if op.name in ("read_at", "write_at"):
        return getattr(attrs, "lookup", attrs).name
    if op.name == "softmax" and attrs[2]:
        return "log_softmax"
    return "input" if op is LEAF else op.name


def site_of(node: Node) -> Any:
    return None if node.sig.op in UNMARKED else node.data


def mark(result: Node, place: int) -> None:
    """Writes a recorded node's place into the `data` of the new primitives that spell it."""
    stack = [result]
    while stack:
        node = stack.pop()
        if node.data is None and node.sig.op not in UNMARKED:
            node.data = place
            stack += node.inputs


def inherit(new: Node, old: Node) -> None:
    """Passes a mark on to the node that replaces `old`. Work that two ops share goes to the one that is
    further from the results: a forward op rather than its gradient."""
    if old.data is not None and new.sig.op not in UNMARKED and (new.data is None or new.data < old.data):
        new.data = old.data


def in_order(steps: Sequence[Step]) -> list[int]:
    """The places of the steps, each after those of its inputs."""
    order: dict[int, None] = {}
    stack = [(place, False) for place in reversed(range(len(steps)))]
    while stack:
        place, ready = stack.pop()
        if ready:
            order[place] = None
        elif place not in order:
            stack += [(place, True), *((source, False) for source in reversed(steps[place].inputs))]
    return list(order)


def steps(nodes: Sequence[Node], built: dict[Node, Node]) -> list[Step]:
    """One step for each node of a walk, given its spelling with symbolic sizes."""
    places = {node: place for place, node in enumerate(nodes)}
    types = {built[node].type for node in nodes}
    shapes = {type: tuple(["?" if is_unknown(size) else repr(size) for size in type.shape]) for type in types}
    return [
        Step(
            name_of(node.op, node.sig.attrs),
            node.sig.attrs,
            node.dtype.name,
            shapes[built[node].type],
            node.type.ragged,
            tuple([places[source] for source in node.inputs]),
            (node.sig.attrs[0] if node.op.name == "gradient" else node.op).cheap,
            site_of(node),
        )
        for node in nodes
    ]
