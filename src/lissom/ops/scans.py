"""Running totals along a dimension."""

from __future__ import annotations

from typing import Any

from lissom.graph.layout import Result
from lissom.graph.lines import line_shape, scan
from lissom.graph.node import Node, Op, Type
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.registry import check_tensor, numpy_names, public
from lissom.shapes import dtypes
from lissom.shapes.sizes import Shape, wrap_dim


def _running_shape(attrs: tuple[str, int, dtypes.dtype], _: Shape, x: Type) -> Result:
    return attrs[2], line_shape("scan", x, attrs[1])


def _running(attrs: tuple[str, int, dtypes.dtype], _: Shape, x: Node) -> Node:
    how, dim, dtype = attrs
    return scan(how, x.cast(dtype).cast(dtype.compute), dim).cast(dtype)


_RUNNING = Op("running", _running_shape, _running)


@public
@numpy_names
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    check_tensor("cumsum", input)
    dtype = dtype or (dtypes.int64 if input.dtype.category < 2 else input.dtype)
    return record(_RUNNING, ("add", wrap_dim(dim, input.ndim), dtype), (), input)
