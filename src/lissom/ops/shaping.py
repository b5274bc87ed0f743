"""Views that pick windows out of a tensor, and views composed of the simpler ones."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any

from lissom.graph import windows
from lissom.handles.tensor import Size, Tensor, alias
from lissom.handles.view import View
from lissom.ops import indexing, splitting, views
from lissom.ops.creation import parse_shape
from lissom.ops.registry import also_named, check_tensor, method, numpy_names, public, utility
from lissom.ops.storage import bytes_needed
from lissom.ops.views import viewed
from lissom.shapes import sizes
from lissom.shapes.ragged import MOST, derive, maximum, minimum
from lissom.shapes.sizes import Shape, wrap_dim


def check_regular(name: str, shape: Shape, *dims: int) -> None:
    """Refuses the dimensions that ragged lengths depend on."""
    for dim in dims:
        if dim < sizes.batch_rank(shape):
            raise RuntimeError(
                f"{name}: the ragged lengths of shape {list(shape)} depend on dimension {dim}, so it cannot "
                "work along it; use to_padded_tensor() or values() first"
            )


@views.also_in_place
@public
def as_strided(input: Tensor, size: Any, stride: Any, storage_offset: int | None = None) -> Tensor:
    """Any strided view of the tensor's storage."""
    view, shape, steps = input._layout(), parse_shape((size,)), parse_shape((stride,))
    if input.is_nested or not view.exact:
        raise RuntimeError("as_strided: ragged rows have no strides; use values() or clone() first")
    offset = view.offset if storage_offset is None else operator.index(storage_offset)
    needed = bytes_needed("as_strided", shape, steps, offset, input.dtype)
    if needed > view.root.nbytes:
        raise RuntimeError(
            f"setStorage: sizes {list(shape)}, strides {list(steps)}, storage offset {offset}, and itemsize "
            f"{input.itemsize} requiring a storage size of {needed} are out of bounds for storage of size "
            f"{view.root.nbytes}"
        )
    return alias(input, view.restrided(shape, steps, offset))


def _diagonal_length(rows: Any, columns: Any, row: int, column: int) -> Any:
    return maximum(minimum(rows - row, columns - column), 0)


def _diagonal(view: View, offset: int, dim1: int, dim2: int) -> View:
    shape, steps = view.type.shape, view.strides
    a, b = wrap_dim(dim1, len(shape)), wrap_dim(dim2, len(shape))
    if a == b:
        raise RuntimeError(f"diagonal dimensions cannot be identical {dim1}, {dim2}")
    check_regular("diagonal", shape, a, b)
    row, column = min(max(-offset, 0), MOST), min(max(offset, 0), MOST)
    if sizes.ragged_dims((shape[a], shape[b])):
        count = derive(_diagonal_length, shape[a], shape[b], row, column)
    else:
        count = max(min(shape[a] - row, shape[b] - column), 0)
        row, column = (row, column) if count else (0, 0)
    kept = [step for dim, step in enumerate(steps) if dim not in (a, b)]
    shift = row * steps[a] + column * steps[b]
    return view.then(
        windows.DIAGONAL,
        (a, b),
        (count, row, column),
        (*kept, steps[a] + steps[b]),
        shift,
        not sizes.is_ragged(count),
    )


@public
@numpy_names
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of two dimensions, as the last dimension."""
    return viewed(input, _diagonal, *map(operator.index, (offset, dim1, dim2)))


def _window_count(length: Any, size: int, step: int) -> Any:
    return maximum((length - size) // step + 1, 0)


def _unfold(view: View, dim: int, size: int, step: int) -> View:
    shape, steps = view.type.shape, view.strides
    dim = wrap_dim(dim, len(shape))
    check_regular("unfold", shape, dim)
    room = shape[dim] if shape else 1
    ragged = sizes.is_ragged(room)  # a short row has no windows
    if not 0 <= size <= (MOST if ragged else room):
        raise RuntimeError(f"maximum size for tensor at dimension {dim} is {room} but size is {size}")
    if not 0 < step < 1 << 63:
        raise RuntimeError(f"step is {step} but must be > 0")
    if not shape:
        return indexing.sliced(views.with_new_dim(view, 0), 0, 0, size)
    count = derive(_window_count, room, size, step) if ragged else (room - size) // step + 1
    values = (count, size, *((step,) if step != 1 else ()))
    steps = (*steps[:dim], steps[dim] * step, *steps[dim + 1 :], steps[dim])
    return view.then(windows.UNFOLD, (dim, step >= size), values, steps, exact=not ragged)


@method
@numpy_names
def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows of `size` elements, `step` apart, along a new last dimension."""
    return viewed(self, _unfold, *map(operator.index, (dimension, size, step)))


def _movedim(view: View, source: tuple[int, ...], destination: tuple[int, ...]) -> View:
    rank = len(view.type.shape)
    if len(source) != len(destination):
        raise RuntimeError(
            f"movedim: Invalid source or destination dims: source ({list(source)} dims) should contain the "
            f"same number of dims as destination ({list(destination)} dims)"
        )
    old, new = ([wrap_dim(dim, rank) for dim in dims] for dims in (source, destination))
    for name, dims in (("source", old), ("destination", new)):
        if len(set(dims)) < len(dims):
            raise RuntimeError(f"movedim: repeated dim in `{name}` ({dims})")
    moved, rest = dict(zip(new, old, strict=True)), (dim for dim in range(rank) if dim not in old)
    return views.arranged(view, [moved[dim] if dim in moved else next(rest) for dim in range(rank)])


@public
@numpy_names
def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    """A view with dimensions moved to other places."""
    return viewed(input, _movedim, parse_shape((source,)), parse_shape((destination,)))


also_named("movedim", "moveaxis")


def _matrices_transposed(x: Tensor) -> Tensor:
    if x.ndim == 1:
        raise RuntimeError("mT and mH are only supported on matrices or batches of matrices. Got 1-D tensor.")
    return views.transpose(x, -2, -1) if x.ndim else x


@public
def adjoint(input: Tensor) -> Tensor:
    """A view of each matrix transposed and conjugated."""
    result = _matrices_transposed(input)
    return result.conj() if result.dtype.is_complex else result


def _hermitian(x: Tensor) -> Tensor:
    if x.is_nested:
        raise RuntimeError("tensor.H would move the batch of a ragged tensor; use mH")
    if x.ndim not in (0, 2):
        raise RuntimeError(f"tensor.H is only supported on matrices (2-D tensors). Got {x.ndim}-D tensor.")
    return adjoint(x)


def _reversed_dims(x: Tensor) -> Tensor:
    return views.permute(x, *range(x.ndim - 1, -1, -1))


for _name, _getter in {
    "T": _reversed_dims,
    "mT": _matrices_transposed,
    "H": _hermitian,
    "mH": adjoint,
}.items():
    setattr(Tensor, _name, property(_getter))


@public
def ravel(input: Tensor) -> Tensor:
    """The elements as one contiguous vector."""
    return views.flatten(input.contiguous()).view(-1 if input.numel() else 0)


def _at_least(rank: int) -> Callable[..., Any]:
    def widened(x: Tensor) -> Tensor:
        check_tensor(widen.__name__, x)
        while x.ndim < rank:
            x = views.unsqueeze(x, 2 if x.ndim == 2 else 0)
        return x

    def widen(*tensors: Any) -> Any:
        if len(tensors) == 1 and isinstance(tensors[0], Tensor):
            return widened(tensors[0])
        return tuple(map(widened, _listed(tensors)))

    widen.__name__ = widen.__qualname__ = f"atleast_{rank}d"
    return utility(widen)


def _listed(tensors: tuple[Any, ...]) -> Any:
    """Tensors given one by one, or as one sequence."""
    return tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (tuple, list)) else tensors


atleast_1d, atleast_2d, atleast_3d = map(_at_least, (1, 2, 3))


@public
def broadcast_to(input: Tensor, size: Any) -> Tensor:
    """A view that is expanded to this shape."""
    return views.expand(input, size)


@utility
def broadcast_shapes(*shapes: Any) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    result = sizes.broadcast("broadcast_shapes", (), *(parse_shape((shape,)) for shape in shapes))
    sizes.check_shape("broadcast_shapes", result)
    return Size(result)


@utility
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, expanded to their common shape."""
    check_tensor("broadcast_tensors", *tensors)
    shapes = [x._type.shape for x in tensors]
    shape = sizes.broadcast("broadcast_tensors", *shapes) if shapes else ()
    return tuple(x if x._type.shape == shape else views.expand(x, shape) for x in tensors)


@utility
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views that spread each vector over the grid of all of them."""
    axes = list(_listed(tensors))
    check_tensor("meshgrid", *axes)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'meshgrid: indexing must be one of "xy" or "ij", but received: {indexing}')
    if not axes or any(x.ndim > 1 + x.is_nested or sizes.batch_rank(x.shape) > 1 for x in axes):
        raise RuntimeError("meshgrid expects a non-empty list of 0D or 1D tensors, or of ragged 1D rows")
    if len({(x.dtype, x.device) for x in axes}) > 1:
        raise RuntimeError("meshgrid expects all tensors to have the same dtype and device")
    dims = list(range(len(axes)))
    if indexing == "xy":
        dims[:2] = dims[1::-1]
    if any(x.is_nested for x in axes):
        rows = [x if x.is_nested else x.view(1, x.numel()) for x in axes]
        places = [[None if other != dim else slice(None) for other in range(len(axes))] for dim in dims]
        return broadcast_tensors(*(x[(slice(None), *place)] for x, place in zip(rows, places, strict=True)))
    shape = [axes[dim].numel() for dim in dims]
    return tuple(
        x.view([x.numel() if other == dim else 1 for other in range(len(axes))]).expand(shape)
        for x, dim in zip(axes, dims, strict=True)
    )


def _section_start(lengths: Any, part: int, parts: int) -> Any:
    return lengths // parts * part + minimum(lengths % parts, part)


@public
@numpy_names
def tensor_split(
    input: Tensor, indices_or_sections: Any = None, dim: int = 0, *, sections: Any = None, indices: Any = None
) -> tuple[Tensor, ...]:
    """Views that divide a dimension into nearly equal parts, or at the given indices."""
    given = [cuts for cuts in (indices_or_sections, sections, indices) if cuts is not None]
    if len(given) != 1:
        raise TypeError("tensor_split() takes either a number of sections or the indices to split at")
    if not input.ndim:
        raise RuntimeError("tensor_split expected at least a 1-dimensional tensor, but got one with 0 dims")
    dim, cuts = wrap_dim(dim, input.ndim), given[0]
    if isinstance(cuts, Tensor):
        if cuts.dtype.name != "int64" or cuts.ndim > 1:
            raise RuntimeError(
                "tensor_split expected tensor_indices_or_sections to be a zero-dimensional or "
                f"one-dimensional tensor of dtype long, but got {cuts.ndim} dims of {cuts.dtype}"
            )
        cuts = cuts.tolist()
    if isinstance(cuts, (tuple, list)):
        cuts = parse_shape((cuts,))
    else:
        if operator.index(cuts) <= 0:
            raise RuntimeError(f"number of sections must be larger than 0, got {cuts}")
        if dim in input._type.ragged:
            return splitting.pieces(input, dim, _section_start, operator.index(cuts))
        cuts = [_section_start(int(input._type.shape[dim]), part, cuts) for part in range(1, cuts)]
    bounds = itertools.pairwise((0, *cuts, None))
    return tuple(viewed(input, indexing.sliced, dim, start, stop) for start, stop in bounds)
