"""Elementwise operations. Each records one node, whose formula is spelled out when a program is built."""

from lissom.ops.pointwise import arithmetic, choices, comparisons, functions
from lissom.ops.pointwise.choices import maximum, minimum, relu
from lissom.ops.pointwise.functions import sigmoid, sigmoid_of

__all__ = [
    "arithmetic",
    "choices",
    "comparisons",
    "functions",
    "maximum",
    "minimum",
    "relu",
    "sigmoid",
    "sigmoid_of",
]
