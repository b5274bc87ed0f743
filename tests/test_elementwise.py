"""What the operator database leaves out of the elementwise ops: operators, edge values, overlap and rows."""

import math
import operator

import numpy as np
import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls

EDGES = [0.0, -0.0, 0.5, -1.0, 2.5, -7.0, 1e-8, 100.0, math.inf, -math.inf, math.nan]
OPERATORS = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
]


def pairs(values, dtype):
    return [x.contiguous() for x in torch.cartesian_prod(*[torch.tensor(values).to(dtype)] * 2).T]


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_take_numbers_on_either_side(name):
    apply, x = getattr(operator, name), torch.tensor([1, 2, 5])
    with ls.backend("reference"):
        assert_matches(apply(ours(x), 3), apply(x, 3))
        assert_matches(apply(3, ours(x)), apply(3, x))
        assert_matches(apply(ours(x), np.int64(3)), apply(x, 3))
        update = getattr(operator, f"i{name.rstrip('_')}", None)
        if update and name != "truediv":
            target = ours(x)
            assert update(target, 3) is target
            assert_matches(target, apply(x, 3))


def test_unknown_operands_are_left_to_python():
    x = ls.ones(2)
    assert operator.eq(x, None) is False
    for attempt in (lambda: x + "1", lambda: [] // x, lambda: ls.sin(1.0), lambda: ls.hypot(x, 1.0)):
        with pytest.raises(TypeError):
            attempt()


@pytest.mark.parametrize(
    "name", ["floor_divide", "remainder", "fmod", "xlogy", "logaddexp", "fmax", "fmin", "isclose"]
)
def test_zeros_infinities_and_nan(name):
    a, b = pairs(EDGES, torch.float32)
    actual = torch.tensor(getattr(ls, name)(ours(a), ours(b)).tolist())
    torch.testing.assert_close(actual, getattr(torch, name)(a, b), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8])
@pytest.mark.parametrize(
    "name", ["bitwise_left_shift", "bitwise_right_shift", "floor_divide", "remainder", "pow"]
)
def test_the_ends_of_the_integers(name, dtype):
    a, b = pairs([1, -1, 2, 3, 7, 8, 64, 127, -128], dtype)
    assert_matches(getattr(ls, name)(ours(a), ours(b)), getattr(torch, name)(a, b))


def test_integer_division_by_zero(mode):
    x = ls.tensor([1, 0], dtype=ls.uint8)
    for attempt in (lambda: x // 0, lambda: x % 256, lambda: x.fmod(x), lambda: 1 // x):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            attempt().tolist()


def test_overlap_with_the_target(mode):
    x = ls.tensor([1, 2, 3, 4])
    x += x
    x[:2] *= x[2:]
    assert x.tolist() == [12, 32, 6, 8]
    for attempt in (lambda: x[1:].add_(x[:-1]), lambda: ls.neg(x[1:], out=x[:-1])):
        with pytest.raises(RuntimeError, match="single memory location"):
            attempt()
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:1].expand(3).add_(1)


def chain(x, k):
    y = x.add(x, alpha=k).addcmul(x, x, value=k).clamp(-k, k).lerp(x, k / 10).round(decimals=int(k))
    return y.nan_to_num(k).masked_fill(x > k, k)


def test_numbers_are_arguments_of_one_kernel():
    x = torch.linspace(-3, 3, 7)
    mine = ours(x)
    assert_matches(chain(mine, 2.0), chain(x, 2.0))
    before = ls.counters().launches
    with no_compilation():
        assert_matches(chain(mine, 3.0), chain(x, 3.0))
    assert ls.counters().launches == before + 1


def test_ragged_rows(mode):
    rows = [torch.linspace(-3, 3, 2 * n).view(1, n, 2) for n in (3, 0, 1)]
    assert_matches(chain(ours(rows), 2.0), [chain(row, 2.0) for row in rows])
