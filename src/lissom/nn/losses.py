"""Losses as modules. Each passes its settings to the function of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import lissom as ls
from lissom.nn import functional as F
from lissom.nn.module import Module


class _Loss(Module):
    """Tensors among the settings are buffers, so that they move with the module."""

    def __init__(self, function: Callable[..., ls.Tensor], **options: Any) -> None:
        super().__init__()
        self._function, self._options = function, tuple(options)
        for name, value in options.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *tensors: ls.Tensor, **named: ls.Tensor) -> ls.Tensor:
        return self._function(*tensors, **named, **{name: getattr(self, name) for name in self._options})


class L1Loss(_Loss):
    """The absolute error."""

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(F.l1_loss, reduction=reduction)


class MSELoss(_Loss):
    """The squared error."""

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(F.mse_loss, reduction=reduction)


class SmoothL1Loss(_Loss):
    """The absolute error, rounded off within `beta` of zero."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(F.smooth_l1_loss, reduction=reduction, beta=beta)


class HuberLoss(_Loss):
    """Half the squared error within `delta`, and a straight line beyond."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(F.huber_loss, reduction=reduction, delta=delta)


class KLDivLoss(_Loss):
    """The Kullback-Leibler divergence of a target from log-probabilities."""

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(F.kl_div, reduction=reduction, log_target=log_target)


class BCELoss(_Loss):
    """The cross-entropy of probabilities against binary targets."""

    def __init__(self, weight: ls.Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(F.binary_cross_entropy, weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_Loss):
    """`BCELoss` of the sigmoid of the input, computed without overflow."""

    def __init__(
        self, weight: ls.Tensor | None = None, *, reduction: str = "mean", pos_weight: ls.Tensor | None = None
    ) -> None:
        super().__init__(
            F.binary_cross_entropy_with_logits, weight=weight, reduction=reduction, pos_weight=pos_weight
        )


class NLLLoss(_Loss):
    """The negative log-probability of each target class."""

    def __init__(
        self, weight: ls.Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(F.nll_loss, weight=weight, ignore_index=ignore_index, reduction=reduction)


class CrossEntropyLoss(_Loss):
    """On a ragged batch the classes come last, and the mean is over tokens."""

    def __init__(
        self,
        weight: ls.Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        options = {"ignore_index": ignore_index, "reduction": reduction, "label_smoothing": label_smoothing}
        super().__init__(F.cross_entropy, weight=weight, **options)


class CosineSimilarity(Module):
    """The cosine of the angle between two inputs along `dim`."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: ls.Tensor, x2: ls.Tensor) -> ls.Tensor:
        return F.cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(_Loss):
    """The `p`-norm of the difference of two inputs, along the last dimension."""

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__(F.pairwise_distance, p=p, eps=eps, keepdim=keepdim)


class MarginRankingLoss(_Loss):
    """How far two scores are from the order that the target asks for, by `margin`."""

    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        super().__init__(F.margin_ranking_loss, margin=margin, reduction=reduction)


class TripletMarginLoss(_Loss):
    """How far a positive is from being nearer to its anchor than a negative is, by `margin`."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        *,
        reduction: str = "mean",
    ) -> None:
        super().__init__(F.triplet_margin_loss, margin=margin, p=p, eps=eps, swap=swap, reduction=reduction)
