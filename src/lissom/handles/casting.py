"""Where recording learns of `autocast`, whose rules are in `lissom.amp`."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

# A hashable setting, which takes an op's name, attrs and operands, and gives the last two as they should be.
Casts = Callable[[str, Any, tuple[Any, ...]], tuple[Any, tuple[Any, ...]]]

CASTING: dict[int, Casts] = {}  # of each thread with autocast on; while it is empty, ops ask no more


def present() -> Casts | None:
    return CASTING.get(threading.get_ident())


def set_present(casts: Casts | None) -> None:
    if casts:
        CASTING[threading.get_ident()] = casts
    else:
        CASTING.pop(threading.get_ident(), None)


@contextlib.contextmanager
def casting(casts: Casts | None) -> Iterator[None]:
    """Runs a block under a setting that `present` gave, or under none."""
    outer = present()
    set_present(casts)
    try:
        yield
    finally:
        set_present(outer)


def cast_operands(name: str, attrs: Any, operands: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    casts = present()
    return casts(name, attrs, operands) if casts else (attrs, operands)
