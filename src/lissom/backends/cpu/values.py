"""Lowers expressions. Each is computed for a few points at once, which is what keeps a tile in registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lissom.backends.cpu import vectorise
from lissom.backends.cpu.arithmetic import constant, lane_numbers, suffix
from lissom.backends.cpu.builder import Carried, Integer, Value
from lissom.backends.cpu.machine import Machine
from lissom.backends.cpu.memory import Memory, Place
from lissom.compiler import expr
from lissom.compiler.expr import REDUCTIONS, Array, Axis, Computed, Expr
from lissom.graph.elementwise import LIBRARY
from lissom.shapes import algebra
from lissom.shapes.algebra import Atom, Call, Int, Symbol
from lissom.shapes.dtypes import int64

Point = dict[Symbol, int]

MOST_INLINED = 32  # copies of one function of the library. Each takes milliseconds to compile.


@dataclass
class Site:
    """Where code is being written: the symbols' values there, and the points computed side by side."""

    known: dict[Any, Integer]
    points: list[Point] = field(default_factory=lambda: [{}])  # each point's offsets from the known values
    along: Axis | None = None  # each point is a vector along this axis,
    tail: Value | None = None  # of which only these lanes count
    rows: tuple[Integer, int, Integer] | None = None  # a dot's first row, how many it has here, and in all
    turning: Axis | None = None  # the axis of the innermost loop
    values: dict[Expr, list[Value]] = field(default_factory=dict)

    def at(self, axis: Axis, position: Integer) -> Site:
        return replace(self, known={**self.known, axis: position}, values=dict(self.values))

    def spread(self, axis: Axis, offsets: Sequence[int]) -> Site:
        points = [{**point, axis: offset} for point in self.points for offset in offsets]
        return replace(self, points=points, values={})


def _defined(kind: str, args: Sequence[Expr]) -> Expr:
    from lissom.compiler.mathlib import DEFINITIONS  # not needed while kernels come from disk

    return DEFINITIONS[kind](*args)


class Values(Memory):
    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self.machine = machine
        self.lanes = machine.lanes
        self.pointers: dict[Array, str] = {}
        self.scalars: dict[Expr, Value] = {}
        self.inlined: Counter[str] = Counter()
        self.functions: dict[str, str] = {}  # the definitions of those that the kernel calls

    # Indices

    def integer(self, index: Int, site: Site) -> Integer:
        """An index that is the same at every point."""
        name = self._index(index, site, 0, ()).name
        return name if name[0] == "%" else int(name)

    def _index(self, index: Int, site: Site, point: int, plain: Collection[Any]) -> Value:
        """`plain` axes count without their offset and their lanes."""
        scalar: Integer = 0
        vectors = []
        for monomial, factor in reversed(algebra.terms(index)):
            factors = [self._atom(atom, site, point, plain) for atom in monomial]
            term: Integer = constant(factor, int64).name if abs(factor) >> 62 else factor
            for value in factors:
                if value.lanes == 1:
                    term = self.mul(term, value.name if value.name[0] == "%" else int(value.name))
            wide = [value for value in factors if value.lanes > 1]
            if wide:
                vectors.append(self._fold("mul", wide if term == 1 else [*wide, Value(str(term), int64)]))
            else:
                scalar = self.add(scalar, term)
        return self._fold(
            "add", vectors if vectors and scalar == 0 else [*vectors, Value(str(scalar), int64)]
        )

    def _fold(self, how: str, values: Sequence[Value]) -> Value:
        if len(values) == 1:
            return values[0]
        return self.apply(how, self._fold(how, values[::2]), self._fold(how, values[1::2]))

    def _atom(self, atom: Atom, site: Site, point: int, plain: Collection[Any]) -> Value:
        if isinstance(atom, Computed):
            return self.values(atom.expr, site)[point]
        if isinstance(atom, Call):
            if expr.computed_in(atom.poly):
                return self._call(atom, site, point)
            # A dot asks for the same quotient at each step of each point.
            place = [(site.known[x], site.points[point].get(x, 0), x is site.along) for x in atom.free]
            return self.once((atom, *place), lambda: self._call(atom, site, point))
        assert isinstance(atom, Symbol)
        value = Value(
            str(self.add(site.known[atom], 0 if atom in plain else site.points[point].get(atom, 0))), int64
        )
        if atom is site.along and atom not in plain:
            return self.apply("add", value, lane_numbers(int64, self.lanes))
        return value

    def _call(self, atom: Call, site: Site, point: int) -> Value:
        a, b = (self._index(part, site, point, ()) for part in (atom.a, atom.b))
        return self._floor_divide(atom, a, b) if atom.kind == "//" else self.apply(atom.kind + "imum", a, b)

    def _floor_divide(self, atom: Call, a: Value, b: Value) -> Value:
        if isinstance(atom.b, int) and atom.b & (atom.b - 1) == 0:
            return self.apply("shr", a, constant(atom.b.bit_length() - 1, int64))
        if not isinstance(atom.b, int):
            b = self.apply("maximum", b, constant(1, int64))  # divisors are sizes
        lanes = max(a.lanes, b.lanes)
        # For negative a, floor(a / b) is ~(~a / b).
        flip = None if algebra.never_negative(atom.a) else self.apply("shr", a, constant(63, int64))
        a = self.widen(self.apply("xor", a, flip) if flip else a, lanes)
        quotient = a._replace(name=self.op(f"udiv {a}, {self.widen(b, lanes).name}"))
        return self.apply("xor", quotient, flip) if flip else quotient

    def places(self, array: Array, index: tuple[Int, ...], site: Site) -> list[Place]:
        """Where each point's elements are. Points a fixed distance apart share one address computation."""
        flat, dtype = vectorise.flat_index(array, index), array.dtype
        moving = {*site.points[0], site.along, site.turning} & algebra.free(flat)
        steps = {axis: algebra.stride(flat, axis) for axis in moving if axis}
        fixed = {
            axis: step
            for axis, step in steps.items()
            if step is not None and moving.isdisjoint(algebra.free(step))
        }
        lanes = self.lanes if site.along else 1
        if site.along in moving and site.along not in fixed:
            offsets = [
                self.widen(self._index(flat, site, point, ()), lanes) for point in range(len(site.points))
            ]
            return [Place(self.pointers[array], dtype, lanes, part) for part in offsets]
        step = self.integer(fixed[site.along], site) if site.along in fixed else 0
        turning = site.turning if site.turning in fixed else None
        if turning:
            flat -= fixed[turning] * turning.poly
        result = []
        for number, point in enumerate(site.points):
            if not number or len(fixed) < len(moving):
                base = self.offset(self.pointers[array], dtype, self._index(flat, site, number, fixed).name)
            distance = sum(stride * point.get(axis, 0) for axis, stride in fixed.items())
            near = dict(algebra.terms(distance)).get((), 0)
            pointer = self.offset(base, dtype, self.integer(distance - near, site))
            if turning:
                # LLVM gives up on long address expressions, and then recomputes them on every turn.
                pointer = self.op(f"freeze ptr {pointer}")
                pointer = self.offset(
                    pointer, dtype, self.mul(site.known[turning], self.integer(fixed[turning], site))
                )
            result.append(Place(self.offset(pointer, dtype, near), dtype, lanes, step))
        return result

    def masks(
        self, array: Array, index: tuple[Int, ...], mask: Expr | None, site: Site, storing: bool = False
    ) -> list[Any]:
        """Each point's mask for an access. The lanes past an axis's end fall in a local array's padding."""
        along, tail = site.along, site.tail
        reaches = storing or (along and any(along in algebra.free(part) for part in index))
        padded = (
            along
            and array.local
            and vectorise.is_padded(array)
            and index[-1] == along.poly
            and not any(along in algebra.free(part) for part in index[:-1])
        )
        if padded or not (reaches or (mask and along in mask.free)):
            tail = None
        if mask is None:
            return [tail] * len(site.points)
        return [self.apply("and", value, tail) if tail else value for value in self.values(mask, site)]

    # Expressions

    def values(self, value: Expr, site: Site) -> list[Value]:
        """The expression at each point."""
        result = site.values.get(value)
        if result is None:
            result = site.values[value] = self._compute(value, site)
        return result

    def _compute(self, value: Expr, site: Site) -> list[Value]:
        kind, count = value.kind, len(site.points)
        if kind in ("const", "scalar"):
            return [constant(value.detail, value.dtype) if kind == "const" else self.scalars[value]] * count
        if kind == "index":
            return [self._index(value.index[0], site, point, ()) for point in range(count)]
        if kind == "load":
            masks = self.masks(value.detail, value.index, value.args[0] if value.args else None, site)
            return list(map(self.load, self.places(value.detail, value.index, site), masks))
        if kind in REDUCTIONS:
            return self.reduce(value, site)
        if kind == "rare":
            return self._rare(value, site)
        args = [self.values(arg, site) for arg in value.args]
        if kind in LIBRARY or kind == "fmod":
            self.inlined[kind] += count
            if self.inlined[kind] > MOST_INLINED:
                return [self._called(kind, *operands) for operands in zip(*args, strict=True)]
            return self.values(_defined(kind, value.args), site)
        if kind in ("cast", "bitcast"):
            return [getattr(self, kind)(arg, value.dtype) for arg in args[0]]
        return [self.apply(kind, *operands) for operands in zip(*args, strict=True)]

    def _called(self, kind: str, *args: Value) -> Value:
        """A function of the library, through one copy of its code."""
        result = args[0]._replace(lanes=max(arg.lanes for arg in args))
        name = f"@{kind}.{suffix(result.dtype, result.lanes)}"
        if name not in self.functions:
            writer, symbols = Values(self.machine), [expr.scalar(n, result.dtype) for n in range(len(args))]
            writer.scalars = {symbol: result._replace(name=f"%x{symbol.detail}") for symbol in symbols}
            writer.declarations = self.declarations
            (answer,) = writer.values(_defined(kind, symbols), Site({}))
            head = f"internal {result.type} {name}({', '.join(map(str, writer.scalars.values()))})"
            self.functions[name] = writer.definition(head, str(answer))
        given = ", ".join(str(self.widen(arg, result.lanes)) for arg in args)
        return result._replace(name=self.op(f"call {result.type} {name}({given})"))

    def definition(self, head: str, result: str) -> str:
        """All that has been written, as a function."""
        bits = 32 * self.machine.lanes
        traits = f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        return "\n".join([f"define {head} {traits} {{", "entry:", *self.lines, f"ret {result}", "}"])

    def _rare(self, value: Expr, site: Site) -> list[Value]:
        conditions, usual = self.values(value.args[0], site), self.values(value.args[2], site)
        lanes = self.lanes if site.along in value.free else max(conditions[0].lanes, usual[0].lanes)
        usual = [self.widen(part, lanes) for part in usual]

        def unusual() -> Carried:
            special = self.values(value.args[1], replace(site, values=dict(site.values)))
            return [self.apply("where", *parts) for parts in zip(conditions, special, usual, strict=True)]

        return self.when(self.any_lane(self._fold("or", conditions)), unusual, usual)

    def reduce(self, value: Expr, site: Site) -> list[Value]:
        raise NotImplementedError
