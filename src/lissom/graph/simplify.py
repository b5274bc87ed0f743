"""Rewrites of a graph of primitives that change no value: shared work is merged and idle steps dropped."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from lissom.graph import layout, origins
from lissom.graph.node import CONST, ELEMENTWISE, LEAF, SCALAR, Node, const, const_value, topological
from lissom.graph.reductions import CHECKED


def compose_layouts(node: Node) -> Node | None:
    """Two permutes or reshapes in a row are one, or none; packing undoes unpacking."""
    if node.op is layout.ARRANGE:
        return layout.arrange(node.inputs[0], node.sig.attrs)
    if node.op is layout.RESHAPE:
        return layout.reshape(node.inputs[0], node.shape)
    if node.op is layout.EXPAND:
        return layout.expand(node.inputs[0], node.shape)
    return layout.pack(node.inputs[0]) if node.op is layout.PACK else None


def drop_times_one(node: Node) -> Node | None:
    """x * 1 and x / 1 are x."""
    if node.op is ELEMENTWISE and node.sig.attrs[0] in ("mul", "div"):
        x, factor = node.inputs
        if factor.op is CONST and const_value(factor) == 1:
            return x
    return None


def multiply_by_exact_reciprocal(node: Node) -> Node | None:
    """x / 4 is x * 0.25."""
    if node.op is ELEMENTWISE and node.sig.attrs[0] == "div" and node.inputs[1].op is CONST:
        fraction, exponent = math.frexp(const_value(node.inputs[1]))
        if abs(fraction) == 0.5 and abs(exponent) < 100:
            return node.inputs[0] * (1 / const_value(node.inputs[1]))
    return None


def fold_integer_cast(node: Node) -> Node | None:
    """A cast of a constant integer, such as a size that is built in, is a constant."""
    if node.op is ELEMENTWISE and node.sig.attrs[0] == "cast":
        (x,) = node.inputs
        if x.op is CONST and not x.dtype.is_floating_point:
            return const(const_value(x), node.dtype)
    return None


def drop_inner_check(node: Node) -> Node | None:
    """Only the checks around an op's result are raised. One deeper in repeats a check made by another op."""
    return node.inputs[0] if node.op is CHECKED else None


RULES: list[Callable[[Node], Node | None]] = [
    compose_layouts,
    drop_inner_check,
    drop_times_one,
    multiply_by_exact_reciprocal,
    fold_integer_cast,
]


def simplify(roots: Sequence[Node]) -> list[Node]:
    done: dict[Node, Node] = {}
    known: dict[Any, Node] = {}
    for node in topological(roots):
        new = node
        if node.op not in (LEAF, SCALAR):
            inputs = tuple([done[source] for source in node.inputs])
            new = node if inputs == node.inputs else Node(node.sig, inputs)
            for rule in RULES:
                new = rule(new) or new
            if new.op not in (LEAF, SCALAR):
                # A rule may have made a constant of its own, so constants are told apart by value.
                sources = tuple([x.sig.attrs if x.op is CONST else x for x in new.inputs])
                new = known.setdefault((new.op, new.sig.attrs, new.sig.sizes, sources), new)
            origins.inherit(new, node)
        done[node] = new
    return [done[root] for root in roots]
