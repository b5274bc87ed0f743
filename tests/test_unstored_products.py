"""Attention written out by hand, reductions of a product, and masks that leave a band, against row loops."""

import pytest
import torch
from oracle import assert_matches, ours

import lissom as ls
import lissom.nn.functional as F
from lissom.compiler import plan

QUERIES, KEYS = (150, 0, 2, 37, 5), (110, 3, 200, 0, 1)


def rows(lengths, width=16):
    return [torch.randn(1, n, width) for n in lengths]


@pytest.fixture
def stored(monkeypatch):
    """The shapes that the programs planned from now on keep in memory."""
    shapes, fuse = [], plan.fuse

    def spy(graph):
        fusion = fuse(graph)
        shapes.extend(node.type for node in fusion.order)
        return fusion

    monkeypatch.setattr(plan, "fuse", spy)
    return shapes


PROGRAMS = {
    "attention": lambda q, k, v: (q @ k.transpose(1, 2) / 4).softmax(-1) @ v,
    "masked": lambda q, k, v: (q @ k.transpose(1, 2)).masked_fill(q[..., :1] > 1, -torch.inf).softmax(-1) @ v,
    "row sums": lambda q, k, v: (q @ k.transpose(1, 2)).tanh().sum(2),
    "column sums": lambda q, k, v: (q @ k.transpose(1, 2)).relu().sum(1),
    "total": lambda q, k, v: (q @ k.transpose(1, 2)).square().sum((1, 2), keepdim=True).sqrt() * q,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_ragged_products_are_not_stored(name, stored):
    parts = rows(QUERIES), rows(KEYS), rows(KEYS, 5)
    result = PROGRAMS[name](*map(ours, parts))
    ls.sync(result)
    assert max(len(type.ragged) for type in stored) == 1
    assert_matches(result, [PROGRAMS[name](*row) for row in zip(*parts, strict=True)], 1e-4)


def test_a_maximum_over_a_product(stored):
    query, documents = torch.randn(21, 16), rows((110, 3, 200, 1))
    documents[1][0, 1, 2] = torch.nan
    best = (ours(documents) @ ours(query).T).amax(1)
    assert_matches(best, torch.cat([(row @ query.T).amax(1) for row in documents]))
    assert not any(type.ragged for type in stored)
    points = torch.randn(50, 16)
    assert_matches((ours(points) @ ours(query).T).amin(1), (points @ query.T).amin(1))


def test_dropout_between_softmax_and_values():
    def attend():
        ls.manual_seed(1)
        return (F.dropout((q @ k.transpose(1, 2)).softmax(-1), 0.3) @ k).values().numpy()

    q, k = ours(rows(QUERIES)), ours(rows(KEYS))
    with ls.backend("reference"):
        expected = attend()
    assert_matches(ls.tensor(attend()), torch.tensor(expected), 1e-4)


MASKS = {
    "around": lambda i, j, w: (i - j).abs() <= w,
    "behind": lambda i, j, w: (j <= i) & (j > i - w),
    "outside": lambda i, j, w: ~((j > i + w) | (j < i - 1)),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_that_leave_a_band(name):
    for window in (1, 16, 97, 1 << 40):
        parts = [torch.randn(2, n, 16, requires_grad=True) for n in (130, 260, 260)]
        mine = [ours(x).requires_grad_() for x in parts]
        results = []
        for lib, args in ((ls, mine), (torch, parts)):
            mask = MASKS[name](lib.arange(130)[:, None], lib.arange(260), window)
            results.append(lib.nn.functional.scaled_dot_product_attention(*args, mask))
            del mask
            results[-1].sin().sum().backward()
        ls.sync(results[0], *(x.grad for x in mine))
        for actual, expected in zip(
            (results[0], *(x.grad for x in mine)), (results[1], *(x.grad for x in parts)), strict=True
        ):
            assert_matches(actual, expected, 1e-4)
