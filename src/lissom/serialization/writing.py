"""From an object to a table of contents and the dense arrays that it names."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import lissom as ls
from lissom.handles.cell import Cell, is_plain
from lissom.handles.tensor import Size, Tensor
from lissom.serialization import container, parts
from lissom.shapes import devices, dtypes, formats, strides
from lissom.shapes.symint import SymInt

Record = dict[str, Any]

# A subclass is saved as the first of these that it derives from.
MAPPINGS = {"ordered_dict": collections.OrderedDict, "counter": collections.Counter, "dict": dict}
COLLECTIONS = {"size": Size, "tuple": tuple, "set": set, "frozenset": frozenset}
NAMED = {"dtype": dtypes.dtype, "layout": formats.layout, "memory_format": formats.memory_format}
_DEEPEST = 100


class Writer:
    """Describes one object. Arrays are named by their paths in it, as other programs will show them."""

    def __init__(self) -> None:
        self.arrays: dict[str, Tensor] = {}
        self._records: list[Record] = []
        self._numbers: dict[Tensor, int] = {}
        self._aliases: dict[Cell, list[tuple[Tensor, Record, str]]] = {}

    def describe(self, obj: Any) -> Record:
        value = self._value(obj, ())
        if self._aliases:
            ls.sync(*[aliases[0][0] for aliases in self._aliases.values()])
        for cell, aliases in self._aliases.items():
            self._store(cell, aliases)
        return {"value": value, "tensors": self._records}

    def _value(self, value: Any, path: tuple[Any, ...]) -> Any:
        if len(path) > _DEEPEST:
            raise ValueError(f"cannot save containers that hold themselves, or nest over {_DEEPEST} deep")
        if isinstance(value, Tensor):
            return {"tensor": self._tensor(value, path)}
        if isinstance(value, (np.ndarray, np.generic)) and not isinstance(value, (str, bytes)):
            return self._numpy(value, path)
        if isinstance(value, SymInt):
            return int(value)
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, (int, float, str)):
            return value
        if isinstance(value, complex):
            return {"complex": [self._value(part, path) for part in (value.real, value.imag)]}
        if isinstance(value, bytes):
            return {"bytes": self._tensor(ls.from_numpy(np.frombuffer(value, np.uint8)), path)}
        if isinstance(value, devices.device):
            return {"device": str(value)}
        if isinstance(value, ls.Generator):
            return {"generator": [str(value.device), self._tensor(value.get_state(), path)]}
        if isinstance(value, Mapping):
            pairs = [[self._value(part, (*path, pair[0])) for part in pair] for pair in value.items()]
            return {_kind(value, MAPPINGS) or "dict": pairs}
        if (kind := _kind(value, COLLECTIONS)) or isinstance(value, list):
            items = [self._value(item, (*path, place)) for place, item in enumerate(value)]
            return {kind: items} if kind else items
        if kind := _kind(value, NAMED):
            return {kind: value.name}
        advice = "; save its state_dict()" if hasattr(value, "state_dict") else ""
        raise TypeError(
            f"cannot save the {type(value).__name__} at {_place(path)}: a checkpoint holds tensors, "
            f"plain values and containers of them, and never code{advice}"
        )

    def _numpy(self, value: Any, path: tuple[Any, ...]) -> Record:
        if value.dtype.kind not in "biufc" or value.dtype.char in "gG" or np.ma.isMaskedArray(value):
            raise TypeError(f"cannot save the {type(value).__name__} of {value.dtype} at {_place(path)}")
        array = np.require(value, value.dtype.newbyteorder("="), ["C", "A"])
        stored = array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array
        number = self._tensor(ls.from_numpy(stored), path)
        return {"ndarray" if isinstance(value, np.ndarray) else "number": [array.dtype.name, number]}

    def _tensor(self, x: Tensor, path: tuple[Any, ...]) -> int:
        """The number of the tensor's record, which comes after those of its parts."""
        if x in self._numbers:
            return self._numbers[x]
        record: Record = {"kind": parts.kind_of(x)}
        if record["kind"] == "dense":
            record |= {"dtype": x.dtype.name, "shape": list(map(int, x.shape)), "device": str(x.device)}
            if x.device is not devices.META:
                alias = x.detach() if x._view is None or is_plain(x._view) else x.detach().clone()
                self._aliases.setdefault(alias._storage(), []).append((alias, record, _name(path)))
        else:
            pieces = parts.SPLITTERS[record["kind"]](x.detach()).items()
            record["parts"] = {name: self._value(piece, (*path, name)) for name, piece in pieces}
        flags = {
            "requires_grad": x.requires_grad,
            "parameter": isinstance(x, ls.nn.Parameter),
            "names": x._names,
        }
        record |= {name: flag for name, flag in flags.items() if flag}
        self._records.append(record)
        self._numbers[x] = len(self._records) - 1
        return self._numbers[x]

    def _store(self, cell: Cell, aliases: list[tuple[Tensor, Record, str]]) -> None:
        """One array for all the tensors of a cell. They keep only their own elements if they all have the
        same ones, and otherwise the whole storage."""
        places = [
            (x.dtype, x.shape, tuple(map(int, x.stride())), int(x.storage_offset())) for x, _, _ in aliases
        ]
        first, _, name = aliases[0]
        layouts: list[Record]
        if len(set(places)) == 1:
            dtype, shape, steps, _ = places[0]
            kept = formats.strides_for(formats.preserve_format, shape, steps)
            layouts = [{} if kept == strides.dense_strides(shape) else {"strides": kept}] * len(places)
        else:
            dtype, count = cell.node.type.dtype, int(cell.node.type.numel)
            wholes = [entry for entry in aliases if entry[0]._view is None]
            whole = ls.empty(0, dtype=dtype, device=first.device).set_(first.untyped_storage(), 0, (count,))
            first, _, name = wholes[0] if wholes else (whole, None, f"{name}.storage")
            layouts = [{"view": {"strides": steps, "offset": offset}} for _, _, steps, offset in places]
        name = self._add(name, ls.view_as_real(first) if dtype is dtypes.complex128 else first)
        for (_, record, _), layout in zip(aliases, layouts, strict=True):
            record.update(array=name, **layout)

    def _add(self, name: str, x: Tensor) -> str:
        if name in self.arrays or name == container.METADATA:
            return self._add(f"{name}#{len(self.arrays)}", x)
        self.arrays[name] = x
        return name


def _kind(value: Any, kinds: Mapping[str, type]) -> str | None:
    return next((name for name, kind in kinds.items() if isinstance(value, kind)), None)


def _name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path)).encode(errors="replace").decode() or "tensor"


def _place(path: tuple[Any, ...]) -> str:
    return "obj" + "".join(f"[{key!r}]" for key in path)
