"""Lower precision for float32 products, for those who ask."""

from __future__ import annotations

from lissom.backends.interface import PRECISION
from lissom.handles.reading import sync
from lissom.ops.registry import utility
from lissom.runtime.devices import BACKENDS, LOCK


@utility
def get_float32_matmul_precision() -> str:
    """The setting of `set_float32_matmul_precision`."""
    return PRECISION.float32_matmul


@utility
def set_float32_matmul_precision(precision: str) -> None:
    """With "high" or "medium", float32 matmul and attention on a GPU use TF32. The default is "highest"."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    with LOCK:
        if precision != PRECISION.float32_matmul and any(device.type == "cuda" for device in BACKENDS):
            sync()  # what was recorded before keeps the precision of its time
        PRECISION.float32_matmul = precision
