"""`lissom.amp` under PyTorch's older names, which imply CUDA."""

import functools

from lissom import amp
from lissom.shapes import dtypes

GradScaler = functools.partial(amp.GradScaler, "cuda")
custom_fwd = functools.partial(amp.custom_fwd, device_type="cuda")
custom_bwd = functools.partial(amp.custom_bwd, device_type="cuda")


def autocast(
    enabled: bool = True, dtype: dtypes.dtype = dtypes.float16, cache_enabled: bool = True
) -> amp.autocast:
    return amp.autocast("cuda", dtype, enabled)
