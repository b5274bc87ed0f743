"""Writing by tensors of indices. Writes apply in the order of the indices, so results are reproducible."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lissom.graph import windows
from lissom.graph.lookups import WRITE_AT, Lookup, Update
from lissom.graph.node import Node, signature
from lissom.handles.recording import operand, wrap_like
from lissom.handles.tensor import Tensor
from lissom.handles.writes import check_no_overlap, commit, write
from lissom.ops.gathering import at_least_vector, check_covers, check_index, holds_nothing, spread_index
from lissom.ops.registry import check_tensor, method, numpy_names, public
from lissom.ops.rowwise import batch_rank
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.sizes import wrap_dim


class Change(NamedTuple):
    """What an op does to a tensor of at least one dimension. `mean` divides by the number of terms."""

    update: Update
    values: Any
    indices: Sequence[Tensor]
    mean: bool = False

    def node(self, base: Node, *positions: Node) -> Node:
        inputs = (base, operand(self.values), *positions, *map(operand, self.indices))
        update = self.update._replace(through=True) if positions else self.update
        return Node(signature(WRITE_AT, update, (), *[node.type for node in inputs]), inputs, call_site())

    def of(self, x: Tensor) -> Tensor:
        """A changed copy of `x`."""
        result = wrap_like(self.node(operand(x)), (x,))
        if not self.mean:
            return result
        terms = Change(self.update, 1, self.indices).of(x.new_ones(x.shape, dtype=dtypes.int64))
        return result // terms.to(x.dtype) if x.dtype.is_integer else result / terms

    def apply(self, x: Tensor) -> None:
        """Changes `x` itself, touching only the elements that are written."""
        view, cell = x._view, x._storage()
        retyped = view and (view.flags or any(step.op is windows.RETYPE for step in view.steps))
        tracked = x.requires_grad or (isinstance(self.values, Tensor) and self.values.requires_grad)
        if self.mean or retyped or tracked or cell.is_shared():
            write(x, self.of(x))
        else:
            if cell.readers:
                cell.release()
            cell.node = self.node(cell.node, *([view.positions()] if view and view.steps else []))
            commit(cell)


class RowChange(NamedTuple):
    """A `Change` of whole rows of a ragged tensor, which subscripts know how to reach."""

    dim: int
    rows: Tensor
    values: Any
    adds: bool = False

    def of(self, x: Tensor) -> Tensor:
        result = x.clone()
        self.apply(result)
        return result

    def apply(self, x: Tensor) -> None:
        if self.adds:
            x.index_put_((self.rows,), self.values, accumulate=True)
        else:
            x[(*[slice(None)] * self.dim, self.rows)] = self.values


def both_forms(describe: Callable[..., Change | RowChange | None]) -> Callable[..., Tensor]:
    """Makes an op, and its in-place method, from a function that says what to change."""
    name = describe.__name__

    @functools.wraps(describe)
    def copying(input: Tensor, *args: Any, **keywords: Any) -> Tensor:
        check_tensor(name, input)
        change = describe(input, *args, **keywords)
        if change is None:
            return input.clone()
        return change.of(input) if input._type.shape else change.of(input.unsqueeze(0)).squeeze(0).clone()

    def updating(self: Tensor, *args: Any, **keywords: Any) -> Tensor:
        change = describe(self, *args, **keywords)
        if change:
            if isinstance(change.values, Tensor):
                check_no_overlap(self)
            change.apply(at_least_vector(self))
        return self

    updating.__name__ = updating.__qualname__ = f"{name}_"
    updating.__doc__ = f"`{name}`, in place."
    method(numpy_names(updating))
    return public(numpy_names(copying))


def check_same_dtype(name: str, input: Tensor, source: Tensor) -> None:
    check_tensor(name, source)
    if source.dtype is not input.dtype:
        raise RuntimeError(
            f"{name}(): expected self and source to have the same dtype, but got "
            f"{input.dtype} and {source.dtype}"
        )


def _number(name: str, value: Any, dtype: dtypes.dtype) -> Any:
    """A fill value, which must fit in `dtype`."""
    if isinstance(value, Tensor):
        if value.ndim:
            raise RuntimeError(f"{name}() takes a 0-dimensional value tensor, not one of {value.ndim}")
        return value
    if isinstance(value, complex) and not dtype.is_complex:
        raise RuntimeError(f"{name}(): a complex value cannot be converted to type {dtype}")
    if dtype.is_integer and not min(dtype.lowest, -dtype.highest) <= value <= dtype.highest:
        raise RuntimeError(f"value cannot be converted to type {dtype} without overflow")
    return value


_REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "maximum", "amin": "minimum"}


def _reduction(name: str, reduce: str, dtype: dtypes.dtype) -> str:
    how = _REDUCTIONS.get({"max": "amax", "min": "amin"}.get(reduce, reduce))
    if how is None:
        raise RuntimeError(f"{name}(): reduce must be one of {', '.join(_REDUCTIONS)}, not {reduce!r}")
    if (dtype.is_complex and how not in ("add", "mul")) or (dtype is dtypes.bool_ and reduce == "mean"):
        raise NotImplementedError(f"{name}(): {reduce} is not implemented for {dtype}")
    return how


def _scatter(
    name: str, input: Tensor, dim: int, index: Tensor, src: Any, how: str | None, fresh: bool = False
) -> Change | None:
    check_tensor(name, index)
    dim = wrap_dim(dim, input.ndim)
    if isinstance(src, Tensor):
        check_same_dtype(name, input, src)
    # An empty index changes nothing, but the result must still lead back to a source that wants a gradient.
    if holds_nothing(index) and not (
        getattr(src, "requires_grad", False) and src.ndim == index.ndim == input.ndim
    ):
        return None
    check_index(name, index)
    index = at_least_vector(index)
    check_covers(name, "self", at_least_vector(input), index, dim)
    if isinstance(src, Tensor):
        src = at_least_vector(src)
        check_covers(name, "src", src, index)
    else:
        src = _number(name, src, input.dtype)
    return Change(Update(Lookup(name, (dim,), False, True, RuntimeError), how, fresh), src, [index])


@both_forms
def scatter(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None
) -> Change | None:
    """`result[index[i][j]][j] = src[i][j]` for `dim=0`, and likewise for others. The last write wins."""
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError("scatter(): reduce argument must be either add or multiply.")
    if (src is None) == (value is None):
        raise TypeError("scatter() takes either a tensor `src` or a number `value`")
    how = "mul" if reduce == "multiply" else reduce
    return _scatter("scatter", input, dim, index, value if src is None else src, how)


@both_forms
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Change | None:
    """`scatter`, adding to what is there."""
    check_tensor("scatter_add", src)
    return _scatter("scatter_add", input, dim, index, src, "add")


@both_forms
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Change | None:
    """`scatter`, combining the values that meet by "sum", "prod", "mean", "amax" or "amin"."""
    check_tensor("scatter_reduce", src)
    how = _reduction("scatter_reduce", reduce, input.dtype)
    change = _scatter("scatter_reduce", input, dim, index, src, how, not include_self)
    return change and change._replace(mean=reduce == "mean")


def _slices(name: str, input: Tensor, dim: int, index: Tensor, wraps: bool = False) -> tuple[Lookup, Tensor]:
    dim = wrap_dim(dim, input.ndim)
    if index.is_nested and dim:
        return Lookup(name, (dim,), wraps, True), spread_index(name, input, dim, index)
    if index.ndim > 1 and not index.is_nested:
        error = RuntimeError if name == "index_fill" else IndexError
        raise error(f"{name}(): Index is supposed to be a vector, but it has {index.ndim} dimensions")
    return Lookup(name, (dim,), wraps), at_least_vector(index)


def _from_source(
    name: str, input: Tensor, dim: int, index: Tensor, source: Tensor, how: str | None, fresh: bool = False
) -> Any:
    check_index(name, index, wide=how is None)
    check_same_dtype(name, input, source)
    lookup, index = _slices(name, input, dim, index)
    if lookup.dims[0] < batch_rank(input) and (how is None or (name, *lookup.dims) == ("index_add", 0)):
        if source.ndim != input.ndim or source.shape[dim] != len(index):
            raise RuntimeError(
                f"{name}(): {len(index)} indices need as many rows, not shape {list(source.shape)}"
            )
        return RowChange(lookup.dims[0], index, source, how is not None)
    wanted = lookup.shape(at_least_vector(input)._type.shape, [index._type])
    given, (dim,) = at_least_vector(source)._type.shape, lookup.dims
    if not sizes.same_shape(given, wanted) and given != wanted:
        counts_differ = len(given) != len(wanted) or given[dim] != wanted[dim]
        raise (IndexError if counts_differ and how is None else RuntimeError)(
            f"{name}(): for self of shape {list(input.shape)} and {len(index)} indices into dimension {dim}, "
            f"the source must have shape {list(wanted)}, not {list(source.shape)}"
        )
    return Change(Update(lookup, how, fresh), source, [index])


@both_forms
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Change:
    """Adds the slices of `alpha * source` along `dim` to those that `index` names."""
    change = _from_source("index_add", input, dim, index, source, "add")
    if alpha == 1:
        return change
    return change._replace(values=source * (alpha if input.dtype.category > 1 else int(alpha)))


@both_forms
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Change:
    """`index_add`, combining by "prod", "mean", "amax" or "amin"."""
    how = _reduction("index_reduce", reduce, input.dtype)
    change = _from_source("index_reduce", input, dim, index, source, how, not include_self)
    return change._replace(mean=reduce == "mean")


@both_forms
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Change:
    """Puts the slices of `source` along `dim` where `index` says."""
    return _from_source("index_copy", input, dim, index, source, None)


@both_forms
def index_fill(input: Tensor, dim: int, index: Tensor, value: Any) -> Change | RowChange:
    """Fills the slices along `dim` that `index` names."""
    check_index("index_fill", index, IndexError, wide=True)
    lookup, index = _slices("index_fill", input, dim, index, True)
    value = _number("index_fill", value, input.dtype)
    if lookup.dims[0] < batch_rank(input):
        return RowChange(lookup.dims[0], index, value)
    return Change(Update(lookup), value, [index])
