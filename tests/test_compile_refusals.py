"""A replay refuses whatever the plain function refuses, though its trace saw only good arguments."""

import random

import compiled_database
import pytest

import lissom as ls
import lissom.nn.functional as F
from lissom.nested import arange, group_by, narrow
from lissom.nested import nested_tensor_from_jagged as rows

# Of values, offsets, lengths and a number.
FUNCTIONS = {
    "offsets": lambda v, o, n, k: rows(v, o).cumsum(1),
    "lengths": lambda v, o, n, k: rows(v, lengths=n).cumsum(1),
    "both": lambda v, o, n, k: rows(v, o, n).cumsum(1),
    "computed offsets": lambda v, o, n, k: rows(v, o * k).cumsum(1),
    "nested": lambda v, o, n, k: rows(rows(v, o), ls.tensor([0, 1, 3]) * k).sum(2),
    "arange": lambda v, o, n, k: arange(n) + k,
    "narrow": lambda v, o, n, k: narrow(v.T[:1].expand(len(n), -1), 1, o[:-1], n, layout=ls.jagged) + 1,
    "groups": lambda v, o, n, k: group_by(n * 2, n, k + 5),
    "bags": lambda v, o, n, k: F.embedding_bag(ls.arange(len(v)), v, o[:-1]),
    "picked rows": lambda v, o, n, k: rows(v, o)[n - 3],
    "picked elements": lambda v, o, n, k: rows(v, o)[ls.arange(len(n)), n - k],
    "a column": lambda v, o, n, k: rows(v, o)[:, k] + 1,
    "slices": lambda v, o, n, k: rows(v, o)[k : k + 2, ::k] + 1,
    "reflection": lambda v, o, n, k: F.pad(rows(v, o).transpose(1, 2), (k, 0), "reflect"),
    "repeated rows": lambda v, o, n, k: rows(v, o).repeat_interleave(n, 0),
    "windows": lambda v, o, n, k: rows(v, o).unfold(1, k + 1, k) + 1,
}


def arguments(rng=None):
    table = [[0, 3, 7, 10], [3, 4, 3], [1], [10]]
    if rng:
        part = rng.choice([*table, *table[:3]])
        part[rng.randrange(len(part))] = rng.choice([-100, -1, 0, 2, 5, 11, 100])
    offsets, lengths, (number,), (count,) = table
    return lambda: ([ls.ones(abs(count), 2).cumsum(0), ls.tensor(offsets), ls.tensor(lengths), number], {})


@pytest.mark.parametrize("name", FUNCTIONS)
def test_offsets_lengths_and_numbers_are_checked_in_each_replay(name):
    rng = random.Random(name)
    with ls.backend("reference"):
        assert compiled_database.compare(FUNCTIONS[name], [arguments()] * 2) == ([], None)
        for _ in range(25):
            assert not compiled_database.compare(FUNCTIONS[name], [arguments(), arguments(rng)])[0]


@pytest.mark.parametrize("name", ["narrow", "gather", "topk", "unfold", "nn.functional.pad"])
def test_ops_check_their_arguments_in_each_replay(name):
    with ls.backend("reference"):
        outcomes = list(compiled_database.changed_outcomes(name, 2))
    assert outcomes and not [line for _, wrong, _ in outcomes for line in wrong]
