"""The order in which samples are drawn, and how they are grouped into batches."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

import lissom as ls


def _random(generator: Any) -> np.random.Generator:
    """Indices are wanted in Python, so they are drawn on the host, from a key of Lissom's generator."""
    return np.random.default_rng((generator or ls.default_generator).next_key() % 2**64)


def permutation(count: int, generator: Any) -> list[int]:
    return _random(generator).permutation(count).tolist()


def check_positive(name: str, value: Any) -> None:
    if not isinstance(value, (int, np.integer)) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")


def checked_lengths(lengths: Iterable[int]) -> list[int]:
    counts = [int(n) for n in (lengths.tolist() if isinstance(lengths, ls.Tensor) else lengths)]
    if min(counts, default=0) < 0:
        raise ValueError(f"lengths cannot be negative, but one is {min(counts)}")
    return counts


class Sampler[Item]:
    """Iterates over indices, or over lists of them. Any iterable serves as well."""

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__} defines no __iter__")


class SequentialSampler(Sampler[int]):
    """A dataset's indices, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A new random order on each pass."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Any = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        check_positive("the dataset's length", len(data_source))
        check_positive("num_samples", len(data_source) if num_samples is None else num_samples)

    def __iter__(self) -> Iterator[int]:
        count = len(self.data_source)
        if self.replacement:
            return iter(_random(self.generator).integers(count, size=len(self)).tolist())
        passes = (permutation(count, self.generator) for _ in itertools.count())
        return itertools.islice(itertools.chain.from_iterable(passes), len(self))

    def __len__(self) -> int:
        return self._num_samples or len(self.data_source)


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order on each pass."""

    def __init__(self, indices: Sequence[int], generator: Any = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        return (self.indices[place] for place in permutation(len(self), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a probability in proportion to its weight."""

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: Any = None
    ) -> None:
        check_positive("num_samples", num_samples)
        self.weights = ls.as_tensor(weights, dtype=ls.float64)
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        return iter(
            ls.multinomial(self.weights, len(self), self.replacement, generator=self.generator).tolist()
        )

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Groups what `sampler` gives into lists of `batch_size`."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        check_positive("batch_size", batch_size)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        items = iter(self.sampler)
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size


class TokenBudgetSampler(Sampler[list[int]]):
    """Batches of as many samples as fit in `max_tokens`. A longer sample makes a batch by itself.

    Nothing is padded, so samples need no sorting by length and batches are truly random. Their number can
    differ a little between shuffles: `len` gives that of the pass under way, or else of the next.
    """

    def __init__(
        self, lengths: Iterable[int], max_tokens: int, shuffle: bool = False, generator: Any = None
    ) -> None:
        check_positive("max_tokens", max_tokens)
        self.lengths = checked_lengths(lengths)
        self.max_tokens, self.shuffle, self.generator = max_tokens, shuffle, generator

    @functools.cached_property
    def _batches(self) -> list[list[int]]:
        """Drawn no sooner than needed, so that a generator restored between passes decides the next."""
        count = len(self.lengths)
        batches: list[list[int]] = []
        tokens = 0
        for index in permutation(count, self.generator) if self.shuffle else range(count):
            tokens += self.lengths[index]
            if not batches or tokens > self.max_tokens:
                batches.append([])
                tokens = self.lengths[index]
            batches[-1].append(index)
        return batches

    def __iter__(self) -> Iterator[list[int]]:
        try:
            yield from self._batches
        finally:
            vars(self).pop("_batches", None)

    def __len__(self) -> int:
        return len(self._batches)
