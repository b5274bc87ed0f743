"""`DataLoader`: a dataset's samples, a batch at a time."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import lissom as ls
from lissom.utils.data.collate import default_collate, ragged_collate
from lissom.utils.data.datasets import IterableDataset, Subset, TensorDataset
from lissom.utils.data.samplers import BatchSampler, RandomSampler, SequentialSampler


class DataLoader:
    """Draws indices from a sampler, fetches those samples, and joins them with `collate_fn`.

    With `batch_size=None` the samples come one by one. Loading happens in the calling thread.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        generator: Any = None,
    ) -> None:
        self._streams = isinstance(dataset, IterableDataset)
        ordered = bool(shuffle) + (sampler is not None) + (batch_sampler is not None)
        if ordered > 1:
            raise ValueError("give only one of shuffle, sampler and batch_sampler")
        if ordered and self._streams:
            raise ValueError("an IterableDataset has its own order, so it takes no shuffle or sampler")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("batch_sampler decides the batches, so it takes no batch_size or drop_last")
        if num_workers:
            warnings.warn("DataLoader loads in the calling thread, and ignores num_workers", stacklevel=2)
        if self._streams:
            sampler = dataset
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.collate_fn = collate_fn or (_unchanged if batch_sampler is None else default_collate)

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self.batch_sampler is None:
            return (self.collate_fn(key if self._streams else self.dataset[key]) for key in self.sampler)
        return map(self.collate_fn if self._streams else self._batch, self.batch_sampler)

    def _batch(self, indices: list[Any]) -> Any:
        dataset = self.dataset
        while type(dataset) is Subset:
            dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
        if type(dataset) is TensorDataset and self.collate_fn is default_collate:
            return [_rows(tensor, indices) for tensor in dataset.tensors]
        if hasattr(dataset, "__getitems__"):
            return self.collate_fn(dataset.__getitems__(indices))
        return self.collate_fn([dataset[index] for index in indices])


def _unchanged(sample: Any) -> Any:
    return sample


def _rows(tensor: ls.Tensor, indices: list[int]) -> ls.Tensor:
    if tensor.is_nested:
        return ragged_collate([tensor[index] for index in indices])
    if tensor.is_lazy:  # or the first batch's program would be unlike the others
        ls.sync(tensor)
    return tensor[ls.tensor(indices, device=tensor.device)]
