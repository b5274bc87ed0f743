"""Matrix products with a sparse operand.

A CSR matrix is a ragged tensor with column indices, so its product is a ragged sum of gathered rows. In the
other layouts each entry adds its share to the result, which needs no sorting.
"""

from __future__ import annotations

from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import reduce
from lissom.handles.diverting import NotDense
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops import FUNCTIONS
from lissom.ops.products import check_same_dtype
from lissom.ops.registry import check_tensor
from lissom.shapes import sizes
from lissom.shapes.formats import CSR
from lissom.shapes.sizes import Shape
from lissom.sparse.pattern import Pattern, entry_count, matches, picked, summed
from lissom.sparse.tensor import SparseTensor, assemble, check_sparse, op_form


def _product_shape(width: int | None, given: Shape, dense: Type, values: Type, *indices: Type) -> Result:
    (rows, inner), count = given, entry_count(values, *indices)
    if sizes.is_ragged(rows) and not sizes.equal(count, rows.total):
        raise RuntimeError(f"{count} entries do not fill rows of {rows.total} in all")
    check_same_dtype("matmul", values, dense)
    if dense.ragged or not dense.shape or not sizes.equal(inner, dense.shape[0]):
        raise RuntimeError(
            f"matmul: a sparse matrix with {inner} columns cannot be multiplied by shape {list(dense.shape)}"
        )
    if width:
        sizes.equal(dense.shape[1], width)  # builds it in
    return dense.dtype, (rows.rows if sizes.is_ragged(rows) else rows, *dense.shape[1:])


def _terms(dense: Node, values: Node, columns: Node) -> Node:
    real, rank = dense.dtype.compute, len(values.shape)
    factors = layout.arrange(values, (*range(rank), *[None] * (len(dense.shape) - 1)))
    return factors.cast(real) * picked(dense, [columns]).cast(real)


def _gathered(_: Any, given: Shape, dense: Node, *entries: Node) -> Node:
    values, columns = (layout.UNPACK(None, given[:1], part) for part in entries)
    return reduce("add", _terms(dense, values, columns), (1,)).cast(dense.dtype)


def _scattered(_: Any, given: Shape, dense: Node, values: Node, rows: Node, columns: Node) -> Node:
    return summed(given[:1], [rows], _terms(dense, values, columns)).cast(dense.dtype)


# So little is done for each entry at these widths that each is worth a kernel of its own.
_NARROW = (1, 2, 4, 8, 16, 32)

# `attrs` is such a width or None. `sizes` is (the matrix's rows, as a ragged size if they are compressed;
# its columns).
_GATHERED = Op("sparse_mm", _product_shape, _gathered)
_SCATTERED = Op("sparse_mm", _product_shape, _scattered)


def _matrix(x: SparseTensor) -> SparseTensor:
    if not len(x._type.shape) == len(x._pattern.sizes) == 2:
        raise NotDense(f"matmul() of shape {list(x.shape)} with {x.sparse_dim()} sparse dimensions, not two,")
    return x


def _times_dense(pattern: Pattern, values: Tensor, dense: Tensor, width: int | None = None) -> Tensor:
    """The sum runs over the dense operand's first dimension."""
    if pattern.layout is CSR:
        return record(
            _GATHERED, width, (pattern.lines, pattern.sizes[1]), dense, values, pattern.coordinates[1]
        )
    return record(_SCATTERED, width, pattern.sizes, dense, values, *pattern.coordinates)


def _times_sparse(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """Pairs each entry of `a` with those in the row of `b` that its column names."""
    if a.shape[1] != b.shape[0]:
        raise RuntimeError(f"matmul: shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    check_same_dtype("matmul", a._type, b._type)
    (rows, inner), (same, columns) = a._pattern.coordinates, b._pattern.coordinates
    left, right = matches(inner, same)
    pattern = Pattern((a.shape[0], b.shape[1]), (rows[left], columns[right]))
    merging = pattern.merging(a.layout)
    return assemble(merging.pattern, merging.merged(a._entries[left] * b._entries[right]))


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, of which one or both are sparse matrices."""
    if not isinstance(a, SparseTensor):
        assert isinstance(b, SparseTensor)
        if a.is_nested:
            raise NotDense("matmul() with a ragged tensor")
        result = _times_dense(_matrix(b)._pattern.transposed, b._entries, a.movedim(-1, 0))
        return result.movedim(0, -1).contiguous()
    if isinstance(b, SparseTensor):
        return _times_sparse(_matrix(a), _matrix(b))
    shape = b._type.shape
    if len(shape) <= 2:
        narrow = len(shape) == 2 and type(shape[1]) is int and shape[1] in _NARROW
        return _times_dense(_matrix(a)._pattern, a._entries, b, shape[1] if narrow else None)
    return _times_dense(_matrix(a)._pattern, a._entries, b.movedim(-2, 0)).movedim(0, -2).contiguous()


# Spelled out, as reaching it by way of a refusal would cost as much as a small product does.
SparseTensor.__matmul__ = lambda a, b: product(a, b) if isinstance(b, Tensor) else NotImplemented
op_form("matmul")(lambda _, __, a, b: product(a, b))


@op_form("linear")
def _linear(_: Op, __: Any, x: Tensor, weight: Tensor, *bias: Tensor) -> Tensor:
    result = product(x, weight.t())
    return result + bias[0] if bias else result


@op_form("addmm")
def _added(_: Op, __: Any, x: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    result = a @ b if alpha == 1 else a @ b * alpha
    check_same_dtype("addmm", x._type, result._type)
    if sizes.broadcast("addmm", x._type.shape, result._type.shape) != result._type.shape:
        raise RuntimeError(f"addmm: shape {list(x.shape)} does not broadcast to {list(result.shape)}")
    return result.add(x, alpha=beta) if beta else result


def mm(mat1: Tensor, mat2: Tensor, reduce: str = "sum") -> Tensor:
    """The product of two matrices, which is sparse if both are.

    With a sparse `mat1` and a dense `mat2`, `reduce` may be "mean", "amax" or "amin", which replaces the sum
    over each row's entries. An empty row gives zero.
    """
    check_tensor("sparse.mm", mat1, mat2)
    if reduce == "sum":
        return mat1.mm(mat2)
    how = {"mean": "mean", "amax": "amax", "max": "amax", "amin": "amin", "min": "amin"}.get(reduce)
    if how is None:
        raise RuntimeError(f"sparse.mm: reduce must be sum, mean, amax or amin, not {reduce!r}")
    x = _matrix(check_sparse("sparse.mm", mat1)).coalesce()
    result, (rows, columns) = x.detach().mm(mat2.detach()), x._pattern.coordinates  # for its checks and shape
    terms = x._entries[:, None] * mat2[columns]
    return result.new_zeros(result.shape).index_reduce(0, rows, terms, how, include_self=False)


def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * mat + alpha * (mat1 @ mat2)`."""
    check_tensor("sparse.addmm", mat)
    return mat.addmm(mat1, mat2, beta=beta, alpha=alpha)


def _sampled(_: None, __: Shape, a: Node, b: Node, rows: Node, columns: Node) -> Node:
    real = a.dtype.compute
    terms = picked(a, [rows]).cast(real) * picked(layout.transpose(b), [columns]).cast(real)
    return reduce("add", terms, (1,)).cast(a.dtype)


def _sampled_shape(_: None, __: Shape, a: Type, b: Type, *indices: Type) -> Result:
    if not sizes.equal(a.shape[1], b.shape[0]):
        raise RuntimeError(f"sampled_addmm: shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    return a.dtype, (entry_count(*indices),)


_SAMPLED = Op("sampled_addmm", _sampled_shape, _sampled)


def sampled_addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`, computed only where the sparse `input` has entries."""
    x = _matrix(check_sparse("sampled_addmm", input)).coalesce()
    check_tensor("sampled_addmm", mat1, mat2)
    check_same_dtype("sampled_addmm", x._type, mat1._type, mat2._type)
    if (
        (mat1.ndim, mat2.ndim) != (2, 2)
        or mat1.is_nested
        or mat2.is_nested
        or x.shape != (len(mat1), mat2.shape[1])
    ):
        raise RuntimeError(
            f"sampled_addmm: the product of shapes {list(mat1.shape)} and {list(mat2.shape)} does not have "
            f"the input's, {list(x.shape)}"
        )
    values = record(_SAMPLED, None, (), mat1, mat2, *x._pattern.coordinates) * alpha
    return x._with(values.add(x._entries, alpha=beta) if beta else values)


FUNCTIONS["spmm"] = mm
