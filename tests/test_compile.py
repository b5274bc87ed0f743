"""`ls.compile` replays the common cases: each must give the plain function's results from few traces."""

import collections
import copy
import dataclasses
import itertools
import json
import math
import pickle
import random
import threading

import compiled_database
import numpy as np
import pytest
from oracle import no_compilation

import lissom as ls
import lissom.nn.functional as F
from lissom import nn
from lissom.models.bert import BertConfig, BertEncoder
from lissom.runtime import evaluate
from lissom.tracing import compiled_of

pytestmark = pytest.mark.filterwarnings("ignore::lissom.runtime.causes.RecompileWarning")


@pytest.fixture
def reference():
    """Tracing is the same on every back end, and this one builds no kernels."""
    with ls.backend("reference"):
        yield


def replayed(compiled, traces=1):
    state = compiled_of(compiled)
    assert (state.fallback, state.traces) == (None, traces), state.cause


def assert_close(a, b):
    a, b = (x.detach().values() if x.is_nested else x.detach() for x in (a, b))
    np.testing.assert_allclose(a.tolist(), b.tolist(), 1e-5, 1e-6)


def test_a_write_is_seen_through_inputs_that_overlap(mode):
    @ls.compile
    def f(a, b):
        a.add_(10)
        return a * b

    assert f(ls.tensor([1, 2, 3]), ls.tensor([2, 2, 2])).tolist() == [22, 24, 26]
    for _ in range(2):
        base = ls.tensor([1, 2, 3, 4])
        assert (f(base[:3], base[1:]).tolist(), base.tolist()) == ([132, 156, 52], [11, 12, 13, 4])
    assert f.fallback is None


def test_results_of_earlier_calls_stay(mode):
    f = ls.compile(lambda x: x * 3)
    assert [y.item() for y in [f(ls.tensor([n])) for n in range(1, 6)]] == [3, 6, 9, 12, 15]


def test_a_first_call_of_size_one_serves_every_size():
    f = ls.compile(lambda n: (ls.ones(n, 4) @ ls.ones(4, 3)).sum())
    g = ls.compile(lambda a, b: (a @ b).sum())

    def both(n):
        return f(n).item(), g(ls.ones(n, 4), ls.ones(4, 3)).item()

    assert both(1) == (12, 12)
    with no_compilation():
        assert [both(n) for n in (2, 0, 4, 7)] == [(total, total) for total in (24, 0, 48, 84)]
    replayed(f), replayed(g)


def test_a_size_that_depends_on_values_needs_no_new_trace():
    f = ls.compile(lambda x: x.nonzero()[:-1, 0])
    assert f(ls.tensor([0, 5, 0, 6, 7])).tolist() == [1, 3]
    with no_compilation():
        assert [f(ls.tensor(x)).tolist() for x in ([0, 0, 8, 0, 0], [0] * 5)] == [[], []]
    replayed(f)


def test_a_reduction_of_a_selection_is_one_call(mode):
    @ls.compile
    def f(x):
        x[x < 0] = 0
        return x[x > 0].mean()

    for values, zeroed, mean in (([4, -1, 6, -3], [4, 0, 6, 0], 5), ([-1, 2], [0, 2], 2)):
        x = ls.tensor(values, dtype=ls.float32)
        result = f(x)
        assert not result.is_lazy
        assert (x.tolist(), result.item()) == (zeroed, mean)


def test_counts_are_sizes_numbers_and_results(reference):
    def f(x):
        kept = x[x > 0]
        n = kept.shape[0]
        return kept.unique()[: n // 2 + x.shape[0] // 4] / n, ls.arange(n), n

    compiled = ls.compile(f)
    for values in ([3.0, -1, 2, 2], [1.0, 2, 3], [-1.0]):
        x = ls.tensor(values)
        assert repr(compiled(x)) == repr(f(x))
    replayed(compiled)


def test_sizes_go_wherever_ints_go(reference):
    def f(x, k):
        rows, columns = x.shape
        n = rows * columns
        flat = x.reshape(n)
        return (
            flat[n // 3 : ls.sym_min(n, k + 2)] / len(x) + columns % 3,
            ls.arange(k, k + rows) * ls.sym_max(rows, columns) - x.sym_numel() + x.sym_nbytes(),
            ls.full((rows + k, 2), columns) + x.sym_stride(0) + x[1:].sym_storage_offset(),
            x[k % rows] * (1 / math.sqrt(columns)) + rows / 2 + x.sym_size(0) ** 2,
            x.narrow(0, 1, rows - 1).sum(0) // rows + ls.tensor([rows, k]).sum() + ls.eye(rows).sum(),
            n - 1,
        )

    compiled = ls.compile(f)
    for rows, columns, k in ((3, 4, 2), (5, 2, 1), (2, 7, 9), (4, 4, 4)):
        x = ls.randn(rows, columns)
        assert repr(compiled(x, k)) == repr(f(x, k))
    replayed(compiled)


def test_a_size_prints_its_expression(capsys):
    @ls.compile
    def f(x):
        n = x.shape[0] * x.shape[1] + 1
        print(n, n.is_symbolic(), x.sym_size(0).is_symbolic(), n.static_value(), n.is_symbolic())
        return x

    for rows in (2, 3, 4, 5):
        f(ls.ones(rows, 3))
        assert capsys.readouterr().out == f"1 + s0*s1 True True {3 * rows + 1} True\n"


@pytest.mark.parametrize("seed", range(12))
def test_the_size_algebra_agrees_with_ints(seed, reference):
    rng = random.Random(seed)
    terms = ["x.shape[0]", "x.shape[1]", "a", "b", "0", "1", "-3", "8"]
    forms = "({} + {})|({} - {})|({} * {})|({} // {})|({} % {})|lo({}, {})|hi({}, {})|(abs({}) - -{})"
    for _ in range(7):
        terms.append(
            rng.choice(forms.split("|")).format(rng.choice(terms), rng.choice(terms[:4] + terms[-3:]))
        )
    tests = [
        f"{rng.choice(terms)} {rng.choice(['<', '<=', '==', '!=', '>', '>='])} {terms[-1]}" for _ in "ab"
    ]
    text = f"lambda x, a, b: ({', '.join(terms + tests)}, ls.zeros((), dtype=ls.int64) + {terms[-1]})"
    plain = eval(text, {"lo": min, "hi": max, "ls": ls})
    compiled = ls.compile(eval(text, {"lo": ls.sym_min, "hi": ls.sym_max, "ls": ls}))

    def outcome(f, *args):
        try:
            return repr(f(*args))
        except ZeroDivisionError:
            return None

    for _ in range(40):
        args = ls.ones(rng.randrange(5), rng.randrange(5)), rng.randint(-9, 9), rng.randint(-3, 3)
        assert outcome(compiled, *args) == outcome(plain, *args), text


def test_a_branch_and_int_add_guards(reference):
    f = ls.compile(lambda x: x + 1 if x.shape[0] > 3 else x - 1)
    assert [f(ls.zeros(n))[0].item() for n in (5, 9, 2, 3, 4)] == [1, 1, -1, -1, 1]
    replayed(f, 2)
    assert "args[0].shape[0]" in f.cause
    g = ls.compile(lambda x: x * int(x.shape[0]))
    assert [g(ls.ones(n))[0].item() for n in (2, 2, 3, 2)] == [2, 2, 3, 2]
    replayed(g, 2)


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Batch:
    values: ls.Tensor
    scale: float


def test_containers_and_scalars_pass_both_ways(reference):
    @ls.compile
    def f(batch, extra, *, power=1):
        y = batch.values * batch.scale + extra["shift"][0]
        return {
            "pair": Pair(y, [y.sum(1), None]),
            "batch": Batch(y * power, batch.scale * 2),
            "max": y.max(1),
        }

    for rows, scale in (([[1.0, 2.0], [3.0]], 2.0), ([[5.0], [6.0, 0.0, 1.0], [1.0, 2.0]], -0.5)):
        x = ls.nested.nested_tensor(rows)
        result, y = f(Batch(x, scale), {"shift": (3, "text")}, power=len(rows)), x * scale + 3
        assert result["pair"].left.tolist() == y.tolist() and result["pair"].right[1] is None
        assert (result["batch"].values.tolist(), result["batch"].scale) == (
            (y * len(rows)).tolist(),
            scale * 2,
        )
        assert result["max"].indices.tolist() == y.argmax(1).tolist()
    replayed(f)


def test_ragged_sizes_are_derived_anew(reference):
    def f(values, offsets, padded, lengths):
        x = ls.nested.nested_tensor_from_jagged(values, offsets)
        y = ls.cat([x[:, 1:], ls.nested.from_padded(padded, lengths)], 1)
        return y.cumsum(1) + ls.nested.arange(y.lengths()), y.offsets(), y.to_padded_tensor(0.0)

    compiled = ls.compile(f)
    for offsets, lengths in (([0, 2, 5], [1, 3]), ([0, 1, 1, 6], [0, 2, 1]), ([0, 4], [3])):
        args = ls.randn(offsets[-1]), ls.tensor(offsets), ls.randn(len(lengths), 3), ls.tensor(lengths)
        assert [x.tolist() for x in compiled(*args)] == [x.tolist() for x in f(*args)]
    replayed(compiled)
    with pytest.raises(ValueError, match="offsets"):
        compiled(ls.randn(3), ls.tensor([0, 9]), ls.randn(1, 3), ls.tensor([1]))


@pytest.mark.parametrize("name", ["amax", "cat", "gather", "nonzero", "reshape", "__getitem__"])
def test_ops_replay_for_other_sizes(name, reference):
    found = itertools.chain(
        compiled_database.dense_outcomes(name, 2), compiled_database.ragged_outcomes(name, 2)
    )
    assert not [(str(case), wrong) for case, wrong, _ in found if wrong]


def test_an_encoder_replays_ragged_batches_and_gives_gradients(reference):
    model = BertEncoder(BertConfig("bert", 50, 16, 2, 2, 32))
    compiled = ls.compile(model)
    batches = [ls.nested.nested_tensor(rows) for rows in ([[1, 2, 3], [4]], [[1], [], [5, 6, 7, 8]], [[3]])]
    with ls.no_grad():
        for ids in batches:
            assert not compiled(ids).is_lazy
            assert_close(compiled(ids), model(ids))
        with pytest.raises(IndexError, match="embedding"):
            compiled(ls.nested.nested_tensor([[77]])).tolist()
    replayed(compiled)
    for ids in batches:
        ours, theirs = (
            ls.autograd.grad(f(ids).values().sin().sum(), model.parameters()) for f in (compiled, model)
        )
        for a, b in zip(ours, theirs, strict=True):
            assert_close(a, b)
    replayed(compiled, 2)


def test_a_compiled_module_is_the_module(reference):
    model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.5))
    compiled, x = ls.compile(model), ls.ones(40, 3)
    assert isinstance(compiled, nn.Sequential) and compiled.state_dict().keys() == model.state_dict().keys()
    assert (compiled(x) == 0).any() and compiled(x).tolist() != compiled(x).tolist()
    assert compiled.eval() is compiled and not model.training
    for twin in (compiled, copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert_close(twin(x), model(x))
    assert_close(compiled[:1](x), model[0](x))
    outer = ls.compile(nn.Sequential(compiled, nn.Tanh()))
    assert_close(outer(x), model(x).tanh())
    replayed(outer)


def test_a_second_derivative_passes_through(reference):
    f = ls.compile(lambda x: (x**3 * x.detach())[1:].sum())
    for values in ([1.0, 2.0], [3.0, 4.0, 5.0]):
        x = ls.tensor(values, requires_grad=True)
        (slope,) = ls.autograd.grad(f(x * 1), x, create_graph=True)
        assert ls.autograd.grad(slope.sum(), x)[0].tolist() == [
            0,
            *(9 * v * v - 3 * v * v for v in values[1:]),
        ]
    replayed(f)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", ls.zeros(4096, 64))
        self.position = 0

    @ls.compile
    @ls.no_grad()
    def forward(self, x):
        self.cache[self.position] = x
        self.position += 1
        return self.cache[: self.position].sum(0)


def test_a_cache_is_written_in_place():
    decoder = Decoder()
    totals = [decoder(ls.tensor([1.0] * 64))[0].item() for _ in range(3)]
    address = decoder.cache._cell.node.data.ptr
    with no_compilation():
        totals += [decoder(ls.tensor([1.0] * 64))[0].item() for _ in range(30)]
    assert (totals, decoder.position) == (list(range(1, 34)), 33) and type(decoder.position) is int
    assert decoder.cache._cell.node.data.ptr == address
    replayed(decoder.forward, 2)


def train(wrap, make_optimizer, steps=8):
    ls.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 3))
    optimizer = make_optimizer(net.parameters())
    schedule = ls.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100)

    @wrap
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(net(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 0.5)
        optimizer.step()
        return loss

    losses = []
    for count in range(3, 3 + steps):
        losses.append(step(ls.randn(count, 4), ls.randint(3, (count,))))
        schedule.step()
    grads = [parameter.grad for parameter in net.parameters()]
    return step, [*losses, *net.state_dict().values(), *grads]


@pytest.mark.parametrize(
    "make",
    [
        lambda params: ls.optim.SGD(params, 0.1, 0.9, weight_decay=0.01),
        lambda params: ls.optim.AdamW(params, 0.01),
        lambda params: ls.optim.RMSprop(params, 0.01),
    ],
)
def test_a_training_step_replays(make, reference):
    (step, ours), (_, theirs) = train(ls.compile, make), train(lambda f: f, make)
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a, b)
    replayed(step, 2)
    assert step.replays[0].lazy is None
    with pytest.raises(RuntimeError, match="second time"):
        ours[7].backward()


def test_a_schedule_steps_inside_a_compiled_step(reference):
    def run(wrap):
        weight = nn.Parameter(ls.ones(3))
        optimizer = ls.optim.Adam([weight])
        schedule = ls.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=100)

        @wrap
        def step(x):
            (weight * x).square().sum().backward()
            optimizer.step(), optimizer.zero_grad(), schedule.step()

        for _ in range(8):
            step(ls.ones(3))
        return step, (weight.tolist(), json.dumps(optimizer.state_dict()["param_groups"]))

    (step, ours), (_, theirs) = run(ls.compile), run(lambda f: f)
    assert ours == theirs and step.fallback is None and step.traces <= 4


def test_a_step_updates_weights_in_place_and_spares_their_readers():
    weight = nn.Parameter(ls.ones(1000))
    optimizer = ls.optim.SGD([weight], 0.25)

    @ls.compile
    def step(x):
        optimizer.zero_grad()
        (weight * x).square().sum().backward()
        optimizer.step()

    x = ls.tensor([1.0] * 1000)
    step(x), step(x)
    address = weight._cell.node.data.ptr
    step(x)
    assert weight._cell.node.data.ptr == address
    earlier = weight.detach() * 1
    step(x)
    assert (earlier[0].item(), weight[0].item()) == (1 / 8, 1 / 16)


def test_threads_share_a_compiled_function():
    f, wrong = ls.compile(lambda x, k: x * k + x.shape[0]), []

    def work(k):
        wrong.extend(n for n in range(1, 60) if f(ls.tensor([1.0] * n), k)[0].item() != k + n)

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong and f.calls > 0


def test_static_shapes_builds_every_size_in(reference):
    f = ls.compile(lambda x: x.sum(0) * x.shape[0])
    for run in (f, f.function):
        before = ls.counters().programs
        with ls.static_shapes():
            totals = [run(ls.tensor([1.0] * n)).item() for n in (2, 3, 2, 3)]
        assert totals == [4, 9, 4, 9] and ls.counters().programs - before == 2 * (run is f)
    assert f(ls.ones(5)).item() == 25


def test_caches_are_bounded_and_keep_what_is_in_use(monkeypatch, reference):
    monkeypatch.setattr(evaluate, "MOST_STRUCTURES", 8)
    monkeypatch.setattr(evaluate, "_structures", {})
    x = ls.tensor([0.0])
    assert (x - 1).item() == -1
    for length in range(1, 30):
        assert sum([1] * length, x).item() == length
        with no_compilation():
            assert (x - 1).item() == -1
    assert len(evaluate._structures) == 8


def test_a_function_that_keeps_tracing_warns_once_and_runs_lazily(reference):
    f = ls.compile(lambda x: x + int(x.shape[0]))
    with pytest.warns(UserWarning, match=r"shape\[0\]") as caught:
        assert all(f(ls.zeros(n))[0].item() == n for n in range(1, 60))
    assert len(caught) == 1 and f.traces == len(f.replays) == 16 and "too often" in f.fallback


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="function or a module"):
        ls.compile(3)
    with pytest.raises(TypeError, match="dynamik"):
        ls.compile(abs, dynamik=True)
    assert ls.compile(dynamic=True)(abs)(ls.tensor(-2)).item() == 2


def test_an_attribute_that_takes_another_ones_place_is_noticed():
    class Settings:
        scale = 2

    settings = Settings()
    settings.unused = 0
    scaled = ls.compile(lambda x: x * settings.scale)
    assert scaled(ls.ones(1)).item() == 2 and scaled.fallback is None
    del settings.unused
    settings.scale = 5
    assert scaled(ls.ones(1)).item() == 5
