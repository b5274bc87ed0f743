"""Attention within rows, a graph attention layer and MaxSim in each library's own form.

Each function gives the contenders by name. Making their inputs is not timed.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as TF
from ragged_rows import computed, jagged

import lissom as ls
import lissom.nn.functional as F

HEADS, HEAD_WIDTH = 6, 64
GRAPH_HEADS, GRAPH_WIDTH = 4, 64
QUERY_TOKENS, TOKEN_WIDTH = 32, 128


class Contender(NamedTuple):
    """`around(function)` is what is timed. `function` is the part that torch.compile may take."""

    around: Callable[[Callable[..., Any]], Any]
    function: Callable[..., Any]
    packed: Callable[[Any], Any] = np.asarray  # the result as an array to compare
    compiles: bool = True


def _noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def _ragged(values, lengths):
    return ls.nested.nested_tensor_from_jagged(ls.tensor(values), np.concatenate([[0], lengths.cumsum()]))


def _padded(values, lengths):
    mask = torch.arange(lengths.max()) < torch.tensor(lengths)[:, None]
    return values.new_zeros(*mask.shape, *values.shape[1:]).index_put_((mask,), values), mask


def _jitted(function, *args):
    args, function = [jnp.asarray(x) for x in args], jax.jit(function)
    return Contender(lambda f: jax.block_until_ready(f(*args)), function, compiles=False)


def attention(lengths):
    parts = list(_noise(3, int(lengths.sum()), HEADS, HEAD_WIDTH))
    ours = [_ragged(x, lengths).transpose(1, 2) for x in parts]
    parts = [torch.tensor(x) for x in parts]
    nested = [jagged(x, lengths).transpose(1, 2) for x in parts]
    mask, attend = _padded(parts[0], lengths)[1], TF.scaled_dot_product_attention
    padded = [_padded(x, lengths)[0].transpose(1, 2) for x in parts]
    rows = list(zip(*(x.transpose(0, 1)[None].split(lengths.tolist(), 2) for x in parts), strict=True))

    # Rows sorted by length and padded in groups are the best that hand-packing can do on a CPU.
    places = torch.arange(int(lengths.sum())).split(lengths.tolist())
    groups, sources = [], []
    for members in np.array_split(lengths.argsort(), 8):
        sources.append(torch.cat([places[row] for row in members]))
        group, masks = zip(*(_padded(x[sources[-1]], lengths[members]) for x in parts), strict=True)
        groups.append((*(x.transpose(1, 2) for x in group), masks[0][:, None, None]))

    def ungrouped(results):
        joined = torch.cat(
            [x.transpose(1, 2)[group[3][:, 0, 0]] for x, group in zip(results, groups, strict=True)]
        )
        return joined[torch.cat(sources).argsort()]

    def in_torch(*args):
        return attend(*args)

    return {
        "Lissom": Contender(
            lambda f: computed(f(*ours)),
            F.scaled_dot_product_attention,
            lambda x: x.transpose(1, 2).values().numpy(),
            False,
        ),
        "packed by length": Contender(lambda f: [f(*group) for group in groups], in_torch, ungrouped),
        "padded": Contender(
            lambda f: f(*padded, mask[:, None, None]), in_torch, lambda x: x.transpose(1, 2)[mask]
        ),
        "looped": Contender(
            lambda f: [f(*row) for row in rows], in_torch, lambda x: torch.cat(x, 2)[0].transpose(0, 1)
        ),
        "jagged": Contender(
            lambda f: f(*nested), in_torch, lambda x: x.transpose(1, 2).contiguous().values()
        ),
    }


def _project(x, weight, scorer):
    h = (x @ weight).reshape(len(x), GRAPH_HEADS, -1)
    return h, (h * scorer[0]).sum(-1), (h * scorer[1]).sum(-1)


def _one_node(own, theirs, h):
    return (TF.leaky_relu(own + theirs, 0.2).softmax(0).unsqueeze(-1) * h).sum(0)


def graph(lengths, neighbours):
    """The layer of Veličković and others (2018), and the gradients of its input and parameters. The padded
    form takes about 10 GB."""
    count, centres = len(lengths), np.arange(len(lengths)).repeat(lengths)
    arrays = (
        _noise(count, GRAPH_WIDTH),
        _noise(GRAPH_WIDTH, GRAPH_WIDTH) / 8,
        _noise(2, GRAPH_HEADS, GRAPH_WIDTH // GRAPH_HEADS) / 4,
    )
    index, rows, others, counts = (
        _ragged(neighbours, lengths),
        *map(torch.tensor, (centres, neighbours, lengths)),
    )
    starts = counts.cumsum(0) - counts
    bounds = {"min_seqlen": int(lengths.min()), "max_seqlen": int(lengths.max())}
    (table, real), offsets = _padded(others, lengths), TF.pad(counts.cumsum(0), (1, 0))

    def in_lissom(*leaves):
        h, own, theirs = _project(*leaves)
        weights = F.leaky_relu(own.unsqueeze(1) + theirs[index], 0.2).softmax(1)
        return (weights.unsqueeze(-1) * h[index]).sum(1).square().sum()

    def with_padding(*leaves):
        h, own, theirs = _project(*leaves)
        scores = TF.leaky_relu(own.unsqueeze(1) + TF.embedding(table, theirs), 0.2)
        weights = scores.masked_fill(~real[..., None], -torch.inf).softmax(1)
        return (weights.unsqueeze(-1) * h[table]).sum(1).square().sum()

    def with_a_loop(one_node, *leaves):
        h, own, theirs = _project(*leaves)
        nodes = zip(
            own, *(x.index_select(0, others).split(lengths.tolist()) for x in (theirs, h)), strict=True
        )
        return torch.stack([one_node(*node) for node in nodes]).square().sum()

    def with_jagged(*leaves):
        h, own, theirs = _project(*leaves)
        scores = TF.leaky_relu(own.index_select(0, rows) + theirs.index_select(0, others), 0.2)
        weights = in_rows(scores).softmax(1).values()
        return in_rows((weights[..., None] * h.index_select(0, others)).flatten(1)).sum(1).square().sum()

    def in_rows(values):
        return torch.nested.nested_tensor_from_jagged(values, offsets, **bounds)

    def edge_weights(own, theirs):
        scores = TF.leaky_relu(own.index_select(0, rows) + theirs.index_select(0, others), 0.2)
        peaks = own.detach().scatter_reduce(
            0, rows[:, None].expand_as(scores), scores.detach(), "amax", include_self=False
        )
        powers = (scores - peaks.index_select(0, rows)).exp()
        return powers / torch.zeros_like(own).index_add_(0, rows, powers).index_select(0, rows)

    def with_index_add(*leaves):
        h, own, theirs = _project(*leaves)
        messages = edge_weights(own, theirs)[..., None] * h.index_select(0, others)
        return torch.zeros_like(h).index_add_(0, rows, messages).square().sum()

    def with_segment_reduce(*leaves):
        h, own, theirs = _project(*leaves)
        messages = edge_weights(own, theirs)[..., None] * h.index_select(0, others)
        return torch.segment_reduce(messages, "sum", lengths=counts, unsafe=True).square().sum()

    def with_bags(*leaves):
        h, own, theirs = _project(*leaves)
        heads = zip(h.transpose(0, 1).contiguous(), edge_weights(own, theirs).T.contiguous(), strict=True)
        return sum(
            TF.embedding_bag(others, x, starts, mode="sum", per_sample_weights=w).square().sum()
            for x, w in heads
        )

    def in_jax(x, weight, scorer, rows, others):
        h, own, theirs = _project(x, weight, scorer)
        scores, options = (
            jax.nn.leaky_relu(own[rows] + theirs[others], 0.2),
            {"num_segments": count, "indices_are_sorted": True},
        )
        powers = jnp.exp(scores - jax.ops.segment_max(jax.lax.stop_gradient(scores), rows, **options)[rows])
        weights = powers / jax.ops.segment_sum(powers, rows, **options)[rows]
        return jnp.square(jax.ops.segment_sum(weights[..., None] * h[others], rows, **options)).sum()

    def flat(gradients):
        return np.concatenate([np.asarray(x).ravel() / np.abs(np.asarray(x)).max() for x in gradients])

    def learning(library, function):
        leaves = [library.tensor(x, requires_grad=True) for x in arrays]

        def step(f):
            with library.enable_grad():
                gradients = library.autograd.grad(f(*leaves), leaves)
            if library is ls:
                ls.sync(*gradients)
            return gradients

        return Contender(step, function, flat, library is torch)

    looping = learning(torch, with_a_loop)  # only the loop's body is compiled
    return {
        "Lissom": learning(ls, in_lissom),
        "index_add": learning(torch, with_index_add),
        "segment_reduce": learning(torch, with_segment_reduce),
        "embedding_bag": learning(torch, with_bags),
        "padded": learning(torch, with_padding),
        "looped": Contender(lambda f: looping.around(functools.partial(with_a_loop, f)), _one_node, flat),
        "jagged": learning(torch, with_jagged),
        "JAX": _jitted(jax.grad(in_jax, (0, 1, 2)), *arrays, centres, neighbours)._replace(packed=flat),
    }


def maxsim(lengths):
    values, query, owners = (
        _noise(int(lengths.sum()), TOKEN_WIDTH),
        _noise(TOKEN_WIDTH, QUERY_TOKENS),
        np.arange(len(lengths)).repeat(lengths),
    )
    ours = _ragged(values, lengths), ls.tensor(query)
    x, q, counts = map(torch.tensor, (values, query, lengths))
    (padded, mask), nested, rows = _padded(x, lengths), jagged(x, lengths), x.split(lengths.tolist())
    every, starts = torch.arange(len(x)), counts.cumsum(0) - counts

    def plainly(x, q):
        return (x @ q).amax(-2).sum(-1)

    def in_jax(x, q, owners):
        return jax.ops.segment_max(x @ q, owners, len(lengths), indices_are_sorted=True).sum(1)

    return {
        "Lissom": Contender(lambda f: computed(f(*ours)), plainly, compiles=False),
        "segment_reduce": Contender(
            lambda f: f(x, q),
            lambda x, q: torch.segment_reduce(x @ q, "max", lengths=counts, unsafe=True).sum(1),
        ),
        "embedding_bag": Contender(
            lambda f: f(x, q), lambda x, q: TF.embedding_bag(every, x @ q, starts, mode="max").sum(1)
        ),
        "padded": Contender(
            lambda f: f(padded, q),
            lambda x, q: (x @ q).masked_fill_(~mask[..., None], -torch.inf).amax(1).sum(1),
        ),
        "looped": Contender(lambda f: torch.stack([f(row, q) for row in rows]), plainly),
        "jagged": Contender(lambda f: f(nested, q), plainly),
        "JAX": _jitted(in_jax, values, query, owners),
    }
