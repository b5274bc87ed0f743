"""Dividing a dataset among ranks. Every rank works out the same plan, so they exchange nothing."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sized

import numpy as np

from lissom.ranks.group import world
from lissom.utils.data.samplers import Sampler, check_positive, checked_lengths

Step = list[list[int]]  # a batch for each rank


class _Divided[Item](Sampler[Item]):
    def __init__(self, num_replicas: int | None, rank: int | None, shuffle: bool, seed: int) -> None:
        self.num_replicas = world().size if num_replicas is None else num_replicas
        self.rank = world().rank if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"there is no rank {self.rank} among {self.num_replicas}")
        self.shuffle, self.seed, self.epoch = shuffle, seed, 0

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffle. Call it with the same number on every rank before each pass."""
        self.epoch = epoch

    def _order(self, count: int) -> list[int]:
        if not self.shuffle:
            return list(range(count))
        return np.random.default_rng([self.seed % 2**64, self.epoch]).permutation(count).tolist()


class DistributedSampler(_Divided[int]):
    """Equally many indices for each rank: a few are repeated or, with `drop_last`, left out."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        super().__init__(num_replicas, rank, shuffle, seed)
        self.dataset, self.drop_last = dataset, drop_last

    def __len__(self) -> int:
        return (len(self.dataset) + (0 if self.drop_last else self.num_replicas - 1)) // self.num_replicas

    def __iter__(self) -> Iterator[int]:
        order = self._order(len(self.dataset))
        return (order[(self.rank + n * self.num_replicas) % len(order)] for n in range(len(self)))


class DistributedTokenSampler(_Divided[list[int]]):
    """A `batch_sampler` whose batches at each step hold nearly equal numbers of tokens on all ranks.

    Give `batch_size`, the samples that each rank gets, or `max_tokens`, the most tokens that it gets unless
    one sample has more. Each sample comes once a pass, every rank takes the same number of steps, and no
    batch is empty.
    """

    def __init__(
        self,
        lengths: Iterable[int],
        max_tokens: int | None = None,
        *,
        batch_size: int | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(num_replicas, rank, shuffle, seed)
        if (max_tokens is None) == (batch_size is None):
            raise ValueError("give either max_tokens or batch_size")
        check_positive(*("max_tokens", max_tokens) if batch_size is None else ("batch_size", batch_size))
        self.lengths, self.max_tokens, self.batch_size = checked_lengths(lengths), max_tokens, batch_size
        if 0 < len(self.lengths) < self.num_replicas:
            raise ValueError(f"{len(self.lengths)} samples are too few for {self.num_replicas} ranks")
        self._planned: dict[int, list[Step]] = {}

    def __iter__(self) -> Iterator[list[int]]:
        return (list(step[self.rank]) for step in self._plan())

    def __len__(self) -> int:
        return len(self._plan())

    def _plan(self) -> list[Step]:
        if self.epoch not in self._planned:
            order = self._order(len(self.lengths))
            if self.batch_size:
                size = self.batch_size * self.num_replicas
                steps = [self._dealt(order[start : start + size]) for start in range(0, len(order), size)]
            else:
                steps = self._filled(order)
            self._planned = {self.epoch: self._without_gaps(steps)}
        return self._planned[self.epoch]

    def _dealt(self, samples: list[int]) -> Step:
        """Longest first, each to the rank with the fewest tokens among those that have room."""
        step: Step = [[] for _ in range(self.num_replicas)]
        share, extra = divmod(len(samples), self.num_replicas)
        loads = [(0, rank) for rank in range(self.num_replicas)]
        for index in sorted(samples, key=self.lengths.__getitem__, reverse=True):
            tokens, rank = heapq.heappop(loads)
            step[rank].append(index)
            if len(step[rank]) < share + (rank < extra):
                heapq.heappush(loads, (tokens + self.lengths[index], rank))
        return step

    def _filled(self, order: list[int]) -> list[Step]:
        """In order, each to the rank with the fewest tokens, until one does not fit there."""
        steps: list[Step] = []
        loads: list[tuple[int, int, int]] = []  # tokens, samples, rank
        for index in order:
            if not steps or (loads[0][1] and loads[0][0] + self.lengths[index] > (self.max_tokens or 0)):
                steps.append([[] for _ in range(self.num_replicas)])
                loads = [(0, 0, rank) for rank in range(self.num_replicas)]
            tokens, count, rank = loads[0]
            steps[-1][rank].append(index)
            heapq.heapreplace(loads, (tokens + self.lengths[index], count + 1, rank))
        return steps

    def _without_gaps(self, steps: list[Step]) -> list[Step]:
        """A last step with too few samples takes some from earlier ones, or else joins the one before."""
        if not steps or all(steps[-1]):
            return steps
        gaps = [batch for batch in steps[-1] if not batch]
        if sum(len(batch) - 1 for step in steps[:-1] for batch in step) < len(gaps):
            for batch, rest in zip(steps[-2], steps[-1], strict=True):
                batch += rest
            return steps[:-1]
        donors = [batch for step in steps[-2::-1] for batch in step]
        for gap in gaps:
            gap.append(max(donors, key=len).pop())
        return steps
