"""Schedules that swing between two rates."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lissom.optim.lr_scheduler.base import LRScheduler, check_choice, linear, per_group
from lissom.optim.optimizer import Optimizer


def _cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


class CosineAnnealingLR(LRScheduler):
    """Follows half a cosine from the initial rate to `eta_min` in `T_max` epochs."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch, low = self.last_epoch, self.eta_min
        if epoch == 0 or self._resuming:
            return self._present()
        now, before = (_cosine(1, 0, at / self.T_max) for at in (epoch, epoch - 1))
        if (epoch - 1) % (
            2 * self.T_max
        ) == self.T_max:  # leaving the bottom, where there is nothing to scale
            return [r + (base - low) * now for r, base in zip(self._present(), self.base_lrs, strict=False)]
        return [low + (rate - low) * now / before for rate in self._present()]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`: the first takes `T_0` epochs, and each next `T_mult` times as many."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if not all(isinstance(count, int) and count >= 1 for count in (T_0, T_mult)):
            raise ValueError(f"T_0 and T_mult must be positive integers, not {T_0} and {T_mult}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: Any = None) -> None:
        """Moves on by one epoch, or to `epoch`, which may have a fraction."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set(self.get_lr())

    def get_lr(self) -> list[float]:
        done, period = self.last_epoch, self.T_0
        while self.T_mult > 1 and done >= period:
            done, period = done - period, period * self.T_mult
        return [_cosine(base, self.eta_min, done % period / period) for base in self.base_lrs]


def _check_momentum(optimizer: Optimizer, needed: bool) -> None:
    if needed and not {"momentum", "betas"} & set(optimizer.defaults):
        raise ValueError("cycle_momentum needs an optimiser with momentum or betas")


def _set_momentum(group: dict[str, Any], value: float) -> None:
    group.update({"betas": (value, group["betas"][1])} if "betas" in group else {"momentum": value})


def _set_in_groups(optimizer: Optimizer, **settings: Any) -> None:
    for name, values in settings.items():
        for group, value in zip(optimizer.param_groups, per_group(optimizer, name, values), strict=True):
            group[name] = value


class CyclicLR(LRScheduler):
    """Rises from `base_lr` towards `max_lr` and falls back, over and over, while momentum does the opposite.

    The swing is constant, halves with each cycle ("triangular2"), shrinks by `gamma` with each step
    ("exp_range"), or is scaled by `scale_fn` of the cycle or the step. That is not saved in `state_dict`.
    """

    _unsaved = ("optimizer", "scale_fn")

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | list[float],
        max_lr: float | list[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | list[float] = 0.8,
        max_momentum: float | list[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self.up, self.down = step_size_up, step_size_up if step_size_down is None else step_size_down
        if self.up <= 0 or self.down < 0:
            raise ValueError(f"a cycle cannot have {self.up} steps up and {self.down} down")
        if scale_fn is None:
            check_choice("mode", mode, "triangular", "triangular2", "exp_range")
        check_choice("scale_mode", scale_mode, "cycle", "iterations")
        _check_momentum(optimizer, cycle_momentum)
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.max_lrs, self.cycle_momentum = per_group(optimizer, "max_lr", max_lr), cycle_momentum
        _set_in_groups(optimizer, initial_lr=base_lr)
        if cycle_momentum:
            _set_in_groups(optimizer, base_momentum=base_momentum, max_momentum=max_momentum)
        super().__init__(optimizer, last_epoch)

    def _swing(self, cycles: int) -> float:
        if self.scale_fn:
            return self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5**cycles if self.mode == "triangular2" else 1

    def get_lr(self) -> list[float]:
        cycles, step = divmod(self.last_epoch, self.up + self.down)
        height = (step / self.up if step <= self.up else 1 - (step - self.up) / self.down) * self._swing(
            cycles
        )
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            _set_momentum(group, linear(group["max_momentum"], group["base_momentum"], height))
        return [linear(low, high, height) for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]


class OneCycleLR(LRScheduler):
    """Rises to `max_lr`, then falls far below the start, while momentum does the opposite."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | list[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | list[float] = 0.85,
        max_momentum: float | list[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        total = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        if total <= 0:
            raise ValueError("OneCycleLR needs a positive total_steps, or epochs and steps_per_epoch")
        if not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be between 0 and 1, not {pct_start}")
        check_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        _check_momentum(optimizer, cycle_momentum)
        self.total_steps, self.anneal_strategy, self.cycle_momentum = total, anneal_strategy, cycle_momentum
        rise = pct_start * total - 1
        # Each corner of the schedule: its step, and the groups' keys for the rate and the momentum there.
        self.corners = [
            (0.0, "initial_lr", "max_momentum"),
            (rise, "max_lr", "base_momentum"),
            *([(2 * rise, "initial_lr", "max_momentum")] if three_phase else []),
            (total - 1, "min_lr", "max_momentum"),
        ]
        if last_epoch == -1:
            _set_in_groups(optimizer, max_lr=max_lr, base_momentum=base_momentum, max_momentum=max_momentum)
            for group in optimizer.param_groups:
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        if step > self.total_steps:
            raise ValueError(f"tried to step {step} times, but total_steps is {self.total_steps}")
        phase = 1 + sum(step > corner[0] for corner in self.corners[1:-1])
        (start, rate, momentum), (end, next_rate, next_momentum) = self.corners[phase - 1 : phase + 1]
        fraction = (step - start) / (end - start) if end != start else 1
        curve = _cosine if self.anneal_strategy == "cos" else linear
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            _set_momentum(group, curve(group[momentum], group[next_momentum], fraction))
        return [curve(group[rate], group[next_rate], fraction) for group in self.optimizer.param_groups]
