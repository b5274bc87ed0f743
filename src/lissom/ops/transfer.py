"""Moves values between devices."""

from __future__ import annotations

from lissom.graph.node import type_of
from lissom.handles.cell import moved, upload
from lissom.handles.reading import peek
from lissom.handles.recording import wrap_like
from lissom.handles.tensor import Tensor
from lissom.shapes.devices import CPU, META, device


def transfer(x: Tensor, target: device) -> Tensor:
    if x.device is CPU and target is not META:  # `peek` takes no snapshot of shared memory
        node = upload(peek(x), type_of(x.dtype, x._type.shape, target))
    else:
        node = moved(x._read(), target)
    result = wrap_like(node, (x,))
    if x.requires_grad:
        result._track_transfer(x)
    return result
