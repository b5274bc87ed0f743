"""What `func` and `forward_ad` share: derivatives with respect to variables that the user never sees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lissom.autograd.engine import grad, reachable
from lissom.autograd.modes import MODE, enable_grad, is_grad_enabled
from lissom.autograd.tracking import edge_of
from lissom.handles.tensor import Tensor
from lissom.ops.registry import FUNCTIONS


def variable(x: Tensor) -> Tensor:
    """A tensor of its own to differentiate by, which keeps any history that `x` has."""
    return x.clone() if x.requires_grad else x.detach().requires_grad_()


def pull(outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Any]) -> tuple[Tensor, ...]:
    live = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
    return grad(
        [y for y, _ in live], inputs, [seed for _, seed in live], create_graph=True, materialize_grads=True
    )


def push(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], tangents: Sequence[Tensor]
) -> tuple[tuple[Tensor, ...], list[Tensor]]:
    """The derivatives of `outputs` along the inputs' `tangents`, and the variables made on the way.

    The backward pass is linear in its seeds, so its own backward pass is the forward derivative. The first
    pass is only recorded: nothing reads its values, so it never runs.
    """
    with enable_grad():
        seeds = [FUNCTIONS["ones_like"](y).requires_grad_() for y in outputs]
        previous, MODE.transposing = MODE.transposing, True
        try:
            gradients = pull(outputs, inputs, seeds)
        finally:
            MODE.transposing = previous
        return pull(gradients, seeds, tangents), seeds


def settled(value: Any, own: Sequence[Tensor]) -> Any:
    """A result, without its history unless that leads to a leaf other than our `own`."""
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(settled(part, own) for part in value)
    if not isinstance(value, Tensor) or (edge := edge_of(value)) is None:
        return value
    leaves = {source for source in reachable([edge]) if not source.sources} - set(map(edge_of, own))
    return value if leaves and is_grad_enabled() else value.detach()
