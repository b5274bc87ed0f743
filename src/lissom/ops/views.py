"""Views that regroup dimensions. A rule takes a `View` and plain arguments, and runs once for each."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from lissom.graph import layout, windows
from lissom.handles.tensor import Tensor, alias, wrap
from lissom.handles.view import View
from lissom.ops import levels
from lissom.ops.creation import parse_shape
from lissom.ops.names import through_steps
from lissom.ops.registry import also_named, method, numpy_names, public
from lissom.shapes import dtypes, sizes, strides
from lissom.shapes.memo import MEMO, remember
from lissom.shapes.sizes import Shape, wrap_dim
from lissom.shapes.symint import surely_equal


def viewed(x: Tensor, rule: Callable[..., View | None], *args: Any) -> Any:
    """The alias of `x` that `rule` gives, or None if the rule finds none."""
    key = (rule, x._view or x._type, args)
    view = MEMO.get(key) or remember(key, rule(x._view or View(x._type), *args))
    if x._names and view:
        alone = View(x._type, (), x.stride(), x.storage_offset())
        return alias(x, view)._named(through_steps(x._names, rule(alone, *args) or alone))
    return view and alias(x, view)


def also_in_place[F: Callable[..., Any]](fn: F) -> F:
    """Attaches `Tensor.<name>_`, which makes the tensor itself into the view."""

    def changing(self: Tensor, *args: Any, **keywords: Any) -> Tensor:
        self._check_changeable(changing.__name__)
        view = fn(self, *args, **keywords)
        if view._edge:
            self._track_becoming(view)
        self._adopt(view)
        self._storage().version += 1
        return self

    changing.__name__ = changing.__qualname__ = f"{fn.__name__}_"
    method(changing)
    return fn


def arranged(view: View, order: Sequence[int | None]) -> View:
    shape, steps = strides.padded(view.type.shape), []
    inner = 1
    for dim in reversed(order):  # a new dimension strides over the one after it
        steps.append(inner if dim is None else view.strides[dim])
        inner = inner if dim is None else shape[dim] * view.strides[dim]
    return view.then(layout.ARRANGE, tuple(order), (), tuple(steps[::-1]))


def _permute(view: View, dims: tuple[int, ...]) -> View:
    rank = len(view.type.shape)
    if len(dims) != rank:
        raise RuntimeError(f"permute: {len(dims)} dimensions given for a tensor of {rank}")
    order = [wrap_dim(dim, rank) for dim in dims]
    if len(set(order)) != rank:
        raise RuntimeError("permute(): duplicate dims are not allowed.")
    return arranged(view, order)


@public
@numpy_names
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """A view with the dimensions in another order."""
    return viewed(input, _permute, parse_shape(order if dims is None else (dims,)))


def _transpose(view: View, a: int, b: int) -> View:
    order = list(range(len(view.type.shape)))
    a, b = wrap_dim(a, len(order)), wrap_dim(b, len(order))
    return arranged(view, [b if dim == a else a if dim == b else dim for dim in order])


@also_in_place
@public
def transpose(input: Tensor, dim0: Any, dim1: Any) -> Tensor:
    """A view with two dimensions swapped."""
    if input._names:
        dim0, dim1 = input._existing(dim0), input._existing(dim1)
    return viewed(input, _transpose, operator.index(dim0), operator.index(dim1))


also_named("transpose", "swapdims", "swapaxes")


@also_in_place
@public
def t(input: Tensor) -> Tensor:
    """A view of a matrix, transposed."""
    if input.is_nested:
        raise RuntimeError("t(): the batch of a ragged tensor must stay dimension 0; use transpose() or mT")
    if input.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, but self is {input.ndim}D")
    return transpose(input, 0, -1)


def with_new_dim(view: View, dim: int) -> View:
    order: list[int | None] = list(range(len(view.type.shape)))
    order.insert(wrap_dim(dim, len(order) + 1), None)
    return arranged(view, order)


@also_in_place
@public
@numpy_names
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new dimension of size 1."""
    return viewed(input, with_new_dim, operator.index(dim))


def _squeeze(view: View, dims: tuple[int, ...] | None) -> View:
    shape = view.type.shape
    chosen = range(len(shape)) if dims is None else [wrap_dim(dim, len(shape)) for dim in dims]
    if len(set(chosen)) < len(chosen):
        raise RuntimeError(f"squeeze: a dim appears multiple times in the list of dims {list(chosen)}")
    kept = [
        dim
        for dim, size in enumerate(shape)
        if dim not in chosen or size != 1 or (dim == 0 and view.type.ragged)
    ]
    return arranged(view, kept)


@also_in_place
@public
@numpy_names
def squeeze(input: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    """A view without the given dimensions of size 1, or without any."""
    dims = dims if dim is None else (dim,)
    return viewed(input, _squeeze, parse_shape(dims) if dims else None)


def _expand(view: View, wanted: Shape) -> View:
    old, extra = view.type.shape, len(wanted) - len(view.type.shape)
    if extra < 0 or -1 in wanted[:extra]:
        raise RuntimeError(f"expand: {list(wanted)} must give a size for each dimension added to {list(old)}")
    shape = (
        *wanted[:extra],
        *(was if size == -1 else size for size, was in zip(wanted[extra:], old, strict=True)),
    )
    steps, padded = [0] * len(shape), strides.padded(shape)
    for dim in reversed(range(len(shape))):
        if dim >= extra:
            was = old[dim - extra]  # a traced size that happens to be 1 must not tie the trace to that
            steps[dim] = view.strides[dim - extra] if surely_equal(shape[dim], was) or was != 1 else 0
        elif surely_equal(shape[dim], 1) and old:
            steps[dim] = steps[dim + 1] * padded[dim + 1]
    return view.then(
        layout.EXPAND, None, shape, tuple(steps), exact=sizes.ragged_dims(shape) == view.type.ragged
    )


@method
def expand(self: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """A view that repeats dimensions of size 1 up to these sizes. A size of -1 stays as it is."""
    return viewed(self, _expand, parse_shape(sizes if size is None else (size,)))


@method
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    """`expand`, to the shape of another tensor."""
    return viewed(self, _expand, other._type.shape)


def _filled_in(shape: Shape, old: Shape) -> Shape:
    """`shape` with its -1 worked out. Among ragged sizes, a -1 stands for one that is missing."""
    if shape.count(-1) > 1 and not sizes.ragged_dims(old):
        raise RuntimeError("only one dimension can be inferred")
    if any(isinstance(size, int) and size < -1 for size in shape):
        raise RuntimeError(f"invalid shape dimension in {list(shape)}")
    result = list(shape)
    for ragged in [old[dim] for dim in sizes.ragged_dims(old)][len(sizes.ragged_dims(shape)) :]:
        if -1 in result[1:]:
            result[result.index(-1, 1)] = ragged
    if -1 in result:
        have, given = (
            math.prod(size for size in part if isinstance(size, int) and size != -1) for part in (old, result)
        )
        if sizes.ragged_dims(old) and result[0] != -1:  # an empty batch says nothing of the rest
            have, given = (
                math.prod(size for size in part[1:] if isinstance(size, int) and size != -1)
                for part in (old, result)
            )
        if not given and not have:
            raise RuntimeError(
                f"cannot reshape tensor of 0 elements into shape {list(shape)} because the unspecified "
                "dimension size -1 can be any value and is ambiguous"
            )
        if not given or have % given or result.count(-1) > 1:
            raise RuntimeError(f"shape '{list(shape)}' is invalid for input of shape {list(old)}")
        result[result.index(-1)] = have // given
    return tuple(result)


def _reshape(view: View, shape: Shape, always: bool, free: int | None = None) -> View | None:
    """None if it needs a copy. A ragged tensor has no strides to get wrong, so it can `always` be viewed.
    The size at `free`, like a -1, is known to follow from the others, even when some of them are 0 or 1."""
    old = view.type
    if old.ragged and not sizes.ragged_dims(shape) and -1 not in shape[1:]:
        rest = math.prod(size for size in old.shape[1:] if isinstance(size, int))
        inner = math.prod(shape[1:])
        in_order = old.ragged[-1] == len(old.ragged)
        if not shape or not (in_order or len(shape) == 1) or (rest and (not inner or rest % inner)):
            raise RuntimeError(
                f"shape {list(shape)} is invalid for a ragged input of shape {list(old.shape)}: keep the "
                "batch, and the ragged dimension as -1, or merge those two; only the other dimensions split "
                "and merge"
            )
        view = levels.packed(view) if in_order else levels.merged(view, 0, len(old.shape) - 1)
        if not (view.exact or always):
            return None
    elif (ragged := sizes.ragged_dims(shape)) and ragged[-1] == len(ragged) and not old.ragged:
        flat = _reshape(view, (sizes.joint(shape).total, *shape[len(ragged) + 1 :]), always)
        return flat and _reshape(levels.unpacked(flat, shape), shape, always)
    new = _filled_in(shape, view.type.shape)
    free = shape.index(-1) if -1 in shape else free
    if view.usual and (sizes.ragged_dims(new) == old.ragged == (1,) if old.ragged else not old.unsettled):
        return view.then(layout.RESHAPE, free, new, None)
    unknown = old.unsettled and view.usual  # comparing its sizes would compute them
    steps = (
        strides.dense_strides(new) if unknown else strides.view_strides(view.type.shape, view.strides, new)
    )
    result = view.then(
        layout.RESHAPE,
        free,
        new,
        strides.dense_strides(new) if steps is None else steps,
        exact=steps is not None,
    )
    return result if steps is not None or (always and old.ragged) else None


def _reshaped(x: Tensor, shape: Shape, free: int | None = None) -> Tensor:
    result = viewed(x, _reshape, shape, False, free)
    if result is None:
        result = wrap(x._read())
        result = wrap(viewed(result, _reshape, shape, True, free)._read())
    return result


@public
def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """The elements in another shape, as a view if the strides allow. One size may be -1."""
    return _reshaped(input, parse_shape(sizes if shape is None else (shape,)))


def retyped(view: View, to: dtypes.dtype) -> View:
    """The same bytes as another dtype. The last dimension grows or shrinks to fit."""
    shape, old, new = view.type.shape, view.type.dtype.itemsize, to.itemsize
    if old == new:
        return view if to is view.type.dtype else view.then(windows.RETYPE, to, (), view.strides)
    action = f"to view {view.type.dtype} as {to} (different element sizes)"
    if not shape or sizes.is_ragged(shape[-1]):
        raise RuntimeError(f"a tensor needs a last dimension that is not ragged {action}")
    if view.strides[-1] != 1:
        raise RuntimeError(f"self.stride(-1) must be 1 {action}, but got {view.strides[-1]}")
    counts = {"size(-1)": shape[-1], "storage_offset()": view.offset}
    counts |= {f"stride({dim})": stride for dim, stride in enumerate(view.strides[:-1])}
    for name, count in counts.items():
        if count * old % new:
            raise RuntimeError(f"self.{name} must be divisible by {new // old} {action}, but got {count}")
    steps = (*(stride * old // new for stride in view.strides[:-1]), 1)
    return view.then(windows.RETYPE, to, (), steps, view.offset * old // new - view.offset)


@method
def view(self: Tensor, *sizes: Any, size: Any = None, dtype: Any = None) -> Tensor:
    """A view of the elements in another shape, or of their bits as another dtype."""
    if dtype is not None or (sizes and type(sizes[0]) is dtypes.dtype):
        if len(sizes) + (dtype is not None) > 1 or not isinstance(dtype or sizes[0], dtypes.dtype):
            raise TypeError("view() takes either sizes or one lissom.dtype")
        if self._layout().flags:
            raise RuntimeError("view(dtype) is not supported for conjugate or negative views")
        result = viewed(self, retyped, dtype or sizes[0])
        result._base = result._origin = result._edge = None
        return result
    result = viewed(self, _reshape, parse_shape(sizes if size is None else (size,)), True)
    if result is None:
        raise RuntimeError(
            "view size is not compatible with input tensor's size and stride (at least one dimension spans "
            "across two contiguous subspaces). Use .reshape(...) instead."
        )
    return result


@method
def view_as(self: Tensor, other: Tensor) -> Tensor:
    """`view`, in the shape of another tensor."""
    return view(self, other._type.shape)


@method
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    """`reshape`, to the shape of another tensor."""
    return _reshaped(self, other._type.shape)


@public
@numpy_names
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the dimensions from `start_dim` to `end_dim`, as a view if the strides allow."""
    shape = input._type.shape
    start, stop = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape)) + 1
    if start >= stop:
        raise RuntimeError("flatten() has invalid args: start_dim cannot come after end_dim")
    if stop - start == 1 and shape:
        return input
    merged = shape[start:stop]
    if input._type.ragged and (not start or sizes.ragged_dims(merged)):
        in_order = not start and input._type.ragged[-1] == len(input._type.ragged) < stop
        if not in_order:
            return viewed(input, levels.merged, start, stop - 1)
    free = None if input._type.unsettled else start
    return _reshaped(input, (*shape[:start], sizes.numel(merged), *shape[stop:]), free)


@public
@numpy_names
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """A view with one dimension split into several."""
    return viewed(input, _unflatten, operator.index(dim), parse_shape((sizes,)))


def _unflatten(view: View, dim: int, parts: Shape) -> View | None:
    shape = view.type.shape
    dim = wrap_dim(dim, len(shape))
    if shape and parts and (sizes.is_ragged(shape[dim]) or sizes.ragged_dims(parts)):
        return levels.split(view, dim, parts)
    if not shape or not parts or (view.type.ragged and not dim):
        raise RuntimeError(f"unflatten: dimension {dim} of {list(shape)} cannot be split into {list(parts)}")
    return _reshape(view, (*shape[:dim], *_filled_in(parts, shape[dim : dim + 1]), *shape[dim + 1 :]), True)
