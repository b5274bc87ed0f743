"""Activation functions as modules."""

from __future__ import annotations

import lissom as ls
from lissom.nn import functional as F
from lissom.nn.module import Module


class _MaybeInPlace(Module):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class ReLU(_MaybeInPlace):
    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.relu(input, self.inplace)


class SiLU(_MaybeInPlace):
    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.silu(input, self.inplace)


class GELU(Module):
    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return F.gelu(input, approximate=self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class Tanh(Module):
    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return input.tanh()


class Sigmoid(Module):
    def forward(self, input: ls.Tensor) -> ls.Tensor:
        return input.sigmoid()


class Softmax(Module):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: ls.Tensor) -> ls.Tensor:
        dim = self.dim
        if dim is None:  # PyTorch's rule, which guesses whether a batch dimension leads
            dim = 0 if input.ndim in (0, 1, 3) else 1
        return input.softmax(dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"
