"""Elementwise ops on sparse tensors: sums, products, and any op that turns zero into zero."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from lissom.graph.node import Op
from lissom.handles.diverting import OP_FORMS, NotDense
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.creation import zeros
from lissom.ops.joining import cat
from lissom.ops.promotion import Formula, result_type
from lissom.shapes import dtypes, sizes
from lissom.shapes.formats import COO
from lissom.sparse.building import in_layout
from lissom.sparse.pattern import Pattern, added, updated_shape
from lissom.sparse.tensor import SparseTensor, assemble, find, op_form, values_at

_LINEAR = ("neg", "conj_physical", "deg2rad", "rad2deg")  # they need no coalescing


@functools.lru_cache(256, typed=True)
def _keeps_zero(op: Formula, options: Any, dtype: dtypes.dtype, place: int, *numbers: Any) -> bool:
    return not op.of(*numbers[:place], zeros(1, dtype=dtype), *numbers[place:], options=options).item()


def _mapped(op: Formula, options: Any, *operands: Any) -> Tensor:
    """Any formula of one sparse tensor and numbers. Trying it on a zero tells if the result is sparse."""
    (place, *others) = (place for place, x in enumerate(operands) if isinstance(x, Tensor))
    x, before, after = operands[place], operands[:place], operands[place + 1 :]
    if others:
        raise NotDense(f"{op.name}() of several tensors")
    if not _keeps_zero(op, options, x.dtype, place, *before, *after):
        raise NotDense(f"{op.name}() turns zeros into other values, so it")
    x = x if op.name in _LINEAR else x.coalesce()
    return x._with(op.of(*before, x._entries, *after, options=options))


OP_FORMS[Formula] = _mapped


def _promotable(x: SparseTensor, other: Any) -> SparseTensor:
    """`x`, ready for linear work with `other`. Bools at one place count once, so they cannot wait."""
    return x.coalesce() if x.dtype is dtypes.bool_ and result_type(x, other) is not x.dtype else x


def _check_alike(name: str, a: SparseTensor, b: SparseTensor) -> None:
    if (a.shape, a.sparse_dim()) != (b.shape, b.sparse_dim()):
        raise RuntimeError(
            f"{name}: sparse tensors do not broadcast, but their shapes are {list(a.shape)} and "
            f"{list(b.shape)}, with {a.sparse_dim()} and {b.sparse_dim()} sparse dimensions"
        )


def _factors(name: str, x: SparseTensor, other: Any) -> Any:
    """What a number or a dense tensor holds for each of the entries."""
    if not isinstance(other, Tensor) or not other.ndim:
        return other
    if other.is_nested or sizes.broadcast(name, x._type.shape, other._type.shape) != x._type.shape:
        raise NotDense(f"{name}() with a dense operand of the larger shape {list(other.shape)}")
    return values_at(other.expand(x.shape), x._pattern)


@op_form("mul")
def _product(op: Formula, _: Any, a: Any, b: Any) -> Tensor:
    x, other = (a, b) if isinstance(a, SparseTensor) else (b, a)
    x = _promotable(x, other)
    if not isinstance(other, SparseTensor):
        return x._with(op.of(x._entries, _factors("mul", x, other)))
    _check_alike("mul", x, other)
    x = x.coalesce()
    if other.coalesce()._pattern is x._pattern:
        return x._with(x._entries * other.coalesce()._entries)
    factors, shared = find(other, x._pattern)
    return in_layout(assemble(x._pattern.where(shared), (x._entries * factors)[shared]), x.layout)


@op_form("true_divide")
def _quotient(op: Formula, _: Any, x: Any, divisor: Any) -> Tensor:
    if isinstance(divisor, SparseTensor):
        raise NotDense("the divisor of div()")
    x = _promotable(x, 1.0)
    return x._with(op.of(x._entries, _factors("div", x, divisor)))


_ADDED = Op(
    "add_sparse",
    updated_shape,
    lambda _, __, base, values, *coordinates: added(base, coordinates, values),
)


@op_form("add", "sub")
def _sum(op: Formula, _: Any, a: Any, b: Any, *alpha: Any) -> Tensor:
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        raise NotDense(f"{op.name}() of a number turns zeros into other values, so it")
    dtype = result_type(a, b)
    a, b = (_promotable(x, y) if isinstance(x, SparseTensor) else x for x, y in ((a, b), (b, a)))

    def term(x: Tensor) -> Tensor:
        """What the second operand adds."""
        if op.name == "add" and not alpha:
            return x.to(dtype)
        return op.of(zeros((), dtype=dtype, device=x.device), x.to(dtype), *alpha)

    if isinstance(a, SparseTensor) and isinstance(b, SparseTensor):
        _check_alike(op.name, a, b)
        if a._pattern is b._pattern:
            return a._with(op.of(a._entries, b._entries, *alpha))
        pairs = zip(a._pattern.coordinates, b._pattern.coordinates, strict=True)
        pattern = Pattern(a._pattern.sizes, tuple(map(cat, pairs)))
        result = assemble(pattern, cat([a._entries.to(dtype), term(b._entries)]))
        stays_coalesced = a.layout is COO and a._pattern.ordered and b._pattern.ordered
        return result.coalesce() if stays_coalesced else in_layout(result, a.layout)
    x, dense = (a, b) if isinstance(a, SparseTensor) else (b, a)
    if dense.is_nested or sizes.broadcast(op.name, a._type.shape, b._type.shape) != x._type.shape:
        return op.of(a.to_dense(), b.to_dense(), *alpha)  # the result is dense, and larger than either
    if (
        dense._cell and dense._cell.readers
    ):  # this may be an update in place, which they would turn into a copy
        dense._cell.release()
    base, values = (term(dense), x._entries) if x is a else (dense.to(dtype), term(x._entries))
    base = base if base.shape == x.shape else base.expand(x.shape)
    return record(_ADDED, None, (), base, values, *x._pattern.coordinates)


def _in_place(name: str) -> Callable[..., Tensor]:
    return lambda self, *args, **options: self._become(getattr(self, name)(*args, **options))


for _name, _method in list(vars(Tensor).items()):
    if callable(_method) and f"{_name}_" in vars(Tensor) and f"{_name}_" not in vars(SparseTensor):
        setattr(SparseTensor, f"{_name}_", _in_place(_name))
for _symbol in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(SparseTensor, f"__i{_symbol}__", _in_place(f"__{_symbol}__"))
