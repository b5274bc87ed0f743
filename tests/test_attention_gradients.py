"""Attention's tiled backward pass, over several tiles, against PyTorch."""

import pytest
import torch
from oracle import assert_matches, ours

import lissom as ls
import lissom.nn.functional as F


def attention_loss(functional, *parts, **options):
    return functional.scaled_dot_product_attention(*parts, **options).sin().sum()


@pytest.mark.parametrize("causal", [False, True])
def test_ragged_rows(mode, causal):
    parts = [[torch.randn(1, n, 2, 8, requires_grad=True) for n in (150, 0, 1, 37)] for _ in range(3)]
    mine = [ours([row.detach() for row in rows]).requires_grad_() for rows in parts]
    attention_loss(F, *(x.transpose(1, 2) for x in mine), is_causal=causal).backward()
    for row in zip(*parts, strict=True):
        attention_loss(torch.nn.functional, *(x.transpose(1, 2) for x in row), is_causal=causal).backward()
    for x, rows in zip(mine, parts, strict=True):
        assert_matches(x.grad, [row.grad for row in rows], 1e-4)


@pytest.mark.parametrize(("queries", "keys"), [(70, 140), (140, 70), (1, 5), (5, 1)])
@pytest.mark.parametrize("causal", [False, True])
def test_shared_keys_and_a_learned_bias(queries, keys, causal):
    parts = [torch.randn(3, 2, queries, 8), torch.randn(1, 2, keys, 8), torch.randn(3, 1, keys, 5)]
    if not causal:
        parts.append(torch.randn(queries, keys))
        parts[-1][-1] = -torch.inf  # a query with no key
    mine = [ours(x).requires_grad_() for x in parts]
    attention_loss(F, *mine, is_causal=causal).backward()
    attention_loss(torch.nn.functional, *(x.requires_grad_() for x in parts), is_causal=causal).backward()
    ls.sync(*(x.grad for x in mine))
    for x, expected in zip(mine, parts, strict=True):
        assert_matches(x.grad, expected.grad, 1e-4)


def test_dropout_to_second_order():
    def attend(*parts):
        ls.manual_seed(0)
        return F.scaled_dot_product_attention(*parts, dropout_p=0.3, is_causal=True)

    parts = [ls.randn(1, 3, 2, dtype=ls.float64, requires_grad=True) for _ in range(3)]
    assert ls.autograd.gradcheck(attend, parts) and ls.autograd.gradgradcheck(attend, parts)


def test_the_scores_are_never_stored(monkeypatch):
    from lissom.compiler import plan

    stored, fuse = [], plan.fuse
    monkeypatch.setattr(plan, "fuse", lambda graph: stored.append(fuse(graph)) or stored[-1])
    parts = [ls.nested.nested_tensor([ls.ones(n, 4) for n in (9, 3)], requires_grad=True) for _ in range(3)]
    loss = attention_loss(F, *parts, dropout_p=0.1, is_causal=True)
    loss.backward()
    ls.sync(loss, *(x.grad for x in parts))
    assert max(len(node.type.ragged) for fusion in stored for node in fusion.order) == 1
