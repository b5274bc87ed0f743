"""The safetensors file: eight bytes of length, a JSON header, and named arrays that lie end to end.

The `safetensors` package hands out copies only, and writes from contiguous memory that must all exist at
once. Here arrays are mapped, and are written one at a time.
"""

from __future__ import annotations

import json
import math
import mmap
import os
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from lissom.handles.reading import peek
from lissom.handles.tensor import Tensor
from lissom.shapes import dtypes

METADATA = "__metadata__"
DTYPES = {
    "BOOL": dtypes.bool_,
    "U8": dtypes.uint8,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}
_CODES = {dtype: code for code, dtype in DTYPES.items()}
_LONGEST_HEADER = 100_000_000  # the format's own limit
_ALIGNMENT = 64
_PIECE = 1 << 23  # bytes of a strided array that are gathered at a time

Arrays = dict[str, NDArray[Any]]


class FormatError(RuntimeError, ValueError):
    """A file is truncated, inconsistent, of another kind, or from a newer release."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise FormatError(problem)


def are_counts(values: Any) -> bool:
    return type(values) is list and all(type(value) is int and 0 <= value < 1 << 63 for value in values)


def write(file: BinaryIO, tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> None:
    """Writes dense tensors, each in row-major order."""
    header: dict[str, Any] = {METADATA: metadata}
    ordered = sorted(tensors.items(), key=lambda entry: -entry[1].itemsize)  # so that each is aligned
    end = 0
    for name, x in ordered:
        shape = list(map(int, x.shape))
        start, end = end, end + math.prod(shape) * x.itemsize
        header[name] = {"dtype": _CODES[x.dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    if len(text) > _LONGEST_HEADER:
        raise ValueError(
            f"the plain values take {len(text):,} bytes, and a file holds at most {_LONGEST_HEADER:,}; "
            "put long lists of numbers into tensors"
        )
    file.write(len(text).to_bytes(8, "little") + text)
    for _, x in ordered:
        _write_array(file, peek(x))


def _write_array(file: BinaryIO, array: NDArray[Any]) -> None:
    if array.flags.c_contiguous or array.nbytes <= _PIECE:
        rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        while rest:  # an unbuffered file may take only a part
            rest = rest[file.write(rest) :]
    else:
        for piece in np.array_split(array, 2, int(np.argmax(np.array(array.shape) > 1))):
            _write_array(file, piece)


def read(path: str | os.PathLike[str]) -> tuple[Arrays, dict[str, str]]:
    """Maps a file. Pages that are never read, like most of a vocabulary's, cost nothing."""
    with open(path, "rb") as file:
        if not os.fstat(file.fileno()).st_size:  # an empty file cannot be mapped, nor can a pipe
            return parse(file.read())
        return parse(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def parse(data: bytes | mmap.mmap, align: bool = True) -> tuple[Arrays, dict[str, str]]:
    """Read-only views of the arrays in a file's bytes, and its metadata."""
    header, start = _header(data)
    metadata = header.pop(METADATA, None) or {}
    require(
        type(metadata) is dict and all(type(value) is str for value in metadata.values()),
        "its metadata is not a table of strings",
    )
    end = 0
    for first, last, name in sorted((*_extent(name, entry), name) for name, entry in header.items()):
        require(first == end, f"{name!r} starts at byte {first}, but what is before it ends at {end}")
        end = last
    require(len(data) >= start + end, f"it is truncated: it has {len(data):,} of its {start + end:,} bytes")
    require(len(data) == start + end, f"it has {len(data) - start - end:,} bytes after its last tensor")
    arrays = {}
    for name, entry in header.items():
        shape, offset = entry["shape"], start + entry["data_offsets"][0]
        flat = np.frombuffer(data, DTYPES[entry["dtype"]].numpy, math.prod(shape), offset)
        if align and not flat.flags.aligned:  # as older writers left them
            flat = np.frombuffer(flat.tobytes(), flat.dtype)
        try:
            arrays[name] = flat.reshape(shape)
        except ValueError as error:
            raise FormatError(f"{name!r} has the impossible shape {shape}") from error
    return arrays, metadata


def _header(data: bytes | mmap.mmap) -> tuple[dict[str, Any], int]:
    """The header, and where it ends."""
    require(len(data) > 8, f"it is truncated: it has only {len(data)} bytes")
    length = int.from_bytes(data[:8], "little")
    if data[8:9] != b"{" or length > _LONGEST_HEADER:
        pickled = data[:2] in (b"PK", b"\x80\x02", b"\x80\x04", b"\x80\x05")
        advice = "; it looks like a pickle, which could run code: convert it with safetensors.torch.save_file"
        raise FormatError(f"it is not a safetensors file{advice if pickled else ''}")
    require(8 + length <= len(data), f"it is truncated: its header alone needs {8 + length:,} bytes")
    return parse_json("its header", data[8 : 8 + length]), 8 + length


def parse_json(what: str, text: str | bytes) -> Any:
    def unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        require(len(table) == len(pairs), "a key is repeated")
        return table

    try:
        return json.loads(text, object_pairs_hook=unrepeated)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{what} is not valid JSON: {error}") from error


def _extent(name: str, entry: Any) -> tuple[int, int]:
    require(type(entry) is dict, f"{name!r} is not described as a tensor")
    code, shape, offsets = entry.get("dtype"), entry.get("shape"), entry.get("data_offsets")
    require(
        type(code) is str and code in DTYPES,
        f"{name!r} has dtype {code}; the supported ones are {', '.join(DTYPES)}",
    )
    require(are_counts(shape), f"{name!r} has the impossible shape {shape}")
    require(are_counts(offsets) and len(offsets) == 2, f"{name!r} has the impossible offsets {offsets}")
    needed, given = math.prod(shape) * DTYPES[code].itemsize, offsets[1] - offsets[0]
    require(needed == given, f"{name!r} has {given} bytes, but {code} of shape {shape} takes {needed}")
    return offsets[0], offsets[1]
