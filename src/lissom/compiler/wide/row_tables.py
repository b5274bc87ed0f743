"""Works out the row of each packed position on the device, from the offsets, so the host never has to."""

from __future__ import annotations

from collections.abc import Sequence

from lissom.compiler import axes as transforms
from lissom.compiler import expr, search
from lissom.compiler.addressing import Addressing, Table
from lissom.compiler.ir import Kernel, Store
from lissom.compiler.listing import Listing
from lissom.shapes import algebra


def kernels(readers: Sequence[Listing], addressing: Addressing) -> list[Kernel]:
    """They make the tables that `readers` use, which become temporaries."""
    arrays = dict.fromkeys(array for listing in readers for array in listing.arrays)
    return [_kernel(x, addressing) for x in arrays if isinstance(x, Table) and x.kind == "row_of"]


def _kernel(table: Table, addressing: Addressing) -> Kernel:
    ragged, probe = table.ragged, algebra.Symbol("probe")
    table.shape = (ragged.total + 1,)
    block, lane, position = transforms.blocks(ragged.total + 1, search.BLOCK)
    has_ended = expr.from_index(addressing.start(ragged, probe.poly + 1)).le(expr.from_index(position))
    last = algebra.maximum(ragged.rows - 1, 0)
    body = search.bisection(Store(table, (lane,), (position,), has_ended), probe, last, last)
    return Kernel((block,), body, 10 * ragged.total)
