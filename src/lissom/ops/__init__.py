"""The public operations, one file a family. Importing a file attaches its methods to `Tensor`."""

from lissom.ops import (
    conversion,
    creation,
    indexing,
    joining,
    pointwise,
    products,
    random,
    reductions,
    views,
)
from lissom.ops.registry import FUNCTIONS

__all__ = [
    "FUNCTIONS",
    "conversion",
    "creation",
    "indexing",
    "joining",
    "pointwise",
    "products",
    "random",
    "reductions",
    "views",
]
