"""Lissom inside PyTorch: tensors both ways, and functions and modules that gradients flow through.

This is the only package that imports PyTorch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, overload

from lissom import nn
from lissom.torch_bridge.calls import call
from lissom.torch_bridge.modules import TorchModule
from lissom.torch_bridge.tensors import from_torch, to_torch

__all__ = ["TorchModule", "from_torch", "to_torch", "wrap"]


@overload
def wrap(target: nn.Module) -> TorchModule: ...
@overload
def wrap(target: Callable[..., Any]) -> Callable[..., Any]: ...
def wrap(target: Callable[..., Any]) -> Callable[..., Any]:
    """A Lissom function as a PyTorch function, or a Lissom module as a `TorchModule`. It can be a decorator.

    The result takes and gives PyTorch tensors, dense or jagged, in any nesting of tuples, lists and dicts.
    Other values pass as they are. PyTorch's `backward` reaches the arguments and a module's parameters.
    """
    if isinstance(target, nn.Module):
        return TorchModule(target)
    if not callable(target):
        raise TypeError(f"wrap needs a function or a lissom.nn.Module, not {type(target).__name__}")

    @functools.wraps(target)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return call(target, args, kwargs)

    return wrapped
