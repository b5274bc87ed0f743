"""Checks gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lissom.autograd.engine import grad
from lissom.handles.reading import peek
from lissom.handles.tensor import Tensor
from lissom.ops.registry import FUNCTIONS


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences."""

    pass


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _varies(x: Any) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


def _flat(tensors: Sequence[Tensor]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(peek(x).ravel() for x in tensors)])


def _one_hot(like: Tensor, place: int, size: float) -> Tensor:
    result = FUNCTIONS["zeros"](like.shape, dtype=like.dtype, device=like.device)
    (result.values().movedim(like._type.ragged[0] - 1, 0) if like.is_nested else result).view(-1)[place] = (
        size
    )
    return result


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether the Jacobian of `func` agrees with central differences. The inputs should be float64."""
    inputs = _as_tuple(inputs)
    results = _as_tuple(func(*inputs))
    real = [number for number, y in enumerate(results) if isinstance(y, Tensor) and y.is_floating_point()]
    for number, x in enumerate(inputs):
        if _varies(x) and x.numel():
            columns = []
            for place in range(x.numel()):
                moved = [
                    (
                        *inputs[:number],
                        (x + _one_hot(x, place, step)).detach().requires_grad_(),
                        *inputs[number + 1 :],
                    )
                    for step in (eps, -eps)
                ]
                up, down = (_flat([ys[i] for i in real]) for ys in (_as_tuple(func(*args)) for args in moved))
                columns.append((up - down) / (2 * eps))
            rows = [
                _flat(grad(y, x, _one_hot(y, place, 1), retain_graph=True, materialize_grads=True))
                if y.requires_grad
                else np.zeros(x.numel())
                for y in (results[i] for i in real)
                for place in range(y.numel())
            ]
            numerical, analytical = np.array(columns).T, np.array(rows).reshape(-1, x.numel())
            if not np.allclose(analytical, numerical, rtol, atol):
                if raise_exception:
                    raise GradcheckError(
                        f"Jacobian mismatch with respect to input {number},\n"
                        f"numerical:{numerical}\nanalytical:{analytical}"
                    )
                return False
    return True


def gradgradcheck(func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck` of the function's backward pass."""
    inputs = _as_tuple(inputs)
    if grad_outputs is None:
        grad_outputs = [
            FUNCTIONS["randn_like"](y).requires_grad_() for y in _as_tuple(func(*inputs)) if _varies(y)
        ]

    def backward(*args: Any) -> tuple[Tensor, ...]:
        own, seeds = args[: len(inputs)], args[len(inputs) :]
        outputs = list(filter(_varies, _as_tuple(func(*own))))
        return grad(outputs, list(filter(_varies, own)), seeds, create_graph=True, materialize_grads=True)

    return gradcheck(backward, (*inputs, *_as_tuple(grad_outputs)), **options)
