"""Calls that every rank makes together. Each computes its tensor and waits; none passes gradients."""

from __future__ import annotations

import enum
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lissom as ls
from lissom.graph.node import Type, type_of
from lissom.handles.cell import upload
from lissom.handles.reading import peek
from lissom.handles.tensor import Tensor, wrap
from lissom.ops.registry import check_tensor
from lissom.ranks.group import world


class ReduceOp(enum.Enum):
    """How `all_reduce` combines the ranks' values."""

    SUM = "SUM"
    AVG = "AVG"
    PRODUCT = "PROD"
    MIN = "MIN"
    MAX = "MAX"
    BAND = "BAND"
    BOR = "BOR"
    BXOR = "BXOR"


_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)
_LOGICAL = {"SUM": "LOR", "MAX": "LOR", "BOR": "LOR", "BXOR": "LXOR"}  # for booleans; the rest are "and"


def digest(description: Any) -> str:
    return f"{zlib.crc32(repr(description).encode()):08x}"


def _described(name: str, x: Tensor) -> str:
    """All that must be the same on every rank."""
    check_tensor(name, x)
    if x.layout not in (ls.strided, ls.jagged) or x.is_quantized:
        raise TypeError(f"{name} takes dense and ragged tensors; use all_gather for others")
    rows = [zlib.crc32(x.shape[dim].lengths) for dim in x._type.ragged]
    lengths = f" with lengths {digest(rows)}" if rows else ""
    return f"{x.dtype.name} {list(x.shape)}{lengths}"


def _tensor(array: NDArray[Any], like: Type) -> Tensor:
    return wrap(upload(array, type_of(ls.from_numpy(array).dtype, like.shape, like.device)))


def reduce_in_place(array: NDArray[Any], op: str) -> None:
    group = world()
    group.comm.Allreduce(group.mpi.IN_PLACE, array, getattr(group.mpi, op))


@ls.no_grad()
def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM) -> Tensor:
    """Combines the ranks' tensors element by element, into each of them. Gives `tensor`."""
    described, dtype = _described("all_reduce", tensor), tensor.dtype
    if not isinstance(op, ReduceOp):
        raise TypeError(f"op must be a ReduceOp, not {op!r}")
    ordered = op in (ReduceOp.MIN, ReduceOp.MAX)
    inexact = dtype.category > 1
    if (op in _BITWISE if inexact else op is ReduceOp.AVG) or (ordered and dtype.is_complex):
        raise TypeError(f"all_reduce: {op.name} is not defined for {dtype.name}")
    array = np.array(peek(tensor.to(dtype.compute)), order="C")
    world().agree(f"all_reduce({described}, {op.name})")
    name = "SUM" if op is ReduceOp.AVG else op.value
    if ordered and inexact:  # MPI's comparisons drop a NaN or keep it, by the order of the ranks
        reduce_in_place(is_nan := np.array(np.isnan(array)), "LOR")
    reduce_in_place(array, _LOGICAL.get(name, "LAND") if dtype is ls.bool else name)
    result = _tensor(array, tensor._type)
    if ordered and inexact:
        result = result.masked_fill(_tensor(is_nan, tensor._type), ls.nan)
    return tensor.copy_(result / world().size if op is ReduceOp.AVG else result)


def _check_rank(name: str, rank: int) -> None:
    if not 0 <= rank < world().size:
        raise ValueError(f"{name}: there is no rank {rank} among {world().size}")


@ls.no_grad()
def broadcast(tensor: Tensor, src: int = 0) -> Tensor:
    """Writes rank `src`'s values into every other rank's tensor, of the same shape. Gives `tensor`."""
    group, described = world(), _described("broadcast", tensor)
    _check_rank("broadcast", src)
    if group.rank == src:
        array = np.ascontiguousarray(peek(tensor)).reshape(-1)
    else:
        array = np.empty(tensor.numel(), tensor.dtype.numpy)
    group.agree(f"broadcast({described}, src={src})")
    group.comm.Bcast(array.view(np.uint8), src)
    return tensor if group.rank == src else tensor.copy_(_tensor(array, tensor._type))


def all_gather(tensor_list: Any, tensor: Tensor | None = None) -> list[Tensor]:
    """Every rank's tensor, in order of rank. They may be ragged, and their shapes may differ.

    `all_gather(tensor)` gives a new list. `all_gather(tensor_list, tensor)` fills a list with an entry for
    each rank: a tensor of the right shape and dtype is written to, and anything else is replaced.
    """
    if tensor is None:
        tensor_list, tensor = [None] * world().size, tensor_list
    check_tensor("all_gather", tensor)
    _check_length("all_gather", tensor_list)
    for rank, arrived in enumerate(world().agree("all_gather", tensor.detach().cpu())):
        slot = tensor_list[rank]
        if isinstance(slot, Tensor) and (slot.shape, slot.dtype) == (arrived.shape, arrived.dtype):
            slot.detach().copy_(arrived)
        else:
            tensor_list[rank] = arrived.to(tensor.device)
    return tensor_list


def _check_length(name: str, values: Sequence[Any]) -> None:
    if len(values) != world().size:
        raise ValueError(
            f"{name}: the list needs one entry for each of {world().size} ranks, not {len(values)}"
        )


def all_gather_object(object_list: list[Any], obj: Any) -> None:
    """Fills a list with every rank's object, which travels as a pickle."""
    _check_length("all_gather_object", object_list)
    object_list[:] = world().agree("all_gather_object", obj)


def broadcast_object_list(object_list: list[Any], src: int = 0) -> None:
    """Gives every rank's list the objects of rank `src`, which travel as a pickle."""
    _check_rank("broadcast_object_list", src)
    own = object_list if world().rank == src else None
    arrived = world().agree(f"broadcast_object_list(src={src})", own)[src]
    if own is None:
        object_list[:] = arrived


def barrier() -> None:
    """Waits until every rank has called it."""
    world().agree("barrier")


def loss_weight(count: float | Tensor) -> float:
    """The factor that makes this rank's mean loss over `count` items, such as tokens, its fair part.

    `DistributedDataParallel` averages over ranks. Where their counts differ, multiply each loss by this,
    and the gradients are those of the mean over the joined batch.
    """
    counts = world().agree("loss_weight", float(count))
    return float(count) * len(counts) / sum(counts) if sum(counts) else 0.0
