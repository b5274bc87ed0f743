"""Schedules made of other schedules."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

from lissom.optim.lr_scheduler.base import LRScheduler
from lissom.optim.lr_scheduler.plateau import ReduceLROnPlateau
from lissom.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        if not schedulers:
            raise ValueError(f"{type(self).__name__} needs at least one scheduler")
        self.optimizer = optimizer or schedulers[0].optimizer
        for scheduler in schedulers:
            if scheduler.optimizer is not self.optimizer or isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError("combined schedulers must share one optimiser, and step without a metric")
        self._schedulers = list(schedulers)
        self.base_lrs = schedulers[0].base_lrs
        self.last_epoch = 0

    def get_last_lr(self) -> list[float]:
        return self._present()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_schedulers": [part.state_dict() for part in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for part, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            part.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


class SequentialLR(_Combined):
    """Runs the schedulers in turn, starting the next from the initial rate at each milestone."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"{len(schedulers)} schedulers need one milestone fewer, not {len(milestones)}")
        self._milestones = list(milestones)
        self._restart()

    def step(self) -> None:
        self.last_epoch += 1
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch == 0 or self.last_epoch in self._milestones:
            current._restart()
        else:
            current.step()


class ChainedScheduler(_Combined):
    """Steps all the schedulers, so that their effects multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(optimizer, schedulers)

    def step(self) -> None:
        for scheduler in self._schedulers:
            scheduler.step()

    def _restart(self) -> None:
        self._set(self.base_lrs)
        for scheduler in self._schedulers:
            scheduler.last_epoch = -1
        self.step()
