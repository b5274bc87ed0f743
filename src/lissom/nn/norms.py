"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import lissom as ls
from lissom.handles.reading import advance
from lissom.nn import functional as F
from lissom.nn import init
from lissom.nn.layers import empty_parameter, settings
from lissom.nn.module import Module
from lissom.nn.parameter import Parameter


def _as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


class _Affine(Module):
    """A layer that may end by multiplying by `weight` and adding `bias`."""

    weight: Parameter | None
    bias: Parameter | None

    def __init__(self, shape: tuple[int, ...], weight: bool, bias: bool, device: Any, dtype: Any) -> None:
        super().__init__()
        for name, wanted in (("weight", weight), ("bias", weight and bias)):
            self.register_parameter(name, empty_parameter(shape, device, dtype) if wanted else None)
        _Affine.reset_parameters(self)

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class LayerNorm(_Affine):
    """Brings the trailing `normalized_shape` dimensions to mean 0 and variance 1, then scales and shifts."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        shown = settings(self, "eps", "elementwise_affine")
        return f"{self.normalized_shape}, {shown}, bias={self.bias is not None}"


class RMSNorm(_Affine):
    """Divides by the root mean square of the trailing `normalized_shape` dimensions, then scales."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = _as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {settings(self, 'eps', 'elementwise_affine')}"


class GroupNorm(_Affine):
    """Normalises each sample's channels in `num_groups` groups."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups <= 0 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels cannot be divided into {num_groups} groups")
        super().__init__((num_channels,), affine, bias, device, dtype)
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        shown = settings(self, "eps", "affine")
        return f"{self.num_groups}, {self.num_channels}, {shown}, bias={self.bias is not None}"


class _BatchNorm(_Affine):
    """Normalises each channel over the batch while training, and by the running statistics afterwards."""

    _ranks: tuple[int, ...]
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, bias, device, dtype)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        buffers = {
            "running_mean": ls.zeros(num_features, device=device, dtype=dtype),
            "running_var": ls.ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": ls.tensor(0, device=device),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer if track_running_stats else None)

    def reset_running_stats(self) -> None:
        if self.running_mean is not None:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        if input.ndim not in self._ranks:
            raise ValueError(f"expected {' or '.join(map(str, self._ranks))} dimensions, not {input.ndim}")
        running, momentum = (self.running_mean, self.running_var), self.momentum
        if self.training and not self.track_running_stats:
            running = (None, None)
        elif self.training and self.running_mean is not None:
            # No loss depends on these, so the last step's updates are still pending. Left to pile up, they
            # would be cut off later as one long program.
            advance(*running, self.num_batches_tracked)
            if momentum is None:  # the plain average of all batches
                momentum = 1 / (int(self.num_batches_tracked) + 1)
            self.num_batches_tracked.add_(1)
        from_batch = self.training or self.running_mean is None
        return F.batch_norm(input, *running, self.weight, self.bias, from_batch, momentum or 0.0, self.eps)

    def extra_repr(self) -> str:
        shown = settings(self, "eps", "momentum", "affine")
        tracks = settings(self, "track_running_stats")
        return f"{self.num_features}, {shown}, bias={self.bias is not None}, {tracks}"


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of `(batch, channels)` or `(batch, channels, length)` over the batch."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of `(batch, channels, height, width)` over the batch."""

    _ranks = (4,)
