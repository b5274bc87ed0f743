"""How much memory a program sets aside for counts that have no modest bound, such as that of `bincount`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lissom.shapes.ragged import MOST

LEAST = 1024


class Rooms:
    """Each room follows its count: up at once, and down slowly. So a stream seldom outgrows them."""

    def __init__(self, counts: int) -> None:
        self.sizes = [LEAST] * counts

    def run(
        self, attempt: Callable[..., Any], lazily: Callable[..., Any], nodes: Any, cells: Any, *numbers: Any
    ) -> Any:
        """`attempt` gives None if its guards do not hold. Otherwise it puts the counts in its first argument,
        and gives False if one has failed or outgrown its room. The counts after that one mean nothing."""
        sizes, found = self.sizes, list[int]()
        while True:
            try:
                made = attempt(found, *sizes, nodes, cells, *numbers)
            except MemoryError:  # exact sizes may still fit, and a bad value has an error of its own
                break
            if made is None or not found:
                return made
            if made:
                self.sizes = list(map(_following, sizes, found))
                return made
            outgrown = [place for place, count in enumerate(found) if count > sizes[place]]
            if not outgrown or found[outgrown[0]] >= MOST:
                break
            sizes = [_following(0, found[x]) if x == outgrown[0] else size for x, size in enumerate(sizes)]
            found.clear()
        self.sizes = [LEAST] * len(sizes)
        return lazily(nodes, numbers)


def _following(room: int, count: int) -> int:
    return max(count + count // 4, room - room // 16, LEAST)
