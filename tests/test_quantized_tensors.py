"""Quantized tensors against PyTorch's, bit for bit."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch
from oracle import no_compilation, ours

import lissom as ls
import lissom.nn.functional as F

pytestmark = pytest.mark.filterwarnings("ignore:.*quantiz.*deprecated")

ZERO_POINTS = {"qint8": -3, "quint8": 101, "qint32": 1001}


def awkward(scale):
    """Values beside the halfway points, beyond the range, and not finite."""
    halves = (torch.randint(-300, 300, (1201,)) + 0.499 + 0.002 * torch.randint(2, (1201,))) * scale
    special = torch.tensor([math.nan, math.inf, -1e6 * scale, 1e30, 0.0, -0.0, 1e-42])
    return torch.cat([halves, special, torch.randn(1000) * 50 * scale]).view(3, -1)


def assert_same(actual, expected):
    assert actual.is_quantized and str(actual.dtype) == str(expected.dtype).replace("torch", "lissom")
    assert str(actual.qscheme())[7:] == str(expected.qscheme())[6:]
    assert (actual.shape, actual.int_repr().tolist()) == (expected.shape, expected.int_repr().tolist())
    # PyTorch's subtraction of the zero point wraps around at the lowest qint32.
    counts = (expected.int_repr().long() != -(2**31)).numpy()
    np.testing.assert_array_equal(actual.dequantize().numpy()[counts], expected.dequantize().numpy()[counts])


def per_tensor(x, scale=0.1, zero=3, dtype="qint8"):
    twins = ((ls, ours(x)), (torch, x))
    return [lib.quantize_per_tensor(value, scale, zero, getattr(lib, dtype)) for lib, value in twins]


def per_channel(x, scales, zeros, axis, dtype="qint8"):
    return (
        ls.quantize_per_channel(ours(x), ours(scales), ours(zeros), axis, getattr(ls, dtype)),
        torch.quantize_per_channel(x, scales, zeros, axis, getattr(torch, dtype)),
    )


@pytest.mark.parametrize("dtype", ZERO_POINTS)
def test_rounding(dtype, mode):
    zero = ZERO_POINTS[dtype]
    for scale in (0.0137, 0.5, 3e-7):
        assert_same(*per_tensor(awkward(scale), scale, zero, dtype))
    x, zeros = awkward(0.0137), torch.tensor([zero, 0, 7])
    scales = torch.tensor([0.0137, 0.0137 / 3, 1.0], dtype=torch.float64)
    assert_same(*per_channel(x, scales, zeros, 0, dtype))
    assert_same(*per_channel(x.t(), scales.float(), zeros.int(), 1, dtype))
    if dtype != "qint32":
        assert_same(*per_channel(x[::2], torch.tensor([0.0137, 0.0]), zeros[::2] + 0.25, 0, dtype))


@pytest.mark.parametrize("dtype", ZERO_POINTS)
def test_a_tie_goes_to_the_even_integer_with_the_zero_point_added(dtype, mode):
    """As in PyTorch 2.13. The present oracle rounds first."""
    halves, zero = torch.arange(-20, 20) + 0.5, ZERO_POINTS[dtype]
    ours, _ = per_tensor(halves * 0.5, 0.5, zero, dtype)
    assert ours.int_repr().tolist() == (halves + zero).round().tolist()


def test_minus_infinity_becomes_the_lowest_integer(mode):
    """The oracle's conversion overflows, and gives the highest."""
    assert per_tensor(torch.tensor([-math.inf, -1e30]))[0].int_repr().tolist() == [-128, -128]


def test_accessors():
    x, scales, zeros = torch.randn(2, 3), torch.tensor([0.1, 0.2, 0.3]), torch.tensor([1, 2, 3])
    q, c = per_tensor(x)[0], per_channel(x, scales, zeros, 1)[0]
    assert (q.q_scale(), ls.q_zero_point(q), q.element_size(), ours(x).is_quantized) == (0.1, 3, 1, False)
    assert (
        c.q_per_channel_scales().tolist() == scales.tolist() and c.q_per_channel_scales().dtype is ls.float64
    )
    assert (c.q_per_channel_zero_points().tolist(), c.q_per_channel_axis()) == ([1, 2, 3], 1)
    assert q.quantizer() == ls.Quantizer(ls.qint8, 0.1, 3) != c.quantizer()
    c.quantizer().scale.zero_()
    for tensor in (q, c):
        assert ls.equal(tensor.quantizer().quantize(ours(x)), tensor)
        for twin in (pickle.loads(pickle.dumps(tensor)), copy.deepcopy(tensor), tensor.to("cpu", copy=True)):
            assert twin.equal(tensor) and "quantization_scheme" in repr(twin)
    assert ls._make_per_tensor_quantized_tensor(q.int_repr(), 0.1, 3).equal(q)
    ls.sync(q, c)
    assert not q.is_lazy


def test_views():
    x = torch.randn(4, 3, 6)
    q, c = per_tensor(x), per_channel(x, torch.tensor([0.1, 0.02, 0.3]), torch.tensor([1, -2, 3]), 1)
    for view in (lambda t: t[1], lambda t: t[:, 1:], lambda t: t[:, 2], lambda t: t.unsqueeze(0)):
        assert_same(*map(view, q))
        assert_same(*map(view, c))
    values = c[0].dequantize()
    for view in (
        lambda t: ls.transpose(t, 0, 1),
        lambda t: t.permute(2, 0, 1)[..., ::2],
        lambda t: t.view(2, 2, 3, 6).mT,
        lambda t: t.split(2, 1)[1],
        lambda t: t[:, :0],
        lambda t: t[:1].expand(5, 3, 6),
    ):
        assert view(c[0]).dequantize().tolist() == view(values).tolist()
        assert view(q[0]).dequantize().tolist() == view(q[0].dequantize()).tolist()
        assert view(q[0]).stride() == view(values).stride()
    for scrambling in (lambda t: t.view(-1), lambda t: t.reshape(3, 4, 6), lambda t: t[:, [2, 0]]):
        with pytest.raises(RuntimeError):
            scrambling(c[0])


def test_writes_reach_the_base():
    pair = per_tensor(torch.randn(4, 3))
    for q in pair:
        q.view(-1)[2:7].fill_(0.72)
        q[0] = q[3].clone()
    assert_same(*pair)
    assert_same(*(q.as_strided((2, 2), (1, 4), 1) for q in pair))
    assert pair[0].t()[1].is_alias_of(pair[0]) and pair[0].t()[1]._base is pair[0]


def test_ragged():
    rows = [torch.randn(1, n, 2) for n in (3, 0, 1)]
    q = ls.quantize_per_tensor(ours(rows), 0.1, 3, ls.qint8)
    expected = [per_tensor(row[0])[1].dequantize().tolist() for row in rows]
    assert q.lengths().tolist() == [3, 0, 1] and q.values().shape == (4, 2) and q.values().is_quantized
    assert q.is_nested and q.dequantize().tolist() == expected and q[2].dequantize().tolist() == expected[2]


def test_dequantising_fuses_and_parameters_are_arguments():
    x = ours(torch.randn(5, 40))

    def launches(scale, use):
        q = ls.quantize_per_tensor(ours(torch.randn(30, 40)), scale, 2, ls.qint8)
        ls.sync(q)
        use(q.dequantize()).tolist()  # packs the weight
        before = ls.counters().launches
        result = use(q.dequantize()).numpy()
        count = ls.counters().launches - before
        np.testing.assert_allclose(result, use(ls.tensor(q.dequantize().numpy())).numpy(), atol=1e-4)
        return count

    for use in (lambda w: (w * 2).sum(1), lambda w: F.linear(x, w), lambda w: w @ x.t()):
        assert launches(0.1, use) == 1
        with no_compilation():
            launches(0.03, use)


def test_nothing_computes_on_the_integers():
    q, x = per_tensor(torch.randn(2, 2))[0], ls.ones(2, 2)
    uses = [q.sum, q.float, q.tolist, q.numpy, q.zero_, lambda: x + q, lambda: x @ q, lambda: x.copy_(q)]
    uses += [
        lambda: ls.cat([q, x]),
        lambda: q.view(ls.int8),
        lambda: x.to(ls.qint8),
        lambda: ls.zeros_like(q),
    ]
    for use in uses:
        with pytest.raises(NotImplementedError, match="dequantize"):
            use()


def test_bad_arguments():
    x, scales, zeros = ls.ones(2, 3), ls.ones(3), ls.zeros(3, dtype=ls.int64)
    for message, call in {
        "outside the range": lambda: ls.quantize_per_tensor(x, 1.0, 128, ls.qint8),
        "only float32": lambda: ls.quantize_per_tensor(x.double(), 1.0, 0, ls.qint8),
        "expected qint8": lambda: ls.quantize_per_tensor(x, 1.0, 0, ls.int8),
        "do not fit": lambda: ls.quantize_per_channel(x, scales, zeros, 0, ls.qint8),
        "out of range": lambda: ls.quantize_per_channel(x, scales, zeros, 2, ls.qint8),
        "-1 is outside": lambda: (
            ls.quantize_per_channel(x, scales, zeros - 1, 1, ls.quint8).int_repr().tolist()
        ),
        "not defined for": lambda: ls.quantize_per_channel(x, scales, zeros, 1, ls.qint8).q_scale(),
        "needs a quantized": x.int_repr,
    }.items():
        with pytest.raises(RuntimeError, match=message):
            call()
