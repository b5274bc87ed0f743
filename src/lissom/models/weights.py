"""Loading a module's weights from a safetensors file, without copying them."""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

import lissom as ls
from lissom import nn
from lissom.models.checkpoint import CheckpointError, require_known

_FLOATS = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_DTYPES = _FLOATS | {
    "I64": "int64",
    "I32": "int32",
    "I16": "int16",
    "I8": "int8",
    "U8": "uint8",
    "BOOL": "bool",
}


def _numpy_dtype(stored: str) -> np.dtype:
    if stored == "BF16":
        import ml_dtypes  # here, because importing it can take longer than the rest of start-up

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(_DTYPES[stored])


def map_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read-only views of a file's arrays. Pages never read, like most of a vocabulary, cost nothing."""
    try:
        with safe_open(path, framework="numpy") as file:
            slices = {name: file.get_slice(name) for name in file.offset_keys()}
            layout = [(name, entry.get_dtype(), entry.get_shape()) for name, entry in slices.items()]
    except SafetensorError as error:
        raise CheckpointError(f"{path.name} is damaged: {error}") from error
    with path.open("rb") as raw:
        mapped = mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)

    # The library only hands out copies, but it has checked that the arrays lie end to end and end the file.
    arrays = {}
    offset = len(mapped)
    for name, dtype, shape in reversed(layout):
        require_known(f"{name}: dtype", dtype, _DTYPES)
        count = math.prod(shape)
        offset -= count * _numpy_dtype(dtype).itemsize
        arrays[name] = np.frombuffer(mapped, _numpy_dtype(dtype), count, offset).reshape(shape)
    return arrays


def load_weights(
    module: nn.Module, arrays: dict[str, np.ndarray], stored_name: Callable[[str], str] = str
) -> None:
    """Give each of the module's parameters the array that `stored_name` names for it, as float32."""
    state = {}
    for name, parameter in module.named_parameters():
        stored = stored_name(name)
        if stored not in arrays:
            raise CheckpointError(f"its weights lack {stored}")
        array = arrays[stored]
        if array.shape != tuple(parameter.shape):
            raise CheckpointError(
                f"{stored} has shape {array.shape}; its config implies {tuple(parameter.shape)}"
            )
        if array.dtype.name not in _FLOATS.values():
            raise CheckpointError(f"{stored} holds {array.dtype}; quantised weights are not supported")
        array = np.require(array, np.float32, "A")  # copies only to cast or to align
        array.flags.writeable = False  # so that the tensor borrows it
        state[name] = ls.from_numpy(array)
    module.load_state_dict(state, assign=True)
