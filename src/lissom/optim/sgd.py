"""Stochastic gradient descent."""

from __future__ import annotations

import lissom as ls
from lissom.graph.node import Node
from lissom.handles.tensor import Tensor
from lissom.optim.optimizer import FusedOptimizer, Group, Params, State, check_not_negative
from lissom.optim.rows import descend_rows
from lissom.optim.updates import BLEND, DESCEND, Formula, filled_like
from lissom.sparse import SparseTensor

_NESTEROV = Formula("nesterov", lambda x, grad, velocity, momentum, lr: x - (grad + velocity * momentum) * lr)


class SGD(FusedOptimizer):
    """Gradient descent, with optional momentum. `foreach` and `fused` change nothing."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        settings = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        check_not_negative(**settings)
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        super().__init__(
            params, {**settings, "dampening": dampening, "nesterov": nesterov, "maximize": maximize}
        )

    def _advance(self, group: Group, parameter: Tensor, state: State) -> int:
        if group["momentum"]:
            velocity, grad = state.get("momentum_buffer"), parameter.grad
            sparse = grad if isinstance(grad, SparseTensor) else None
            if velocity is None:
                state["momentum_buffer"] = filled_like(parameter) if sparse is None else ls.zeros_like(sparse)
                return 1
            if isinstance(velocity, SparseTensor) and sparse is None:
                state["momentum_buffer"] = velocity.to_dense()
        return 2  # only the first step differs

    def _settings(self, group: Group, step: int) -> tuple[float, ...]:
        return group["lr"], group["momentum"], 1 if step == 1 else 1 - group["dampening"]

    def _update(
        self, group: Group, parameter: Tensor, grad: Node, state: State, lr: Node, momentum: Node, take: Node
    ) -> None:
        velocity = BLEND.into(state["momentum_buffer"], grad, momentum, take) if group["momentum"] else grad
        if group["nesterov"]:
            _NESTEROV.into(parameter, grad, velocity, momentum, lr)
        else:
            DESCEND.into(parameter, velocity, lr)

    def _update_rows(
        self,
        group: Group,
        parameter: Tensor,
        grad: Tensor,
        state: State,
        lr: Node,
        momentum: Node,
        take: Node,
    ) -> None:
        """The velocity is sparse too: it holds the rows that have ever had a gradient."""
        if group["momentum"]:
            velocity = (state["momentum_buffer"] * momentum).add(grad, alpha=take)
            state["momentum_buffer"] = velocity = velocity.coalesce() if velocity.is_sparse else velocity
            grad = grad.add(velocity, alpha=momentum) if group["nesterov"] else velocity
        descend_rows(parameter, grad, lr)
