"""Integers that decide a ragged tensor's lengths, and so must be known on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from lissom.handles.reading import peek
from lissom.handles.tensor import Tensor
from lissom.shapes.memo import TRACES
from lissom.shapes.ragged import Table
from lissom.shapes.traced import current_trace, traceable


def values_of(x: Tensor) -> Any:
    """`peek`, for values that decide lengths. A trace does not end for them."""
    trace = TRACES and current_trace()
    return trace.integers(x) if trace else peek(x)


def integers(name: str, data: Any, copy: bool = True) -> Table:
    """One-dimensional integers. Without `copy`, a later write may change them."""
    if isinstance(data, Tensor) and data._type.ragged:
        raise ValueError(f"{name} must be integers in one dimension, not a ragged tensor")
    array = values_of(data) if isinstance(data, Tensor) else traceable(np.asarray, data)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(
            f"{name} must be integers in one dimension, not {array.dtype} of shape {list(array.shape)}"
        )
    return array.astype(np.int64, copy=copy)
