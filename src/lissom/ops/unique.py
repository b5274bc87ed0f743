"""The distinct elements or slices of a tensor. How many there are is a size that need not be computed."""

from __future__ import annotations

from typing import Any

from lissom.graph import layout, lines
from lissom.graph.layout import iota, size
from lissom.graph.node import Node, Op
from lissom.graph.reductions import reduce
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.masks import compact
from lissom.ops.registry import check_tensor, numpy_names, public
from lissom.ops.searching import searchsorted
from lissom.ops.sorting import argsort, sort
from lissom.shapes.dtypes import bool_, int64
from lissom.shapes.sizes import Shape, wrap_dim


def _begins_run(_: None, __: Shape, x: Node) -> Node:
    """Whether each slice along dimension 0 differs from the one before."""
    earlier = layout.gather_along(x, 0, x.shape, (iota(x.shape, 0) - 1).call("maximum", 0), trusted=True)
    differs = x.cast(x.dtype.compute).ne(earlier.cast(x.dtype.compute))
    return reduce("maximum", differs, range(1, len(x.shape))) | iota(x.shape[:1], 0).eq(0)


def _run_numbers(_: None, __: Shape, begins: Node, order: Node | None = None) -> Node:
    """The run that each slice is in. `order` says where the slices were before they were sorted."""
    numbers = lines.scan("add", begins.cast(int64), 0) - 1
    return layout.put(numbers * 0, order.shape, [order], numbers, distinct=True) if order else numbers


def _run_lengths(_: None, total: Shape, starts: Node) -> Node:
    following = iota(starts.shape, 0) + 1
    ends = following.lt(size(starts.shape[0])).where(
        layout.gather(starts, starts.shape, [following]), size(total[0])
    )
    return ends - starts


def _paired(_: None, __: Shape, ranks: Node) -> Node:
    """One key for each two columns of ranks, which orders them as a pair."""
    shape = (ranks.shape[0], (ranks.shape[1] + 1) // 2)
    left, right = (layout.gather_along(ranks, 1, shape, iota(shape, 1) * 2 + side) for side in (0, 1))
    return left << 32 | right


_BEGINS_RUN = Op("unique", lambda _, __, x: (bool_, x.shape[:1]), _begins_run)
_RUN_NUMBERS = Op("unique", lambda _, __, begins, *___: (int64, begins.shape), _run_numbers)
_RUN_LENGTHS = Op("unique", lambda _, __, starts: (int64, starts.shape), _run_lengths)
_PAIRED = Op("unique", lambda _, __, x: (int64, (x.shape[0], (x.shape[1] + 1) // 2)), _paired)
_KEYS = Op("unique", lambda _, __, x: (int64, x.shape), lambda _, __, x: lines.sort_keys(x).cast(int64))


def _slice_order(x: Tensor) -> Tensor:
    """Sorts the slices along dimension 0 like words. Each round halves the number of their letters."""
    keys = x.reshape(len(x), x.shape[1:].numel())
    while keys.shape[1] > 1:
        keys = record(_KEYS, None, (), keys)
        keys = record(_PAIRED, None, (), searchsorted(sort(keys.reshape(-1)).values, keys))
    return argsort(keys[:, 0])


def _distinct(name: str, x: Tensor, dim: int | None, with_inverse: bool, with_counts: bool) -> Any:
    check_tensor(name, x)
    if x.is_nested:
        raise RuntimeError(f"{name}() takes a dense tensor; use values() for the elements of a ragged one")
    if dim is not None:
        dim = x._existing(wrap_dim(dim, x.ndim))
        if 0 in x.shape[:dim] + x.shape[dim + 1 :]:
            raise RuntimeError(
                f"{name}(): the slices along dimension {dim} of shape {list(x.shape)} are empty"
            )
    moved = sorted(range(x.ndim), key=lambda other: other != dim)
    slices, order = x.reshape(-1) if dim is None else x.permute(moved), []
    if name == "unique" and slices.ndim == 1:
        slices, *order = sort(slices)
    elif name == "unique":
        order = [_slice_order(slices)]
        slices = slices[order[0]]
    begins = record(_BEGINS_RUN, None, (), slices)
    kept = compact(slices, begins)
    results = [kept.permute([moved.index(other) for other in range(x.ndim)]) if dim else kept]
    if with_inverse:
        inverse = record(_RUN_NUMBERS, None, (), begins, *order)
        results.append(inverse.reshape(x.shape) if dim is None else inverse)
    if with_counts:
        results.append(record(_RUN_LENGTHS, None, begins._type.shape, begins.nonzero(as_tuple=True)[0]))
    return tuple(results) if len(results) > 1 else results[0]


@public
@numpy_names
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in order. Each NaN is distinct."""
    return _distinct("unique", input, dim, return_inverse, return_counts)


@public
@numpy_names
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The first of each run of equal elements, or of equal slices along `dim`."""
    return _distinct("unique_consecutive", input, dim, return_inverse, return_counts)
