"""Adam (Kingma and Ba, 2015) and AdamW (Loshchilov and Hutter, 2019)."""

from __future__ import annotations

from typing import Any

from lissom.graph.node import Node
from lissom.handles.tensor import Tensor
from lissom.optim.optimizer import FusedOptimizer, Group, Params, State, check_not_negative, counted
from lissom.optim.rows import update_rows
from lissom.optim.updates import BLEND, BLEND_SQUARE, MAXIMUM, Formula
from lissom.sparse import SparseTensor

_STEP = Formula(
    "adam",
    lambda x, mean, square, shrink, rate, unbias, eps: (
        x * shrink - mean * rate / (square.call("sqrt") * unbias + eps)
    ),
)
_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")


def _check_betas(betas: tuple[float, float]) -> None:
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise ValueError(f"betas must be two numbers in [0, 1), not {betas}")


class Adam(FusedOptimizer):
    """Steps by the gradient's running mean over its running size. `foreach` and `fused` change nothing."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        settings = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        check_not_negative(**settings)
        _check_betas(betas)
        flags = {"amsgrad": amsgrad, "maximize": maximize, "decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, {**settings, "betas": betas, **flags})

    def _advance(self, group: Group, parameter: Tensor, state: State) -> int:
        return counted(state, parameter, _MOMENTS if group["amsgrad"] else _MOMENTS[:2])

    def _settings(self, group: Group, step: int) -> tuple[float, ...]:
        lr, (first, second) = group["lr"], group["betas"]
        shrink = 1 - lr * group["weight_decay"] if group["decoupled_weight_decay"] else 1
        rate, unbias = lr / (1 - first**step), (1 - second**step) ** -0.5
        return first, 1 - first, second, 1 - second, shrink, rate, unbias, group["eps"]

    def _update(self, group: Group, parameter: Tensor, grad: Node, state: State, *settings: Node) -> None:
        mean = BLEND.into(state["exp_avg"], grad, *settings[:2])
        square = BLEND_SQUARE.into(state["exp_avg_sq"], grad, *settings[2:4])
        if group.get("amsgrad"):
            square = MAXIMUM.into(state["max_exp_avg_sq"], square)
        _STEP.into(parameter, mean, square, *settings[4:])


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, and stays out of the running averages."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, decoupled_weight_decay=True, **options
        )


class SparseAdam(FusedOptimizer):
    """Adam for sparse gradients. Only the rows that a gradient names move, or have their averages updated."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        if not (lr > 0 and eps > 0):
            raise ValueError(f"lr and eps must be above 0, not {lr} and {eps}")
        _check_betas(betas)
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})
        if any(parameter.is_sparse for parameter in self._parameters()):
            raise ValueError("SparseAdam takes dense parameters; it is their gradients that are sparse")

    def _advance(self, group: Group, parameter: Tensor, state: State) -> int:
        if not isinstance(parameter.grad, SparseTensor):
            raise RuntimeError("SparseAdam does not support dense gradients, please consider Adam instead")
        return counted(state, parameter, _MOMENTS[:2])

    def _settings(self, group: Group, step: int) -> tuple[float, ...]:
        """Unlike in Adam, `eps` is added before the squares' bias is corrected."""
        first, second = group["betas"]
        rate = group["lr"] * (1 - second**step) ** 0.5 / (1 - first**step)
        return first, 1 - first, second, 1 - second, 1, rate, 1, group["eps"]

    _update: Any = Adam._update

    def _update_rows(self, *args: Any) -> None:
        update_rows(self._update, *args)
