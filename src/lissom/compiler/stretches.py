"""Cuts the packed elements of ragged rows into stretches of one length, so that tasks are even however uneven
the rows are."""

from __future__ import annotations

import numpy as np

from lissom.compiler.addressing import Addressing
from lissom.shapes.algebra import Int
from lissom.shapes.ragged import RaggedSymbol, Table, derive


def _rows_beginning(lengths: Table, size: int) -> Table:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=starts[1:])
    before = starts[:-1].searchsorted(np.arange(0, starts.item(-1) + size + 1, size))
    return before[1:] - before[:-1]


def first_row(ragged: RaggedSymbol, size: int, stretch: Int, addressing: Addressing) -> Int:
    """How many rows begin before a stretch. There are `total // size + 1` stretches: the last is shorter, and
    may hold nothing but empty rows."""
    return addressing.start(derive(_rows_beginning, ragged, size), stretch)


def _long_rows(lengths: Table, short: int) -> Table:
    return (lengths > short).nonzero()[0]


def long_row(ragged: RaggedSymbol, short: int, number: Int, addressing: Addressing) -> Int:
    """Which row is that number among those longer than `short`. There may be millions of others."""
    return addressing.length(derive(_long_rows, ragged, short), number)
