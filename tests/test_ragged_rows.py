"""The structure of ragged rows: subscripts, windows, groups, joins, masks and reshapes."""

import numpy as np
import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls
import lissom.nn.functional as F
from lissom import nested
from lissom.nested import nested_tensor, nested_tensor_from_jagged

ROWS = [[1, 2, 3], [4], [], [5, 6]]


def test_windows_of_a_dense_tensor(mode):
    dense = ls.tensor([[1.0, 2, 3], [4, 5, 6]], requires_grad=True)
    x = nested.narrow(dense, 1, ls.tensor([0, 2]), ls.tensor([3, 1]))
    x.sum().backward()
    assert (x.tolist(), x.sum().item(), dense.grad.tolist()) == ([[1, 2, 3], [6]], 12, [[1, 1, 1], [0, 0, 1]])
    assert nested.narrow(x, 1, [1, 0], 1).tolist() == [[2], [6]]
    with pytest.raises(IndexError, match="row 1"):
        nested.narrow(dense, 1, [0, 2], 2)
    with pytest.raises(ValueError, match="row 1 has the negative start"):
        nested.narrow(dense, 1, [0, -1], 1)


def test_a_cache_is_written_and_attended_to_in_place():
    cache, filled = ls.zeros(2, 2, 4096, 4), np.array([1, 3])

    def step(value):
        nested.narrow(cache, 2, filled, 1).fill_(value)
        filled[:] += 1
        keys = nested.narrow(cache, 2, 0, filled)
        return F.scaled_dot_product_attention(ls.zeros(2, 2, 1, 4), keys, keys)[:, 0, 0, 0].tolist()

    for value in (1, 2, 3):
        step(value)
    before = cache._storage().node.data
    with no_compilation():
        assert step(4) == pytest.approx([10 / 5, 10 / 7])
    assert cache._storage().node.data is before


def test_padding_passes_gradients(mode):
    x, p = nested_tensor([[1.0, 2], [3]], requires_grad=True), ls.tensor([10.0, 20], requires_grad=True)
    total = (nested.from_padded(x.to_padded_tensor(0) + p, x.lengths()) * x).sum()
    total.backward()
    assert (total.item(), x.grad.tolist(), p.grad.tolist()) == (94, [[12, 24], [16]], [4, 2])


def test_padding_fuses_with_its_neighbours():
    x = nested_tensor([[1.0, 2], [3]])
    before = ls.counters().launches
    result = nested.from_padded((x * 2).to_padded_tensor(0, (2, 1000)) + 1, x.lengths()).exp()
    ls.sync(result)
    assert ls.counters().launches == before + 1


def test_padding_along_another_dimension(mode):
    x = nested_tensor([np.arange(2 * n).reshape(2, n) for n in (3, 1)], ragged_dims=(2,))
    assert nested.from_padded(x.to_padded_tensor(9), x.lengths(), 2).tolist() == x.tolist()
    with pytest.raises(ValueError, match="row 1 has length 4"):
        nested.from_padded(ls.ones(2, 3), [1, 4])
    with pytest.raises(RuntimeError, match=r"would cut data.*row 0"):
        x.to_padded_tensor(0, (2, 2, 2))


def test_joining(mode):
    a, b = nested_tensor([[1], [2, 3]]), nested_tensor([[4, 5], [6]])
    assert ls.cat([a, b]).tolist() == [[1], [2, 3], [4, 5], [6]]
    assert ls.cat([a, b], 1).tolist() == [[1, 4, 5], [2, 3, 6]]
    marker = ls.zeros(2, 1)
    assert ls.cat([marker, a, marker, b, marker], 1).tolist() == [[0, 1, 0, 4, 5, 0], [0, 2, 3, 0, 6, 0]]
    assert ls.cat([a] * 20, 1).tolist() == [[1] * 20, [2, 3] * 20]
    assert ls.cat([a, ls.ones(1, 3)]).tolist() == [[1], [2, 3], [1, 1, 1]]
    with pytest.raises(RuntimeError, match="row 0 has length 1 in one and 2"):
        ls.stack([a, b], 2)
    with pytest.raises(RuntimeError, match="to join batches"):
        ls.stack([a, a])


@pytest.mark.parametrize(
    ("key", "chosen"),
    [
        (slice(1, 3), [1, 2]),
        (slice(None, None, 3), [0, 3]),
        (slice(3, 1), []),
        ([3, 0, -1, 2], [3, 0, 3, 2]),
        (np.array([True, False, True, True]), [0, 2, 3]),
        (np.zeros(0, np.int64), []),
    ],
    ids=str,
)
def test_rows_are_read_and_written(mode, key, chosen):
    x = nested_tensor(ROWS)
    assert x[key].tolist() == [ROWS[row] for row in chosen]
    x[key] = x[key] * 10
    assert x.tolist() == [[v * (10 if row in chosen else 1) for v in ROWS[row]] for row in range(4)]


def test_slices_are_views_and_picks_are_copies(mode):
    x = nested_tensor(ROWS)
    for view in (x[1:], x[::3], x[:2, -1], x[:, 1:2], x[0]):
        view += 10
    x[[0, 1]].zero_()
    assert x.tolist() == [[21, 32, 33], [24], [], [25, 36]]


def test_picked_rows_pass_gradients_and_accumulate(mode):
    x = nested_tensor(ROWS, dtype=ls.float32, requires_grad=True)
    x[[3, 0, 3]].sum().backward()
    assert x.grad.tolist() == [[1, 1, 1], [0], [], [2, 2]]
    added = x.detach().index_put((ls.tensor([3, 3]),), nested_tensor([[1.0, 2], [10, 20]]), accumulate=True)
    assert added.tolist() == [[1, 2, 3], [4], [], [16, 28]]


def test_elements_by_row_and_place(mode):
    x = nested_tensor(ROWS)
    assert x[[0, 3, 3], [1, -1, 0]].tolist() == [2, 6, 5] and x[[3, 1], -1].tolist() == [6, 4]
    assert x[x.lengths() > 0, 0].tolist() == [1, 4, 5]
    x[[0, 3], [2, 0]] = ls.tensor([30, 50])
    assert x.tolist() == [[1, 2, 30], [4], [], [50, 6]]
    with pytest.raises(IndexError, match="of row 1"):
        x[[0, 1], [2, 1]].tolist()
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        x[[4], [0]].tolist()
    with pytest.raises(IndexError, match="index -5 is out of bounds"):
        x[[0, -5]]
    with pytest.raises(RuntimeError, match="row 0 has length"):
        x[[0]] = nested_tensor([[1, 2]])


def test_changing_batches_compile_nothing():
    def work(lengths):
        x = nested.arange(lengths).float()
        joined = ls.cat([x[:, 1:], x, x[:, -2:]], 1)[ls.tensor([1, 0, 1])]
        groups = nested.group_by(joined.values(), joined.values().long(), max(lengths))
        return ls.cat([joined.sum(1), groups.sum(1)]).tolist()

    for lengths in ([3, 2], [1, 5, 2], [4, 4, 0, 7]):
        work(lengths)
    with no_compilation():
        assert work([2, 3]) == [9, 3, 9, 0, 9, 12]
        work([1, 1])
        work([9, 0, 0, 3, 1])


@pytest.mark.parametrize(
    "work",
    [
        lambda x: ls.cat([x[:, :2], x[:, -1:]], 1).amax(1),
        lambda x: ls.cat([x, x[1:]]) - 1,
        lambda x: nested.from_padded(x.to_padded_tensor(0) + 10, x.lengths()) * x,
        lambda x: nested.narrow(x.to_padded_tensor(0), 1, 0, x.lengths()).sum(1),
        lambda x: nested_tensor_from_jagged(x.values() * 2, x.offsets()) - x,
    ],
)
def test_compiled_structure_replays_for_new_lengths(work):
    compiled, before = ls.compile(work), ls.counters().traces
    for lengths in ([3, 0, 2], [2, 4], [5, 0, 1, 2]):
        x = nested.arange(lengths).float() + 1
        assert compiled(x).tolist() == work(x).tolist()
    assert ls.counters().traces == before + 1


def test_offsets_with_gaps(mode):
    values = ls.arange(8.0)
    x = nested_tensor_from_jagged(values, [5, 0, 3, 8], [2, 3, 0])
    x *= 10
    assert x.tolist() == [[50, 60], [0, 10, 20], []] and values.tolist() == [0, 10, 20, 3, 4, 50, 60, 7]
    assert nested_tensor_from_jagged(values, lengths=[1, 2]).tolist() == [[0], [10, 20]]
    with pytest.raises(ValueError, match="row 1 has length 3 from offset 6"):
        nested_tensor_from_jagged(values, [0, 6, 8], [1, 3])


@pytest.mark.parametrize("count", [5, 70_000])
def test_groups_keep_their_order(count):
    keys = np.random.default_rng(0).integers(0, count, 1000)
    values = ls.arange(2000.0).view(-1, 2).clone().requires_grad_()
    groups = nested.group_by(values, ls.tensor(keys), count)
    assert groups.values()[:, 0].tolist() == (2 * np.argsort(keys, kind="stable")).tolist()
    (groups.sum((1, 2)) * ls.arange(count)).sum().backward()
    assert values.grad[:, 1].tolist() == keys.tolist()
    with pytest.raises(IndexError, match=r"keys\[1\] names row 2"):
        nested.group_by(ls.ones(2), [0, 2], 2)
    with pytest.raises(RuntimeError, match="3 values, but 2 keys"):
        nested.group_by(ls.ones(3), [0, 1], 2)


def test_map(mode):
    x = nested_tensor([[[1, 2], [3, 4]], [], [[5, 6]]])
    total, same = nested.map(lambda a, b: (a.sum(1) * b, a), x, nested.arange([2, 0, 1]) + 1)
    assert total.tolist() == [[3, 14], [], [11]] and same.tolist() == x.tolist()
    assert nested.map(ls.neg, x.mT).tolist() == (-x).mT.tolist()
    with pytest.raises(RuntimeError, match="row 1 has length 0 in one and 1"):
        nested.map(ls.add, x, nested.arange([2, 1, 0]))
    with pytest.raises(RuntimeError, match="must keep the 3 values"):
        nested.map(lambda a: a[1:], x)


def test_masks_over_two_ragged_dimensions(mode):
    rows = [torch.randn(1, 2, *sizes) for sizes in ((2, 3), (0, 2), (3, 1))]
    x = nested_tensor([row[0].numpy() for row in rows], ragged_dims=(2, 3))
    assert_matches(x[x > 0], torch.cat([row[row > 0] for row in rows]))
    assert_matches(nested.masked_select(x, x > 0), [row[row > 0][None] for row in rows])
    assert_matches((x > 0).nonzero(), [(row[0] > 0).nonzero()[None] for row in rows])
    x[x > 0] = -x[x > 0]
    assert_matches(x, [-row.abs() for row in rows])
    assert_matches(x.masked_scatter(x < 0, ls.arange(18.0)).flatten(), torch.arange(18.0))


def test_chunks_of_each_row(mode):
    x = nested_tensor(ROWS)
    assert [part.tolist() for part in x.chunk(2, 1)] == [[[1, 2], [4], [], [5]], [[3], [], [], [6]]]
    assert [part.tolist() for part in x.split(2, 1)] == [[[1, 2], [4], [], [5, 6]], [[3], [], [], []]]
    with pytest.raises(RuntimeError, match="row 1"):
        x.split([1, 2], 1)
    with pytest.raises(RuntimeError, match="row 2, whose length is 0"):
        x.narrow(1, 0, 1)


def test_reshapes_keep_or_pack_the_ragged_dimension(mode):
    rows = [torch.randn(1, n, 6) for n in (2, 0, 3)]
    x = ours(rows)
    for shape in ((3, -1, 2, 3), (3, x.size(1), 2, -1), (-1, x.size(1), 2, 3)):
        y = x.view(shape)
        assert_matches(y, [row.view(1, row.shape[1], 2, 3) for row in rows])
    assert ([y.opt_size(dim) for dim in range(4)], y.numel(), y.shape.numel()) == ([3, None, 2, 3], 30, 30)
    assert_matches(x.view(-1, 3).view(x.shape), rows)
    assert_matches(x.mT.reshape(-1), torch.cat([row.mT.flatten() for row in rows]))
    assert_matches(x.mT.flatten(1), [row.mT.flatten(1) for row in rows])
    assert_matches(x.mT.flatten(0, 1), [line[None] for row in rows for line in row[0].mT])
    assert_matches(x.flatten(1).unflatten(1, (-1, 2)), [row.view(1, 3 * row.shape[1], 2) for row in rows])
    assert_matches(x.flatten(1).unflatten(1, x.shape[1:]), rows)
    with pytest.raises(RuntimeError, match="row 2 has length 3, which is no multiple of 2"):
        x.unflatten(1, (2, -1))
    for shape in ((3, -1), (3, -1, 4), (3, 2, 6), (1, -1, 6), (3, 6, -1)):
        with pytest.raises(RuntimeError, match="invalid"):
            x.reshape(shape)
