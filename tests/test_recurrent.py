"""RNN, GRU and LSTM against PyTorch, which takes a ragged batch as a packed sequence."""

import pytest
import torch
from oracle import assert_matches, no_compilation, ours
from torch.nn.utils import rnn

import lissom as ls
from lissom import nn

LENGTHS = (3, 1, 40, 7, 7, 2, 1, 9, 4, 4, 4, 12, 5, 30)  # more rows than one task takes


def twins(name, *args, **options):
    theirs, mine = (getattr(module, name)(*args, **options) for module in (torch.nn, nn))
    assert list(mine.state_dict()) == list(theirs.state_dict()) and repr(mine) == repr(theirs)
    mine.load_state_dict({key: ours(value) for key, value in theirs.state_dict().items()})
    return theirs, mine


def flat(states):
    return list(states) if isinstance(states, tuple) else [states]


def first_states(layer, *batch):
    widths = [layer.proj_size or layer.hidden_size, layer.hidden_size][: 1 + (layer.mode == "LSTM")]
    count = layer.num_layers * (1 + layer.bidirectional)
    return [torch.randn(count, *batch, width, requires_grad=True) for width in widths]


def as_given(states):
    return tuple(states) if len(states) > 1 else states[0]


def assert_same(results, expected, leaves, wanted_leaves):
    for outputs in (results, expected):
        sum(part.sin().sum() for part in outputs).backward()
    ls.sync(*results, *(leaf.grad for leaf in leaves))
    for result, wanted in zip(results, expected, strict=True):
        assert_matches(result, wanted)
    for leaf, wanted in zip(leaves, wanted_leaves, strict=True):
        assert_matches(leaf.grad, wanted.grad, 1e-4)


@pytest.mark.parametrize(
    ("name", "options", "backend"),
    [
        ("GRU", {"num_layers": 2, "bidirectional": True}, "reference"),
        ("LSTM", {"proj_size": 5, "bidirectional": True}, "llvm"),
        ("LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 3, "bias": False}, "reference"),
        ("RNN", {"nonlinearity": "relu"}, "reference"),
    ],
)
def test_ragged_batches(name, options, backend):
    theirs, mine = twins(name, 6, 20, **options)
    values, states = torch.randn(sum(LENGTHS), 6, requires_grad=True), first_states(theirs, len(LENGTHS))
    packed, finals = theirs(rnn.pack_sequence(values.split(LENGTHS), enforce_sorted=False), as_given(states))
    expected = [torch.cat(rnn.unpack_sequence(packed)), *flat(finals)]
    with ls.backend(backend):
        leaves = [ours(x).requires_grad_() for x in (values, *states)]
        x = ls.nested.nested_tensor_from_jagged(leaves[0], [0, *torch.tensor(LENGTHS).cumsum(0).tolist()])
        output, finals = mine(x, as_given(leaves[1:]))
        results = [output.values(), *flat(finals)]
        assert_same(results, expected, [*leaves, *mine.parameters()], [values, *states, *theirs.parameters()])


@pytest.mark.parametrize(
    ("name", "batch_first", "shape", "batch"),
    [("LSTM", False, (5, 13, 4), (13,)), ("GRU", True, (2, 1, 4), (2,)), ("RNN", False, (6, 4), ())],
)
def test_dense_batches(name, batch_first, shape, batch):
    theirs, mine = twins(name, 4, 3, batch_first=batch_first)
    given = [torch.randn(shape, requires_grad=True), *first_states(theirs, *batch)]
    leaves = [ours(x).requires_grad_() for x in given]
    (output, finals), (wanted, wanted_finals) = (
        mine(leaves[0], as_given(leaves[1:])),
        theirs(given[0], as_given(given[1:])),
    )
    assert output.is_contiguous()
    assert_same(
        [output, *flat(finals)],
        [wanted, *flat(wanted_finals)],
        [*leaves, *mine.parameters()],
        [*given, *theirs.parameters()],
    )


@pytest.mark.parametrize("name", ["RNNCell", "GRUCell", "LSTMCell"])
def test_cells(name):
    theirs, mine = twins(name, 4, 3)
    x = torch.randn(5, 4)
    with ls.backend("reference"):
        results, expected = flat(mine(ours(x), mine(ours(x)))), flat(theirs(x, theirs(x)))
        assert_same(results, expected, list(mine.parameters()), list(theirs.parameters()))
        assert_matches(flat(mine(ours(x[0])))[0], flat(theirs(x[0]))[0])


def test_a_stream_of_batches_compiles_nothing_and_empty_rows_keep_their_state():
    layer = nn.GRU(3, 8, bidirectional=True)

    def train(*lengths):
        x = ls.nested.nested_tensor_from_jagged(
            ls.randn(sum(lengths), 3), ls.tensor([0, *lengths]).cumsum(0).numpy()
        )
        first = ls.tensor(ls.randn(2, len(lengths), 8).numpy(), requires_grad=True)
        output, last = layer(x, first)
        layer.zero_grad()
        (output.sum() + last.sum()).backward()
        ls.sync(last, first.grad, *(parameter.grad for parameter in layer.parameters()))
        empty = [row for row, length in enumerate(lengths) if not length]
        assert (last.detach().numpy() == first.detach().numpy())[:, empty].all()
        assert (first.grad.numpy()[:, empty] == 1).all()

    train(4, 0, 2)
    train(3, 3)  # the first call also drew the weights
    with no_compilation():
        for lengths in [(1,), (0, 0), (), (2000, *[1] * 30, 0), (5, 5)]:
            train(*lengths)


def test_second_order_gradients_and_saturated_gates():
    layer = nn.LSTM(2, 2, dtype=ls.float64)
    values = ls.randn(4, 2, dtype=ls.float64, requires_grad=True)

    def run(values):
        return layer(ls.nested.nested_tensor_from_jagged(values, [0, 1, 4]))[0].values()

    with ls.backend("reference"):
        assert ls.autograd.gradgradcheck(run, [values])
        run(values * 1e6).sum().backward()
        assert values.grad.isfinite().all()


def test_dropout_comes_between_layers_and_only_in_training():
    layer, x = nn.GRU(3, 4, 2, dropout=1.0), ls.randn(5, 2, 3)
    with ls.backend("reference"):
        assert layer(x)[0].equal(layer(-x)[0]) and layer(x)[0].abs().min() > 0
        assert not layer.eval()(x)[0].equal(layer(-x)[0])


def test_errors():
    with pytest.raises(RuntimeError, match=r"takes 3 features, not shape \[5, 2, 4\]"):
        nn.GRU(3, 4)(ls.ones(5, 2, 4))
    with pytest.raises(
        RuntimeError, match=r"expected hidden size \(1, 2, 4\) and \(1, 2, 4\), got \(1, 2, 4\)"
    ):
        nn.LSTM(3, 4)(ls.ones(5, 2, 3), ls.ones(1, 2, 4))
    with pytest.raises(RuntimeError, match="same dtype"):
        nn.GRU(3, 4)(ls.ones(5, 2, 3), ls.ones(1, 2, 4, dtype=ls.float64))
    with pytest.raises(ValueError, match="proj_size"):
        nn.GRU(3, 4, proj_size=2)
