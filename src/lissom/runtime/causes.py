"""Says why a program had to be built, and warns of a loop that keeps building them."""

from __future__ import annotations

import re
import warnings
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lissom.backends.timing import Outline
from lissom.counting import COUNTS
from lissom.graph.node import Node
from lissom.graph.origins import Step, in_order
from lissom.graph.symbolic import slot_name
from lissom.runtime import callers
from lissom.runtime.lines import with_lines

MOST_IN_A_ROW = 10  # compilations at one place before it is reported
_SETTLED = 64  # runs without one that end the row
_MOST_PLACES = 256

SLOT = re.compile(r"\bs(\d+)_(\d+)\b")  # as `slot_name` spells it


class RecompileWarning(UserWarning):
    """A loop compiles on nearly every turn, which costs far more than running does."""


@dataclass
class _Place:
    """A chain of calls that has led to compilations."""

    last: Outline | None = None
    count: int = 0
    settled_at: int = 0  # a number of launches


_places: dict[tuple[callers.Site, ...], _Place] = {}
_warned: set[callers.Site] = set()
LATEST: deque[Outline] = deque(maxlen=16)  # the programs built last


def numbers(steps: Sequence[Step]) -> dict[int, int]:
    """The number by which each place is shown: inputs come before their readers."""
    return {place: number for number, place in enumerate(in_order(steps))}


def readable(text: str, steps: Sequence[Step], number: dict[int, int]) -> str:
    """`text` with each size named after the node that it belongs to."""

    def name(slot: re.Match[str]) -> str:
        place = int(slot[1])
        return f"%{number[place]}.{'shape' if steps[place].name == 'input' else 'sizes'}[{slot[2]}]"

    return SLOT.sub(name, text)


def failed_guard(outline: Outline, nodes: Sequence[Node]) -> str | None:
    """The first of a program's guards that does not hold for a walk of its structure."""
    known = {
        slot_name((place, dim)): size
        for place, node in enumerate(nodes)
        for dim, size in enumerate(node.sig.sizes)
    }
    for guard in outline.guards:
        if not eval(guard, {}, known):
            slots = dict.fromkeys(slot[0] for slot in SLOT.finditer(guard))
            values = ", ".join(f"{slot} is {known[slot]}" for slot in slots)
            return readable(f"the guard `{guard}` failed: {values}", outline.steps, numbers(outline.steps))
    return None


def offer(outline: Outline, nodes: Sequence[Node], found: list[Outline]) -> bool:
    """Adds a program to `found` if its guards hold."""
    if failed_guard(outline, nodes):
        return False
    found.append(with_lines(outline, nodes))
    return True


def difference(old: Sequence[Step], new: Sequence[Step]) -> str | None:
    """The first way in which two graphs differ, sizes aside."""
    before, after = numbers(old), numbers(new)
    count = f"it has {len(new)} nodes, not {len(old)}; " if len(new) != len(old) else ""
    for number, (a, b) in enumerate(
        zip(map(old.__getitem__, before), map(new.__getitem__, after), strict=False)
    ):
        for what, then, now in (
            ("op", a.name, b.name),
            ("dtype", a.dtype, b.dtype),
            ("rank", len(a.shape), len(b.shape)),
            ("ragged dimensions", list(a.ragged), list(b.ragged)),
            ("options", a.options, b.options),
            ("inputs", [f"%{before[x]}" for x in a.inputs], [f"%{after[x]}" for x in b.inputs]),
        ):
            if then != now:
                return f"{count}the {what} of %{number} ({b.name}) changed from {then} to {now}"
    return count[:-2] or None


def note_build(outline: Outline, nodes: Sequence[Node], siblings: Sequence[Any], held_differs: bool) -> None:
    """Fills in a new program's cause. `siblings` are the programs that differ from it in their guards alone,
    and `held_differs` says that there are others for the same graph."""
    place = _place()
    if siblings:
        outline.cause = failed_guard(siblings[-1].outline, nodes) or "its sizes changed"
    elif held_differs:
        outline.cause = "the graph is known, but variables hold other parts of it, which must be stored"
    elif not (last := place.last or _alike(outline)):
        outline.cause = "it is the first time that this graph is read"
    elif change := difference(last.steps, outline.steps):
        which = "the last one read at this line" if place.last else "a recent one with the same ops"
        outline.cause = f"the graph differs from {which}: {change}"
    else:
        outline.cause = (
            "the graph is known, but not for this device or mode, or its program has left the cache"
        )
    if outline.steps[0].name != "panels":  # a weight being packed, on behalf of another program
        place.last = outline
        LATEST.append(outline)
        repeated(outline.cause, len(outline.kernels), place)


def _alike(outline: Outline) -> Outline | None:
    names = [step.name for step in outline.steps]
    return next((other for other in reversed(LATEST) if [step.name for step in other.steps] == names), None)


def _place() -> _Place:
    path = callers.call_path()
    if path not in _places and len(_places) >= _MOST_PLACES:
        del _places[next(iter(_places))]
    return _places.setdefault(path, _Place())


def repeated(cause: str, kernels: int = 1, place: _Place | None = None) -> None:
    """Counts a compilation or a trace, and warns once for a line of the user's that keeps causing them."""
    place = place or _place()
    place.count = place.count + 1 if COUNTS.launches <= place.settled_at else 1
    place.settled_at = COUNTS.launches + _SETTLED * max(kernels, 1)
    if place.count == MOST_IN_A_ROW and (site := callers.call_site()) not in _warned:
        _warned.add(site)
        message = f"this line has compiled {place.count} times in a row, the last time because {cause}"
        file, line = file_and_line(site)
        warnings.warn_explicit(f"{message}. See lissom.explain().", RecompileWarning, file, line)


def file_and_line(site: callers.Site) -> tuple[str, int]:
    code, offset = site
    return code.co_filename, next(
        (line for start, stop, line in code.co_lines() if start <= offset < stop), 0
    ) or 0
