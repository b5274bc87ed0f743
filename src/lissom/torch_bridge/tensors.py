"""Dense and jagged tensors, from one library to the other."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

import lissom as ls
from lissom.shapes.ragged import Ragged


class Rows(NamedTuple):
    """What makes values into a jagged tensor. PyTorch matches ragged sizes by the identity of `offsets`."""

    offsets: torch.Tensor
    dim: int

    def of(self, values: ls.Tensor) -> ls.Tensor:
        return ls.nested.nested_tensor_from_jagged(values, self.offsets.cpu().numpy(), jagged_dim=self.dim)


def unpacked(x: torch.Tensor) -> tuple[torch.Tensor, Rows | None]:
    """A PyTorch tensor's dense values, which gradients flow through, and its rows if it has any."""
    if not x.is_nested:
        if x.layout is not torch.strided or x.is_quantized:
            raise TypeError("the bridge takes dense and nested tensors, not sparse or quantized ones")
        return x, None
    jagged: Any = x
    if x.layout is not torch.jagged:
        jagged = torch.nested.as_nested_tensor(list(x.unbind()), layout=torch.jagged)
    dim = next(dim for dim, size in enumerate(jagged.shape) if not isinstance(size, int))
    values, offsets, lengths = jagged.values(), jagged.offsets(), jagged.lengths()
    if lengths is not None:  # there are gaps between the rows
        packed = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        shifts = (offsets[:-1] - packed[:-1]).repeat_interleave(lengths)
        values, offsets = values.index_select(dim - 1, shifts + torch.arange(len(shifts)).to(shifts)), packed
    return values, Rows(offsets, dim)


def dense_part(x: ls.Tensor) -> ls.Tensor:
    if len(x._type.ragged) > 1:
        raise TypeError("PyTorch's jagged tensors have one ragged dimension; use values() or pad the others")
    return x.values() if x.is_nested else x


def jagged(values: torch.Tensor, size: Ragged, dim: int, offsets: torch.Tensor | None) -> torch.Tensor:
    if offsets is None:
        offsets = torch.tensor(size.offsets(), device=values.device)
    return torch.nested.nested_tensor_from_jagged(
        values, offsets, jagged_dim=dim, min_seqlen=size.shortest, max_seqlen=size.longest
    )


def plain(x: torch.Tensor) -> torch.Tensor:
    """The tensor as DLPack can take it."""
    return x.detach().resolve_conj().resolve_neg()


def from_torch(tensor: torch.Tensor) -> ls.Tensor:
    """A Lissom tensor that shares the memory of a dense or jagged PyTorch tensor, but not its history.

    Jagged rows with gaps between them, and nested tensors of the strided layout, are copied.
    """
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"from_torch needs a torch.Tensor, not {type(tensor).__name__}")
    values, rows = unpacked(tensor)
    result = ls.from_dlpack(plain(values))
    return rows.of(result) if rows else result


def to_torch(tensor: ls.Tensor) -> torch.Tensor:
    """A PyTorch tensor that shares a Lissom tensor's memory, but not its history. Ragged becomes jagged."""
    if not isinstance(tensor, ls.Tensor):
        raise TypeError(f"to_torch needs a lissom.Tensor, not {type(tensor).__name__}")
    values = torch.from_dlpack(dense_part(tensor.detach()))
    if not tensor.is_nested:
        return values
    (dim,) = tensor._type.ragged
    return jagged(values, tensor.shape[dim], dim, None)
