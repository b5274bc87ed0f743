"""Writes into a tensor, and so into all its aliases."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, windows
from lissom.graph.layout import Result
from lissom.graph.node import CLOCK, Node, Op, Type, type_of
from lissom.handles.cell import Cell, host_array, is_plain
from lissom.handles.recording import operand
from lissom.handles.tensor import Tensor
from lissom.handles.view import View
from lissom.runtime.budget import attend
from lissom.shapes import strides
from lissom.shapes.sizes import Shape


def _fit_shape(attrs: Any, shape: Shape, value: Type) -> Result:
    return attrs[1], layout.expand_rule(None, shape, value)[1]


def _fit(attrs: Any, shape: Shape, value: Node) -> Node:
    return layout.expand(value.cast(attrs[1]), shape)


# A value cast and broadcast. `attrs` is (device, dtype) and `sizes` the shape. FILL is the same for a number.
FIT = Op("fit", _fit_shape, _fit, placed=True)
FILL = Op("fill", _fit_shape, _fit, placed=True, cheap=True, featured=True)


def _write_shape(_: bool, __: Shape, base: Type, value: Type, positions: Type) -> Result:
    layout.expand_rule(None, positions.shape, value)
    return base.dtype, base.shape


def _write(distinct: bool, _: Shape, base: Node, value: Node, positions: Node) -> Node:
    return layout.put(base, positions.shape, [positions], value.cast(base.dtype), distinct=distinct)


WRITE = Op("write", _write_shape, _write)  # `attrs` says that no position repeats


def _fitted(value: Node, type: Type) -> Node:
    if value.type.device and (value.shape, value.dtype, value.type.device) == (
        type.shape,
        type.dtype,
        type.device,
    ):
        return value
    return (FIT if value.type.device else FILL)((type.device, type.dtype), type.shape, value)


def _written(base: Node, view: View | None, value: Node) -> Node:
    if view is None:
        return _fitted(value, base.type)
    if not view.type.numel:
        _fitted(value, view.type)  # for its errors
        return base
    if view.flags:
        value = View(view.type, flags=view.flags).of(_fitted(value, view.type))
        view = view.flagged(*view.flags)
    if view.reversible:
        return view.reverse(_fitted(value, view.type))
    if any(step.op is windows.RETYPE for step in view.steps):
        outer, inner = _around_retyping(view)
        old = windows.RETYPE(inner.root.dtype, (), outer.of(base))
        return _written(base, outer, windows.RETYPE(outer.type.dtype, (), _written(old, inner, value)))
    distinct = not strides.may_overlap(view.type.shape, view.strides)
    return WRITE(distinct, (), base, value, view.positions())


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


def write(target: Tensor, value: Any) -> Tensor:
    """Sets `target`'s elements to `value`, a tensor or a number, cast and broadcast."""
    view, cell = target._view, target._storage()
    if view and isinstance(value, Tensor) and strides.overlaps_itself(view.type.shape, view.strides):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a single memory "
            "location. Please clone() the tensor before performing the operation."
        )
    if cell.is_shared():
        _write_now(cell, view, operand(value))
    else:
        cell.node = _written(cell.node, view, operand(value))
    cell.version += 1
    CLOCK.now += 1
    if CLOCK.now - cell.node.born > CLOCK.patience:
        attend(cell.node)
    return target


def _write_now(cell: Cell, view: View | None, value: Node) -> None:
    """The value is computed before the memory is touched, so one that fails a check writes nothing."""
    if not host_array(cell.node).flags.writeable:
        raise RuntimeError("this tensor's memory belongs to a read-only array; clone() it first")
    if view and is_plain(view):
        host_array(cell.node, view)[...] = host_array(_fitted(value, view.type))
    else:
        host_array(cell.node)[...] = host_array(_written(cell.snapshot(None), view, value))
