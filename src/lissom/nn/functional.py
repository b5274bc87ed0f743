"""Layers as functions, named and behaving as in `torch.nn.functional`."""

from lissom.ops.attention import scaled_dot_product_attention
from lissom.ops.layers import dropout, embedding, gelu, layer_norm, normalize, relu, silu
from lissom.ops.pointwise import sigmoid
from lissom.ops.products import linear
from lissom.ops.reductions import log_softmax, softmax
from lissom.ops.registry import FUNCTIONS

tanh = FUNCTIONS["tanh"]

__all__ = [
    "dropout",
    "embedding",
    "gelu",
    "layer_norm",
    "linear",
    "log_softmax",
    "normalize",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
]
