"""View rules that add, merge and pick from the dimensions that ragged lengths depend on."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.graph import layout, regrouping
from lissom.graph.regrouping import dependents
from lissom.handles.view import View
from lissom.shapes import sizes, strides
from lissom.shapes.ragged import Ragged, Table, derive, product, spread
from lissom.shapes.sizes import Dim, Shape


def _in_order(view: View, order: Any) -> View:
    if list(order) == sorted(order):
        return view
    return view.then(layout.ARRANGE, tuple(order), (), tuple([view.strides[dim] for dim in order]))


def packed(view: View) -> View:
    """The batch and all ragged dimensions as one, followed by the regular ones."""
    view = _in_order(view, sizes.storage_order(view.type.shape))
    count, shape, steps = len(view.type.ragged), strides.padded(view.type.shape), view.strides
    even = all(steps[dim] == shape[dim + 1] * steps[dim + 1] for dim in range(count))
    return view.then(layout.PACK, None, (), steps[count:], exact=even)


def unpacked(view: View, shape: Shape) -> View:
    """The converse of `packed`. Of `shape`, only the ragged sizes and their places matter."""
    ragged: Shape = ()
    steps = view.strides
    for dim in reversed(sizes.ragged_dims(shape)):
        ragged, steps = (shape[dim], *ragged), (strides.padded_length(shape[dim]) * steps[0], *steps)
    view = view.then(layout.UNPACK, None, ragged, steps)
    if len(ragged) == 1 and shape[1] is ragged[0]:
        return view
    return _in_order(view, list(map(sizes.storage_order(shape).index, range(len(shape)))))


def _outer(shape: list[Dim], depth: int) -> Any:
    """What a size is nested in if it depends on this many dimensions of `shape`."""
    return shape[depth - 1] if depth > 1 else None


def divided_shape(shape: Shape, lead: Shape, dim: int = 0) -> Shape:
    """Dimension `dim` divided among `lead`: sizes that are each nested in the one before."""
    result = [*shape[:dim], *lead]
    for size in shape[dim + 1 :]:
        moves = sizes.is_ragged(size) and size.depth > dim
        result.append(size.within(result[len(lead) + size.depth - 2]) if moves else size)
    return tuple(result)


def divided(view: View, lead: Shape, dim: int = 0) -> View:
    return unpacked(packed(view) if view.type.ragged else view, divided_shape(view.type.shape, lead, dim))


def as_levels(shape: Shape) -> Shape:
    """The same lengths, with each dimension after the batch nested in the one before."""
    return as_deep_as(shape, range(len(shape)))


def as_deep_as(shape: Shape, depths: Sequence[int]) -> Shape:
    """The same lengths, with each size depending on as many dimensions as `depths` says."""
    result = list(shape)
    for dim, (size, depth) in enumerate(zip(shape, depths, strict=True)):
        if depth:
            outer = _outer(result, depth)
            rows = outer.total if outer else shape[0]
            flat = spread(size, outer) if sizes.is_ragged(size) else derive(np.full, rows, size)
            result[dim] = flat.within(outer)
    return tuple(result)


def _totals(counts: Table, lengths: Table) -> Table:
    """The sum of each run of `counts` lengths."""
    return np.diff(np.concatenate(([0], lengths.cumsum()))[counts.cumsum()], prepend=0)


def _all_of(chain: Shape) -> Dim:
    """The size that counts the innermost elements of sizes that are each nested in the one before."""
    if not sizes.is_ragged(chain[0]):
        return chain[-1].total
    inner_first = [size.flat for size in chain[::-1]]
    return functools.reduce(lambda inner, outer: derive(_totals, outer, inner), inner_first).within(
        chain[0].outer
    )


def _merged_levels(view: View, start: int, end: int) -> View:
    old = view.type.shape
    shape = [*old[:start], _all_of(old[start : end + 1])]
    for size in old[end + 1 :]:
        if sizes.is_ragged(size) and size.depth > start:
            flat = spread(size, old[end]) if size.depth <= end else size
            size = flat.within(_outer(shape, max(size.depth - end, 1) + start))
        shape.append(size)
    return unpacked(packed(view), tuple(shape)) if sizes.ragged_dims(shape) else packed(view)


def merged_size(shape: Shape) -> Dim:
    """How many elements these dimensions hold in each row."""
    return functools.reduce(functools.partial(derive, product), shape)


def merged(view: View, start: int, end: int) -> View:
    """Dimensions `start` to `end` of a ragged tensor as one."""
    if start == end:
        return view
    shape, rank = view.type.shape, sizes.batch_rank(view.type.shape)
    chained = max(start, 1)  # the dimensions before this one are levels, each with a length for the last's
    while chained <= end and sizes.is_ragged(shape[chained]) and shape[chained].depth == chained:
        chained += 1
    if chained > end:
        return _merged_levels(view, start, end)
    if start >= rank:
        new = (merged_size(shape[start : end + 1]),)
    elif start == 0 and rank == 1 and not sizes.ragged_dims(shape[: end + 1]):
        each = sizes.numel(shape[1 : end + 1])
        new = (shape[0] * each, *[derive(np.repeat, shape[dim], each) for dim in view.type.ragged])
    else:  # within the innermost rows first
        view = merged(view, rank, end)
        size = view.type.shape[rank]
        if not (sizes.is_ragged(size) and size.depth == rank):
            new = as_levels(view.type.shape[: rank + 1])[rank:]
            view = view.then(regrouping.REGROUP, (rank, rank + 1), new, view.strides, exact=False)
        return merged(view, start, rank)
    steps = view.strides[:start] + view.strides[end:]
    return view.then(regrouping.REGROUP, (start, end + 1), new, steps, exact=False)


def _shared_out(lengths: Table, each: int) -> Table:
    if (uneven := lengths % each != 0).any():
        row = uneven.argmax()
        raise RuntimeError(f"unflatten: row {row} has length {lengths[row]}, which is no multiple of {each}")
    return lengths // each


def split(view: View, dim: int, parts: Shape) -> View:
    """The converse of `merged`, where the dimension or one of its `parts` is ragged."""
    shape, rank = view.type.shape, sizes.batch_rank(view.type.shape)
    if len(parts) == 1 and parts[0] in (-1, shape[dim]):
        return view
    chained = len(parts) > 1 and sizes.depths((*shape[:dim], *parts)) == tuple(range(dim + len(parts)))
    if chained:
        parts = (parts[1].rows, *parts[1:]) if parts[0] == -1 else parts
    elif dim < rank or not rank or any(not sizes.is_ragged(size) and size < -1 for size in parts):
        raise RuntimeError(f"unflatten: dimension {dim} of {list(shape)} cannot be split into {list(parts)}")
    elif -1 in parts:
        others = [size for size in parts if size != -1]
        if len(others) < len(parts) - 1 or sizes.ragged_dims(others) or 0 in others:
            raise RuntimeError(f"unflatten: the size given as -1 in {list(parts)} is ambiguous")
        parts = tuple(
            [derive(_shared_out, shape[dim], math.prod(others)) if size == -1 else size for size in parts]
        )
    sizes.check_shape("unflatten", (*shape[:dim], *parts))
    whole = _all_of(parts) if chained else merged_size(parts)
    if whole != shape[dim]:
        raise RuntimeError(
            f"unflatten: {list(parts)} cannot replace dimension {dim}: {sizes.mismatch(whole, shape[dim])}"
        )
    if chained:
        return divided(view, parts, dim)
    steps = (*view.strides[:dim], *[view.strides[dim]] * len(parts), *view.strides[dim + 1 :])
    return view.then(regrouping.REGROUP, (dim, dim + 1), parts, steps, exact=False)


def _at(lengths: Table, places: Table) -> Table:
    return lengths[places]


def counted(starts: Any, counts: Table, step: int = 1) -> Table:
    """`counts[i]` numbers from `starts[i]` on, for each `i`."""
    before = counts.cumsum() - counts
    return np.arange(0, counts.sum() * step, step) + np.repeat(starts - before * step, counts)


def _contents(lengths: Table, places: Table) -> Table:
    """The packed positions of the elements of the rows at `places`."""
    return counted((lengths.cumsum() - lengths)[places], lengths[places])


def _among_all(lengths: Table, counts: Any, indices: Table) -> Table:
    """The packed positions of `counts` indices into each row."""
    return np.repeat(lengths.cumsum() - lengths, counts) + indices


def _first(lengths: Table) -> int:
    return int(lengths[0])


def picked(view: View, dim: int, indices: Ragged, count: Dim | None, distinct: bool) -> View:
    """The rows at `indices`, which are in range, along a dimension that lengths depend on. `count` is how
    many each row above has. With None it has one, and the dimension is dropped."""
    old, kept = view.type.shape, count is not None
    shape = [*old[:dim], *[count] * kept]
    places = [derive(_among_all, old[dim].flat, count.flat if kept else 1, indices) if dim else indices]  # type: ignore[union-attr]
    for size in old[dim + 1 : sizes.batch_rank(old)]:
        places.append(derive(_contents, size.flat, places[-1]))
    for size in old[dim + 1 :]:
        if sizes.is_ragged(size) and size.depth > dim:
            flat, depth = derive(_at, size.flat, places[size.depth - dim - 1]), size.depth - (not kept)
            size = flat.within(_outer(shape, depth)) if depth else derive(_first, flat)
        shape.append(size)
    table = indices.within(_outer(shape, dim + kept)) if dim or kept else derive(_first, indices)
    later = [shape[other - (not kept)] for other in dependents(old, dim)]
    steps = view.strides if kept else view.strides[:dim] + view.strides[dim + 1 :]
    return view.then(regrouping.PICK, (dim, distinct), (table, *[count] * kept, *later), steps, exact=False)
