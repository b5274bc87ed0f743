"""One bounded table for everything that is worked out once per combination of shapes."""

from typing import Any, TypeVar

T = TypeVar("T")

MEMO: dict[Any, Any] = {}

_MOST_ENTRIES = 1 << 15
_MOST_ROWS = 1 << 21
_rows = 0


def remember(key: Any, value: T) -> T:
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
