"""A tensor's storage, and the operations that point a tensor at other memory."""

from __future__ import annotations

import gc
import operator
import sys
from typing import Any

from lissom.graph import layout
from lissom.graph.node import Node, Op, type_of
from lissom.handles.cell import Cell
from lissom.handles.reading import data_ptr, tolist
from lissom.handles.recording import operand
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.view import View
from lissom.handles.writes import FILL
from lissom.ops.creation import parse_shape
from lissom.ops.registry import FUNCTIONS, check_tensor, method, utility
from lissom.shapes import devices, dtypes, formats, sizes, strides
from lissom.shapes.sizes import Shape
from lissom.shapes.strides import Strides

FUNCTIONS.update(formats.BY_NAME)
utility(formats.layout)
utility(formats.memory_format)


@utility
class UntypedStorage:
    """The bytes that a tensor and its aliases share."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell

    def _bytes(self) -> Tensor:
        result = wrap(self._cell.node)
        result._point(self._cell, View(result._type).restrided((self.nbytes(),), (1,), 0, dtypes.uint8))
        return result

    def nbytes(self) -> int:
        return self._cell.node.type.nbytes

    size = __len__ = nbytes

    @property
    def device(self) -> devices.device | None:
        return self._cell.node.type.device

    def element_size(self) -> int:
        return 1

    def data_ptr(self) -> int:
        return data_ptr(self._bytes()) if self.nbytes() else 0

    def tolist(self) -> list[int]:
        return tolist(self._bytes())

    def __repr__(self) -> str:
        return f"lissom.UntypedStorage(device={self.device}) of size {self.nbytes()}"


@method
def untyped_storage(self: Tensor) -> UntypedStorage:
    """The bytes that the tensor shares with its aliases."""
    return UntypedStorage(self._storage())


def bytes_needed(name: str, shape: Shape, steps: Strides, offset: int, dtype: dtypes.dtype) -> int:
    """How long a storage must be for this view to lie inside it."""
    if sizes.ragged_dims(shape):
        raise RuntimeError(f"{name}: strides cannot describe the ragged shape {list(shape)}")
    sizes.check_shape(name, shape)
    if len(shape) != len(steps):
        raise RuntimeError(f"{name}: mismatch in length of strides {list(steps)} and shape {list(shape)}")
    if min((offset, *steps)) < 0:
        raise RuntimeError(f"{name}: strides {list(steps)} and storage offset {offset} must not be negative")
    needed = 0 if 0 in shape else (offset + strides.span(shape, steps)) * dtype.itemsize
    if max(needed, offset, *steps) >> 63:
        raise RuntimeError(f"{name}: storage size calculation overflowed with sizes={list(shape)}")
    return needed


def _grow(_: None, count: Shape, x: Node) -> Node:
    return layout.gather(layout.reshape(x, (x.type.numel,)), count, [layout.iota(count, 0)], once=True)


_GROW = Op("grow", lambda _, count, x: (x.dtype, count), _grow)  # flat, with zeros after the old elements


def _enlarge(x: Tensor, cell: Cell, nbytes: int, shape: Shape, has_aliases: bool) -> None:
    """Makes the storage longer. It takes `shape` if that fills it."""
    old = cell.node.type
    if cell.is_shared() or getattr(cell.node.data, "borrowed", False) or old.ragged:
        raise RuntimeError("Trying to resize storage that is not resizable: it is shared, borrowed or ragged")
    cell.readers = None
    count = -(nbytes // -old.dtype.itemsize)
    shape = shape if sizes.numel(shape) == count else (count,)
    if old.numel:
        cell.node = layout.reshape(_GROW(None, (count,), cell.node), shape)
    else:
        cell.node = FILL((old.device, old.dtype), shape, operand(0))
    # Aliases are not tracked, as that would slow every view. Only when there are some is the collector asked.
    if has_aliases:
        start = View(cell.node.type).restrided(old.shape, strides.dense_strides(old.shape), 0).steps
        for other in gc.get_objects():
            if issubclass(type(other), Tensor) and other._cell is cell and other is not x:
                was = other._layout()
                steps = start + was.steps
                other._view = View(cell.node.type, steps, was.strides, was.offset, was.exact, was.flags)


def _place(name: str, x: Tensor, source: Any, shape: Shape, steps: Strides, offset: int) -> Tensor:
    """Makes `x` this view of the storage of `source`, which grows if it must."""
    # Counted before any variable names the cell, as those count or not, as Python sees fit.
    has_aliases = source is not x or (x._cell is not None and sys.getrefcount(x._cell) > 2)
    cell = source._cell or source._storage()
    if cell.node.type.device is not x.device:
        raise RuntimeError(f"{name}: a tensor on {x.device} cannot use a storage on {cell.node.type.device}")
    needed, flags = bytes_needed(name, shape, steps, offset, x.dtype), x._layout().flags
    type = type_of(x.dtype, shape, x.device)
    if needed > cell.node.type.nbytes:
        _enlarge(x, cell, needed, shape, has_aliases)
    root = cell.node.type
    whole = (root.shape, root.dtype, offset, flags) == (shape, type.dtype, 0, ())
    usual = whole and steps == strides.dense_strides(shape)
    x._point(cell, None if usual else View(root, flags=flags).restrided(shape, steps, offset, type.dtype))
    cell.version += 1
    return x


def _check_dense(name: str, x: Tensor) -> None:
    x._check_changeable(name)
    if x.is_nested:
        raise RuntimeError(f"{name} is not supported for ragged tensors")


@method
def resize_(self: Tensor, *sizes: Any, size: Any = None, memory_format: Any = None) -> Tensor:
    """Gives the tensor a new shape over the same storage. Elements that this adds are zero."""
    shape = parse_shape(sizes if size is None else (size,))
    _check_dense("resize_", self)
    if self.requires_grad:
        raise RuntimeError("cannot resize variables that require grad")
    if shape == self._type.shape and memory_format is None:
        return self
    if self._names and shape != self._type.shape:
        raise RuntimeError("resize_: a tensor with names keeps its shape; drop them with rename(None)")
    steps = formats.strides_for(memory_format or formats.contiguous_format, shape)
    return _place("resize_", self, self, shape, steps, self.storage_offset())


@method
def resize_as_(self: Tensor, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
    """`resize_`, to the shape of another tensor."""
    if memory_format is formats.preserve_format:
        memory_format = the_template.suggest_memory_format()
    return resize_(self, the_template._type.shape, memory_format=memory_format)


@method
def set_(
    self: Tensor, source: Any = None, storage_offset: Any = 0, size: Any = None, stride: Any = None
) -> Tensor:
    """Makes the tensor a view of another tensor or of a storage, or empties it."""
    _check_dense("set_", self)
    if source is None:
        source = self.new_empty(0)
    offset = operator.index(storage_offset)
    if not isinstance(source, UntypedStorage):
        check_tensor("set_", source)
        if (source.dtype, source.device) != (self.dtype, self.device):
            raise RuntimeError(
                f"Could not set tensor of type {source.dtype} on {source.device} to a tensor of type "
                f"{self.dtype} on {self.device}"
            )
        if size is None:
            self._adopt(source)
            return self
        if not source.is_contiguous():
            raise RuntimeError("passed in tensor to be used as storage must be contiguous")
        offset += source.storage_offset()
    shape = (source.nbytes() // self.itemsize,) if size is None else parse_shape((size,))
    steps = parse_shape((stride,)) if stride else strides.dense_strides(shape)
    return _place("set_", self, source, shape, steps, offset)._named(None)
