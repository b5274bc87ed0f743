"""`DataLoader`: a dataset's samples, a batch at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import lissom as ls
from lissom.utils.data.collate import default_collate, ragged_collate
from lissom.utils.data.datasets import IterableDataset, Subset, TensorDataset
from lissom.utils.data.samplers import BatchSampler, RandomSampler, SequentialSampler, check_positive
from lissom.utils.data.workers import Workers


class DataLoader:
    """Draws indices from a sampler, fetches those samples, and joins them with `collate_fn`.

    With `batch_size=None` the samples come one by one. With `num_workers`, that many processes load
    `prefetch_factor` batches ahead each, and the batches come in the same order.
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
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        streams = isinstance(dataset, IterableDataset)
        ordered = bool(shuffle) + (sampler is not None) + (batch_sampler is not None)
        if ordered > 1:
            raise ValueError("give only one of shuffle, sampler and batch_sampler")
        if ordered and streams:
            raise ValueError("an IterableDataset has its own order, so it takes no shuffle or sampler")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("batch_sampler decides the batches, so it takes no batch_size or drop_last")
        if num_workers < 0 or timeout < 0:
            raise ValueError(
                f"num_workers and timeout cannot be negative, but are {num_workers} and {timeout}"
            )
        if not num_workers and (persistent_workers or prefetch_factor is not None or multiprocessing_context):
            raise ValueError(
                "persistent_workers, prefetch_factor and multiprocessing_context need num_workers"
            )
        self.prefetch_factor = 2 if prefetch_factor is None else prefetch_factor
        check_positive("prefetch_factor", self.prefetch_factor)
        self.num_workers, self.persistent_workers, self.timeout = num_workers, persistent_workers, timeout
        self.worker_init_fn, self.multiprocessing_context = worker_init_fn, multiprocessing_context
        self.generator = generator
        self._workers: Workers | None = None
        if streams:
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
        # Drawn with or without workers, so that their number changes no later random choice.
        seed = (self.generator or ls.default_generator).next_key()
        keys = self.sampler if self.batch_sampler is None else self.batch_sampler
        fetcher = _Fetcher(self.dataset, self.collate_fn, self.batch_sampler is not None, keys)
        if not self.num_workers:
            return map(fetcher.batch, keys)
        workers = self._workers
        if workers is None or workers.busy:
            workers = Workers(fetcher, self.num_workers, self.worker_init_fn, self.multiprocessing_context)
            self._workers = workers if self.persistent_workers else None
        workers.busy = True
        tasks = itertools.repeat(None) if isinstance(self.dataset, IterableDataset) else iter(keys)
        return workers.batches(tasks, seed, self.prefetch_factor, self.timeout)


class _Fetcher:
    """All that a worker needs of a loader. A key is an index or a list of them; for a stream, the samples."""

    def __init__(self, dataset: Any, collate_fn: Callable[[Any], Any], batched: bool, keys: Any) -> None:
        self.dataset, self.collate_fn, self.batched = dataset, collate_fn, batched
        self.stream = keys if isinstance(dataset, IterableDataset) else None

    def restart(self) -> None:
        self._rest = iter(() if self.stream is None else self.stream)

    def fetch(self, key: Any) -> list[Any]:
        """One batch, or none at the end of a stream."""
        return list(map(self.batch, [key] if self.stream is None else itertools.islice(self._rest, 1)))

    def batch(self, key: Any) -> Any:
        dataset = self.dataset
        if self.stream is not None:
            return self.collate_fn(key)
        if not self.batched:
            return self.collate_fn(dataset[key])
        while type(dataset) is Subset:
            dataset, key = dataset.dataset, [dataset.indices[index] for index in key]
        if type(dataset) is TensorDataset and self.collate_fn is default_collate:
            return [_rows(tensor, key) for tensor in dataset.tensors]
        if hasattr(dataset, "__getitems__"):
            return self.collate_fn(dataset.__getitems__(key))
        return self.collate_fn([dataset[index] for index in key])


def _unchanged(sample: Any) -> Any:
    return sample


def _rows(tensor: ls.Tensor, indices: list[int]) -> ls.Tensor:
    if tensor.is_nested:
        return ragged_collate([tensor[index] for index in indices])
    if tensor.is_lazy:  # or the first batch's program would be unlike the others
        ls.sync(tensor)
    return tensor[ls.tensor(indices, device=tensor.device)]
