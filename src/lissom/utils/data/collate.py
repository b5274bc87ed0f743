"""From a list of samples to a batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import lissom as ls
from lissom.handles.reading import peek

_NUMBERS = (int, float, np.number, np.bool_)


def default_collate(batch: Sequence[Any]) -> Any:
    """Joins samples, field by field where they are tuples or dicts.

    Lists of numbers always become a ragged tensor. Tensors and arrays are stacked if their shapes agree, and
    are otherwise ragged too. Numbers become a vector, and strings stay in a list.
    """
    return _collate(batch, False)


def ragged_collate(batch: Sequence[Any]) -> Any:
    """`default_collate`, except that tensors and arrays make a ragged batch even when their shapes agree."""
    return _collate(batch, True)


def _collate(batch: Sequence[Any], ragged: bool) -> Any:
    if not len(batch):
        raise ValueError("cannot collate a batch of no samples")
    first = batch[0]
    if isinstance(first, _NUMBERS):
        return ls.tensor(np.array(batch))  # so Python floats are float64, as in PyTorch
    if isinstance(first, list) and (not first or isinstance(first[0], _NUMBERS)):
        # Rows that are all empty tell no dtype, and are most often token ids.
        return ls.nested.nested_tensor(batch, dtype=None if any(map(len, batch)) else ls.int64)
    if isinstance(first, (ls.Tensor, np.ndarray)):
        return _join(batch, ragged)
    if isinstance(first, (str, bytes)):
        return list(batch)
    if isinstance(first, Mapping):
        return {key: _collate([sample[key] for sample in batch], ragged) for key in first}
    if isinstance(first, Sequence):
        if any(len(sample) != len(first) for sample in batch):
            raise RuntimeError(
                "samples differ in their number of fields; a ragged row must be a list of numbers"
            )
        fields = [_collate(field, ragged) for field in zip(*batch, strict=True)]
        return getattr(first, "_make", list)(fields)
    raise TypeError(f"cannot collate {type(first).__name__}; give the DataLoader a collate_fn")


def _join(rows: Sequence[Any], ragged: bool) -> ls.Tensor:
    first = rows[0]
    if (ragged and first.ndim) or any(row.shape != first.shape for row in rows):
        return ls.nested.as_nested_tensor(rows)
    if isinstance(first, np.ndarray):
        return ls.tensor(np.stack(rows))
    if any(row.requires_grad for row in rows):
        return ls.stack(rows)
    # Copied now, as a recorded `stack` would be another program for each batch size.
    return ls.tensor(np.stack([peek(row) for row in rows]), device=first.device)
