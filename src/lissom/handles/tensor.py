"""`Tensor`: a handle on a value, and all that can be said of it without computing anything.

The operations are attached to the class where they are defined, in `lissom.ops`.
"""

from __future__ import annotations

import math
import threading
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from lissom.graph.node import CLOCK, LEAF, Node, Type
from lissom.handles.cell import Cell, look_at
from lissom.handles.view import View
from lissom.shapes import devices, dtypes, formats, sizes
from lissom.shapes.memo import MEMO, remember
from lissom.shapes.names import Names, place_of
from lissom.shapes.ragged import Ragged
from lissom.shapes.strides import StorageInfo
from lissom.shapes.symint import shown

if TYPE_CHECKING:
    from lissom.handles.methods import Methods  # a stub of those that `lissom.ops` attaches
else:
    Methods = object


class Size(tuple[Any, ...]):
    """A tensor's shape. A ragged dimension holds a ragged size."""

    __slots__ = ()

    def numel(self) -> int:
        return sizes.numel(self) if sizes.ragged_dims(self) else math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        return Size(tuple.__getitem__(self, key)) if isinstance(key, slice) else tuple.__getitem__(self, key)

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"lissom.Size({list(self)})"


class Tensor(Methods):
    """A dense or ragged tensor. Operations on it are recorded, and run when a value is read."""

    # A tensor that has never been viewed or written holds its node itself. The rest are class-level defaults,
    # so that making a tensor sets two attributes.
    _node: Node | None
    _type: Type
    _cell: Cell | None = None
    _view: View | None = None
    _base: Tensor | None = None
    # What `lissom.autograd` keeps. It also attaches the `_track` methods, which run only given an edge.
    _edge: Any = None  # how the value came about, if it requires a gradient
    _origin: Tensor | None = None  # of a view: the tensor whose history it shares,
    _origin_edge: Any = None  # and that one's edge when ours was derived from it
    _accumulate: Any = None  # the edge that a leaf has whenever it requires a gradient
    _grad: Tensor | None = None
    _inference = False  # made in inference mode
    _fixed = False  # refuses `resize_` and `set_`
    _names: Names | None = None

    __array_priority__ = 1000  # so that `array + tensor` comes to us

    def _read(self) -> Node:
        """The present value. Hot paths spell it `t._node or t._read()`."""
        cell = self._cell
        if cell is None:
            return self._node  # type: ignore[return-value]
        if cell.shared and cell.is_shared():
            node = cell.snapshot(self._view)
        elif self._view is None:
            node = cell.node
        else:
            node = self._view.of(cell.node)
            if self._view.sliver:
                cell.note(node)
        return self._track_read(node) if (self if self._origin is None else self._origin)._edge else node

    def _storage(self) -> Cell:
        if self._cell is None:
            self._cell = Cell(self._node)  # type: ignore[arg-type]
            self._node = None
        return self._cell

    def _layout(self) -> View:
        key = (View, self._type)
        return self._view or MEMO.get(key) or remember(key, View(self._type))

    def _named(self, names: Names | None) -> Tensor:
        """Sets the names. Only a tensor with a cell has any, so that plain ones need no look."""
        if names and any(names):
            self._storage()
            self._names = names
        elif self._names:
            self._names = None
        return self

    def _adopt(self, other: Tensor) -> None:
        """Becomes another name for `other`'s elements."""
        self._cell, self._view, self._type, self._node = other._storage(), other._view, other._type, None
        if self._names or other._names:
            self._names = other._names

    def _check_changeable(self, name: str) -> None:
        if self._fixed:
            raise RuntimeError(f"{name} is not allowed on a tensor from detach(allow_metadata_change=False)")

    def _point(self, cell: Cell, view: View | None) -> None:
        self._cell, self._view, self._type, self._node = cell, view, (view or cell.node).type, None

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        type = self._type
        return Size(map(shown, type.shape) if type.unsettled else type.shape)

    @overload
    def size(self) -> Size: ...
    @overload
    def size(self, dim: int | str) -> Any: ...
    def size(self, dim: int | str | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return self.shape if dim is None else shown(self._type.shape[self._existing(dim)])

    def _existing(self, dim: int | str) -> int:
        if isinstance(dim, str):
            return place_of(dim, self._names)
        if not self._type.shape:
            raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
        return sizes.wrap_dim(dim, len(self._type.shape))

    def opt_size(self, dim: int) -> int | None:
        """The size of a dimension if every row has the same, else None."""
        size = self.size(dim)
        if isinstance(size, Ragged):
            return size.longest if size.longest == size.shortest else None
        return size

    def __len__(self) -> int:
        if not self._type.shape:
            raise TypeError("len() of a 0-d tensor")
        return self._type.shape[0]

    def dim(self) -> int:
        """The number of dimensions."""
        return len(self._type.shape)

    ndim = property(dim)

    def numel(self) -> int:
        """The number of elements. A ragged tensor has no padding to count."""
        return shown(self._type.numel)

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._type.dtype

    @property
    def device(self) -> devices.device:
        """Where the values live."""
        return self._type.device  # type: ignore[return-value]

    @property
    def is_nested(self) -> bool:
        """Whether any dimension is ragged."""
        return bool(self._type.ragged)

    @property
    def is_lazy(self) -> bool:
        """True until the value has been computed."""
        return (self._node or self._storage().node).op is not LEAF

    def is_floating_point(self) -> bool:
        """Whether the dtype is a real floating-point one."""
        return self._type.dtype.is_floating_point

    def element_size(self) -> int:
        """The bytes in one element."""
        return self._type.dtype.itemsize

    itemsize = property(element_size)

    def stride(self, dim: int | str | None = None) -> Any:
        """The distance in elements between neighbours along each dimension, or along one."""
        strides = tuple(map(shown, self._layout().strides))
        return strides if dim is None else strides[self._existing(dim)]

    def storage_offset(self) -> int:
        """How many elements of the storage come before the first of this tensor."""
        return shown(self._view.offset) if self._view else 0

    def is_contiguous(self, memory_format: formats.memory_format = formats.contiguous_format) -> bool:
        """Whether the elements lie with no gaps, in the order of this memory format."""
        if memory_format in (formats.contiguous_format, formats.preserve_format):
            return self._view is None or self._view.contiguous
        return formats.is_contiguous(memory_format, self._type.shape, self.stride())

    def suggest_memory_format(self, exact_match: bool = False) -> formats.memory_format:
        """The format that the strides are like, or with `exact_match` equal to; else `contiguous_format`."""
        return formats.suggest(self._type.shape, self.stride(), exact_match)

    def storage_info(self) -> StorageInfo:
        """The shape, strides and offset, beside those of the root base."""
        base = self if self._base is None else self._base
        return StorageInfo(
            self._type.shape,
            self.stride(),
            self.storage_offset(),
            base._type.shape,
            base.stride(),
            self.is_contiguous(),
        )

    @property
    def _version(self) -> int:
        return self._cell.version if self._cell else 0

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        """Sets `requires_grad`, and gives the tensor."""
        self.requires_grad = requires_grad
        return self

    def detach(self, allow_metadata_change: bool = True) -> Tensor:
        """An alias that takes no part in gradients."""
        result = _new(Tensor)
        result._adopt(self)
        if not allow_metadata_change:
            result._fixed = True
        if self.is_inference():
            result._inference = True
        return result

    def is_inference(self) -> bool:
        """Whether the tensor was made inside `inference_mode`."""
        return (self if self._base is None else self._base)._inference

    @property
    def data(self) -> Tensor:
        """An alias without gradients. Setting it gives the tensor other elements."""
        return self.detach()

    @data.setter
    def data(self, other: Tensor) -> None:
        if not isinstance(other, Tensor):
            raise TypeError(f"Variable data has to be a tensor, but got {type(other).__name__}")
        if self._origin is not None and self.is_leaf:
            self._origin = None
        self._adopt(other)

    __hash__ = object.__hash__

    if TYPE_CHECKING:
        requires_grad: bool
        grad: Tensor | None

        def __getattr__(self, name: str) -> Any: ...
        def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray: ...
        def __getitem__(self, key: Any) -> Tensor: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __neg__(self) -> Tensor: ...
        def __add__(self, other: Any) -> Tensor: ...

        __invert__ = __abs__ = __neg__
        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __mod__ = __pow__ = __rpow__ = __matmul__ = __and__ = __or__ = __xor__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __add__


_new = object.__new__
INFERRING: set[int] = set()  # the threads that are in inference mode
TAGGED = -(1 << 62)  # the birth of a node that is built on a value which requires a gradient


def wrap(node: Node) -> Tensor:
    """A new tensor with this value. Every recorded op ends here, so this is where the budget is kept."""
    result = _new(Tensor)
    result._node = node
    result._type = node.type
    if INFERRING and threading.get_ident() in INFERRING:
        result._inference = True
    CLOCK.now = now = CLOCK.now + 1
    if now - node.born > CLOCK.patience:
        if node.born == TAGGED:
            node = result._track_result(node)
        if now - node.born > CLOCK.patience:
            look_at(node)
    return result


def alias(x: Tensor, view: View) -> Tensor:
    """A tensor that shows `x`'s cell through `view`."""
    result = _new(Tensor)
    result._node = None
    result._type = view.type
    result._cell = x._cell or x._storage()
    result._view = view
    result._base = x if x._base is None else x._base
    result._origin = origin = x if x._origin is None else x._origin
    if origin._edge:
        result._track_view(x)
    return result
