"""Optimisers that divide the gradient by the root of its summed, or averaged, squares."""

from __future__ import annotations

from typing import Any

from lissom.graph.node import Node
from lissom.handles.tensor import Tensor
from lissom.optim.optimizer import FusedOptimizer, Group, Params, State, check_not_negative, counted
from lissom.optim.rows import update_rows
from lissom.optim.updates import BLEND, BLEND_SQUARE, DESCEND, Formula

_ADD_SCALED = Formula(
    "add_scaled",
    lambda x, grad, square, eps, keep, take: x * keep + grad / (square.call("sqrt") + eps) * take,
)
_VARIANCE = Formula("variance", lambda square, mean: square - mean * mean)


class Adagrad(FusedOptimizer):
    """Adagrad (Duchi and others, 2011). `foreach` and `fused` change nothing."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        fused: bool | None = None,
    ) -> None:
        settings = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
        settings["initial_accumulator_value"] = initial_accumulator_value
        check_not_negative(**settings)
        super().__init__(params, {**settings, "maximize": maximize})

    def _advance(self, group: Group, parameter: Tensor, state: State) -> int:
        return counted(state, parameter, ["sum"], group["initial_accumulator_value"])

    def _settings(self, group: Group, step: int) -> tuple[float, ...]:
        return group["eps"], 1, -group["lr"] / (1 + (step - 1) * group["lr_decay"])

    def _update(
        self, group: Group, parameter: Tensor, grad: Node, state: State, eps: Node, one: Node, rate: Node
    ) -> None:
        _ADD_SCALED.into(parameter, grad, BLEND_SQUARE.into(state["sum"], grad, one, one), eps, one, rate)

    def _update_rows(self, *args: Any) -> None:
        update_rows(self._update, *args)


class RMSprop(FusedOptimizer):
    """RMSprop (Hinton, 2012), optionally centred and with momentum. `foreach` changes nothing."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        check_not_negative(**settings)
        super().__init__(params, {**settings, "centered": centered, "maximize": maximize})

    def _advance(self, group: Group, parameter: Tensor, state: State) -> int:
        wanted = {"square_avg": True, "grad_avg": group["centered"], "momentum_buffer": group["momentum"]}
        return counted(state, parameter, filter(wanted.get, wanted))

    def _settings(self, group: Group, step: int) -> tuple[float, ...]:
        return (
            group["alpha"],
            1 - group["alpha"],
            group["eps"],
            group["momentum"],
            1,
            group["lr"],
            -group["lr"],
        )

    def _update(self, group: Group, parameter: Tensor, grad: Node, state: State, *settings: Node) -> None:
        keep, take, eps, momentum, one, lr, minus_lr = settings
        square = BLEND_SQUARE.into(state["square_avg"], grad, keep, take)
        if group["centered"]:
            square = _VARIANCE(square, BLEND.into(state["grad_avg"], grad, keep, take))
        if group["momentum"]:
            velocity = _ADD_SCALED.into(state["momentum_buffer"], grad, square, eps, momentum, one)
            DESCEND.into(parameter, velocity, lr)
        else:
            _ADD_SCALED.into(parameter, grad, square, eps, one, minus_lr)
