"""Ragged dimensions nested in one another: documents of sentences of tokens."""

import copy
import pickle

import numpy as np
import pytest
import torch
from oracle import no_compilation

import lissom as ls
import lissom.nn.functional as F
from lissom import nested
from lissom.nested import nested_tensor, nested_tensor_from_jagged

DOCS = [[[1, 2, 3], [], [4]], [], [[5, 6], [7]]]
LENGTHS = [[3, 1, 4], [], [2], [1, 5]]


def test_building_and_taking_apart(mode):
    x = nested_tensor(DOCS)
    assert (x.tolist(), x.dtype, x.ndim, x.numel(), x.opt_size(2)) == (DOCS, ls.int64, 3, 7, None)
    assert (x.lengths().tolist(), x.lengths(2).tolist()) == ([3, 0, 2], [[3, 0, 1], [], [2, 1]])
    assert (x.offsets().tolist(), x.offsets(2).tolist()) == ([0, 3, 3, 5], [0, 3, 3, 4, 6, 7])
    assert [doc.tolist() for doc in x.unbind()] == DOCS
    assert x.values().tolist() == [sentence for doc in DOCS for sentence in doc]
    assert x.values().values().tolist() == x.flatten().tolist() == x.view(-1).tolist() == [*range(1, 8)]
    assert x.flatten(1).tolist() == [[1, 2, 3, 4], [], [5, 6, 7]]
    assert nested.arange(x.lengths(2)).tolist() == [[[0, 1, 2], [], [0]], [], [[0, 1], [0]]]
    for same in (
        nested_tensor(x.unbind()),
        nested_tensor([[ls.tensor(s, dtype=ls.int64) for s in doc] for doc in DOCS]),
        nested_tensor(DOCS, ragged_dims=(1, 2)),
        nested_tensor_from_jagged(x.values(), x.offsets()),
        x.values().unflatten(0, x.shape[:2]),
        x.flatten().view(x.shape),
        x.flatten(1).unflatten(1, x.shape[1:]),
        pickle.loads(pickle.dumps(x)),
        copy.deepcopy(x),
    ):
        assert same.shape == x.shape and same.tolist() == DOCS


def test_depth_nests_rows_that_happen_to_be_regular():
    assert nested_tensor([[[1, 2]], [[3, 4]]], depth=2).lengths(2).tolist() == [[2], [2]]
    assert nested_tensor([[], []], depth=3).ndim == 4
    with pytest.raises(RuntimeError, match="fewer dimensions"):
        nested_tensor([[1], [2]], depth=2)


def test_regular_rows_match_nested_ones(mode):
    rows = [[[1.0, 2], [3, 4]], [[5.0]]]
    plain, deep = nested_tensor(rows, requires_grad=True), nested_tensor(rows, depth=2)
    (plain * deep).sum().backward()
    assert (plain + deep).tolist() == [[[2, 4], [6, 8]], [[10]]] and plain.grad.tolist() == rows


def test_levels_from_offsets_are_views(mode):
    values = ls.arange(9)
    x = nested_tensor_from_jagged(nested_tensor_from_jagged(values, [1, 2, 4, 4, 7, 8]), [1, 3, 4])
    x *= 10
    x[1][0][1:] = -1
    assert x.tolist() == [[[20, 30], []], [[40, -1, -1]]] and values.tolist() == [
        0,
        1,
        20,
        30,
        40,
        -1,
        -1,
        7,
        8,
    ]


@pytest.mark.parametrize(
    ("key", "pick"),
    [
        (slice(1, None), lambda docs: docs[1:]),
        (slice(None, None, 2), lambda docs: docs[::2]),
        ([2, 0], lambda docs: [docs[2], docs[0]]),
        ((slice(None), slice(1, None)), lambda docs: [doc[1:] for doc in docs]),
        ((slice(None), slice(-3, None, 2)), lambda docs: [doc[-3::2] for doc in docs]),
        ((..., slice(-2, None)), lambda docs: [[s[-2:] for s in doc] for doc in docs]),
        ((slice(None, None, 2), -1), lambda docs: [doc[-1] for doc in docs[::2]]),
        ((slice(None, None, 2), [-1, 0]), lambda docs: [[doc[-1], doc[0]] for doc in docs[::2]]),
        ((slice(2, 3), slice(None), 0), lambda docs: [[s[0] for s in docs[2]]]),
        ((2, 0), lambda docs: docs[2][0]),
        (([0, 2], [2, 0]), lambda docs: [docs[0][2], docs[2][0]]),
        (([0, 2], [0, 0], [-1, 1]), lambda docs: [docs[0][0][-1], docs[2][0][1]]),
    ],
)
def test_subscripts_read_and_write(mode, key, pick):
    x = nested_tensor(DOCS)
    assert x[key].tolist() == pick(DOCS)
    chosen = x[key].flatten().tolist()
    x[key] = -x[key]
    assert x.flatten().tolist() == [-n if n in chosen else n for n in range(1, 8)]


def test_masks_joins_and_padding(mode):
    x = nested_tensor(DOCS)
    assert x[x > 3].tolist() == [4, 5, 6, 7] and x[x.lengths(2) > 1].tolist() == [[1, 2, 3], [5, 6]]
    assert x.masked_select(x % 2 == 1).tolist() == [[[1, 3], [], []], [], [[5], [7]]]
    assert ls.cat([x, x[2:]]).tolist() == DOCS + DOCS[2:]
    assert ls.cat([x, x[:, :1]], 1).tolist() == [doc + doc[:1] for doc in DOCS]
    assert ls.cat([x, x[..., :1]], 2).tolist() == [[s + s[:1] for s in doc] for doc in DOCS]
    assert x.values()[nested_tensor([[4, 0], [2]])].tolist() == [[[7], [1, 2, 3]], [[4]]]
    padded = x.to_padded_tensor(0)
    assert padded.tolist()[2] == [[5, 6, 0], [7, 0, 0], [0, 0, 0]] and padded.sum().item() == 28
    assert nested.from_padded(padded, x.lengths(2)).tolist() == DOCS


def test_three_levels(mode):
    books = [[[[1], [2, 3]], []], [[[4, 5, 6]]]]
    x = nested_tensor(books)
    assert (
        x.tolist() == books and x[0].tolist() == books[0] and x[:, :1, -1].tolist() == [[[2, 3]], [[4, 5, 6]]]
    )
    assert x.sum(3).tolist() == [[[1, 5], []], [[15]]] and x.sum((2, 3)).tolist() == [[6, 0], [15]]
    assert (x * x.sum((2, 3), keepdim=True) + ls.tensor([0, 1]).view(2, 1, 1, 1)).flatten(1).tolist() == [
        [6, 12, 18],
        [61, 76, 91],
    ]
    assert x.flatten(2).tolist() == [[[1, 2, 3], []], [[4, 5, 6]]]
    assert nested.from_padded(x.to_padded_tensor(0), x.lengths(3)).tolist() == books


def heads(functional, x):
    x = x.unflatten(-1, (2, 2)).transpose(-2, -3)
    return functional.scaled_dot_product_attention(x, x, x, is_causal=True).transpose(-2, -3).flatten(-2)


# Each takes the library's functional, tokens as (..., tokens, 4), and a weight.
ON_SENTENCES = {
    "elementwise": lambda functional, x, w: (x * w[0]).tanh(),
    "linear": lambda functional, x, w: functional.layer_norm(functional.linear(x, w, w[:, 0]), (3,)),
    "pooling": lambda functional, x, w: ((x @ w[0]).softmax(-1).unsqueeze(-1) * x).sum(-2),
    "statistics": lambda functional, x, w: x - x.mean(-2, keepdim=True) * x.amax(-2, keepdim=True),
    "scan": lambda functional, x, w: x.cumsum(-2).sort(-2).values.flip(-2),
    "attention": lambda functional, x, w: heads(functional, x),
    "scores": lambda functional, x, w: (x @ x.mT).softmax(-1) @ x,
}


def compare(ours, theirs):
    """`theirs` takes one document as a list of sentences, and gives its results in order."""
    docs = [[torch.randn(n, 4, dtype=torch.float64, requires_grad=True) for n in doc] for doc in LENGTHS]
    weight = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    expected = torch.cat([part.flatten() for doc in docs if doc for part in theirs(doc, weight)])
    x = nested_tensor([[s.detach().numpy() for s in doc] for doc in docs], requires_grad=True)
    w = ls.tensor(weight.detach().numpy(), requires_grad=True)
    actual = ours(x, w).flatten()
    np.testing.assert_allclose(actual.tolist(), expected.tolist(), atol=1e-9)
    seed = torch.randn_like(expected)
    (actual * ls.tensor(seed.numpy())).sum().add(w.sum()).backward()
    (expected * seed).sum().add(weight.sum()).backward()
    gradient = torch.cat([s.grad.flatten() for doc in docs for s in doc])
    np.testing.assert_allclose(x.grad.flatten().tolist(), gradient.tolist(), atol=1e-9)
    np.testing.assert_allclose(w.grad.tolist(), weight.grad.tolist(), atol=1e-9)


@pytest.mark.parametrize("name", ON_SENTENCES)
def test_work_within_sentences(name):
    work = ON_SENTENCES[name]
    compare(lambda x, w: work(F, x, w), lambda doc, w: [work(torch.nn.functional, s, w) for s in doc])


def test_work_across_sentences(mode):
    def ours(x, w):
        pooled = x.mean(2)
        context = F.scaled_dot_product_attention(pooled, pooled, pooled).cumsum(1)
        return x * context.unsqueeze(2) - x.mean((1, 2), keepdim=True)

    def theirs(doc, w):
        pooled = torch.stack([s.mean(0) for s in doc])
        context = torch.nn.functional.scaled_dot_product_attention(pooled, pooled, pooled).cumsum(0)
        return [s * c - torch.cat(doc).mean(0) for s, c in zip(doc, context, strict=True)]

    compare(ours, theirs)


def test_tokens_attend_to_their_documents_sentences(mode):
    def ours(x, w):
        keys = x.sum(2).unsqueeze(1)
        return F.scaled_dot_product_attention(x, keys, keys)

    def theirs(doc, w):
        keys = torch.stack([s.sum(0) for s in doc])
        return [torch.nn.functional.scaled_dot_product_attention(s, keys, keys) for s in doc]

    compare(ours, theirs)


def test_structure_passes_gradients(mode):
    def ours(x, w):
        y = nested.from_padded(x.to_padded_tensor(0) * w[0], x.lengths(2))
        return ls.cat([y[:, -1:], x[:, :, :2]], 1).flatten(1, 2).softmax(1)

    compare(ours, lambda doc, w: [torch.cat([doc[-1] * w[0], *(s[:2] for s in doc)]).softmax(0)])


def test_gradients_reach_the_sentences_given():
    sentences = [ls.ones(n, 2, requires_grad=True) for n in (2, 1, 3)]
    x = nested.as_nested_tensor([sentences[:2], [], sentences[2:]])
    (x.sum(2) ** 2).sum().backward()
    assert [s.grad.tolist() for s in sentences] == [[[4, 4]] * 2, [[2, 2]], [[6, 6]] * 3]


def test_a_level_is_one_kernel_for_any_lengths():
    def pooled(lengths):
        x = nested_tensor([[np.ones((n, 8), np.float32) for n in doc] for doc in lengths], depth=2)
        result = (x.sum(-1, keepdim=True).softmax(2) * x).sum(2)
        before = ls.counters().launches
        ls.sync(result)
        return ls.counters().launches - before

    pooled(LENGTHS)
    with no_compilation():
        assert [pooled(lengths) for lengths in ([[1]], [[2, 2], [2, 2]], [[], [0, 9, 0]])] == [1, 1, 1]


def test_errors_name_the_row():
    x = nested_tensor(DOCS)
    with pytest.raises(IndexError, match=r"row \(0, 1\), whose length is 0"):
        x[:, :, 0]
    with pytest.raises(IndexError, match="row 1, whose length is 0"):
        x[:, 0]
    with pytest.raises(RuntimeError, match=r"row \(2, 0\) has length 2 in one and 1"):
        x + nested_tensor([DOCS[0], [], [[5], [6, 7]]])
    with pytest.raises(RuntimeError, match="row 1 has length 0 in one and 1"):
        x + nested_tensor([DOCS[0], [[5, 6]], [[7]]])
    for bad in (lambda: x.transpose(1, 2), lambda: x.unsqueeze(1), lambda: x.sum(1), lambda: x.cumsum(1)):
        with pytest.raises(RuntimeError, match="to_padded_tensor"):
            bad()


def test_printing():
    assert repr(nested_tensor(DOCS)).splitlines() == [
        "nested_tensor([[[1, 2, 3],",
        "                [],",
        "                [4]],",
        "",
        "               [],",
        "",
        "               [[5, 6],",
        "                [7]]])",
    ]
    assert repr(nested.arange(nested.arange([40] * 40))).count("...") > 7
