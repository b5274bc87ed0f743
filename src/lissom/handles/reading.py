"""Reading values out, and sharing memory with NumPy."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.backends.host import BorrowedBuffer
from lissom.graph.node import BYTES_A_TICK, CLOCK, LEAF, Node, leaf, type_of
from lissom.handles.cell import Cell, host_array, is_plain
from lissom.handles.tensor import Tensor, alias, wrap
from lissom.handles.view import View
from lissom.runtime.evaluate import evaluate, read
from lissom.shapes import dtypes, sizes, strides
from lissom.shapes.devices import CPU
from lissom.shapes.ragged import Ragged


def peek(x: Tensor) -> NDArray[Any]:
    """The values, packed if they are ragged. The array may be the tensor's own memory: use it and drop it."""
    if x._view is None:
        return host_array(x._node or x._storage().node)
    if is_plain(x._view):
        return host_array(x._storage().node, x._view)
    read(x._storage().node)  # the base is computed first, so that this program only picks from it
    return host_array(x._read())


def row_arrays(x: Tensor) -> list[NDArray[Any]]:
    """`peek` for each row of a ragged tensor."""
    flat, shape = peek(x), x._type.shape
    order = [dim - 1 for dim in sizes.storage_order(shape)[1:]]
    back = np.argsort(order)
    columns = [
        size.lengths.tolist() if isinstance(size, Ragged) else itertools.repeat(size) for size in shape[1:]
    ]
    rows, start = [], 0
    for row_shape in zip(*(columns[dim] for dim in order), strict=False):
        stop = start + sizes.numel(row_shape)
        rows.append(flat[start:stop].reshape(row_shape).transpose(back))
        start = stop
    return rows


def tolist(x: Tensor) -> Any:
    """The values as nested lists of Python numbers."""
    return [row.tolist() for row in row_arrays(x)] if x._type.ragged else peek(x).tolist()


def item(x: Tensor) -> Any:
    """The only element, as a Python number."""
    if x._type.numel != 1:
        raise RuntimeError(f"a Tensor with {x._type.numel} elements cannot be converted to Scalar")
    return peek(x).item()


def numpy(x: Tensor, *, force: bool = False) -> NDArray[Any]:
    """An array that shares the tensor's memory. A selection from ragged rows has no strides, so it is copied."""
    if x._type.ragged:
        raise RuntimeError("a ragged tensor is not an array; use values(), to_padded_tensor() or tolist()")
    if x._view and not is_plain(x._view):
        if x._view.flags and not force:
            raise RuntimeError(
                "Can't call numpy() on a conjugate or negative view. Use resolve_conj().resolve_neg().numpy()."
            )
        return peek(x)
    cell = x._cell or x._storage()
    cell.share()
    return host_array(cell.node, x._view)


def data_ptr(x: Tensor) -> int:
    """The address of the first element. From now on the memory counts as shared."""
    if x._view and not x._view.exact:
        raise RuntimeError("a selection from ragged rows has no address of its own; clone() it first")
    cell = x._storage()
    cell.share()
    cell.pinned = True
    return cell.node.data.ptr + x.storage_offset() * x.element_size()


def _can_change(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        if array.flags.writeable:
            return True
        array = array.base
    try:
        return not memoryview(array).readonly
    except TypeError:  # nothing, or an owner that only the read-only array speaks for
        return False


def from_numpy(array: NDArray[Any]) -> Tensor:
    """A tensor that shares the array's memory.

    While the array can be written, each op that reads the tensor takes a snapshot. Read-only memory is
    borrowed as it is, and a write to the tensor then leaves it alone.
    """
    if not isinstance(array, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(array).__name__})")
    if not array.dtype.isnative:
        raise ValueError("the array's byte order is not the machine's; convert it with astype()")
    dtype = dtypes.from_numpy(array.dtype)
    if any(
        step < 0 or step % dtype.itemsize
        for step, size in zip(array.strides, array.shape, strict=True)
        if size > 1
    ):
        raise ValueError(
            "the array's strides are negative or not whole elements; make a copy with array.copy()"
        )
    steps = tuple([abs(step) // dtype.itemsize for step in array.strides])
    count = strides.span(array.shape, steps)
    buffer = BorrowedBuffer(np.asarray(array), count)
    CLOCK.now += buffer.nbytes // BYTES_A_TICK
    result = wrap(leaf(type_of(dtype, array.shape if array.flags.c_contiguous else (count,), CPU), buffer))
    if not array.flags.c_contiguous:
        result = alias(result, View(result._type).restrided(array.shape, steps, 0))
        result._base = None
    if _can_change(array):
        result._storage().shared = True
    return result


def sync(*tensors: Tensor) -> None:
    """Computes these tensors now, together, and waits. Given none, it computes all pending work."""
    nodes = list(dict.fromkeys([x._node or x._storage().node for x in tensors] if tensors else _pending()))
    for device in {node.type.device for node in nodes}:
        group = [node for node in nodes if node.type.device is device]
        for start in range(0, len(group), 256):
            evaluate(*group[start : start + 256])
    for node in nodes if tensors else ():
        read(node)


def _pending() -> list[Node]:
    """Tensors are not tracked as they are made, which would slow every op, so this asks the collector."""
    import gc

    held = [
        x.node if type(x) is Cell else x._node
        for x in gc.get_objects()
        if issubclass(type(x), (Tensor, Cell))
    ]
    return sorted((node for node in held if node and node.op is not LEAF), key=lambda node: node.born)
