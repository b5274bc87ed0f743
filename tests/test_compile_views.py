"""Views, writes and ragged rows under `ls.compile`."""

import math
import random

import numpy as np
import pytest
import torch
from test_view_programs import layout_of, new_view, new_write

import lissom as ls
import lissom.nn.functional as F

pytestmark = pytest.mark.filterwarnings("ignore::lissom.runtime.causes.RecompileWarning")


@pytest.mark.parametrize("seed", range(12))
def test_programs_of_compiled_views_and_writes(seed):
    rng, start = random.Random(seed), np.arange(48, dtype=np.int32).reshape(2, 4, 6)
    pairs = [(torch.tensor(start), ls.tensor(start))]
    with ls.backend("reference"):
        for _ in range(20):
            theirs, mine = rng.choice(pairs[-6:] + pairs)
            step = (new_view if rng.random() < 0.7 else new_write)(rng, theirs)
            compiled = ls.compile(step)
            try:
                expected = step(torch, theirs)
            except RuntimeError, IndexError:
                with pytest.raises((RuntimeError, IndexError)):
                    compiled(ls, mine)
                continue
            pairs.append((expected, compiled(ls, mine)))
            assert compiled.fallback is None
            assert layout_of(pairs[-1][1]) == layout_of(expected), (layout_of(theirs), step.__code__)
        for theirs, mine in pairs:
            assert (mine.tolist(), mine._version) == (theirs.tolist(), theirs._version)
            for other, twin in pairs:
                assert mine.is_alias_of(twin) == torch._C._is_alias_of(theirs, other)
                assert (mine._base is twin) == (theirs._base is other)


def _earlier_reader(x):
    y = 2 * x
    x[1:].zero_()
    return y, x


def _windows(x, starts, lengths):
    windows = ls.nested.narrow(x.requires_grad_(), 1, starts, lengths)
    windows.sum().backward()
    return windows, x.grad


def _through_padding(x, p):
    padded = x.requires_grad_().to_padded_tensor(0.0) + p.requires_grad_()
    total = (ls.nested.from_padded(padded, x.lengths()) * x).sum()
    total.backward()
    return total, x.grad, p.grad


def _attend(v):
    zeros = ls.zeros_like(v).unsqueeze(-1)
    return [F.scaled_dot_product_attention(zeros, zeros, v.unsqueeze(-1)).squeeze(-1)]


# A function, its arguments and its results. A tuple is a ragged tensor.
CASES = [
    (_earlier_reader, [[3, 4, 5]], [[6, 8, 10], [3, 0, 0]]),
    (_windows, [[[1.0, 2, 3], [4, 5, 6]], [0, 2], [3, 1]], [[[1, 2, 3], [6]], [[1, 1, 1], [0, 0, 1]]]),
    (_through_padding, [([1.0, 2], [3.0]), [10.0, 20]], [94, [[12, 24], [16]], [4, 2]]),
    (_attend, [([2.0, 4], [90.0])], [[[3, 3], [90]]]),
    (lambda a, b: [a - b], [([5, 7], [9]), ([1, 2], [3])], [[[4, 5], [6]]]),
    (
        lambda *xs: [ls.cat(xs, 0), ls.cat(xs, 1)],
        [([1], [2, 3]), ([4, 5], [6])],
        [[[1], [2, 3], [4, 5], [6]], [[1, 4, 5], [2, 3, 6]]],
    ),
    (lambda x: [x[:, :2], x[:, -1:]], [([1, 2, 3], [4], [])], [[[1, 2], [4], []], [[3], [4], []]]),
    (lambda x: [x.amax(1)], [([-3.0, -1], [-7.0], [])], [[-1, -7, -math.inf]]),
]


@pytest.mark.parametrize(("function", "arguments", "expected"), CASES)
def test_known_answers_are_replayed(function, arguments, expected):
    compiled = ls.compile(function)
    for _ in range(2):
        inputs = [(ls.nested.nested_tensor if isinstance(x, tuple) else ls.tensor)(x) for x in arguments]
        assert [result.tolist() for result in compiled(*inputs)] == expected
    assert (compiled.fallback, compiled.traces) == (None, 1)


def test_rows_that_differ_are_refused_after_rows_that_agreed():
    subtract, ragged = ls.compile(lambda a, b: a - b), ls.nested.nested_tensor
    subtract(ragged([[5, 7], [9]]), ragged([[1, 2], [3]]))
    for other in ([[1], [2, 3]], [[1], [2]]):
        with pytest.raises(RuntimeError, match="row 0"):
            subtract(ragged([[5, 7], [9]]), ragged(other))
