"""Data-parallel training on MPI, named as in `torch.distributed`. Start the ranks with `mpiexec`."""

from lissom.nn.parallel import DistributedDataParallel
from lissom.ranks.collectives import (
    ReduceOp,
    all_gather,
    all_gather_object,
    all_reduce,
    barrier,
    broadcast,
    broadcast_object_list,
    loss_weight,
)
from lissom.ranks.group import (
    DistError,
    destroy_process_group,
    get_rank,
    get_world_size,
    init_process_group,
    is_available,
    is_initialized,
)
from lissom.utils.data.distributed import DistributedSampler, DistributedTokenSampler

__all__ = [
    "DistError",
    "DistributedDataParallel",
    "DistributedSampler",
    "DistributedTokenSampler",
    "ReduceOp",
    "all_gather",
    "all_gather_object",
    "all_reduce",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
    "loss_weight",
]
