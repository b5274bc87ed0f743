"""Layers that slide a window: convolutions and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import lissom as ls
from lissom.nn import functional as F
from lissom.nn.layers import empty_parameter, reset_by_fan_in, settings
from lissom.nn.module import Module
from lissom.nn.parameter import Parameter

Sizes = int | Sequence[int]


class _Conv(Module):
    _dims: int
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{in_channels} and {out_channels} channels cannot be divided into {groups} groups"
            )
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(
                f"padding_mode must be zeros, reflect, replicate or circular, not {padding_mode!r}"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = map(self._each, (kernel_size, stride, dilation))
        if isinstance(padding, str) and not (
            padding == "valid" or (padding == "same" and max(self.stride) == 1)
        ):
            raise ValueError(f"padding must be sizes, 'valid', or 'same' with a stride of 1, not {padding!r}")
        self.padding: Any = padding if isinstance(padding, str) else self._each(padding)
        self.padding_mode = padding_mode
        self.weight = empty_parameter((out_channels, in_channels // groups, *self.kernel_size), device, dtype)
        self.register_parameter("bias", empty_parameter((out_channels,), device, dtype) if bias else None)
        self.reset_parameters()

    def _each(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,) * self._dims

    def reset_parameters(self) -> None:
        reset_by_fan_in(self.weight, self.bias)

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            reach = [step * (size - 1) for size, step in zip(self.kernel_size, self.dilation, strict=True)]
            totals = reach if padding == "same" else [2 * amount for amount in padding]
            amounts = [side for total in reversed(totals) for side in (total // 2, total - total // 2)]
            input, padding = F.pad(input, amounts, self.padding_mode), 0
        convolve = F.conv1d if self._dims == 1 else F.conv2d
        return convolve(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        usual = {"padding": self._each(0), "dilation": self._each(1), "groups": 1}
        changed = [name for name, value in usual.items() if getattr(self, name) != value]
        text = f"{self.in_channels}, {self.out_channels}, {settings(self, 'kernel_size', 'stride', *changed)}"
        text += ", bias=False" if self.bias is None else ""
        return text if self.padding_mode == "zeros" else f"{text}, padding_mode={self.padding_mode}"


class Conv1d(_Conv):
    """A convolution over `(batch, channels, length)`."""

    _dims = 1


class Conv2d(_Conv):
    """A convolution over `(batch, channels, height, width)`."""

    _dims = 2


class _MaxPool(Module):
    _dims: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: ls.Tensor) -> Any:
        pool = F.max_pool1d if self._dims == 1 else F.max_pool2d
        window = (self.kernel_size, self.stride, self.padding, self.dilation)
        return pool(input, *window, self.ceil_mode, self.return_indices)

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding", "dilation", "ceil_mode")


class MaxPool1d(_MaxPool):
    """The maximum of each window along the last dimension."""

    _dims = 1


class MaxPool2d(_MaxPool):
    """The maximum of each window over the last two dimensions."""

    _dims = 2


class _AvgPool(Module):
    _dims: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        pool = F.avg_pool1d if self._dims == 1 else F.avg_pool2d
        window = (self.kernel_size, self.stride, self.padding)
        return pool(input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding")


class AvgPool1d(_AvgPool):
    """The mean of each window along the last dimension."""

    _dims = 1


class AvgPool2d(_AvgPool):
    """The mean of each window over the last two dimensions."""

    _dims = 2


class _AdaptivePool(Module):
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def extra_repr(self) -> str:
        return settings(self, "output_size")


class AdaptiveAvgPool1d(_AdaptivePool):
    """The means of `output_size` windows that cover the last dimension."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """The means of `output_size` windows that cover the last two dimensions."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveMaxPool1d(_AdaptivePool):
    """The maxima of `output_size` windows that cover the last dimension."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.adaptive_max_pool1d(input, self.output_size)


class AdaptiveMaxPool2d(_AdaptivePool):
    """The maxima of `output_size` windows that cover the last two dimensions."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.adaptive_max_pool2d(input, self.output_size)


class ZeroPad2d(Module):
    """Adds zeros on the left, right, top and bottom."""

    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__()
        self.padding = (padding,) * 4 if isinstance(padding, int) else tuple(padding)

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.pad(input, self.padding)

    def extra_repr(self) -> str:
        return str(self.padding)
