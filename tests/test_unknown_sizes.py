"""Sizes that depend on values."""

import contextlib
import gc
import operator
import pickle
import weakref

import numpy as np
import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls
from lissom.counting import COUNTS
from lissom.shapes.memo import WAITING


@contextlib.contextmanager
def nothing_runs():
    before = ls.counters().launches
    yield
    assert ls.counters().launches == before


def selected(count):
    """A size that will turn out to be `count`."""
    x = ls.arange(9)
    return x[x < count].shape[0]


def test_positions_of_the_non_zeros_without_the_last():
    def run(values):
        with nothing_runs():
            result = ls.tensor(values).nonzero()[:, 0][:-1]
        return (result + 0).tolist()

    assert run([0, 5, 0, 6, 7]) == [1, 3]
    with no_compilation():
        assert run([0, 0, 8, 0, 0]) == []
        assert run([0, 0, 0, 0, 0]) == []
        assert run([1] * 7) == [0, 1, 2, 3, 4, 5]


LATER_OPS = {
    "elementwise": lambda lib, x, m: x[m] * 2 + x.exp()[m],
    "slice": lambda lib, x, m: x[m][1:-1:2] + 1,
    "reshape": lambda lib, x, m: x[m].flatten().view(-1, 1).squeeze(1),
    "product": lambda lib, x, m: x[m] @ x.T,
    "columns": lambda lib, x, m: x.T[:, m].clone(),
    "filter twice": lambda lib, x, m: (y := x[m])[y > 0],
    "lookup": lambda lib, x, m: x[m.nonzero()[:, 0]],
    "where": lambda lib, x, m: x[lib.where(x > 0)],
    "size as a number": lambda lib, x, m: (y := x[m]) * y.shape[0],
    "factory": lambda lib, x, m: lib.zeros(x[m].shape[0] * 2 + 1, 2),
    "attention": lambda lib, x, m: ((y := x[m]) @ y.T).softmax(-1) @ y,
    "sorted": lambda lib, x, m: x[m].sort(0).values.cumsum(0),
    "joined": lambda lib, x, m: lib.cat([x[m], x, x[~m]]),
    "unique": lambda lib, x, m: (x * 2).long().unique(),
    "bincount": lambda lib, x, m: m.long().bincount(minlength=1) + 1,
    "repeats": lambda lib, x, m: x.repeat_interleave(m.long() * 2, dim=0),
}


@pytest.mark.parametrize("name", LATER_OPS)
def test_later_ops_record_without_running(name):
    x = torch.randn(7, 3)
    for mask in (x[:, 0] > 0, torch.arange(7) == 2, torch.zeros(7, dtype=torch.bool)):
        mine = ours(x), ours(mask)
        with nothing_runs():
            result = LATER_OPS[name](ls, *mine)
        assert_matches(result, LATER_OPS[name](torch, x, mask))
        assert all(type(size) is int for size in result.shape)


@pytest.mark.parametrize("name", LATER_OPS)
def test_a_replay_calls_its_programs_and_records_nothing(name):
    op = LATER_OPS[name]
    compiled = ls.compile(lambda x, mask: op(ls, x, mask))

    def check(rows, share):
        x, mask = torch.randn(rows, 3), torch.rand(rows) < share
        result = compiled(ours(x), ours(mask))
        assert not result.is_lazy and not compiled.replays[0].lazy
        assert_matches(result, op(torch, x, mask))

    for rows in (17, 20, 31):
        check(rows, 0.5)
    traces = compiled.traces
    with no_compilation():
        check(50, 0.3), check(9, 1)
    assert compiled.traces == traces
    assert len(ls.explain(compiled).programs) == 1
    check(8, 0), check(1, 1)


@pytest.mark.parametrize("learns", [False, True])
def test_a_compiled_selection_keeps_neither_a_count_nor_its_first_input(learns):
    functions, held = [ls.compile(lambda x: x[x > 0].cumsum(0)) for _ in range(2)], []
    for compiled in functions:  # the first also makes the back end's scratch memory
        assert compiled(ls.tensor([1.0, -2, 3] * 10_000, requires_grad=learns))[-1].item() == 40_000
        gc.collect()
        held.append((len(WAITING), COUNTS.live_bytes))
    assert held[0] == held[1]


def test_a_replayed_step_that_counts_twice():
    def step(weight, x):
        hidden = (x @ weight).tanh()
        kept = hidden[hidden[:, 0] > 0]
        loss = kept[kept[:, 1] > 0].cumsum(0).square().sum()
        loss.backward()
        weight.detach().sub_(weight.grad / 100)
        weight.grad = None
        return loss.detach(), kept.detach(), kept.shape[0] * 2

    theirs, compiled = torch.randn(3, 2, requires_grad=True), ls.compile(step)
    weight = ours(theirs).requires_grad_()
    for rows in (20, 31, 2, 45, 0, 9):
        x = torch.randn(rows, 3)
        (*actual, size), (*expected, wanted) = compiled(weight, ours(x)), step(theirs, x)
        assert size == wanted and not actual[0].is_lazy
        for pair in zip([*actual, weight], [*expected, theirs], strict=True):
            assert_matches(*pair)
    assert len(ls.explain(compiled).programs) == 1


def test_a_replay_whose_count_fails_spoils_only_what_needs_it():
    @ls.compile
    def pick(x, index, total):
        total += 1
        return x[x[index] > 0].cumsum(0)

    x, total = ls.tensor([1.0, -2, 3]), ls.zeros(())
    for _ in range(2):
        assert pick(x, ls.tensor([0, 2, 1]), total).tolist() == [1, -1]
        with pytest.raises(IndexError, match="index 7"):
            pick(x, ls.tensor([0, 7, 1]), total).tolist()
    assert total.item() == 4 and pick.traces == 1


def test_a_replay_does_not_make_room_for_a_huge_selection_that_it_may_not_need():
    pairs = ls.compile(lambda x: (y := x[x < 3])[:, None] * y)
    for count in (5, 1 << 20, 7):
        assert pairs(ls.arange(count)).tolist() == [[0, 0, 0], [0, 1, 2], [0, 2, 4]]
        assert len(ls.explain(pairs).programs) == 1


@pytest.mark.parametrize("name", ["bincount", "repeats", "both"])
def test_a_count_may_outgrow_the_room_that_was_guessed_for_it(name):
    def step(lib, x, total):
        total += 1
        bins = x.bincount() if name != "repeats" else x
        return (bins if name == "bincount" else lib.repeat_interleave(bins * 3)).cumsum(0)

    compiled, total = ls.compile(lambda x, total: step(ls, x, total)), ls.zeros(())
    compiled(ls.tensor([3, 1]), total)
    with no_compilation():
        for rows, high in ((5, 9), (3, 5000), (2000, 40), (4, 300_000), (3, 2), (900, 900)):
            x = torch.randint(high, (rows,))
            assert_matches(compiled(ours(x), total), step(torch, x, 0))
    assert total.item() == 7 and len(ls.explain(compiled).programs) == 1


@pytest.mark.parametrize("make", [ls.bincount, ls.repeat_interleave])
def test_a_replay_stops_at_a_count_of_bad_values(make):
    compiled = ls.compile(lambda x: make(x) + 1)
    for _ in range(2):
        assert compiled(ls.tensor([2, 0, 1])).tolist() == (make(ls.tensor([2, 0, 1])) + 1).tolist()
        with pytest.raises(RuntimeError, match="-1000000000"):
            compiled(ls.tensor([2, -(10**9), 10**9 + 1])).tolist()
        with pytest.raises(MemoryError):
            compiled(ls.tensor([2, 1 << 58, 1])).tolist()
    assert compiled.traces == 1


NEW_LENGTHS = {
    "within rows": lambda x, y: x.masked_select(x > 0).softmax(1),
    "whole rows": lambda x, y: x[x.sum((1, 2)) > 0] + 1,
    "rows and their labels": lambda x, y: x[(keep := y > 0)].sum(1) * y[keep, None],
    "labels first": lambda x, y: y[(keep := y > 0)].exp()[:, None] * x[keep].sum(1),
    "twice": lambda x, y: (z := x.tanh()[y > 0]).masked_select(z > 0).cumsum(1),
    "ranked rows": lambda x, y: x[y.argsort()].cumsum(1),
    "nonzero": lambda x, y: (x > 0).nonzero(),
    "unique": lambda x, y: (x * 2).long().unique(),
    "bincount": lambda x, y: x[..., 0].abs().long().bincount(),
    "repeats": lambda x, y: x.repeat_interleave((x[..., 0] > 0) * 2, 1),
    "groups": lambda x, y: ls.nested.group_by(y, (y > 0).long(), 3).cumsum(1),
    "after a write": lambda x, y: x[y.sub_(0.5) > 0] * 2,
}


def ragged_batch(rows):
    lengths = torch.randint(9, (rows,)).tolist()
    return ls.nested.nested_tensor([ls.randn(n, 3) for n in lengths]), ls.randn(rows)


@pytest.mark.parametrize("name", NEW_LENGTHS)
def test_ragged_lengths_from_values_are_replayed(name):
    function = NEW_LENGTHS[name]
    compiled = ls.compile(function)
    for turn, rows in enumerate((20, 31, 17, 40, 25, 1, 2)):
        x, y = ragged_batch(rows)
        twin, traces = y.clone(), compiled.traces
        actual, expected = compiled(x, y), function(x, twin)
        assert actual.shape == expected.shape and y.tolist() == twin.tolist()
        np.testing.assert_allclose(*(x.flatten().numpy() for x in (actual, expected)), 1e-5, 1e-6)
        assert not compiled.fallback and (compiled.traces == traces or turn not in (3, 4))


def test_work_before_new_lengths_is_done_once_and_has_gradients():
    def step(weight, x):
        hidden = (x @ weight).sin()
        kept = hidden[hidden.sum((1, 2)) > 0]
        kept.square().sum().backward()
        grad, weight.grad = weight.grad, None
        return grad

    weight, compiled = ls.randn(3, 5, requires_grad=True), ls.compile(step)
    for rows in (20, 31, 9):
        x = ragged_batch(rows)[0]
        np.testing.assert_allclose(compiled(weight, x).numpy(), step(weight, x).numpy(), 1e-4, 1e-5)
    explanation = ls.explain(compiled)
    assert compiled.traces == 1 and len(explanation.programs) == 2
    assert str(explanation).count(": float32 = sin(") == 1


def test_lengths_that_fail_or_are_random_give_what_the_plain_function_gives():
    pick = ls.compile(lambda x, y, index: x[y[index] > 0])
    x, y = ragged_batch(2)[0], ls.tensor([1.0, -1])
    for _ in range(2):
        assert pick(x, y, ls.tensor([1, 0])).tolist() == x.tolist()[1:]
        with pytest.raises(IndexError, match="index 7"):
            pick(x, y, ls.tensor([1, 7]))

    def sample(x):
        return x[ls.rand(len(x)) < 0.5]

    compiled, x, results = ls.compile(sample), ragged_batch(30)[0], []
    for function in (sample, compiled):
        ls.manual_seed(3)
        results.append([function(x).tolist() for _ in range(4)])
    assert results[0] == results[1] and "random" in compiled.fallback


def test_a_small_selection_does_not_keep_room_for_a_large_one():
    few, x = ls.compile(lambda x: x[x < 3] + 1), ls.arange(1 << 20)
    few(x)
    before = COUNTS.live_bytes
    kept = [few(x) for _ in range(5)]
    assert COUNTS.live_bytes - before < 1000 and kept[-1].tolist() == [1, 2, 3]


def test_a_replay_words_an_error_with_the_size_that_it_counted():
    pick = ls.compile(lambda x, index: x[x > 0][index])
    assert pick(ls.tensor([1.0, -2, 3, 4]), ls.tensor([2])).tolist() == [4]
    with pytest.raises(IndexError, match=r"index 2 .* size 2"):
        pick(ls.tensor([1.0, -2, -3, 4]), ls.tensor([2])).tolist()


def test_a_replay_does_not_count_an_input_that_failed():
    size = ls.compile(lambda x: x[x >= 0].shape[0] + 0)
    x = ls.ones(3)
    assert size(x[ls.tensor([0, 1])]) == size(x[ls.tensor([2, 1])]) == 2
    for _ in range(2):
        bad = x[ls.tensor([0, 7])]
        ls.cuda.launch(bad)
        with pytest.raises(IndexError, match="index 7"):
            int(size(bad))


def test_updating_a_selection_runs_nothing():
    x = ls.tensor([1.0, -2, 3])
    with nothing_runs():
        mask = x > 0
        x[mask] += 10
    assert x.tolist() == [11, -2, 13]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_ops_that_depend_on_the_size_see_its_value(count, mode):
    def run(lib):
        x = lib.arange(3.0)
        first, second, third = (x[x < count] for _ in range(3))
        return first.squeeze(), second + (x if count else 1), lib.stack([third, x[:count]])

    for actual, expected in zip(run(ls), run(torch), strict=True):
        assert_matches(actual, expected)
    with pytest.raises(RuntimeError, match="broadcast"):
        ls.ones(9)[ls.arange(9) < 2] + ls.ones(4)


def test_arithmetic_stays_symbolic():
    with nothing_runs():
        n = selected(5)
        results = [n + 1, 2 - n, n * n, (n + 2) // 2, -n // 2, n % 3, ls.sym_max(n, 7), ls.sym_min(n, 7)]
        assert all(isinstance(size, ls.SymInt) and size.is_symbolic() for size in results)
        assert n >= 0 and n + 1 > n and n <= 9 and n - n == 0
    assert [size.static_value() for size in results] == [6, -3, 25, 3, -3, 2, 7, 5]
    assert not n.is_symbolic()


@pytest.mark.parametrize(
    "use",
    [
        *(int, float, bool, str, hash, abs, range, operator.neg, operator.invert),
        lambda n: (n == 5, n != 5, n < 5, n < 5.5, n / 2, 2**n, divmod(n, 2), n + 0.5, f"{n:03d}"),
        lambda n: ({5: "five"}[n], "abcdefg"[n], [0] * n, n.bit_length(), isinstance(n, int)),
        lambda n: (np.zeros(n).shape, np.array([n, n]).tolist(), pickle.loads(pickle.dumps(n))),
        lambda n: (ls.tensor(n).item(), (ls.ones(2) * (n - 9)).tolist(), ls.arange(9)[:n].tolist()),
    ],
)
def test_it_acts_as_an_int(use):
    assert use(selected(5)) == use(5)


def test_dividing_by_an_unknown_zero_raises():
    with pytest.raises(ZeroDivisionError):
        7 // selected(0)


def test_symbolic_metadata():
    x = ls.ones(4, 3)[1:]
    assert (x.sym_size(0), x.sym_stride(0), x.sym_numel(), x.sym_nbytes(), x.sym_storage_offset()) == (
        3,
        3,
        9,
        36,
        3,
    )
    assert not (x.sym_size(0) * 2).is_symbolic()
    with nothing_runs():
        y = x[x[:, 0] > 0]
        assert y.sym_numel().is_symbolic() and not y.sym_size(1).is_symbolic()
    assert y.sym_numel().static_value() == 9


REDUCTIONS = {
    "sum": lambda x: x[x > 0].sum(),
    "mean": lambda x: x[x > 0].mean(),
    "max": lambda x: x[x < 0].max(),
    "std": lambda x: x[x > 0].std(),
    "chain": lambda x: (x[x > 0].log() * 2).exp().sum(),
    "two selections": lambda x: (x[m := x > 0] * x.cos()[m]).sum(),
    "centred": lambda x: ((y := x[x > 0]) - y.mean()).abs().mean(),
    "filter twice": lambda x: (y := x[x > 0])[y < 1].mean(),
    "rows": lambda x: x[x[:, 0] > 0].mean(0),
    "whole rows": lambda x: (x[x[:, 0] > 0] * x[0]).sum(1).logsumexp(0),
    "columns": lambda x: x[:, x[0] > x[0].min()].sum(1),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduced_selection_is_never_made(name):
    x = torch.randn(300, 5)
    mine = ours(x)
    with nothing_runs():
        result = REDUCTIONS[name](mine)
    before = ls.counters().programs
    assert_matches(result, REDUCTIONS[name](x))
    assert ls.counters().programs <= before + 1  # a count would be a program of its own


def test_work_that_needs_the_selection_gets_it(mode):
    x = ls.tensor([0, 4, 0, -2, 6])
    assert (12 // x[x != 0]).sum().item() == -1
    assert x[x != 0].argmax().item() == 2
    assert x[x != 0].cumsum(0).sum().item() == 14
    assert (x[x > 0][:, None] * x[x < 0]).sum().item() == -20


def test_gradients_pass_through_a_selection():
    x = ls.arange(6.0).requires_grad_()
    x[x > 2].square().sum().backward()
    assert x.grad.tolist() == [0, 0, 0, 6, 8, 10]


def test_reductions_of_nothing(mode):
    x = ls.ones(4)
    assert (x[x < 0].sum().item(), x[x < 0].prod().item()) == (0, 1)
    assert x[x < 0].mean().isnan()
    with pytest.raises(RuntimeError):
        x[x < 0].max().item()


@pytest.mark.parametrize("make", [ls.bincount, ls.repeat_interleave])
def test_a_size_made_from_bad_values_raises(make):
    for values in ([1, -1], [(1 << 63) - 1] * 2):
        with pytest.raises(RuntimeError, match="test_unknown_sizes"):
            make(ls.tensor(values)).tolist()


def test_an_unknown_size_holds_no_memory_once_dropped():
    gc.disable()
    try:
        x = ls.ones(1 << 20)
        ls.sync(x)
        buffer = weakref.ref(x._node.data)
        (x[x > 0][1:].view(-1, 1) * 2).sum(1)
        del x
        assert buffer() is None
    finally:
        gc.enable()


def test_a_size_that_cannot_be_known_spoils_nothing_else():
    x = ls.arange(4.0)
    bad, good = x[x[ls.tensor([0, 1, 2, 9])] > 0] + 1, x * 2
    ls.sync()
    assert not good.is_lazy
    for _ in range(2):
        with pytest.raises(IndexError, match="index 9"):
            bad.tolist()


def test_a_filtered_sum_is_one_pass_for_every_size():
    def run(rows):
        x, scale = torch.randn(rows), torch.tensor([2.0])
        mine = ours(x)
        result, before = (mine[mine > 0] * ours(scale)).sum(), ls.counters().launches
        assert_matches(result, (x[x > 0] * scale).sum())
        assert ls.counters().launches - before <= 2  # pieces, then their total

    run(1)
    with no_compilation():
        for rows in (0, 50, 70_000):
            run(rows)


def test_a_long_chain_of_filters():
    x = ls.arange(400)
    for limit in range(300):
        x = x[x > limit]
    assert (x.sum().item(), len(x)) == (sum(range(300, 400)), 100)


@pytest.mark.parametrize("first", ["x[x < 1]", "(x * 2).long().unique()", "x.view(4, 5)[x[:4] > -1]"])
@pytest.mark.parametrize("read", ["pass", "int(z.numel())", "len(y)", "z.sum().item()", "y.tolist()"])
def test_selections_from_selections_whatever_is_read_first(first, read):
    x = torch.randn(20)
    for second in (
        "y[y > 0]",
        "y[y > 0][1:] * 2",
        "(y > 0).nonzero()",
        "y.unique()",
        "y[y > 0][y[y > 0] < 2]",
    ):
        mine, theirs = {"x": ours(x)}, {"x": x}
        with ls.backend("reference"):
            for names in (mine, theirs):
                exec(f"y = {first}; z = {second}; {read}", names)
            assert_matches(mine["z"], theirs["z"])
