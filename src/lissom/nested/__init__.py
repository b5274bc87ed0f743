"""Ragged tensors: ordinary tensors with a dimension whose length differs from row to row."""

from lissom.nested.arrow import from_arrow
from lissom.nested.building import arange, as_nested_tensor, nested_tensor, nested_tensor_from_jagged
from lissom.nested.grouping import group_by, map, narrow
from lissom.nested.structure import from_padded, to_padded_tensor
from lissom.ops.masks import masked_select

__all__ = [
    "arange",
    "as_nested_tensor",
    "from_arrow",
    "from_padded",
    "group_by",
    "map",
    "masked_select",
    "narrow",
    "nested_tensor",
    "nested_tensor_from_jagged",
    "to_padded_tensor",
]
