"""Dropout, and the layers that look rows up: embeddings and one-hot codes."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked, reduce
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import write
from lissom.ops import attention, indexing, random
from lissom.ops.activations import check_floating, maybe_in_place
from lissom.ops.registry import check_tensor
from lissom.ops.tables import values_of
from lissom.runtime.callers import call_site
from lissom.shapes import sizes
from lissom.shapes.dtypes import int32, int64
from lissom.shapes.ragged import Ragged
from lissom.shapes.sizes import Shape
from lissom.shapes.traced import traceable

_DROPOUT = Op(
    "dropout",
    lambda _, __, x, *___: (x.dtype, x.shape),
    lambda _, __, x, *rest: (
        x.cast(x.dtype.compute) * attention.dropout_factor(x.shape, x.dtype.compute, *rest)
    ).cast(x.dtype),
    linear=1,
)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """While training, zeroes each element with probability `p` and scales the rest to keep the mean."""
    attention.check_chance(p)
    if not training or not p:
        return input
    if not input.is_floating_point():
        raise RuntimeError(f"dropout needs a floating point input, not {input.dtype}")
    return maybe_in_place(input, record(_DROPOUT, None, (), input, float(p), random.next_key()), inplace)


def _padding_row(padding_idx: int | None, weight: Tensor) -> int | None:
    if padding_idx is None:
        return None
    if not -len(weight) <= padding_idx < max(len(weight), 1):
        raise AssertionError("Padding_idx must be within num_embeddings")
    return padding_idx + len(weight) if padding_idx < 0 else padding_idx


# Passes a table through. Its gradient skips the padding row, and with `attrs` is divided by each row's uses.
_TABLE = Op(
    "table",
    lambda _, __, table, *___: (table.dtype, table.shape),
    lambda _, __, table, *___: table,
    cheap=True,
)


def _table(weight: Tensor, index: Tensor, padding: int | None, by_frequency: bool) -> Tensor:
    if not (weight.requires_grad and (padding is not None or by_frequency)):
        return weight
    return record(_TABLE, bool(by_frequency), (), weight, index, -1 if padding is None else padding)


def _row_indices(index: Node, table: Node) -> tuple[Shape, list[Node]]:
    """The shape of the rows that `index` names, and the indices of their elements."""
    shape, rank = (*index.shape, table.shape[1]), len(index.shape)
    return shape, [layout.arrange(index.cast(int64), (*range(rank), None)), iota(shape, rank)]


_PUT_ROWS = Op(
    "put_rows",
    lambda _, __, table, *___: (table.dtype, table.shape),
    lambda _, __, table, index, rows: layout.put(table, *_row_indices(index, table), rows),
)


def _shrink_rows(weight: Tensor, index: Tensor, max_norm: float, norm_type: float) -> None:
    """Scales the named rows down, in place, to a norm of at most `max_norm`."""
    rows = indexing.take_rows("embedding", weight, index, False)
    norms = rows.norm(norm_type, -1, keepdim=True)
    rows = (rows * (max_norm / (norms + 1e-7))).where(norms > max_norm, rows)
    write(weight, record(_PUT_ROWS, None, (), weight, index, rows))


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. `padding_idx` and the last two options concern gradients:
    with `sparse`, that of `weight` is a sparse tensor with an entry for each index."""
    check_tensor("embedding", input, weight)
    if weight.ndim != 2:
        raise RuntimeError("'weight' must be 2-D")
    padding = _padding_row(padding_idx, weight)
    if max_norm is not None:
        _shrink_rows(weight.detach(), input, max_norm, norm_type)
    if sparse and weight._takes_sparse_gradient():
        rows = indexing.take_rows("embedding", weight.detach(), input, False)
        return rows._track_lookup(weight, input, padding, scale_grad_by_freq)
    return indexing.take_rows("embedding", _table(weight, input, padding, scale_grad_by_freq), input, False)


def _bag_shape(_: Any, __: Shape, table: Type, index: Type, *___: Type) -> Result:
    if index.dtype not in (int32, int64):
        raise RuntimeError(f"embedding_bag: indices must be int64 or int32, not {index.dtype}")
    return table.dtype, (index.shape[0], table.shape[1])


def _bag(attrs: tuple[str, bool], _: Shape, table: Node, index: Node, padding: Node, *weights: Node) -> Node:
    (mode, pads), real = attrs, table.dtype.compute
    shape, places = _row_indices(index, table)
    rows, row = layout.gather(table, shape, places).cast(real), places[0]
    count = layout.length(index.shape[1], 2)
    if weights:
        rows = rows * layout.arrange(weights[0], (0, 1, None)).cast(real)
    if pads:
        rows = row.eq(padding).where(-math.inf if mode == "max" else 0.0, rows)
        count = reduce("add", row.ne(padding).cast(int64), (1,))
    result = reduce("maximum" if mode == "max" else "add", rows, (1,))
    if mode != "sum":
        result = count.eq(0).where(0.0, result if mode == "max" else result / count.cast(real))
    bad = row.lt(0) | row.ge(layout.size(table.shape[0]))
    message = "embedding_bag: index {} is out of bounds for dimension 0 with size {}"
    return checked(result.cast(table.dtype), bad, row, RuntimeError, message, table.shape[0])


# `attrs` is (mode, whether there is a padding row). A bag is a row of the index, which may be ragged.
_BAG = Op("embedding_bag", _bag_shape, _bag)


def _bag_lengths(offsets: Tensor | None, count: int, has_end: bool) -> Ragged:
    if offsets is None or offsets.ndim != 1:
        raise ValueError("embedding_bag: a 1-D input needs offsets, as a 1-D tensor")
    if not offsets.dtype.is_integer or (has_end and not len(offsets)):
        raise RuntimeError(
            "embedding_bag: offsets must be integers, and at least one with include_last_offset"
        )
    return traceable(_between, values_of(offsets), count, has_end)


def _between(offsets: Any, count: int, has_end: bool) -> Ragged:
    edges = np.append(offsets.astype(np.int64), np.full(int(not has_end), count))
    if len(offsets) and (edges[0] or edges[-1] > count or (edges[1:] < edges[:-1]).any()):
        raise RuntimeError(f"embedding_bag: offsets must rise from 0 to at most the input's length, {count}")
    return Ragged(np.diff(edges))


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of each bag's rows of `weight`. Bags are the rows of a dense or ragged
    `input`, or the runs of a flat one that start at `offsets`. An empty bag gives zero."""
    check_tensor("embedding_bag", input, *(x for x in (offsets, per_sample_weights) if x is not None))
    check_floating("embedding_bag", weight)
    if sizes.batch_rank(input.shape) == input.ndim - 1 > 1:  # nested: the innermost rows are the bags
        weights = None if per_sample_weights is None else per_sample_weights.flatten(0, -2)
        options = (max_norm, norm_type, scale_grad_by_freq, mode, sparse, weights, False, padding_idx)
        return embedding_bag(input.flatten(0, -2), weight, offsets, *options).unflatten(0, input.shape[:-1])
    if weight.ndim != 2 or weight.is_nested or input.ndim not in (1, 2):
        raise ValueError("embedding_bag expects a dense 2-D weight and an input of 1 or 2 dimensions")
    if mode not in ("sum", "mean", "max"):
        raise ValueError("mode has to be one of sum, mean or max")
    if sparse and mode == "max":
        raise ValueError("max mode does not support sparse weights")
    if input.ndim == 2 and offsets is not None:
        raise ValueError("if input is 2D, then offsets has to be None, as each row is a bag")
    bags = [input]
    if per_sample_weights is not None:
        if per_sample_weights.shape != input.shape:
            raise ValueError(f"embedding_bag: per_sample_weights must have the input's shape, {input.shape}")
        if mode != "sum":
            raise NotImplementedError(f"embedding_bag: per_sample_weights needs mode='sum', not {mode!r}")
        bags.append(per_sample_weights)
    if input.ndim == 1:
        lengths = _bag_lengths(offsets, len(input), include_last_offset)
        bags = [x if lengths.total == len(x) else x[: lengths.total] for x in bags]
        bags = [wrap(layout.UNPACK(None, (lengths,), operand(x))) for x in bags]
    if max_norm is not None:
        _shrink_rows(weight.detach(), input, max_norm, norm_type)
    padding = _padding_row(padding_idx, weight)
    sparse = sparse and weight._takes_sparse_gradient()
    table = weight.detach() if sparse else _table(weight, input, None, scale_grad_by_freq)
    attrs = (mode, padding is not None)
    result = record(_BAG, attrs, (), table, bags[0], padding or 0, *bags[1:], site=call_site())
    return (
        result._track_lookup(weight, bags[0], padding, scale_grad_by_freq, mode, *bags[1:])
        if sparse
        else result
    )


def _one_hot(_: None, classes: Shape, x: Node) -> Node:
    shape, rank = (*x.shape, *classes), len(x.shape)
    result = layout.arrange(x, (*range(rank), None)).eq(iota(shape, rank)).cast(int64)
    bad = x.lt(0) | x.ge(layout.size(classes[0]))
    return checked(result, bad, x, RuntimeError, "one_hot: class {} is not among the {} classes", *classes)


_ONE_HOT = Op("one_hot", lambda _, classes, x: (int64, (*x.shape, *classes)), _one_hot, featured=True)


def one_hot(tensor: Tensor, num_classes: Any = -1) -> Tensor:
    """Without `num_classes` it reads the largest class, which runs the work that is pending for it."""
    check_tensor("one_hot", tensor)
    if tensor.dtype is not int64:
        raise RuntimeError(f"one_hot needs an index tensor of type int64, not {tensor.dtype}")
    if num_classes == -1 and tensor.numel():
        num_classes = int(tensor.max()) + 1
    if num_classes < 1:
        raise RuntimeError(
            "one_hot needs a positive number of classes, or non-negative ones to infer it from"
        )
    return record(_ONE_HOT, None, (operator.index(num_classes),), tensor, site=call_site())
