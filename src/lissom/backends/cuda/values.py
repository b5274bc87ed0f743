"""Lowers expressions. A value is a Triton tensor with a dimension for each tile axis that it depends on."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lissom.backends.cuda import arithmetic
from lissom.backends.cuda.tiling import Axes, Tiling, flat_index
from lissom.compiler import expr
from lissom.compiler.expr import REDUCTIONS, Array, Axis, Computed, Expr
from lissom.graph.lines import combined
from lissom.shapes import algebra
from lissom.shapes.algebra import Atom, Call, Int
from lissom.shapes.dtypes import bool_, dtype, int16, int64


class Value(NamedTuple):
    name: str
    dims: Axes = ()

    def over(self, dims: Axes) -> str:
        """The value, ready to broadcast against one that has `dims`."""
        if not self.dims or self.dims == dims:
            return self.name
        return f"{self.name}[{', '.join(':' if axis in self.dims else 'None' for axis in dims)}]"


class Span(NamedTuple):
    """The points of an axis that the present tile covers."""

    width: int
    lanes: str  # 0, 1, 2, ...
    start: str | None  # the first point, unless it is 0
    valid: str | None  # which lanes are within the extent, unless all are
    occupied: str | None  # whether any is, unless that is certain


@dataclass
class Site:
    """Where code is being written. `known` holds the atoms and expressions that have been computed."""

    known: dict[Any, Value]
    widths: dict[Axis, int] = field(default_factory=dict)
    spans: dict[Axis, Span] = field(default_factory=dict)  # outermost first, the order of all dimensions

    def inner(self) -> Site:
        return replace(self, known=dict(self.known), spans=dict(self.spans))

    def dims(self, symbols: Collection[Any]) -> Axes:
        return tuple(axis for axis in self.spans if axis in symbols)

    def shape(self, dims: Axes) -> tuple[int, ...]:
        return tuple(self.spans[axis].width for axis in dims)


class Values:
    def __init__(self, tiling: Tiling, tf32: bool) -> None:
        self.tiling = tiling
        self.precision = "tf32" if tf32 else "ieee"
        self.arrays: dict[Array, str] = {}  # a pointer, or a tile in registers
        self.lines: list[str] = []
        self.combiners: dict[str, str] = {}
        self._depth = 1
        self._numbers = itertools.count()

    def say(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    def let(self, source: str, dims: Axes = ()) -> Value:
        name = f"v{next(self._numbers)}"
        self.say(f"{name} = {source}")
        return Value(name, dims)

    @contextlib.contextmanager
    def loop(self, *limits: object) -> Iterator[Value]:
        name = f"i{next(self._numbers)}"
        self.say(f"for {name} in range({', '.join(map(str, limits))}):")
        self._depth += 1
        yield self.let(f"{name}.to(tl.int64)")
        self._depth -= 1

    def combine(self, name: str, operand: dtype, args: Sequence[Value], site: Site) -> Value:
        dims = site.dims({axis for arg in args for axis in arg.dims})
        return self.let(arithmetic.apply(name, operand, *[arg.over(dims) for arg in args]), dims)

    def spread(self, value: Value, dims: Axes, site: Site) -> Value:
        if value.dims == dims:
            return value
        return self.let(f"tl.broadcast_to({value.over(dims)}, {site.shape(dims)})", dims)

    def permuted(self, value: Value, dims: Axes) -> Value:
        if value.dims == dims:
            return value
        return self.let(f"tl.permute({value.name}, {tuple(map(value.dims.index, dims))})", dims)

    # Axes and indices

    @contextlib.contextmanager
    def along(self, axis: Axis, site: Site, width: int) -> Iterator[Site]:
        """Covers an axis with tiles, in a loop unless one is enough."""
        site, extent = site.inner(), axis.extent
        stop = str(extent) if isinstance(extent, int) else self.index(extent, site).name
        with contextlib.ExitStack() as stack:
            once = extent == 1 or (width > 1 and fits(axis, width))
            start = None if once else stack.enter_context(self.loop(0, stop, width)).name
            if width == 1:
                site.known[axis] = Value(start) if start else self.index(0, site)
            else:
                lanes, valid, occupied = self.let(f"tl.arange(0, {width})").name, None, None
                if extent == 0 or extent % width != 0 or (once and extent != width):
                    left = f"{stop} - {start}" if start else stop
                    if start or not isinstance(extent, int):
                        left = f"tl.minimum({left}, {width}).to(tl.int32)"
                    valid = self.let(f"{lanes} < {left}").name
                if once and not algebra.never_negative(extent - 1):
                    occupied = self.let(f"{self.index(extent, site).name} > 0").name
                span = Span(width, self.let(f"{lanes}.to(tl.int64)").name, start, valid, occupied)
                site.spans[axis] = span
                site.known[axis] = self.let(f"{span.lanes} + {start or 0}", (axis,))
            yield site

    def index(self, index: Int, site: Site) -> Value:
        if isinstance(index, int):
            return self.let(arithmetic.constant(index, int64))
        if index not in site.known:
            groups: dict[Axes, list[str]] = {}  # terms are added up while they are small
            for monomial, factor in reversed(index.terms):
                factors = [self._atom(atom, site) for atom in monomial]
                dims = site.dims({axis for part in factors for axis in part.dims})
                names = [part.over(dims) for part in sorted(factors, key=lambda part: len(part.dims))]
                if factor != 1 or not names:
                    names.insert(0, str(factor) if names else self.index(factor, site).name)
                groups.setdefault(dims, []).append(" * ".join(names))
            total, *rest = (self.let(" + ".join(groups[dims]), dims) for dims in sorted(groups, key=len))
            for part in rest:
                total = self.combine("add", int64, (total, part), site)
            site.known[index] = total
        return site.known[index]

    def _atom(self, atom: Atom, site: Site) -> Value:
        if isinstance(atom, Computed):
            return self.value(atom.expr, site)
        if isinstance(atom, Call) and atom not in site.known:
            a, b = self.index(atom.a, site), self.index(atom.b, site)
            if atom.kind != "//":
                result = self.combine(atom.kind + "imum", int64, (a, b), site)
            elif algebra.never_negative(atom.a):
                result = self.combine("quot", int64, (a, b), site)
            else:  # for negative a, floor(a / b) is ~(~a / b)
                flip = self.let(f"{a.name} >> 63", a.dims)
                result = self.combine("quot", int64, (self.combine("xor", int64, (a, flip), site), b), site)
                result = self.combine("xor", int64, (result, flip), site)
            site.known[atom] = result
        return site.known[atom]

    # Memory

    def pointer(self, array: Array, index: tuple[Int, ...], dims: Axes, site: Site) -> Value:
        """What changes from one turn of a loop to the next is added last, so that the rest can be hoisted."""
        flat, steps = flat_index(array, index), []
        for axis, span in site.spans.items():
            stride = algebra.stride(flat, axis)
            if span.start and stride and not site.dims(algebra.free(stride)):
                steps.append(f" + {span.start} * {self.index(stride, site).name}")
                lanes = Axis(span.width)
                flat = flat + (lanes.poly - axis.poly) * stride
                site.known[lanes] = Value(span.lanes, (axis,))
        offset = self.spread(self.index(flat, site), dims, site)
        return self.let(f"{self.arrays[array]} + {offset.name}{''.join(steps)}", dims)

    def mask(self, dims: Axes, condition: Expr | None, site: Site) -> Value | None:
        """The points that count. There are none where an enclosing axis is empty."""
        parts = [
            Value(span.occupied) for axis, span in site.spans.items() if span.occupied and axis not in dims
        ]
        parts += [Value(valid, (axis,)) for axis in dims if (valid := site.spans[axis].valid)]
        parts += [self.value(condition, site)] if condition else []
        while len(parts) > 1:
            parts[:2] = [self.combine("and", bool_, parts[:2], site)]
        return parts[0] if parts else None

    def fetch(self, pointer: Value, dtype: dtype, mask: Value | None) -> Value:
        masked = f", {mask.over(pointer.dims)}, {0.0 if dtype.is_floating_point else 0}" if mask else ""
        return self.let(f"tl.load({pointer.name}{masked}){' != 0' * (dtype is bool_)}", pointer.dims)

    def held(self, array: Array, index: tuple[Int, ...], site: Site) -> Value:
        """A register tile, with its dimensions in its own order."""
        axes = self.tiling.indexing(array, index, tuple(site.spans))
        assert axes is not None
        return Value(self.arrays[array], tuple(axes.values()))

    def _load(self, load: Expr, site: Site) -> Value:
        array, condition, dims = load.detail, load.args[0] if load.args else None, site.dims(load.free)
        if array not in self.tiling.registers:
            pointer = self.pointer(array, load.index, dims, site)
            return self.fetch(pointer, load.dtype, self.mask(dims, condition, site))
        tile = self.held(array, load.index, site)
        tile = self.permuted(tile, site.dims(tile.dims))
        if condition:
            zero = self.value(load.constant(0), site)
            return self.combine("where", load.dtype, (self.value(condition, site), tile, zero), site)
        return tile

    # Expressions

    def value(self, value: Expr, site: Site) -> Value:
        if value not in site.known:
            site.known[value] = self._compute(value, site)
        return site.known[value]

    def _compute(self, value: Expr, site: Site) -> Value:
        if value.kind == "const":
            return self.let(arithmetic.constant(value.detail, value.dtype))
        if value.kind == "index":
            return self.index(value.index[0], site)
        if value.kind == "load":
            return self._load(value, site)
        if value.kind in REDUCTIONS:
            return self._dot(value, site) if value in self.tiling.sides else self._reduce(value, site)
        args = [self.value(arg, site) for arg in value.args]
        if value.kind.startswith(expr.RUNNING):
            return self._scan(value, args, site)
        if value.kind == "cast":
            return self.let(arithmetic.cast(args[0].name, value.args[0].dtype, value.dtype), args[0].dims)
        if value.kind == "bitcast":
            return self.let(
                f"{args[0].name}.to({arithmetic.type_name(value.dtype)}, bitcast=True)", args[0].dims
            )
        return self.combine(value.kind, value.args[-1].dtype, args, site)

    def _term(self, term: Expr, axis: Axis, filler: Expr, site: Site) -> Value:
        """`term` along all of the axis's tile, with `filler` beyond the extent."""
        value = self.spread(self.value(term, site), site.dims({*term.free, axis}), site)
        valid = site.spans[axis].valid if axis in site.spans else None
        load = term.args[0] if term.kind == "cast" else term
        in_memory = load.kind == "load" and load.detail not in self.tiling.registers and axis in load.free
        if not valid or (in_memory and filler.detail == 0):
            return value
        return self.combine(
            "where", term.dtype, (Value(valid, (axis,)), value, self.value(filler, site)), site
        )

    def _reduce(self, value: Expr, site: Site) -> Value:
        (how, axis), wide = value.detail, value.dtype.compute
        term, *factor = (arg.cast(wide) for arg in value.args)
        term = term * factor[0] if factor else term
        start, width, dims = expr.identity(how, wide), site.widths[axis], site.dims(value.free)
        if width > 1 and fits(axis, width):
            with self.along(axis, site, width) as inner:
                # Triton takes a float load that is reduced in a loop for a running total, and may then
                # fail. The fma hides the load from it, and LLVM removes it.
                total = self._term(term, axis, start, inner)
                if wide.is_floating_point:
                    neutral = [self.value(start.constant(number), inner) for number in (1.0, -0.0)]
                    total = self.combine("fma", wide, (total, *neutral), inner)
        else:
            shape = (*site.shape(dims), width)[: len(dims) + (width > 1)]
            first = self.value(start, site).name
            total = self.let(
                f"tl.broadcast_to({first}, {shape})" if shape else first, (*dims, axis)[: len(shape)]
            )
            with self.along(axis, site, width) as inner:
                new = self.combine(how, wide, (total, self._term(term, axis, start, inner)), inner)
                self.say(f"{total.name} = {new.name}")
        if width > 1:
            if how == "add" and wide.itemsize >= 4:
                total = self.let(f"tl.sum({total.name}, {len(dims)})")
            else:
                name, body = f"{how}_{wide.name}", arithmetic.apply(how, wide, "a", "b")
                self.combiners[name] = f"@jit\ndef {name}(a, b):\n    return {body}\n"
                total = self.let(f"tl.reduce({total.name}, {len(dims)}, {name})")
        return self.let(arithmetic.cast(total.name, wide, value.dtype), dims)

    def _scan(self, scan: Expr, args: Sequence[Value], site: Site) -> Value:
        how, dims = scan.kind.removeprefix(expr.RUNNING), site.dims(scan.free)
        if not args[2].dims:  # the tile has one lane
            return args[0]
        a, b = (expr.scalar(-number, scan.dtype) for number in (1, 2))
        step, name = Values(self.tiling, False), f"running_{how}_{scan.dtype.name}"
        total = step.value(combined(how, a, b), Site({a: Value("a"), b: Value("b")}))
        step.say(f"return tl.where(b_begins, b, {total.name}), a_begins | b_begins")
        self.combiners[name] = "\n".join([f"@jit\ndef {name}(a, a_begins, b, b_begins):", *step.lines, ""])
        value, begins = (self.spread(arg, dims, site).name for arg in args[:2])
        return self.let(
            f"tl.associative_scan(({value}, {begins}), {dims.index(args[2].dims[0])}, {name})[0]", dims
        )

    def _dot(self, dot: Expr, site: Site) -> Value:
        axis, operands, (row, column) = dot.detail[1], dot.args, self.tiling.sides[dot]
        dims = site.dims((row, column))
        if operands[0].dtype is not operands[1].dtype and dot.dtype.is_floating_point:
            operands = tuple(operand.cast(dot.dtype) for operand in operands)
        total = self.let(f"tl.zeros({site.shape(dims)}, {arithmetic.type_name(dot.dtype)})", dims)
        with self.along(axis, site, site.widths[axis]) as inner:
            operands = operands if dims[0] is row else operands[::-1]
            a, b = (self._term(operand, axis, operand.constant(0), inner) for operand in operands)
            b = self.permuted(b, b.dims[::-1])
            if dot.dtype.is_integer:
                self._add_integer_dot(total.name, a.name, b.name, [side.dtype is int16 for side in operands])
            else:
                self.say(f"{total.name} = tl.dot({a.name}, {b.name}, {total.name}, {self.precision!r})")
        return total

    def _add_integer_dot(self, total: str, a: str, b: str, wide: Sequence[bool]) -> None:
        """Tensor cores multiply signed bytes. An int16 is 256 times one of those, plus another, plus 128."""
        sides = [
            [
                (self.let(f"({part}).to(tl.int8)").name, shift)
                for part, shift in ((f"({x} & 255) - 128", 0), (f"{x} >> 8", 8))
            ]
            if is_wide
            else [(x, 0)]
            for x, is_wide in zip((a, b), wide, strict=True)
        ]
        for (left, up), (right, more) in itertools.product(*sides):
            if up or more:
                self.say(f"{total} += tl.dot({left}, {right}, out_dtype=tl.int32) << {up + more}")
            else:
                self.say(f"{total} = tl.dot({left}, {right}, {total}, out_dtype=tl.int32)")
        if wide[1]:
            self.say(f"{total} += tl.sum({a}.to(tl.int32), 1)[:, None] * 128")
        if wide[0]:
            self.say(f"{total} += tl.sum({b}.to(tl.int32) - {128 * wide[1]}, 0)[None, :] * 128")


def fits(axis: Axis, width: int) -> bool:
    return axis.bound is not None and axis.bound <= width
