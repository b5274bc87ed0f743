"""A tensor's sizes as `SymInt`s."""

from __future__ import annotations

from typing import Any

from lissom.handles.tensor import Tensor
from lissom.ops.registry import method, utility
from lissom.shapes import sizes, symint
from lissom.shapes.symint import SymInt

utility(SymInt)
utility(symint.sym_min)
utility(symint.sym_max)


def _symbolic(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_symbolic, value))
    if sizes.is_ragged(value):
        return value
    return SymInt(value.formula, value.counts) if isinstance(value, SymInt) else SymInt(value)


@method
def sym_size(self: Tensor, dim: int | None = None) -> Any:
    """`size`, in `SymInt`s."""
    return _symbolic(self.shape if dim is None else self.size(dim))


@method
def sym_stride(self: Tensor, dim: int | None = None) -> Any:
    """`stride`, in `SymInt`s."""
    return _symbolic(self.stride(dim))


@method
def sym_numel(self: Tensor) -> SymInt:
    """`numel`, as a `SymInt`."""
    return _symbolic(self._type.numel)


@method
def sym_nbytes(self: Tensor) -> SymInt:
    """`nbytes`, as a `SymInt`."""
    return _symbolic(self._type.nbytes)


@method
def sym_storage_offset(self: Tensor) -> SymInt:
    """`storage_offset`, as a `SymInt`."""
    return _symbolic(self.storage_offset())
