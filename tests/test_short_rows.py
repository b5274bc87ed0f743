"""Rows of single numbers, which kernels take a block at a time, against a loop over rows."""

import numpy as np
import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls

PROGRAMS = {
    "softmax": lambda x, wide: x.softmax(1),
    "centred": lambda x, wide: (x - x.mean(1, keepdim=True)) * x.square().sum(1, keepdim=True),
    "reversed": lambda x, wide: (x.exp() / x.exp().sum(1, keepdim=True)).flip(1),
    "against the first": lambda x, wide: (x - x[:, :1].sum(1, keepdim=True)).abs(),
    "pooled": lambda x, wide: x * (wide.sum(-1).softmax(1)[..., None] * wide).sum((1, 2))[:, None],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_blocks_of_rows(name):
    rng = np.random.default_rng(0)
    batches = [rng.poisson(2, 600), [15, 16, 17, 0, 31, 32, 33, 3000, 0], rng.poisson(20, 70), [0, 0], [5]]
    for number, lengths in enumerate(batches):
        rows = [[torch.randn(1, n, *rest) for n in lengths] for rest in ((), (3,))]
        parts = list(map(ours, rows))
        with no_compilation() if number > 2 else ls.no_grad():
            result = PROGRAMS[name](*parts)
            ls.sync(result)
        expected = torch.cat([PROGRAMS[name](*row)[0] for row in zip(*rows, strict=True)])
        assert_matches(result.values(), expected, 1e-4)
