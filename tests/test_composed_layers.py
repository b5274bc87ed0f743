"""The layers that are composed of public operations, and the older constructors, against PyTorch."""

import pytest
import torch
from oracle import assert_matches, ours

import lissom as ls

LAYERS = {
    "PReLU": ((3,), [(2, 3, 4)]),
    "SELU": ((), [(9,)]),
    "Hardsigmoid": ((), [(20,)]),
    "Softsign": ((), [(9,)]),
    "Bilinear": ((3, 4, 2), [(5, 3), (5, 4)]),
    "AdaptiveMaxPool1d": ((1,), [(2, 3, 7)]),
    "AdaptiveMaxPool2d": (((3, 5),), [(2, 2, 8, 4)]),
    "ZeroPad2d": (((1, 0, 0, 2),), [(1, 2, 2)]),
    "MarginRankingLoss": ((0.5,), [(6,)] * 3),
    "TripletMarginLoss": ((2.0, 1.0, 1e-6, True), [(6, 3)] * 3),
}


@pytest.mark.parametrize("name", LAYERS)
def test_values_and_gradients(name):
    settings, shapes = LAYERS[name]
    theirs, mine = getattr(torch.nn, name)(*settings), getattr(ls.nn, name)(*settings)
    mine.load_state_dict({key: ours(value) for key, value in theirs.state_dict().items()})
    inputs = [torch.randn(shape) * 3 for shape in shapes]

    def run(lib, layer, inputs):
        output = layer(*[x.requires_grad_() for x in inputs])
        return output, *lib.autograd.grad(output.square().sum(), [inputs[0], *layer.parameters()])

    for actual, expected in zip(
        run(ls, mine, list(map(ours, inputs))), run(torch, theirs, inputs), strict=True
    ):
        assert_matches(actual, expected)


def test_whole_channels_are_dropped():
    kept = ls.nn.Dropout2d()(ls.ones(4, 8, 2, 2)).sum((2, 3))
    assert set(kept.flatten().tolist()) == {0, 8}


def test_orthogonal_fill():
    weight = ls.nn.init.orthogonal_(ls.empty(6, 2, 2), gain=2).flatten(1)
    assert ls.allclose(weight.T @ weight, 4 * ls.eye(4), atol=1e-5)


def test_older_constructors_and_triangles():
    for make in (
        lambda lib: lib.Tensor([[1, 2]]),
        lambda lib: lib.Tensor(),
        lambda lib: lib.IntTensor(lib.Size([2, 1])).zero_(),
        lambda lib: lib.BoolTensor(3).fill_(True).type(lib.DoubleTensor),
        lambda lib: lib.tril_indices(3, 4, -1),
    ):
        assert_matches(make(ls), make(torch))
    assert isinstance(ls.arange(2), ls.LongTensor) and not isinstance(ls.ones(2), ls.LongTensor)


def test_buffers_by_assignment_and_weighted_sampling():
    module = ls.nn.Module()
    module.saved, module.unsaved = ls.nn.Buffer(ls.ones(1)), ls.nn.Buffer(ls.ones(1), persistent=False)
    assert (len(list(module.buffers())), list(module.state_dict())) == (2, ["saved"])
    assert set(ls.utils.data.WeightedRandomSampler([0, 1, 3], 40)) == {1, 2}
    assert sorted(ls.utils.data.SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
