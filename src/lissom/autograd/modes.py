"""Whether this thread records gradients."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator


class _Mode(threading.local):
    enabled = True


MODE = _Mode()


def is_grad_enabled() -> bool:
    return MODE.enabled


@contextlib.contextmanager
def _setting(enabled: bool) -> Iterator[None]:
    previous, MODE.enabled = MODE.enabled, enabled
    try:
        yield
    finally:
        MODE.enabled = previous


def no_grad() -> contextlib._GeneratorContextManager[None]:
    """A context or decorator in which gradients are off."""
    return _setting(False)


def enable_grad() -> contextlib._GeneratorContextManager[None]:
    return _setting(True)


def inference_mode(mode: bool = True) -> contextlib._GeneratorContextManager[None]:
    return _setting(not mode)
