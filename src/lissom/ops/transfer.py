"""Moves values between devices."""

from __future__ import annotations

from lissom.graph.node import type_of
from lissom.handles.cell import upload
from lissom.handles.reading import peek
from lissom.handles.tensor import Tensor, wrap
from lissom.ops.creation import empty
from lissom.shapes.devices import device


def transfer(x: Tensor, target: device) -> Tensor:
    if target.type == "meta":
        return empty(x.shape, dtype=x.dtype, device=target)
    return wrap(upload(peek(x), type_of(x.dtype, x._type.shape, target)))
