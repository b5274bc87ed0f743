"""Expressions of the tile IR. Each gives one value for every point of the axes that it mentions.

Equal expressions are the same object, so common parts are shared as they are built.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from lissom.graph.elementwise import Arithmetic, result_dtype
from lissom.shapes import algebra, dtypes
from lissom.shapes.algebra import NOTHING, Atom, Int, Substitution, Symbol
from lissom.shapes.dtypes import dtype


class Axis(Symbol):
    """A loop index that runs from 0 up to `extent`, which may depend on outer axes and on loaded values."""

    __slots__ = ("ragged",)
    extent: Int

    def __init__(self, extent: Int, ragged: Any = None) -> None:
        super().__init__("i", extent)
        self.ragged = ragged  # the ragged size that this axis runs along, if any

    @property
    def longest(self) -> Int:
        """The extent, or along a ragged size the longest row's."""
        return self.ragged.longest if self.ragged else self.extent

    @property
    def bound(self) -> int | None:
        """The greatest extent, if one is known now."""
        return int(self.high) + 1 if self.high < 1 << 40 else None


class Array:
    """Memory that kernels load and store. A local array is private to one task and has several indices;
    any other has one flat index by the time that a back end sees it."""

    __slots__ = ("dtype", "local", "shape")

    def __init__(self, dtype: dtype, shape: tuple[Any, ...], local: bool = False) -> None:
        self.dtype = dtype
        self.shape = shape
        self.local = local


class Expr(Arithmetic):
    """`kind` and what it uses:

    - const: the number `detail`
    - scalar: the run-time scalar numbered `detail`
    - index: the int64 value of `index[0]`
    - load: array `detail` at `index`; zero where the optional mask `args[0]` is false
    - reduce: `args[0]` combined over an axis; `detail` is (add, mul, maximum or minimum; the axis)
    - dot: the sum of `args[0] * args[1]` over an axis; `detail` is ("add", the axis), and `index`
      holds any promises (see `dot`)
    - running add, running mul and so on: see `scan`
    - any name in `graph.elementwise`: that function of `args`
    """

    __slots__ = ("__weakref__", "args", "children", "detail", "dtype", "free", "index", "kind")
    kind: str
    dtype: dtype
    args: tuple[Expr, ...]
    children: tuple[Expr, ...]  # the arguments, and the expressions inside indices and extents
    index: tuple[Int, ...]
    detail: Any
    free: frozenset[Symbol]

    def constant(self, value: float) -> Expr:
        return const(value, self.dtype)

    @staticmethod
    def combine(name: str, *args: Expr, to: dtypes.dtype | None = None) -> Expr:
        return apply(name, *args, to=to)


_known: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()


def _make(
    kind: str, dtype: dtype, args: tuple[Expr, ...] = (), index: tuple[Int, ...] = (), detail: Any = None
) -> Expr:
    key = (kind, dtype, args, index, repr(detail) if kind == "const" else detail)  # 0.0 is not -0.0
    expr = _known.get(key)
    if expr is None:
        expr = _known[key] = Expr()
        expr.kind, expr.dtype, expr.args, expr.index, expr.detail = kind, dtype, args, index, detail
        expr.free = NOTHING.union(*[arg.free for arg in args], *map(algebra.free, index))
        if kind in REDUCTIONS:
            expr.free = expr.free - {detail[1]} | algebra.free(detail[1].extent)
        indices = (detail[1].extent,) if kind in REDUCTIONS else index
        expr.children = (*args, *computed_in(*indices)) if indices else args
    return expr


REDUCTIONS = ("reduce", "dot")
RUNNING = "running "


def const(value: float, dtype: dtype) -> Expr:
    return _make("const", dtype, detail=dtypes.wrap_around(value, dtype))


def scalar(number: int, dtype: dtype) -> Expr:
    return _make("scalar", dtype, detail=number)


def from_index(value: Int) -> Expr:
    if isinstance(value, int):
        return const(value, dtypes.int64)
    atom = algebra.as_atom(value)
    return atom.expr if isinstance(atom, Computed) else _make("index", dtypes.int64, index=(value,))


def load(array: Array, index: tuple[Int, ...], mask: Expr | None = None) -> Expr:
    return _make("load", array.dtype, () if mask is None else (mask,), index, array)


def reduce(how: str, axis: Axis, value: Expr) -> Expr:
    return _make("reduce", value.dtype, (value,), detail=(how, axis))


def dot(axis: Axis, *args: Expr, run: int | None = None, group: int = 1, to: dtype | None = None) -> Expr:
    """`run` and `group` are promises, which a back end may use to go faster.

    With a `run` of int8 products: no `|b[2i]| + |b[2i + 1]|` exceeds 128, and in each `run` neighbours the
    products at places 0 and 1 of every four add up to a value that fits int16, as do the others.
    With a `group`: both operands are read from memory, where each `group` neighbours lie side by side.
    With both, a third argument tells where each run's sums are (see `graph.panels`).
    Any further arguments are loads that are never made: hints of places that will be wanted soon.
    """
    promises = (group, run or 0) if run or group > 1 else ()
    return _make("dot", to or args[0].dtype.compute, args, promises, ("add", axis))


def scan(how: str, axis: Axis, value: Expr, begins: Expr) -> Expr:
    """The running totals along an axis of the statement, which start afresh where a line `begins`. Only a
    back end that works on whole tiles has it, and the axis must have a bound."""
    return _make(RUNNING + how, value.dtype, (value, begins, from_index(axis.poly)))


def identity(how: str, dtype: dtype) -> Expr:
    """The result of a reduction over nothing."""
    return const({"add": 0, "mul": 1, "maximum": dtype.lowest, "minimum": dtype.highest}[how], dtype)


_ON_INDICES: dict[str, Callable[..., Int]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "neg": lambda a: -a,
    "minimum": algebra.minimum,
    "maximum": algebra.maximum,
}


def apply(name: str, *args: Expr, to: dtype | None = None) -> Expr:
    """An elementwise function. Arithmetic on indices stays a polynomial, so that strides remain visible."""
    first = args[0]
    if name == "cast":
        assert to is not None
        if first.dtype is to:
            return first
        if first.kind == "const" and not first.dtype.is_floating_point:
            return const(first.detail, to)
        from_byte = first.kind == "cast" and first.args[0].dtype.itemsize == 1
        if from_byte and first.dtype.is_floating_point and to.is_floating_point:
            return first.args[0].cast(to)  # every float type holds a byte exactly
    elif name == "where" and first.kind == "const":
        return args[1] if first.detail else args[2]
    elif name == "and" and first.dtype is dtypes.bool_:
        for known, other in (args, args[::-1]):
            if known.kind == "const":
                return other if known.detail else known
    elif first.dtype is dtypes.int64 and all(arg.kind in ("index", "const") for arg in args):
        values = [to_index(arg) for arg in args]
        if name in _ON_INDICES:
            return from_index(_ON_INDICES[name](*values))
        if name == "quot" and all(map(algebra.never_negative, values)):
            return from_index(algebra.floordiv(*values))
        if name in ("lt", "le") and algebra.never_negative(values[1] - values[0] - (name == "lt")):
            return const(True, dtypes.bool_)
    return _make(name, to or result_dtype(name, args[-1].dtype), args)


class Computed(Atom):
    """An int64 expression, such as a loaded offset, used inside an index."""

    __slots__ = ("expr",)

    def __init__(self, expr: Expr, low: float) -> None:
        super().__init__(expr.free, low, float("inf"))
        self.expr = expr

    def replaced(self, substitution: Substitution) -> Int:
        return to_index(substitute(self.expr, substitution), self.low)


_computed: weakref.WeakValueDictionary[tuple[Expr, float], Computed] = weakref.WeakValueDictionary()


def to_index(expr: Expr, low: float = -float("inf")) -> Int:
    if expr.kind in ("index", "const"):
        return expr.index[0] if expr.index else expr.detail
    atom = _computed.get((expr, low))
    if atom is None:
        atom = _computed[expr, low] = Computed(expr, low)
    return atom.poly


def in_range(index: Int, size: Int) -> Expr:
    position = from_index(index)
    return position.ge(0) & position.lt(from_index(size))


def both(a: Expr | None, b: Expr | None) -> Expr | None:
    """The conjunction of two masks, where None lets everything through."""
    mask = a & b if a and b else a or b
    return None if mask and mask.kind == "const" and mask.detail else mask


def rebuild(expr: Expr, args: tuple[Expr, ...], index: tuple[Int, ...], detail: Any) -> Expr:
    if expr.kind == "index":
        return from_index(index[0])
    if expr.kind == "load":
        return load(detail, index, both(None, *args) if args else None)
    if expr.kind in REDUCTIONS or not args:
        return _make(expr.kind, expr.dtype, args, index, detail)
    return apply(expr.kind, *args, to=expr.dtype)


def substitute(expr: Expr, substitution: Substitution) -> Expr:
    """`expr` with symbols replaced. A reduction whose extent changes gets a new axis."""
    if not substitution.touches(expr.free):
        return expr
    result = substitution.done.get(expr)
    if result is None:
        detail, inner = expr.detail, substitution
        if expr.kind in REDUCTIONS and substitution.touches(algebra.free(detail[1].extent)):
            axis = Axis(substitution(detail[1].extent), detail[1].ragged)
            detail, inner = (detail[0], axis), Substitution({**substitution.values, detail[1]: axis.poly})
        args = tuple([substitute(arg, inner) for arg in expr.args])
        result = substitution.done[expr] = rebuild(expr, args, tuple(map(inner, expr.index)), detail)
    return result


class Rewrite(Substitution):
    """Applies `rule` to every expression, innermost first, those inside indices too."""

    def __init__(self, rule: Callable[[Expr], Expr]) -> None:
        super().__init__({})
        self.rule = rule

    def expr(self, expr: Expr) -> Expr:
        result = self.done.get(expr)
        if result is None:
            args = tuple([self.expr(arg) for arg in expr.args])
            index = tuple(map(self, expr.index)) if len(expr.children) > len(args) else expr.index
            same = args == expr.args and index == expr.index
            result = self.done[expr] = self.rule(expr if same else rebuild(expr, args, index, expr.detail))
        return result

    def __call__(self, value: Int) -> Int:
        if not any(isinstance(atom, Computed) for atom in algebra.atoms(value)):
            return value
        total: Int = 0
        for monomial, factor in algebra.terms(value):
            total = total + algebra.product(map(self._atom, monomial)) * factor
        return total

    def _atom(self, atom: Atom) -> Int:
        if isinstance(atom, Computed):
            return to_index(self.expr(atom.expr), atom.low)
        return atom.poly if isinstance(atom, Symbol) else atom.replaced(self)


def swapped(value: Expr, old: Expr, new: Expr) -> Expr:
    rewrite = Rewrite(lambda part: part)
    rewrite.done[old] = new
    return rewrite.expr(value)


def computed_in(*indices: Int) -> list[Expr]:
    return [atom.expr for index in indices for atom in algebra.atoms(index) if isinstance(atom, Computed)]


def walk(*roots: Expr, into_reductions: bool = True) -> Iterator[Expr]:
    """Each distinct expression under `roots`, in a repeatable order."""
    order = list(dict.fromkeys(roots))
    seen = set(order)
    for expr in order:
        yield expr
        if into_reductions or expr.kind not in REDUCTIONS:
            for child in expr.children:
                if child not in seen:
                    seen.add(child)
                    order.append(child)
