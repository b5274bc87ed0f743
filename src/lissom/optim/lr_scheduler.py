"""Learning-rate schedules. They set Python numbers in an optimiser's groups, so they compile nothing.

Those that scale the present rate, and do not set it outright, can be combined on one optimiser.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lissom.optim.optimizer import Optimizer


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(optimizer.param_groups)
    if not isinstance(value, (list, tuple)):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, but the optimiser has {count} groups")
    return list(value)


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def _cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


def _linear(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction


class LRScheduler:
    """The base of the schedules. A subclass defines `get_lr`, from `last_epoch` and `base_lrs`."""

    _unsaved: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError(f"resuming at last_epoch={last_epoch} needs 'initial_lr' in group {number}")
            group.setdefault("initial_lr", group["lr"])
        self.optimizer = optimizer
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._resuming = last_epoch != -1
        self.step()
        self._resuming = False

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} defines no get_lr()")

    def get_last_lr(self) -> list[float]:
        return self._last_lr

    def step(self) -> None:
        self.last_epoch += 1
        self._set(self.get_lr())

    def _present(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set(self, rates: list[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            group["lr"] = rate
        self._last_lr = rates

    def _restart(self) -> None:
        self._set(self.base_lrs)
        self.last_epoch = -1
        self.step()

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._unsaved}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state_dict.items() if name not in self._unsaved})


class _Scaling(LRScheduler):
    """Multiplies the present rate by `_factor(epoch)`. A resumed optimiser's rate has had that done."""

    _factor: Callable[[int], float]

    def get_lr(self) -> list[float]:
        factor = 1 if self._resuming else self._factor(self.last_epoch)
        return [rate * factor for rate in self._present()]


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(epoch)`. The functions are not saved in `state_dict`."""

    _unsaved = ("optimizer", "lr_lambdas")

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * f(self.last_epoch) for base, f in zip(self.base_lrs, self.lr_lambdas, strict=True)]


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(milestone == epoch for milestone in self.milestones)


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch else 1


class ConstantLR(_Scaling):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        if not 0 < factor <= 1:
            raise ValueError(f"factor must be in (0, 1], not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch == 0 else 1 / self.factor if epoch == self.total_iters else 1


class LinearLR(_Scaling):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(f"factors must be in (0, 1] and [0, 1], not {start_factor} and {end_factor}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        if not 0 < epoch <= self.total_iters:
            return 1 if epoch else self.start_factor
        now, before = (
            _linear(self.start_factor, self.end_factor, at / self.total_iters) for at in (epoch, epoch - 1)
        )
        return now / before


class PolynomialLR(_Scaling):
    """Takes the rate to 0 in `total_iters` epochs, as the fraction left to the given power."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        left = self.total_iters - epoch
        return (left / (left + 1)) ** self.power if epoch and left >= 0 else 1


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
        _check_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        if cycle_momentum and not {"momentum", "betas"} & set(optimizer.defaults):
            raise ValueError("cycle_momentum needs an optimiser with momentum or betas")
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
            given = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
            for name, values in given.items():
                for group, value in zip(
                    optimizer.param_groups, _per_group(optimizer, name, values), strict=True
                ):
                    group[name] = value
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
        curve = _cosine if self.anneal_strategy == "cos" else _linear
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            value = curve(group[momentum], group[next_momentum], fraction)
            group.update({"betas": (value, group["betas"][1])} if "betas" in group else {"momentum": value})
        return [curve(group[rate], group[next_rate], fraction) for group in self.optimizer.param_groups]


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


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | list[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"factor must be below 1, not {factor}")
        _check_choice("mode", mode, "min", "max")
        _check_choice("threshold_mode", threshold_mode, "rel", "abs")
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode, self.cooldown, self.eps = (
            threshold,
            threshold_mode,
            cooldown,
            eps,
        )
        self.min_lrs = _per_group(optimizer, "min_lr", min_lr)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._present()

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        value, sign = float(metrics), -1 if self.mode == "min" else 1
        margin = sign * self.threshold
        self.last_epoch += 1
        if sign * value > sign * (
            self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        ):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._present()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for place, (rate, least) in enumerate(zip(rates, self.min_lrs, strict=True)):
                if rate - (lower := max(rate * self.factor, least)) > self.eps:
                    rates[place] = lower
        self._set(rates)
