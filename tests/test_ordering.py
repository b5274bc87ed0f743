"""Scans, sorts and searches at the lengths where their kernels change method, and on ragged rows."""

import math

import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls


def noise(*shape, dtype=torch.float32, scale=20):
    """Values with many ties."""
    generator = torch.Generator().manual_seed(sum(shape))
    return (torch.randn(shape, generator=generator) * scale).mul(4).round().div(4).to(dtype)


def assert_all_match(actual, expected):
    for a, b in zip(*(x if isinstance(x, tuple) else (x,) for x in (actual, expected)), strict=True):
        assert_matches(a, b)


@pytest.mark.parametrize(
    ("shapes", "dim"),
    [
        ([(0,), (1,), (1039,), (1040,), (70_001,)], 0),
        ([(3, 7), (3, 20_000), (15, 1100), (35, 1100), (0, 5)], 1),
        ([(7, 3), (20_000, 3), (1100, 600)], 0),
    ],
)
@pytest.mark.parametrize("name", ["cumsum", "cummax", "logcumsumexp"])
def test_scans_whole_and_in_pieces(name, shapes, dim):
    for shape in shapes:
        x = noise(*shape)
        assert_all_match(getattr(ours(x), name)(dim), getattr(x, name)(dim))


def test_a_long_float32_cumsum_does_not_drift():
    assert ls.full((3_000_000,), 0.1).cumsum(0)[-1].item() == pytest.approx(300_000, rel=1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64, torch.uint8])
def test_sort_is_stable_by_either_method(dtype):
    for length in (0, 1, 192, 193, 5000):
        x = noise(3, length, dtype=dtype)
        if length > 100 and dtype.is_floating_point:
            x[0, 10:17] = torch.tensor([math.nan, 0.0, -0.0, -math.nan, math.inf, -math.inf, 0.0])
        if length > 100 and dtype is torch.int64:
            x[0, :2] = torch.tensor([2**63 - 1, -(2**63)])
        assert_all_match(ours(x).sort(descending=True), x.sort(descending=True, stable=True))


def test_picking_by_rank_agrees_with_sorting():
    lines = [noise(5000), noise(5000).exp(), torch.ones(5000), torch.arange(5000.0), noise(5000, scale=0.1)]
    x = torch.stack(lines)
    values, indices = x.sort(stable=True)
    for k in (1, 7, 1000, 2500, 5000):
        assert_all_match(ours(x).topk(k, largest=False), (values[:, :k], indices[:, :k]))
        assert_all_match(ours(x).kthvalue(k), (values[:, k - 1], indices[:, k - 1]))
    x[0, 9] = math.nan
    assert_all_match(ours(x).median(1), x.median(1))
    assert_matches(ours(x[2:]).quantile(0.3, 1), x[2:].quantile(0.3, 1))


def test_changing_lengths_and_ranks_compile_nothing():
    def work(n, k):
        x = ls.tensor(noise(n).numpy())
        return (x.cumsum(0).sort().values.topk(k).values.sum() + ls.searchsorted(x, x).sum()).item()

    work(10, 3)
    with no_compilation():
        for n, k in ((1, 1), (0, 0), (150, 150), (20_000, 5)):
            work(n, k)


ROWS = [noise(1, length, 3) for length in (5, 1, 300, 2)]
ALONG = {
    "cumsum": lambda x, dim: x.cumsum(dim),
    "cummin": lambda x, dim: x.cummin(dim),
    "sort": lambda x, dim: x.sort(dim=dim, stable=True),
    "topk": lambda x, dim: x.topk(2 if getattr(x, "is_nested", 0) else min(2, x.shape[dim]), dim).values,
    "diff": lambda x, dim: x.diff(dim=dim),
    "median": lambda x, dim: x.median(dim),
    "quantile": lambda x, dim: x.quantile(0.4, dim),
    "max": lambda x, dim: x.max(dim),
    "nanmean": lambda x, dim: x.nanmean(dim),
}


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("name", ALONG)
def test_ragged_rows_get_what_dense_ones_would(name, dim, mode):
    actual, rows = ALONG[name](ours(ROWS), dim), [ALONG[name](row, dim) for row in ROWS]
    if not isinstance(actual, tuple):
        actual, rows = (actual,), [(row,) for row in rows]
    for part, expected in zip(actual, zip(*rows, strict=True), strict=True):
        assert_matches(part, list(expected) if part.is_nested else torch.cat(expected))


@pytest.mark.parametrize("dim", [1, 2])
def test_two_ragged_dimensions(dim, mode):
    rows = [noise(1, *shape) for shape in ((2, 3), (0, 2), (5, 4))]
    assert_matches(ours(rows).cumsum(dim), [row.cumsum(dim) for row in rows])
    assert_matches(ours(rows).sort(dim).values, [row.sort(dim).values for row in rows])


def test_short_and_empty_rows(mode):
    x = ls.nested.nested_tensor([[3.0, 1.0, 2.0], [], [7.0]])
    assert x.topk(2).values.tolist() == [[3, 2], [], [7]]
    values, indices = x.median(1)
    assert indices.tolist() == [2, -1, 0]
    assert values.isnan().tolist() == [False, True, False]
    assert x.median().item() == 2
    with pytest.raises(RuntimeError, match="k out of range"):
        x.kthvalue(1)
    with pytest.raises(RuntimeError, match="cannot run along the batch"):
        x.cumsum(0)


def test_searching_ragged_rows(mode):
    lines = ls.nested.nested_tensor([[1, 3, 5], [], [4]])
    values = ls.nested.nested_tensor([[0, 3], [9], [4, 5, 2]])
    assert ls.searchsorted(lines, values, right=True).tolist() == [[0, 2], [0], [1, 1, 0]]
    assert ls.searchsorted(lines, ls.tensor([[4], [4], [4]])).tolist() == [[2], [0], [0]]
    assert ls.bucketize(values, ls.tensor([2, 4, 8])).tolist() == [[0, 1], [3], [1, 2, 0]]
    assert ls.isin(values, lines).tolist() == [[False, True], [False], [True, False, False]]
    assert ls.isin(values, lines.values()).tolist() == [[False, True], [False], [True, True, False]]


def test_bad_values_are_errors_on_reading(mode):
    x = ls.tensor([1.0, 2.0, 3.0])
    with pytest.raises(RuntimeError, match="sorter index out of range: 1000000"):
        ls.searchsorted(x, x, sorter=ls.tensor([0, 1, 10**6])).tolist()
    with pytest.raises(RuntimeError, match=r"range \[0, 1\]"):
        x.quantile(ls.tensor([0.5, 1e30, math.nan])).tolist()


def test_unique_elements_and_slices(mode):
    x = noise(40, 5, dtype=torch.int64, scale=0.7)
    for name in ("unique", "unique_consecutive"):
        for dim in (None, 0):
            options = {"return_inverse": True, "return_counts": True, "dim": dim}
            assert_all_match(getattr(ls, name)(ours(x), **options), getattr(torch, name)(x, **options))


def test_filtering_then_reducing_runs_nothing_until_it_is_read():
    x = ours(noise(100))
    before = ls.counters().launches
    results = [x.unique().sum(), x[x > 0].max(), x[x > 0].sort().values.cumsum(0)]
    assert ls.counters().launches == before
    assert results[1].item() == noise(100).max()


def test_both_extremes_come_from_one_pass():
    x = noise(100_000)
    span = ls.sub(*reversed(ours(x).aminmax()))
    before = ls.counters().launches
    assert span.item() == x.max() - x.min()
    assert ls.counters().launches - before == 2  # the pieces, and then their results
