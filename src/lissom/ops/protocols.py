"""Python's and NumPy's protocols: numbers, text, iteration, copying and pickling."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from lissom.graph.node import type_of
from lissom.handles import printing, reading
from lissom.handles.cell import Cell, upload
from lissom.handles.recording import operand, wrap_strided
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import FILL
from lissom.ops.registry import is_operand, method, public, utility
from lissom.shapes import devices, dtypes, formats
from lissom.shapes.ragged import Ragged, levels

for _reader in (reading.tolist, reading.item, reading.numpy, reading.data_ptr):
    method(_reader)
utility(reading.from_numpy)
utility(reading.sync)


@public
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    if input.numel() != 1:
        amount = "more than one value" if input.numel() else "no values"
        raise RuntimeError(f"Boolean value of Tensor with {amount} is ambiguous")
    return bool(reading.item(input))


Tensor.__bool__ = is_nonzero  # type: ignore[attr-defined]


def _real_item(x: Tensor) -> Any:
    if x.numel() != 1:
        raise ValueError("only one element tensors can be converted to Python scalars")
    value = reading.item(x)
    if value.imag:
        raise RuntimeError(f"the complex value {value} cannot be converted to a real number")
    return value.real


@method
def __index__(self: Tensor) -> int:
    if self.numel() != 1 or self.dtype.category > 1:
        raise TypeError("only integer tensors of a single element can be converted to an index")
    return int(reading.item(self))


@method
def __int__(self: Tensor) -> int:
    return int(_real_item(self))


@method
def __float__(self: Tensor) -> float:
    return float(_real_item(self))


@method
def __complex__(self: Tensor) -> complex:
    return complex(reading.item(self))


@method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    array = reading.numpy(self)
    return array.astype(dtype or array.dtype, copy=bool(copy))


@method
def __repr__(self: Tensor) -> str:
    return printing.describe(self)


@method
def __format__(self: Tensor, spec: str) -> str:
    return format(printing.describe(self) if self._type.shape else reading.item(self), spec)


@method
def __iter__(self: Tensor) -> Iterator[Tensor]:
    if not self._type.shape:
        raise TypeError("iteration over a 0-d tensor")
    return (self[row] for row in range(len(self)))


@method
def __reversed__(self: Tensor) -> Tensor:
    return self.flip(0) if self._type.shape else self


@method
def __contains__(self: Tensor, element: Any) -> bool:
    if not is_operand(element):
        raise RuntimeError(f"`in` takes a Tensor or a number, not {type(element).__name__}")
    return bool(self.eq(element).any())


def _own_attributes(x: Tensor) -> dict[str, Any]:
    """What a user has set on a tensor, and whether it requires gradients."""
    known = Tensor.__annotations__
    own = {name: value for name, value in vars(x).items() if name not in known}
    return {**own, "requires_grad": x.requires_grad}


@method
def __setstate__(x: Tensor, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(x, name, value)


def _as(kind: type[Tensor], x: Tensor) -> Tensor:
    x.__class__ = kind
    return x


@method
def __copy__(self: Tensor) -> Tensor:
    result = _as(type(self), self.detach())
    __setstate__(result, _own_attributes(self))
    return result


@method
def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
    """Aliases that are copied together stay aliases. No memory is copied until one side is written."""
    cell = self._storage()
    if id(cell) not in memo:
        memo[id(cell)] = Cell(cell.snapshot(None) if cell.is_shared() else cell.node)
        memo.setdefault(id(memo), []).append(cell)  # keeps it alive, so that its id is not reused
    result = memo[id(self)] = _as(type(self), self.detach())
    result._cell = memo[id(cell)]
    attributes = _own_attributes(self)
    if type(self) is Tensor and self.is_leaf:  # as in PyTorch, the copy of a parameter has no gradient
        attributes["grad"] = self.grad
    __setstate__(result, copy.deepcopy(attributes, memo))
    return result


def _lengths(size: Ragged) -> list[Any]:
    return [level.lengths for level in reversed(levels(size))]


def _ragged(lengths: Any, *outer: Any) -> Ragged:
    return Ragged(lengths).within(_ragged(*outer) if outer else None)


def _bytes_of(x: Tensor, protocol: int) -> Any:
    if protocol < 5:
        return reading.peek(x).tobytes()
    return pickle.PickleBuffer(np.ascontiguousarray(reading.frozen(x)).reshape(-1).view(np.uint8).data)


@method
def __reduce_ex__(self: Tensor, protocol: int) -> tuple[Any, ...]:
    """A pickle holds the tensor's own elements, not the rest of its storage."""
    data = None if self.device.type == "meta" else _bytes_of(self, protocol)
    shape = tuple([_lengths(size) if isinstance(size, Ragged) else int(size) for size in self.shape])
    steps = None if self.is_nested else formats.strides_for(formats.preserve_format, shape, self.stride())
    arguments = (type(self), data, self.dtype, shape, steps, str(self.device), self._names)
    return rebuild, arguments, _own_attributes(self)


def rebuild(
    kind: type[Tensor],
    data: Any,
    dtype: dtypes.dtype,
    shape: Any,
    steps: Any,
    device: str,
    names: Any,
) -> Tensor:
    """The tensor that was pickled."""
    shape = [[size] if isinstance(size, np.ndarray) else size for size in shape]  # as release 0.1 wrote them
    shape = tuple([size if isinstance(size, int) else _ragged(*size) for size in shape])
    type = type_of(dtype, shape, devices.device(device).concrete)
    if data is None:
        node = FILL((type.device, dtype), shape, operand(0))
    else:
        node = upload(np.frombuffer(data, dtype.numpy).reshape(type.numel), type)
    return _as(kind, wrap(node) if steps is None else wrap_strided(node, steps))._named(names)
