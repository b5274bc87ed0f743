"""When work runs, what a run keeps, and errors that depend on values."""

import numpy as np
import pytest
from oracle import no_compilation

import lissom as ls
import lissom.nn.functional as F


def launches(work):
    before = ls.counters().launches
    work()
    return ls.counters().launches - before


@pytest.mark.parametrize(
    "read", [ls.Tensor.item, ls.Tensor.tolist, ls.Tensor.numpy, np.asarray, repr, bool, ls.sync]
)
def test_reading_computes(read):
    x = ls.tensor([2.0]) * 3
    assert (x.shape, x.dtype, x.stride(), x.is_lazy) == ((1,), ls.float32, (1,), True)
    read(x)
    assert not x.is_lazy and x.item() == 6


def test_sync_without_arguments_computes_everything():
    a, b = ls.ones(3) + 1, (ls.ones(2, 2) * 3).t()
    ls.sync()
    assert not a.is_lazy and not b.is_lazy


def test_eager_runs_each_op():
    with ls.eager():
        assert not (ls.ones(3) + 1).is_lazy
    assert (ls.ones(3) + 1).is_lazy


def test_a_held_value_is_kept_by_the_run_that_passes_through_it():
    held = ls.tensor([1.0, 2.0]).exp()
    (held * 2).sum().item()
    assert launches(held.tolist) == 0


def test_the_opening_example_is_one_kernel():
    x = ls.nested.nested_tensor([ls.randn(n, 64) for n in (5, 200, 0, 17)])
    w = ls.randn(64, requires_grad=True)
    ls.sync(w)
    weight = (F.layer_norm(x, (64,)) * w).sum(-1, keepdim=True).softmax(1)
    pooled = (weight * x).sum(1)
    assert launches(pooled.tolist) == 1
    assert pooled.shape == (4, 64) and pooled[2].abs().sum().item() == 0


def test_a_layer_takes_its_bias_activation_and_residual_as_an_epilogue():
    x, w, b = ls.tensor(np.ones((9, 32))), ls.tensor(np.ones((32, 32))), ls.tensor(np.ones(32))
    (F.relu(F.linear(x, w, b)) + x).tolist()  # packs the weight
    assert launches(lambda: (F.relu(F.linear(x, w, b)) + x).tolist()) == 1


def test_a_loop_that_never_reads_is_cut_at_the_same_place():
    x = ls.zeros(8, dtype=ls.float64)

    def advance(steps):
        nonlocal x
        for step in range(steps):
            x = (x * 2 + step) / 2 - step / 2 + 1

    for steps in (10_000, 90_000):
        before = ls.counters()
        advance(steps)
    assert ls.counters().programs - before.programs <= 3
    assert ls.counters().live_bytes - before.live_bytes < 1 << 20
    assert x.tolist() == [100_000] * 8


def test_pending_work_does_not_pile_up_its_inputs():
    total, block, before, most = ls.zeros(1 << 20), np.ones(1 << 20, np.float32), ls.counters().live_bytes, 0
    for _ in range(400):
        total = total + ls.tensor(block)
        most = max(most, ls.counters().live_bytes - before)
    assert most < 500 << 20 and total[5].item() == 400


def test_a_bad_index_spoils_only_what_depends_on_it():
    table = ls.tensor([[1.0], [2.0]])
    good = table * 2
    bad = F.embedding(ls.tensor([0, 7]), good)
    with pytest.raises(IndexError, match=r"embedding: index 7 .* size 2\n.*test_laziness.py\", line \d+"):
        bad.sum().item()
    for later in (bad, bad + 1):
        with pytest.raises(IndexError):
            later.tolist()
    assert good.tolist() == [[2], [4]]
    F.embedding(ls.tensor([1]), table).tolist()
    with no_compilation():
        assert F.embedding(ls.tensor([1, 0, 1]), table).tolist() == [[2], [1], [2]]


@pytest.mark.parametrize("index", [-1, 3, 1 << 40, -(1 << 63)])
@pytest.mark.parametrize("rows", [0, 3])
def test_indices_far_outside_touch_nothing(mode, index, rows):
    with pytest.raises(IndexError):
        F.embedding(ls.tensor([index] * 20), ls.tensor(np.ones((rows, 40)))).tolist()


def test_integer_division_by_zero_is_an_error(mode):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        (ls.tensor([4, 5]) // ls.tensor([2, 0])).tolist()
    assert (ls.tensor([-(1 << 63), -7]) // ls.tensor([-1, 2])).tolist() == [-(1 << 63), -4]


def test_shape_errors_are_raised_at_once():
    with pytest.raises(RuntimeError, match="do not broadcast"):
        ls.ones(2, 3) + ls.ones(2)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        ls.ones(2, 3) @ ls.ones(2, 3)


def test_an_allocation_that_cannot_be_met_is_an_error():
    with pytest.raises(MemoryError):
        (ls.ones(1 << 58) + 1).numpy()
    assert (ls.ones(2) + 1).tolist() == [2, 2]


def test_one_program_can_have_thousands_of_outputs():
    x = ls.zeros(2)
    with ls.backend("reference"):
        results = [x + number for number in range(4000)]
        ls.sync(*results)

    assert [y.tolist()[0] for y in results] == list(range(4000))
