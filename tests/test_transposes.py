"""Statements that read along one axis and write along another, at every remainder of a vector."""

import numpy as np
import pytest

import lissom as ls


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "float16", "bool"])
def test_transposed_copies_at_every_size(dtype):
    rng = np.random.default_rng(0)
    for rows, columns in [(3, 5), (4, 4), (7, 9), (8, 16), (17, 6), (33, 67), (130, 70), (2, 2)]:
        x = rng.integers(0, 3, (2, rows, columns)).astype(dtype)
        assert np.array_equal(ls.tensor(x).transpose(1, 2).contiguous().numpy(), x.transpose(0, 2, 1))


def test_transposed_reads_beside_straight_and_indexed_ones():
    rng = np.random.default_rng(1)
    a, b, index = rng.random((37, 21), "f"), rng.random((21, 13), "f"), rng.integers(37, size=13)
    result = ls.tensor(b) + ls.tensor(a)[ls.tensor(index)].T * ls.tensor(a[:13]).T
    assert np.allclose(result.numpy(), b + a[index].T * a[:13].T)
