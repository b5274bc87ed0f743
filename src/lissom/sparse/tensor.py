"""`SparseTensor`: a pattern, and a dense tensor with the value of each entry.

Sparse ops compute on those values with the ordinary ops, so gradients and fusion come with them. On the tape
a sparse tensor stands between the values that it was assembled from and those that it gives out.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from lissom.autograd.modes import MODE
from lissom.autograd.tape import Accumulate, Edge
from lissom.autograd.tracking import edge_of
from lissom.graph.node import Op, type_of
from lissom.handles.diverting import FUNCTION_FORMS, OP_FORMS, NotDense
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops import FUNCTIONS
from lissom.shapes import dtypes, formats
from lissom.shapes.formats import COO, CSC, CSR
from lissom.shapes.symint import shown
from lissom.sparse.pattern import Pattern, entry_count, picked

PARTS = {
    COO: ("_indices", "_values"),
    CSR: ("crow_indices", "col_indices", "values"),
    CSC: ("ccol_indices", "row_indices", "values"),
}


class SparseTensor(Tensor):
    """A tensor that stores only some of its elements. The rest are zero, and entries at one place add up."""

    _node = None
    _pattern: Pattern
    _entries: Tensor  # (entries, *dense dimensions)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotDense

    _read = _storage = _layout = is_contiguous = _refuse

    def _hold(self, pattern: Pattern, values: Tensor, edge: Edge | None) -> SparseTensor:
        type = values._type
        self._pattern, self._entries = pattern, values.detach()
        self._type = type_of(type.dtype, (*pattern.sizes, *type.shape[1:]), type.device)
        self._edge = edge
        if edge:
            self._entries._edge = _Entries(edge, pattern)
        return self

    def _adopt(self, other: Tensor) -> None:
        if not isinstance(other, SparseTensor):
            raise RuntimeError("the data of a sparse tensor must be sparse too")
        self._hold(other._pattern, other._entries, self._edge)

    def _with(self, values: Tensor) -> SparseTensor:
        return assemble(self._pattern, values)

    def _parts(self) -> tuple[Tensor, ...]:
        """The dense tensors that it is made of."""
        return (*self._pattern.stored, self._entries)

    def _become(self, result: Tensor) -> SparseTensor:
        """Takes the result of an op in place. Aliases see it if the entries stay where they are."""
        if not isinstance(result, SparseTensor):
            raise NotDense("an op that gives a dense result in place")
        if not dtypes.can_cast(result.dtype, self.dtype):
            raise RuntimeError(
                f"result type {result.dtype} can't be cast to the desired output type {self.dtype}"
            )
        if MODE.enabled and isinstance(self._edge, Accumulate):
            raise RuntimeError("a leaf Variable that requires grad is being used in an in-place operation.")
        result = result.to(self.dtype)
        if result._edge:
            return self._hold(result._pattern, result._entries, result._edge)
        if result._pattern is not self._pattern:
            return self._hold(result._pattern, result._entries, self._edge)
        self._entries.detach().copy_(result._entries)
        return self

    layout = property(lambda self: self._pattern.layout)
    is_sparse = property(lambda self: self._pattern.layout is COO)
    is_sparse_csr = property(lambda self: self._pattern.layout is CSR)
    is_lazy = property(lambda self: any(part.is_lazy for part in self._parts()))

    @property
    def nbytes(self) -> int:
        if self.layout is not COO:  # as in PyTorch, that of the same tensor when dense
            return self._type.nbytes
        parts = " + ".join(f"{name}().nbytes" for name in PARTS[self.layout])
        raise RuntimeError(
            f"nbytes is not defined for a COO tensor. For the size of its indices and values, add up "
            f"{parts}; for that of the same tensor when dense, use numel() * element_size()"
        )

    @property
    def requires_grad(self) -> bool:
        return self._edge is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not self.is_leaf:
            if not wanted:
                raise RuntimeError(
                    "you can only change requires_grad flags of leaf variables. Use detach() instead."
                )
        elif wanted and self.dtype.category < 2:
            raise RuntimeError("only Tensors of floating point and complex dtype can require gradients")
        else:
            self._accumulate = self._accumulate or Accumulate(self)
            self._hold(self._pattern, self._entries, self._accumulate if wanted else None)

    def sparse_dim(self) -> int:
        return len(self._pattern.sizes)

    def dense_dim(self) -> int:
        return self.ndim - self.sparse_dim()

    def _nnz(self) -> int:
        """The number of entries. Like any size that depends on values, it is computed only when needed."""
        return shown(self._pattern.count)

    def _expect(self, name: str, layout: formats.layout, coalesced: bool = False) -> Pattern:
        if self.layout is not layout:
            raise RuntimeError(f"{name}() expected the layout {layout}, but got {self.layout}")
        if coalesced and not self._pattern.ordered:
            raise RuntimeError(f"Cannot get {name} on an uncoalesced tensor, please call .coalesce() first")
        return self._pattern

    def _indices(self) -> Tensor:
        """A copy of the indices as they are stored, a row for each sparse dimension."""
        return FUNCTIONS["stack"]([index.long() for index in self._expect("_indices", COO).coordinates])

    def _values(self) -> Tensor:
        """The values as they are stored, without their history."""
        return self._entries.detach()

    def indices(self) -> Tensor:
        self._expect("indices", COO, coalesced=True)
        return self._indices()

    def values(self) -> Tensor:
        """A view of the entries' values."""
        if self.layout is COO:
            self._expect("values", COO, coalesced=True)
        return self._entries[...]

    def _starts(self, name: str, layout: formats.layout) -> Tensor:
        pattern = self._expect(name, layout)
        assert pattern.lines
        return FUNCTIONS["tensor"](pattern.lines.offsets(), dtype=pattern.shown_dtype, device=self.device)

    def _within(self, name: str, layout: formats.layout) -> Tensor:
        pattern = self._expect(name, layout)
        return pattern.coordinates[layout is CSR].to(pattern.shown_dtype, copy=True)

    def crow_indices(self) -> Tensor:
        return self._starts("crow_indices", CSR)

    def col_indices(self) -> Tensor:
        return self._within("col_indices", CSR)

    def ccol_indices(self) -> Tensor:
        return self._starts("ccol_indices", CSC)

    def row_indices(self) -> Tensor:
        return self._within("row_indices", CSC)

    def is_coalesced(self) -> bool:
        return self._pattern.is_coalesced

    def coalesce(self) -> SparseTensor:
        """The same tensor with its entries sorted, and those at one place added up."""
        if self._pattern.is_coalesced:
            return self
        merging = self._pattern.coalescing
        return assemble(merging.pattern, merging.merged(self._entries))

    def detach(self, allow_metadata_change: bool = True) -> SparseTensor:
        return _new(SparseTensor)._hold(self._pattern, self._entries, None)

    def detach_(self) -> SparseTensor:
        return self._hold(self._pattern, self._entries, None)

    def clone(self, *, memory_format: Any = None) -> SparseTensor:
        return self._with(self._entries.clone())

    def to(self, *args: Any, **options: Any) -> SparseTensor:
        values = self._entries.to(*args, **options)
        if values is self._entries:
            return self
        if values.dtype.category < self.dtype.category and not self.is_coalesced():
            return self.coalesce().to(*args, **options)  # it is each place's sum that is rounded
        if self.dtype.category < values.dtype.category and self.dtype is dtypes.bool_:
            self = self.coalesce()
            values = self._entries.to(*args, **options)
        return assemble(self._pattern.to(values.device), values)

    def numpy(self, *, force: bool = False) -> NoReturn:
        raise TypeError(f"can't convert a {self.layout} tensor to numpy; call to_dense() or to_scipy() first")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        self.numpy()

    def _own_attributes(self) -> dict[str, Any]:
        known = {**Tensor.__annotations__, **SparseTensor.__annotations__}
        own = {name: value for name, value in vars(self).items() if name not in known}
        return {**own, "requires_grad": self.requires_grad}

    def __copy__(self) -> SparseTensor:
        result = _new(type(self))._hold(self._pattern, self._entries, None)
        result.__setstate__(self._own_attributes())
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> SparseTensor:
        result = memo[id(self)] = _new(type(self))._hold(self._pattern, self._values().clone(), None)
        result.__setstate__(copy.deepcopy(self._own_attributes(), memo))
        return result

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        parts = [getattr(self, name)().detach() for name in PARTS[self.layout]]
        arguments = (type(self), self.layout, parts, tuple(self.shape), self._pattern.ordered)
        return rebuild, arguments, self._own_attributes()


_new = object.__new__


def rebuild(kind: type, layout: formats.layout, parts: Sequence[Tensor], shape: Any, ordered: bool) -> Tensor:
    """The tensor that was pickled. Its indices are checked like any others."""
    options = {"is_coalesced": ordered} if layout is COO else {}
    result = FUNCTIONS[f"{layout.name}_tensor"](*parts, shape, **options)
    result.__class__ = kind
    return result


def assemble(pattern: Pattern, values: Tensor) -> SparseTensor:
    """The tensor with these entries. It shares their memory."""
    source = edge_of(values) if MODE.enabled else None
    if source and not isinstance(source, Accumulate):  # a later write would change the values' history
        values = values.clone()
    return _new(SparseTensor)._hold(pattern, values, source and _Assembly(source, pattern))


_PICKED = Op(
    "sparse_mask",
    lambda _, __, x, *coordinates: (x.dtype, (entry_count(*coordinates), *x.shape[len(coordinates) :])),
    lambda _, __, x, *coordinates: picked(x, coordinates),
)


def find(x: SparseTensor, pattern: Pattern) -> tuple[Tensor, Tensor]:
    """The values of `x` at each of the pattern's entries, and whether it has one there."""
    if x.sparse_dim() != len(pattern.sizes):
        raise RuntimeError(
            f"both tensors need the same sparse dimensions, not {x.sparse_dim()} and {len(pattern.sizes)}"
        )
    x, by_columns = x.coalesce(), x.layout is CSC
    have, wanted = x._pattern.keys(by_columns), pattern.keys(by_columns)
    first, stop = (FUNCTIONS["searchsorted"](have, wanted, right=right) for right in (False, True))
    padded = FUNCTIONS["cat"]([x._entries, x._entries.new_zeros((1, *x._entries.shape[1:]))])
    return record(_PICKED, None, (), padded, first.where(stop > first, x._nnz())), stop > first


def values_at(x: Tensor, pattern: Pattern) -> Tensor:
    """The elements of a dense or sparse tensor at each of the pattern's entries."""
    if not isinstance(x, SparseTensor):
        return record(_PICKED, None, (), x, *pattern.coordinates)
    return x._entries if x._pattern is pattern and pattern.is_coalesced else find(x, pattern)[0]


class _Assembly(Edge):
    """From values to their sparse tensor."""

    def __init__(self, source: Edge, pattern: Pattern) -> None:
        super().__init__()
        self.sources, self.pattern = (source,), pattern

    def name(self) -> str:
        return "SparseTensorBackward0"

    def backward(self, gradient: Tensor, wanted: Sequence[bool]) -> Sequence[Tensor]:
        return [values_at(gradient, self.pattern)]


class _Entries(_Assembly):
    """From a sparse tensor to its values."""

    def name(self) -> str:
        return "ValuesBackward0"

    def backward(self, gradient: Tensor, wanted: Sequence[bool]) -> Sequence[Tensor]:
        if self.pattern.is_coalesced:
            return [assemble(self.pattern, gradient)]
        # Entries at one place each got that place's whole gradient, so it is their mean, not their sum.
        merging = self.pattern.coalescing
        return [assemble(merging.pattern, merging.averaged(gradient))]


def sparse_form[F: Callable[..., Any]](fn: F) -> F:
    """Makes `fn` a method of sparse tensors, and what the function of its name does with one."""
    FUNCTION_FORMS[fn.__name__] = fn
    setattr(SparseTensor, fn.__name__, fn)
    return fn


def op_form[F: Callable[..., Any]](*names: str) -> Callable[[F], F]:
    """Makes `fn(op, attrs, *operands)` what the recorded ops of these names do with a sparse operand."""

    def register(fn: F) -> F:
        OP_FORMS.update(dict.fromkeys(names, fn))
        return fn

    return register


def check_sparse(name: str, x: Any) -> SparseTensor:
    if not isinstance(x, SparseTensor):
        given = f"one of layout {x.layout}" if isinstance(x, Tensor) else type(x).__name__
        raise (RuntimeError if isinstance(x, Tensor) else TypeError)(
            f"{name}() expected a sparse tensor, not {given}"
        )
    return x
