"""The accuracy and special cases of the elementary and special functions."""

import mpmath
import numpy as np
import pytest
import torch

import lissom as ls

# The greatest error allowed, in ulps. Exact values come from PyTorch in float64 or from mpmath.
TOLERANCE = {np.float32: 3.5, np.float64: 4.0}
EXACT = {
    "exp": mpmath.exp,
    "exp2": lambda x: mpmath.power(2, x),
    "expm1": mpmath.expm1,
    "log": mpmath.log,
    "log2": lambda x: mpmath.log(x, 2),
    "log10": mpmath.log10,
    "log1p": mpmath.log1p,
    "pow": mpmath.power,
    "hypot": mpmath.hypot,
    "sin": mpmath.sin,
    "cos": mpmath.cos,
    "tan": mpmath.tan,
    "asin": mpmath.asin,
    "acos": mpmath.acos,
    "atan": mpmath.atan,
    "atan2": mpmath.atan2,
    "sinh": mpmath.sinh,
    "cosh": mpmath.cosh,
    "tanh": mpmath.tanh,
    "asinh": mpmath.asinh,
    "acosh": mpmath.acosh,
    "atanh": mpmath.atanh,
    "erf": mpmath.erf,
    "erfc": mpmath.erfc,
    "erfinv": mpmath.erfinv,
    "lgamma": lambda x: mpmath.loggamma(x).real,
}
BINARY = ("pow", "hypot", "atan2")

every_function = pytest.mark.parametrize("name", EXACT)
both_dtypes = pytest.mark.parametrize("dtype", TOLERANCE)


def ours(name, *operands):
    return getattr(ls, name)(*map(ls.tensor, operands)).numpy()


def torch_in_float64(name, *operands):
    return getattr(torch, name)(*[torch.tensor(x, dtype=torch.float64) for x in operands]).numpy()


def exact_values(name, *operands):
    """PyTorch's results, refined by mpmath where they are finite, non-zero and meant for float64."""
    values = torch_in_float64(name, *operands)
    if name == "log1p":  # PyTorch rounds the smallest subnormals to +0
        values = np.where(values == 0, operands[0], values)
    if operands[0].dtype == np.float64:
        ordinary = np.isfinite([values, *operands]).all(0) & np.all([values, *operands], 0)
        with mpmath.workprec(100):
            for i in np.flatnonzero(ordinary & ~np.isin(values, (-1, 1, 2))):
                values[i] = EXACT[name](*[mpmath.mpf(x[i]) for x in operands])
    return values


def assert_accurate(name, *operands):
    dtype = operands[0].dtype.type
    got, exact = ours(name, *operands), exact_values(name, *operands)
    with np.errstate(over="ignore"):
        nearest = exact.astype(dtype)
    assert got.dtype == dtype
    finite, zero = np.isfinite(nearest), nearest == 0
    np.testing.assert_array_equal(got[~finite], nearest[~finite])
    np.testing.assert_array_equal(np.signbit(got[zero]), np.signbit(nearest[zero]))

    size = np.minimum(abs(nearest), np.finfo(dtype).max * dtype(0.75))
    if name == "lgamma":  # the reflection formula cancels, so near the negative zeros the error is absolute
        size = np.where(operands[0] <= -0.5, np.maximum(size, 8), size)
    ulps = abs(got[finite] - exact[finite]) / np.spacing(size[finite])
    worst = ulps.argmax()
    assert ulps[worst] <= TOLERANCE[dtype], f"{name}{tuple(x[finite][worst] for x in operands)}"


def spread(rng, dtype):
    """Points from every range that needs its own care."""
    info, count = np.finfo(dtype), 5000 if dtype is np.float32 else 40

    def signed_power(low, high):
        return rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count)

    ranges = [
        *[rng.uniform(-limit, limit, count) for limit in (1, 7, 30, 1.06 * np.log(info.max))],
        signed_power(info.minexp, info.maxexp - 0.01),
        signed_power(info.minexp - info.nmant, info.minexp),
        signed_power(-30, 45),
        rng.choice([-1, 1, 2], count) + signed_power(-info.nmant, 0),
        signed_power(0, 42).round() * (np.pi / 2),
    ]
    return rng.permutation(np.concatenate(ranges)).astype(dtype)


@both_dtypes
@every_function
def test_accuracy(name, dtype):
    rng = np.random.default_rng(0)
    assert_accurate(name, *[spread(rng, dtype) for _ in range(1 + (name in BINARY))])


@both_dtypes
@every_function
def test_special_values(name, dtype):
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 2.5, 3, 1e-8, 1e30, 2.0**info.nmant + 1, np.inf, np.nan]
    sizes = np.array([*sizes, info.smallest_subnormal, info.smallest_normal, info.max], dtype)
    values = np.concatenate([sizes, -sizes])
    assert_accurate(name, *[grid.ravel() for grid in np.meshgrid(*[values] * (1 + (name in BINARY)))])


@both_dtypes
def test_pow_is_accurate_up_to_overflow_and_underflow(dtype):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.5, 2, 300).astype(dtype)
    y = rng.uniform(-1.1, 1.02, 300) * np.log(np.finfo(dtype).max) / np.log(x)
    assert_accurate("pow", x, y.astype(dtype))


@both_dtypes
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_huge_angles_closest_to_a_right_angle(name, dtype):
    closest = 16367173 * 2.0**72 if dtype is np.float32 else 6381956970095103 * 2.0**797
    assert_accurate(name, np.array([closest, -closest, 1], dtype))


@both_dtypes
def test_exact_results_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(dtype(1), exponents)
    np.testing.assert_array_equal(ours("exp2", exponents.astype(dtype)), powers)
    np.testing.assert_array_equal(ours("log2", powers), exponents)
    np.testing.assert_array_equal(ours("log10", (10 ** np.arange(11)).astype(dtype)), np.arange(11))
    x, y = (grid.ravel() for grid in np.meshgrid(np.arange(-25, 26), np.arange(6)))
    np.testing.assert_array_equal(ours("pow", x.astype(dtype), y.astype(dtype)), x**y)
    for name in ("exp", "cos", "cosh", "erfc"):
        assert ours(name, np.zeros(1, dtype)) == 1
    for name in ("tanh", "erf"):
        np.testing.assert_array_equal(ours(name, np.array([-np.inf, -20, 20, np.inf], dtype)), [-1, -1, 1, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fmod_is_exact(dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(20_000) * 10.0 ** rng.integers(-6, 7, 20_000) for _ in range(2))
    a[:5], b[:5] = [1, np.inf, -0.0, 3, 0.3], [0, 1, 2, np.inf, 0.1]
    a, b = a.astype(dtype), b.astype(dtype)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(ls.fmod(ls.tensor(a), ls.tensor(b)).numpy(), np.fmod(a, b))


@pytest.mark.parametrize("dtype", [ls.float32, ls.float64])
def test_a_long_chain_shares_one_copy_of_a_function_and_gives_the_same_bits(dtype):
    def chain(x):
        for _ in range(20):
            x = ls.atan2((x * 1e9).cos(), x)  # such angles take the rare branch
        return x.tolist()

    start = ls.rand(37, dtype=dtype)
    with ls.eager():
        expected = chain(start), chain(start[0])

    assert (chain(start), chain(start[0])) == expected
