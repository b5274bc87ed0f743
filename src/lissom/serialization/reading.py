"""From a table of contents and mapped arrays back to the object. Nothing in the table is trusted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import lissom as ls
from lissom.handles.reading import peek
from lissom.handles.recording import wrap_strided
from lissom.handles.tensor import Tensor
from lissom.ops.storage import bytes_needed
from lissom.serialization import parts
from lissom.serialization.container import Arrays, FormatError, are_counts, require
from lissom.serialization.writing import COLLECTIONS, MAPPINGS, NAMED, Record
from lissom.shapes import devices, dtypes, formats, strides


class Reader:
    def __init__(self, arrays: Arrays, map_location: Any) -> None:
        self._arrays = arrays
        moves = map_location if isinstance(map_location, Mapping) else {}
        self._moves = {devices.device(old).concrete: devices.device(new) for old, new in moves.items()}
        self._target = None if map_location is None or moves is map_location else devices.device(map_location)
        self._stored: dict[str, Tensor] = {}
        self._tensors: list[Tensor] = []

    def device(self, saved: str) -> devices.device:
        device = devices.device(saved).concrete
        return device if device is devices.META else self._target or self._moves.get(device, device)

    def build(self, contents: Any) -> Any:
        where = "its table of contents"
        try:
            for number, record in enumerate(contents["tensors"]):
                where = f"tensor {record.get('array', number)!r}"
                self._tensors.append(self._tensor(record))
            where = "its table of contents"
            unused = self._arrays.keys() - self._stored.keys()
            require(not unused, f"it does not mention {sorted(unused)}")
            return self._value(contents["value"])
        except _Unavailable as error:
            raise RuntimeError(*error.args) from error.__cause__
        except KeyError as error:
            raise FormatError(f"{where} is inconsistent: {error} is missing or unknown") from error
        except (TypeError, ValueError, IndexError, AttributeError, OverflowError, RuntimeError) as error:
            raise FormatError(f"{where} is inconsistent: {error}") from error

    def _value(self, value: Any) -> Any:
        if type(value) is list:
            return list(map(self._value, value))
        if type(value) is not dict:
            return value
        ((kind, data),) = value.items()
        if kind in MAPPINGS:
            return MAPPINGS[kind]({self._value(key): self._value(item) for key, item in data})
        if kind in COLLECTIONS:
            return COLLECTIONS[kind](map(self._value, data))
        if kind in NAMED:
            found = (dtypes if kind == "dtype" else formats).named(data)
            require(isinstance(found, NAMED[kind]), f"{data!r} is no {kind}")
            return found
        match kind:
            case "tensor":
                return self._numbered(data)
            case "float":
                return float(data)
            case "complex":
                return complex(*self._value(data))
            case "bytes":
                return self._on_host(data).tobytes()
            case "device":
                return devices.device(data)
            case "generator":
                return ls.Generator(self.device(data[0])).set_state(ls.from_numpy(self._on_host(data[1])))
            case "ndarray" | "number":
                array, dtype = self._on_host(data[1]), np.dtype(str(data[0]))
                require(dtype.kind in "biufc" and dtype.itemsize == array.itemsize, f"no array is {dtype}")
                return array.view(dtype).copy() if kind == "ndarray" else array.view(dtype).reshape(())[()]
        raise KeyError(kind)

    def _numbered(self, number: Any) -> Tensor:
        require(type(number) is int and 0 <= number < len(self._tensors), f"there is no tensor {number!r}")
        return self._tensors[number]

    def _on_host(self, number: Any) -> Any:
        return peek(self._numbered(number))

    def _tensor(self, record: Record) -> Tensor:
        if record["kind"] == "dense":
            x = self._dense(record)
        else:
            x = parts.JOINERS[record["kind"]](**{key: self._value(v) for key, v in record["parts"].items()})
        if record.get("names"):
            x = x.refine_names(*record["names"]).detach()
        if record.get("parameter"):
            return ls.nn.Parameter(x, bool(record.get("requires_grad")))
        return x.requires_grad_() if record.get("requires_grad") else x

    def _dense(self, record: Record) -> Tensor:
        dtype, shape = dtypes.named(record["dtype"]), record["shape"]
        require(are_counts(shape), f"no tensor has the shape {shape}")
        if record["device"] == "meta":
            return ls.empty(shape, dtype=dtype, device="meta")
        name = record["array"]
        if name not in self._stored:
            self._stored[name] = self._placed(record, dtype)
        stored = self._stored[name]
        if "view" in record:
            steps, offset = record["view"]["strides"], record["view"]["offset"]
            require(are_counts([*steps, offset]), f"no view has the strides {steps} and the offset {offset}")
            needed = bytes_needed("load", tuple(shape), tuple(steps), offset, dtype)
            require(needed <= stored.nbytes, f"it needs {needed} bytes, and its storage has {stored.nbytes}")
            return stored.new_empty(0, dtype=dtype).set_(stored.untyped_storage(), offset, shape, steps)
        require(
            (stored.dtype, list(stored.shape)) == (dtype, shape),
            f"it should be {dtype.name} of shape {shape}, not {stored.dtype.name} of {list(stored.shape)}",
        )
        return stored.detach()

    def _placed(self, record: Record, dtype: dtypes.dtype) -> Tensor:
        array = self._arrays[record["array"]]
        if dtype is dtypes.complex128 and "view" not in record:  # the format has only its parts
            require(array.dtype == np.float64, f"its parts are {array.dtype}, not float64")
            array = array.view(np.complex128).squeeze(-1)
        x, device = ls.from_numpy(array), self.device(record["device"])
        try:
            x = x.to(device)
        except RuntimeError as error:
            raise _Unavailable(f"cannot load a tensor onto {device} ({error}); give map_location") from error
        if "strides" not in record:
            return x
        steps = record["strides"]
        fits = are_counts(steps) and len(steps) == x.ndim and strides.is_dense(x.shape, tuple(steps))
        require(fits, f"the strides {steps} do not suit the shape {list(x.shape)}")
        return wrap_strided(x._read(), tuple(steps))


class _Unavailable(Exception):
    """The device is at fault, not the file."""
