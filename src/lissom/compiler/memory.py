"""Memory that is used twice: slots that temporaries share, and outputs that take over an input's buffer."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from lissom.compiler import expr, grouping, ir
from lissom.compiler.addressing import Packed, Table
from lissom.compiler.expr import Array
from lissom.compiler.ir import Store, Target
from lissom.compiler.listing import Listing
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int


def replaced(store: Store, inputs: Collection[Array]) -> list[Array]:
    """The inputs of its own type that a statement reads element by element, as an optimiser does a weight."""
    return [
        load.detail
        for load in grouping.loads(store)
        if load.detail in inputs
        and load.index == store.index
        and (load.dtype, load.detail.shape) == (store.array.dtype, store.array.shape)
    ]


def successors(
    kernels: Sequence[Listing], inputs: set[Array], outputs: set[Array], target: Target
) -> tuple[dict[Array, Array], int]:
    """The input that each of `outputs`, all written once, may overwrite, and the first kernel that does.

    Only a closing run of elementwise kernels does this. It is brief, and until then a program can be stopped.
    """
    found: dict[Array, Array] = {}
    unspoken = set(inputs)
    for number in reversed(range(len(kernels))):
        stores, before = list(ir.stores(kernels[number].kernel.body)), len(found)
        if any(part.kind in expr.REDUCTIONS for store in stores for part in expr.walk(store.value)):
            return found, number + 1
        for store in reversed(stores):
            if store.array in outputs:
                for array in replaced(store, unspoken):
                    reads = [(x, load) for x in stores for load in grouping.loads(x) if load.detail is array]
                    # Within a whole tile, two statements may give one element to different threads.
                    if all(
                        load.index == store.index and (x is store or not target.whole_tiles)
                        for x, load in reads
                    ):
                        found[store.array] = array
                        break
            unspoken -= {load.detail for load in grouping.loads(store)}
        if len(found) == before:
            return found, number + 1
    return found, 0


def share(kernels: list[Listing], kept: set[Array]) -> tuple[list[list[Int]], dict[Array, int]]:
    """Gives each temporary a slot that is free from its first kernel to its last."""
    spans: dict[Array, tuple[int, int]] = {}
    for number, kernel in enumerate(kernels):
        for part in kernel.arrays:
            is_given = isinstance(part, Packed) or (isinstance(part, Table) and not part.shape)
            if not is_given and part not in kept:
                spans[part] = spans.get(part, (number,))[0], number
    nbytes = {array: sizes.numel(array.shape) * array.dtype.itemsize for array in spans}
    present = {size: sizes.hint(size) for size in set(nbytes.values())}
    slots: list[list[Int]] = []
    taken: list[int] = []  # for each slot, a bit for each kernel
    homes: dict[Array, int] = {}
    # The largest go first, by today's sizes, so that the others fill their idle times and no slot grows.
    for array in sorted(spans, key=lambda array: -present[nbytes[array]]):
        (first, last), size = spans[array], nbytes[array]
        span = (2 << last) - (1 << first)
        homes[array] = slot = next((n for n, bits in enumerate(taken) if not bits & span), len(slots))
        if slot == len(slots):
            slots.append([size])
            taken.append(0)
        elif size not in slots[slot] and not algebra.never_negative(slots[slot][0] - size):
            slots[slot].append(size)
        taken[slot] |= span
    return slots, homes
