"""The primitives that move values without computing: index sources, layout changes, gather and put."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lissom.graph.node import Node, Op, Type, const
from lissom.shapes import algebra, sizes
from lissom.shapes.dtypes import dtype, int64
from lissom.shapes.sizes import Dim, Shape
from lissom.shapes.symint import surely_equal

Result = tuple[dtype, Shape]


def _indices(_: Any, shape: Shape) -> Result:
    sizes.check_shape("arange", shape)
    return int64, shape


SIZE = Op("size", lambda _, __: (int64, ()), cheap=True)
LENGTHS = Op("lengths", lambda _, ragged: (int64, (ragged[0].rows,)), cheap=True)
IOTA = Op("iota", _indices, cheap=True)  # the index along dimension `attrs`
POSITIONS = Op("positions", _indices, cheap=True)  # where each element lies in a packed tensor of this shape


def size(value: algebra.Int) -> Node:
    return const(value, int64) if type(value) is int else SIZE(None, (value,))


def iota(shape: Shape, dim: int) -> Node:
    return IOTA(dim, shape)


def length(value: Dim, rank: int) -> Node:
    """A size as a number that broadcasts against a tensor of `rank` dimensions: one a row if it is ragged."""
    if not sizes.is_ragged(value):
        return size(value)
    lengths = LENGTHS(None, (value.flat,))
    if value.outer:
        lengths = unpack(lengths, sizes.leading(value.outer))
    return arrange(lengths, (*range(value.depth), *[None] * (rank - value.depth)))


def expand_rule(_: None, shape: Shape, x: Type) -> Result:
    sizes.check_shape("expand", shape)
    if len(shape) < len(x.shape) or (x.ragged and len(shape) > len(x.shape)):
        raise RuntimeError(f"expand: shape {x.shape} cannot take the rank of {shape}")
    for dim in range(-len(x.shape), 0):
        old, new = x.shape[dim], shape[dim]
        fits = surely_equal(old, 1) or sizes.equal(old, new) or sizes.equal(old, 1)
        if not fits and sizes.common(old, new) is None:
            raise RuntimeError(
                f"expand: shape {x.shape} does not broadcast to {shape} at dimension {len(shape) + dim}: "
                f"{sizes.mismatch(old, new)}"
            )
    return x.dtype, shape


EXPAND = Op("expand", expand_rule, cheap=True)


def expand(x: Node, shape: Shape) -> Node:
    return x if sizes.same_shape(x.shape, shape) else EXPAND(None, shape, x)


def _arrange(order: tuple[int | None, ...], _: Shape, x: Type) -> Result:
    if x.ragged and order[0] != 0:
        raise RuntimeError(
            f"the batch of a ragged tensor of shape {x.shape} must stay dimension 0, as its lengths depend "
            "on it; use to_padded_tensor() or values() first"
        )
    if x.ragged and order[: (depth := sizes.batch_rank(x.shape))] != tuple(range(depth)):
        raise RuntimeError(
            f"the first {depth} dimensions of a nested ragged tensor of shape {x.shape} must stay in their "
            "places, as its lengths depend on them; use to_padded_tensor(), values() or flatten() first"
        )
    for dim, value in enumerate(x.shape):
        if dim not in order and not sizes.equal(value, 1):
            raise RuntimeError(f"cannot drop dimension {dim} of shape {x.shape}")
    return x.dtype, tuple([1 if dim is None else x.shape[dim] for dim in order])


# Permutes. `attrs` lists the source of each dimension; None adds one of size 1, and one left out has size 1.
ARRANGE = Op("arrange", _arrange, cheap=True)


def arrange(x: Node, order: Sequence[int | None]) -> Node:
    if x.op is ARRANGE:
        x, order = x.inputs[0], [None if dim is None else x.sig.attrs[dim] for dim in order]
    return x if list(order) == list(range(len(x.shape))) else ARRANGE(tuple(order), (), x)


def transpose(x: Node) -> Node:
    """Swaps the last two dimensions."""
    rank = len(x.shape)
    return arrange(x, (*range(rank - 2), rank - 1, rank - 2))


def dense_runs(shape: Shape) -> list[range]:
    """The runs of dimensions that a reshape may regroup: those between the batch and the ragged ones."""
    ragged = sizes.ragged_dims(shape)
    if not ragged:
        return [range(len(shape))]
    return [range(start + 1, stop) for start, stop in zip((0, *ragged), (*ragged, len(shape)), strict=True)]


def _reshape(free: int | None, shape: Shape, x: Type) -> Result:
    ragged = sizes.ragged_dims(shape)
    is_plain = ragged == x.ragged == (1,) and sizes.PLAIN.issuperset(map(type, shape + x.shape))
    if is_plain and shape[:2] == x.shape[:2] and math.prod(shape[2:]) == math.prod(x.shape[2:]):
        return x.dtype, shape  # splitting or merging heads, which each new batch does in every layer
    fits = len(ragged) == len(x.ragged) and (not ragged or sizes.equal(x.shape[0], shape[0]))
    fits = fits and all(sizes.equal(x.shape[a], shape[b]) for a, b in zip(x.ragged, ragged, strict=True))
    for old_run, new_run in zip(dense_runs(x.shape), dense_runs(shape), strict=False):
        old, new = x.shape[old_run.start : old_run.stop], shape[new_run.start : new_run.stop]
        if fits and any(isinstance(value, algebra.Poly) for value in old + new):
            # Tie the sizes run by run, so that splitting heads leaves the batch's index alone.
            was, now = (tuple(map(sizes.hint, part)) for part in (old, new))
            inferred = new_run.index(free) if free is not None and free in new_run else None
            for a, b in sizes.reshape_groups(was, now, inferred):
                fits = fits and sizes.equal(
                    algebra.product(old[i] for i in a), algebra.product(new[i] for i in b)
                )
        else:
            fits = fits and algebra.product(old) == algebra.product(new)
    if not fits and x.ragged:
        raise RuntimeError(
            f"shape {list(shape)} is invalid for a ragged input of shape {list(x.shape)}: keep the batch, "
            "and the ragged dimension as -1, or merge those two; only the other dimensions split and merge"
        )
    if not fits:
        raise RuntimeError(f"shape '{list(shape)}' is invalid for input of size {x.numel}")
    return x.dtype, shape


RESHAPE = Op("reshape", _reshape, cheap=True, featured=True)  # `attrs` is the dimension given as -1, if any


def reshape(x: Node, shape: Shape) -> Node:
    if x.op is RESHAPE:
        x = x.inputs[0]
    return x if sizes.same_shape(x.shape, shape) else RESHAPE(None, shape, x)


def _pack(_: None, __: Shape, x: Type) -> Result:
    if not x.ragged or x.ragged[-1] != len(x.ragged):
        raise RuntimeError(f"packing needs the ragged dimensions to follow the batch, unlike in {x.shape}")
    return x.dtype, (sizes.joint(x.shape).total, *x.shape[len(x.ragged) + 1 :])


def _unpack(_: None, ragged: Shape, x: Type) -> Result:
    shape = (ragged[0].rows, *ragged, *x.shape[1:])
    if len(ragged) == 1 and not ragged[0].outer:
        total = ragged[0].total
    else:
        sizes.check_shape("unpack", shape)
        total = sizes.joint(shape[: len(ragged) + 1]).total
    if x.ragged or not x.shape or not sizes.equal(x.shape[0], total):
        raise RuntimeError(f"values of shape {x.shape} do not fill rows of {total} elements in all")
    return x.dtype, shape


PACK = Op("pack", _pack, cheap=True)  # (batch, every ragged dimension, ...) to (total, ...)
UNPACK = Op("unpack", _unpack, cheap=True)  # `sizes` are the ragged sizes


def pack(x: Node) -> Node:
    return x.inputs[0] if x.op is UNPACK else PACK(None, (), x)


def unpack(x: Node, shape: Shape) -> Node:
    """Divides dimension 0 among the batch and the ragged dimensions of `shape`."""
    ragged = tuple([value for value in shape if sizes.is_ragged(value)])
    if x.op is PACK and x.inputs[0].shape[1 : len(x.inputs[0].type.ragged) + 1] == ragged:
        return x.inputs[0]
    return UNPACK(None, ragged, x)


def as_dense(x: Node) -> Node:
    """A ragged value's packed values, in storage order; a dense value as it is."""
    return pack(arrange(x, sizes.storage_order(x.shape))) if x.type.ragged else x


def from_dense(x: Node, shape: Shape) -> Node:
    """The value of this shape that `as_dense` would turn into `x`."""
    if not sizes.ragged_dims(shape):
        return x
    return arrange(unpack(x, shape), list(map(sizes.storage_order(shape).index, range(len(shape)))))


def _gather(_: Any, shape: Shape, x: Type, *indices: Type) -> Result:
    sizes.check_shape("gather", shape)
    return x.dtype, shape


GATHER = Op("gather", _gather)


def gather(
    x: Node, shape: Shape, indices: Sequence[Node], *, trusted: bool = False, once: bool = False
) -> Node:
    """`x[indices]`, with one int64 index a dimension, each broadcasting to `shape`.

    An index out of range gives zero, unless the caller vouches that there is none (`trusted`). `once` says
    that no element is read twice, so that computing `x` where it is read wastes nothing.
    """
    return GATHER((trusted, once), shape, x, *indices)


def gather_along(
    x: Node, dim: int, shape: Shape, index: Node, *, trusted: bool = False, once: bool = False
) -> Node:
    """A gather that moves dimension `dim` only."""
    indices = [index if other == dim else iota(shape, other) for other in range(len(shape))]
    return gather(x, shape, indices, trusted=trusted, once=once)


# The converse of gather: (base, values, *indices) gives `base` with `values` written at `indices`, all of
# which broadcast to `sizes`. A lone index holds packed positions, whatever the rank. `attrs` is
# (how, distinct). `how` is None to overwrite, or the primitive that combines old and new. With `distinct`,
# the places are in range and do not repeat; without, writes apply in order and those out of range are
# skipped. A `distinct` of "masked" skips those too, and promises that the others do not repeat.
PUT = Op("put", lambda _, __, base, *___: (base.dtype, base.shape))


def put(
    base: Node,
    shape: Shape,
    indices: Sequence[Node],
    values: Node,
    how: str | None = None,
    distinct: bool | str = False,
) -> Node:
    return PUT((how, distinct), shape, base, values, *indices)


def neutral(how: str, dtype: dtype) -> float:
    """The value that changes nothing when combined with another by add, mul, maximum or minimum."""
    if how in ("add", "mul"):
        return int(how == "mul")
    return dtype.lowest if how == "maximum" else dtype.highest
