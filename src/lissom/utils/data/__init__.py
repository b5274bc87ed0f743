"""Datasets, samplers and `DataLoader`, as in `torch.utils.data`, with batches that can be ragged."""

from lissom.utils.data.collate import default_collate, ragged_collate
from lissom.utils.data.datasets import (
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from lissom.utils.data.distributed import DistributedSampler
from lissom.utils.data.loader import DataLoader
from lissom.utils.data.samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    TokenBudgetSampler,
    WeightedRandomSampler,
)
from lissom.utils.data.workers import get_worker_info

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "TokenBudgetSampler",
    "WeightedRandomSampler",
    "default_collate",
    "get_worker_info",
    "ragged_collate",
    "random_split",
]
