"""Whatever changes between calls, and whatever a function does, compiling it changes no outcome.

A scenario takes a wrapper for its function and yields what can be seen. It is played with and without
`ls.compile`.
"""

import contextlib
import enum
import functools
import itertools
import json
import math
import random
import types

import numpy as np
import pytest

import lissom as ls
from lissom import nn
from lissom.tracing import compiled_of

pytestmark = pytest.mark.filterwarnings("ignore::lissom.runtime.causes.RecompileWarning")

SCENARIOS = {}
SCALE = 1.0


def scenario(replays=True):
    """`replays` says whether the last call must be a replay, or gives words from the reason why it is not."""
    return lambda play: SCENARIOS.setdefault(play.__name__, (play, replays))


def ones(n=2):
    return ls.tensor([1.0] * n)


def scaled(x):
    return x * SCALE


@scenario()
def a_global_changes(wrap):
    global SCALE
    f = wrap(lambda x: scaled(x) + 1)
    for SCALE in (2.0, 2.0, 3.0, 0.0, -0.0, 2, True, ones(), 5.0):  # noqa: B007
        yield 1 / (f(ones()) - 1), f(ls.tensor([1]))


@scenario()
def a_closure_and_a_default_change(wrap):
    def shift(x, by=1):
        return step(x) + by + offset

    f, step = wrap(lambda x: shift(x)), ls.relu
    for offset, step, shift.__defaults__ in ((1, ls.neg, (1,)), (2, ls.neg, (1,)), (2, ls.exp, (5,))):  # noqa: B007
        yield f(ones())


@scenario()
def an_attribute_is_named_by_a_variable(wrap):
    def read(owner, name):
        return getattr(owner, name, 0)

    gains = types.SimpleNamespace()
    f = wrap(lambda x, letter: x * read(gains, "gain_" + letter))
    for gains.gain_a in (1, 1, 2, 3):
        yield f(ones(), "a")


@scenario()
def attributes_change(wrap):
    class Base:
        gain = 1

        def apply(self, x):
            return x * self.gain * self.config.sizes["a"][-1] * getattr(self, "extra", 1)

    class Model(Base):
        config = types.SimpleNamespace(sizes={"a": [2]})

    model = Model()
    f = wrap(lambda x: model.apply(x))
    for owner, name, value in [
        (model, "unused", 0),
        (Base, "gain", 3),
        (Model, "gain", 4),
        (model, "gain", 5),
        (model, "extra", 6),
        (Model.config, "sizes", {"a": [1, 7]}),
        (Base, "apply", lambda self, x: -x),
        (Model, "apply", lambda self, x: x + self.gain),
        (model, "apply", ls.tanh),
    ]:
        setattr(owner, name, value)
        yield f(ones())


@scenario()
def names_are_worked_out(wrap):
    class Slotted:
        __slots__ = ("calls", "w0", "w1")

        @property
        def total(self):
            self.calls += 1
            return self.w0 + self.w1

    plain, slotted = types.SimpleNamespace(), Slotted()
    slotted.calls = 0
    f = wrap(lambda x, i: x * getattr(plain, "w" + str(i), 0) + slotted.total)
    for plain.w0, slotted.w0, slotted.w1, i in ((1, 2, 3, 0), (2, 2, 3, 0), (2, 2, 4, 1), (3, 1, 1, 0)):
        yield f(ones(), i), slotted.calls
    plain.w1 = 9
    yield f(ones(), 1)


@scenario()
def a_module_changes(wrap):
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5), nn.ReLU())
    f, x = wrap(model), ls.ones(6, 2)
    for change in [
        model.train,
        model.eval,
        lambda: model[0].weight.data.mul_(2),
        lambda: setattr(model[0].weight, "data", ls.ones(2, 2)),
        lambda: setattr(model[0], "bias", None),
        lambda: model.__setitem__(2, nn.Tanh()),
        lambda: model.append(nn.Linear(2, 1)),
        lambda: model.requires_grad_(False),
        lambda: model[0].register_forward_hook(lambda _, __, y: y * 3),
        lambda: model.load_state_dict({k: v + 1 for k, v in model.state_dict().items()}),
    ]:
        change()
        yield f(x), f(x)


@scenario()
def settings_change(wrap):
    w = ls.ones(2, 2, requires_grad=True)
    f = wrap(lambda x: x @ w + ls.ones(2, 2).sum().to(ls.bfloat16) * ls.ones(()).itemsize)
    for context in (contextlib.nullcontext(), ls.no_grad(), ls.inference_mode(), ls.autocast("cpu")) * 2:
        with context:
            yield (y := f(ones())), y.is_inference()
    ls.set_default_dtype(ls.float64)
    try:
        yield f(ones().float())
    finally:
        ls.set_default_dtype(ls.float32)


@scenario()
def inputs_alias_or_not(wrap):
    kept = ones(4)

    @wrap
    def f(a, b):
        a[:1] += 1
        return a.sum() + b.sum() + kept.sum(), a is b

    x, y = ones(4), ones(4)
    for a, b in [
        (x, y),
        (x, x),
        (x, y),
        (x, x.detach()),
        (x, x.clone()),
        (kept, y),
        (x[1:], x[:2]),
        (y[1:], x[:2]),
    ]:
        yield f(a, b), x, y, kept


@scenario()
def outputs_alias_only_as_they_would(wrap):
    f = wrap(lambda x: (x, x[1:], x.clone(), x * 1, x.contiguous(), y := x + 1, y, y.t(), ls.tensor([5.0])))
    for n in (2, 3, 4):
        x = ls.ones(n, 2)
        results = f(x)
        yield results[0] is x, results[5] is results[6], results[1]._base is x, results[7].stride()
        for result in results:
            result.add_(1)
            yield x, results


@scenario()
def inputs_are_laid_out_differently(wrap):
    @wrap
    def f(x):
        x.reshape(-1).mul_(2)  # which writes `x` only if it is a view
        return x + 1, (x + 1).stride(), x.is_contiguous(), x.storage_offset()

    for make in (lambda x: x, lambda x: x.t(), lambda x: x[1:], lambda x: x[:, 1:], lambda x: x[::2]) * 2:
        for n in (3, 5):
            x = ls.arange(n * 3.0).view(n, 3).clone()
            yield f(make(x)), x


@scenario()
def inputs_change_shape(wrap):
    f = wrap(lambda x: x.t_().unsqueeze_(0).add_(1))
    for n in (2, 3, 4):
        x = ls.ones(n, 2)
        yield f(x) is x, x, x.stride(), x._version


@scenario()
def the_first_sizes_are_zero_and_one(wrap):
    f = wrap(lambda a, b: ((a + b).squeeze(), a.mean(0), ls.cat([a, b])))
    for m, n in ((0, 0), (1, 1), (1, 3), (3, 1), (3, 3), (2, 3), (0, 1), (4, 4)):
        try:
            yield f(ls.ones(m, 2), ls.ones(n, 2))
        except RuntimeError as error:
            yield str(error)


@scenario()
def memory_is_shared_with_numpy(wrap):
    f, g = wrap(lambda x: x.add_(1)), wrap(lambda x: (x.clone(), x * 2))
    yield f(ones())
    for _ in range(3):
        array = np.ones(2, np.float32)
        f(ls.from_numpy(array))
        results = g(ls.from_numpy(array))
        array[0] = 7
        yield results, array.tolist()


@scenario()
def it_draws_random_numbers(wrap):
    own = ls.Generator().manual_seed(3)
    f = wrap(lambda x: (x + ls.rand(len(x)), ls.randn(2, generator=own), nn.functional.dropout(x)))
    for n in (2, 2, 5, 2):
        yield f(ones(n)), ls.rand(1)
    ls.manual_seed(5)
    yield f(ones()), ls.get_rng_state(), own.get_state()


@scenario()
def it_stores_numbers_and_tensors(wrap):
    calls, state, slots = 0, types.SimpleNamespace(total=ls.zeros(0)), [0.0, None]

    @wrap
    def f(x, out):
        nonlocal calls
        calls += 1
        state.total, state.last = ls.cat([state.total, x]), x
        slots[0] += 0.5
        out["seen"] = slots[1] = x.shape[0]
        return x * calls * math.cos(slots[0])

    for n in range(1, 7):
        out, x = {}, ones(n)
        yield f(x, out), json.dumps([calls, slots, out]), state.total, state.last is x


@scenario()
def gradients_accumulate(wrap):
    w = ls.ones(2, requires_grad=True)

    @wrap
    def f(x):
        (w * x.requires_grad_()).square().sum().backward()
        return x.grad

    for number in range(5):
        yield f(ones() * number), w.grad


@scenario()
def it_asks_for_types(wrap):
    class Kind(enum.Enum):
        DOUBLE = 2

    f = wrap(
        lambda x, k: (
            x * Kind.DOUBLE.value,
            type(k) is int,
            isinstance(k, float),
            f"{k}",
            str(k),
            type(len(x)),
        )
    )
    for k in (1, 1.0, True, 2, np.float64(1.5), 2.5):
        yield f(ones(), k)


@scenario()
def it_raises_sometimes(wrap):
    counts = {"calls": 0}

    @wrap
    def f(x):
        counts["calls"] += 1
        x.add_(1)
        if len(x) == 3:
            raise ValueError(f"bad shape {x.shape}")
        return x

    for n in (3, 2, 3, 4):
        x = ones(n)
        with pytest.raises(ValueError, match=r"\[3\]") if n == 3 else contextlib.nullcontext():
            f(x)
        yield x, dict(counts)


@scenario()
def it_catches_errors(wrap):
    @wrap
    def f(x, rate):
        try:
            return x.view(-1, 2) * (1 / rate)
        except (RuntimeError, ZeroDivisionError) as error:
            return type(error).__name__

    for n, rate in ((2, 0.0), (2, 0.5), (3, 0.5), (4, 0.0), (6, 4.0)):
        yield f(ones(n), rate)


@scenario("so many objects")
def it_reaches_a_whole_data_set(wrap):
    data = [ones() * number for number in range(600)]
    f = wrap(lambda number: data[number] + 1)
    for number in (5, 500, 7):
        yield f(number)


@scenario()
def a_failed_check_spoils_only_what_depends_on_it(wrap):
    f = wrap(lambda x, index: (x[index], x * 2, index + 1))
    spoiled = ones()[ls.tensor([0, 9])]
    for x, index in ((ones(), [0]), (ones(), [5]), (spoiled, [0]), (ones(), [1])):
        for result in f(x, ls.tensor(index)):
            try:
                yield result.tolist()
            except IndexError as error:
                yield str(error).splitlines()[0]


@scenario()
def it_goes_through_wrappers(wrap):
    @contextlib.contextmanager
    def quietly():
        with ls.no_grad():
            yield

    def f(x, by, weights):
        with quietly():
            return sum(x * w for w in weights) * by

    weights = [1.0]
    g = wrap(functools.partial(f, weights=weights))
    for by in (1, 2, 3):
        weights.append(by)
        yield g(ones().requires_grad_(), by)


@scenario("reads a tensor's values")
def it_branches_on_a_value(wrap):
    f = wrap(lambda x: x.add_(1) * len(x) if x.sum() > 2 else x[1:].tolist())
    for n in (2, 3, 1, 4):
        yield f(x := ones(n)), x


@scenario("adds to or removes from log")
def it_appends_to_a_list(wrap):
    log = []
    f = wrap(lambda x, k: log.append(k) or log.append(x.sum()))
    for k in range(5):
        yield f(ones(k), k), list(log), json.dumps(log[::2])


@scenario("print")
def it_prints(wrap):
    f = wrap(lambda x: print("hello") or x * len(x))
    for n in (1, 2, 3, 4):
        with contextlib.redirect_stdout(types.SimpleNamespace(write=(lines := []).append)):
            result = f(ones(n))
        yield result, lines


def unseen(name, reason, make):
    def play(wrap):
        random.seed(0), np.random.seed(0)
        source = make()
        f = wrap(lambda x: x * source())
        for n in (1, 2, 3, 4):
            yield f(ones(n))

    SCENARIOS[name] = play, reason


def _array_reader():
    array = np.zeros(1)
    return lambda: array.__iadd__(1)[0]


unseen("python_random", "random", lambda: lambda: random.random())
unseen("numpy_random", "rand", lambda: lambda: np.random.rand())
unseen("numpy_generator", "RandomState", lambda: lambda: np.random.RandomState(1).rand())
unseen("iterator", "count", lambda: functools.partial(next, itertools.count()))
unseen("array", "ndarray", _array_reader)
unseen("seeding", "generator's state", lambda: lambda: ls.rand((), generator=ls.manual_seed(4)))


@scenario("hook")
def a_gradient_has_a_hook(wrap):
    w, seen = ls.ones(2, requires_grad=True), []
    f = wrap(lambda x: (w * x).sum().backward())
    for number in range(5):
        if number == 2:
            w.register_hook(lambda grad: seen.append(grad.tolist()))
        yield f(ones()), w.grad, list(seen)


@scenario("history from outside")
def it_differentiates_through_its_input(wrap):
    w = ls.ones(2, requires_grad=True)
    f = wrap(lambda x: x.square().sum().backward())
    for number in range(4):
        yield f(w * number), w.grad


@scenario("custom step")
def its_history_has_a_custom_function(wrap):
    class Twice(ls.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, grad: grad * 2)

    f = wrap(lambda x: Twice.apply(x).sum())
    for n in (1, 2, 3):
        x = ones(n).requires_grad_()
        yield ls.autograd.grad(f(x), x)


@scenario("QuantizedTensor")
def an_input_is_of_another_class(wrap):
    f = wrap(lambda x: x.dequantize() + 1)
    for scale in (0.5, 0.3, 0.7):
        yield f(ls.quantize_per_tensor(ones(), scale, 0, ls.qint8))


def described(value):
    if isinstance(value, (tuple, list)):
        return [described(part) for part in value]
    if isinstance(value, ls.Tensor):
        return f"{value.dtype} {list(value.shape)} {value.tolist()} {value.requires_grad}"
    return f"{type(value)} {value!r}"


@pytest.mark.parametrize("name", SCENARIOS)
def test_compiling_changes_no_outcome(name):
    play, replays = SCENARIOS[name]
    made, seen = [], []
    for wrap in (lambda f: f, lambda f: made.append(ls.compile(f)) or made[-1]):
        ls.manual_seed(0)
        with ls.backend("reference"):
            seen.append([described(value) for value in play(wrap)])
    assert seen[1] == seen[0]
    fallback = compiled_of(made[-1]).fallback
    assert fallback is None if replays is True else replays in fallback
