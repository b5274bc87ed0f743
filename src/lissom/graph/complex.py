"""Rewrites a graph of primitives without complex types, so that no back end meets one.

A complex value becomes its two parts. In memory they lie side by side: those of a complex64 as the halves of
an int64, which keeps loads and stores contiguous, and those of a complex128 as a last dimension of 2.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lissom.graph import complex_functions, layout, reductions
from lissom.graph.complex_functions import Parts
from lissom.graph.node import CONST, ELEMENTWISE, LEAF, Node, Op, const, leaf, topological, type_of
from lissom.shapes import dtypes
from lissom.shapes.dtypes import float32, int32, int64

# A Python complex number, from the scalars of its parts.
NUMBER = Op(
    "complex", lambda *_: (dtypes.complex128, ()), lambda _, __, a, b: a.call("complex", b), cheap=True
)

_MOVES = (layout.ARRANGE, layout.EXPAND, layout.RESHAPE, layout.PACK, layout.UNPACK, layout.GATHER)


def _lifted(x: Node) -> Node:
    """`x` with a last dimension of 1."""
    return layout.arrange(x, (*range(len(x.shape)), None))


def _joined(parts: Parts) -> Node:
    """The form in memory of two parts of one shape."""
    if parts.real.dtype is float32:
        low, high = parts.each(lambda part: part.bitcast(int32).cast(int64))
        return (low & 0xFFFFFFFF) | (high << 32)
    return layout.iota((2,), 0).eq(0).where(*parts.each(_lifted))


def _separated(stored: Node) -> Parts:
    if stored.dtype is int64:
        return Parts(stored, stored.call("lshr", 32)).each(lambda word: word.cast(int32).bitcast(float32))
    shape = stored.shape[:-1]
    places = [layout.iota(shape, dim) for dim in range(len(shape))]
    return Parts(
        *(layout.gather(stored, shape, [*places, layout.size(k)], trusted=True, once=True) for k in (0, 1))
    )


class WithoutComplex:
    """`stored(node)` is what stands in memory for any node under `roots`."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self._real: dict[Node, Node] = {}  # for a complex node, its form in memory if it has one already
        self._parts: dict[Node, Parts] = {}
        for node in topological(roots):
            result = self._rewrite(node)
            if isinstance(result, Parts):
                self._parts[node] = result.each(lambda part: layout.expand(part, node.shape))  # noqa: B023
            elif node.dtype.is_complex:
                self._real[node], self._parts[node] = result, _separated(result)
            else:
                self._real[node] = layout.expand(result, node.shape)

    def stored(self, node: Node) -> Node:
        return self._real.get(node) or _joined(self._parts[node])

    def _rewrite(self, node: Node) -> Node | Parts:
        args: list[Any] = [self._parts.get(source) or self._real[source] for source in node.inputs]
        if not (node.dtype.is_complex or any(isinstance(arg, Parts) for arg in args)):
            return node if tuple(args) == node.inputs else Node(node.sig, tuple(args))
        op, attrs, real = node.op, node.sig.attrs, node.dtype.to_real()

        def redo(first: Node) -> Node:
            return op(attrs, node.sig.sizes, first, *args[1:])

        if op is LEAF:
            form = (int64, node.shape) if real is float32 else (real, (*node.shape, 2))
            return leaf(type_of(*form, node.type.device), node.data)
        if op is CONST:
            return Parts(const(complex(attrs[1]).real, real), const(complex(attrs[1]).imag, real))
        if op is ELEMENTWISE and attrs[0] == "cast":
            return _cast(args[0], node.dtype)
        if op is ELEMENTWISE and attrs[0] in complex_functions.RULES:
            return complex_functions.RULES[attrs[0]](*args)
        if op is reductions.MATMUL:
            return complex_functions.multiply(args[0], args[1], reductions.matmul)
        if op is layout.PUT and attrs[0] is None:
            return self._put(node)
        if op is layout.PUT and attrs[0] == "add":
            return Parts(
                *(op(attrs, node.sig.sizes, *pair, *args[2:]) for pair in zip(*args[:2], strict=True))
            )
        how = attrs[0] if op.name in ("reduce", "scan") else None
        if op in _MOVES or op is reductions.CHECKED or how == "add":
            return args[0].each(redo)
        if how == "mul":  # sizes multiply and angles add
            z = args[0].each(lambda part: part.cast(dtypes.float64))
            angle = op(("add", *attrs[1:]), node.sig.sizes, z.angle(), *args[1:])
            return _cast(complex_functions.polar(redo(z.size()), angle), node.dtype)
        name = attrs[0] if op in (ELEMENTWISE, layout.PUT) else how or op.name
        raise NotImplementedError(f"{name} is not implemented for complex values")

    def _put(self, node: Node) -> Node:
        """Writes into the form in memory, so that it can happen in place."""
        base, values, *indices = map(self.stored, node.inputs)
        if base.dtype is int64:
            return layout.put(base, node.sig.sizes, indices, values, *node.sig.attrs)
        shape = (*node.sig.sizes, 2)
        part, indices = layout.iota(shape, len(shape) - 1), [_lifted(index) for index in indices]
        if len(indices) != 1:
            indices.append(part)
        elif node.sig.attrs[1]:
            indices = [indices[0] * 2 + part]
        else:  # a position that is out of range must not overflow into it
            indices = [indices[0].call("maximum", -1).call("minimum", 1 << 61) * 2 + part]
        return layout.put(base, shape, indices, values, *node.sig.attrs)


def _cast(value: Node | Parts, to: dtypes.dtype) -> Node | Parts:
    if not isinstance(value, Parts):
        return Parts(value.cast(to.to_real()), const(0, to.to_real()))
    if to.is_complex:
        return value.each(lambda part: part.cast(to.to_real()))
    return ~value.is_zero() if to is dtypes.bool_ else value.real.cast(to)
