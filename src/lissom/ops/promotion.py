"""Elementwise ops from a formula: PyTorch's promotion, then one recorded node."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import UNSETTLED, Node, Op, Signature, Type, inferred, type_of
from lissom.graph.reductions import CHECKED
from lissom.handles.casting import CASTING, cast_operands
from lissom.handles.diverting import NotDense, divert_op
from lissom.handles.recording import operand, operands_of, record, wrap_like
from lissom.handles.tensor import Tensor, wrap
from lissom.handles.writes import FILL
from lissom.ops.registry import utility
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.devices import CPU
from lissom.shapes.dtypes import dtype
from lissom.shapes.limits import check_fits
from lissom.shapes.memo import MEMO, WAITING, remember
from lissom.shapes.sizes import Shape
from lissom.shapes.traced import traceable

_shape_of = operator.attrgetter("shape")
_new = object.__new__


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


@utility
def result_type(tensor: Any, other: Any) -> dtype:
    """The dtype that arithmetic on these tensors or numbers gives."""
    return common_dtype([x._type if isinstance(x, Tensor) else operand(x).type for x in (tensor, other)])


def check_fill_value(name: str, value: Any, dtype: dtype) -> None:
    """Refuses all but a 0-d tensor, or a number that `dtype` holds."""
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(
            f"{name} only supports a 0-d value tensor, but got one with {value.ndim} dimension(s)."
        )
    traceable(check_fits, value, dtype)


def _kinds(key: tuple[Any, ...], types: tuple[Type, ...]) -> tuple[Any, ...]:
    """A formula's key without its operands' sizes."""
    kinds = key[:2]
    for t in types:
        kinds += (t.dtype, t.device, not t.shape)
    return kinds


class Formula(Op):
    """An elementwise op. `formula` takes nodes of the operands' common dtype, widened if it is a half type,
    and then any options, which are built into the program.

    `to_float` promotes integers to the default dtype, `to_bool` gives bools, `result` maps the common dtype
    to the result's, and `kinds` lists the kinds of dtype that it takes. The first `conditions` operands are
    bools and the last `parameters` reach the formula uncast; neither take part in promotion. `numbers` says
    which operands may be Python numbers, and `checks` that the formula may check values. `without_bools` is
    advice to give when refusing any bool operand.
    """

    def __init__(
        self,
        name: str,
        formula: Callable[..., Node],
        *,
        to_float: bool = False,
        to_bool: bool = False,
        result: Callable[[dtype], dtype] = lambda common: common,
        kinds: str = "buif",
        conditions: int = 0,
        parameters: int = 0,
        numbers: Literal["none", "right", "some", "all"] = "some",
        checks: bool = False,
        without_bools: str = "",
        linear: bool | int = False,
    ) -> None:
        super().__init__(name, self._infer, self._expand, linear=linear)
        self.formula, self.to_float, self.to_bool, self.result = formula, to_float, to_bool, result
        self.kinds, self.numbers, self.checks, self.without_bools = kinds, numbers, checks, without_bools
        self.conditions, self.promoted = conditions, slice(conditions, -parameters or None)

    def _infer(self, attrs: tuple[Any, ...], _: Shape, *types: Type) -> Result:
        shape = sizes.broadcast(self.name, *map(_shape_of, types)) if types[1:] else types[0].shape
        return dtypes.bool_ if self.to_bool else self.result(attrs[0]), shape

    def _expand(self, attrs: tuple[Any, ...], _: Shape, *nodes: Node) -> Node:
        common, *options = attrs
        values = list(nodes)
        # Arithmetic takes a number at full precision, while a comparison rounds it first.
        values[self.promoted] = [
            (node.cast(common) if node.type.device or self.to_bool else node).cast(common.compute)
            for node in nodes[self.promoted]
        ]
        return finish(
            self.formula(*values, *options), *self._infer(attrs, (), *[node.type for node in nodes])
        )

    def _working_dtype(self, types: Sequence[Type]) -> dtype:
        if any(t.dtype is not dtypes.bool_ for t in types[: self.conditions]):
            raise RuntimeError(
                f"{self.name} expected a boolean condition, but got one of dtype {types[0].dtype}"
            )
        common = common_dtype(types[self.promoted])
        if self.without_bools and any(t.dtype is dtypes.bool_ for t in types[self.promoted]):
            raise RuntimeError(f"{self.name} does not take bool operands; {self.without_bools}")
        if self.to_float and common.category < 2:
            common = dtypes.get_default_dtype()
        if common.kind not in self.kinds:
            raise NotImplementedError(f"{self.name} is not implemented for {common}")
        return common

    def of(self, *operands: Any, options: tuple[Any, ...] = ()) -> Tensor:
        if CASTING:
            options, operands = cast_operands(self.name, options, operands)
        try:
            nodes, types = operands_of(operands)
        except NotDense:
            return divert_op(self, options, operands)
        key = (self, options, *types)
        sig = MEMO.get(key) or self._for_new_sizes(key, types)
        if sig is None:
            places = {t.device for t in types} - {None}
            tensors = {"none": types, "right": types[:1]}.get(self.numbers, ())
            if not (places or self.numbers == "all") or not all(t.device for t in tensors):
                given = ", ".join(type(x).__name__ for x in operands)
                raise TypeError(f"{self.name}(): expected a Tensor in place of a number, but got ({given})")
            if not places:
                first = record(FILL, (CPU, common_dtype(types[self.promoted])), (), operands[0])
                return self.of(first, *operands[1:], options=options)
            if len(places) == 2 and CPU in places:  # a 0-d tensor on the host goes with any device
                (place,) = places - {CPU}
                if not any(t.shape for t in types if t.device is CPU):
                    moved = [x.to(place) if isinstance(x, Tensor) else x for x in operands]
                    return self.of(*moved, options=options)
            common = self._working_dtype(types)
            sig = remember(key, inferred(self, (common, *options), (), types))
            if sig.token != UNSETTLED:
                remember(_kinds(key, types), (sig.attrs, sig.token, sig.type.dtype, sig.type.device))
        return wrap_like(Node(sig, nodes, call_site() if self.checks else None), operands)

    def _for_new_sizes(self, key: tuple[Any, ...], types: tuple[Type, ...]) -> Signature | None:
        """If operands of these kinds have been seen, only the shape remains to be worked out."""
        known = MEMO.get(_kinds(key, types))
        if known is None:
            return None
        if WAITING:
            return remember(key, inferred(self, known[0], (), types))
        sig, like = _new(Signature), types[0]
        sig.attrs, sig.token, dtype, place = known
        shape = like.shape
        for other in types:
            if other is like or not (given := other.shape):
                continue
            if not shape:
                like, shape = other, given
            elif given != (shape if other.ragged else shape[-len(given) :]):
                shape = sizes.broadcast(self.name, shape, given)
                like = other if shape is given else like
        if not (like.shape is shape and like.dtype is dtype and like.device is place):
            like = type_of(dtype, shape, place)
        sig.op, sig.sizes, sig.type = self, (), like
        return remember(key, sig)

    # The two below are `of`, spelled out for plain operands: they are the library's hottest path.

    def unary(self) -> Callable[[Tensor], Tensor]:
        def apply(input: Tensor) -> Tensor:
            x = input._node if isinstance(input, Tensor) else None
            if x and not CASTING:
                key = (self, (), x.type)
                if sig := MEMO.get(key) or self._for_new_sizes(key, (x.type,)):
                    return wrap(Node(sig, (x,)))
            return self.of(input)

        apply.__name__ = apply.__qualname__ = self.name
        return apply

    def binary(self, operator: bool = False) -> Callable[[Any, Any], Tensor]:
        """An `operator` answers `NotImplemented` to an operand of an unknown type."""
        is_plain = not self.checks

        def apply(input: Any, other: Any) -> Tensor:
            try:
                x = input._node if isinstance(input, Tensor) else operand(input)
                y = other._node if isinstance(other, Tensor) else operand(other)
            except TypeError:
                if operator:
                    return NotImplemented
                raise
            if x and y and is_plain:
                key = (self, (), x.type, y.type)
                if sig := MEMO.get(key) or (not CASTING and self._for_new_sizes(key, (x.type, y.type))):
                    return wrap(Node(sig, (x, y)))
            return self.of(input, other)

        apply.__name__ = apply.__qualname__ = self.name
        return apply


def finish(result: Node, dtype: dtype, shape: Shape) -> Node:
    """A formula's result in the op's dtype and shape, with its checks kept outermost."""
    if result.op is CHECKED:
        return CHECKED(
            result.sig.attrs, result.sig.sizes, finish(result.inputs[0], dtype, shape), result.inputs[1]
        )
    return layout.expand(result.cast(dtype), shape)
