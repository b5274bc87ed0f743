"""Loading a module's weights from a safetensors file, without copying them."""

from __future__ import annotations

import mmap
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np

import lissom as ls
from lissom import nn
from lissom.models.checkpoint import Checkpoint, CheckpointError
from lissom.serialization import container

_FLOATS = ("float64", "float32", "float16", "bfloat16")
_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def map_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read-only views of a file's arrays. Pages never read, like most of a vocabulary, cost nothing."""
    if not path.stat().st_size:
        raise CheckpointError(f"{path.name} is empty")
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _mappings.add(mapped)
    try:
        return container.parse(mapped, align=False)[0]  # kernels read at any address
    except container.FormatError as error:
        raise CheckpointError(f"{path.name} is damaged: {error}") from error


def model_arrays(checkpoint: Checkpoint, folder: str) -> dict[str, np.ndarray]:
    """The arrays of `model.safetensors`, or of the shards that stand for it."""
    files, index = ["model.safetensors"], "model.safetensors.index.json"
    if not checkpoint.find(folder, files[0]) and checkpoint.find(folder, index):
        files = sorted(set(checkpoint.settings(folder, index)["weight_map"].values()))
    return {
        name: array for file in files for name, array in map_arrays(checkpoint.require(folder, file)).items()
    }


def drop_mapped_pages() -> None:
    """Matmul reads its own rearranged copy of a weight, so once that is made the file's pages need not stay
    in this process. Any that are read again come back."""
    for mapped in list(_mappings):
        mapped.madvise(mmap.MADV_DONTNEED)


def respelled(name: str, parts: dict[str, str]) -> str:
    """A parameter's name as a checkpoint has it."""
    return ".".join(parts.get(part, part) for part in name.split("."))


def load_weights(
    module: nn.Module,
    arrays: dict[str, np.ndarray],
    stored_name: Callable[[str], str] = str,
    narrow: bool = False,
) -> None:
    """Give each of the module's parameters the array that `stored_name` names for it, as float32. With
    `narrow`, matrices of 16-bit floats stay as they are."""
    state = {}
    for name, parameter in module.named_parameters():
        stored = stored_name(name)
        if arrays.get(stored) is None:
            raise CheckpointError(f"its weights lack {stored}")
        array = arrays[stored]
        if array.shape != tuple(parameter.shape):
            raise CheckpointError(
                f"{stored} has shape {array.shape}; its config implies {tuple(parameter.shape)}"
            )
        if array.dtype.name not in _FLOATS:
            raise CheckpointError(f"{stored} holds {array.dtype}; quantised weights are not supported")
        kept = narrow and array.ndim == 2 and array.itemsize == 2
        array = array if kept else array.astype(np.float32, copy=False)
        array.flags.writeable = False  # so that the tensor borrows it
        state[name] = ls.from_numpy(array) if array.flags.c_contiguous else ls.from_numpy(array.T).T
    module.load_state_dict(state, assign=True)
