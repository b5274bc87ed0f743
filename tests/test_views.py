"""Views, writes, and memory shared with NumPy."""

import numpy as np
import pytest
import torch
from oracle import assert_matches, no_compilation, ours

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


def test_a_loop_of_writes_is_one_program_however_long():
    def fill(count):
        x = ls.tensor(np.zeros((count, 3)))
        for row in range(count):
            x[row] = row
        return x.numpy()[:, 2].tolist()

    fill(32)
    with no_compilation():
        assert fill(4000) == list(range(4000))


def test_pending_reads_of_rows_do_not_make_writes_copy():
    x = ls.tensor(np.zeros((4000, 1000), np.float32))
    address, seen = x._read().data.ptr, []
    for step in range(50):
        seen.append((x[0].sum(), x[0, :2].clone()))
        x[0] = step + 1
    assert x[0, 0].item() == 50 and x._read().data.ptr == address
    assert [(total.item(), pair.tolist()) for total, pair in seen] == [(1000 * n, [n, n]) for n in range(50)]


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


def test_a_write_through_another_dtype_touches_only_its_row():
    x = ls.tensor(np.zeros((2000, 1000), np.float32))
    address = x._read().data.ptr
    x.view(ls.uint8)[7, 1:] = 1
    assert x.view(ls.int32)[7, :2].tolist() == [0x01010100, 0x01010101] and x._read().data.ptr == address


def test_a_write_along_a_dimension_of_size_one_and_stride_zero(mode):
    x = ls.tensor([0, 1, 2, 3])
    x.as_strided((2, 1), (1, 0), 1).add_(10)
    x[3].expand(1).copy_(x[:1] - 1)
    assert x.tolist() == [0, 11, 12, -1]


def test_partial_overlap_is_refused_where_pytorch_refuses_it(mode):
    x = ls.arange(6)
    with pytest.raises(RuntimeError, match="some elements"):
        x[1:] = x[:-1]
    x[2::2] = x[:-2:2]
    assert x.tolist() == [0, 1, 0, 3, 2, 5]


def test_writes_through_overlapping_windows_apply_in_order(mode):
    x = ls.zeros(50_003)
    windows = x.unfold(0, 4, 1)
    windows.copy_(ls.arange(50_000.0)[:, None])
    assert x.tolist() == [*range(50_000), 49_999, 49_999, 49_999]


@pytest.mark.parametrize(
    "arguments", [((7,), (1,)), ((2,), (1,), 5), ((2,), (-1,), 3), ((2, 2), (1,)), ((3,), (1 << 62,))]
)
def test_as_strided_stays_inside_the_storage(arguments):
    with pytest.raises(RuntimeError):
        ls.zeros(6).as_strided(*arguments)


@pytest.mark.parametrize("count", [2, 5, 40])
@pytest.mark.parametrize("dim", [0, 1])
def test_cat_of_any_number_of_parts(mode, count, dim):
    parts = [torch.randn((n % 4, 3)[:: -1 if dim else 1]) for n in range(count)]
    parts[1:1] = [torch.zeros(0, dtype=torch.float64)]
    assert_matches(ls.cat([ours(part) * 2 for part in parts], dim), torch.cat(parts, dim) * 2)


def test_a_short_cat_fuses_and_a_long_one_does_not_depend_on_its_length():
    x = ls.tensor(np.ones((3, 4)))
    before = ls.counters().launches
    assert (ls.cat([x * 2, -x], 1) + 1)[0].tolist() == [3] * 4 + [0] * 4
    assert ls.counters().launches == before + 1
    ls.sync(ls.stack([x] * 48))
    with no_compilation():
        assert ls.stack([x] * 320).tolist() == [x.tolist()] * 320


def test_shape_ops_follow_the_row_rule_on_ragged_tensors(mode):
    rows = [torch.randn(1, n, 3, 4) for n in (2, 0, 5)]
    x = ours(rows)
    for op in (
        lambda t: t.flip(1, 3),
        lambda t: t.roll(1, 2),
        lambda t: t.repeat(1, 1, 2, 1),
        lambda t: t.transpose(1, 2).tril(),
        lambda t: t.diagonal(1, 2, 3),
        lambda t: t.unfold(3, 2, 1),
        lambda t: t.diag_embed(),
        lambda t: (ls if t is x else torch).cat([t] * 5, 2),
    ):
        assert_matches(op(x), [op(row) for row in rows])
    with pytest.raises(RuntimeError, match="ragged"):
        x.diagonal()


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
