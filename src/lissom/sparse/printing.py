"""Sparse tensors as text, in PyTorch's style."""

from __future__ import annotations

from lissom.handles import printing
from lissom.handles.tensor import Tensor
from lissom.shapes import devices, dtypes
from lissom.sparse.tensor import PARTS, SparseTensor, sparse_form

_OPENING = "tensor("


def _part(name: str, part: Tensor) -> str:
    """A part without its notes, which the whole gives."""
    text = printing.describe(part.detach())
    body = text[: text.index("]", text.rindex("[")) + part.ndim] if "[" in text else f"{_OPENING}..."
    if not part.numel():
        body = f"{_OPENING}[], size={tuple(part.shape)}"
    label = f"{name.lstrip('_')}="
    return label + body.replace("\n", "\n" + " " * len(_OPENING + label)) + ")"


@sparse_form
def __repr__(self: SparseTensor) -> str:
    notes = [] if self.device is devices.CPU else [f"device='{self.device}'"]
    notes += [f"size={tuple(self.shape)}", f"nnz={self._nnz()}"]
    default = dtypes.get_default_dtype()
    if self.dtype not in (default, default.compute.to_complex(), dtypes.int64, dtypes.bool_):
        notes.append(f"dtype={self.dtype}")
    notes.append(f"layout={self.layout}")
    notes += [f"grad_fn={self.grad_fn!r}"] if self.grad_fn else ["requires_grad=True"] * self.requires_grad
    lines = [*(_part(name, getattr(self, name)()) for name in PARTS[self.layout]), ", ".join(notes)]
    return _OPENING + (",\n" + " " * len(_OPENING)).join(lines) + ")"


@sparse_form
def __format__(self: SparseTensor, spec: str) -> str:
    return format(repr(self), spec)
