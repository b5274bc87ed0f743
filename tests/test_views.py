"""Views, writes, and memory shared with NumPy."""

import random

import numpy as np
import pytest
import torch

import lissom as ls


def test_a_write_reaches_the_base_after_a_read(mode):
    base = ls.tensor([1, 2, 3, 4, 5, 6])
    view = base.view(2, 3)
    view.tolist()
    view[1, 0] = -4
    assert base.tolist() == [1, 2, 3, -4, 5, 6]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_an_earlier_reader_keeps_the_earlier_value(mode, order):
    x = ls.tensor([3, 4, 5])
    pair = [2 * x, x]
    x[1:] = 0
    assert {i: pair[i].tolist() for i in order} == {0: [6, 8, 10], 1: [3, 0, 0]}


@pytest.mark.parametrize("context", [lambda: ls.backend("llvm"), ls.eager])
def test_writing_a_row_does_not_copy_the_tensor(context):
    x = ls.tensor(np.zeros((10_000, 1000), np.float32))
    address = x._read().data.ptr
    with context():
        for row in range(10_000):
            x[row] = row
            if row % 1000 == 0:
                x[row] += 1
                assert x[row, 3].item() == row + 1 and x._read().data.ptr == address
    assert x[:, 999].sum(dtype=ls.float64).item() == sum(range(10_000)) + 10


def test_a_write_through_an_expanded_view_is_refused():
    with pytest.raises(RuntimeError, match="more than one element"):
        ls.ones(3).expand(2, 3).add_(1)


def test_storage_info():
    info = ls.zeros(4, 6)[1:, ::2].t().storage_info()
    assert str(info) == (
        "StorageInfo(shape=[3, 3] strides=[2, 6] storage_offset=6 ori_shape=[4, 6] ori_strides=[6, 1] "
        "is_contiguous=False)"
    )


def test_a_long_chain_of_views_stays_short():
    base = x = ls.arange(3000)
    for _ in range(2990):
        x = x[1:]
    x.zero_()
    assert len(x._view.steps) < 20 and base[-12:].tolist() == [2988, 2989] + [0] * 10


def view_step(rng, x):
    dim, other = rng.randrange(x.ndim or 1), rng.randrange(x.ndim or 1)
    steps = [lambda t: t.unsqueeze(dim), lambda t: t.reshape(-1), lambda t: t.squeeze(), lambda t: t * 2]
    if x.ndim and x.numel():
        size = x.shape[dim]
        window, index = (
            slice(rng.randrange(size), rng.choice([None, -1]), rng.randint(1, 2)),
            rng.randrange(-size, size),
        )
        steps += 2 * [
            lambda t: t.transpose(dim, other),
            lambda t: t[(slice(None),) * dim + (window,)],
            lambda t: t.select(dim, index),
            lambda t: t.unflatten(dim, (2, -1) if size % 2 == 0 else (1, -1)),
            lambda t: t.flatten(min(dim, other), max(dim, other)),
            lambda t: t.contiguous(),
        ]
    return rng.choice(steps)


@pytest.mark.parametrize("seed", range(25))
def test_programs_of_views_and_writes(mode, seed):
    rng = random.Random(seed)
    pairs = [(torch.arange(48.0).view(2, 4, 6), ls.arange(48.0).view(2, 4, 6))]
    for _ in range(25):
        pair, kind, number = rng.choice(pairs), rng.random(), rng.randint(1, 5)
        if kind < 0.6:
            pairs.append(tuple(map(view_step(rng, pair[0]), pair)))
        elif kind < 0.85:
            write = rng.choice(
                [lambda t, n: t.add_(n), lambda t, n: t.fill_(n), lambda t, n: t.copy_(t.sum() % 7 - t)]
            )
            write(pair[0], number), write(pair[1], number)
        else:
            assert pair[1].tolist() == pair[0].tolist()
    for theirs, mine in pairs:
        assert mine.tolist() == theirs.tolist() and mine.is_contiguous() == theirs.is_contiguous()
        if theirs.numel():
            long = [dim for dim, size in enumerate(theirs.shape) if size > 1]
            assert [mine.stride(dim) for dim in long] == [theirs.stride(dim) for dim in long]
            assert mine.storage_offset() == theirs.storage_offset()


@pytest.mark.parametrize("imported", [True, False])
def test_shared_memory_sees_writes_in_program_order(mode, imported):
    array = np.array([1.0, 2.0, 3.0])
    x = ls.from_numpy(array) if imported else ls.tensor(array)
    early = x * 10
    array = array if imported else x.numpy()
    before = x + 0
    array[0] = 7
    after = x + 0
    x[1:].mul_(2)
    assert array.tolist() == [7, 4, 6]
    assert (early.tolist(), before.tolist(), after.tolist()) == ([10, 20, 30], [1, 2, 3], [7, 2, 3])


def test_a_shared_weight_is_never_packed_for_good():
    w, x = ls.tensor(np.ones((20, 20))), ls.tensor(np.ones((3, 20)))
    assert (x @ w)[0, 0].item() == 20
    w.numpy()[:] = 2
    assert (x @ w)[0, 0].item() == 40


def test_a_read_only_view_of_writable_memory_is_not_trusted():
    array = np.ones(4)
    frozen = array.view()
    frozen.flags.writeable = False
    doubled = ls.from_numpy(frozen) * 2
    array[:] = 5
    assert doubled.tolist() == [2] * 4


def test_strided_arrays_are_shared():
    array = np.arange(12.0).reshape(3, 4)
    x = ls.from_numpy(array.T[1:, ::2])
    x += 100
    assert x.stride() == (1, 8) and x.tolist() == array.T[1:, ::2].tolist() and array[2, 3] == 111


def test_a_clone_does_not_see_outside_writes():
    x = ls.tensor([1, 2])
    copy = x.clone()
    x.numpy()[0] = 9
    assert (x.tolist(), copy.tolist()) == ([9, 2], [1, 2])
