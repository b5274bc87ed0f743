"""Names of dimensions. None is a dimension without one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

Names = tuple[str | None, ...]


def checked(names: Sequence[Any], rank: int) -> Names:
    if not isinstance(names, (tuple, list)):
        raise TypeError(f"names must be a sequence of strings or None, not {type(names).__name__}")
    if len(names) != rank:
        raise RuntimeError(f"{len(names)} names {list(names)} were given for a tensor of {rank} dimensions")
    for place, name in enumerate(names):
        if name is not None and not (isinstance(name, str) and name.isidentifier()):
            raise RuntimeError(f"invalid name {name!r}: a name is None or a valid identifier")
        if name is not None and name in names[:place]:
            raise RuntimeError(f"the name {name!r} appears twice in {list(names)}")
    return tuple(names)


def unify(rank: int, groups: Iterable[Names]) -> Names:
    """The names of a broadcast. They match from the right, and None matches any."""
    result: list[str | None] = [None] * rank
    for names in groups:
        before = list(result)
        for dim, name in zip(range(rank - 1, -1, -1), reversed(names), strict=False):
            if name is not None and name != result[dim]:
                if result[dim] is not None or name in result:
                    raise RuntimeError(f"the names {before} and {list(names)} clash at {name!r}")
                result[dim] = name
    return tuple(result)


def place_of(name: str, names: Names | None) -> int:
    if not names or name not in names:
        raise RuntimeError(f"Name {name!r} not found in a tensor with the names {list(names or ())}")
    return names.index(name)
