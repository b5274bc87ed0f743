"""Errors that depend on values. A failed check marks the results that depend on it, and nothing else."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lissom.backends.interface import Backend, Buffer
from lissom.graph.node import LEAF, Node, topological
from lissom.graph.reductions import NO_FAULT
from lissom.graph.symbolic import Check, Graph
from lissom.runtime import callers
from lissom.shapes.devices import CPU

Failure = Callable[[], Exception]

# The buffers that have an error or flags. It is usually empty, and then inputs need no look.
SPOILED: set[weakref.ref[Buffer]] = set()
MOST_FLAGS = 64  # a value that depends on more waits for them, so that a long loop does not pile them up


def _watch(buffer: Buffer) -> None:
    SPOILED.add(weakref.ref(buffer, SPOILED.discard))


def integer_in(backend: Backend, buffer: Buffer) -> int:
    """The one int64 that a check or a count gives."""
    return backend.download(buffer).view(np.int64).item(0)


class Flag:
    """The result of a check, left on its device until a value that depends on it is read."""

    def __init__(self, backend: Backend, buffer: Buffer, check: Check, sizes: dict[str, Any], site: Any):
        self.backend, self.buffer, self.check, self.sizes, self.site = backend, buffer, check, sizes, site

    @functools.cached_property
    def error(self) -> Failure | None:
        fault = integer_in(self.backend, self.buffer)
        if fault == NO_FAULT:
            return None
        told = [eval(repr(size), {}, self.sizes) for size in self.check.sizes]  # a size prints as Python
        where = f"\n  {callers.describe(self.site)}" if self.site else ""
        return functools.partial(self.check.error, self.check.message.format(fault, *told) + where)


def settle(buffer: Buffer) -> None:
    """Waits for the buffer's flags. The first cause is the one reported."""
    buffer.error = buffer.error or next((flag.error for flag in buffer.flags if flag.error), None)
    buffer.flags = ()
    if not buffer.error:
        SPOILED.discard(weakref.ref(buffer))


class Tracker:
    """Passes errors from the inputs and checks of one program on to the outputs that depend on them."""

    def __init__(self, graph: Graph, backend: Backend, outputs: Sequence[int]) -> None:
        self.checks, self.names, self.backend, self.outputs = graph.checks, graph.names, backend, outputs
        self._causes: list[list[int]] = []

    def causes(self, nodes: Sequence[Node]) -> list[list[int]]:
        """For each output, the places of the leaves and checked nodes that it depends on, earliest first."""
        if not self._causes:
            places = {node: place for place, node in enumerate(nodes)}
            checked = {nodes[check.place] for check in self.checks}
            order = topological(nodes[place] for place in self.outputs)
            suspects = [node for node in order if node.op is LEAF or node in checked]
            bits = {node: 1 << number for number, node in enumerate(suspects)}
            for node in order:
                for source in node.inputs:
                    bits[node] = bits.get(node, 0) | bits.get(source, 0)
            self._causes = [
                [places[node] for number, node in enumerate(suspects) if reached >> number & 1]
                for reached in (bits.get(nodes[place], 0) for place in self.outputs)
            ]
        return self._causes

    def mark(self, nodes: Sequence[Node], buffers: Sequence[Buffer], sizes: Sequence[Any]) -> None:
        """`buffers` are the outputs of a run, then the results of its checks."""
        at_hand = nodes[0].type.device is CPU
        flags: dict[int, tuple[Flag, ...]] = {}
        errors: dict[int, Any] = {}
        for place, node in enumerate(nodes if SPOILED else ()):
            if node.sig.op is LEAF:
                if node.data.error:
                    errors[place] = node.data.error
                elif node.data.flags:
                    flags[place] = node.data.flags
        for number, check in enumerate(self.checks, len(self.outputs)):
            if not at_hand or integer_in(self.backend, buffers[number]) != NO_FAULT:
                known = dict(zip(self.names, sizes, strict=True))
                flag = Flag(self.backend, buffers[number], check, known, nodes[check.place].data)
                flags[check.place] = (*flags.get(check.place, ()), flag)
        if not (flags or errors):
            return
        for causes, buffer in zip(self.causes(nodes), buffers, strict=False):
            buffer.error = next((errors[place] for place in causes if place in errors), None)
            buffer.flags = tuple({flag: None for place in causes if place in flags for flag in flags[place]})
            if buffer.error or buffer.flags:
                _watch(buffer)
                if at_hand or len(buffer.flags) > MOST_FLAGS:
                    settle(buffer)
