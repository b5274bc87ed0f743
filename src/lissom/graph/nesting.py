"""Rewrites a graph of primitives without nested ragged sizes, so that no back end meets one.

`(documents, sentences, tokens, width)` becomes `(all sentences, 1, tokens, width)`, which lies in memory the
same way. The 1 keeps every dimension's number, so a primitive that works within rows needs no change. A value
in this form is said to be flat in `outer`, the ragged size whose elements have become its batch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lissom.graph import layout, origins
from lissom.graph.layout import ARRANGE, EXPAND, GATHER, IOTA, PACK, POSITIONS, PUT, RESHAPE, UNPACK, iota
from lissom.graph.node import ELEMENTWISE, LEAF, Node, leaf, topological, type_of
from lissom.graph.reductions import CHECKED, MATMUL, REDUCE, TILED
from lissom.shapes import sizes
from lissom.shapes.ragged import levels, spread
from lissom.shapes.sizes import Shape, flattened, nesting


def _rank(outer: Any) -> int:
    """How many dimensions the batch of a flat value stands for."""
    return outer.depth + 1 if outer else 1


def _starts_with(shape: Shape, outer: Any) -> bool:
    return len(shape) > outer.depth and sizes.equal(shape[outer.depth], outer)


def _deepest(*outers: Any) -> Any:
    return max(outers, key=_rank, default=None)


def _as_dense(x: Node, outer: Any) -> Node:
    return layout.as_dense(layout.arrange(x, (0, *range(_rank(outer), len(x.shape)))))


def _from_dense(x: Node, shape: Shape, outer: Any) -> Node:
    flat = flattened(shape, outer)
    x = layout.from_dense(x, (flat[0], *flat[_rank(outer) :]))
    return layout.arrange(x, (0, *[None] * (_rank(outer) - 1), *range(1, len(x.shape))))


def _coordinates(shape: Shape, outer: Any) -> tuple[list[Node], list[Node]]:
    """Over a shape that is flat in `outer`: the index along each dimension that it had, and the packed
    position at each level of its batch."""
    indices, positions = [iota(shape, dim) for dim in range(_rank(outer), len(shape))], [iota(shape, 0)]
    for level in reversed(levels(outer)):
        row, place = (
            layout.gather(layout.pack(iota((level.rows, level), dim)), shape, positions[:1], trusted=True)
            for dim in (0, 1)
        )
        indices.insert(0, place)
        positions.insert(0, row)
    return [positions[0], *indices], positions


def _row(indices: Sequence[Node], outer: Any, trusted: bool) -> Node:
    """The row of a flat value that its former first indices name, or -1 if they are out of range."""
    row = indices[0]
    for level, index in zip(levels(outer), indices[1:], strict=False):
        shape = sizes.broadcast("gather", row.shape, index.shape)
        positions = POSITIONS(None, (level.rows, level))
        if trusted:
            row = layout.gather(positions, shape, [row, index], trusted=True)
        else:
            row = layout.gather(positions + 1, shape, [row, index]) - 1
    return row


class WithoutNesting:
    """`stored(node)` is what stands in memory for any node under `roots`."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self._held: dict[Node, tuple[Node, Any]] = {}  # each node's new form, and what that is flat in
        for node in topological(roots):
            self._held[node] = self._rewrite(node)
            if node.data is not None and node.op not in origins.UNMARKED:
                origins.mark(self.stored(node), node.data)

    def stored(self, node: Node) -> Node:
        return self._held[node][0]

    def _flat_in(self, node: Node, outer: Any, rank: int = 0) -> Node:
        """The node as an operand of an op of this rank that is flat in `outer`."""
        x, own = self._held[node]
        if own == outer:
            return x
        shape = node.shape if node.type.ragged else (*[1] * (rank - len(node.shape)), *node.shape)
        if outer is None or _starts_with(shape, outer):
            return _from_dense(_as_dense(x, own), shape, outer)
        if not node.type.ragged and all(size == 1 for size in shape[: _rank(outer)]):
            return x
        x = layout.arrange(x, (*[None] * (len(shape) - len(x.shape)), *range(len(x.shape))))
        flat = flattened(shape, outer)
        indices, positions = _coordinates(flat, outer)
        indices[0] = positions[_rank(own) - 1]
        indices = [layout.size(0) if size == 1 else i for size, i in zip(x.shape, indices, strict=True)]
        return layout.gather(x, flat, indices, trusted=True)

    def _rewrite(self, node: Node) -> tuple[Node, Any]:
        op, attrs, values = node.op, node.sig.attrs, node.sig.sizes
        outer = _deepest(*[nesting(part.shape) for part in (node, *node.inputs)])
        forms = [self._held[source] for source in node.inputs]
        if not (outer or nesting(values) or any(own for _, own in forms)):
            inputs = tuple([x for x, _ in forms])
            return node if inputs == node.inputs else Node(node.sig, inputs), None
        if op is LEAF:
            return leaf(type_of(node.dtype, flattened(node.shape, outer), node.type.device), node.data), outer
        if op is CHECKED:
            return forms[0]
        if op is PACK:
            return _as_dense(*forms[0]), None
        if op is UNPACK:
            return _from_dense(self._flat_in(node.inputs[0], None), node.shape, outer), outer
        if op is GATHER:
            return self._gather(node)
        if op is PUT:
            return self._put(node)
        if op is IOTA:
            flat = flattened(node.shape, outer)
            return _coordinates(flat, outer)[0][attrs], outer
        if op is REDUCE and attrs[1][0] < _rank(outer):
            return self._reduce_levels(node, _rank(outer))
        # Work on the results of a level stays flat, and so in the same loop as the work that made them.
        outer = _deepest(outer, *[own for _, own in forms if own and _stays_within(node, own)])
        rank = max(len(part.shape) for part in (node, *node.inputs))
        if outer and op in (MATMUL, *TILED) and rank < _rank(outer) + 2 and len(node.inputs[-1].shape) > 2:
            raise RuntimeError(
                f"{op}: in shape {node.inputs[0].shape}, the last two dimensions are no matrix, as the "
                "lengths of one depend on the other"
            )
        if op in (EXPAND, RESHAPE, POSITIONS):
            values = flattened(values, outer)
        elif outer:
            values = tuple([spread(size, outer) if sizes.is_ragged(size) else size for size in values])
        return op(attrs, values, *[self._flat_in(source, outer, rank) for source in node.inputs]), outer

    def _reduce_levels(self, node: Node, rank: int) -> tuple[Node, Any]:
        """Reduces the innermost rows, and then what that gives."""
        how, dims = node.sig.attrs
        inner = REDUCE((how, tuple([dim for dim in dims if dim >= rank])), (), *node.inputs)
        self._held[inner] = self._rewrite(inner)
        return self._rewrite(REDUCE((how, tuple([dim for dim in dims if dim < rank])), (), inner))

    def _places(
        self, own: Any, shape: Shape, indices: Sequence[Node], trusted: bool
    ) -> tuple[list[Node], Any]:
        """Indices over `shape` for a value that is flat in `own`, and what they are flat in."""
        outer, count = nesting(shape), _rank(own)
        in_place = (
            own
            and _starts_with(shape, own)
            and all(index.op is IOTA and index.sig.attrs == dim for dim, index in enumerate(indices[:count]))
            and all(len(index.shape) == len(shape) for index in indices[:count])
        )
        if in_place:
            outer = _deepest(outer, own)
        places = [self._flat_in(index, outer, len(shape)) for index in indices]
        if own is None or len(indices) == 1:
            return places, outer
        row = (
            _coordinates(flattened(shape, outer), outer)[1][count - 1]
            if in_place
            else _row(places, own, trusted)
        )
        return [row, *[layout.size(0)] * (count - 1), *places[count:]], outer

    def _gather(self, node: Node) -> tuple[Node, Any]:
        source, *indices = node.inputs
        x, own = self._held[source]
        places, outer = self._places(own, node.shape, indices, node.sig.attrs[0])
        return GATHER(node.sig.attrs, flattened(node.shape, outer), x, *places), outer

    def _put(self, node: Node) -> tuple[Node, Any]:
        (base, values, *indices), shape = node.inputs, node.sig.sizes
        x, own = self._held[base]
        places, outer = self._places(own, shape, indices, node.sig.attrs[1] is True)
        written = self._flat_in(values, outer, len(shape))
        return PUT(node.sig.attrs, flattened(shape, outer), x, written, *places), own


def _stays_within(node: Node, outer: Any) -> bool:
    """Whether each element of `outer` gets its result from its own operands."""
    if not _starts_with(node.shape, outer):
        return False
    if node.op is ARRANGE:
        return node.sig.attrs[: _rank(outer)] == tuple(range(_rank(outer)))
    if node.op is REDUCE:
        return node.sig.attrs[1][0] >= _rank(outer)
    return node.op in (ELEMENTWISE, EXPAND)
