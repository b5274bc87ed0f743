"""Turns `autocast` on and off."""

from __future__ import annotations

import contextlib
import copy
import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

from lissom.amp.rules import RULES, Setting, converted
from lissom.handles import casting
from lissom.ops.registry import utility
from lissom.shapes import dtypes
from lissom.shapes.dtypes import bfloat16, float16


class _Chosen(threading.local):
    def __init__(self) -> None:
        self.dtypes = {"cpu": bfloat16, "cuda": float16}  # for when autocast is next turned on


_CHOSEN = _Chosen()


def is_autocast_available(device_type: str) -> bool:
    """Whether this kind of device has autocast."""
    return device_type in RULES


def _kind(device_type: str) -> str:
    if not isinstance(device_type, str):
        raise ValueError(f"device_type must be a str, such as device.type, not {type(device_type).__name__}")
    kind = device_type.partition(":")[0]
    if kind not in RULES:
        raise RuntimeError(f"autocast is for the device types 'cpu' and 'cuda', not {device_type!r}")
    return kind


def _enabled() -> dict[str, dtypes.dtype]:
    setting = casting.present()
    return dict(setting.dtypes) if isinstance(setting, Setting) else {}


@utility
def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on in this thread."""
    return _kind(device_type) in _enabled()


@utility
def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """The dtype that autocast gives matrix products on this kind of device."""
    return (_CHOSEN.dtypes | _enabled())[_kind(device_type)]


def _set(kind: str, enabled: bool, dtype: dtypes.dtype) -> None:
    _CHOSEN.dtypes[kind] = dtype
    on = {other: lower for other, lower in (_enabled() | {kind: dtype}).items() if enabled or other != kind}
    casting.set_present(Setting(tuple(sorted(on.items()))) if on else None)


@utility
class autocast(contextlib.ContextDecorator):
    """In this block, or function, products on `device_type` run in `dtype`, and ops that need range or
    precision run in float32. The default is bfloat16 on the CPU and float16 on CUDA. It holds for this
    thread only. `cache_enabled` changes nothing, as equal casts in one program are made once anyway."""

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self._kind = _kind(device_type)
        if enabled and dtype not in (None, bfloat16, float16):
            warnings.warn(f"autocast takes {bfloat16} or {float16}, not {dtype}, so it is off", stacklevel=2)
            dtype, enabled = None, False
        self._dtype, self._enabled = dtype, bool(enabled)
        self._outer: tuple[tuple[bool, dtypes.dtype], ...] = ()

    def _recreate_cm(self) -> autocast:
        return copy.copy(self)  # one for each call of a decorated function, as threads may share it

    def __enter__(self) -> autocast:
        dtype = get_autocast_dtype(self._kind)
        self._outer += ((is_autocast_enabled(self._kind), dtype),)
        _set(self._kind, self._enabled, self._dtype or dtype)
        return self

    def __exit__(self, *_: object) -> None:
        _set(self._kind, *self._outer[-1])
        self._outer = self._outer[:-1]


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: dtypes.dtype | None = None
) -> Any:
    """For the `forward` of a `Function`. Under autocast, with `cast_inputs`, it gets its tensors in that
    dtype, and runs with autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)
    kind = _kind(device_type)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **keywords: Any) -> Any:
        enabled = is_autocast_enabled(kind)
        if enabled and cast_inputs:
            (args, keywords), enabled = converted((args, keywords), kind, cast_inputs), False
        ctx._autocast = autocast(kind, get_autocast_dtype(kind), enabled)
        with ctx._autocast:
            return fwd(ctx, *args, **keywords)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """For the `backward` of a `Function`, which then runs as its `custom_fwd` did."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *gradients: Any) -> Any:
        with ctx._autocast:
            return bwd(ctx, *gradients)

    return backward
