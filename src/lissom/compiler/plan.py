"""The compiler's driver: from a graph to its kernels, and the memory that each of their arrays lives in."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from lissom.compiler import attention, expr, grouping, matmul, rows, scan, search, sort
from lissom.compiler.addressing import Addressing, Packed, Table
from lissom.compiler.expr import Array
from lissom.compiler.fusion import fuse
from lissom.compiler.ir import Kernel, Target
from lissom.compiler.listing import Listing
from lissom.compiler.lowering import Lowering, Stage
from lissom.graph.symbolic import Graph
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int

# Looking further for memory to reuse would make planning cubic in the number of different sizes.
SLOTS_TRIED = 6
SIZES_TRIED = 3


@dataclass
class Plan:
    kernels: list[Listing]
    inputs: list[Array]
    outputs: list[Array]  # the graph's, then inputs that are overwritten on the way
    slots: list[list[Int]]  # pieces of temporary memory, each as large as the largest of its byte counts
    temporaries: dict[Array, int]  # the slot of every other array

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
    written = {stage.store.array for stage in stages}
    outputs += [array for array in inputs if array in written and array not in outputs]
    constants = (
        {lowering.arrays[node] for node in graph.inputs if len(node.shape) == 2}
        - written
        - _superseded(stages, set(outputs))
    )

    groups = grouping.group(stages)
    used_in: dict[Array, set[int]] = defaultdict(set)
    for number, group in enumerate(groups):
        for stage in group:
            for array in (stage.store.array, *grouping.arrays_read(stage)):
                used_in[array].add(number)
    private = {array for array, numbers in used_in.items() if len(numbers) == 1} - set(outputs)

    kernels: list[Kernel] = []
    for group in groups:
        stage, work = group[0], sum(stage.work for stage in group)
        if len(group) > 1:
            kernels.append(rows.fused([stage.store for stage in group], private, work, addressing, target))
        elif stage.attention:
            kernels.append(attention.kernel(stage, addressing, target))
        elif stage.scan:
            kernels += scan.kernels(stage, addressing)
        elif stage.order:
            kernels.append(sort.kernel(stage, addressing))
        elif stage.search:
            kernels.append(search.kernel(stage, addressing))
        elif matmul.find_dot(stage.store.value):
            kernels.append(matmul.kernel(stage.store, work, constants, addressing, target))
        elif stage.ordered is not None:
            kernels += rows.put(addressing.flatten(stage.store), stage.ordered, work, addressing, target)
        else:
            kernels += rows.single(addressing.flatten(stage.store), work, addressing, target)
    listings = [Listing(kernel) for kernel in grouping.merge_siblings(kernels)]
    return Plan(listings, inputs, outputs, *_share_memory(listings, {*inputs, *outputs}))


def _superseded(stages: list[Stage], outputs: set[Array]) -> set[Array]:
    """Arrays that an output of their shape is computed from, element by element. Such a weight is about to be
    replaced by its optimiser, so a packed copy of it would serve only once."""
    return {
        load.detail
        for store in (stage.store for stage in stages if stage.store.array in outputs)
        for load in grouping.loads(store)
        if load.index == store.index and load.detail.shape == store.array.shape
    }


def _without_thin_dot(stage: Stage) -> Stage:
    dot = matmul.find_dot(stage.store.value)
    if dot and not matmul.sides(dot, stage.store.axes):
        stage.store = replace(stage.store, value=expr.swapped(stage.store.value, dot, matmul.as_sum(dot)))
    return stage


def _share_memory(kernels: list[Listing], kept: set[Array]) -> tuple[list[list[Int]], dict[Array, int]]:
    """Gives each temporary a slot that is free from its first kernel to its last."""
    used = [
        [
            part
            for part in kernel.parameters
            if isinstance(part, Array) and not isinstance(part, (Table, Packed)) and part not in kept
        ]
        for kernel in kernels
    ]
    last_use = {array: number for number, arrays in enumerate(used) for array in arrays}
    slots: list[list[Int]] = []
    homes: dict[Array, int] = {}
    vacant: list[int] = []
    for number, arrays in enumerate(used):
        for array in arrays:
            if array not in homes:
                nbytes = sizes.numel(array.shape) * array.dtype.itemsize
                # Prefer the slot used last, which is still in cache, among those known to be large enough.
                roomy = [
                    slot
                    for slot in vacant[-SLOTS_TRIED:]
                    if any(algebra.never_negative(size - nbytes) for size in slots[slot][-SIZES_TRIED:])
                ]
                exact = [slot for slot in roomy if nbytes in slots[slot]]
                if not vacant:
                    vacant.append(len(slots))
                    slots.append([])
                homes[array] = slot = (exact or roomy or vacant)[-1]
                vacant.remove(slot)
                if slot not in roomy:
                    slots[slot].append(nbytes)
        vacant += [homes[array] for array in arrays if last_use[array] == number]
    return slots, homes
