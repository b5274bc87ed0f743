"""Ragged tensors: making them, taking them apart, and the cases where the row rule is silent."""

import math

import numpy as np
import pytest
import torch
from oracle import assert_matches, ours

import lissom as ls
import lissom.nn.functional as F
from lissom.nested import nested_tensor, nested_tensor_from_jagged


def test_attention_never_crosses_rows(mode):
    values = nested_tensor([[[2.0], [4.0]], [[90.0]]])
    assert F.scaled_dot_product_attention(values * 0, values * 0, values).tolist() == [[[3], [3]], [[90]]]


@pytest.mark.parametrize("causal", [False, True])
def test_cross_attention_with_empty_rows_and_grouped_heads(mode, causal):
    queries = [torch.randn(1, n, 4, 8) for n in (3, 0, 40, 2)]
    keys = [torch.randn(1, n, 2, 8) for n in (200, 5, 17, 0)]

    def attend(functional, q, k):
        q, k = q.transpose(1, 2), k.transpose(1, 2)
        return functional.scaled_dot_product_attention(q, k, k[..., :5], is_causal=causal, enable_gqa=True)

    expected = [attend(torch.nn.functional, *pair) for pair in zip(queries, keys, strict=True)]
    assert_matches(attend(F, ours(queries), ours(keys)), expected)


@pytest.mark.parametrize("lengths", [(4, 2), (4, 4), (4,)])
def test_ragged_dims_are_as_named(mode, lengths):
    total = nested_tensor([ls.ones(3, n) for n in lengths], ragged_dims=(2,)).sum(-1)
    assert not total.is_nested and total.tolist() == [[n] * 3 for n in lengths]


def test_ragged_sizes_match_by_their_lengths(mode):
    x = nested_tensor([[5, 7], [9]])
    assert (x - nested_tensor([[1, 2], [3]])).tolist() == [[4, 5], [6]]
    with pytest.raises(RuntimeError, match="row 0 has length 2 in one and 1"):
        x - nested_tensor([[1], [2, 3]])
    with pytest.raises(RuntimeError, match="row 0"):
        nested_tensor([[1], [2]]) + nested_tensor([[1, 2], [3, 4, 5]])


def test_slices_take_what_a_row_has(mode):
    x = nested_tensor([[1, 2, 3], [4], []])
    assert (x[:, :2].tolist(), x[:, -1:].tolist()) == ([[1, 2], [4], []], [[3], [4], []])
    assert (x[:2][:, 0].tolist(), x[:2, -1].tolist(), x[::2].tolist()) == ([1, 4], [3, 4], [[1, 2, 3], []])
    with pytest.raises(IndexError, match="row 2"):
        x[:, 0]


def test_reductions_of_empty_rows(mode):
    x = nested_tensor([[-3.0, -1.0], [-7.0], []])
    assert x.amax(1).tolist() == [-1, -7, -math.inf] and x.amin(1).tolist() == [-3, -7, math.inf]
    assert x.sum(1).tolist() == [-4, -7, 0] and x.prod(1).tolist() == [3, -7, 1]
    assert x.argmax(1).tolist() == [1, 0, -1] and x.logsumexp(1)[2].item() == -math.inf
    assert math.isnan(x.mean(1)[2].item())


def test_reducing_over_the_batch_uses_the_packed_values(mode):
    x = nested_tensor([[[1.0, 2.0], [3.0, 9.0]], [], [[5.0, 4.0]]])
    assert x.mean((0, 1)).tolist() == [3, 5] and x.sum().item() == 24 and x.argmax().item() == 3
    assert (
        x.view(-1, 2).tolist() == x.flatten(0, 1).tolist() == x.values().tolist() == [[1, 2], [3, 9], [5, 4]]
    )
    with pytest.raises(RuntimeError, match="cannot be reduced alone"):
        x.sum(0)


def test_lengths_positions_and_padding(mode):
    x = nested_tensor([[1, 2], [], [3]])
    assert (x.lengths().tolist(), x.offsets().tolist(), x.opt_size(1), x.numel()) == (
        [2, 0, 1],
        [0, 2, 2, 3],
        None,
        3,
    )
    assert ls.nested.arange(x.lengths() + 1).tolist() == [[0, 1, 2], [0], [0, 1]]
    assert x.to_padded_tensor(-1).tolist() == [[1, 2], [-1, -1], [3, -1]]
    assert x.to_padded_tensor(9, (4, 3)).tolist() == [[1, 2, 9], [9, 9, 9], [3, 9, 9], [9, 9, 9]]
    assert (
        ls.nested.from_padded(x.to_padded_tensor(0) + ls.tensor([10, 20]), x.lengths()) * x
    ).sum().item() == 94
    with pytest.raises(RuntimeError, match="would cut data"):
        x.to_padded_tensor(0, (3, 1))


def test_a_tensor_from_offsets_is_a_view(mode):
    values, offsets = ls.arange(8.0), np.array([1, 3, 3, 7])
    x = nested_tensor_from_jagged(values, offsets)
    offsets[:] = 99
    x *= 10
    x.unbind()[2][1:] = 0
    x[:, :1] += 1
    assert x.tolist() == [[11, 20], [], [31, 0, 0, 0]] and values.tolist() == [0, 11, 20, 31, 0, 0, 0, 7]


@pytest.mark.parametrize(
    "offsets", [[], [0, 5], [0, 3, 2], [-1, 2], [0.0, 2.0], [[0, 1]], [0, 1 << 62, -(1 << 63)]]
)
def test_bad_offsets_are_refused(offsets):
    with pytest.raises(ValueError, match="offsets"):
        nested_tensor_from_jagged(ls.ones(4, 2), offsets)


def test_rows_that_differ_in_two_dimensions(mode):
    rows = [torch.randn(1, 3, *sizes) for sizes in ((2, 5), (4, 1), (0, 3))]
    x = nested_tensor([row[0].numpy() for row in rows], ragged_dims=(2, 3))
    assert_matches((x.softmax(3) * 2).sum(2), [(row.softmax(3) * 2).sum(2) for row in rows])


def test_held_results_over_two_ragged_dimensions():
    """They share an inner loop over both dimensions, neither of which is the batch."""
    rows = [[torch.randn(1, n, 3) for n in lengths] for lengths in ((4, 0, 37, 3), (3, 6, 0, 2))]

    def steps(x, y):
        first = x.unsqueeze(2).sum(-1) + (y * y).sum(-1).unsqueeze(1)
        return first, first.relu()

    results = steps(*map(ours, rows))
    ls.sync(*results)
    for number, result in enumerate(results):
        assert_matches(result, [steps(*pair)[number] for pair in zip(*rows, strict=True)])


def test_the_batch_stays_first():
    x = nested_tensor([[[1.0]], [[2.0], [3.0]]])
    for bad in (
        lambda: x.transpose(0, 1),
        lambda: x.unsqueeze(0),
        lambda: x.view(1, -1, 1),
        lambda: x + ls.ones(2, 2, 1, 1),
    ):
        with pytest.raises(RuntimeError):
            bad()


def test_printing():
    assert repr(nested_tensor([[1, 2], [3]])) == "nested_tensor([[1, 2],\n               [3]])"
