"""Runs pending work unasked: at once under `eager()`, and otherwise when it grows past a budget."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator

from lissom.graph.node import BYTES_A_TICK, CLOCK, LEAF, TICKS_AN_INPUT, Node
from lissom.runtime import callers, lines
from lissom.runtime.devices import LOCK
from lissom.runtime.evaluate import evaluate, read, walk
from lissom.runtime.program import references
from lissom.shapes.memo import TRACES
from lissom.shapes.traced import current_trace

BUDGET = (
    2048  # in ticks: one for each op, and one for each BYTES_A_TICK of memory that only pending work holds
)


lines.set_patience(2 * BUDGET)


class _State(threading.local):
    eager = 0


_state = _State()
_cut_paths: dict[tuple[callers.Site, ...], None] = {}
_waiting_since: int | None = None


@contextlib.contextmanager
def eager() -> Iterator[None]:
    """Inside the block each op runs at once, and raises its errors at once. It is meant for debugging."""
    _count_eager(1)
    try:
        yield
    finally:
        _count_eager(-1)


def is_eager() -> bool:
    return bool(_state.eager)


def _count_eager(change: int) -> None:
    with LOCK:
        _state.eager += change
        lines.watch_every_op(change)


def _weigh(node: Node) -> tuple[list[Node], int]:
    nodes = [node]
    walk(nodes)
    reads = Counter(place for place in map(id, (source for part in nodes for source in part.inputs)))
    counts = references(nodes)
    ticks = 0
    for part, count in zip(nodes, counts, strict=True):
        if part.op is not LEAF:
            ticks += bool(part.inputs)
        elif count <= reads[id(part)]:
            ticks += TICKS_AN_INPUT + part.type.nbytes // BYTES_A_TICK
    return nodes, ticks


def attend(node: Node) -> None:
    """Looks at a new node whose oldest pending ancestor is older than the clock's patience.

    A loop is cut where it was cut before, so that every piece is the same program.
    """
    global _waiting_since
    if CLOCK.patience < 0:
        lines.note(node)
    if TRACES and (trace := current_trace()):
        trace.check_length()
        return
    if _state.eager:
        read(node)
        return
    if CLOCK.now - node.born <= 2 * BUDGET:
        return
    with LOCK:
        path = callers.call_path()
        waiting = _waiting_since is not None and CLOCK.now - _waiting_since < BUDGET
        if waiting and path not in _cut_paths:
            return
        nodes, ticks = _weigh(node)
        if ticks < BUDGET:  # old, but small
            for part in nodes:
                part.born = max(part.born, CLOCK.now - ticks)
            return
        if path not in _cut_paths and _cut_paths and _waiting_since is None:
            _waiting_since = CLOCK.now
            return
        if len(_cut_paths) > 256:
            _cut_paths.clear()
        _cut_paths[path] = None
        _waiting_since = None
        nodes = part = None  # type: ignore[assignment]  # our references would count as holding them
        evaluate(node)
