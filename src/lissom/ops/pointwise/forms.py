"""Shorthand for giving a formula its function, its methods and its operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lissom.graph.node import Node
from lissom.handles.tensor import Tensor
from lissom.ops.promotion import Formula
from lissom.ops.registry import attach_operator, in_place, public

ALL = "buifc"  # every kind of dtype


def primitive(name: str) -> Callable[..., Node]:
    return lambda x, *others: x.call(name, *others)


def unary(
    name: str, formula: Callable[[Node], Node], updates: bool = True, **traits: Any
) -> Callable[[Tensor], Tensor]:
    """`updates` says whether it has an in-place form."""
    apply = public(Formula(name, formula, **traits).unary())
    return in_place(apply) if updates else apply


def binary(
    name: str, formula: Callable[[Node, Node], Node], updates: bool = True, symbol: str = "", **traits: Any
) -> Callable[[Any, Any], Tensor]:
    """`symbol` names the operator, without its underscores."""
    op = Formula(name, formula, **traits)
    apply = public(op.binary())
    if updates:
        in_place(apply)
    if symbol:
        attach_operator(symbol, name, op.binary(operator=True), reflected=not op.to_bool)
    return apply
