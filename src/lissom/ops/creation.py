"""Tensors from data, and factories."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.graph import layout
from lissom.graph.node import Node, Op, Type, type_of
from lissom.handles.cell import upload
from lissom.handles.reading import from_numpy, peek
from lissom.handles.recording import operand, wrap_in_format
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import FILL
from lissom.ops.registry import check_tensor, function, method
from lissom.shapes import devices, dtypes, formats, sizes
from lissom.shapes.sizes import Shape, as_size
from lissom.shapes.symint import SymInt, is_counted, surely_equal
from lissom.shapes.traced import traceable


def parse_shape(sizes: Any) -> Shape:
    """A shape given as several ints or as one sequence of them."""
    if len(sizes) == 1 and isinstance(sizes[0], (tuple, list)):
        sizes = sizes[0]
    return tuple([size if type(size) is int else as_size(size) for size in sizes])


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


def made(
    node: Node,
    like: Tensor | None = None,
    *,
    layout: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: Any = None,
    names: Any = None,
) -> Tensor:
    """The tensor that a factory returns. It is laid out and named as `like`, unless options say otherwise.
    `pin_memory` is a hint that changes no result."""
    if (
        layout is not None
        and layout is not formats.STRIDED
        and not (layout is formats.JAGGED and node.type.ragged)
    ):
        raise NotImplementedError(f"a tensor of shape {list(node.shape)} cannot have the layout {layout!r}")
    if like is None:
        result = wrap(node) if memory_format is None else wrap_in_format(node, memory_format)
    elif memory_format is None and like._node:
        result = wrap(node)
    else:
        result = wrap_in_format(node, memory_format or formats.preserve_format, like)._named(like._names)
    return needing_grad(result if names is None else result.refine_names(*names), requires_grad)


def source(
    op: Op,
    shape: Shape,
    usual: dtypes.dtype | None,
    *operands: Any,
    like: Tensor | None = None,
    **options: Any,
) -> Tensor:
    """A factory's result. `op` takes (device, dtype) and the shape, and `usual` is its default dtype."""
    device, dtype = options.pop("device", None), options.pop("dtype", None)
    if like is not None:
        device, dtype = device or like.device, dtype or like.dtype
    return made(op(placement(device, dtype, usual), shape, *map(operand, operands)), like, **options)


def shape_of(name: str, input: Tensor) -> Shape:
    check_tensor(name, input)
    return input._type.shape


def given_shape(name: str, sizes: tuple[Any, ...], size: Any) -> Shape:
    """A shape given as several ints, as one sequence, or as `size=`."""
    if (size is None) == (not sizes):
        raise TypeError(f"{name}() needs one size, as several ints or as a sequence")
    return parse_shape(sizes or (size,))


def dtype_of_number(value: Any) -> dtypes.dtype:
    if isinstance(value, (bool, np.bool_)):
        return dtypes.bool_
    if isinstance(value, (complex, np.complexfloating)):
        return dtypes.get_default_dtype().to_complex()
    return dtypes.int64 if hasattr(value, "__index__") else dtypes.get_default_dtype()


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
        dtype = dtypes.from_numpy(array.dtype.newbyteorder("="))
        if dtype.category > 1 and not hasattr(first, "dtype"):  # Python's numbers take the default precision
            dtype = dtype_of_number(1j if dtype.is_complex else 1.0)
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
def tensor(data: Any, *, dtype: Any = None, device: Any = None, **options: Any) -> Tensor:
    """A tensor with a copy of `data`: numbers in nested lists, an array or another tensor."""
    if isinstance(data, Tensor):
        return made(operand(data.detach().to(device=device, dtype=dtype)), data, **options)
    device = placement(device, dtype)[0]
    array = traceable(to_array, data, dtype)
    return made(upload(array, type_of(dtypes.from_numpy(array.dtype), array.shape, device)), **options)


@function
def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """`data` as a tensor, sharing the memory of a tensor or an array unless it has to be converted."""
    if isinstance(data, np.ndarray):
        data = from_numpy(data)
    if isinstance(data, Tensor):
        return data.to(device=device, dtype=dtype)
    return tensor(data, dtype=dtype, device=device)


def _as_own(self: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, with the tensor's dtype and device where they are not given."""
    return {
        **options,
        "dtype": options.get("dtype") or self.dtype,
        "device": options.get("device") or self.device,
    }


@method
def new_tensor(self: Tensor, data: Any, **options: Any) -> Tensor:
    """`tensor(data)`, with this tensor's dtype and device."""
    return tensor(data, **_as_own(self, options))


def _filled(shape: Shape, value: Any, like: Tensor | None, options: dict[str, Any]) -> Tensor:
    value = value.item() if isinstance(value, (Tensor, np.generic)) else value
    result = source(FILL, shape, dtype_of_number(value), value, like=like, **options)
    dtype = result._type.dtype
    if isinstance(value, complex) and value.imag and dtype.category in (1, 2):
        raise RuntimeError(f"the value {value} cannot be converted to type {dtype} without loss")
    if dtype.is_integer and isinstance(value, (int, float)):
        # As in PyTorch, an unsigned type takes a negative integer modulo its range.
        lowest = -dtype.highest if isinstance(value, int) and not dtype.is_signed else dtype.lowest
        if not lowest <= value <= dtype.highest:
            raise RuntimeError(f"the value {value} cannot be converted to type {dtype} without overflow")
    return result


@function
def full(size: Any, fill_value: Any, **options: Any) -> Tensor:
    """A tensor of one value. It holds no memory until it is read or written."""
    return _filled(parse_shape((size,)), fill_value, None, options)


@function
def full_like(input: Tensor, fill_value: Any, **options: Any) -> Tensor:
    """A tensor like `input`, with one value in every place."""
    return _filled(shape_of("full_like", input), fill_value, input, options)


@method
def new_full(self: Tensor, size: Any, fill_value: Any, **options: Any) -> Tensor:
    """`full`, with this tensor's dtype and device."""
    return full(size, fill_value, **_as_own(self, options))


def _constant_factory(name: str, value: float) -> Any:
    def make(*sizes: Any, size: Any = None, **options: Any) -> Tensor:
        return source(FILL, given_shape(name, sizes, size), None, value, **options)

    def make_like(input: Tensor, **options: Any) -> Tensor:
        return source(FILL, shape_of(f"{name}_like", input), None, value, like=input, **options)

    def make_new(self: Tensor, *sizes: Any, **options: Any) -> Tensor:
        return make(*sizes, **_as_own(self, options))

    make.__name__, make_like.__name__, make_new.__name__ = name, f"{name}_like", f"new_{name}"
    function(make_like)
    method(make_new)
    return function(make)


zeros = _constant_factory("zeros", 0.0)
ones = _constant_factory("ones", 1.0)
empty = _constant_factory("empty", 0.0)  # zeros cost nothing until they are used, and leak nothing


def source_shape(attrs: Any, shape: Shape, *_: Type) -> layout.Result:
    sizes.check_shape("a factory", shape)
    return attrs[1], shape


def _source_op(name: str, expand: Callable[..., Node]) -> Op:
    return Op(name, source_shape, expand, placed=True, cheap=True)


def _arange(attrs: Any, shape: Shape, *bounds: Node) -> Node:
    index = layout.iota(shape, len(shape) - 1)
    if bounds:
        wide = dtypes.promote_types(bounds[0].dtype, bounds[1].dtype)
        index = index.cast(wide) * bounds[1].cast(wide) + bounds[0].cast(wide)
    return index.cast(attrs[1])


ARANGE = _source_op("arange", _arange)  # counts along the last dimension, from an optional start and step


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, (Tensor, np.generic, np.ndarray)) else value


@function
def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    """The numbers from `start` up to but not including `end`, `step` apart."""
    start, end, step = map(_number, (0, start, step) if end is None else (start, end, step))
    dtype = options.get("dtype")
    if isinstance(dtype, dtypes.dtype) and dtype.kind in "bc":
        raise NotImplementedError(f"arange is not implemented for {dtype}")
    if is_counted(end) and (start, step) == (0, 1):
        return source(ARANGE, parse_shape((end,)), dtypes.int64, **options)
    whole = all(hasattr(value, "__index__") for value in (start, end, step))
    if not step or not (whole or all(map(math.isfinite, (start, end, step)))):
        raise RuntimeError(f"unsupported range: {start} -> {end} in steps of {step}")
    if whole or dtype is dtypes.int64:
        start, end, step = (x if isinstance(x, SymInt) else int(x) for x in (start, end, step))
        if not step:
            raise ValueError("step must be nonzero as an integer")
    if (end - start) * step < 0:
        raise RuntimeError("upper bound and lower bound inconsistent with step sign")
    count = -((start - end) // step) if whole else (end - start) / step
    if count >= 1 << 63:
        raise RuntimeError(f"invalid size, possible overflow: {start} -> {end} in steps of {step}")
    if getattr(dtype, "is_integer", False) and not whole:
        start, step = int(start), int(step)
    bounds = () if surely_equal(start, 0) and surely_equal(step, 1) else (start, step)
    shape = parse_shape((count if whole else math.ceil(count),))
    return source(ARANGE, shape, dtypes.int64 if whole else None, *bounds, **options)


def _linspace(attrs: Any, shape: Shape, start: Node, end: Node) -> Node:
    dtype, index, last = attrs[1], layout.iota(shape, 0), layout.size(shape[0] - 1)
    wide = dtypes.float64 if dtype.is_integer else dtype.compute
    start, end = ((bound.cast(dtype) if dtype.is_integer else bound).cast(wide) for bound in (start, end))
    step = (end - start) / last.call("maximum", 1).cast(wide)
    # Each half is counted from its own end, so that both ends are exact.
    first_half = (index + index).lt(last.call("maximum", 1))
    return (first_half.where(start, end) + first_half.where(index, index - last).cast(wide) * step).cast(
        dtype
    )


_LINSPACE = _source_op("linspace", _linspace)


@function
def linspace(start: Any, end: Any, steps: int, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    if any(isinstance(bound, Tensor) and bound.ndim for bound in (start, end)):
        raise RuntimeError("linspace only supports 0-dimensional start and end tensors")
    if as_size(steps) < 0:
        raise RuntimeError("number of steps must be non-negative")
    start, end, dtype = _number(start), _number(end), options.get("dtype")
    usual = dtypes.promote_types(dtype_of_number(start + end), dtypes.get_default_dtype())
    if isinstance(dtype, dtypes.dtype) and (
        dtype is dtypes.bool_ or (usual.is_complex and not dtype.is_complex)
    ):
        raise RuntimeError(f"linspace: values of type {usual} cannot be given as {dtype}")
    return source(_LINSPACE, parse_shape((steps,)), usual, start, end, **options)


_EYE = _source_op("eye", lambda attrs, shape: layout.iota(shape, 0).eq(layout.iota(shape, 1)).cast(attrs[1]))


@function
def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere."""
    return source(_EYE, parse_shape((n, n if m is None else m)), None, **options)
