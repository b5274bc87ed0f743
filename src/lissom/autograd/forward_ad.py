"""Dual tensors, as in `torch.autograd.forward_ad`. A tangent is derived from the tape on demand."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import NamedTuple

from lissom.autograd.engine import reachable
from lissom.autograd.modes import enable_grad, is_grad_enabled, set_grad_enabled
from lissom.autograd.tracking import edge_of
from lissom.autograd.transforms import push, settled, variable
from lissom.handles.tensor import Tensor


class _Level(threading.local):
    tangents: dict[Tensor, Tensor] | None = None  # of each variable that a dual was copied from
    recording = True  # whether gradients were enabled outside


_LEVEL = _Level()


class UnpackedDualTensor(NamedTuple):
    primal: Tensor
    tangent: Tensor | None


@contextlib.contextmanager
def dual_level() -> Iterator[int]:
    """The context in which tensors may have tangents. It records the tape, inside `no_grad` too."""
    if _LEVEL.tangents is not None:
        raise RuntimeError("Nested forward mode AD is not supported; nest func.jvp instead")
    _LEVEL.tangents, _LEVEL.recording = {}, is_grad_enabled()
    try:
        with enable_grad():
            yield 0
    finally:
        _LEVEL.tangents = None


def make_dual(tensor: Tensor, tangent: Tensor) -> Tensor:
    """A copy of `tensor` that moves along `tangent`."""
    if _LEVEL.tangents is None:
        raise RuntimeError(
            "Trying to create a dual Tensor for forward AD but no level exists; use dual_level()"
        )
    if not is_grad_enabled():
        raise RuntimeError("tangents are not carried under no_grad(); put it outside dual_level()")
    if min(tensor.dtype.category, tangent.dtype.category) < 2:
        raise ValueError(
            f"Expected floating point or complex tensors, not {tensor.dtype} and {tangent.dtype}"
        )
    if tensor.shape != tangent.shape:
        raise RuntimeError(
            f"a tangent of shape {list(tangent.shape)} does not fit shape {list(tensor.shape)}"
        )
    source = variable(tensor)
    _LEVEL.tangents[source] = tangent
    return source.clone()


def unpack_dual(tensor: Tensor) -> UnpackedDualTensor:
    """The value and the tangent, which is None if the tensor does not depend on a dual."""
    edge = edge_of(tensor)
    history = set(reachable([edge])) if edge else ()
    tangents = {x: tangent for x, tangent in (_LEVEL.tangents or {}).items() if edge_of(x) in history}
    if not tangents:
        return UnpackedDualTensor(tensor, None)
    (derivative,), seeds = push([tensor], list(tangents), list(tangents.values()))
    with set_grad_enabled(_LEVEL.recording):
        return UnpackedDualTensor(*settled((tensor, derivative), (*tangents, *seeds)))
