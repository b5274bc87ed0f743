"""Elementwise operations. Each records one node, whose formula is spelled out when a program is built."""

from lissom.ops.pointwise import arithmetic, comparisons
from lissom.ops.pointwise.choices import clamp, masked_fill, maximum, minimum, relu, where
from lissom.ops.pointwise.functions import sigmoid, sigmoid_of

__all__ = [
    "arithmetic",
    "clamp",
    "comparisons",
    "masked_fill",
    "maximum",
    "minimum",
    "relu",
    "sigmoid",
    "sigmoid_of",
    "where",
]
