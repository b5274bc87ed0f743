"""The compiler's driver: from a graph to its kernels, and the memory that each of their arrays lives in."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial

from lissom.compiler import (
    attention,
    counts,
    expr,
    grouping,
    ir,
    matmul,
    memory,
    ordering,
    recomputing,
    recurrence,
    rows,
    scan,
    search,
    segments,
    sort,
)
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Array
from lissom.compiler.following import Follower
from lissom.compiler.fusion import fuse
from lissom.compiler.ir import Kernel, Target
from lissom.compiler.listing import Listing
from lissom.compiler.lowering import Lowering, Stage
from lissom.compiler.wide import claims, pieces, row_tables
from lissom.compiler.wide import scan as wide_scan
from lissom.compiler.wide import sort as wide_sort
from lissom.graph.node import Node
from lissom.graph.symbolic import Graph
from lissom.shapes.algebra import Int


@dataclass
class Plan:
    kernels: list[Listing]
    inputs: list[Array]
    outputs: list[Array]  # the graph's, then inputs that are overwritten on the way
    slots: list[list[Int]]  # pieces of temporary memory, each as large as the largest of its byte counts
    temporaries: dict[Array, int]  # the slot of every other array
    arrays: dict[Node, Array]  # of the stored nodes
    reuses: dict[int, int]  # for an output that may be given an input's buffer, that input's number
    reused_from: int  # the first kernel that would then overwrite an input

    @property
    def updates(self) -> dict[int, int]:
        """For each output that is an input changed in place, that input's number."""
        numbers = {array: number for number, array in enumerate(self.inputs)}
        return {number: numbers[array] for number, array in enumerate(self.outputs) if array in numbers}


def plan(graph: Graph, target: Target) -> Plan:
    fusion = fuse(graph)
    addressing = Addressing()
    lowering = Lowering(graph, fusion, addressing)
    stages = [_without_thin_dot(lowering.stage(node)) for node in fusion.order]
    inputs = [lowering.arrays[node] for node in graph.inputs]
    outputs = [lowering.arrays[node] for node in fusion.outputs]
    counted = {symbol: outputs[count.output] for symbol, count in graph.counts.items()}
    stages = counts.in_order(stages, counted) if counted else stages
    written = {stage.store.array for stage in stages}
    outputs += [array for array in inputs if array in written and array not in outputs]
    unchanged, results = set(inputs) - written, set(outputs)
    # A weight that its optimiser is about to replace would have a packed copy made for one use.
    constants = {lowering.arrays[node] for node in graph.inputs if len(node.shape) == 2} & unchanged
    for stage in stages:
        if stage.store.array in results:
            constants.difference_update(memory.replaced(stage.store, constants))

    groups = ordering.ordered(
        grouping.group(stages), partial(attention.shared_work, target=target), unchanged, results
    )
    groups = recomputing.recomputed(groups, {*inputs, *outputs})
    used_in: dict[Array, set[int]] = defaultdict(set)
    for number, group in enumerate(groups):
        for stage in group:
            for array in (stage.store.array, *grouping.arrays_read(stage)):
                used_in[array].add(number)
    private = {array for array, numbers in used_in.items() if len(numbers) == 1} - results

    kernels: list[Kernel] = []
    follower = None
    for number, (group, later) in enumerate(zip(groups, [*groups[1:], []], strict=True)):
        if follower and follower.is_placed:
            follower = None
            continue
        array = group[0].store.array
        is_alone = len(group) == 1 and used_in[array] == {number, number + 1} and array not in results
        follower = Follower.of(array, later, private, addressing, target) if is_alone else None
        kernels += _kernels(group, private, constants, addressing, target, follower)
    kernels = counts.loading(kernels, counted, graph.counts) if counted else kernels
    listings = [Listing(kernel) for kernel in grouping.merge_siblings(kernels)]
    if target.whole_tiles:
        listings[:0] = map(Listing, row_tables.kernels(listings, addressing))
    free = unchanged - {lowering.arrays[node] for node in graph.pinned}
    plain = results - set(inputs) - {stage.store.array for stage in stages if grouping.stands_alone(stage)}
    writers = Counter(x for kernel in kernels for x in {store.array for store in ir.stores(kernel.body)})
    plain = {array for array in plain if writers[array] == 1} if target.whole_tiles else plain
    successors, start = memory.successors(listings, free, plain, target)
    reuses = {outputs.index(new): inputs.index(old) for new, old in successors.items()}
    slots, homes = memory.share(listings, {*inputs, *outputs})
    return Plan(listings, inputs, outputs, slots, homes, lowering.arrays, reuses, start)


def _kernels(
    group: list[Stage],
    private: set[Array],
    constants: set[Array],
    addressing: Addressing,
    target: Target,
    follower: Follower | None,
) -> list[Kernel]:
    stage, stores, work = group[0], [stage.store for stage in group], sum(stage.work for stage in group)
    wide = target.whole_tiles
    if stage.attention:
        return attention.kernels(group, addressing, target, follower)
    if stage.scan:
        return wide_scan.kernels(stage, addressing, target) if wide else scan.kernels(stage, addressing)
    if stage.order:
        return wide_sort.kernels(stage, addressing, target) if wide else sort.kernels(stage, addressing)
    if stage.recurrence:
        return recurrence.kernels(stage, addressing, target)
    if stage.search:
        return [search.kernel(stage, addressing)]
    if matmul.find_dot(stage.store.value):
        *first, last = matmul.kernels(stage.store, work, constants, addressing, target)
        return follower.after(last) if follower and not first else [*first, last]
    if wide and stage.ordered and not stage.store.how:
        return claims.kernels(stage.store, work, addressing, target)
    if stage.ordered is not None:
        return rows.put(addressing.flatten(stage.store), stage.ordered, work, addressing, target)
    if wide and (found := pieces.kernels(stores, private, work, addressing, target)):
        return found
    if not wide and (kernel := segments.kernel(stores, private, work, addressing)):
        return [kernel]
    if len(group) > 1:
        return [rows.fused(stores, private, work, addressing, target)]
    return rows.single(addressing.flatten(stage.store), work, addressing, target)


def _without_thin_dot(stage: Stage) -> Stage:
    dot = matmul.find_dot(stage.store.value)
    if dot and not matmul.sides(dot, stage.store.axes):
        stage.store = replace(stage.store, value=expr.swapped(stage.store.value, dot, matmul.as_sum(dot)))
    return stage
