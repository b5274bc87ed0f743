"""Rows narrower than a few vectors, which share vectors and are reduced together, against PyTorch."""

import pytest
import torch
from oracle import assert_matches, ours

import lissom as ls
from lissom.runtime import evaluate

LENGTHS = (0, 1, 2, 3, 5, 8, 16, 17, 33, 0, 4, 700)


def across_features(x, w):
    return (
        (x * w).softmax(-1)
        + x.amax(-1, keepdim=True) * x.long().sum(-1, keepdim=True)
        + x.norm(dim=-1, keepdim=True)
    )


def along_rows(x, w):
    return (
        x.softmax(1) * w
        + (x * w).sum(1, keepdim=True)
        + (x > 0).sum(1, keepdim=True)
        - x.double().mean(1, True)
    )


@pytest.mark.parametrize("built_in", [True, False])
@pytest.mark.parametrize("widths", [(2, 3), (5, 8), (7, 12), (24, 61)])
def test_every_width(widths, built_in, monkeypatch):
    monkeypatch.setattr(evaluate, "_structures", {})
    for width in widths if built_in else (4, 6, *widths, 300):
        if built_in:
            evaluate._structures.clear()
        rows, w = [torch.randn(1, length, width) * 3 for length in LENGTHS], torch.randn(width)
        rows[6][0, 3, -1] = torch.inf  # no neighbour in its vector may hear of it
        for work in (across_features, along_rows)[: 2 if width < 20 else 1]:
            expected = [work(row.clamp(max=99), w) for row in rows]
            assert_matches(work(ours(rows).clamp(max=99), ours(w)), expected, 1e-4)
        assert_matches(ours(rows).sum(1), torch.cat([row.sum(1) for row in rows]))
        assert_matches(ours(rows).sum(-1), [row.sum(-1) for row in rows])


def test_a_long_row_of_a_changing_width_is_summed_in_blocks():
    for width in (3, 9, 1 << 20):
        totals = ls.full((17, width), 0.1).clone().sum(1)
    assert ls.allclose(totals, ls.full((17,), 0.1 * width), rtol=1e-5)
