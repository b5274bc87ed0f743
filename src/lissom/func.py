"""Derivatives as functions of functions, as in `torch.func`, on tensors or tuples of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from lissom import autograd
from lissom.autograd.transforms import pull, push, settled, variable
from lissom.handles.tensor import Tensor


def _run(func: Callable[..., Any], primals: Sequence[Tensor], has_aux: bool) -> tuple[Any, ...]:
    """The tensors to differentiate by, the outputs, and any auxiliary result."""
    with autograd.enable_grad():
        inputs = list(map(variable, primals))
        result = func(*inputs)
    return (inputs, *result) if has_aux else (inputs, result)


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (tuple, list)) else [value]


def vjp(func: Callable[..., Any], *primals: Tensor, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from its gradients to those of the primals."""
    inputs, outputs, *aux = _run(func, primals, has_aux)

    def gradients(seeds: Any) -> tuple[Tensor, ...]:
        return settled(pull(_listed(outputs), inputs, _listed(seeds)), inputs)

    return settled(outputs, inputs), gradients, *settled(aux, inputs)


def jvp(
    func: Callable[..., Any], primals: Sequence[Tensor], tangents: Sequence[Tensor], has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)` and its derivative along `tangents`."""
    inputs, outputs, *aux = _run(func, primals, has_aux)
    derivatives, seeds = push(_listed(outputs), inputs, tangents)
    derivative = derivatives[0] if isinstance(outputs, Tensor) else derivatives
    return settled((outputs, derivative, *aux), (*inputs, *seeds))


def grad(
    func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of `func`'s scalar result with respect to the arguments
    `argnums`."""
    numbers = (argnums,) if isinstance(argnums, int) else argnums

    @functools.wraps(func)
    def gradient(*args: Any, **keywords: Any) -> Any:
        def of_chosen(*chosen: Tensor) -> Any:
            given = list(args)
            for number, x in zip(numbers, chosen, strict=True):
                given[number] = x
            return func(*given, **keywords)

        _, gradients, *aux = vjp(of_chosen, *(args[number] for number in numbers), has_aux=has_aux)
        result = gradients(None)[0] if isinstance(argnums, int) else gradients(None)
        return (result, *aux) if has_aux else result

    return gradient
