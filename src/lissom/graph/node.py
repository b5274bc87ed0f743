"""Nodes, their types, and the memoised step from an op and its operands' types to the result's type."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lissom.graph.elementwise import Arithmetic, result_dtype
from lissom.shapes import dtypes, sizes
from lissom.shapes.devices import device
from lissom.shapes.dtypes import dtype
from lissom.shapes.memo import MEMO, TRACES, WAITING, remember
from lissom.shapes.ragged import Ragged
from lissom.shapes.sizes import Shape
from lissom.shapes.symint import is_unsettled, settled

MOST_DIMENSIONS = 64
_class_of = type


class Type:
    """All that is known of a value before it is computed. Get one from `type_of`, which reuses equal ones.

    A value that can be made anywhere, such as a constant, has no device. Outside the expansion of a
    composite, that means a Python scalar.
    """

    __slots__ = ("device", "dtype", "leaf", "nbytes", "numel", "ragged", "shape")
    unsettled = False
    ragged: tuple[int, ...]

    def __init__(self, dtype: dtype, shape: Shape, device: device | None) -> None:
        if len(shape) > MOST_DIMENSIONS:
            raise RuntimeError(f"a tensor has at most {MOST_DIMENSIONS} dimensions, not {len(shape)}")
        self.dtype = dtype
        self.shape = shape
        self.device = device
        numel, self.ragged = 1, ()
        for size in shape:  # the usual shapes, spelled out: each new batch makes a type for most of its ops
            if type(size) is int:
                numel *= size
            elif type(size) is Ragged and not self.ragged and shape[0] is not size is shape[1]:
                numel, self.ragged = size.total, (1,)
            else:
                numel, self.ragged = sizes.numel(shape), sizes.ragged_dims(shape)
                break
        self.numel: Any = numel
        self.nbytes = nbytes = numel * dtype.itemsize
        if isinstance(nbytes, int) and (nbytes >> 63 or (not nbytes and _overflows(shape))):
            raise RuntimeError(f"storage size calculation overflowed with sizes={list(shape)}")
        self.leaf: Signature | None = None


class PendingType(Type):
    """A type with a size that depends on values. Its shape turns into plain ints once they are computed."""

    __slots__ = ("_shape",)

    def __init__(self, dtype: dtype, shape: Shape, device: device | None) -> None:
        self.dtype, self._shape, self.device = dtype, shape, device
        self.ragged = sizes.ragged_dims(shape)
        self.leaf = None

    shape = property(lambda self: tuple(map(settled, self._shape)))
    numel = property(lambda self: sizes.numel(self.shape))
    nbytes = property(lambda self: self.numel * self.dtype.itemsize)
    unsettled = property(lambda self: any(map(is_unsettled, self._shape)))


def _overflows(shape: Shape) -> bool:
    return any(isinstance(size, int) and size >> 63 for size in shape)


def type_of(dtype: dtype, shape: Shape, device: device | None) -> Type:
    key = (dtype, shape, device)
    found = MEMO.get(key)
    if found is None:
        if not sizes.PLAIN.issuperset(map(type, shape)):
            shape = tuple(map(settled, shape))
            if WAITING and any(map(is_unsettled, shape)):
                return remember(key, PendingType(dtype, shape, device))
        found = remember((dtype, shape, device), Type(dtype, shape, device))
    return found


Rule = Callable[..., tuple[dtype, Shape]]


class Op:
    """A kind of node.

    `infer(attrs, sizes, *types)` gives the result's dtype and shape, or raises. Programs are keyed on
    `attrs`, while `sizes`, which are never negative, stay run-time arguments. A composite also has
    `expand(attrs, sizes, *nodes)`, which spells it in primitives when a program is built.
    """

    def __init__(
        self,
        name: str,
        infer: Rule,
        expand: Callable[..., Node] | None = None,
        *,
        cheap: bool = False,
        placed: bool = False,
        featured: bool = False,
        linear: bool | int = False,
    ) -> None:
        self.name = name
        self.infer = infer
        self.expand = expand
        self.cheap = cheap  # not worth storing just because someone holds it: a view or a fill
        self.placed = placed  # `attrs[0]` is the result's device
        self.featured = featured  # the last size of a matrix that it makes is worth building in
        # The leading inputs that it is linear in, where they are floats. No gradient reads their values.
        self.linear = sys.maxsize if cheap or linear is True else int(linear)

    def __call__(self, attrs: Any, sizes: Shape, *inputs: Node) -> Node:
        return Node(signature(self, attrs, sizes, *[node.type for node in inputs]), inputs)

    def __repr__(self) -> str:
        return self.name


_tokens: dict[Any, int] = {}
_token_numbers = itertools.count()
UNSETTLED = -1  # the token of a signature with unknown sizes, which no program is ever built for


class Signature:
    """An op with its arguments and result type. `token` stands for all of it but the sizes' values."""

    __slots__ = ("attrs", "op", "sizes", "token", "type")

    def __init__(self, op: Op, attrs: Any, values: Shape, arity: int, type: Type) -> None:
        self.op, self.attrs, self.sizes, self.type = op, attrs, values, type
        if WAITING and (type.unsettled or any(map(is_unsettled, values))):
            self.token = UNSETTLED
            for trace in list(TRACES.values()):
                trace.signatures.append((self, arity))
            return
        structure = (op, attrs, arity, values and sizes.depths(values))
        token = _tokens.get(structure)
        if token is None:
            if len(_tokens) > 1 << 16:
                _tokens.clear()
            token = _tokens[structure] = next(_token_numbers)
        self.token = token


def signature(op: Op, attrs: Any, values: Shape, *types: Type) -> Signature:
    key = (op, attrs, values, types)
    return MEMO.get(key) or remember(key, inferred(op, attrs, values, types))


def inferred(op: Op, attrs: Any, values: Shape, types: Sequence[Type]) -> Signature:
    """`signature`, for a caller that has its own entry in the memo."""
    place = attrs[0] if op.placed else None
    for type in types:
        if type.device is not place and type.device:
            if place:
                raise RuntimeError(
                    f"{op}: expected all tensors on one device, but found {place} and {type.device}"
                )
            place = type.device
    dtype, shape = op.infer(attrs, values, *types)
    if isinstance(dtype, dtypes.QuantizedType):
        dtype.refuse()
    if values and not sizes.PLAIN.issuperset(map(_class_of, values)):
        values = tuple(map(settled, values))
    for type in types:
        if type.shape is shape and type.dtype is dtype and type.device is place:
            break
    else:
        type = type_of(dtype, shape, place)
    return Signature(op, attrs, values, len(types), type)


class Clock:
    """Counts recorded ops and imported bytes. The age of a node's oldest pending ancestor on this clock
    bounds the work that it holds, which lets the runtime keep a budget without walking the graph."""

    __slots__ = ("now", "patience")

    def __init__(self) -> None:
        self.now = 0
        self.patience = 0  # the age at which the runtime wants to look at a new node


CLOCK = Clock()
BYTES_A_TICK = 1 << 16
TICKS_AN_INPUT = 32  # work on a new batch is planned anew, so a loop over batches is cut sooner
NEVER = sys.maxsize


class Node(Arithmetic):
    """One value. It never changes, though once computed it becomes a leaf and lets go of its inputs, and one
    with unknown sizes is respelled without them just before it runs.

    `data` is a leaf's buffer, a scalar's number, or where in the user's code a checked op was called.
    """

    __slots__ = ("born", "data", "inputs", "sig", "type")
    born: int

    def __init__(self, sig: Signature, inputs: tuple[Node, ...], data: Any = None) -> None:
        self.sig = sig
        self.type = sig.type
        self.inputs = inputs
        self.data = data
        born = CLOCK.now
        for node in inputs:
            if node.born < born:
                born = node.born
        self.born = born

    @property
    def op(self) -> Op:
        return self.sig.op

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> dtype:  # type: ignore[override]
        return self.type.dtype

    def become_leaf(self, type: Type, data: Any) -> None:
        self.data = data
        self.sig = type.leaf or leaf_signature(type)
        self.type = type
        self.inputs = ()
        self.born = NEVER

    def constant(self, value: float) -> Node:
        return const(value, self.dtype)

    @staticmethod
    def combine(name: str, *args: Node, to: dtypes.dtype | None = None) -> Node:
        return ELEMENTWISE((name, to or result_dtype(name, args[-1].dtype)), (), *args)


def _elementwise(attrs: tuple[str, dtype], _: Shape, *types: Type) -> tuple[dtype, Shape]:
    return attrs[1], sizes.broadcast(attrs[0], *[type.shape for type in types])


LEAF = Op("leaf", lambda attrs, shape: (attrs[1], shape), placed=True, featured=True)
SCALAR = Op("scalar", lambda dtype, _: (dtype, ()), cheap=True)
CONST = Op("const", lambda attrs, _: (attrs[0], ()), cheap=True)
ELEMENTWISE = Op("elementwise", _elementwise)


_dense_leaves: dict[Any, int] = {}  # their tokens
_new = object.__new__


def leaf_signature(type: Type) -> Signature:
    # The signature gets a twin of the type, as a cycle would keep ragged lengths alive until a collection.
    twin, attrs = Type(type.dtype, type.shape, type.device), (type.device, type.dtype)
    kind = (attrs, len(twin.shape))
    if twin.ragged or kind not in _dense_leaves:
        sig = Signature(LEAF, attrs, twin.shape, 0, twin)
        if not twin.ragged:
            _dense_leaves[kind] = sig.token
    else:  # every run with a new size comes here, once for each result
        sig = _new(Signature)
        sig.op, sig.attrs, sig.sizes, sig.type, sig.token = LEAF, attrs, twin.shape, twin, _dense_leaves[kind]
    type.leaf = sig
    return sig


def leaf(type: Type, data: Any) -> Node:
    node = _new(Node)
    node.data, node.sig, node.type = data, type.leaf or leaf_signature(type), type
    node.inputs, node.born = (), NEVER
    return node


def const(value: float, dtype: dtype) -> Node:
    """A number that is built into the program."""
    value = dtypes.wrap_around(value, dtype)
    return CONST((dtype, repr(value)), ())  # as text, since 0.0 == -0.0 and nan != nan


def const_value(node: Node) -> float:
    dtype, text = node.sig.attrs
    return float(text) if dtype.is_floating_point else text == "True" if dtype is dtypes.bool_ else int(text)


def topological(roots: Iterable[Node], given: Iterable[Node] = ()) -> list[Node]:
    """`roots` and their ancestors short of those `given`, each after its inputs."""
    order: list[Node] = []
    seen = set(given)
    path: list[Any] = []
    waiting = iter(roots)
    while True:
        for node in waiting:
            if node not in seen:
                seen.add(node)
                path += node, waiting
                waiting = iter(node.inputs)
                break
        else:
            if not path:
                return order
            waiting = path.pop()
            order.append(path.pop())
