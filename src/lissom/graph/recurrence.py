"""The primitive that carries states along each row of `(batch, time, features)`, and its gradient.

A step is written as an ordinary graph over all times at once, on placeholders for the earlier states. What
depends on those becomes the primitive's own small program; the rest stays outside, as its inputs.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lissom.graph import layout, lines, reductions
from lissom.graph.layout import Result, iota
from lissom.graph.node import ELEMENTWISE, Node, Op, Type, const, topological
from lissom.shapes import sizes
from lissom.shapes.sizes import Shape


class Line(NamedTuple):
    """One value of a step. By `kind`, `detail` is:

    - state: the number of a state, as it was a step earlier
    - operand: the place of an input that broadcasts against the states
    - product: the place of the input matrix that multiplies the line `args[0]`
    - elementwise: the `attrs` of that primitive, which takes the lines `args`
    """

    kind: str
    detail: Any
    args: tuple[int, ...] = ()


class Step(NamedTuple):
    lines: tuple[Line, ...]
    results: tuple[int, ...]  # the line that gives each new state
    reverse: bool  # it runs from the end of each row

    def run(self, states: Sequence[Any], inputs: Sequence[Any], product: Any, elementwise: Any) -> list[Any]:
        """The new states, in whatever kind of value `product(a, b)` and `elementwise(attrs, *args)` take."""
        values: list[Any] = []
        for kind, detail, places in self.lines:
            args = [values[place] for place in places]
            if kind == "elementwise":
                values.append(elementwise(detail, *args))
            elif kind == "product":
                values.append(product(args[0], inputs[detail]))
            else:
                values.append((states if kind == "state" else inputs)[detail])
        return [values[place] for place in self.results]

    def firsts(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return inputs[1 : 1 + len(self.results)]


def _recur(step: Step, extent: Shape, *types: Type) -> Result:
    return types[1].dtype, (*extent, sum(first.shape[-1] for first in step.firsts(types)))


# The states after every step, side by side. `attrs` is a `Step`, and `sizes` are the batch and the time. The
# inputs are the numbers of the rows, longest first; each state's first value, as (batch, 1, width); then
# operands and matrices.
RECUR = Op("recur", _recur)


def placeholder(extent: Shape, first: Node) -> Node:
    """Stands for a state at every time, until `recur` takes it out."""
    return layout.expand(const(0, first.dtype), (*extent, first.shape[-1]))


def recur(results: Sequence[Node], earlier: Sequence[Node], firsts: Sequence[Node], reverse: bool) -> Node:
    """Runs the step that makes `results` of the placeholders `earlier`."""
    batch, time, _ = earlier[0].shape
    rows = lines.order(layout.LENGTHS(None, (time,)), 0, True) if sizes.is_ragged(time) else iota((batch,), 0)
    inputs = [rows, *firsts]
    program = [Line("state", number) for number in range(len(earlier))]
    inside = {node: number for number, node in enumerate(earlier)}
    outside: dict[Node, int] = {}

    def add(line: Line) -> int:
        program.append(line)
        return len(program) - 1

    def as_input(node: Node) -> int:
        """A node has one place among the operands and matrices, so its gradient counts once."""
        if node not in inputs[len(firsts) + 1 :]:
            inputs.append(node)
        return inputs.index(node, len(firsts) + 1)

    def line_of(node: Node) -> int:
        if node not in inside and node not in outside:
            outside[node] = add(Line("operand", as_input(node)))
        return inside[node] if node in inside else outside[node]

    for node in topological(results, earlier):
        if any(source in inside for source in node.inputs):
            if node.op is reductions.MATMUL:
                inside[node] = add(Line("product", as_input(node.inputs[1]), (inside[node.inputs[0]],)))
            else:
                assert node.op is ELEMENTWISE
                inside[node] = add(Line("elementwise", node.sig.attrs, tuple(map(line_of, node.inputs))))
    places = tuple(map(line_of, results))
    return RECUR(Step(tuple(program), places, reverse), (batch, time), *inputs)


def columns(x: Node, widths: Sequence[Any]) -> list[Node]:
    """The last dimension, cut into parts of these widths."""
    last = len(x.shape) - 1
    if len(widths) == 1:
        return [x]
    parts = []
    for start, width in zip(itertools.accumulate(widths, initial=0), widths, strict=False):
        shape = (*x.shape[:-1], width)
        index = iota(shape, last) + layout.size(start)
        parts.append(layout.gather_along(x, last, shape, index, trusted=True, once=True))
    return parts


def _at(states: Node, time: Node, shape: Shape, first: Node) -> Node:
    """The states at `time`, and `first` where a row has no such time."""
    inside = time.ge(0) & time.lt(layout.length(states.shape[1], 3))
    return inside.where(layout.gather_along(states, 1, shape, time, once=True), first)


def _before(states: Node, first: Node, reverse: bool) -> Node:
    return _at(states, iota(states.shape, 1) + (1 if reverse else -1), states.shape, first)


def final(states: Node, first: Node, reverse: bool) -> Node:
    """Each row's state after its last step, as (batch, 1, width). An empty row keeps its first."""
    time = layout.size(0) if reverse else layout.length(states.shape[1], 3) - 1
    return _at(states, time, first.shape, first)


Pull = Callable[[Sequence[tuple[Node, Node]], Sequence[Node], Sequence[Node]], list[Node]]


def gradient(node: Node, which: int, g: Node, pull: Pull) -> Node:
    """What the later steps ask of each state is itself a recurrence, in the other direction. Given that, the
    gradient of any input is that of one step, at all times at once."""
    step, extent, inputs = node.sig.attrs, node.shape[:2], node.inputs
    firsts = step.firsts(inputs)
    widths = [first.shape[-1] for first in firsts]
    earlier = [_before(*pair, step.reverse) for pair in zip(columns(node, widths), firsts, strict=True)]
    results = step.run(earlier, inputs, reductions.matmul, lambda attrs, *args: ELEMENTWISE(attrs, (), *args))
    direct = columns(layout.expand(g, node.shape), widths)

    def pulled(later: Sequence[Node], wanted: Sequence[Node]) -> list[Node]:
        seeds = [(result, a + b) for result, a, b in zip(results, direct, later, strict=True)]
        return pull(seeds, [*earlier, *inputs], wanted)

    nothing = [layout.expand(const(0, node.dtype), first.shape) for first in firsts]
    later = [placeholder(extent, first) for first in firsts]
    asked = columns(recur(pulled(later, earlier), later, nothing, not step.reverse), widths)
    if which <= len(firsts):
        return final(asked[which - 1], nothing[which - 1], not step.reverse)
    later = [_before(*pair, not step.reverse) for pair in zip(asked, nothing, strict=True)]
    return pulled(later, [inputs[which]])[0]
