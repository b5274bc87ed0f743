"""Writes into a tensor, and so into all its aliases."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import CLOCK, Node, Op, Type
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


def _write_shape(_: None, __: Shape, base: Type, value: Type, positions: Type) -> Result:
    layout.expand_rule(None, positions.shape, value)
    return base.dtype, base.shape


def _write(_: None, __: Shape, base: Node, value: Node, positions: Node) -> Node:
    return layout.put(base, positions.shape, [positions], value.cast(base.dtype), distinct=True)


WRITE = Op("write", _write_shape, _write)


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
    if view.reversible:
        return view.reverse(_fitted(value, view.type))
    return WRITE(None, (), base, value, view.positions())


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
