"""Work on all of a model's gradients at once."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable

import lissom as ls
from lissom.sparse import SparseTensor

Tensors = ls.Tensor | Iterable[ls.Tensor]


def _listed(tensors: Tensors) -> list[ls.Tensor]:
    return [tensors] if isinstance(tensors, ls.Tensor) else list(tensors)


def _gradients(parameters: Tensors) -> list[ls.Tensor]:
    return [grad for parameter in _listed(parameters) if (grad := parameter.grad) is not None]


def zero_grads(parameters: Iterable[ls.Tensor], set_to_none: bool = True) -> None:
    """Drops the parameters' gradients, or fills them with zeros."""
    for parameter in parameters:
        if set_to_none:
            parameter.grad = None
        elif parameter.grad is not None:
            if parameter.grad.requires_grad:
                parameter.grad = parameter.grad.detach()
            parameter.grad.zero_()


def _stored(x: ls.Tensor) -> ls.Tensor:
    """A dense tensor with the elements that bear on a norm."""
    if not isinstance(x, SparseTensor):
        return x
    values = x.coalesce().values().flatten()
    return values if values.numel() == x.numel() else ls.cat([values, values.new_zeros(1)])


def get_total_norm(
    tensors: Tensors, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> ls.Tensor:
    """The norm of all the elements together. Only `error_if_nonfinite` reads its value."""
    parts, order = _listed(tensors), float(norm_type)
    if not parts:
        return ls.tensor(0.0)
    with ls.no_grad():
        parts = [_stored(part) for part in parts]
        wide = [part.float() if part.itemsize < 4 else part for part in parts]
        if math.isinf(order):
            norms = [ls.linalg.vector_norm(part, order) for part in wide]
            total = functools.reduce(ls.maximum if order > 0 else ls.minimum, norms)
        elif order == 0:
            raise ValueError("norm_type 0 counts elements, and is not a norm")
        else:
            plain = order == 2 and not any(part.dtype.is_complex for part in wide)
            sums = [(part * part if plain else part.abs() ** order).sum() for part in wide]
            total = functools.reduce(operator.add, sums) ** (1 / order)
    if error_if_nonfinite and not math.isfinite(total.item()):
        raise RuntimeError(f"the total norm of order {order} is {total.item()}, so it cannot be clipped")
    return total


def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: ls.Tensor, foreach: bool | None = None
) -> None:
    """Scales the gradients down from `total_norm` to `max_norm`, if that is less."""
    with ls.no_grad():
        factor = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
        for grad in _gradients(parameters):
            grad.mul_(factor)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> ls.Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`, and gives the norm they had."""
    parameters = _listed(parameters)
    total = get_total_norm(_gradients(parameters), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, total)
    return total


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamps each gradient's elements to within `clip_value` of zero."""
    with ls.no_grad():
        for grad in _gradients(parameters):
            grad.clamp_(-float(clip_value), float(clip_value))
