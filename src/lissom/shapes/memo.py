"""One bounded table for everything that is worked out once per combination of shapes."""

import contextlib
import gc
from typing import Any

MEMO: dict[Any, Any] = {}
WAITING: dict[int, Any] = {}  # weak references to the counts that are still unknown, and traces
TRACES: dict[int, Any] = {}  # what `lissom.compile` is tracing now, by thread

_MOST_ENTRIES = 1 << 15
_MOST_ROWS = 1 << 21
_KEPT_FREELY = 1 << 12  # entries; beyond these, one window in `_CHANCE` is kept
_WINDOW, _CHANCE = 256, 8
_rows = _windows = 0
_limit = _KEPT_FREELY


def _unsettled(part: Any) -> bool:
    parts = [part]
    for part in parts:
        if type(part) is tuple:
            parts += part
        elif getattr(getattr(part, "type", part), "unsettled", False):
            return True
    return False


def remember[T](key: Any, value: T) -> T:
    if WAITING and not TRACES and (_unsettled(value) or _unsettled(key)):
        return value  # an unknown size holds the tensors that it counts
    if len(MEMO) >= _limit:
        _make_room()
    MEMO[key] = value
    return value


def _make_room() -> None:
    """Shapes that never repeat would age here, and so set off full collections: a seventh of a small training
    step. Those that do repeat are kept sooner or later. Tracing and planning, which pauses the collector,
    need all of theirs."""
    global _limit, _windows
    _windows += 1
    if len(MEMO) >= _MOST_ENTRIES:
        forget()
    elif TRACES or not gc.isenabled() or not _windows % _CHANCE:
        _limit += _WINDOW
    else:
        with contextlib.suppress(KeyError):  # another thread emptied it
            for _ in range(_WINDOW):
                MEMO.popitem()


def charge(rows: int) -> None:
    """Accounts for a new ragged size, whose tables the entries may keep alive."""
    global _rows
    _rows += rows
    if _rows > _MOST_ROWS:
        forget()


def forget() -> None:
    global _rows, _limit
    _rows, _limit = 0, _KEPT_FREELY
    MEMO.clear()


def forget_since(mark: object) -> None:
    """Drops the key `mark` and all that came after it. A trace's entries would keep its tensors alive."""
    if mark not in MEMO:
        forget()
    while mark in MEMO:
        MEMO.popitem()
