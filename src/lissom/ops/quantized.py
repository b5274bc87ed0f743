"""Quantized tensors: a tensor of integers, and the quantizer that says what they stand for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from lissom.graph.node import Type, type_of
from lissom.handles.tensor import Tensor
from lissom.ops import creation, indexing, rearranging, shaping, splitting, views  # noqa: F401  (wrapped below)
from lissom.ops.quantizers import Quantizer, qscheme
from lissom.ops.registry import FUNCTIONS, attach, check_tensor, function, method
from lissom.shapes import dtypes
from lissom.shapes.dtypes import QuantizedType, float32, float64


class QuantizedTensor(Tensor):
    """It can be viewed, copied, moved and written. To compute with it, call `dequantize()`."""

    _node = None
    _integers: Tensor
    _quantizer: Quantizer
    is_quantized = True

    def __init__(self, integers: Tensor, quantizer: Quantizer) -> None:
        self._integers, self._quantizer = integers, quantizer

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            f"this operation does not take a quantized tensor ({self.dtype}); call dequantize() on it first"
        )

    _read = _storage = _adopt = numpy = tolist = __array__ = __dlpack__ = _refuse

    @property
    def _type(self) -> Type:  # type: ignore[override]
        return type_of(self._quantizer.dtype, self._integers._type.shape, self._integers.device)

    _version = property(lambda self: self._integers._version)
    is_lazy = property(lambda self: self._integers.is_lazy)

    def _parts(self) -> tuple[Tensor, ...]:
        return (self._integers,)

    def _expect(self, name: str, per_channel: bool) -> Quantizer:
        if (self._quantizer.axis is not None) != per_channel:
            raise RuntimeError(f"{name}() is not defined for the scheme {self.qscheme()}")
        return self._quantizer

    def quantizer(self) -> Quantizer:
        """The scheme and its parameters."""
        old = self._quantizer
        return (
            old if old.axis is None else replace(old)
        )  # with tensors of its own, which the caller may change

    def qscheme(self) -> qscheme:
        return self._quantizer.qscheme

    def q_scale(self) -> float:
        return self._expect("q_scale", False).scale

    def q_zero_point(self) -> int:
        return self._expect("q_zero_point", False).zero_point

    def q_per_channel_scales(self) -> Tensor:
        scales = self._expect("q_per_channel_scales", True).scale
        return scales.to(float64 if self.qscheme() is qscheme.per_channel_affine else float32, copy=True)

    def q_per_channel_zero_points(self) -> Tensor:
        return self._expect("q_per_channel_zero_points", True).zero_point.clone()

    def q_per_channel_axis(self) -> int | None:
        return self._expect("q_per_channel_axis", True).axis

    def int_repr(self) -> Tensor:
        """A copy of the integers."""
        return self._integers.clone()

    def dequantize(self) -> Tensor:
        """The float32 values. They are computed where they are read, so they need no memory of their own."""
        return self._quantizer.floats(self._integers)

    def item(self) -> float:
        return self.dequantize().item()

    def equal(self, other: Tensor) -> bool:
        alike = isinstance(other, QuantizedTensor) and self._quantizer == other._quantizer
        return alike and self._integers.equal(other._integers)

    def is_alias_of(self, other: Tensor) -> bool:
        return isinstance(other, QuantizedTensor) and self._integers.is_alias_of(other._integers)

    def as_strided(self, *args: Any, **options: Any) -> QuantizedTensor:
        quantizer = self._expect("as_strided", False)
        return self._view_of(self._integers.as_strided(*args, **options), quantizer)

    def _view_of(self, integers: Tensor, quantizer: Quantizer) -> QuantizedTensor:
        result = QuantizedTensor(integers, quantizer)
        if integers._base is not None:
            result._base = self if self._base is None else self._base
        return result

    def _viewed(self, view: Callable[[Tensor], Any]) -> Any:
        """The tensor, or the tuple of them, whose integers `view` picks."""
        integers, old = view(self._integers), self._quantizer
        many = not isinstance(integers, Tensor)
        parts = integers if many else [integers]
        quantizers = [old] * len(parts)
        if old.axis is not None:
            if self.is_nested:
                raise RuntimeError("a ragged tensor that is quantized per channel has no views")
            # The strides of the same view of the scales, spread out, show where the channels went.
            shape = [-1 if dim == old.axis else 1 for dim in range(self.ndim)]
            scales = view(old.scale.view(shape).expand(self.shape))
            quantizers = [_following(old, part) for part in (scales if many else [scales])]
        results = tuple(map(self._view_of, parts, quantizers))
        return results if many else results[0]

    def to(self, *args: Any, **options: Any) -> QuantizedTensor:
        """Moves or copies it. Its dtype cannot change."""
        args = tuple(arg for arg in args if arg is not self.dtype)
        wanted = [
            arg.dtype if isinstance(arg, Tensor) else arg for arg in (*args, options.pop("dtype", None))
        ]
        if any(isinstance(arg, (dtypes.dtype, type)) and arg is not self.dtype for arg in wanted):
            self._refuse()
        integers = self._integers.to(
            *(arg.device if isinstance(arg, Tensor) else arg for arg in args), **options
        )
        old = self._quantizer
        if old.axis is not None and integers.device is not self.device:
            old = replace(
                old, scale=old.scale.to(integers.device), zero_point=old.zero_point.to(integers.device)
            )
        return self if integers is self._integers else QuantizedTensor(integers, old)

    def cpu(self) -> QuantizedTensor:
        return self.to("cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> QuantizedTensor:
        return self.to("cuda" if device is None else device)

    def copy_(self, other: Any, non_blocking: bool = False) -> QuantizedTensor:
        """Writes floats, rounded by the quantizer. Given its like, a base takes that one's quantizer."""
        alike = isinstance(other, QuantizedTensor) and (other.dtype, other.shape) == (self.dtype, self.shape)
        if alike and (self._base is None or other._quantizer == self._quantizer):
            self._integers.copy_(other._integers)
            self._quantizer = other.to(self.device)._quantizer
        else:
            values = other.dequantize() if isinstance(other, QuantizedTensor) else other
            self._integers.copy_(self._quantizer.integers(self.dequantize().copy_(values)))
        return self

    fill_ = copy_

    def __setitem__(self, key: Any, value: Any) -> None:
        values, written = self.dequantize(), self._integers.new_zeros(self.shape, dtype=dtypes.bool_)
        values[key], written[key] = value.dequantize() if isinstance(value, QuantizedTensor) else value, True
        self._integers.copy_(self._quantizer.integers(values).where(written, self._integers))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return QuantizedTensor, (self._integers, self._quantizer)

    def __copy__(self) -> QuantizedTensor:
        return QuantizedTensor(self._integers, self._quantizer)

    def __deepcopy__(self, memo: dict[int, Any]) -> QuantizedTensor:
        return self.clone()

    def __repr__(self) -> str:
        own = self._quantizer
        parameters = f"scale={own.scale}, zero_point={own.zero_point}"
        if own.axis is not None:
            parameters = (
                f"scale={self.q_per_channel_scales()},\n       zero_point={own.zero_point}, axis={own.axis}"
            )
        values = repr(self.dequantize())[:-1]
        size = "" if "size=" in values else f", size={tuple(self.shape)}"
        return f"{values}{size}, dtype={self.dtype},\n       quantization_scheme={own.qscheme}, {parameters})"

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(self.dequantize(), spec) if spec or not self.ndim else repr(self)


def _following(old: Quantizer, scales: Tensor) -> Quantizer:
    """The quantizer of a view, given the same view of the scales."""
    steps = list(zip(scales.shape, scales.stride(), strict=True))
    moving = [dim for dim, (size, stride) in enumerate(steps) if stride and size != 1]
    if scales._cell is not old.scale._cell or len(moving) > 1:
        raise RuntimeError(
            "a tensor that is quantized per channel has only the views that keep its channels along one "
            "dimension; call dequantize() on it first"
        )
    lone = [dim for dim, (size, stride) in enumerate(steps) if stride == 1]
    axis, start = next(iter(moving + lone), None), scales.storage_offset()
    if axis is not None:
        picked = slice(start, start + steps[axis][0] * steps[axis][1], steps[axis][1])
        return Quantizer(old.dtype, old.scale[picked], old.zero_point[picked], axis)
    if old.zero_point.dtype.is_floating_point or not old.scale.numel():
        raise RuntimeError("a view of one channel needs a whole zero point; call dequantize() first")
    return Quantizer(old.dtype, old.scale[start].float(), old.zero_point[start])


def _on_integers(name: str) -> None:
    setattr(
        QuantizedTensor, name, lambda self, *args, **options: getattr(self._integers, name)(*args, **options)
    )


def _as_copy(name: str) -> None:
    def copy(self: QuantizedTensor, *args: Any, **options: Any) -> QuantizedTensor:
        return QuantizedTensor(getattr(self._integers, name)(*args, **options), self._quantizer)

    setattr(QuantizedTensor, name, copy)


def _as_view(name: str) -> None:
    if isinstance(getattr(Tensor, name, None), property):
        setattr(QuantizedTensor, name, property(lambda self: self._viewed(lambda x: getattr(x, name))))
        return

    def view(self: QuantizedTensor, *args: Any, **options: Any) -> Any:
        if any(isinstance(arg, (dtypes.dtype, type)) for arg in (*args, *options.values())):
            self._refuse()
        return self._viewed(lambda x: getattr(x, name)(*args, **options))

    setattr(QuantizedTensor, name, view)


def _through_method(name: str) -> None:
    plain = FUNCTIONS[name]

    @functools.wraps(plain)
    def either(*args: Any, **options: Any) -> Any:
        if args and type(args[0]) is QuantizedTensor:
            return getattr(args[0], name)(*args[1:], **options)
        return plain(*args, **options)

    FUNCTIONS[name] = either


_VIEWS = [
    "__getitem__",
    "T",
    "mT",
    "t",
    "transpose",
    "swapaxes",
    "swapdims",
    "permute",
    "movedim",
    "moveaxis",
]
_VIEWS += [
    "view",
    "view_as",
    "reshape",
    "reshape_as",
    "flatten",
    "unflatten",
    "ravel",
    "squeeze",
    "unsqueeze",
]
_VIEWS += ["expand", "expand_as", "broadcast_to", "narrow", "select", "diagonal", "unfold", "index_select"]
_VIEWS += ["split", "chunk", "tensor_split", "unbind", "values"]
_COPIES = ["clone", "contiguous", "detach"]

for _name in (
    "_layout",
    "stride",
    "storage_offset",
    "is_contiguous",
    "storage_info",
    "data_ptr",
    "lengths",
    "offsets",
):
    _on_integers(_name)
for _name in _COPIES:
    _as_copy(_name)
for _name in _VIEWS:
    _as_view(_name)


def _only_quantized(name: str) -> None:
    def refuse(self: Tensor) -> NoReturn:
        raise NotImplementedError(f"{name}() needs a quantized tensor, not one of {self.dtype}")

    def call(input: Tensor) -> Any:
        check_tensor(name, input)
        return getattr(input, name)()

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"`input.{name}()`, of a quantized tensor."
    attach(name, refuse)
    if name.startswith(("q_", "int_")):
        function(call)


for _name in (
    "quantizer",
    "qscheme",
    "int_repr",
    *(name for name in vars(QuantizedTensor) if name[:2] == "q_"),
):
    _only_quantized(_name)
attach("is_quantized", False)


@method
def _quantized_by(self: Tensor, quantizer: Quantizer) -> QuantizedTensor:
    return QuantizedTensor(quantizer.integers(self), replace(quantizer))


@function
def quantize_per_tensor(input: Tensor, scale: Any, zero_point: Any, dtype: QuantizedType) -> Tensor:
    """`round(input / scale + zero_point)`, clamped to the range of `dtype`."""
    return Quantizer(dtype, scale, zero_point).quantize(input)


@function
def quantize_per_channel(
    input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, dtype: QuantizedType
) -> Tensor:
    """`quantize_per_tensor`, with a scale and a zero point for each index along `axis`."""
    if axis is None:
        raise TypeError("quantize_per_channel(): the axis must be an int, not None")
    return Quantizer(dtype, scales, zero_points, axis).quantize(input)


def _from_integers(integers: Tensor, *parameters: Any) -> Tensor:
    check_tensor("_make_quantized_tensor", integers)
    found = [kind for kind in dtypes.QUANTIZED.values() if kind.held is integers.dtype]
    if not found:
        raise RuntimeError(f"a quantized tensor holds int8, uint8 or int32, not {integers.dtype}")
    result = QuantizedTensor(integers.clone(), Quantizer(found[0], *parameters))
    result.dequantize()  # checks the channels
    return result


@function
def _make_per_tensor_quantized_tensor(input: Tensor, scale: float, zero_point: int) -> Tensor:
    """The quantized tensor whose `int_repr()` is `input`."""
    return _from_integers(input, scale, zero_point)


@function
def _make_per_channel_quantized_tensor(input: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    """The quantized tensor whose `int_repr()` is `input`."""
    return _from_integers(input, scale, zero_point, axis)


attach("dequantize", lambda self: self.float())


@function
def dequantize(input: Any) -> Any:
    """The float32 values of a tensor, or of each in a list."""
    if isinstance(input, (list, tuple)):
        return tuple(map(dequantize, input))
    check_tensor("dequantize", input)
    return input.dequantize()


for _name in FUNCTIONS.keys() & {*_VIEWS, *_COPIES, "equal", "as_strided"}:
    _through_method(_name)
