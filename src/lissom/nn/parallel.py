"""`DistributedDataParallel`: one copy of a model on each rank, and gradients averaged between them."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import lissom as ls
from lissom.autograd.engine import after_backward
from lissom.backends.host import BorrowedBuffer
from lissom.graph.node import leaf, type_of
from lissom.handles.reading import peek
from lissom.handles.tensor import wrap
from lissom.nn.module import Module
from lissom.ranks.collectives import broadcast, digest, reduce_in_place
from lissom.ranks.group import world
from lissom.shapes.devices import CPU

_ABSENT, _DENSE, _SPARSE = b"\0\1\2"


class DistributedDataParallel(Module):
    """Wraps `module`, whose parameters and buffers all ranks take from rank 0. Each `backward` that reaches
    them ends by averaging their gradients over the ranks.

    A parameter that only some ranks used counts as zero on the others, so `find_unused_parameters` changes
    nothing. Nor does `device_ids`. With `broadcast_buffers`, each training step starts from rank 0's buffers.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        *,
        broadcast_buffers: bool = True,
        find_unused_parameters: bool = False,
    ) -> None:
        super().__init__()
        self.module, self.broadcast_buffers = module, broadcast_buffers
        self._syncing, self._averaged = True, False
        self._trained: list[ls.Tensor] = []
        self._hooked: weakref.WeakSet[Any] = weakref.WeakSet()
        state = [*module.parameters(), *module.buffers()]
        world().agree(f"DistributedDataParallel(a module with {len(state)} tensors)")
        for tensor in state:
            broadcast(tensor)
        self._watch()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the module."""
        if ls.is_grad_enabled():
            self._watch()
            if self._averaged and self.broadcast_buffers:
                for buffer in self.module.buffers():
                    broadcast(buffer)
            self._averaged = False
        return self.module(*args, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Inside the block, gradients only add up on each rank. The next `backward` averages them all."""
        previous, self._syncing = self._syncing, False
        try:
            yield
        finally:
            self._syncing = previous

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_hooked": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _hooked=weakref.WeakSet())

    def _watch(self) -> None:
        """Parameters may have been unfrozen or replaced since the last call."""
        wrapper = weakref.ref(self)

        def reached(_: ls.Tensor) -> None:
            if (self := wrapper()) is not None and self._syncing:
                after_backward(self._average)

        self._trained[:] = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        for parameter in self._trained:
            if parameter._edge not in self._hooked:
                self._hooked.add(parameter._edge)
                parameter.register_hook(reached)

    def _average(self) -> None:
        group, self._averaged = world(), True
        if group.size == 1:
            return
        parameters = self._trained
        ls.sync(*[p.grad for p in parameters if p.grad is not None])
        shapes = digest([(p.dtype.name, p._type.shape) for p in parameters])
        kinds = group.agree(f"backward(parameters {shapes})", bytes(map(_kind, parameters)))
        dense: dict[ls.dtype, list[ls.Tensor]] = {}
        with ls.no_grad():
            for parameter, *found in zip(parameters, *kinds, strict=True):
                if _DENSE in found:
                    dense.setdefault(parameter.dtype.compute, []).append(parameter)
                elif _SPARSE in found:
                    parts = [
                        part for part in group.agree("backward(sparse)", parameter.grad) if part is not None
                    ]
                    parameter.grad = sum(parts[1:], parts[0]) / group.size
            for dtype, alike in dense.items():
                _average_dense(alike, dtype)


def _kind(parameter: ls.Tensor) -> int:
    return _ABSENT if parameter.grad is None else _DENSE if parameter.grad.layout is ls.strided else _SPARSE


def _average_dense(parameters: list[ls.Tensor], dtype: ls.dtype) -> None:
    """All gradients travel as one message, and are then read where they arrived."""
    bounds = list(itertools.accumulate((parameter._type.numel for parameter in parameters), initial=0))
    message, size = np.empty(bounds[-1], dtype.numpy), world().size
    parts = [message[start:stop] for start, stop in itertools.pairwise(bounds)]
    for parameter, part in zip(parameters, parts, strict=True):
        grad = parameter.grad
        own = 0 if grad is None else peek(grad if grad.layout is ls.strided else grad.to_dense()).ravel()
        np.divide(own, size, out=part, dtype=part.dtype)
    reduce_in_place(message, "SUM")
    for parameter, part in zip(parameters, parts, strict=True):
        mean = wrap(leaf(type_of(dtype, parameter._type.shape, CPU), BorrowedBuffer(part, len(part))))
        parameter._grad = mean if dtype is parameter.dtype and parameter.device is CPU else mean.to(parameter)
