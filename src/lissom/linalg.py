"""What Lissom has of `torch.linalg`."""

from __future__ import annotations

from typing import Any

from lissom.handles.tensor import Tensor
from lissom.ops import reductions
from lissom.ops.registry import write_out

__all__ = ["vector_norm"]


def vector_norm(x: Tensor, *args: Any, out: Tensor | None = None, **keywords: Any) -> Tensor:
    """`vector_norm(x, ord=2, dim=None, keepdim=False, *, dtype=None)`: the norm along `dim`, or of all."""
    result = reductions.vector_norm(x, *args, **keywords)
    return result if out is None else write_out(out, result)
