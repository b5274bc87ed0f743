"""Attention in each of its forms against PyTorch on every row, gradients included."""

import itertools

import pytest
import torch
from oracle import assert_matches, no_compilation, ours

import lissom as ls
import lissom.nn.functional as F
from lissom import nn

QUERIES, KEYS = (130, 0, 1, 37, 3), (45, 2, 210, 37, 0)


def rows(lengths, *features):
    """Rows of these lengths; for one int, a dense batch of rows that long."""
    lengths = [lengths] * len(KEYS) if isinstance(lengths, int) else lengths
    return [torch.randn(1, n, *features, requires_grad=True) for n in lengths]


def twin(parts, dense):
    plain = [row.detach() for row in parts]
    return ours(torch.cat(plain) if dense else plain).requires_grad_()


def assert_same_gradient(x, parts):
    gradients = [torch.zeros_like(row) if row.grad is None else row.grad for row in parts]
    assert_matches(x.grad, gradients if x.is_nested else torch.cat(gradients), 1e-4)


def allowed(queries, keys, causal, window):
    ahead = torch.arange(keys) - torch.arange(queries)[:, None]
    before, after = (1000 if side < 0 else side for side in window or (-1, -1))
    return (ahead >= -before) & (ahead <= (0 if causal else after))


FORMS = {
    "cross": {},
    "grouped causal": {"heads": (4, 2, 2), "causal": True},
    "unequal groups": {"heads": (6, 2, 3), "queries": 3, "keys": 5},
    "window": {"window": (20, 3)},
    "causal window": {"window": (100, -1), "causal": True, "queries": 230, "keys": 230},
    "grouped bias": {"heads": (4, 2, 2), "bias": True},
    "dense queries": {"queries": 2, "bias": True},
    "one query": {"queries": 1, "heads": (4, 1, 1)},
    "dense keys": {"keys": 7, "window": (-1, 0)},
}


def check(heads=(2, 2, 2), queries=QUERIES, keys=KEYS, causal=False, window=None, bias=False):
    lengths = (queries, keys, keys)
    parts = [rows(n, count, 8) for n, count in zip(lengths, heads, strict=True)]
    mine = [twin(part, isinstance(n, int)) for part, n in zip(parts, lengths, strict=True)]
    grouped, mask = len(set(heads)) > 1, None
    biases = [torch.randn(1, heads[0], q.shape[1], k.shape[1]) for q, k, _ in zip(*parts, strict=True)]
    if bias:
        dims = (3,) if isinstance(queries, int) else (2, 3)
        mask = ls.nested.nested_tensor([b[0].numpy() for b in biases], dims, requires_grad=True)
    operands = [x.transpose(1, 2) for x in mine]
    result = F.scaled_dot_product_attention(
        *operands, mask, is_causal=causal, enable_gqa=grouped, window_size=window
    )
    result.sin().sum().backward()
    ls.sync(result, *(x.grad for x in mine))

    expected = []
    for *row, added in zip(*parts, biases, strict=True):
        q, k, v = (x.transpose(1, 2).repeat_interleave(heads[0] // x.shape[2], 1) for x in row)
        seen = allowed(q.shape[2], k.shape[2], causal, window)
        scores = (q @ k.mT / 8**0.5 + added.requires_grad_() * bias).masked_fill(~seen, -1e30)
        expected.append((scores.softmax(-1) * seen) @ v)
        expected[-1].sin().sum().backward()
    assert_matches(result, expected if result.is_nested else torch.cat(expected))
    for x, part in zip(mine, parts, strict=True):
        assert_same_gradient(x, part)
    if bias:
        assert_same_gradient(mask, biases)


COMPILED = ["grouped causal", "window", "dense queries", "one query"]


@pytest.mark.parametrize(
    ("form", "backend"), [*((f, "reference") for f in FORMS), *((f, "llvm") for f in COMPILED)]
)
def test_forms(form, backend):
    with ls.backend(backend):
        check(**FORMS[form])


def test_a_window_is_the_mask_of_positions_and_its_size_is_an_argument():
    x = ls.nested.nested_tensor([ls.randn(n, 8) for n in QUERIES])
    place = ls.nested.arange(x.lengths())
    ahead = place.unsqueeze(1) - place.unsqueeze(2)

    def largest_difference(side):
        windowed = F.scaled_dot_product_attention(x, x, x, window_size=(side, side))
        return (windowed - F.scaled_dot_product_attention(x, x, x, ahead.abs() <= side)).abs().max().item()

    assert max(map(largest_difference, (5, 2))) < 1e-5
    with no_compilation():
        assert max(map(largest_difference, (0, 1, 17, 500))) < 1e-5


@pytest.mark.parametrize("window", [3, (1, 2, 3), (-2, 0)])
def test_bad_windows(window):
    with pytest.raises(ValueError, match="window_size must be"):
        F.scaled_dot_product_attention(*[ls.ones(1, 2, 3)] * 3, window_size=window)


def twins(name, *args, **options):
    theirs, mine = (getattr(module, name)(*args, **options) for module in (torch.nn, nn))
    assert list(mine.state_dict()) == list(theirs.state_dict())
    mine.load_state_dict({key: ours(value) for key, value in theirs.state_dict().items()})
    return theirs, mine


def test_multihead_attention_takes_ragged_masks():
    theirs, mine = twins("MultiheadAttention", 8, 2, batch_first=True)
    queries, keys = rows((3, 1), 8), rows((4, 6), 8)
    pairs = [torch.randn(1, 3, 4), torch.randn(1, 1, 6)]
    hidden = [torch.arange(n)[None] % 3 == 1 for n in (4, 6)]
    memory = twin(keys, False)
    result, _ = mine(twin(queries, False), memory, memory, ours(hidden), attn_mask=ours(pairs))
    each = zip(queries, keys, hidden, pairs, strict=True)
    assert_matches(result, [theirs(q, k, k, h * -1e30, attn_mask=p[0])[0] for q, k, h, p in each])


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(("ragged", "norm_first"), [(True, False), (False, True)])
@ls.backend("reference")
def test_transformer(ragged, norm_first):
    theirs, mine = twins("Transformer", 8, 2, 1, 1, 16, 0.0, batch_first=ragged, norm_first=norm_first)
    if ragged:
        batches = list(zip(rows((5, 1, 9), 8), rows((2, 7, 1), 8), strict=True))
        result = mine(*(twin(side, False) for side in zip(*batches, strict=True)), tgt_is_causal=True)
    else:
        batches = [(torch.randn(5, 3, 8), torch.randn(4, 3, 8))]
        result = mine(*map(ours, batches[0]), tgt_mask=mine.generate_square_subsequent_mask(4))
    expected = [
        theirs(src, tgt, tgt_mask=theirs.generate_square_subsequent_mask(tgt.shape[ragged]))
        for src, tgt in batches
    ]
    result.sin().sum().backward()
    sum(part.sin().sum() for part in expected).backward()
    ls.sync(result, *(parameter.grad for parameter in mine.parameters()))
    assert_matches(result, expected if ragged else expected[0])
    for parameter, wanted in itertools.zip_longest(mine.parameters(), theirs.parameters()):
        assert_matches(parameter.grad, wanted.grad, 1e-4)
