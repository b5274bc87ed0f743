"""Derivatives as functions of functions, as in `torch.func`. Arguments and results are tensors or tuples of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from lissom import autograd
from lissom.handles.tensor import Tensor
from lissom.ops.registry import FUNCTIONS


def _variable(x: Tensor) -> Tensor:
    """A tensor of its own to differentiate by, which keeps any history that `x` has."""
    return x.clone() if x.requires_grad else x.detach().requires_grad_()


def _pull(outputs: Any, inputs: Sequence[Tensor], seeds: Any) -> tuple[Tensor, ...]:
    pairs = [(outputs, seeds)] if isinstance(outputs, Tensor) else zip(outputs, seeds, strict=True)
    live = [(y, seed) for y, seed in pairs if y.requires_grad]
    return autograd.grad(
        [y for y, _ in live], inputs, [seed for _, seed in live], create_graph=True, materialize_grads=True
    )


def vjp(func: Callable[..., Any], *primals: Tensor, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from its gradients to those of the primals."""
    with autograd.enable_grad():
        inputs = list(map(_variable, primals))
        result = func(*inputs)
    outputs, *aux = result if has_aux else (result,)
    return outputs, lambda seeds: _pull(outputs, inputs, seeds), *aux


def jvp(
    func: Callable[..., Any], primals: Sequence[Tensor], tangents: Sequence[Tensor], has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)` and its derivative along `tangents`.

    The backward pass is linear in its seeds, so its own backward pass is the forward derivative. The first pass
    is only recorded: nothing reads its values, so it never runs.
    """
    outputs, pull, *aux = vjp(func, *primals, has_aux=has_aux)
    single = isinstance(outputs, Tensor)
    with autograd.enable_grad():
        seeds = [FUNCTIONS["ones_like"](y).requires_grad_() for y in ([outputs] if single else outputs)]
        derivatives = _pull(pull(seeds[0] if single else seeds), seeds, tangents)
    return outputs, derivatives[0] if single else derivatives, *aux


def grad(
    func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of `func`'s scalar result with respect to the arguments `argnums`."""
    numbers = (argnums,) if isinstance(argnums, int) else argnums

    @functools.wraps(func)
    def gradient(*args: Any, **keywords: Any) -> Any:
        def of_chosen(*chosen: Tensor) -> Any:
            given = list(args)
            for number, x in zip(numbers, chosen, strict=True):
                given[number] = x
            return func(*given, **keywords)

        _, pull, *aux = vjp(of_chosen, *(args[number] for number in numbers), has_aux=has_aux)
        result = pull(None)[0] if isinstance(argnums, int) else pull(None)
        return (result, *aux) if has_aux else result

    return gradient
