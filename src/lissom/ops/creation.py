"""Tensors from data, and factories."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.graph import layout
from lissom.graph.node import Node, Op, type_of
from lissom.handles.cell import upload
from lissom.handles.reading import peek
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import FILL
from lissom.ops.registry import check_tensor, function, method
from lissom.shapes import devices, dtypes
from lissom.shapes.ragged import Ragged
from lissom.shapes.sizes import Shape


def parse_shape(sizes: Any) -> Shape:
    """A shape given as several ints or as one sequence of them."""
    if len(sizes) == 1 and isinstance(sizes[0], (tuple, list)):
        sizes = sizes[0]
    return tuple(
        [size if type(size) is int or isinstance(size, Ragged) else operator.index(size) for size in sizes]
    )


def placement(
    device: Any, dtype: Any, usual: dtypes.dtype | None = None
) -> tuple[devices.device, dtypes.dtype]:
    """A factory's device and dtype, with the defaults filled in."""
    if dtype is not None and not isinstance(dtype, dtypes.dtype):
        raise TypeError(f"dtype must be a lissom.dtype, not {type(dtype).__name__}")
    place = devices.CPU if device is None else devices.device(device).concrete
    return place, dtype or usual or dtypes.get_default_dtype()


def needing_grad(result: Tensor, requires_grad: bool) -> Tensor:
    return result.requires_grad_() if requires_grad else result


def dtype_of_number(value: Any) -> dtypes.dtype:
    if isinstance(value, (bool, np.bool_)):
        return dtypes.bool_
    return dtypes.int64 if isinstance(value, (int, np.integer)) else dtypes.get_default_dtype()


def to_array(data: Any, dtype: dtypes.dtype | None) -> NDArray[Any]:
    """`data` as an array of `dtype`, or of the dtype that PyTorch infers. It may share `data`'s memory."""
    array = peek(data) if isinstance(data, Tensor) else np.asarray(data)
    typed = hasattr(data, "dtype")
    if array.dtype.kind == "O" or (array.dtype == np.uint64 and not typed):
        if (
            dtype is None
            or not dtype.is_floating_point
            or not all(isinstance(x, (int, float)) for x in array.flat)
        ):
            raise TypeError("a tensor holds numbers only, with integers that fit in int64")
    elif array.dtype.kind in "US":
        raise TypeError("a tensor holds numbers, not text")
    elif dtype is None:
        first = data
        while isinstance(first, (list, tuple)) and first:
            first = first[0]
        python_floats = array.dtype == np.float64 and not hasattr(first, "dtype")
        dtype = (
            dtypes.get_default_dtype() if python_floats else dtypes.from_numpy(array.dtype.newbyteorder("="))
        )
    elif (
        dtype.is_integer
        and not typed
        and array.size
        and not dtype.lowest <= array.min() <= array.max() <= dtype.highest
    ):
        raise RuntimeError(f"value cannot be converted to type {dtype} without overflow")
    if array.dtype == dtype.numpy:
        return array
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy)


@function
def tensor(data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    """A tensor with a copy of `data`: numbers in nested lists, an array or another tensor."""
    if isinstance(data, Tensor):
        return needing_grad(data.detach().to(device=device, dtype=dtype, copy=True), requires_grad)
    device = placement(device, dtype)[0]
    array = to_array(data, dtype)
    return needing_grad(
        wrap(upload(array, type_of(dtypes.from_numpy(array.dtype), array.shape, device))), requires_grad
    )


@function
def full(
    size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A tensor of one value. It holds no memory until it is read or written."""
    value = fill_value.item() if isinstance(fill_value, Tensor) else fill_value
    attrs = placement(device, dtype, dtype_of_number(value))
    return needing_grad(record(FILL, attrs, parse_shape((size,)), value), requires_grad)


def like(input: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, with `input`'s dtype and device where they are not given."""
    check_tensor("a factory like another tensor", input)
    return {
        **options,
        "dtype": options.get("dtype") or input.dtype,
        "device": options.get("device") or input.device,
    }


@function
def full_like(input: Tensor, fill_value: Any, **options: Any) -> Tensor:
    return full(input.shape, fill_value, **like(input, options))


@method
def new_full(self: Tensor, size: Any, fill_value: Any, **options: Any) -> Tensor:
    return full(size, fill_value, **like(self, options))


def _constant_factory(name: str, value: float) -> Any:
    def make(*sizes: Any, size: Any = None, **options: Any) -> Tensor:
        return full(parse_shape(sizes) if size is None else size, value, **options)

    def make_like(input: Tensor, **options: Any) -> Tensor:
        return full_like(input, value, **options)

    def make_new(self: Tensor, *sizes: Any, **options: Any) -> Tensor:
        return make(*sizes, **like(self, options))

    make.__name__, make_like.__name__, make_new.__name__ = name, f"{name}_like", f"new_{name}"
    function(make_like)
    method(make_new)
    return function(make)


zeros = _constant_factory("zeros", 0.0)
ones = _constant_factory("ones", 1.0)
empty = _constant_factory("empty", 0.0)  # zeros cost nothing until they are used, and leak nothing


def _arange(attrs: Any, shape: Shape, *bounds: Node) -> Node:
    index = layout.iota(shape, len(shape) - 1)
    if bounds:
        wide = dtypes.promote_types(bounds[0].dtype, bounds[1].dtype)
        index = index.cast(wide) * bounds[1].cast(wide) + bounds[0].cast(wide)
    return index.cast(attrs[1])


# Counts along the last dimension, from an optional start and step.
ARANGE = Op(
    "arange",
    lambda attrs, shape, *_: (attrs[1], layout.IOTA.infer(0, shape)[1]),
    _arange,
    placed=True,
    cheap=True,
)


@function
def arange(
    start: Any,
    end: Any = None,
    step: Any = 1,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    from_zero = end is None
    start, end, step = (
        x.item() if hasattr(x, "item") else x for x in ((0, start, step) if from_zero else (start, end, step))
    )
    whole = all(isinstance(value, int) for value in (start, end, step))
    if step == 0 or not (math.isfinite(start) and math.isfinite(end)):
        raise RuntimeError(f"unsupported range: {start} -> {end} in steps of {step}")
    if (end - start) * step < 0:
        raise RuntimeError("upper bound and lower bound inconsistent with step sign")
    count = len(range(start, end, step)) if whole else math.ceil((end - start) / step)
    attrs = placement(device, dtype, dtypes.int64 if whole else None)
    return needing_grad(
        record(ARANGE, attrs, (count,), *(() if from_zero and step == 1 else (start, step))), requires_grad
    )
