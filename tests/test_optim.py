"""Optimisers, schedules and clipping against PyTorch's, on gradients that are given."""

import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls
from lissom import optim

OPTIMISERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adam", {"weight_decay": 0.1}),
    ("Adam", {"amsgrad": True, "betas": (0.5, 0.6), "eps": 0.01}),
    ("AdamW", {"weight_decay": 0.3}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True, "momentum": 0.5, "alpha": 0.8}),
]


def make(lib, name, options, params):
    groups = [{"params": params[:1], "lr": 0.03}, {"params": params[1:]}]
    return getattr(lib.optim, name)(groups, lr=0.01, **options)


def converted(value):
    if isinstance(value, dict):
        return {key: converted(item) for key, item in value.items()}
    return ours(value) if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize(("name", "options"), OPTIMISERS)
def test_steps_match_pytorch_and_resume_from_its_state(name, options):
    theirs = [torch.randn(shape, requires_grad=True) for shape in ((3, 5), (7,), ())]
    params = [ours(p).requires_grad_() for p in theirs]
    oracle, optimiser = make(torch, name, options, theirs), make(ls, name, options, params)
    for step in range(12):
        for place, (p, twin) in enumerate(zip(params, theirs, strict=True)):
            twin.grad = None if (step, place) == (3, 2) else torch.randn_like(twin)
            p.grad = None if twin.grad is None else ours(twin.grad)
        for each in (oracle, optimiser):
            each.step()
            each.param_groups[0]["lr"] *= 0.9
        if step in (5, 8):
            saved = converted(oracle.state_dict()) if step == 5 else optimiser.state_dict()
            optimiser = make(ls, name, options, params)
            optimiser.load_state_dict(saved)
    for p, twin in zip(params, theirs, strict=True):
        assert not p.is_lazy
        assert_matches(p, twin)


@pytest.mark.parametrize(("name", "options"), OPTIMISERS)
def test_the_first_step_compiles_all_there_is(name, options):
    params = [ls.randn(3, 5, requires_grad=True), ls.randn(7, requires_grad=True)]
    optimiser = make(ls, name, options, params)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimiser, 4)

    def step():
        for p in params:
            p.grad = p.detach() * 2
        optimiser.step()
        schedule.step()

    step()
    with no_compilation():
        for _ in range(6):
            step()


def rates(lib, build, resume_at=None):
    def start():
        optimiser = make(lib, "Adam", {}, [lib.zeros(1, requires_grad=True) for _ in range(2)])
        return optimiser, build(lib.optim.lr_scheduler, optimiser)

    optimiser, schedule = start()
    seen = []
    for epoch in range(20):
        if epoch == resume_at:
            saved = optimiser.state_dict(), schedule.state_dict()
            optimiser, schedule = start()
            optimiser.load_state_dict(saved[0])
            schedule.load_state_dict(saved[1])
        seen += [x for group in optimiser.param_groups for x in (group["lr"], group["betas"][0])]
        optimiser.step()
        schedule.step(*[abs(epoch - 4)] if "Plateau" in type(schedule).__name__ else [])
        seen += schedule.get_last_lr()
    return seen


@pytest.mark.parametrize(
    "build",
    [
        lambda s, o: s.LambdaLR(o, [lambda n: 1 / (n + 1), lambda n: n]),
        lambda s, o: s.StepLR(o, 3, 0.5),
        lambda s, o: s.MultiStepLR(o, [0, 2, 9, 9]),
        lambda s, o: s.ExponentialLR(o, 0.9),
        lambda s, o: s.ConstantLR(o),
        lambda s, o: s.LinearLR(o, 0.9, 0.0, 12),
        lambda s, o: s.PolynomialLR(o, 12, 2.0),
        lambda s, o: s.CosineAnnealingLR(o, 6, 0.001),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.001),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 6),
        lambda s, o: s.CyclicLR(o, 0.01, [0.1, 0.2], 3, 2, "triangular2"),
        lambda s, o: s.CyclicLR(o, 0.01, 0.1, 4, mode="exp_range", gamma=0.9),
        lambda s, o: s.CyclicLR(o, 0.01, 0.1, 2, scale_fn=lambda cycle: 1 / cycle, cycle_momentum=False),
        lambda s, o: s.OneCycleLR(o, [0.1, 0.2], 20),
        lambda s, o: s.OneCycleLR(
            o, 0.1, epochs=3, steps_per_epoch=7, three_phase=True, anneal_strategy="linear"
        ),
        lambda s, o: s.SequentialLR(o, [s.LinearLR(o, 0.1, total_iters=4), s.CosineAnnealingLR(o, 16)], [4]),
        lambda s, o: s.ChainedScheduler([s.ConstantLR(o), s.ExponentialLR(o, 0.9)]),
        lambda s, o: s.ReduceLROnPlateau(o, patience=2, cooldown=1, min_lr=2e-4),
    ],
)
def test_schedules_match_pytorch_and_resume(build):
    assert rates(ls, build, resume_at=7) == pytest.approx(rates(torch, build))


@pytest.mark.parametrize(("limit", "order"), [(1.0, 2), (100.0, 2), (1.0, 1), (0.5, float("inf"))])
def test_clipping_reads_no_value(limit, order):
    theirs = [torch.zeros(shape, requires_grad=True) for shape in ((3, 5), (7,))]
    params = [ours(p).requires_grad_() for p in theirs]
    for p, twin in zip(params, theirs, strict=True):
        twin.grad = torch.randn_like(twin)
        p.grad = ours(twin.grad)
    norm = ls.nn.utils.clip_grad_norm_(iter(params), limit, order)
    assert norm.is_lazy
    assert_matches(norm, torch.nn.utils.clip_grad_norm_(theirs, limit, order))
    for p, twin in zip(params, theirs, strict=True):
        assert_matches(p.grad, twin.grad)


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda p: optim.SGD(p), TypeError, "not one tensor"),
        (lambda p: optim.SGD([]), ValueError, "empty"),
        (lambda p: optim.SGD([{"params": p}, {"params": p}]), ValueError, "more than once"),
        (lambda p: optim.Adam([p], lr=-1), ValueError, "lr must be"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, "betas"),
        (
            lambda p: optim.SGD([p]).load_state_dict({"state": {}, "param_groups": []}),
            ValueError,
            "saved groups",
        ),
    ],
)
def test_mistakes(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake(ls.zeros(2, requires_grad=True))
