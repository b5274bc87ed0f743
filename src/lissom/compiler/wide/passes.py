"""Sorts statements that reduce along one ragged size into passes over the rows' elements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lissom.compiler import expr
from lissom.compiler.addressing import Addressing
from lissom.compiler.axes import Axes
from lissom.compiler.expr import REDUCTIONS, Array, Axis, Expr, Rewrite
from lissom.compiler.grouping import shared_depth
from lissom.compiler.ir import Store
from lissom.shapes.algebra import Int, Substitution, as_atom


@dataclass(eq=False)
class Total:
    """A reduction along the row, at each point of `axes`. Statements read it as `result`.

    With a `peak`, which is a maximum of the same pass, each term has the factor `exp(score - peak)`. That
    is a softmax's, and needs no pass of its own: the total so far fades as the peak rises.
    """

    how: str
    term: Expr
    axes: Axes
    level: int
    result: Expr
    peak: Total | None = None
    score: Expr | None = None
    final_peak: Expr | None = None  # a load of what the peak comes to
    to_peak: Substitution | None = None  # from the peak's axes to the place that a term reads

    def at_peak(self, value: Expr) -> Expr:
        assert self.to_peak
        return expr.substitute(value, self.to_peak)


def _moving(own: Sequence[Int], index: Sequence[Int]) -> Substitution:
    """From the place that a statement writes to the one that a load reads."""
    return Substitution({as_atom(a): b for a, b in zip(own, index, strict=True) if a != b})  # type: ignore[misc]


def _loads(value: Expr) -> list[Expr]:
    return [part for part in expr.walk(value) if part.kind == "load"]


def _along_rows(value: Expr) -> list[Expr]:
    return [part for part in expr.walk(value) if part.kind in REDUCTIONS and part.detail[1].ragged]


def _factors(value: Expr, along: Axis) -> Iterator[Expr]:
    if along in value.free and value.kind == "mul":
        for arg in value.args:
            yield from _factors(arg, along)
    elif along in value.free and value.kind == "div" and along not in value.args[1].free:
        yield from (*_factors(value.args[0], along), 1 / value.args[1])
    else:
        yield value


def _product(factors: Sequence[Expr], one: Expr) -> Expr:
    first, *rest = factors or [one]
    return first * _product(rest, one) if rest else first


class Passes:
    """Statements have their dense axes only, and are in terms of `batch` and `along`. An array's level is the
    first pass that can read it: `for_elements` run during that pass, and `for_rows` just before it."""

    def __init__(self, stores: Sequence[Store], private: set[Array], along: Axis) -> None:
        self.batch, self.along = stores[0].axes[0], along
        self.levels: dict[Array, int] = {}
        self.for_elements: dict[Array, Store] = {}
        self.for_rows: list[Store] = []
        self.totals: list[Total] = []
        self._peaks: dict[Array, tuple[Total, Store]] = {}
        for store in stores:
            if store.axes[1:2] and store.axes[1].ragged:
                own = replace(store, axes=store.axes[2:])
                own = self.for_elements[own.array] = own.substituted(
                    Substitution({store.axes[1]: along.poly})
                )
            else:
                own = replace(store, axes=store.axes[1:])
                for reduction in _along_rows(store.value):
                    own = replace(own, value=expr.swapped(own.value, reduction, self._add(reduction, own)))
                self.for_rows.append(own)
            self.levels[own.array] = self._level(own.value)

        # Elements that outlive their pass must be in memory. Those that no one reads any more are dropped.
        self.lasting = self.for_elements.keys() - private
        wanted = set(self.lasting)

        def note_reads(value: Expr, level: int) -> None:
            read = {load.detail for load in _loads(value)} & self.for_elements.keys()
            wanted.update(read)
            self.lasting |= {array for array in read if self.levels[array] != level}

        for total in self.totals:
            for value in filter(None, (total.term, total.score)):
                note_reads(value, total.level)
        for array, store in reversed(list(self.for_elements.items())):
            if array in wanted:
                note_reads(store.value, self.levels[array])
            else:
                del self.for_elements[array]

    @classmethod
    def of(cls, stores: Sequence[Store], private: set[Array], addressing: Addressing) -> Passes | None:
        """None unless they reduce along one ragged size, and read each other's elements in place."""
        reductions = [part for store in stores for part in _along_rows(store.value)]
        if not reductions or not stores[0].axes or not shared_depth(stores):
            return None
        along = addressing.axis(reductions[0].detail[1].ragged, stores[0].axes[0].poly)
        elements = {store.array for store in stores if any(axis.ragged for axis in store.axes)}

        def in_place(value: Expr, axis: Axis | None) -> bool:
            parts = expr.walk(value, into_reductions=False)
            return all(
                in_place(part.args[0], part.detail[1] if part.detail[1].ragged else axis)
                if part.kind in REDUCTIONS
                else part.kind != "load"
                or part.detail not in elements
                or part.index[1] == (axis and axis.poly)
                for part in parts
            )

        for store in stores:
            own, inner = [axis for axis in store.axes if axis.ragged], _along_rows(store.value)
            outermost = set(expr.walk(store.value, into_reductions=False))
            is_simple = own in ([], list(store.axes[1:2])) and not (own and inner) and outermost >= {*inner}
            axes = [*own, *(part.detail[1] for part in inner)]
            if not (is_simple and all(axis.extent == along.extent for axis in axes)):
                return None
            if not in_place(store.value, own[0] if own else None):
                return None
        return cls(stores, private, along)

    def _level(self, value: Expr) -> int:
        return max([0, *(self.levels.get(load.detail, 0) for load in _loads(value))])

    def _add(self, reduction: Expr, store: Store) -> Expr:
        """Notes a total, and gives what stands for the reduction."""
        how, axis = reduction.detail
        term = expr.substitute(reduction.args[0], Substitution({axis: self.along.poly}))
        axes = tuple(axis for axis in store.axes if axis in term.free)
        result = expr.load(Array(term.dtype, ()), (self.batch.poly, *(axis.poly for axis in axes)))
        total = Total(how, term, axes, self._level(term), result)
        value = (how == "add" and term.dtype.is_floating_point and self._weigh(total)) or result
        if how == "maximum" and reduction is store.value and axes == store.axes:
            self._peaks[store.array] = total, store
        self.totals.append(total)
        self.levels[result.detail] = total.level + 1
        return value

    def _weigh(self, total: Total) -> Expr | None:
        """Moves a total into the pass before, if only a softmax's factors kept it from there."""

        def inline(part: Expr) -> Expr:
            store = self.for_elements.get(part.detail) if part.kind == "load" and not part.args else None
            if not store or self.levels[store.array] != total.level:
                return part
            return expr.substitute(Rewrite(inline).expr(store.value), _moving(store.index, part.index))

        factors = list(_factors(Rewrite(inline).expr(total.term), self.along))
        outside = [part for part in factors if self.along not in part.free]
        rest = [part for part in factors if self.along in part.free and self._level(part) < total.level]
        late = [part for part in factors if part not in outside and part not in rest]
        if len(late) != 1 or late[0].kind != "exp" or late[0].args[0].kind != "sub":
            return None
        score, final = late[0].args[0].args
        if final.kind != "load" or final.args or final.detail not in self._peaks or self.along in final.free:
            return None
        peak, store = self._peaks[final.detail]
        place = _moving(store.index, final.index)
        if peak.level != total.level - 1 or score is not expr.substitute(peak.term, place):
            return None
        one = total.term.constant(1)
        total.term, total.level = _product(rest, one), peak.level
        total.peak, total.score, total.final_peak, total.to_peak = peak, score, final, place
        is_filled = expr.from_index(self.along.extent).gt(0)
        return is_filled.where(_product([total.result, *outside], one), 0.0)
