"""Subscripts, gathers and scatters, beyond the samples of PyTorch's operator database."""

import random

import numpy as np
import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls

VIEWS = [
    lambda x: x,
    lambda x: x.transpose(0, 2),
    lambda x: x[1:, ::2],
    lambda x: x.reshape(4, -1, 3),
]


def random_key(rng, shape):
    key, dim, count = [], 0, rng.randint(0, 3)
    while dim < len(shape) and rng.random() < 0.9:
        size = shape[dim]
        kind = rng.choice(
            ["int", "slice", "none", "dots", "bool", "list", "tensor", "column", "mask", "plane"]
        )
        step = 1
        if kind == "int":
            part = rng.randrange(-size, size)
        elif kind == "slice":
            part = slice(rng.choice([None, 1, -2, 9]), rng.choice([None, -1, 2]), rng.choice([1, 2]))
        elif kind in ("none", "bool"):
            part, step = None if kind == "none" else rng.choice([True, False, torch.tensor(True)]), 0
        elif kind == "dots":
            if any(part is ... for part in key):
                continue
            return (*key, ..., rng.choice([0, [0], slice(1, None)]))
        elif kind in ("mask", "plane"):
            covered = shape[dim : dim + 1 + (kind == "plane")]
            part, step = torch.rand(covered) < 0.6, len(covered)
        else:
            part = [rng.randrange(-size, size) for _ in range(count)]
            if kind != "list":
                part = torch.tensor(part, dtype=rng.choice([torch.int32, torch.int64]))
                part = part[:, None] if kind == "column" else part
        key.append(part)
        dim += step
    return tuple(key)


def translated(key):
    return tuple(ours(part) if isinstance(part, torch.Tensor) else part for part in key)


def check_random_subscripts(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    theirs, view = torch.randn(3, 4, 5), rng.choice(VIEWS)
    mine, key = ours(theirs), random_key(rng, view(theirs).shape)
    try:
        expected = view(theirs)[key]
    except IndexError:
        with pytest.raises(IndexError):
            view(mine)[translated(key)].tolist()
        return
    actual = view(mine)[translated(key)]
    assert_matches(actual, expected)
    assert (actual._base is None) == (expected._base is None)
    value = rng.choice([2.5, torch.randn(expected.shape), torch.randn(expected.shape[-1:]), torch.randn(())])
    view(theirs)[key] = value
    view(mine)[translated(key)] = translated([value])[0]
    assert_matches(mine, theirs)


def test_random_subscripts_on_the_reference_back_end():
    with ls.backend("reference"):
        for seed in range(500):
            check_random_subscripts(seed)


@pytest.mark.parametrize("seed", range(1000, 1025))
def test_random_subscripts_compiled(seed):
    check_random_subscripts(seed)


@pytest.mark.parametrize(
    "key", [1.5, "a", [0.5], (0, 0, 0), ls.ones(2), ls.ones(3, dtype=ls.bool), ([0, 1], [0] * 3)]
)
def test_bad_subscripts_fail_on_their_line(key):
    with pytest.raises(IndexError):
        ls.ones(2, 2)[key]


BAD_INDEX_USES = {
    "indexing": (IndexError, lambda x, i: x[i]),
    "index_select": (IndexError, lambda x, i: x.index_select(0, i)),
    "take": (IndexError, lambda x, i: x.take(i)),
    "gather": (RuntimeError, lambda x, i: x.gather(0, i)),
    "scatter_add": (RuntimeError, lambda x, i: x.scatter_add(0, i, x)),
    "index_fill": (IndexError, lambda x, i: x.clone()[1:].index_fill_(0, i, 0.0)),
}


@pytest.mark.parametrize("name", BAD_INDEX_USES)
def test_a_bad_index_names_the_op_and_the_line_and_spoils_nothing_else(name):
    error, use = BAD_INDEX_USES[name]
    x = ls.arange(4.0)
    for index in (1 << 40, -9):
        result, other = use(x, ls.tensor([1, index])) + 1, x * 2
        line = use.__code__.co_firstlineno
        with pytest.raises(error, match=rf"(?s){name}: index {index} .*test_indexing.py\", line {line}"):
            result.tolist()
        assert other.tolist() == [0, 2, 4, 6]


def test_a_bad_write_leaves_shared_memory_alone():
    array = np.zeros(3, np.float32)
    with pytest.raises(IndexError):
        ls.from_numpy(array)[ls.tensor([0, 5])] = 1.0
    assert not array.any()
    ls.from_numpy(array)[ls.tensor([0, 2])] = 1.0
    assert array.tolist() == [1, 0, 1]


def test_repeated_indices_apply_in_order(mode):
    index, values = torch.randint(7, (5000,)), torch.randn(5000)
    for how in (lambda x, i, v: x.index_add(0, i, v), lambda x, i, v: x.scatter(0, i, v)):
        assert (
            how(ls.zeros(7), ours(index), ours(values)).tolist()
            == how(torch.zeros(7), index, values).tolist()
        )


@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x[8:], lambda x: x.T], ids=["whole", "part", "turned"]
)
def test_writes_in_place_cost_what_they_write(view):
    base = ls.zeros(2048, 2048)
    ls.sync(base)
    x, index = view(base), ls.tensor([5, 9, 5])
    before = base._cell.node.data.ptr if base._cell else base._node.data.ptr
    x.index_add_(0, index, ls.ones(3, 2048))
    x[index, index] = 7.0
    x.scatter_add_(1, index[None], ls.ones(1, 3))
    ls.sync(base)
    assert base._cell.node.data.ptr == before
    assert (x[5, 5].item(), x[5, 6].item(), x[0, 5].item()) == (7, 2, 2)


def test_writing_a_number_by_a_mask_is_one_kernel():
    x = ls.tensor([4.0, -1, 6, -3])
    before = ls.counters().launches
    x[x < 0] = 0
    assert x.tolist() == [4, 0, 6, 0]
    assert ls.counters().launches == before + 1
    assert x[x > 0].mean().item() == 5


def test_lookups_compile_once():
    def run(rows, count):
        x, index = torch.randn(rows, 4), torch.randint(rows, (count,))
        picked = ours(x)[ours(index)]
        assert_matches(ours(x).index_add(0, ours(index), picked), x.index_add(0, index, x[index]))

    run(5, 5)
    with no_compilation():
        for rows, count in ((9, 2), (1, 1), (3, 0), (40, 100)):
            run(rows, count)


def test_ragged_rows_are_indexed_one_by_one(mode):
    ragged = ls.nested.nested_tensor
    x = ragged([[1.0, 2, 3], [4], [], [5, 6]])
    index = ragged([[2, 0], [0, 0], [], [1]])
    assert x.gather(1, index).tolist() == [[3, 1], [4, 4], [], [6]]
    assert x.scatter_add(1, index, x.gather(1, index)).tolist() == [[2, 2, 6], [12], [], [5, 12]]
    assert x[x > 2].tolist() == [3, 4, 5, 6]
    assert x[x > 2].sum().item() == 18
    assert x.masked_select(x > 2).tolist() == [[3], [4], [], [5, 6]]
    assert x[:2][:, [-1, 0]].tolist() == [[3, 1], [4, 4]]
    with pytest.raises(IndexError, match="of row "):
        x[:, [0]].tolist()
    x[x > 4] = 0
    x[x == 0] = ls.tensor([7.0, 8])
    assert x.tolist() == [[1, 2, 3], [4], [], [7, 8]]
