"""Lissom: tensors for data whose shapes change, recorded lazily, fused, and compiled once for all sizes."""

import math as _math
import sys as _sys
from typing import TYPE_CHECKING, Any

from lissom import amp, autograd, cuda, func, linalg, nested, ops, sparse
from lissom.autograd import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)
from lissom.counting import counters
from lissom.cuda import OutOfMemoryError
from lissom.handles.tensor import Size, Tensor
from lissom.inspection import RecompileWarning, explain, profile, source_lines
from lissom.ops import return_types
from lissom.runtime.budget import eager
from lissom.runtime.devices import backend, get_num_threads, set_num_threads
from lissom.runtime.evaluate import static_shapes
from lissom.shapes import dtypes as _dtypes
from lissom.shapes import formats as _formats
from lissom.shapes.devices import device
from lissom.shapes.dtypes import dtype
from lissom.shapes.formats import layout, memory_format
from lissom.shapes.strides import StorageInfo
from lissom.summaries import describe as _describe

__version__ = "0.1.0"

e, inf, nan, pi, newaxis = _math.e, _math.inf, _math.nan, _math.pi, None

globals().update(ops.FUNCTIONS)
globals().update(_dtypes.BY_NAME)
globals().update(_dtypes.SHORT_NAMES)
globals().update(_formats.BY_NAME)

from lissom import distributed, nn, optim, utils  # noqa: E402  (they are written with the names above)
from lissom.nn.quantized import quantize  # noqa: E402
from lissom.serialization import load, save  # noqa: E402
from lissom.tracing import compile  # noqa: E402

_describe(_sys.modules[__name__], Tensor, nn.functional)

if TYPE_CHECKING:
    from collections.abc import Callable

    from lissom.functions import *  # noqa: F403  (a stub, which `make stubs` writes)

    __getattr__: Callable[[str], Any]  # a `def` is resolved too late for the modules that import this one


__all__ = [
    "OutOfMemoryError",
    "RecompileWarning",
    "Size",
    "StorageInfo",
    "Tensor",
    "amp",
    "autograd",
    "backend",
    "compile",
    "counters",
    "cuda",
    "device",
    "distributed",
    "dtype",
    "eager",
    "enable_grad",
    "explain",
    "func",
    "get_num_threads",
    "inference_mode",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "layout",
    "linalg",
    "load",
    "memory_format",
    "nested",
    "nn",
    "no_grad",
    "optim",
    "profile",
    "quantize",
    "return_types",
    "save",
    "set_grad_enabled",
    "set_num_threads",
    "source_lines",
    "sparse",
    "static_shapes",
    "utils",
]
