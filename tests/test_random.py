"""The random functions' distributions, and what their results may depend on. Seeds are fixed."""

import itertools
import math

import numpy as np
import pytest
import torch
from oracle import no_compilation

import lissom as ls

COUNT = 100_000


def assert_follows(sample, cdf):
    """The Kolmogorov-Smirnov test, at a level of about 1e-3."""
    values = torch.tensor(sample.flatten().tolist(), dtype=torch.float64).sort().values
    steps = torch.arange(len(values)) / len(values)
    assert (cdf(values) - steps).abs().max() < 2 / math.sqrt(len(values))


def assert_frequencies(sample, chances):
    """Pearson's test, allowing five standard deviations."""
    expected = np.array(chances) * sample.numel()
    counts = np.bincount(sample.flatten().tolist(), minlength=len(chances))
    possible = expected > 0
    assert not counts[~possible].any()
    freedom = possible.sum() - 1
    assert ((counts - expected)[possible] ** 2 / expected[possible]).sum() < freedom + 5 * math.sqrt(
        2 * freedom
    )


@pytest.mark.parametrize("dtype", [ls.float32, ls.float64])
def test_uniform_and_normal(dtype):
    assert_follows(ls.rand(COUNT, dtype=dtype), lambda x: x)
    assert_follows(ls.randn(COUNT, dtype=dtype), torch.special.ndtr)
    x = ls.empty(COUNT, dtype=dtype)
    assert_follows(x.uniform_(-2, 6), lambda x: (x + 2) / 8)
    assert_follows(x.normal_(3, 0.5), lambda x: torch.special.ndtr((x - 3) * 2))


def test_normal_takes_tensors_or_a_size():
    mean, std = ls.arange(100.0), ls.linspace(1, 9, 500).unsqueeze(1)
    assert_follows((ls.normal(mean, std) - mean) / std, torch.special.ndtr)
    assert_follows(ls.normal(1, 2, (COUNT,)), lambda x: torch.special.ndtr((x - 1) / 2))
    with pytest.raises(RuntimeError, match="std >= 0"):
        ls.normal(0.0, -std).tolist()


def test_complex_normal_has_unit_variance():
    assert_follows(ls.randn(COUNT, dtype=ls.complex64).abs(), lambda r: 1 - (-r * r).exp())


@pytest.mark.parametrize("dtype", [ls.float16, ls.bfloat16])
def test_rounding_never_reaches_the_upper_bound(dtype):
    assert ls.rand(COUNT, dtype=dtype).max().item() < 1
    assert ls.empty(COUNT, dtype=dtype).uniform_(100, 101).max().item() < 101


def test_neighbours_and_successive_calls_are_uncorrelated():
    a, b = ls.randn(COUNT), ls.randn(COUNT)
    for x, y in ((a, b), (a[1:], a[:-1]), (a[16:], a[:-16])):
        assert abs((x * y).mean().item()) < 4 / math.sqrt(COUNT)


def test_randint():
    assert_frequencies(ls.randint(-3, 4, (COUNT,)) + 3, [1 / 7] * 7)
    assert_frequencies(ls.randint_like(ls.empty(COUNT, dtype=ls.uint8), 256), [1 / 256] * 256)
    assert ls.randint(low=5, high=6, size=(2,)).tolist() == [5, 5]
    with pytest.raises(RuntimeError, match="out of bounds"):
        ls.randint(300, (2,), dtype=ls.uint8)


def test_randperm_gives_every_order_alike():
    assert sorted(ls.randperm(1000, dtype=ls.int16).tolist()) == list(range(1000))
    assert ls.randperm(0).tolist() == []
    orders = list(itertools.permutations(range(3)))
    drawn = [orders.index(tuple(ls.randperm(3).tolist())) for _ in range(1200)]
    assert_frequencies(ls.tensor(drawn), [1 / 6] * 6)


def test_bernoulli():
    drawn = ls.bernoulli(ls.tensor([0, 0.2, 1]).expand(COUNT, 3)).long()
    for column, chance in enumerate([0, 0.2, 1]):
        assert abs(drawn[:, column].sum().item() / COUNT - chance) <= 4 * math.sqrt(
            chance * (1 - chance) / COUNT
        )
    assert_frequencies(ls.empty(COUNT, dtype=ls.int64).bernoulli_(0.3), [0.7, 0.3])
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        ls.bernoulli(ls.tensor([0.5, 1.5])).tolist()


def test_multinomial():
    weights = ls.tensor([0.0, 1, 0, 3, 6, 0])
    assert_frequencies(ls.multinomial(weights, COUNT, replacement=True), [0, 0.1, 0, 0.3, 0.6, 0])
    pairs = ls.multinomial(ls.tensor([1.0, 3, 6]).expand(20_000, 3), 2)
    p = [0.1, 0.3, 0.6]
    chances = [0 if i == j else p[i] * p[j] / (1 - p[i]) for i in range(3) for j in range(3)]
    assert_frequencies(pairs[:, 0] * 3 + pairs[:, 1], chances)


@pytest.mark.parametrize("weights", [[0.0, 0.0], [2.0, -1.0], [1.0, math.nan], [1.0, math.inf]])
def test_multinomial_refuses_bad_weights(weights):
    for replacement in (False, True):
        with pytest.raises(RuntimeError, match="weights must be"):
            ls.multinomial(ls.tensor(weights), 1, replacement).tolist()


def test_a_generator_repeats_from_its_state_and_leaves_the_default_alone():
    generator, default = ls.Generator().manual_seed(7), ls.get_rng_state().tolist()
    ls.rand(3, generator=generator)
    state = generator.get_state()
    first = ls.randn(5, generator=generator).tolist()
    assert ls.randn(5, generator=generator).tolist() != first
    assert ls.randn(5, generator=ls.Generator().set_state(state)).tolist() == first
    assert ls.get_rng_state().tolist() == default


def test_results_depend_on_neither_fusion_nor_threads(mode):
    def draw():
        return ls.rand(300, 400, generator=ls.Generator().manual_seed(3))

    threads = ls.get_num_threads()
    with ls.backend("reference"):
        expected = draw().numpy().copy()
    try:
        for count in (1, 3):
            ls.set_num_threads(count)
            assert np.array_equal(draw().numpy(), expected)
            assert np.array_equal((draw().T[::2] * 2).numpy(), expected.T[::2] * 2)
    finally:
        ls.set_num_threads(threads)


def test_new_seeds_and_sizes_compile_nothing():
    ls.sync(ls.randn(5))
    with no_compilation():
        ls.manual_seed(99)
        ls.sync(ls.randn(77))


def test_like_forms_keep_strides_and_raggedness():
    assert ls.rand_like(ls.empty(3, 4).T).stride() == (1, 4)
    assert ls.zeros_like(ls.empty(3, 4).T, memory_format=ls.contiguous_format).stride() == (3, 1)
    rows = ls.randn_like(ls.nested.nested_tensor([[1.0, 2.0], [], [3.0]])).tolist()
    assert list(map(len, rows)) == [2, 0, 1]
