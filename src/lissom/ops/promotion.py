"""Elementwise ops from a formula: PyTorch's promotion, then one recorded node."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Signature, Type, signature
from lissom.graph.reductions import CHECKED
from lissom.handles.recording import operand, wrap_like
from lissom.handles.tensor import Tensor, wrap
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.dtypes import dtype
from lissom.shapes.memo import MEMO, remember
from lissom.shapes.sizes import Shape


def common_dtype(types: Sequence[Type]) -> dtype:
    """Tensors with dimensions decide. 0-d tensors, and after them numbers, count only if of a higher kind."""
    result = None
    for tier in range(3):
        members = [t.dtype for t in types if tier == (0 if t.shape else 1 if t.device else 2)]
        if members:
            found = functools.reduce(dtypes.promote_types, members)
            if tier == 2 and found.category >= 2:
                default = dtypes.get_default_dtype()
                found = default.to_complex() if found.is_complex else default
            if result is None or found.category > result.category:
                result = result.to_complex() if result and result.is_floating_point else found
    assert result
    return result


class Formula(Op):
    """An elementwise op. `formula` takes nodes of the operands' common dtype, widened if it is a half type,
    and then any options, which are built into the program.

    `to_float` promotes integers to the default dtype, `to_bool` gives bools, `kinds` lists the kinds of dtype
    that it takes, and the first `conditions` operands are bools that take no part in promotion.
    `checks` says that the formula may check values.
    """

    def __init__(
        self,
        name: str,
        formula: Callable[..., Node],
        *,
        to_float: bool = False,
        to_bool: bool = False,
        kinds: str = "buif",
        conditions: int = 0,
        checks: bool = False,
    ) -> None:
        super().__init__(name, self._infer, self._expand)
        self.formula, self.to_float, self.to_bool = formula, to_float, to_bool
        self.kinds, self.conditions, self.checks = kinds, conditions, checks

    def _infer(self, attrs: tuple[Any, ...], _: Shape, *types: Type) -> Result:
        return dtypes.bool_ if self.to_bool else attrs[0], sizes.broadcast(
            self.name, *[t.shape for t in types]
        )

    def _expand(self, attrs: tuple[Any, ...], _: Shape, *nodes: Node) -> Node:
        common, *options = attrs
        # Arithmetic takes a number at full precision, while a comparison rounds it first.
        values = [
            (node.cast(common) if node.type.device or self.to_bool else node).cast(common.compute)
            for node in nodes[self.conditions :]
        ]
        result = self.formula(*nodes[: self.conditions], *values, *options)
        return finish(result, *self._infer(attrs, (), *[node.type for node in nodes]))

    def resolve(
        self, key: tuple[Any, ...], types: Sequence[Type], options: tuple[Any, ...] = ()
    ) -> Signature:
        if not any(t.device for t in types):
            raise TypeError(f"{self.name}(): expected a Tensor among the operands")
        if any(t.dtype is not dtypes.bool_ for t in types[: self.conditions]):
            raise RuntimeError(
                f"{self.name} expected a boolean condition, but got one of dtype {types[0].dtype}"
            )
        common = common_dtype(types[self.conditions :])
        if self.to_float and common.category < 2:
            common = dtypes.get_default_dtype()
        if common.kind not in self.kinds:
            raise NotImplementedError(f"{self.name} is not implemented for {common}")
        return remember(key, signature(self, (common, *options), (), *types))

    def of(self, *operands: Any, options: tuple[Any, ...] = ()) -> Tensor:
        nodes = tuple(map(operand, operands))
        types = [node.type for node in nodes]
        key = (self, options, *types)
        sig = MEMO.get(key) or self.resolve(key, types, options)
        return wrap_like(Node(sig, nodes, call_site() if self.checks else None), operands)

    # The two below are `of`, spelled out for plain operands: they are the library's hottest path.

    def unary(self) -> Callable[[Tensor], Tensor]:
        def apply(input: Tensor) -> Tensor:
            x = input._node if isinstance(input, Tensor) else None
            sig = x and MEMO.get((self, (), x.type))
            return wrap(Node(sig, (x,))) if sig else self.of(input)  # type: ignore[arg-type]

        apply.__name__ = apply.__qualname__ = self.name
        return apply

    def binary(self) -> Callable[[Any, Any], Tensor]:
        def apply(input: Any, other: Any) -> Tensor:
            x = input._node if isinstance(input, Tensor) else operand(input)
            y = other._node if isinstance(other, Tensor) else operand(other)
            sig = x and y and not self.checks and MEMO.get((self, (), x.type, y.type))
            return wrap(Node(sig, (x, y))) if sig else self.of(input, other)  # type: ignore[arg-type]

        apply.__name__ = apply.__qualname__ = self.name
        return apply


def finish(result: Node, dtype: dtype, shape: Shape) -> Node:
    """A formula's result in the op's dtype and shape, with its checks kept outermost."""
    if result.op is CHECKED:
        return CHECKED(
            result.sig.attrs, result.sig.sizes, finish(result.inputs[0], dtype, shape), result.inputs[1]
        )
    return layout.expand(result.cast(dtype), shape)
