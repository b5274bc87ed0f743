"""Cuts the packed elements of ragged rows into stretches of one length, so that tasks are even however uneven
the rows are."""

from __future__ import annotations

import numpy as np

from lissom.compiler.addressing import Addressing
from lissom.shapes.algebra import Int
from lissom.shapes.ragged import RaggedSymbol, Table, derive


def _rows_beginning(lengths: Table, size: int) -> Table:
    ends = lengths.cumsum()
    edges = np.arange(size, lengths.sum() + size + 1, size)
    return np.diff(np.minimum(np.searchsorted(ends, edges) + 1, len(lengths)), prepend=0)


def first_row(ragged: RaggedSymbol, size: int, stretch: Int, addressing: Addressing) -> Int:
    """How many rows begin before a stretch. There are `total // size + 1` stretches: the last is shorter, and
    may hold nothing but empty rows."""
    return addressing.start(derive(_rows_beginning, ragged, size), stretch)
