"""A Lissom module as a PyTorch module."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch

import lissom as ls
from lissom import nn
from lissom.torch_bridge.calls import call, untraced
from lissom.torch_bridge.tensors import from_torch, to_torch


class TorchModule(torch.nn.Module):
    """Runs the Lissom module `lissom_module`. Its parameters and buffers are PyTorch's, under the same names
    and in the same memory, so PyTorch's optimisers, `state_dict`, `train` and `to` all work."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.lissom_module = module
        _mirror(module, self, {})

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the Lissom module, with PyTorch's tensors in and out."""
        return untraced(self._forward)(args, kwargs)

    def _forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        pairs = list(_pairs(self.lissom_module, self))
        slots = [(ours, theirs, name) for ours, theirs in pairs for name in theirs._parameters]
        for ours, theirs in pairs:
            ours.training = theirs.training
            for name, buffer in theirs._buffers.items():
                _follow(ours._buffers[name], buffer)
        for ours, theirs, name in slots:
            _follow(ours._parameters[name], theirs._parameters[name])

        def run(weights: list[ls.Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            kept = [ours._parameters[name] for ours, _, name in slots]
            try:
                for (ours, _, name), weight in zip(slots, weights, strict=True):
                    ours._parameters[name] = ours.__dict__[name] = weight  # type: ignore[assignment]
                return self.lissom_module(*args, **kwargs)
            finally:
                for (ours, _, name), parameter in zip(slots, kept, strict=True):
                    ours._parameters[name] = ours.__dict__[name] = parameter

        before = [dict(ours._buffers) for ours, _ in pairs]
        result = call(run, ([getattr(theirs, name) for _, theirs, name in slots], args, kwargs), {})
        for (ours, theirs), buffers in zip(pairs, before, strict=True):
            for name, new in ours._buffers.items():
                if new is not None and new is not buffers.get(name):  # assigned, rather than written to
                    theirs.register_buffer(name, to_torch(new), name not in ours._unsaved_buffers)
        return result

    def extra_repr(self) -> str:
        return type(self.lissom_module).__name__


def _mirror(ours: nn.Module, theirs: torch.nn.Module, made: dict[Any, Any]) -> torch.nn.Module:
    """Gives `theirs` the members of `ours`. What is tied in one is tied in the other."""
    made[ours], theirs.training = theirs, ours.training
    for name, parameter in ours._parameters.items():
        if parameter is not None:
            if parameter not in made:
                made[parameter] = torch.nn.Parameter(to_torch(parameter), parameter.requires_grad)
            theirs.register_parameter(name, made[parameter])
    for name, buffer in ours._buffers.items():
        if buffer is not None:
            theirs.register_buffer(name, to_torch(buffer), name not in ours._unsaved_buffers)
    for name, child in ours._modules.items():
        if child is not None:
            theirs.add_module(name, made[child] if child in made else _mirror(child, torch.nn.Module(), made))
    return theirs


def _pairs(ours: nn.Module, theirs: Any) -> Iterator[tuple[nn.Module, Any]]:
    yield ours, theirs
    for name, child in theirs._modules.items():
        yield from _pairs(ours._modules[name], child)


def _follow(ours: Any, theirs: torch.Tensor) -> None:
    """Shares the memory again, if PyTorch has given its tensor other memory, as `to` and `deepcopy` do."""
    cell = ours._storage()
    start = cell.node.data.ptr + ours.storage_offset() * ours.itemsize if cell.shared else None
    if theirs.is_nested or start != theirs.data_ptr():
        ours.data = from_torch(theirs)
