"""Computes a cheap value again for a much later reader, such as a backward pass, rather than keep it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from lissom.compiler import expr, grouping, matmul
from lissom.compiler.expr import Array, Expr
from lissom.compiler.ir import Store
from lissom.compiler.lowering import Stage
from lissom.shapes import algebra
from lissom.shapes.algebra import Int, Substitution

LONG = 12  # kernels between two uses
SOON = 4  # a source that is last used this many kernels before is as good as still there
CHEAP = 10  # the reader must be this many times more work


class _Lives:
    """Who makes each array, and the groups that touch it."""

    def __init__(self, groups: list[list[Stage]], kept: set[Array]) -> None:
        self.kept = kept
        self.makers: dict[Array, list[Stage]] = defaultdict(list)
        self.uses: dict[Array, list[int]] = defaultdict(list)
        for number, group in enumerate(groups):
            for stage in group:
                self.makers[stage.store.array].append(stage)
                for array in (stage.store.array, *grouping.arrays_read(stage)):
                    self.uses[array].append(number)

    def waits(self, array: Array, number: int) -> bool:
        """Whether the array has long been idle when it is wanted here, for one of its last times."""
        uses = self.uses[array]
        earlier = [use for use in uses if use < number - SOON]
        return (
            array not in self.kept
            and bool(earlier)
            and earlier[-1] < number - LONG
            and uses[-1] <= number + SOON
        )

    def again(self, array: Array, number: int) -> tuple[Store, Int] | None:
        """The array's statement and its work, reading only what is there anyway when this group runs."""
        (maker, *others) = self.makers[array] or [None]  # type: ignore[list-item]
        if others or not maker or grouping.stands_alone(maker) or not grouping.is_elementwise([maker]):
            return None
        value, work = maker.store.value, maker.work
        for load in grouping.loads(maker.store):
            source = load.detail
            if any(stage.ordered is not None for stage in self.makers[source]):
                return None
            is_small = len(source.shape) < len(array.shape)
            found = None if is_small or source in self.kept or load.args else self.again(source, number)
            if found and self.uses[source][0] == self.uses[array][0]:
                value, work = expr.swapped(value, load, _at(found[0], load)), work + found[1]
            elif not (is_small or source in self.kept or self.uses[source][-1] >= number - SOON):
                return None
        return replace(maker.store, value=value), work


def _at(store: Store, load: Expr) -> Expr:
    return expr.substitute(store.value, Substitution(dict(zip(store.axes, load.index, strict=True))))


def recomputed(groups: list[list[Stage]], kept: set[Array]) -> list[list[Stage]]:
    """Only a matmul is enough work to hide it. `kept` are the program's inputs and outputs."""
    if len(groups) <= LONG:
        return groups
    lives, result = _Lives(groups, kept), []
    for number, (reader, *others) in enumerate(groups):
        dot, value = None if others else matmul.find_dot(reader.store.value), reader.store.value
        for load in grouping.loads(reader.store) if dot else ():
            found = not load.args and lives.waits(load.detail, number) and lives.again(load.detail, number)
            if dot and found and algebra.never_negative(reader.work - CHEAP * found[1]):
                new = _at(found[0], load)
                if dot.detail[1] in load.free:  # an operand is read many times, so it is stored first
                    array = Array(load.dtype, load.detail.shape)
                    result.append([Stage(replace(found[0], array=array), found[1])])
                    new = expr.load(array, load.index)
                value = expr.swapped(value, load, new)
        result.append([replace(reader, store=replace(reader.store, value=value)), *others])
    return result
