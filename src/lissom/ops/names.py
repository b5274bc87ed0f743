"""Dimension names: setting them, taking them for dimensions, and passing them on to results."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from lissom.graph import layout, windows
from lissom.handles.tensor import Tensor, alias
from lissom.handles.view import View
from lissom.ops.registry import method
from lissom.shapes import names as named
from lissom.shapes.names import Names
from lissom.shapes.sizes import wrap_dim

_DIM_PARAMETERS = {"dimension", "order", "source", "destination"}  # beside those with "dim" in their name


def _names_of(x: Tensor) -> Names:
    return x._names or (None,) * x.ndim


@method
def has_names(self: Tensor) -> bool:
    """Whether any dimension has a name."""
    return self._names is not None


def _written_out(x: Tensor, given: Sequence[Any]) -> Names:
    """`given`, with an ellipsis standing for the present names of the dimensions that it covers."""
    given = [... if name == "..." else name for name in given]
    if given.count(...) == 1:
        place = given.index(...)
        given[place : place + 1] = _names_of(x)[place : max(x.ndim - len(given) + place + 1, 0)]
    return named.checked(given, x.ndim)


@method
def rename_(self: Tensor, *names: Any, **rename_map: str | None) -> Tensor:
    """Sets all the names, changes some (`old="new"`), or drops them all (`None`)."""
    if names and rename_map:
        raise RuntimeError("rename takes either all the names or old=new pairs, not both")
    if rename_map:
        changes = {named.place_of(old, self._names): new for old, new in rename_map.items()}
        names = tuple(changes.get(dim, name) for dim, name in enumerate(_names_of(self)))
    return self._named(None if names == (None,) else _written_out(self, names))


@method
def rename(self: Tensor, *names: Any, **rename_map: str | None) -> Tensor:
    """`rename_` on a view."""
    return rename_(alias(self, self._layout())._named(self._names), *names, **rename_map)


@method
def refine_names(self: Tensor, *names: Any) -> Tensor:
    """A view with these names, which may only add to those that the tensor has."""
    new = _written_out(self, names)
    for old, name in zip(_names_of(self), new, strict=True):
        if old is not None and old != name:
            raise RuntimeError(f"refine_names: cannot turn {list(_names_of(self))} into {list(new)}")
    return alias(self, self._layout())._named(new)


def _set_names(x: Tensor, names: Sequence[Any] | None) -> None:
    x._named(None if names is None else named.checked(names, x.ndim))


Tensor.names = property(_names_of, _set_names)  # type: ignore[attr-defined]


def through_steps(names: Names, view: View) -> Names | None:
    """The names after a view's steps. A step that regroups dimensions drops them."""
    for step in view.steps:
        if step.op is layout.ARRANGE:
            names = tuple([None if dim is None else names[dim] for dim in step.attrs])
        elif step.op is windows.SELECT:
            names = names[: step.attrs[0]] + names[step.attrs[0] + 1 :]
        elif step.op is layout.EXPAND:
            names = (None,) * (len(step.type.shape) - len(names)) + names
        elif step.op not in (windows.SLICE, windows.RETYPE):
            return None
    return names


_signature = functools.cache(inspect.signature)


def _numbered(value: Any, names: Names | None) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple([_numbered(part, names) for part in value])
    return named.place_of(value, names) if isinstance(value, str) else value


@method
def _call_with_names(self: Tensor, fn: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Any:
    """Calls an op that takes dimensions. A result keeps the names of the dimensions that it still has."""
    names, plain = _names_of(self), alias(self, self._layout())
    bound = _signature(fn).bind(plain, *args, **keywords)
    bound.apply_defaults()
    given = bound.arguments
    for parameter, value in given.items():
        if "dim" in parameter or parameter in _DIM_PARAMETERS:
            given[parameter] = _numbered(value, names)
    result = fn(*bound.args, **bound.kwargs)
    if result is plain:
        return self
    results = [x for x in (result if isinstance(result, tuple) else (result,)) if isinstance(x, Tensor)]
    if results and results[0]._cell is self._cell:  # a view's steps say where the names go
        return fn(self, *bound.args[1:], **bound.kwargs)
    dims = given.get("dim")
    dims = dims if isinstance(dims, tuple) else (dims,) if isinstance(dims, int) else ()
    gone = {wrap_dim(dim, len(names)) for dim in dims if -len(names) <= dim < len(names)}
    kept = tuple([name for dim, name in enumerate(names) if dim not in gone])
    for x in results:
        if not x._names:
            x._named(names if x.ndim == len(names) else kept if x.ndim == len(kept) else None)
    return result
