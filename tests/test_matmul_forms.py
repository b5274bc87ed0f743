"""Matmul in every form that its tile program takes. `python test_matmul_forms.py N` tries N random ones."""

import sys

import numpy as np
import pytest

import lissom as ls

pytestmark = pytest.mark.filterwarnings("ignore:this line has compiled")

FORMS = {
    "plain": lambda x: ls.tensor(x),
    "transposed": lambda x: ls.tensor(x.swapaxes(-1, -2).copy()).mT,
    "computed": lambda x: ls.tensor(x) * 1,
    "sliced": lambda x: ls.tensor(np.repeat(x, 2, -1))[..., ::2],
    "dequantised": lambda x: (ls.tensor((x + 9).astype(np.uint8)).to(ls.tensor(x).dtype) - 9) * 1,
}


def check(shape, left, right, dtype=np.float32, batch=()):
    (rows, inner, columns), rng = shape, np.random.default_rng(shape)
    a, b = (rng.integers(-3, 4, size).astype(dtype) for size in ((*batch, rows, inner), (inner, columns)))
    actual = (FORMS[left](a) @ FORMS[right](b) + 1).numpy()
    expected = (a.astype(np.float64) @ b.astype(np.float64) + 1).astype(np.int64).astype(dtype)
    np.testing.assert_array_equal(actual, expected, str((shape, left, right, dtype, batch)))


def test_weight_gradients_of_any_length():
    for inner in (5000, 0, 1, 255, 513, 9001):
        check((70, inner, 33), "transposed", "plain")
    check((401, 700, 590), "transposed", "plain")


def test_few_and_many_rows_against_a_deep_weight():
    for rows in (1, 2, 3, 4, 7, 24, 25, 97, 0):
        check((rows, 1301, 70), "plain", "transposed")
        check((rows, 1301, 70), "dequantised", "computed")


def test_a_weight_gradient_makes_no_packed_copy_of_its_batch():
    x, g = ls.tensor(np.ones((300, 40), np.float32)), ls.tensor(np.ones((300, 24), np.float32))
    before = ls.counters().programs
    assert (g.t() @ x).tolist() == [[300] * 40] * 24 and ls.counters().programs == before + 1


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        rng = np.random.default_rng([seed, *map(int, sys.argv[2:])])
        options = (
            *rng.choice(list(FORMS), 2),
            rng.choice([np.float32, np.float64, np.float16, np.int8, np.int16]),
        )
        batch = [(), (), (3,)][rng.integers(3)]
        for _ in range(4):
            check(
                tuple(int(rng.integers(rng.choice([3, 20, most]))) for most in (420, 2600, 420)),
                *options,
                batch,
            )
