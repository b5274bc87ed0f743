"""Convolutions, norms, attention and losses as modules: PyTorch's state dicts load, and the results match."""

import pytest
import torch
from oracle import assert_matches, ours

import lissom as ls
from lissom import nn


def twins(build):
    layer, oracle = build(nn), build(torch.nn)
    for parameter in oracle.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    assert [name for name, _ in layer.named_parameters()] == [name for name, _ in oracle.named_parameters()]
    layer.load_state_dict({name: ours(value) for name, value in oracle.state_dict().items()})
    return layer, oracle


def compare(build, *args, **options):
    layer, oracle = twins(build)
    converted = {id(x): ours(x) for x in (*args, *options.values()) if isinstance(x, torch.Tensor)}
    actual = layer(
        *[converted.get(id(x), x) for x in args], **{k: converted.get(id(x), x) for k, x in options.items()}
    )
    expected = oracle(*args, **options)
    for got, wanted in (
        zip(actual, expected, strict=True) if type(expected) is tuple else [(actual, expected)]
    ):
        assert_matches(got, wanted)


LINE, IMAGE = (3, 4, 9), (2, 4, 7, 6)


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda nn: nn.Conv1d(4, 6, 3, stride=2, padding=1, groups=2), LINE),
        (lambda nn: nn.Conv1d(4, 2, 4, padding="same", padding_mode="circular", bias=False), LINE),
        (lambda nn: nn.Conv2d(4, 5, (3, 2), padding=(2, 1), dilation=2, padding_mode="reflect"), IMAGE),
        (lambda nn: nn.MaxPool1d(3, 2, return_indices=True), LINE),
        (lambda nn: nn.MaxPool2d(2, ceil_mode=True), IMAGE),
        (
            lambda nn: nn.Sequential(nn.AvgPool1d(3, 1, 1, count_include_pad=False), nn.AdaptiveAvgPool1d(4)),
            LINE,
        ),
        (lambda nn: nn.Sequential(nn.AvgPool2d(2, 1), nn.AdaptiveAvgPool2d((2, None)), nn.Flatten()), IMAGE),
        (lambda nn: nn.GroupNorm(2, 4), IMAGE),
    ],
)
def test_windows_and_norms(build, shape):
    compare(build, torch.randn(shape))


@pytest.mark.parametrize("options", [{}, {"momentum": None, "affine": False}, {"track_running_stats": False}])
def test_batch_norm_keeps_running_statistics(options):
    layer, oracle = twins(lambda nn: nn.BatchNorm2d(4, **options))
    assert repr(layer) == repr(oracle)
    for training in (True, True, False):
        x = torch.randn(IMAGE) * 2 + 1
        assert_matches(layer.train(training)(ours(x)), oracle.train(training)(x))
    for name, value in oracle.state_dict().items():
        assert_matches(layer.state_dict()[name], value)


def test_embedding_bag_takes_offsets_or_ragged_rows():
    layer, oracle = twins(lambda nn: nn.EmbeddingBag(6, 4, padding_idx=2))
    ids, offsets = torch.tensor([1, 2, 5, 0, 3]), torch.tensor([0, 3, 3])
    assert_matches(layer(ours(ids), ours(offsets)), oracle(ids, offsets))
    assert_matches(layer(ls.nested.nested_tensor([[1, 2, 5], [], [0, 3]])), oracle(ids, offsets))


def test_losses():
    x, y, weight, classes = torch.rand(5, 3), torch.rand(5, 3), torch.rand(3), torch.tensor([0, 2, 1, 1, 2])
    for name, options, target in [
        ("L1Loss", {"reduction": "sum"}, y),
        ("MSELoss", {}, y),
        ("SmoothL1Loss", {"beta": 0.3}, y),
        ("HuberLoss", {"delta": 0.3}, y),
        ("KLDivLoss", {"reduction": "batchmean", "log_target": True}, y),
        ("BCELoss", {"weight": weight}, y),
        ("BCEWithLogitsLoss", {"pos_weight": weight, "reduction": "none"}, y),
        ("NLLLoss", {"ignore_index": 1}, classes),
        ("CrossEntropyLoss", {"weight": weight, "label_smoothing": 0.1}, classes),
        ("CosineSimilarity", {}, y),
    ]:
        loss = getattr(nn, name)(**{k: ours(v) if v is weight else v for k, v in options.items()})
        oracle = getattr(torch.nn, name)(**options)
        assert list(loss.state_dict()) == list(oracle.state_dict())
        assert_matches(loss(ours(x), ours(target)), oracle(x, target))


PADDING = torch.arange(5) >= torch.tensor([[5], [2], [4]])


def test_self_attention_with_masks():
    x, future = torch.randn(5, 3, 8), torch.ones(5, 5, dtype=torch.bool).triu(1)
    compare(lambda nn: nn.MultiheadAttention(8, 2), x, x, x, key_padding_mask=PADDING, attn_mask=future)


def test_cross_attention_with_every_option():
    options = {"kdim": 3, "vdim": 6, "add_bias_kv": True, "add_zero_attn": True, "batch_first": True}
    inputs = torch.randn(3, 4, 8), torch.randn(3, 5, 3), torch.randn(3, 5, 6)
    mask = torch.randn(6, 4, 5)
    compare(
        lambda nn: nn.MultiheadAttention(8, 2, **options), *inputs, attn_mask=mask, average_attn_weights=False
    )


def test_attention_on_one_sequence():
    memory = torch.randn(5, 8)
    compare(lambda nn: nn.MultiheadAttention(8, 2, bias=False), torch.randn(4, 8), memory, memory, PADDING[1])


def test_causal_attention_on_a_ragged_batch():
    layer, oracle = twins(lambda nn: nn.MultiheadAttention(8, 2, batch_first=True))
    rows = [torch.randn(1, n, 8) for n in (3, 1, 6)]
    future = torch.ones(6, 6, dtype=torch.bool).triu(1)
    expected = [oracle(x, x, x, attn_mask=future[: x.shape[1], : x.shape[1]]) for x in rows]
    x = ours(rows)
    for part, actual in enumerate(layer(x, x, x, is_causal=True)):
        assert_matches(actual, [pair[part] for pair in expected])
    with pytest.raises(RuntimeError, match="attn_mask must have shape"):
        layer(x, x, x, attn_mask=ours(future))
    with pytest.raises(RuntimeError, match="batch_first"):
        nn.MultiheadAttention(8, 2)(x, x, x)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_encoder_takes_padding_or_ragged_rows(norm_first):
    def build(nn):
        layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True, norm_first=norm_first)
        return nn.TransformerEncoder(layer, 2, nn.LayerNorm(8), enable_nested_tensor=False)

    compare(build, torch.randn(3, 5, 8), src_key_padding_mask=PADDING)
    encoder, oracle = twins(build)
    rows = [torch.randn(1, n, 8) for n in (3, 1, 6)]
    assert_matches(encoder(ours(rows)), [oracle(row) for row in rows])
