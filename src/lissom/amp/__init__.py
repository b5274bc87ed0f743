"""Mixed precision, as in `torch.amp`."""

from lissom.amp.modes import autocast, custom_bwd, custom_fwd, is_autocast_available
from lissom.amp.scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
