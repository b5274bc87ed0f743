"""Tensors as text."""

from __future__ import annotations

import numpy as np

from lissom.handles.reading import peek, row_arrays
from lissom.handles.tensor import Tensor
from lissom.shapes import dtypes

EDGE_ROWS = 3


def describe(x: Tensor) -> str:
    name = "nested_tensor" if x.is_nested else "tensor"
    indent = " " * (len(name) + 1 + x.is_nested)

    def text(array: np.ndarray) -> str:
        shown = array.astype(np.float32) if x.dtype.compute is not x.dtype else array
        return np.array2string(shown, precision=4, separator=", ", prefix=indent, floatmode="maxprec_equal")

    if x.is_nested:
        rows = row_arrays(x)
        long = len(rows) > 2 * EDGE_ROWS and x.numel() > 1000
        parts = (
            [*map(text, rows[:EDGE_ROWS]), "...", *map(text, rows[-EDGE_ROWS:])] if long else map(text, rows)
        )
        body = "[" + f",\n{indent}".join(parts) + "]"
    else:
        body = text(peek(x))
    usual = x.dtype in (dtypes.get_default_dtype(), dtypes.int64, dtypes.bool_)
    return f"{name}({body}{'' if usual else f', dtype={x.dtype}'}{', requires_grad=True' * x.requires_grad})"
