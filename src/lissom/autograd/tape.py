"""The history of each tensor that requires a gradient.

Reading such a tensor gives its node wrapped in a tag, whose birth is set to `TAGGED`. Every node built on a
tag inherits that birth, so `wrap` notices it with the same comparison that keeps the budget, and work without
gradients pays nothing. `record` then takes the tags out again and notes a `Step` for each node above them.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from lissom.autograd.modes import MODE
from lissom.graph.derivatives import VJP, zeros
from lissom.graph.node import Node, Op, Signature, Type, signature
from lissom.handles.tensor import TAGGED, Tensor, wrap
from lissom.shapes.memo import MEMO, WAITING, remember

TAG = Op("tag", lambda _, __, x: (x.dtype, x.shape), lambda _, __, x: x, cheap=True)
ALIAS = Op("alias", TAG.infer, TAG.expand, cheap=True)

# Stands in for an input whose type is all that a gradient needs, so its value can be freed or overwritten.
_ABSENT = Op(
    "absent",
    lambda attrs, shape: (attrs[1], shape),
    lambda attrs, shape: zeros(attrs[1], shape),
    placed=True,
    cheap=True,
)

_numbers = itertools.count()


class Edge:
    """How a tensor came about: its `grad_fn`. Later edges have higher numbers than those they come from."""

    sources: Sequence[Edge | None] = ()
    hooks: dict[Any, Callable[[Tensor], Tensor | None]] | None = None
    keeper: weakref.ref[Tensor] | None = None  # the tensor whose `grad` takes this edge's gradient
    output_nr = 0

    def __init__(self) -> None:
        self.number = next(_numbers)

    def name(self) -> str:
        raise NotImplementedError

    def backward(self, gradient: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        """The gradient of each wanted source."""
        return ()

    def release(self) -> None:
        """Lets go of saved values."""

    @property
    def next_functions(self) -> tuple[tuple[Edge | None, int], ...]:
        return tuple((source, source.output_nr if source else 0) for source in self.sources)

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class Accumulate(Edge):
    """The edge of a leaf."""

    def __init__(self, variable: Tensor) -> None:
        super().__init__()
        self.keeper = weakref.ref(variable)

    @property
    def variable(self) -> Tensor | None:
        return self.keeper() if self.keeper else None

    def name(self) -> str:
        return "AccumulateGrad"


def released(name: str) -> RuntimeError:
    return RuntimeError(
        f"Trying to backward through the graph a second time, but the values that {name} saved have "
        "been freed. "
        "Specify retain_graph=True if you need to backward through the graph a second time."
    )


class Step(Edge):
    """A recorded node. Nodes never change, so a later write cannot spoil what is saved here."""

    def __init__(
        self, sig: Signature, inputs: Sequence[Node], sources: Sequence[Edge | None], site: Any = None
    ) -> None:
        self.number = next(_numbers)
        self.sig, self.sources, self.site = sig, sources, site
        self.linear = sig.op.linear
        self.saved: list[Node] | None = list(inputs)
        if self.linear:
            for place, x in enumerate(inputs[: self.linear]):
                if x.type.device and x.type.dtype.category > 1:
                    self.saved[place] = absent(x.type)

    def name(self) -> str:
        return f"{self.sig.op.name.title().replace('_', '')}Backward0"

    def backward(self, gradient: Tensor, wanted: Sequence[bool]) -> Sequence[Tensor | None]:
        sig, saved = self.sig, self.saved
        if saved is None:
            raise released(self.name())
        inputs = map(tagged, saved, self.sources) if MODE.enabled and not self.linear else saved
        nodes = (gradient._node or gradient._read(), *inputs)
        results: list[Tensor | None] = []
        for which, is_wanted in enumerate(wanted):
            step = is_wanted and (MEMO.get((sig, which, nodes[0].type)) or self._gradient(which, nodes))
            # Each node needs a tuple of its own, as the runtime counts references to find what is held.
            results.append(wrap(Node(step, (*nodes,), self.site)) if step else None)
        return results

    def _gradient(self, which: int, nodes: Sequence[Node]) -> Signature:
        sig, given = self.sig, nodes[0].type
        unsaved = tuple([place for place, x in enumerate(nodes[1:]) if self.linear and x.sig.op is _ABSENT])
        attrs = (sig.op, sig.attrs, which, unsaved)
        if given is sig.type and type(given) is type(nodes[which + 1].type) is Type and not WAITING:
            step = Signature(VJP, attrs, sig.sizes, len(nodes), nodes[which + 1].type)  # nothing to check
        else:
            step = signature(VJP, attrs, sig.sizes, *[x.type for x in nodes])
        return remember((sig, which, given), step)

    def release(self) -> None:
        if not self.linear:
            self.saved = None


def absent(type: Type) -> Node:
    key = (_ABSENT, type)
    return Node(MEMO.get(key) or remember(key, _keeping(_ABSENT, (type.device, type.dtype), type, 0)), ())


def tagged(node: Node, edge: Edge | None) -> Node:
    if edge is None:
        return node
    key = (TAG, node.type)
    tag = Node(MEMO.get(key) or remember(key, _keeping(TAG, None, node.type, 1)), (node,), edge)
    tag.born = TAGGED
    return tag


def _keeping(op: Op, attrs: Any, type: Type, arity: int) -> Signature:
    """The signature of an op whose result has a type that is at hand. One with no input takes the shape."""
    shape = () if arity else type.shape
    if type.__class__ is Type:
        return Signature(op, attrs, shape, arity, type)
    return signature(op, attrs, shape, *[type] * arity)


def record(node: Node, seen: dict[Node, tuple[Node, Edge | None]] | None = None) -> tuple[Node, Edge | None]:
    """A copy of `node` without tags, and its edge. It recurses over the few nodes of one user call only."""
    if node.born != TAGGED:
        return node, None
    if node.sig.op is TAG:
        return node.inputs[0], node.data
    seen = {} if seen is None else seen
    if node not in seen:
        inputs, sources, is_moved = [], [], False
        for source in node.inputs:
            edge = None
            if source.born == TAGGED:
                source, edge = (
                    (source.inputs[0], source.data) if source.sig.op is TAG else record(source, seen)
                )
                is_moved = is_moved or edge is not None
            inputs.append(source)
            sources.append(edge)
        edge = (
            Step(node.sig, inputs, sources, node.data) if is_moved and node.type.dtype.category > 1 else None
        )
        seen[node] = Node(node.sig, tuple(inputs), node.data), edge
    return seen[node]


def passed_on(edge: Edge | None, type: Type) -> Edge:
    """A new edge for the same value."""
    return Step(signature(ALIAS, None, (), type), [absent(type)], [edge])
