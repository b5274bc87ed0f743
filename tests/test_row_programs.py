"""Random chains of views of ragged and nested tensors, read, written and differentiated, against lists.

Each chain runs on several batches, so a program that was built for one must be right for the others too.
`python tests/test_row_programs.py 500 reference` runs more.
"""

import itertools
import random
import sys

import pytest

import lissom as ls


def at(rows, dim, change):
    return change(rows) if dim == 0 else [at(row, dim - 1, change) for row in rows]


def flat(rows):
    return [number for row in rows for number in flat(row)] if isinstance(rows, list) else [rows]


def draw_step(rng, rank):
    """Its dimension, the change of rank, and what it does to a tensor and to a list."""
    dim = rng.randrange(rank)
    lead, index = (slice(None),) * dim, rng.choice([0, -1, 1])
    part = slice(*(rng.choice([None, -2, -1, 0, 1, 2]) for _ in range(2)), rng.choice([None, None, 2]))
    steps = [
        (dim, 0, lambda x: x[(*lead, part)], lambda row: row[part]),
        (dim, 0, lambda x: x[(*lead, slice(index, None))], lambda row: row[index:]),
        (dim, 0, lambda x: x.tensor_split(2, dim)[0], lambda row: row[: (len(row) + 1) // 2]),
        (dim, 0, lambda x: ls.cat([x, x[(*lead, part)]], dim), lambda row: row + row[part]),
        (dim, 0, lambda x: x[(*lead, [index, 0])], lambda row: [row[index], row[0]]),
        (dim, 0, lambda x: x.flip(dim), lambda row: row[::-1]),
    ]
    if rank > 1:
        steps.append((dim, -1, lambda x: x.select(dim, index), lambda row: row[index]))
    if dim < rank - 1:
        steps.append((dim, -1, lambda x: x.flatten(dim, dim + 1), lambda row: [*itertools.chain(*row)]))
    return rng.choice(steps)


def draw_rows(rng, depth, lengths, numbers):
    count = rng.choice(lengths)
    return [draw_rows(rng, depth - 1, lengths, numbers) if depth else next(numbers) for _ in range(count)]


def check(seed, compiled):
    rng = random.Random(seed)
    depth, steps = rng.choice([1, 2, 2, 3]), []
    for _ in range(rng.randint(1, 3)):
        steps.append(draw_step(rng, depth + 1 + sum(step[1] for step in steps)))

    def chain(x):
        for step in steps:
            x = step[2](x)
        return x

    chain = ls.compile(chain, disable=not compiled)
    for lengths in rng.sample([[1], [2], [2, 3, 4], [0, 1, 3], [1, 2]], 3):
        rows = picked = draw_rows(rng, depth, lengths, itertools.count(1))
        base = ls.nested.nested_tensor(rows, dtype=ls.float32, depth=depth, requires_grad=True)
        try:
            for dim, _, _, change in steps:
                picked = at(picked, dim, change)
        except IndexError:
            continue
        if not flat(picked):  # a dimension that is dense and empty refuses any index
            continue
        x = chain(base)
        assert x.tolist() == picked
        assert not (compiled and chain.fallback)
        (x * x).sum().backward()
        assert flat(base.grad.tolist()) == [2 * number * flat(picked).count(number) for number in flat(rows)]
        if x.is_alias_of(base):
            x.detach().neg_()
            assert flat(base.tolist()) == [-n if n in flat(picked) else n for n in flat(rows)]


@pytest.mark.filterwarnings("ignore:this line has compiled")
@pytest.mark.parametrize(("backend", "seeds"), [("llvm", range(6)), ("reference", range(6, 60))])
@pytest.mark.parametrize("compiled", [False, True])
def test_chains_of_views(backend, seeds, compiled):
    with ls.backend(backend):
        for seed in seeds:
            check(seed, compiled)


if __name__ == "__main__":
    for compiled in (False, True):
        test_chains_of_views(sys.argv[2], range(int(sys.argv[1])), compiled)
