"""`GradScaler`: keeps float16 gradients from underflowing."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

from lissom.autograd.modes import no_grad
from lissom.handles.tensor import Tensor
from lissom.ops.creation import full
from lissom.ops.registry import utility
from lissom.shapes.dtypes import float16, float32


@utility
class GradScaler:
    """Multiplies the loss by a scale, and divides the gradients by it before a step.

    A step whose gradients are not finite is skipped, and the scale then shrinks by `backoff_factor`. After
    `growth_interval` good steps in a row it grows by `growth_factor`. It works on whichever device the
    tensors are on, so `device` changes nothing.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and not (growth_factor > 1 and 0 < backoff_factor < 1 and 0 < init_scale < math.inf):
            raise ValueError("GradScaler needs growth_factor > 1, 0 < backoff_factor < 1 and init_scale > 0")
        self._enabled = enabled
        self._state: dict[str, Any] = {
            "scale": float(init_scale),
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        # Since the last update: whether each unscaled optimiser's gradients overflowed, on each device.
        self._overflows: dict[Any, list[Tensor]] = {}
        self._stepped: set[Any] = set()

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each in a collection, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):  # a float32 factor, so that a half-precision loss does not overflow
            return outputs * full((), self.get_scale(), dtype=float32, device=outputs.device)
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise ValueError(f"scale() takes a tensor or an iterable of them, not {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    def unscale_(self, optimizer: Any) -> None:
        """Divides the optimiser's gradients by the scale ahead of `step`, so that they can be clipped."""
        if not self._enabled:
            return
        if optimizer in self._overflows:
            done = "step()" if optimizer in self._stepped else "unscale_()"
            raise RuntimeError(f"{done} has already been called on this optimizer since the last update()")
        grads = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if any(grad.dtype is float16 for grad in grads):
            raise ValueError("Attempting to unscale FP16 gradients; keep the parameters in float32")
        flags: dict[Any, list[Tensor]] = {}
        with no_grad():
            for grad in grads:
                grad.mul_(1 / self.get_scale() if self.get_scale() else math.inf)
                values = grad._values() if grad.sparse_dim() else grad
                flags.setdefault(grad.device, []).append(~values.isfinite().all())
        self._overflows[optimizer] = [functools.reduce(operator.or_, parts) for parts in flags.values()]

    def step(self, optimizer: Any, *args: Any, **keywords: Any) -> Any:
        """`optimizer.step()` on the unscaled gradients, if they are finite. Asking that computes them."""
        if not self._enabled:
            return optimizer.step(*args, **keywords)
        if "closure" in keywords or any(map(callable, args)):
            raise RuntimeError("GradScaler.step() takes no closure, whose gradients it could not unscale")
        if optimizer in self._stepped or optimizer not in self._overflows:
            self.unscale_(optimizer)
        self._stepped.add(optimizer)
        return None if any(self._overflows[optimizer]) else optimizer.step(*args, **keywords)

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends an iteration, and adjusts the scale, or sets it to `new_scale`."""
        if not self._enabled:
            return
        state = self._state
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif not self._overflows:
            raise RuntimeError("update() needs a step() or an unscale_() before it")
        elif any(map(any, self._overflows.values())):
            state["scale"], state["_growth_tracker"] = state["scale"] * state["backoff_factor"], 0
        else:
            state["_growth_tracker"] += 1
            if state["_growth_tracker"] >= state["growth_interval"]:
                grown, state["_growth_tracker"] = state["scale"] * state["growth_factor"], 0
                state["scale"] = grown if grown < 2.0**128 else state["scale"]  # float32's limit
        self._overflows, self._stepped = {}, set()

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return self._state["scale"] if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._state["growth_factor"]

    def set_growth_factor(self, new_factor: float) -> None:
        self._state["growth_factor"] = new_factor

    def get_backoff_factor(self) -> float:
        return self._state["backoff_factor"]

    def set_backoff_factor(self, new_factor: float) -> None:
        self._state["backoff_factor"] = new_factor

    def get_growth_interval(self) -> int:
        return self._state["growth_interval"]

    def set_growth_interval(self, new_interval: int) -> None:
        self._state["growth_interval"] = new_interval

    def state_dict(self) -> dict[str, Any]:
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self._enabled:
            if not state_dict:
                raise RuntimeError("the state dict is empty; was it saved from a disabled GradScaler?")
            self._state = {name: state_dict[name] for name in self._state}
