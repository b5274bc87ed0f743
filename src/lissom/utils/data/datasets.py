"""Collections of samples."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import lissom as ls
from lissom.utils.data.samplers import permutation


class Dataset[Sample]:
    """Samples by index. A subclass defines `__getitem__` and `__len__`; a plain list serves as well."""

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} defines no __getitem__")

    def __add__(self, other: Dataset[Any]) -> ConcatDataset:
        return ConcatDataset([self, other])


class IterableDataset[Sample](Dataset[Sample]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} defines no __iter__")


class TensorDataset(Dataset[tuple[ls.Tensor, ...]]):
    """Sample `i` is row `i` of each tensor. The tensors may be ragged."""

    def __init__(self, *tensors: ls.Tensor) -> None:
        counts = [len(tensor) for tensor in tensors]
        if len(set(counts)) != 1:
            raise AssertionError(f"the tensors need one number of rows, not {counts}")  # PyTorch's type
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[ls.Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Any]):
    """The samples of a dataset that are at the given indices."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Any]):
    """Several datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self._starts = [0, *itertools.accumulate(map(len, self.datasets))]

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        part = bisect.bisect_right(self._starts, index) - 1
        return self.datasets[part][index - self._starts[part]]

    def __len__(self) -> int:
        return self._starts[-1]


def random_split(dataset: Any, lengths: Sequence[float], generator: Any = None) -> list[Subset]:
    """Disjoint random subsets. `lengths` are counts, or fractions that add up to 1."""
    total = len(dataset)
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for place in range(total - sum(counts)):
            counts[place % len(counts)] += 1
    else:
        counts = [int(length) for length in lengths]
    if sum(counts) != total or min(counts, default=0) < 0:
        raise ValueError(f"lengths {list(lengths)} do not divide up a dataset of {total} samples")
    order, bounds = permutation(total, generator), itertools.accumulate(counts, initial=0)
    return [Subset(dataset, order[start:stop]) for start, stop in itertools.pairwise(bounds)]
