"""The size algebra against Python's ints, and programs that serve every size."""

import operator
import random

import numpy as np
import pytest
from oracle import no_compilation

import lissom as ls
import lissom.nn.functional as F
from lissom.shapes import algebra
from lissom.shapes.algebra import Substitution, Symbol

STEPS = [
    (operator.add,) * 2,
    (operator.sub,) * 2,
    (operator.mul,) * 2,
    (algebra.minimum, min),
    (algebra.maximum, max),
]
DIVISIONS = [(operator.floordiv,) * 2, (operator.mod,) * 2]


@pytest.mark.parametrize("seed", range(20))
def test_algebra_agrees_with_ints(seed):
    rng = random.Random(seed)
    for _ in range(40):
        n = Symbol("n")
        i, j = Symbol("i", n.poly), Symbol("j", 8)
        values = {n: (size := rng.randint(1, 12)), i: rng.randrange(size), j: rng.randrange(8)}
        pool = [(symbol.poly, value) for symbol, value in values.items()]
        pool += [(number, number) for number in (0, 1, -3, 8, 16)]
        for _ in range(7):
            (a, x), (b, y) = rng.choice(pool), rng.choice(pool)
            symbolic, plain = rng.choice(STEPS + DIVISIONS * bool(y))
            result, wanted = symbolic(a, b), plain(x, y)
            assert (
                Substitution(values)(result)
                == wanted
                == eval(repr(result), {s.name: v for s, v in values.items()})
            )
            assert algebra.bounds(result)[0] <= wanted <= algebra.bounds(result)[1]
            assert wanted >= 0 or not algebra.never_negative(result)
            pool.append((result, wanted))


def test_a_split_index_recombines():
    n = Symbol("n").poly
    i, j = Symbol("i").poly, Symbol("j", n).poly
    assert ((i * n + j) // n, (i * n + j) % n, i // n * n + i % n) == (i, j, i)


def test_sizes_of_zero_and_one_are_not_special():
    def total(n):
        return (ls.ones(n, 4) @ ls.ones(4, 3)).sum().item()

    assert total(1) == 12
    with no_compilation():
        assert [total(n) for n in (2, 0, 4, 7)] == [24, 0, 48, 84]


def test_scalars_and_slice_bounds_are_arguments():
    x = ls.tensor(np.arange(20.0))

    def run(scale, start, stop):
        return (x[start:stop] * scale).sum().item()

    run(0.5, 1, 2)
    with no_compilation():
        for scale, start, stop in [(0.0, 0, 20), (1.0, 3, 3), (-2.5, 7, 8), (3.0, 0, 9)]:
            assert run(scale, start, stop) == scale * sum(range(start, stop))


def test_sizes_that_happen_to_agree_are_not_tied():
    def run(a, b):
        return (ls.tensor(np.ones((a, 5))).sum(0) + ls.tensor(np.ones((b, 5))).sum(0)).tolist()

    run(5, 5)
    with no_compilation():
        assert run(2, 9) == [11] * 5


def test_a_feature_size_that_changes_costs_one_more_compilation():
    def run(width):
        return ls.tensor(np.ones((3, width))).softmax(-1).amax(0).tolist()

    run(4), run(8)
    with no_compilation():
        assert [run(width) for width in (1, 2, 16)] == [[1 / width] * width for width in (1, 2, 16)]


def test_a_thousand_batches_compile_nothing_after_the_third():
    rng = random.Random(0)
    table, w, linear = ls.randn(50, 24), ls.randn(24), ls.nn.Linear(24, 24)

    def run():
        rows = [
            [rng.randrange(50) for _ in range(rng.choice([0, 1, 3, 40]))]
            for _ in range(rng.choice([0, 1, 2, 9]))
        ]
        ids = ls.nested.nested_tensor(rows, dtype=ls.int64)
        x = F.embedding(ids, table) + F.embedding(ls.nested.arange(ids.lengths()), table)
        q = linear(x).view(len(rows), -1, 3, 8).transpose(1, 2)
        x = F.scaled_dot_product_attention(q, q, q).transpose(1, 2).reshape(len(rows), -1, 24) * rng.random()
        pooled = ((F.layer_norm(x, (24,)) * w).sum(-1, keepdim=True).softmax(1) * x).sum(1)
        assert pooled.numpy().shape == (len(rows), 24)

    run(), run(), run()
    with no_compilation():
        for _ in range(1000):
            run()


def test_programs_do_not_depend_on_the_number_of_lazy_rows():
    def run(lengths):
        return ls.nested.nested_tensor([ls.ones(n, 6) * 2 for n in lengths]).sum((1, 2)).tolist()

    run([3, 1])
    with no_compilation():
        assert run([0, 1, 5, 6]) == [0, 12, 60, 72]


@pytest.mark.parametrize("shape", [(-1,), (1 << 62, 4), (0, 1 << 70), (1,) * 65])
def test_impossible_shapes_are_refused(shape):
    with pytest.raises(RuntimeError):
        ls.zeros(shape)
