"""Reading values out, and sharing memory with NumPy."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.backends.host import BorrowedBuffer
from lissom.graph.node import BYTES_A_TICK, CLOCK, LEAF, Node, leaf, type_of
from lissom.handles.capsules import Memory
from lissom.handles.cell import Cell, host_array, is_plain
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.view import View
from lissom.runtime.devices import BACKENDS
from lissom.runtime.evaluate import evaluate, read
from lissom.shapes import dtypes, sizes, strides
from lissom.shapes.devices import CPU, META
from lissom.shapes.memo import TRACES
from lissom.shapes.ragged import Ragged, levels
from lissom.shapes.traced import current_trace


def peek(x: Tensor) -> NDArray[Any]:
    """The values, packed if they are ragged. The array may be the tensor's own memory: use it and drop it."""
    node, view = x._node or x._storage().node, x._view
    if view is None or (node.type.device is CPU and is_plain(view)):
        return host_array(node, view)
    read(node)  # the base is computed first, so that this program only picks from it
    return host_array(view.of(node))


def frozen(x: Tensor) -> NDArray[Any]:
    """`peek`, as a read-only array that may be kept. Holding the node makes any write go to a copy."""
    if x._cell and x._cell.is_shared():
        x = wrap(x.detach()._read())
    array = peek(x)
    steps = [step // array.itemsize for step in array.strides]
    return Memory(
        array.ctypes.data, x.dtype, array.shape, steps, False, (array, x._node or x._storage().node)
    ).array()


def row_arrays(x: Tensor, chosen: Sequence[int] | slice = slice(None)) -> list[NDArray[Any]]:
    """`peek` for each innermost row of a ragged tensor, or for those `chosen`."""
    flat, shape = peek(x), x._type.shape
    count, *rest = sizes.flattened(shape, sizes.nesting(shape))
    shape = (count, *rest[sizes.batch_rank(shape) - 1 :])
    order = sizes.storage_order(shape)[1:]
    back = np.argsort(order).tolist()
    table = np.empty((shape[0], len(order)), np.int64)
    for place, dim in enumerate(order):
        table[:, place] = shape[dim].lengths if isinstance(shape[dim], Ragged) else shape[dim]
    counts = table.prod(1)
    stops = counts.cumsum()
    rows = zip(*(column[chosen].tolist() for column in (stops - counts, stops, table)), strict=True)
    return [flat[start:stop].reshape(row_shape).transpose(back) for start, stop, row_shape in rows]


def tolist(x: Tensor) -> Any:
    """The values as nested lists of Python numbers."""
    shape, ragged = x._type.shape, x._type.ragged
    if not ragged:
        return peek(x).tolist()
    if ragged[-1] == sizes.batch_rank(shape):  # each ragged dimension is a level: slices of a list will do
        outer = shape[ragged[-1]]
        rows = peek(x).reshape(outer.total, *shape[ragged[-1] + 1 :]).tolist()
    else:
        outer, rows = sizes.nesting(shape), [row.tolist() for row in row_arrays(x)]
    for level in reversed(levels(outer)):
        rows = [rows[start:stop] for start, stop in itertools.pairwise(level.offsets().tolist())]
    return rows


def item(x: Tensor) -> Any:
    """The only element, as a Python number."""
    if x._type.numel != 1:
        raise RuntimeError(f"a Tensor with {x._type.numel} elements cannot be converted to Scalar")
    return peek(x).item()


def numpy(x: Tensor, *, force: bool = False) -> NDArray[Any]:
    """An array that shares the tensor's memory. A selection from ragged rows has no strides, so it is
    copied. With `force`, so is a tensor on another device, and a conjugate or negative view."""
    if x._type.ragged:
        raise RuntimeError("a ragged tensor is not an array; use values(), to_padded_tensor() or tolist()")
    if x._type.device is not CPU:
        if not force:
            raise TypeError(f"can't convert a tensor on {x.device} to numpy. Use Tensor.cpu() first.")
        return peek(x)
    if x._view and not is_plain(x._view):
        if x._view.flags and not force:
            raise RuntimeError(
                "Can't call numpy() on a conjugate or negative view. Use resolve_conj() or resolve_neg()."
            )
        return peek(x)
    cell = x._cell or x._storage()
    cell.share()
    return host_array(cell.node, x._view)


def data_ptr(x: Tensor) -> int:
    """The address of the first element. From now on the memory counts as shared."""
    if x._view and not x._view.exact:
        raise RuntimeError("a selection from ragged rows has no address of its own; clone() it first")
    if x.device is META:
        return 0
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
        result._point(result._storage(), View(result._type).restrided(array.shape, steps, 0))
    elif steps != result.stride():  # along dimensions of size 1
        result._point(result._storage(), View(result._type, (), steps))
    if _can_change(array):
        result._storage().shared = True
    return result


def sync(*tensors: Tensor) -> None:
    """Computes these tensors now, together, and waits. Given none, it computes all pending work."""
    if TRACES and current_trace():  # a compiled function's work runs together when it returns
        return
    if len(tensors) == 1 and type(x := tensors[0]) is Tensor:
        node = x._node or x._storage().node
        if node.type.device is CPU:
            read(node)
            return
    nodes = launch(tensors) if tensors else _started(_pending(), 256)
    for backend in list(BACKENDS.values()):
        backend.synchronize()
    for node in nodes if tensors else ():
        read(node)


def advance(*tensors: Tensor) -> None:
    """`sync`, except that it does not wait for a GPU. An error there is raised when a value is read."""
    if not (TRACES and current_trace()):
        for node in launch(tensors):
            if node.type.device is CPU:
                read(node)


def launch(tensors: Sequence[Tensor]) -> list[Node]:
    """Starts computing these together, and gives their nodes."""
    try:
        nodes = [x._node or x._storage().node for x in tensors]
    except NotImplementedError:  # a sparse or quantized tensor is made of plain ones
        if not any(hasattr(x, "_parts") for x in tensors):
            raise
        return launch([part for x in tensors for part in (x._parts() if hasattr(x, "_parts") else (x,))])
    return _started(nodes, len(nodes))


def _started(nodes: list[Node], most: int) -> list[Node]:
    """Starts each device's nodes, `most` at a time."""
    nodes = [node for node in dict.fromkeys(nodes) if node.type.device is not META]
    for device in {node.type.device for node in nodes}:
        group = [node for node in nodes if node.type.device is device]
        for first in range(0, len(group), most):
            evaluate(*group[first : first + most])
    return nodes


def _pending() -> list[Node]:
    """Tensors are not tracked as they are made, which would slow every op, so this asks the collector."""
    import gc

    held = [
        x.node if type(x) is Cell else x._node
        for x in gc.get_objects()
        if issubclass(type(x), (Tensor, Cell))
    ]
    return sorted((node for node in held if node and node.op is not LEAF), key=lambda node: node.born)
