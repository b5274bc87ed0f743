"""Tensors as text, in PyTorch's style."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import LEAF, Node, Op, Type
from lissom.handles.cell import host_array, is_plain
from lissom.handles.reading import peek, row_arrays
from lissom.handles.tensor import Tensor
from lissom.shapes import devices, dtypes, sizes
from lissom.shapes.ragged import levels
from lissom.shapes.sizes import Shape


@dataclass(frozen=True)
class _Options:
    precision: int = 4
    threshold: float = 1000  # a tensor with more elements is summarised
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {"default": _Options(), "short": _Options(2, edgeitems=2), "full": _Options(threshold=math.inf)}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print. A `profile` ("default", "short" or "full") applies before the rest."""
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"unknown profile {profile!r}; choose from {', '.join(_PROFILES)}")
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if min(changes.values(), default=0) < 0:
        raise ValueError(f"print options cannot be negative, but got {changes}")
    _options = replace(_PROFILES[profile] if profile else _options, **changes, sci_mode=sci_mode)


class _Column:
    """One notation and width for a set of real numbers."""

    def __init__(self, values: NDArray[Any], floating: bool) -> None:
        self.spec, self.point = "", ""
        if floating:
            values = values.astype(np.float64)
            values = values[np.isfinite(values) & (values != 0)]
            magnitudes, whole = np.abs(values), bool((values == np.ceil(values)).all())
            scientific = _options.sci_mode and values.size
            if _options.sci_mode is None and values.size:
                low, high = float(magnitudes.min()), float(magnitudes.max())
                scientific = high / low > 1000 or high > 1e8 or low < 1e-4
            self.spec = f".{_options.precision}{'e' if scientific else 'f'}"
            if whole and not scientific:
                self.spec, self.point = ".0f", "."
        self.width = max((len(format(value, self.spec) + self.point) for value in values.tolist()), default=1)

    def __call__(self, value: Any) -> str:
        return (format(value, self.spec) + self.point * math.isfinite(value)).rjust(self.width)


class _Numbers:
    """Writes the elements of some arrays alike, so that they line up."""

    def __init__(self, arrays: list[NDArray[Any]], dtype: dtypes.dtype) -> None:
        values = np.concatenate([np.zeros(0, dtype.numpy), *(array.reshape(-1) for array in arrays)])
        self.real = _Column(values.real if dtype.is_complex else values, dtype.category > 1)
        self.imaginary = _Column(values.imag, True) if dtype.is_complex else None
        self.width = self.real.width + (self.imaginary.width + 1 if self.imaginary else 0)

    def __call__(self, value: Any) -> str:
        if not self.imaginary:
            return self.real(value)
        imaginary = self.imaginary(value.imag).lstrip()
        return f"{self.real(value.real)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"


def _nested(values: Any, cut: list[bool], indent: int, numbers: _Numbers) -> str:
    """Lists as text. `cut` says for each level whether its middle has been left out."""
    if not cut:
        return numbers(values)
    parts = [_nested(part, cut[1:], indent + 1, numbers) for part in values]
    if cut[0]:
        parts.insert(_options.edgeitems, " ..." if len(cut) == 1 and parts else "...")
    if len(cut) == 1:
        count = max(1, (_options.linewidth - indent) // (numbers.width + 2))
        parts = [", ".join(parts[start : start + count]) for start in range(0, len(parts), count)]
    separator = "," + "\n" * max(len(cut) - 1, 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"


def _cuts(shape: Shape, count: int) -> list[bool]:
    return [count > _options.threshold and size > 2 * _options.edgeitems for size in shape]


def _ends(size: int, cut: bool) -> list[int]:
    return [*range(_options.edgeitems), *range(size - _options.edgeitems, size)] if cut else [*range(size)]


def _array_edges(array: NDArray[Any], cut: list[bool]) -> NDArray[Any]:
    return array[np.ix_(*map(_ends, array.shape, cut))] if any(cut) else array


def _edges_shape(attrs: tuple[int, tuple[bool, ...]], _: Shape, x: Type) -> Result:
    return x.dtype, tuple(
        [2 * attrs[0] if cut else size for size, cut in zip(x.shape, attrs[1], strict=True)]
    )


def _edges(attrs: tuple[int, tuple[bool, ...]], _: Shape, x: Node) -> Node:
    shape, indices = _edges_shape(attrs, (), x.type)[1], []
    for dim, size in enumerate(x.shape):
        index = layout.iota(shape, dim)
        indices.append(index.lt(attrs[0]).where(index, index + layout.size(size - shape[dim])))
    return layout.gather(x, shape, indices, trusted=True, once=True)


_EDGES = Op("edges", _edges_shape, _edges)  # `attrs` is (how many from each end, along which dimensions)


def _shown(x: Tensor, cut: list[bool]) -> NDArray[Any]:
    """The elements that are printed. A fill stays without memory, and a device sends only these."""
    node, view = x._node or x._storage().node, x._view
    on_host = (
        x.device is devices.CPU and (node.op is LEAF or not node.op.cheap) and (not view or is_plain(view))
    )
    if on_host or not any(cut):
        return _array_edges(peek(x), cut)
    return host_array(_EDGES((_options.edgeitems, tuple(cut)), (), view.of(node) if view else node))


def _ragged_body(x: Tensor, indent: int) -> str:
    outer = levels(sizes.nesting(x.shape))
    count, chosen = max(x.numel(), len(x), *(level.total for level in outer)), list[int]()

    def outline(start: int, stop: int, depth: int) -> list[Any]:
        """The rows to print, as lists of places in `chosen`. None stands for those left out."""
        (cut,), parts = _cuts((stop - start,), count), list[Any]()
        for row in _ends(stop - start, cut):
            if depth < len(outer):
                first, last = outer[depth].offsets()[start + row :][:2].tolist()
                parts.append(outline(first, last, depth + 1))
            else:
                parts.append(len(chosen))
                chosen.append(start + row)
        return [*parts[: _options.edgeitems], None, *parts[_options.edgeitems :]] if cut else parts

    def text(part: Any, depth: int) -> str:
        if not isinstance(part, list):
            return (
                "..." if part is None else _nested(rows[part].tolist(), cuts[part], indent + depth, numbers)
            )
        separator = "," + "\n" * (x.ndim - 1 - depth) + " " * (indent + depth + 1)
        return f"[{separator.join(text(inner, depth + 1) for inner in part)}]"

    tree = outline(0, len(x), 0)
    rows = row_arrays(x, chosen)
    cuts = [_cuts(row.shape, x.numel()) for row in rows]
    rows = list(map(_array_edges, rows, cuts))
    numbers = _Numbers(rows, x.dtype)
    return text(tree, 0)


def describe(x: Tensor) -> str:
    prefix, default = "nested_tensor(" if x.is_nested else "tensor(", dtypes.get_default_dtype()
    notes = [] if x.device is devices.CPU else [f"device='{x.device}'"]
    implied = [default]  # the dtypes that go without saying
    if x.is_nested and x.device is not devices.META:
        body = _ragged_body(x, len(prefix))
        implied += [dtypes.int64, dtypes.bool_]
    elif x.device is devices.META or not x.numel():
        body = "..." if x.device is devices.META else "[]"
        notes += [f"size={x._type.shape}"] if body == "..." or x.ndim != 1 else []
    else:
        cut = _cuts(x._type.shape, x.numel())
        shown = _shown(x, cut)
        body = _nested(shown.tolist(), cut, len(prefix), _Numbers([shown], x.dtype))
        implied += [dtypes.int64, dtypes.bool_, default.compute.to_complex()]
    notes += [] if x.dtype in implied else [f"dtype={x.dtype}"]
    notes += [f"grad_fn={x.grad_fn!r}"] if x.grad_fn else ["requires_grad=True"] if x.requires_grad else []
    notes += [f"names={x._names}"] if x._names else []
    text = prefix + body
    used = len(text) - text.rfind("\n") + 1
    for note in notes:
        wraps = used + len(note) + 2 > _options.linewidth
        text += (",\n" + " " * len(prefix) if wraps else ", ") + note
        used = (len(prefix) if wraps else used + 2) + len(note)
    return text + ")"
