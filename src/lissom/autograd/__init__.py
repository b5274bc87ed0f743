"""Reverse-mode differentiation, as in `torch.autograd`."""

from lissom.autograd import forward_ad, rules
from lissom.autograd.checking import GradcheckError, gradcheck, gradgradcheck
from lissom.autograd.engine import backward, grad
from lissom.autograd.function import Function
from lissom.autograd.modes import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)

__all__ = [
    "Function",
    "GradcheckError",
    "backward",
    "enable_grad",
    "forward_ad",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "inference_mode",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "no_grad",
    "rules",
    "set_grad_enabled",
]
