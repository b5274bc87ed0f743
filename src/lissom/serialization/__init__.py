"""Checkpoints: tensors and plain values, in containers, in one safetensors file.

docs/checkpoints.md describes the format. Every later release must read the files of every earlier version.
"""

from __future__ import annotations

import json
import os
from typing import Any, BinaryIO

from lissom.files import replacing
from lissom.handles.reading import from_numpy
from lissom.serialization import container
from lissom.serialization.container import FormatError, require
from lissom.serialization.reading import Reader
from lissom.serialization.writing import Writer

__all__ = ["FORMAT_VERSION", "FormatError", "load", "save"]

FORMAT_VERSION = 1
_VERSION, _CONTENTS = "lissom.version", "lissom.contents"


def save(obj: Any, f: str | os.PathLike[str] | BinaryIO, *, durable: bool = False) -> None:
    """Saves tensors and plain values, in any nesting of dicts, lists, tuples and sets.

    `f` is a path or a binary file. A file at the path is replaced only by a complete new one. Tensors that
    share memory will do so when loaded. Nothing is pickled, so any other kind of object is refused.
    With `durable`, it waits for the disk first, which also guards against a power cut.
    """
    writer = Writer()
    contents = json.dumps(writer.describe(obj), separators=(",", ":"))
    # Hugging Face's loaders want "format", and take "pt" to mean PyTorch's layout of weights.
    metadata = {"format": "pt", _VERSION: str(FORMAT_VERSION), _CONTENTS: contents}
    if isinstance(f, (str, os.PathLike)):
        with replacing(f, durable) as file:
            container.write(file, writer.arrays, metadata)
    else:
        container.write(f, writer.arrays, metadata)


def load(
    f: str | os.PathLike[str] | BinaryIO,
    map_location: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """What `save` saved; from any other safetensors file, a dict of its tensors.

    A path is mapped into memory unless `mmap` is False, and a write to a tensor never reaches the file.
    Tensors go to the device that they were saved from, or to `map_location`, which is a device or a dict
    from old devices' names to new ones. No code is ever run, whatever `weights_only` says. A file that is
    damaged, or from a newer release, raises `FormatError`.
    """
    is_path = isinstance(f, (str, os.PathLike))
    try:
        if not isinstance(f, (str, os.PathLike)):
            arrays, metadata = container.parse(f.read())
        elif mmap is False:
            with open(f, "rb") as file:
                arrays, metadata = container.parse(file.read())
        else:
            arrays, metadata = container.read(f)
        reader = Reader(arrays, map_location)
        if _VERSION not in metadata and _CONTENTS not in metadata:
            return {name: from_numpy(array).to(reader.device("cpu")) for name, array in arrays.items()}
        _check_version(metadata.get(_VERSION, ""))
        require(_CONTENTS in metadata, "it has a format version but no table of contents")
        return reader.build(container.parse_json("its table of contents", metadata[_CONTENTS]))
    except FormatError as error:
        raise FormatError(f"cannot load {f if is_path else 'the file'}: {error}") from error.__cause__


def _check_version(version: str) -> None:
    require(version.isdecimal() and len(version) < 10 and int(version), f"{version!r} is no format version")
    require(
        int(version) <= FORMAT_VERSION,
        f"it has format version {version}, from a newer release of Lissom; this one reads up to version "
        f"{FORMAT_VERSION}, so upgrade",
    )
