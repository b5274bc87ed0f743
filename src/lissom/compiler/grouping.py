"""Gathers stages that work on the same rows, so that one kernel runs them while a row is in cache."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from lissom.compiler import expr, ir
from lissom.compiler.expr import Array, Axis, Expr
from lissom.compiler.ir import Kernel, Store
from lissom.compiler.lowering import Stage
from lissom.shapes.algebra import Substitution

LARGEST_GROUP = 24


@functools.lru_cache(maxsize=4 * LARGEST_GROUP)  # a group's members are asked again for each that joins
def loads(store: Store) -> list[Expr]:
    return [part for part in expr.walk(*store.roots()) if part.kind == "load"]


def arrays_read(stage: Stage) -> set[Array]:
    parts = stage.attention
    extra = [parts.scores, parts.values, parts.weights or parts.scores] if parts else []
    extra += [stage.order.keys, stage.order.first] if stage.order else []
    extra += stage.recurrence.inputs if stage.recurrence else []
    found = {part.detail for part in expr.walk(*stage.store.roots(), *extra) if part.kind == "load"}
    return found | stage.counts


def _common_prefix(sequences: Iterable[Sequence[object]]) -> int:
    count = 0
    for column in zip(*sequences, strict=False):
        if any(item != column[0] for item in column):
            break
        count += 1
    return count


def shared_depth(stores: Sequence[Store]) -> int:
    """How many leading axes the statements share, each reading the others' results in its own row only."""
    written = {store.array for store in stores}
    reads = [load.index for store in stores for load in loads(store) if load.detail in written]
    return _common_prefix([*(store.index for store in stores), *reads])


def stands_alone(stage: Stage) -> bool:
    special = any(
        (
            stage.attention,
            stage.scan,
            stage.order,
            stage.search,
            stage.recurrence,
            stage.ordered is not None,
            stage.columnwise,
        )
    )
    parts = list(expr.walk(stage.store.value))
    return special or any(part.kind == "dot" or _sums_columns(part, stage.store.axes) for part in parts)


def _sums_columns(part: Expr, axes: Sequence[Axis]) -> bool:
    """Whether `part` reduces a transposed input, whose rows lie side by side in memory."""
    if part.kind != "reduce" or not axes:
        return False
    matrices = [load.index for load in expr.walk(*part.args) if load.kind == "load" and len(load.index) > 1]
    return bool(matrices) and all(index[-1] == axes[0].poly for index in matrices)


def is_elementwise(stages: Sequence[Stage]) -> bool:
    """Whether the stages have one shape, reduce nothing, and read each other's results in place."""
    stores = [stage.store for stage in stages]
    return (
        all(store.axes == stores[0].axes for store in stores)
        and not any(part.kind == "reduce" for store in stores for part in expr.walk(store.value))
        and shared_depth(stores) == len(stores[0].axes)
    )


def group(stages: Sequence[Stage]) -> list[list[Stage]]:
    """Each stage joins the last group that it reads from, if they share rows. Elementwise groups that it also
    reads from follow it there, if nothing in between needs them."""
    groups: list[list[Stage]] = []
    closed: set[int] = set()
    written_in: dict[Array, int] = {}
    read_in: dict[Array, set[int]] = defaultdict(set)

    def enter(stage: Stage, number: int) -> None:
        written_in[stage.store.array] = number
        for array in arrays_read(stage):
            read_in[array].add(number)

    def can_wait(early: int, late: int) -> bool:
        return all(
            written_in[stage.store.array] == early
            and not any(early < number < late for number in read_in[stage.store.array])
            and all(written_in.get(array, -1) <= early for array in arrays_read(stage))
            for stage in groups[early]
        )

    for stage in stages:
        *others, last = sorted({-1, *(written_in.get(array, -1) for array in arrays_read(stage))})
        alone = stands_alone(stage)
        joins = last >= 0 and not alone and last not in closed and len(groups[last]) < LARGEST_GROUP
        if not (joins and shared_depth([member.store for member in (*groups[last], stage)])):
            others, last = [], len(groups)
            groups.append([])
        if alone:
            closed.add(last)
        groups[last].append(stage)
        enter(stage, last)
        for early in reversed(others[1:]):
            both = groups[early] + groups[last]
            if (
                early not in closed
                and len(both) <= LARGEST_GROUP
                and can_wait(early, last)
                and is_elementwise(both)
            ):
                for member in groups[early]:
                    enter(member, last)
                groups[early], groups[last] = [], both
    return [members for members in groups if members]


def merge_siblings(kernels: Sequence[Kernel]) -> list[Kernel]:
    """Reductions of the same arrays, cut into equally many tasks, become one kernel that reads them once."""
    result: list[Kernel] = []
    latest: dict[tuple[object, ...], int] = {}
    written_in: dict[Array, int] = {}
    for kernel in kernels:
        stores, place = list(ir.stores(kernel.body)), len(result)
        written = {store.array for store in stores}
        parts = list(expr.walk(stores[0].value)) if len(stores) == 1 and kernel.body[0] is stores[0] else []
        if any(part.kind == "reduce" for part in parts) and not (stores[0].how or stores[0].mask):
            read = frozenset(load.detail for load in loads(stores[0]))
            grid = tuple(axis.extent for axis in kernel.grid)
            hosts = {latest.get((array, grid), -1) for array in read}
            earlier = hosts.pop() if len(hosts) == 1 else -1  # it reads all that this one does
            fresh = read.isdisjoint(written) and written_in.keys().isdisjoint(written)
            if fresh and all(written_in.get(array, -1) < earlier for array in read) and earlier >= 0:
                place = earlier if len(result[earlier].body) < LARGEST_GROUP else place
            latest.update({(array, grid): place for array in read})
        if place == len(result):
            result.append(kernel)
        else:
            first = result[place]
            same_task = Substitution(
                {a: b.poly for a, b in zip(kernel.grid, first.grid, strict=True) if a is not b}
            )
            body = (*first.body, *ir.substituted(kernel.body, same_task))
            result[place] = Kernel(first.grid, body, first.work + kernel.work)
        written_in.update(dict.fromkeys(written, place))
    return result
