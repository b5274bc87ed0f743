"""Modules, containers, layers and initialisers against PyTorch's."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
import torch

import lissom as ls
from lissom import nn


def values(tensor):
    return np.array(tensor.detach().numpy())


def state_of(oracle):
    return {name: ls.tensor(values(tensor)) for name, tensor in oracle.state_dict().items()}


def build_tree(lib):
    """A model with every kind of member: shared, tied, absent and unsaved ones too."""
    model = lib.nn.Module()
    model.scale = lib.nn.Parameter(lib.ones(3))
    model.register_parameter("absent", None)
    model.register_buffer("steps", lib.tensor([1, 2]))
    model.register_buffer("scratch", lib.zeros(2), persistent=False)
    model.plain = lib.zeros(1)
    model.embed = lib.nn.Embedding(5, 3, padding_idx=-1)
    model.blocks = lib.nn.ModuleList([lib.nn.Linear(3, 3), lib.nn.Linear(3, 3), lib.nn.LayerNorm(3)])
    model.heads = lib.nn.ModuleDict(
        {"a": lib.nn.Sequential(lib.nn.Linear(3, 5, bias=False), lib.nn.GELU()), "b": lib.nn.Dropout(0.1)}
    )
    model.again = model.blocks[0]
    model.heads["a"][0].weight = model.embed.weight
    return model


def names(pairs):
    return [name for name, _ in pairs]


@pytest.mark.parametrize(
    "walk",
    [
        lambda m: names(m.named_parameters()),
        lambda m: names(m.named_parameters(prefix="p", remove_duplicate=False)),
        lambda m: names(m.named_parameters(recurse=False)),
        lambda m: names(m.named_buffers()),
        lambda m: names(m.named_children()),
        lambda m: names(m.named_modules()),
        lambda m: names(m.named_modules(remove_duplicate=False)),
        lambda m: list(m.state_dict(prefix="model.")),
        lambda m: [len(list(items)) for items in (m.parameters(), m.buffers(), m.children(), m.modules())],
        lambda m: [module.training for module in m.eval().heads.train() and m.modules()],
        lambda m: tuple(m.get_parameter("heads.a.0.weight").shape),
        repr,
    ],
)
def test_trees_are_walked_as_in_pytorch(walk):
    assert walk(build_tree(ls)) == walk(build_tree(torch))


def test_apply_visits_children_first():
    ours, theirs = [], []
    build_tree(ls).apply(lambda module: ours.append(type(module).__name__))
    build_tree(torch).apply(lambda module: theirs.append(type(module).__name__))
    assert ours == theirs


def test_members_can_be_replaced_and_removed():
    def edit(lib):
        model = build_tree(lib)
        model.scale = None
        model.absent = lib.nn.Parameter(lib.ones(1))
        model.steps = lib.zeros(4)
        model.plain = lib.nn.Linear(1, 1)
        model.again = lib.nn.Parameter(lib.ones(2))
        del model.embed
        assert not hasattr(model, "embed")
        return [(name, tuple(tensor.shape)) for name, tensor in model.state_dict().items()]

    assert edit(ls) == edit(torch)


@pytest.mark.parametrize("lib", [ls, torch])
@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda lib, m: setattr(m, "scale", lib.ones(3)), TypeError),
        (lambda lib, m: setattr(m, "scale", lib.nn.Identity()), TypeError),
        (lambda lib, m: setattr(m, "embed", 3), TypeError),
        (lambda lib, m: setattr(m, "steps", 3), TypeError),
        (lambda lib, m: m.register_buffer("a.b", None), KeyError),
        (lambda lib, m: m.register_buffer("scale", None), KeyError),
        (lambda lib, m: m.add_module("train", lib.nn.Identity()), KeyError),
        (lambda lib, m: m.get_submodule("heads.c"), AttributeError),
        (lambda lib, m: m.blocks[3], IndexError),
        (lambda lib, m: m.blocks.append(len), TypeError),
        (lambda lib, m: m.to(lib.int64), TypeError),
        (lambda lib, m: m(1), NotImplementedError),
        (lambda lib, m: lib.nn.Dropout(2), ValueError),
        (lambda lib, m: setattr(object.__new__(lib.nn.Module), "early", m), AttributeError),
    ],
)
def test_mistakes_raise_what_pytorch_raises(lib, mistake, error):
    with pytest.raises(error):
        mistake(lib, build_tree(lib))


@pytest.mark.parametrize("assign", [False, True])
def test_load_state_dict(assign):
    oracle, model = torch.nn.Linear(3, 2), nn.Linear(3, 2)
    weight, state = model.weight, state_of(oracle)
    assert model.load_state_dict(state, assign=assign) == ([], [])
    assert isinstance(model.weight, nn.Parameter)
    assert (model.weight is weight) != assign
    state["bias"].zero_()  # shows through only where the tensor was adopted
    np.testing.assert_array_equal(values(model.weight), values(oracle.weight))
    np.testing.assert_array_equal(values(model.bias), 0 if assign else values(oracle.bias))


def test_a_refused_load_names_every_problem_and_changes_nothing():
    model = nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 2))
    before = values(model[0].weight)
    state = {"0.weight": ls.zeros(2, 3), "0.bias": ls.zeros(5), "1.weight": ls.zeros(2, 2), "x": ls.zeros(1)}
    with pytest.raises(RuntimeError, match=r"missing keys: 1.bias.*unexpected keys: x.*mismatch for 0.bias"):
        model.load_state_dict(state)
    np.testing.assert_array_equal(values(model[0].weight), before)
    del state["0.bias"]
    assert model.load_state_dict(state, strict=False) == (["0.bias", "1.bias"], ["x"])
    assert not values(model[0].weight).any()


def test_to_casts_floats_and_keeps_parameters_tied():
    model = build_tree(ls)
    weight, before = model.embed.weight, values(model.embed.weight)
    assert model.to("cpu").to(ls.float64) is model
    assert model.heads["a"][0].weight is model.embed.weight is weight
    assert (weight.dtype, model.scratch.dtype, model.steps.dtype) == (ls.float64, ls.float64, ls.int64)
    np.testing.assert_array_equal(values(weight), before)


def test_a_deep_copy_is_independent():
    model = nn.Sequential(nn.Linear(2, 2))
    twin = copy.deepcopy(model)
    nn.init.zeros_(twin[0].weight)
    assert next(twin.parameters()) is twin[0].weight
    assert values(model[0].weight).all()


@pytest.mark.parametrize("lib", [ls, torch])
def test_hooks(lib):
    module = lib.nn.Identity()
    add = module.register_forward_pre_hook(lambda m, args: args[0] + 1)
    module.register_forward_hook(lambda m, args, output: output * 10)
    with module.register_forward_hook(lambda m, args, kwargs, out: out + 2, with_kwargs=True, prepend=True):
        assert module(1) == 40
    add.remove()
    add.remove()
    assert module(1) == 10
    module.register_forward_pre_hook(lambda m, args, kwargs: ((), {"input": 7}), with_kwargs=True)
    assert module(1) == 70

    seen, broken = [], lib.nn.Module()
    broken.register_forward_hook(lambda *_: seen.append("on success"))
    broken.register_forward_hook(lambda *_: seen.append("always"), always_call=True)
    with pytest.raises(NotImplementedError):
        broken()
    assert seen == ["always"]


def test_containers_are_edited_as_in_pytorch():
    def edit(nn):
        steps = nn.Sequential(nn.ReLU(), nn.Tanh()).append(nn.SiLU()).insert(1, nn.Sigmoid())
        del steps[0]
        steps[-1] = nn.GELU()
        named = nn.Sequential(OrderedDict(first=nn.ReLU(), second=nn.Tanh()))
        items = nn.ModuleList(steps) + nn.ModuleList([nn.Identity()])
        items += [nn.Softmax(1)]
        table = nn.ModuleDict([("a", nn.ReLU()), ("b", nn.Tanh())])
        table.update({"c": items.pop(0)})
        del table["a"]
        return repr([steps, steps[1:], named[1:], named.first, items[::2], len(items), table, "b" in table])

    assert edit(nn) == edit(torch.nn)


LAYERS = [
    lambda nn: nn.Identity(3, unused=True),
    lambda nn: nn.Linear(8, 5),
    lambda nn: nn.Linear(8, 5, bias=False),
    lambda nn: nn.LayerNorm(8, eps=0.1),
    lambda nn: nn.LayerNorm([8], bias=False),
    lambda nn: nn.LayerNorm(8, elementwise_affine=False),
    lambda nn: nn.Dropout(0.5).eval(),
    lambda nn: nn.GELU(),
    lambda nn: nn.GELU("tanh"),
    lambda nn: nn.ReLU(),
    lambda nn: nn.SiLU(),
    lambda nn: nn.Tanh(),
    lambda nn: nn.Sigmoid(),
    lambda nn: nn.Softmax(-1),
    lambda nn: nn.LogSoftmax(-1),
    lambda nn: nn.RMSNorm(8),
    lambda nn: nn.ReLU6(),
    lambda nn: nn.Mish(),
    lambda nn: nn.Hardswish(),
    lambda nn: nn.LeakyReLU(0.2),
    lambda nn: nn.ELU(0.5),
    lambda nn: nn.Hardtanh(-0.5, 2.0),
    lambda nn: nn.Softplus(2.0),
    lambda nn: nn.LogSigmoid(),
    lambda nn: nn.GLU(),
    lambda nn: nn.Unflatten(-1, (2, 4)),
    lambda nn: nn.Sequential(nn.Linear(8, 4), nn.ReLU(inplace=True), nn.LayerNorm(4)),
]


@pytest.mark.parametrize("build", LAYERS, ids=[type(build(torch.nn)).__name__ for build in LAYERS])
def test_layers_match_pytorch_on_dense_and_ragged_input(build):
    torch.manual_seed(0)
    layer, oracle = build(nn), build(torch.nn)
    for parameter in oracle.parameters():
        torch.nn.init.normal_(parameter)
    layer.load_state_dict(state_of(oracle))
    assert repr(layer) == repr(oracle)

    rows = [torch.randn(n, 8) for n in (3, 1, 6)]
    with ls.no_grad():
        dense = layer(ls.tensor(values(rows[0])))
        ragged = layer(ls.nested.nested_tensor([ls.tensor(values(row)) for row in rows]))
    for ours, row in zip([dense, *ragged.unbind()], [rows[0], *rows], strict=True):
        np.testing.assert_allclose(values(ours), values(oracle(row)), atol=1e-5, rtol=1e-5)


def test_parameter_containers():
    def build(lib):
        listed = lib.nn.ParameterList([lib.ones(2)]).append(lib.nn.Parameter(lib.ones(3)))
        named = lib.nn.ParameterDict({"b": lib.ones(1), "a": listed[-1]})
        named["c"] = lib.ones(4)
        del named["b"]
        model = lib.nn.ModuleList([listed, named, listed[:1]])
        return [(name, tuple(value.shape)) for name, value in model.state_dict().items()]

    assert build(ls) == build(torch)


def test_embedding():
    layer = nn.Embedding(6, 4, padding_idx=-2)
    table = values(layer.weight)
    assert list(table.any(1)) == [True, True, True, True, False, True]
    np.testing.assert_array_equal(values(layer(ls.tensor([[5, 0], [4, 5]]))), table[[[5, 0], [4, 5]]])
    frozen = nn.Embedding.from_pretrained(ls.tensor(table))
    assert not frozen.weight.requires_grad
    np.testing.assert_array_equal(values(frozen(ls.tensor([3]))), table[[3]])


def test_dropout_drops_while_training():
    result = values(nn.Dropout(0.75)(ls.ones(10_000)))
    assert set(result) == {0, 4}
    assert result.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "fill",
    [
        lambda lib, t: lib.nn.Linear(400, 200).weight,
        lambda lib, t: lib.nn.Embedding(400, 200).weight,
        lambda lib, t: lib.nn.LayerNorm(4).weight,
        lambda lib, t: lib.nn.Conv2d(64, 64, 3, groups=2).weight,
        lambda lib, t: lib.nn.MultiheadAttention(128, 2).in_proj_weight,
        lambda lib, t: lib.nn.init.trunc_normal_(t, 1, 2, -1, 2),
        lambda lib, t: lib.nn.init.eye_(lib.empty(3, 4)),
        lambda lib, t: lib.nn.init.constant_(t, 3),
        lambda lib, t: lib.nn.init.uniform_(t, 2, 5),
        lambda lib, t: lib.nn.init.normal_(t, 2, 5),
        lambda lib, t: lib.nn.init.xavier_uniform_(t, lib.nn.init.calculate_gain("tanh")),
        lambda lib, t: lib.nn.init.xavier_normal_(t),
        lambda lib, t: lib.nn.init.kaiming_uniform_(t, a=2),
        lambda lib, t: lib.nn.init.kaiming_normal_(t, mode="fan_out", nonlinearity="relu"),
    ],
)
def test_initial_values_are_spread_as_in_pytorch(fill):
    ours, theirs = (values(fill(lib, lib.nn.Parameter(lib.empty(200, 100, 4)))) for lib in (ls, torch))
    quantiles = [0.05, 0.25, 0.5, 0.75, 0.95]
    np.testing.assert_allclose(
        np.quantile(ours, quantiles), np.quantile(theirs, quantiles), atol=0.07 * theirs.std()
    )


def test_backward_pre_hooks_run_first_and_may_replace_the_gradient():
    def run(lib):
        layer, seen, x = lib.nn.Tanh(), [], lib.tensor([0.5, -1.0], requires_grad=True)
        layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 3,))
        layer.register_full_backward_pre_hook(lambda module, grads: seen.append(grads[0]), prepend=True)
        layer.register_full_backward_hook(lambda module, inputs, outputs: seen.append(outputs[0]))
        layer(x).sum().backward()
        return [*seen, x.grad]

    for actual, expected in zip(run(ls), run(torch), strict=True):
        assert actual.tolist() == pytest.approx(expected.tolist(), 1e-5)
