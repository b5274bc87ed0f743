"""Arrow's list arrays, which are values and offsets as ragged tensors are."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lissom.handles.reading import from_numpy, frozen
from lissom.handles.tensor import Tensor
from lissom.nested.packing import from_packed, to_packed
from lissom.ops.registry import method
from lissom.shapes import dtypes, sizes
from lissom.shapes.ragged import Ragged, Table, from_lengths
from lissom.shapes.sizes import Shape

_WIDER = {"uint16": "int32", "uint32": "int64", "uint64": "int64"}


class _Level(NamedTuple):
    """One dimension: how many lists it has, and their offsets from 0 or their fixed size."""

    lists: int
    bounds: Table | int

    def offsets(self) -> Table:
        return np.arange(self.lists + 1) * self.bounds if isinstance(self.bounds, int) else self.bounds


def _pyarrow() -> Any:
    try:
        import pyarrow
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("Arrow needs pyarrow: install Lissom with its [arrow] extra") from error
    return pyarrow


def from_arrow(array: Any) -> Tensor:
    """A tensor that borrows the values of an Arrow array, a Polars series or an Awkward array.

    Each level of lists is a ragged dimension, and innermost lists of a fixed size are regular ones. Values
    are copied only if they are booleans or in several chunks, or to widen uint16, uint32 or uint64 to a
    signed type. A write to the tensor leaves the array alone. A null is refused, with its position.
    """
    chunks = _chunks(array)
    first_rows = np.cumsum([0, *map(len, chunks)]).tolist()
    all_levels, all_values = zip(*map(_unnest, chunks, first_rows), strict=True)
    levels = [_joined(same) for same in zip(*all_levels, strict=True)]
    values = all_values[0] if len(chunks) == 1 else np.concatenate(all_values)
    regular: list[int] = []
    count = len(values)
    while levels and isinstance(levels[-1].bounds, int):
        count, size = levels.pop()
        regular.insert(0, int(size))
    values.flags.writeable = False  # so that a copy of our own is borrowed too
    result = from_numpy(values.reshape(count, *regular))
    ragged: list[Ragged] = []
    for level in levels:
        ragged.append(from_lengths(np.diff(level.offsets())).within(ragged[-1] if ragged else None))
    return from_packed(result, (first_rows[-1], *ragged, *regular)) if ragged else result


def _chunks(array: Any) -> list[Any]:
    pa = _pyarrow()
    if type(array).__module__ == "awkward.highlevel":  # which has no part in Arrow's protocol
        import awkward

        array = awkward.to_arrow(array, extensionarray=False)
    if hasattr(array, "__arrow_c_array__"):
        return [array if isinstance(array, pa.Array) else pa.array(array)]
    if not hasattr(array, "__arrow_c_stream__"):
        raise TypeError(f"from_arrow needs an Arrow array or column, not {type(array).__name__}")
    column = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array(array)
    return [chunk for chunk in column.chunks if len(chunk)] or [pa.nulls(0, column.type)]


def _unnest(array: Any, first_row: int) -> tuple[list[_Level], NDArray[Any]]:
    """The levels of lists, outermost first, and the numbers inside them."""
    pa, levels = _pyarrow(), list[_Level]()
    while True:
        kind = array.type
        array.validate()  # sizes only, which costs nothing
        if array.null_count:
            place = _position(levels, array.is_null().index(True).as_py(), first_row)
            raise ValueError(f"from_arrow: there is a null at {place}, in row {place[0]}; fill or drop nulls")
        if isinstance(kind, pa.FixedShapeTensorType) and math.prod(kind.shape):
            if kind.permutation and kind.permutation != sorted(kind.permutation):
                raise TypeError(f"from_arrow: permuted tensors are not supported: {kind}")
            levels += [_Level(len(array) * math.prod(kind.shape[:n]), d) for n, d in enumerate(kind.shape)]
            array = array.storage.flatten()
        elif isinstance(kind, pa.BaseExtensionType):
            array = array.storage
        elif pa.types.is_dictionary(kind):
            array = array.dictionary_decode()
        elif pa.types.is_fixed_size_list(kind):
            levels.append(_Level(len(array), kind.list_size))
            array = array.flatten()
        elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
            offsets = array.offsets.to_numpy().astype(np.int64) if len(array) else np.zeros(1, np.int64)
            levels.append(_Level(len(array), offsets - offsets[0]))
            array = array.values[offsets[0] : offsets[-1]]
        elif pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
            array.validate(full=True)
            levels.append(_Level(len(array), Ragged(array.sizes.to_numpy().astype(np.int64)).offsets()))
            array = array.flatten()
        else:
            return levels, _numbers(array)


def _numbers(array: Any) -> NDArray[Any]:
    pa, kind = _pyarrow(), array.type
    if pa.types.is_null(kind):  # of lists that are all empty
        return np.zeros(0, dtypes.get_default_dtype().numpy)
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        advice = "; pass one column or field" if pa.types.is_struct(kind) else ""
        raise TypeError(f"from_arrow: a tensor holds numbers, not {kind}{advice}")
    if str(kind) in _WIDER:
        array = array.cast(_WIDER[str(kind)])  # which refuses a number that does not fit
    return np.require(array.to_numpy(zero_copy_only=False), requirements="A")


def _position(levels: list[_Level], flat: int, first_row: int) -> list[int]:
    place: list[int] = []
    for level in reversed(levels):
        offsets = level.offsets()
        outer = int(np.searchsorted(offsets, flat, "right")) - 1
        place.insert(0, flat - int(offsets[outer]))
        flat = outer
    return [first_row + flat, *place]


def _joined(levels: tuple[_Level, ...]) -> _Level:
    lists, bounds = sum(level.lists for level in levels), levels[0].bounds
    if len(levels) > 1 and not isinstance(bounds, int):
        bounds = Ragged(np.concatenate([np.diff(level.offsets()) for level in levels])).offsets()
    return _Level(lists, bounds)


@method
def __arrow_c_array__(self: Tensor, requested_schema: Any = None) -> tuple[Any, Any]:
    """The rows as Arrow lists, for `pyarrow.array` and its like. Later writes do not reach them.

    A ragged dimension becomes a large list, and a regular one a list of a fixed size.
    """
    pa, x = _pyarrow(), self.detach()
    if not x.ndim:
        raise TypeError("an Arrow array needs a tensor of at least one dimension")
    if x.dtype is dtypes.bfloat16 or x.dtype.is_complex:
        raise TypeError(f"Arrow has no {x.dtype.name}; convert the tensor with float() or view_as_real()")
    shape = x._type.shape
    values = frozen(to_packed(x) if x.is_nested else x)
    if sizes.storage_order(shape) != tuple(range(len(shape))):
        values = values.reshape(len(values), math.prod(values.shape[1:]))[_storage_places(shape)]
    array = pa.array(np.ascontiguousarray(values).reshape(-1))
    for lists, bounds in reversed(_levels(shape)):
        if isinstance(bounds, int):
            array = pa.Array.from_buffers(pa.list_(array.type, bounds), lists, [None], children=[array])
        else:
            array = pa.LargeListArray.from_arrays(bounds, array)
    return array.__arrow_c_array__(requested_schema)


def _levels(shape: Shape) -> list[_Level]:
    levels: list[_Level] = []
    lists = int(shape[0])
    for size in shape[1:]:
        if isinstance(size, Ragged):
            lengths = size.lengths
            for level in levels[size.depth - 1 :]:  # the dimensions between, which it does not depend on
                lengths = lengths.repeat(np.diff(level.offsets()))
            levels.append(_Level(lists, Ragged(lengths).offsets()))
            lists = int(lengths.sum())
        else:
            levels.append(_Level(lists, int(size)))
            lists *= int(size)
    return levels


def _storage_places(shape: Shape) -> tuple[Table, Table]:
    """Where each element lies in the packed values, which have all regular dimensions innermost."""
    stored = iter(_levels((shape[0], *filter(sizes.is_ragged, shape))))
    packed, inner = np.arange(shape[0]), np.zeros(shape[0], np.int64)
    for level in _levels(shape):
        offsets = level.offsets()
        counts = np.diff(offsets)
        own = np.arange(offsets[-1]) - offsets[:-1].repeat(counts)
        packed, inner = packed.repeat(counts), inner.repeat(counts)
        if isinstance(level.bounds, int):
            inner = inner * level.bounds + own
        else:
            packed = next(stored).offsets()[packed] + own
    return packed, inner
