"""Gradient modes. Gradients themselves are not recorded yet, so the modes only keep their flag."""

from lissom.autograd.modes import enable_grad, inference_mode, is_grad_enabled, no_grad

__all__ = ["enable_grad", "inference_mode", "is_grad_enabled", "no_grad"]
