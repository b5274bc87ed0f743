"""Layers as functions, named and behaving as in `torch.nn.functional`."""

from lissom.nn.composed import (
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    bilinear,
    dropout1d,
    dropout2d,
    hardsigmoid,
    margin_ranking_loss,
    pairwise_distance,
    prelu,
    selu,
    softsign,
    triplet_margin_loss,
)
from lissom.ops.activations import (
    elu,
    gelu,
    glu,
    hardswish,
    hardtanh,
    leaky_relu,
    logsigmoid,
    mish,
    relu,
    relu6,
    silu,
    softplus,
)
from lissom.ops.attention import scaled_dot_product_attention
from lissom.ops.convolution import conv1d, conv2d
from lissom.ops.layers import dropout, embedding, embedding_bag, one_hot
from lissom.ops.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from lissom.ops.normalization import (
    batch_norm,
    cosine_similarity,
    group_norm,
    layer_norm,
    normalize,
    rms_norm,
)
from lissom.ops.padding import pad
from lissom.ops.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from lissom.ops.products import linear
from lissom.ops.registry import FUNCTIONS

log_softmax, sigmoid, softmax, tanh = (
    FUNCTIONS[name] for name in ("log_softmax", "sigmoid", "softmax", "tanh")
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "bilinear",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "dropout1d",
    "dropout2d",
    "elu",
    "embedding",
    "embedding_bag",
    "gelu",
    "glu",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "margin_ranking_loss",
    "max_pool1d",
    "max_pool2d",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
    "prelu",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "softsign",
    "tanh",
    "triplet_margin_loss",
]
