"""The older constructors that much model code still uses: `Tensor(2, 3)`, `LongTensor([1, 2])`."""

from __future__ import annotations

import operator
from typing import Any

from lissom.handles.tensor import Size, Tensor
from lissom.ops.creation import empty, tensor
from lissom.ops.registry import method, utility
from lissom.shapes import dtypes
from lissom.shapes.devices import CPU


def _made(args: tuple[Any, ...], dtype: dtypes.dtype, device: Any) -> Tensor:
    """Ints, or a `Size`, give a shape. Anything else is data."""
    if len(args) == 1 and not isinstance(args[0], Size) and hasattr(args[0], "__len__"):
        return tensor(args[0], dtype=dtype, device=device)
    shape = args[0] if len(args) == 1 and isinstance(args[0], Size) else tuple(map(operator.index, args))
    return empty(shape if args else (0,), dtype=dtype, device=device)


@method
def __init__(self: Tensor, *args: Any, device: Any = None) -> None:
    """`Tensor(data)` or `Tensor(*sizes)`, in the default dtype. Prefer `lissom.tensor` or a factory."""
    if len(args) == 1 and isinstance(args[0], Tensor):
        if args[0].requires_grad:
            raise TypeError("Tensor(x) would lose the gradient of x; use x itself, or x.detach()")
        self._adopt(args[0])
    else:
        self._adopt(_made(args, dtypes.get_default_dtype(), device))


class TensorType(type):
    """A dtype on the CPU, as a class to call, to give to `Tensor.type` or to test with `isinstance`."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any) -> Tensor:
        if len(args) == 1 and isinstance(args[0], Tensor):
            return args[0].to(CPU, cls.dtype)
        return _made(args, cls.dtype, CPU)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and value.dtype is cls.dtype and value.device is CPU


for _name, _dtype in {
    "Bool": dtypes.bool_,
    "Byte": dtypes.uint8,
    "Char": dtypes.int8,
    "BFloat16": dtypes.bfloat16,
    **{name.title(): dtype for name, dtype in dtypes.SHORT_NAMES.items() if not dtype.is_complex},
}.items():
    _doc = f"Makes a {_dtype.name} tensor on the CPU, from data or from sizes."
    utility(TensorType(f"{_name}Tensor", (), {"dtype": _dtype, "__doc__": _doc, "__module__": "lissom"}))
