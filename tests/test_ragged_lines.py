"""Sorts and scans along rows of every length at which their kernels change course."""

import numpy as np
import pytest

import lissom as ls

_rng = np.random.default_rng(0)
LENGTHS = {
    "tiny": _rng.poisson(2, 1500),
    "tiny with a few longer": np.where(
        _rng.random(900) < 0.02, _rng.integers(0, 700, 900), _rng.poisson(1, 900)
    ),
    "every edge": np.array(
        [0, 1, 8, 9, 16, 17, 32, 40, 41, 320, 321, 0, 528, 640, 641, 1024, 1025, 3000, 0, 0]
    ),
    "long": np.array([3, 16400, 16401, 0, 70000, 5]),
    "empty": np.zeros(3, int),
    "none": np.zeros(0, int),
}


def batches(*width, kind=np.float32):
    """Each batch's values with few ties, then with many and with extremes."""
    for lengths in LENGTHS.values():
        offsets = np.concatenate([[0], lengths.cumsum()])
        values = (_rng.normal(size=(offsets[-1], *width)) * 1000).astype(kind)
        extremes = (
            [np.nan, np.inf, -np.inf, -0.0]
            if kind == np.float32
            else [np.iinfo(kind).max, np.iinfo(kind).min]
        )
        for part in (values, _rng.choice(np.array([0, 1, 2, *extremes], kind), values.shape)):
            yield (
                ls.nested.nested_tensor_from_jagged(ls.tensor(part), offsets),
                np.split(part, offsets[1:])[:-1],
            )


def assert_rows(actual, rows):
    expected = np.concatenate(rows) if rows else []
    np.testing.assert_array_equal(
        (actual.values() if actual.is_nested else actual).numpy().ravel(), np.ravel(expected)
    )


@pytest.mark.parametrize(("width", "kind"), [((), np.float32), ((), np.int64), ((3,), np.float32)])
def test_sort_is_stable_at_every_length(width, kind):
    for x, rows in batches(*width, kind=kind):
        assert_rows(x.argsort(1), [np.argsort(row, 0, kind="stable") for row in rows])


@pytest.mark.parametrize("width", [(), (3,)])
def test_topk_takes_the_first_of_equals(width):
    for x, rows in batches(*width):
        orders = [np.argsort(row, 0, kind="stable") for row in rows]
        for k in (0, 1, 5, 40, 200, 40000):
            assert_rows(x.topk(k, 1, largest=False).indices, [order[:k] for order in orders])


@pytest.mark.parametrize("width", [(), (3,)])
def test_median_selects_a_rank_that_differs_by_row(width):
    for x, rows in batches(*width, kind=np.int32):
        orders = [np.argsort(row, 0, kind="stable") for row in rows]
        expected = [
            order[(len(order) - 1) // 2][None] if len(order) else np.full((1, *width), -1) for order in orders
        ]
        assert_rows(x.median(1).indices, expected)


@pytest.mark.parametrize("shape", [(2, 40000), (17000, 35), (100, 40)])
def test_dense_lines_are_cut_where_they_are_few(shape):
    values, dim = _rng.normal(size=shape).astype(np.float32), int(np.argmax(shape))
    order = np.argsort(values, dim, kind="stable")
    np.testing.assert_array_equal(ls.tensor(values).argsort(dim).numpy(), order)
    np.testing.assert_array_equal(
        ls.tensor(values).topk(7, dim, False).indices.numpy(), order.take(range(7), dim)
    )


@pytest.mark.parametrize("width", [(), (3,)])
def test_scans_forget_the_row_before(width):
    for x, rows in batches(*width, kind=np.int32):
        assert_rows(x.cumsum(1), [row.cumsum(0) for row in rows])
    for x, rows in batches(*width):
        assert_rows(x.flip(1).cummax(1).values, [np.maximum.accumulate(row[::-1]) for row in rows])
        with np.errstate(invalid="ignore"):
            for ours, ufunc in ((x.cumsum(1), np.add), (x.logcumsumexp(1), np.logaddexp)):
                expected = np.concatenate(
                    [np.zeros((0, *width)), *(ufunc.accumulate(row.astype(float)) for row in rows)]
                )
                np.testing.assert_allclose(ours.values().numpy(), expected, 1e-6, 1e-6)
