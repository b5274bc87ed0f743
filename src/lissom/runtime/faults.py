"""Errors that depend on values. A failed check marks the results that depend on it, and spoils nothing else."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lissom.backends.interface import Backend, Buffer
from lissom.graph.node import LEAF, Node, topological
from lissom.graph.reductions import NO_FAULT
from lissom.runtime import callers
from lissom.runtime.program import Program

SPOILED: weakref.WeakSet[Buffer] = weakref.WeakSet()  # usually empty, and then inputs need no look


def spoil(buffer: Buffer, error: Callable[[], Exception]) -> None:
    buffer.error = error
    SPOILED.add(buffer)


def mark(
    program: Program,
    backend: Backend,
    nodes: Sequence[Node],
    outputs: Sequence[Node],
    buffers: Sequence[Buffer],
) -> None:
    errors: dict[Node, Any] = {}
    if SPOILED:
        errors = {node: node.data.error for node in nodes if node.op is LEAF and node.data.error}
    for check, buffer in zip(program.checks, buffers[len(outputs) :], strict=False):
        fault = int(backend.download(buffer).view(np.int64)[0])
        if fault != NO_FAULT:
            known = dict(zip(program.size_names, program.sizes, strict=True))
            message = check.message.format(fault, *(eval(repr(size), {}, known) for size in check.sizes))
            site = nodes[check.place].data
            errors.setdefault(
                nodes[check.place],
                functools.partial(check.error, f"{message}\n  {callers.describe(site)}" if site else message),
            )
    program.sizes = ()
    if errors:
        for node in topological(outputs):
            earlier = next((errors[source] for source in node.inputs if source in errors), None)
            if earlier:  # the first cause, not what it led to
                errors[node] = earlier
        for node, buffer in zip(outputs, buffers, strict=False):
            if node in errors:
                spoil(buffer, errors[node])
