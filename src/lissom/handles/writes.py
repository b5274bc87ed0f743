"""Writes into a tensor, and so into all its aliases."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, regrouping, windows
from lissom.graph.layout import Result
from lissom.graph.node import CLOCK, Node, Op, Type, type_of
from lissom.handles.cell import Cell, host_array, is_plain, look_at, moved
from lissom.handles.recording import operand
from lissom.handles.tensor import TAGGED, Tensor
from lissom.handles.view import View
from lissom.runtime.evaluate import evaluate, read
from lissom.shapes import names, strides
from lissom.shapes.devices import CPU, META
from lissom.shapes.sizes import Shape


def _fit_shape(attrs: Any, shape: Shape, value: Type) -> Result:
    return attrs[1], layout.expand_rule(None, shape, value)[1]


def _fit(attrs: Any, shape: Shape, value: Node) -> Node:
    return layout.expand(value.cast(attrs[1]), shape)


# A value cast and broadcast. `attrs` is (device, dtype) and `sizes` the shape. FILL is the same for a number.
FIT = Op("fit", _fit_shape, _fit, placed=True, linear=True)
FILL = Op("fill", _fit_shape, _fit, placed=True, cheap=True, featured=True)


def _write_shape(_: bool, __: Shape, base: Type, value: Type, positions: Type) -> Result:
    layout.expand_rule(None, positions.shape, value)
    return base.dtype, base.shape


def _write(distinct: bool, _: Shape, base: Node, value: Node, positions: Node) -> Node:
    return layout.put(base, positions.shape, [positions], value.cast(base.dtype), distinct=distinct)


WRITE = Op("write", _write_shape, _write, linear=True)  # `attrs` says that no position repeats

# Each partial write is a kernel of its own. A loop of them is run so many at a time, as one small program.
_MOST_PUTS = 16

_OVERLAPPING = (layout.EXPAND, windows.UNFOLD, windows.STRIDED, regrouping.RUNS)


def _fitted(value: Node, type: Type) -> Node:
    if value.type is type and type.device:
        return value
    if value.type.device and (value.shape, value.dtype, value.type.device) == (
        type.shape,
        type.dtype,
        type.device,
    ):
        return value
    return (FIT if value.type.device else FILL)((type.device, type.dtype), type.shape, value)


def written(base: Node, view: View | None, value: Node) -> Node:
    """The base with `value` in the place of the view, which has no flags."""
    if view is None:
        return _fitted(value, base.type)
    if not view.type.numel and value.born != TAGGED:  # a history keeps it, for a gradient of zero
        _fitted(value, view.type)  # for its errors
        return base
    if view.reversible:
        return view.reverse(_fitted(value, view.type))
    if any(step.op is windows.RETYPE for step in view.steps):
        outer, inner = _around_retyping(view)
        old = windows.RETYPE(inner.root.dtype, (), outer.of(base))
        return written(base, outer, windows.RETYPE(outer.type.dtype, (), written(old, inner, value)))
    if view.exact:
        repeats = strides.may_overlap(view.type.shape, view.strides)
    else:
        repeats = any(
            step.op in _OVERLAPPING or (step.op is regrouping.PICK and not step.attrs[1])
            for step in view.steps
        )
    return WRITE(not repeats, (), base, value, view.positions())


def _around_retyping(view: View) -> tuple[View, View]:
    """The steps before a change of dtype, and those after it. Where strides can tell, the first part is only
    the stretch of storage that the view spans."""
    root, type = view.root, view.type
    if not is_plain(view):
        cut = max(place for place, step in enumerate(view.steps) if step.op is windows.RETYPE)
        shape = (view.steps[cut - 1].type if cut else root).shape
        before = View(root, view.steps[:cut], strides.dense_strides(shape), exact=False)
        return before, View(view.steps[cut].type, view.steps[cut + 1 :], view.strides, exact=False)
    old, new = root.dtype.itemsize, type.dtype.itemsize
    unit = max(old, new)
    start = view.offset * new // unit * unit
    length = -((view.offset + strides.span(type.shape, view.strides)) * new // -unit) * unit - start
    stretch = type_of(type.dtype, (length // new,), type.device)
    return (
        View(root).restrided((length // old,), (1,), start // old),
        View(stretch).restrided(type.shape, view.strides, view.offset - start // new),
    )


def check_overlap(target: Tensor, source: Any) -> None:
    """Refuses an operand that shares some of the target's memory without being the same view. As in PyTorch,
    only tensors without gaps are compared. Others get the result of reading first and writing afterwards."""
    if not (isinstance(source, Tensor) and source._cell is target._cell and source._view is not target._view):
        return
    extents = []
    for view in (target._layout(), source._layout()):
        type = view.type
        if not (
            target._cell and view.exact and not type.ragged and strides.is_dense(type.shape, view.strides)
        ):
            return
        extents.append((view.offset * type.dtype.itemsize, type.nbytes, view.strides))
    (a, a_bytes, _), (b, b_bytes, _) = extents
    if max(a, b) < min(a + a_bytes, b + b_bytes) and extents[0] != extents[1]:
        raise RuntimeError(
            "unsupported operation: some elements of the input tensor and the written-to tensor refer to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )


def check_no_overlap(target: Tensor) -> None:
    view = target._view
    if view and not view.contiguous and strides.overlaps_itself(view.type.shape, view.strides):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a single "
            "memory location. Please clone() the tensor before performing the operation."
        )


def write(target: Tensor, value: Any) -> Tensor:
    """Sets `target`'s elements to `value`, a tensor or a number, cast and broadcast."""
    view, cell = target._view, target._cell or target._storage()
    node, type, named = operand(value), target._type, None
    if isinstance(value, Tensor):
        if view:
            check_no_overlap(target)
        if value._cell is cell and value._type.shape == type.shape:
            check_overlap(target, value)
        named = value._names and names.unify(len(type.shape), (target._names or (), value._names))
    if node.type.device and node.type.device is not type.device:
        node = operand(value.to(type.device)) if node.born == TAGGED else moved(node, type.device)
    if node.born == TAGGED or (target if target._origin is None else target._origin)._edge:
        node = target._track_write(node)
    if view and view.flags:
        node, view = View(type, flags=view.flags).of(_fitted(node, type)), view.flagged(*view.flags)
    if cell.shared and cell.is_shared():
        _write_now(cell, view, node)
    else:
        if cell.readers and view and not view.reversible:
            cell.release()
        cell.node, cell.readers = written(cell.node, view, node), None
    del node  # held here, it would count as a value that the user wants kept
    commit(cell)
    return target._named(named) if named else target


def commit(cell: Cell) -> None:
    """Ends a write."""
    cell.version += 1
    cell.puts = cell.puts + 1 if cell.node.sig.op is WRITE and cell.node.inputs[0].sig.op is WRITE else 1
    CLOCK.now += 1
    if cell.puts == _MOST_PUTS and cell.node.type.device is not META:
        evaluate(cell.node)
    if CLOCK.now - cell.node.born > CLOCK.patience:
        look_at(cell.node)


def _write_now(cell: Cell, view: View | None, value: Node) -> None:
    """The value is computed before the memory is touched, so one that fails a check writes nothing."""
    if cell.node.type.device is not CPU:
        # Only a put keeps the address: the runtime makes it in place, as nothing else reads the node.
        if view and is_plain(view):
            read(value := _fitted(value, view.type))
            cell.node = written(cell.node, view.restrided(view.type.shape, view.strides, view.offset), value)
        else:
            read(value := written(cell.snapshot(None) if view else cell.node, view, value))
            cell.node = WRITE(True, (), cell.node, value, layout.POSITIONS(None, value.shape))
        read(cell.node)
    elif not host_array(cell.node).flags.writeable:
        raise RuntimeError("this tensor's memory belongs to a read-only array; clone() it first")
    elif view is None or is_plain(view):
        host_array(cell.node, view)[...] = host_array(_fitted(value, (view or cell.node).type))
    else:
        host_array(cell.node)[...] = host_array(written(cell.snapshot(None), view, value))
