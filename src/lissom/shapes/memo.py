"""One bounded table for everything that is worked out once per combination of shapes."""

from typing import Any, TypeVar

T = TypeVar("T")

MEMO: dict[Any, Any] = {}
WAITING: dict[int, Any] = {}  # weak references to the counts that are still unknown, and traces
TRACES: dict[int, Any] = {}  # what `lissom.compile` is tracing now, by thread

_MOST_ENTRIES = 1 << 15
_MOST_ROWS = 1 << 21
_rows = 0


def _unsettled(part: Any) -> bool:
    if type(part) is tuple:
        return any(map(_unsettled, part))
    return getattr(getattr(part, "type", part), "unsettled", False)


def remember(key: Any, value: T) -> T:
    if WAITING and not TRACES and (_unsettled(value) or _unsettled(key)):
        return value  # an unknown size holds the tensors that it counts
    if len(MEMO) >= _MOST_ENTRIES:
        forget()
    MEMO[key] = value
    return value


def charge(rows: int) -> None:
    """Accounts for a new ragged size, whose tables the entries may keep alive."""
    global _rows
    _rows += rows
    if _rows > _MOST_ROWS:
        forget()


def forget() -> None:
    global _rows
    _rows = 0
    MEMO.clear()


def forget_since(mark: object) -> None:
    """Drops the key `mark` and all that came after it. A trace's entries would keep its tensors alive."""
    if mark not in MEMO:
        forget()
    while mark in MEMO:
        MEMO.popitem()
