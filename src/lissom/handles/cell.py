"""The storage that aliases share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.backends.interface import Buffer
from lissom.graph import layout
from lissom.graph.node import BYTES_A_TICK, CLOCK, TICKS_AN_INPUT, Node, Op, Type, const, leaf, type_of
from lissom.handles.view import View
from lissom.runtime.budget import attend
from lissom.runtime.devices import BACKENDS, LOCK
from lissom.runtime.evaluate import evaluate, read
from lissom.runtime.faults import integer_in
from lissom.runtime.program import references
from lissom.shapes.devices import CPU, META
from lissom.shapes.memo import TRACES
from lissom.shapes.traced import current_trace

_NO_DATA = Buffer()  # of the leaves on the meta device


def upload(array: NDArray[Any], type: Type) -> Node:
    """A leaf with a copy of `array`, whose elements are in storage order."""
    if TRACES and (trace := current_trace()):
        return trace.upload(array, type)
    CLOCK.now += TICKS_AN_INPUT + array.nbytes // BYTES_A_TICK
    return uploaded(array, type)


def uploaded(array: NDArray[Any], type: Type) -> Node:
    return leaf(type, _NO_DATA if type.device is META else BACKENDS[type.device].upload(array))


_BLANK = Op(
    "blank",
    lambda attrs, shape: (attrs[1], shape),
    lambda attrs, shape: layout.expand(const(0, attrs[1]), shape),
    placed=True,
    featured=True,
)


def unfilled(type: Type) -> Node:
    """A value that must be overwritten in full before anything reads it."""
    if TRACES and current_trace():
        return _BLANK((type.device, type.dtype), type.shape)
    CLOCK.now += int(type.nbytes) // BYTES_A_TICK
    return leaf(type, BACKENDS[type.device].allocate(int(type.nbytes)))


def moved(node: Node, target: Any) -> Node:
    """The node's value on another device."""
    type = type_of(node.dtype, node.shape, target)
    return leaf(type, _NO_DATA) if target is META else upload(host_array(node), type)


def look_at(node: Node) -> None:
    """Deals with a node older than the clock's patience. On the meta device there is nothing to run."""
    if node.type.device is META:
        node.become_leaf(node.type, _NO_DATA)
    else:
        attend(node)


def host_array(node: Node, view: View | None = None) -> NDArray[Any]:
    """A node's value, or a plain view of it, as an array over its own memory where that is on the host.
    A ragged value comes packed, as one dimension."""
    memory, type = BACKENDS[node.type.device].download(read(node)), node.type
    if view is None:
        return np.ndarray((type.numel,) if type.ragged else type.shape, type.dtype.numpy, memory)
    dtype = view.type.dtype.numpy
    if not view.type.numel:
        return np.ndarray(view.type.shape, dtype, memory)
    # Only along a dimension of size 1 can a stride be too large for NumPy.
    steps = tuple([stride * dtype.itemsize if stride < 1 << 58 else 0 for stride in view.strides])
    return np.ndarray(view.type.shape, dtype, memory, view.offset * dtype.itemsize, steps)


def read_count(node: Node) -> int:
    """The value of a 0-d int64 node."""
    return integer_in(BACKENDS[node.type.device], read(node))


class Cell:
    """Holds the current value of a base tensor, whose elements in storage order are the storage. A write puts
    a new node here, so earlier readers keep the earlier value.

    While the memory is `shared` with outsiders, the node is a leaf that no other node reads: a read takes a
    snapshot, and a write happens at once.
    """

    __slots__ = ("node", "pinned", "puts", "readers", "shared", "version")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.version = 0
        self.puts = 0  # how many partial writes in a row are pending
        self.readers: list[Node] | None = None  # small parts of a large value, which may still be pending
        self.shared = False
        self.pinned = False  # a bare pointer has been given out, so sharing never ends

    def is_shared(self) -> bool:
        if self.shared and not (self.pinned or self.node.data.is_exported()):
            self.shared = False
        return self.shared

    def note(self, part: Node) -> None:
        """Remembers a node that reads a small part of the value."""
        if self.readers is None:
            self.readers = []
        elif not len(self.readers) & len(self.readers) - 1:  # at each doubling
            self.readers = self._waiting()
        self.readers.append(part)

    def _waiting(self) -> list[Node]:
        readers = self.readers or []
        counts = references(readers)
        return [part for part, count in zip(readers, counts, strict=True) if count and part.inputs]

    def release(self) -> None:
        """Computes the pending reads of small parts. They would keep the present value alive, so that
        changing any of it would copy all of it. If they cost more than that copy, they stay pending."""
        waiting, self.readers = self._waiting(), None
        if sum(max(part.type.nbytes, BYTES_A_TICK) for part in waiting) < self.node.type.nbytes:
            for part in waiting:
                evaluate(part)

    def share(self) -> None:
        """Gets the memory ready to be handed out."""
        if TRACES and (trace := current_trace()):
            trace.give_up("it shares a tensor's memory")
        if not self.shared:
            with LOCK:
                if self.readers:
                    self.release()
                buffer = read(self.node)
                if references([self.node])[0] > 1 or buffer.borrowed:  # its other readers keep the original
                    self.node = leaf(self.node.type, BACKENDS[self.node.type.device].copy(buffer))
                self.node.data.derived = None
                self.shared = True

    def snapshot(self, view: View | None) -> Node:
        if TRACES and (trace := current_trace()) and (node := trace.tensors.snapshots.get(self)):
            return view.of(node) if view else node
        if view and is_plain(view) and view.type.device is CPU and view.type.nbytes <= view.root.nbytes:
            return upload(host_array(self.node, view), view.type)
        CLOCK.now += self.node.type.nbytes // BYTES_A_TICK
        copy = leaf(self.node.type, BACKENDS[self.node.type.device].copy(self.node.data))
        return view.of(copy) if view else copy


def is_plain(view: View) -> bool:
    """Whether a strided array can stand for the view."""
    return view.exact and not (view.type.ragged or view.flags)
