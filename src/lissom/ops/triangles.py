"""The positions of a matrix's triangles."""

from __future__ import annotations

from typing import Any

from lissom.handles.tensor import Tensor
from lissom.ops.registry import FUNCTIONS, function
from lissom.shapes import dtypes


def _positions(triangle: str, shape: tuple[int, int], offset: int, dtype: Any, device: Any) -> Tensor:
    mask = FUNCTIONS[triangle](FUNCTIONS["ones"](shape, dtype=dtypes.bool_, device=device), offset)
    return mask.nonzero().T.contiguous().to(dtype or dtypes.int64)


@function
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The rows, then the columns, of the elements on and below a diagonal."""
    return _positions("tril", (row, col), offset, dtype, device)


@function
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The rows, then the columns, of the elements on and above a diagonal."""
    return _positions("triu", (row, col), offset, dtype, device)
