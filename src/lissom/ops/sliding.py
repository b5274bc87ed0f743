"""What pooling and convolution share: a window that slides over the last dimensions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lissom.graph import layout
from lissom.graph.layout import iota
from lissom.graph.node import Node, Type
from lissom.graph.reductions import reduce
from lissom.ops.creation import parse_shape
from lissom.shapes import sizes
from lissom.shapes.ragged import Table, derive, minimum
from lissom.shapes.sizes import Shape

_MOST_UNROLLED = 49


class Window(NamedTuple):
    """How the window moves along one dimension. It is built into programs; the dimension's size is not."""

    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    overhangs: bool = False  # the last position may reach past the padding

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation


def per_dimension(name: str, role: str, value: Any, count: int, least: int) -> Shape:
    """An argument that gives one number for all `count` dimensions, or one for each."""
    values = parse_shape((value,))
    if len(values) not in (1, count):
        raise RuntimeError(f"{name}: {role} must be an int or a tuple of {count}, but got {value}")
    if not least <= min(values) <= max(values) < 1 << 31:
        raise RuntimeError(f"{name}: {role} must be at least {least} and fit in 32 bits, but got {value}")
    return values * (count // len(values))


def check_rank(name: str, x: Type, count: int) -> None:
    batch = sizes.batch_rank(x.shape)
    if len(x.shape) - count < batch:
        raise RuntimeError(
            f"{name}: the window would slide across the rows of shape {list(x.shape)}, as they differ; "
            "use to_padded_tensor() first"
        )
    if not 1 <= len(x.shape) - count <= 2 + batch:
        raise RuntimeError(
            f"{name} expects an input of {count + 1} or {count + 2} dimensions, not of shape {list(x.shape)}"
        )


def check_channels(name: str, x: Type, dim: int) -> None:
    if dim < sizes.batch_rank(x.shape) or dim in x.ragged:
        raise RuntimeError(
            f"{name}: the channels, dimension {dim} of shape {list(x.shape)}, must be the same in every row; "
            "transpose or unsqueeze to (batch, channels, length, ...) first"
        )


def _places(size: Any, *window: Any) -> Any:
    w = Window(*window)
    room = size + (w.before + w.after - w.reach - 1)
    if w.overhangs:
        room = minimum(room + (w.stride - 1), size + (w.before - 1))
    return room // w.stride + 1


def _places_in_rows(lengths: Table, *window: Any) -> Table:
    return _places(lengths, *window).clip(0) * (lengths > 0)


def positions(name: str, x: Type, windows: Sequence[Window]) -> Shape:
    """How many places the window takes along each dimension: none in a ragged row too short to hold it."""
    counts = tuple(
        [
            derive(_places_in_rows, size, *w) if sizes.is_ragged(size) else _places(size, *w)
            for w, size in zip(windows, x.shape[-len(windows) :], strict=True)
        ]
    )
    if any(sizes.hint(count) < 1 for count in counts if not sizes.is_ragged(count)):
        raise RuntimeError(
            f"{name}: a kernel that spans {[w.reach + 1 for w in windows]} does not fit in the padded input, "
            f"of shape {list(x.shape)} before padding"
        )
    sizes.check_shape(name, (*x.shape, *counts))
    return counts


class Tap(NamedTuple):
    """A part of the window, at every position. Its nodes broadcast to `shape`: the result's, followed by the
    window's dimensions if all parts are taken at once."""

    windows: Sequence[Window]
    rank: int  # of the result
    shape: Shape
    offsets: Sequence[Node]

    @property
    def leading(self) -> list[Node]:
        return [iota(self.shape, dim) for dim in range(self.rank - len(self.windows))]

    @property
    def places(self) -> list[Node]:
        """Where it lies in the input, along each of the window's dimensions."""
        return [
            iota(self.shape, dim) * w.stride + offset * w.dilation - w.before
            for dim, (w, offset) in enumerate(zip(self.windows, self.offsets, strict=True), len(self.leading))
        ]

    def read(self, x: Node) -> Node:
        """Zero in the padding."""
        inside = not any(w.before or w.after or w.overhangs for w in self.windows)
        return layout.gather(x, self.shape, [*self.leading, *self.places], trusted=inside)

    def unless_padding(self, x: Node, value: Node, otherwise: float) -> Node:
        for w, place, size in zip(self.windows, self.places, x.shape[-len(self.windows) :], strict=True):
            if w.before or w.after or w.overhangs:
                value = (place.ge(0) & place.lt(layout.length(size, len(self.shape)))).where(value, otherwise)
        return value


def over_windows(how: str, shape: Shape, windows: Sequence[Window], term: Callable[[Tap], Node]) -> Node:
    """Reduces `term` over each window. A small one is written out, so that vectors run along the result."""
    taps, rank = [w.taps for w in windows], len(shape)
    if math.prod(taps) <= _MOST_UNROLLED:
        offsets = itertools.product(*([layout.size(tap) for tap in range(count)] for count in taps))
        terms = [term(Tap(windows, rank, shape, offset)) for offset in offsets]
        return layout.expand(functools.reduce(lambda a, b: a.call(how, b), terms), shape)
    whole, dims = (*shape, *taps), range(rank, rank + len(taps))
    return reduce(
        how, layout.expand(term(Tap(windows, rank, whole, [iota(whole, dim) for dim in dims])), whole), dims
    )
