"""Ragged tensors: ordinary tensors with a dimension whose length differs from row to row."""

from lissom.nested.building import arange, as_nested_tensor, nested_tensor, nested_tensor_from_jagged
from lissom.nested.grouping import group_by, narrow
from lissom.nested.structure import from_padded, to_padded_tensor

__all__ = [
    "arange",
    "as_nested_tensor",
    "from_padded",
    "group_by",
    "narrow",
    "nested_tensor",
    "nested_tensor_from_jagged",
    "to_padded_tensor",
]
