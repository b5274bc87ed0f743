"""Modules and layers, named and behaving as in `torch.nn`."""

from lissom.nn import functional, init
from lissom.nn.activations import GELU, ReLU, Sigmoid, SiLU, Softmax, Tanh
from lissom.nn.containers import ModuleDict, ModuleList, Sequential
from lissom.nn.layers import Dropout, Embedding, Identity, LayerNorm, Linear
from lissom.nn.module import Module
from lissom.nn.parameter import Parameter

__all__ = [
    "GELU",
    "Dropout",
    "Embedding",
    "Identity",
    "LayerNorm",
    "Linear",
    "Module",
    "ModuleDict",
    "ModuleList",
    "Parameter",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "functional",
    "init",
]
