"""Writes that may collide, of which the last must win. Each claims its place with its own number, and the
one with the highest claim then writes."""

from __future__ import annotations

from dataclasses import replace

from lissom.compiler import axes as transforms
from lissom.compiler import expr, rows
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Array
from lissom.compiler.ir import Kernel, Store, Target
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int
from lissom.shapes.dtypes import int64


def kernels(store: Store, work: Int, addressing: Addressing, target: Target) -> list[Kernel]:
    """The statement has an index for each dimension of its array, or one packed index."""
    axes, shape, index = list(store.axes), list(store.array.shape), list(store.index)
    if len(index) == len(shape) and not sizes.ragged_dims(store.array.shape):
        # One claim serves a whole row, where nothing but its own index depends on the column.
        for axis in store.axes:
            parts = [*index, *(other.extent for other in axes)]
            uses = sum(axis in algebra.free(part) for part in parts) + bool(
                store.mask and axis in store.mask.free
            )
            if axis.poly in index and uses == 1 and not axis.ragged:
                del shape[index.index(axis.poly)]
                index.remove(axis.poly)
                axes.remove(axis)
    claims = Array(int64, tuple(shape))
    number = expr.from_index(addressing.position(transforms.shape_of(axes), [axis.poly for axis in axes]))
    claiming = Store(claims, tuple(axes), tuple(index), number, store.mask, "maximum")
    clearing = replace(claiming, value=number.constant(0), how=None)
    wins = expr.load(claims, claiming.index, store.mask).eq(number)
    return [
        kernel
        for part in (clearing, claiming, replace(store, mask=expr.both(store.mask, wins)))
        for kernel in rows.put(addressing.flatten(part), (), work, addressing, target)
    ]
