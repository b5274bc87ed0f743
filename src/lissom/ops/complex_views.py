"""Views of complex tensors: their parts, and conjugation and negation as flags."""

from __future__ import annotations

from lissom.graph.node import Op
from lissom.handles.tensor import Tensor
from lissom.handles.view import View
from lissom.ops import indexing, views
from lissom.ops.registry import check_tensor, function, public
from lissom.shapes import dtypes

CONJ = Op("conj", lambda _, __, x: (x.dtype, x.shape), lambda _, __, x: x.call("conj"), cheap=True)
NEG = Op(
    "neg",
    lambda _, __, x: (x.dtype, x.shape),
    lambda _, __, x: (-x.cast(x.dtype.compute)).cast(x.dtype),
    cheap=True,
)


@public
def conj(input: Tensor) -> Tensor:
    """A view of the complex conjugate."""
    check_tensor("conj", input)
    return views.viewed(input, View.flagged, CONJ) if input.dtype.is_complex else input


@public
def _neg_view(input: Tensor) -> Tensor:
    if input.dtype is dtypes.bool_:
        raise RuntimeError("a bool tensor cannot be negated")
    return views.viewed(input, View.flagged, NEG)


@public
def is_conj(input: Tensor) -> bool:
    """Whether this is a conjugate view, whose memory holds the other sign."""
    return input._view is not None and CONJ in input._view.flags


@public
def is_neg(input: Tensor) -> bool:
    """Whether this is a negative view, whose memory holds the other sign."""
    return input._view is not None and NEG in input._view.flags


@public
def resolve_conj(input: Tensor) -> Tensor:
    """The same values, copied if this is a conjugate view."""
    return input.clone() if is_conj(input) else input


@public
def resolve_neg(input: Tensor) -> Tensor:
    """The same values, copied if this is a negative view."""
    return input.clone() if is_neg(input) else input


def _as_real(view: View) -> View:
    return views.retyped(views.with_new_dim(view, -1), view.type.dtype.to_real())


@function
def view_as_real(input: Tensor) -> Tensor:
    """A view with a last dimension of 2, for the real and imaginary parts."""
    check_tensor("view_as_real", input)
    if not input.dtype.is_complex:
        raise RuntimeError("view_as_real is only supported for complex tensors")
    if is_conj(input):
        raise RuntimeError(
            "view_as_real doesn't work on unresolved conjugated tensors; call resolve_conj() first"
        )
    return views.viewed(input, _as_real)


def _as_complex(view: View) -> View:
    dtype, shape = view.type.dtype, view.type.shape
    if dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"view_as_complex is only supported for float32 and float64 tensors, not {dtype}")
    if shape[-1:] != (2,):
        raise RuntimeError("view_as_complex: Tensor must have a last dimension of size 2")
    return views.arranged(views.retyped(view, dtype.to_complex()), range(len(shape) - 1))


@function
def view_as_complex(input: Tensor) -> Tensor:
    """A complex view of pairs of floats along the last dimension."""
    check_tensor("view_as_complex", input)
    return views.viewed(input, _as_complex)


def _part(view: View, part: int) -> View:
    if CONJ in view.flags:
        view = view.flagged(CONJ, NEG) if part else view.flagged(CONJ)
    return indexing.selected(_as_real(view), len(view.type.shape), part)


@function
def real(input: Tensor) -> Tensor:
    """A view of the real parts."""
    check_tensor("real", input)
    return views.viewed(input, _part, 0) if input.dtype.is_complex else input


@function
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts."""
    check_tensor("imag", input)
    if not input.dtype.is_complex:
        raise RuntimeError("imag is not implemented for tensors with non-complex dtypes.")
    return views.viewed(input, _part, 1)


Tensor.real = property(real, lambda self, value: real(self).copy_(value))  # type: ignore[attr-defined]
Tensor.imag = property(imag, lambda self, value: imag(self).copy_(value))  # type: ignore[attr-defined]
