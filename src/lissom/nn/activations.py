"""Activation functions as modules."""

from __future__ import annotations

from typing import Any

import lissom as ls
from lissom.nn import functional as F
from lissom.nn.init import constant_
from lissom.nn.layers import empty_parameter, settings
from lissom.nn.module import Module


class _MaybeInPlace(Module):
    _shown: tuple[str, ...] = ()

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        return settings(self, *self._shown, *(["inplace"] if self.inplace else []))


class ReLU(_MaybeInPlace):
    """Replaces negative elements by zero."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.relu(input, self.inplace)


class SiLU(_MaybeInPlace):
    """`x * sigmoid(x)`."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.silu(input, self.inplace)


class ReLU6(_MaybeInPlace):
    """Clamps to `[0, 6]`."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.relu6(input, self.inplace)


class Mish(_MaybeInPlace):
    """`x * tanh(softplus(x))`."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.mish(input, self.inplace)


class Hardswish(_MaybeInPlace):
    """`x * relu6(x + 3) / 6`."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.hardswish(input, self.inplace)


class Hardsigmoid(_MaybeInPlace):
    """A straight line from 0 at -3 to 1 at 3, and flat outside."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.hardsigmoid(input, self.inplace)


class SELU(_MaybeInPlace):
    """An ELU scaled so that it keeps a mean of 0 and a variance of 1."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.selu(input, self.inplace)


class Softsign(Module):
    """`x / (1 + |x|)`."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.softsign(input)


class PReLU(Module):
    """A leaky ReLU that learns its slope, or one for each channel."""

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = empty_parameter((num_parameters,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        constant_(self.weight, self.init)

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return settings(self, "num_parameters")


class LeakyReLU(_MaybeInPlace):
    """The identity above zero, and `negative_slope * x` below."""

    _shown = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(_MaybeInPlace):
    """The identity above zero, and `alpha * (exp(x) - 1)` below."""

    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.elu(input, self.alpha, self.inplace)


class Hardtanh(_MaybeInPlace):
    """Clamps to `[min_val, max_val]`."""

    _shown = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.min_val, self.max_val = min_val, max_val

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class Softplus(Module):
    """`log(1 + exp(beta * x)) / beta`, a smooth ReLU."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.softplus(input, self.beta, self.threshold)

    def extra_repr(self) -> str:
        return settings(self, "beta", "threshold")


class GELU(Module):
    """`x` times the normal distribution's probability of less than `x`."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.gelu(input, approximate=self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return input.tanh()


class Sigmoid(Module):
    """`1 / (1 + exp(-x))`."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return input.sigmoid()


class LogSigmoid(Module):
    """The logarithm of the sigmoid."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.logsigmoid(input)


class _AlongDim(Module):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def _dim_of(self, input: ls.Tensor) -> int:
        if self.dim is None:  # PyTorch's rule, which guesses whether a batch dimension leads
            return 0 if input.ndim in (0, 1, 3) else 1
        return self.dim

    def extra_repr(self) -> str:
        return settings(self, "dim")


class Softmax(_AlongDim):
    """Exponentials, scaled to add up to 1 along `dim`."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return input.softmax(self._dim_of(input))


class LogSoftmax(_AlongDim):
    """The logarithm of the softmax along `dim`."""

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return input.log_softmax(self._dim_of(input))


class GLU(_AlongDim):
    """One half of a dimension times the sigmoid of the other half."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(dim)

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.glu(input, self._dim_of(input))
