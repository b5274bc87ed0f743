"""Whole training loops: they track PyTorch's, compile once, and hold memory flat."""

import gc
import random
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls
from lissom import nn
from lissom.backends.cpu import backend
from lissom.compiler.plan import plan
from lissom.nn import functional as F
from lissom.shapes import sizes
from lissom.utils.checkpoint import checkpoint, checkpoint_sequential


def twins(build):
    model, oracle = build(nn), build(torch.nn)
    model.load_state_dict({name: ours(value) for name, value in oracle.state_dict().items()})
    return model, oracle


def step(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss


def mlp(nn):
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3))


def convnet(nn):
    layers = [nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(16, 3))


@pytest.mark.parametrize(
    ("build", "shape", "name", "options"),
    [
        (mlp, (6,), "SGD", {"momentum": 0.9}),
        (mlp, (6,), "Adam", {}),
        (mlp, (6,), "AdamW", {}),
        (mlp, (6,), "Adagrad", {}),
        (mlp, (6,), "RMSprop", {}),
        (convnet, (2, 6, 6), "SGD", {}),
    ],
)
def test_fifty_steps_track_pytorch(build, shape, name, options):
    model, oracle = twins(build)
    optimiser = getattr(ls.optim, name)(model.parameters(), lr=0.01, **options)
    theirs = getattr(torch.optim, name)(oracle.parameters(), lr=0.01, **options)
    for _ in range(50):
        x = torch.randn(8, *shape)
        y = x.flatten(1)[:, :3].argmax(1)
        expected = step(theirs, torch.nn.functional.cross_entropy(oracle(x), y))
        assert_matches(step(optimiser, F.cross_entropy(model(ours(x)), ours(y))), expected, 1e-4)
    for name, value in oracle.state_dict().items():
        assert_matches(model.state_dict()[name], value, 1e-4)


def tagger(nn, dropout=0.0):
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout, "gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(11, 8), layer, nn.Linear(8, 3))


def token_rows(rng):
    return [rng.choices(range(11), k=rng.randint(1, 9)) for _ in range(rng.randint(2, 6))]


def test_a_ragged_transformer_tracks_a_loop_over_rows():
    model, oracle = twins(tagger)
    optimiser, theirs = ls.optim.SGD(model.parameters(), 0.1), torch.optim.SGD(oracle.parameters(), 0.1)
    rng = random.Random(0)
    for _ in range(50):
        rows = token_rows(rng)
        ids, flat = ls.nested.nested_tensor(rows), torch.tensor([token for row in rows for token in row])
        logits = torch.cat([oracle(torch.tensor([row]))[0] for row in rows])
        expected = step(theirs, torch.nn.functional.cross_entropy(logits, flat % 3, ignore_index=1))
        actual = step(optimiser, F.cross_entropy(model(ids), ids % 3, ignore_index=1))
        assert_matches(actual, expected, 1e-4)


def test_steps_that_read_nothing_hold_memory_flat_and_compile_nothing():
    model, rng = tagger(nn, dropout=0.1), random.Random(0)
    optimiser = ls.optim.AdamW(model.parameters())
    schedule = ls.optim.lr_scheduler.CosineAnnealingLR(optimiser, 100)

    def objects_after(steps, rows=None):
        for _ in range(steps):
            ids = ls.nested.nested_tensor(
                rows or [*token_rows(rng), *[[]] * rng.randint(0, 1)], dtype=ls.int64
            )
            model.zero_grad()
            F.cross_entropy(model(ids), ids % 3, reduction="sum").backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        gc.collect()
        return sum(type(x).__name__ in ("Node", "Tensor") for x in gc.get_objects())

    before = objects_after(3)
    with no_compilation():
        assert objects_after(5000) <= before
        objects_after(1, [[], []])


def gradients(model, x, run):
    model.zero_grad()
    x.grad = None
    ls.manual_seed(1)
    run().square().sum().backward()
    return [p.grad.flatten().tolist() for p in (x, *model.parameters())], ls.rand(1).item()


def test_checkpoints_give_the_same_gradients_with_the_same_dropout():
    shared = nn.Linear(4, 4)
    model = nn.Sequential(shared, nn.Dropout(0.5), nn.Tanh(), shared, nn.Dropout(0.5), nn.Linear(4, 4))
    x = ls.randn(5, 4).requires_grad_()
    expected, next_random = gradients(model, x, lambda: model(x))

    def captured_input():
        return checkpoint(lambda scale: {"y": [model(x) * scale], "other": None}, scale=1)["y"][0]

    for run in (lambda: checkpoint(model, x), lambda: checkpoint_sequential(model, 3, x), captured_input):
        assert gradients(model, x, run) == ([pytest.approx(g, abs=1e-5) for g in expected], next_random)


@pytest.mark.parametrize("needs_grad", [True, False])
@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_backward_hooks(needs_grad):
    def run(model, x):
        seen = []

        def hook(_, grad_input, grad_output):
            seen.extend([*grad_input, *grad_output])
            return (grad_input[0] * 2,) if needs_grad else None

        model.register_full_backward_hook(hook)
        model(x.requires_grad_(needs_grad)).square().sum().backward()
        return [*seen, x.grad, model[0].weight.grad]

    (model, oracle), x = twins(mlp), torch.randn(4, 6)
    for actual, expected in zip(run(model, ours(x)), run(oracle, x), strict=True):
        if expected is None:
            assert actual is None
        else:
            assert_matches(actual, expected)


def run_example(name, monkeypatch, capsys, *args):
    """The percentage that the example prints last."""
    monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
    runpy.run_path(str(Path(__file__).parent.parent / "examples" / name), run_name="__main__")
    return float(capsys.readouterr().out.split()[-1].rstrip("%"))


def test_the_classifier_example_learns(tmp_path, monkeypatch, capsys):
    rng = random.Random(0)
    for name, count in (("train.csv", 400), ("test.csv", 40)):
        labels = rng.choices(["card", "cash", "loan"], k=count)
        lines = [f"{'please ' * rng.randint(0, 4)}my {label},{label}\n" for label in labels]
        (tmp_path / name).write_text("text,category\n" + "".join(lines))
    assert run_example("classify.py", monkeypatch, capsys, tmp_path, "--epochs", 3) > 95


def test_the_tagger_example_learns(tmp_path, monkeypatch, capsys):
    rng = random.Random(0)
    sentences = ["we sail, but slowly.", "who goes there?", "the whale's tail rose."]
    (tmp_path / "text").write_text("\n".join(" ".join(rng.choices(sentences, k=8)) for _ in range(300)))
    assert run_example("tagger.py", monkeypatch, capsys, tmp_path / "text") > 95


def test_a_deep_network_keeps_one_wide_value_a_layer_for_its_backward_pass():
    def make(nn):
        blocks = [(nn.LayerNorm(400), nn.Linear(400, 800), nn.GELU(), nn.Linear(800, 400)) for _ in range(8)]
        return nn.Sequential(*[layer for block in blocks for layer in block])

    (mine, theirs), x, plans = twins(make), torch.randn(300, 400), []
    with mock.patch.object(backend, "plan", lambda *args: plans.append(plan(*args)) or plans[-1]):
        mine(ours(x)).square().sum().backward()
        ls.sync(*[weight.grad for weight in mine.parameters()])
    theirs(x).square().sum().backward()
    for weight, expected in zip(mine.parameters(), theirs.parameters(), strict=True):
        assert_matches(weight.grad, expected.grad, 1e-4)
    held = sum(max(map(sizes.hint, slot)) for made in plans for slot in made.slots)
    assert held < 8 * 300 * 4 * (800 + 400) * 1.6


def test_an_optimiser_updates_in_place_unless_the_old_value_is_held():
    layer = ls.nn.Linear(8, 8)
    optimizer = ls.optim.Adam(layer.parameters())

    def step():
        optimizer.zero_grad()
        layer(ls.ones(3, 8)).sum().backward()
        optimizer.step()
        return layer.weight._cell.node.data.ptr

    assert step() == step()
    values, pending = layer.weight.tolist(), layer.weight.detach() * 1
    step()
    assert pending.tolist() == values != layer.weight.tolist()


def test_checkpoints_to_second_order():
    model, x = mlp(nn), ls.randn(4, 6, requires_grad=True)

    def penalty(run):
        model.zero_grad()
        inner = x * model[0].weight.sum()  # the argument depends on a weight that is captured too
        slopes = ls.autograd.grad(run(inner).sin().sum(), [x, model[0].weight], create_graph=True)
        sum(slope.square().sum() for slope in slopes).backward()
        return torch.tensor(model[0].weight.grad.tolist())

    torch.testing.assert_close(penalty(lambda x: checkpoint(model, x)), penalty(model), atol=1e-4, rtol=1e-4)
