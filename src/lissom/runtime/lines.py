"""Notes which line of the user's code records each op, at the times when that costs nothing that matters.

Finding a line takes about as long as recording an op. So lines are noted for the first ops of a process and
for those that follow a compilation, which is far slower, and a loop that has settled notes none.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lissom.backends.timing import Outline
from lissom.graph.node import CLOCK, Node
from lissom.graph.origins import UNMARKED, site_of
from lissom.runtime import callers
from lissom.runtime.devices import LOCK

ALLOWANCE = 1024  # ops
A_RUN = 64  # what a run that compiles nothing takes from it, so that a short loop settles soon too


@dataclass(slots=True)
class _State:
    left: int = ALLOWANCE
    watchers: int = 0  # blocks of `eager` and `source_lines`, on any thread
    patience: int = 0  # the clock's, while ops are not looked at one by one


_state = _State()


def _update() -> None:
    """A negative patience has the runtime look at every new node. Otherwise none of this costs anything."""
    CLOCK.patience = -1 if _state.watchers or _state.left > 0 else _state.patience


def set_patience(ticks: int) -> None:
    _state.patience = ticks
    _update()


def watch_every_op(change: int) -> None:
    with LOCK:
        _state.watchers += change
        _update()


def renew() -> None:
    _state.left = ALLOWANCE
    _update()


@contextlib.contextmanager
def source_lines() -> Iterator[None]:
    """Inside the block every op notes the line that recorded it, for `ls.explain`."""
    watch_every_op(1)
    try:
        yield
    finally:
        watch_every_op(-1)


def note(node: Node) -> None:
    if node.data is None and node.sig.op not in UNMARKED:
        node.data = callers.call_site()
    spend(1)


def spend(ops: int) -> None:
    _state.left -= ops
    if _state.left <= 0 and not _state.watchers:
        watch_every_op(0)


def of_run(outline: Outline, nodes: Sequence[Node]) -> Outline:
    spend(A_RUN)
    return with_lines(outline, nodes)


def with_lines(outline: Outline, nodes: Sequence[Node]) -> Outline:
    """A program's outline with the lines of this walk, which need not be those that it was built for."""
    sites = list(map(site_of, nodes))
    if all(site is None or site == step.site for site, step in zip(sites, outline.steps, strict=True)):
        return outline
    return replace(
        outline, steps=[step._replace(site=site) for site, step in zip(sites, outline.steps, strict=True)]
    )
