"""Tensors that are not dense, as dense tensors and plain values. The names here are those in the file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import lissom as ls
from lissom.handles.tensor import Tensor
from lissom.nested.packing import from_packed, packed_shape, to_packed
from lissom.nested.structure import size_from
from lissom.ops.quantized import QuantizedTensor
from lissom.ops.quantizers import Quantizer
from lissom.serialization.container import require
from lissom.shapes import formats, sizes
from lissom.sparse.tensor import PARTS


def kind_of(x: Tensor) -> str:
    if x.layout in PARTS:
        return "sparse"
    if x.is_quantized:
        return "quantized"
    return "ragged" if x.is_nested else "dense"


def _split_ragged(x: Tensor) -> dict[str, Any]:
    shape = [
        {"lengths": size.lengths, "within": size.depth - 1} if sizes.is_ragged(size) else int(size)
        for size in x._type.shape
    ]
    return {"values": to_packed(x), "shape": shape}


def _join_ragged(values: Tensor, shape: list[Any]) -> Tensor:
    dims: list[Any] = []
    for size in shape:
        if type(size) is dict:
            lengths, within = size_from(size["lengths"]), size["within"]
            require(within in (0, *sizes.ragged_dims(dims)), f"no ragged dimension {within} comes first")
            rows = dims[within].total if within else dims[0]
            require(lengths.rows == rows, f"dimension {len(dims)} has {lengths.rows} lengths for {rows} rows")
            dims.append(lengths.within(dims[within] if within else None))
        else:
            require(type(size) is int, f"{size!r} is no size")
            dims.append(size)
    dim, *others = sizes.ragged_dims(dims)
    if others or list(values.shape) != packed_shape(tuple(dims)):
        return from_packed(values, tuple(dims))
    # A view, as other tensors may share the values.
    return ls.nested.nested_tensor_from_jagged(values, dims[dim].offsets()).movedim(1, dim).detach()


def _split_sparse(x: Tensor) -> dict[str, Any]:
    *indices, values = [getattr(x, name)() for name in PARTS[x.layout]]
    parts = {"layout": x.layout, "indices": indices, "values": values, "shape": list(map(int, x.shape))}
    return parts | {"coalesced": x.is_coalesced()}


def _join_sparse(layout: Any, indices: list[Tensor], values: Tensor, shape: Any, coalesced: bool) -> Tensor:
    require(layout in PARTS, f"{layout} is no sparse layout")
    options = {"is_coalesced": coalesced} if layout is formats.COO else {}
    result = getattr(ls, f"{layout.name}_tensor")(*indices, values, shape, **options)
    if result.device.type != "meta":
        ls.sync(result)  # so that a bad index is reported now
    return result


def _split_quantized(x: Tensor) -> dict[str, Any]:
    own = x._quantizer
    return {
        "integers": x._integers,
        "dtype": x.dtype,
        "scale": own.scale,
        "zero_point": own.zero_point,
        "axis": own.axis,
    }


def _join_quantized(integers: Tensor, dtype: Any, scale: Any, zero_point: Any, axis: int | None) -> Tensor:
    result = QuantizedTensor(integers, Quantizer(dtype, scale, zero_point, axis))
    require(integers.dtype is dtype.held, f"{dtype.name} is not held in {integers.dtype.name}")
    result.dequantize()  # recording it checks the channels
    return result


SPLITTERS: dict[str, Callable[[Tensor], dict[str, Any]]] = {
    "ragged": _split_ragged,
    "sparse": _split_sparse,
    "quantized": _split_quantized,
}
JOINERS: dict[str, Callable[..., Tensor]] = {
    "ragged": _join_ragged,
    "sparse": _join_sparse,
    "quantized": _join_quantized,
}
