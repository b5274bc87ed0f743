"""Running a decoder a token at a time, with the keys and values of earlier tokens kept."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import lissom as ls
from lissom import nn
from lissom.models.decoders import Decoder, Rotation
from lissom.models.weights import drop_mapped_pages
from lissom.nn import functional as F

_MOST_LAYERS_AT_ONCE = 10


class Decoding:
    """Several sequences under way. Each layer has a pool of keys and values, in which every sequence has a
    run of places of its own. So nothing is padded, and nothing moves when a sequence grows or ends.

    Layers run a few at a time. All the groups are one program, which is planned far sooner than one for all.
    """

    def __init__(self, decoder: Decoder, steps: Steps, rooms: Sequence[int], device: ls.device) -> None:
        self.decoder, self.steps, self.device, self.layers = decoder, steps, device, list(decoder.layers)
        self.starts = list(itertools.accumulate(rooms, initial=0))
        self.lengths = [0] * len(rooms)
        shape = (2, decoder.config.kv_heads, self.starts[-1], decoder.config.head_width)
        self.pools = [ls.empty(shape, dtype=decoder.dtype, device=device) for _ in self.layers]
        for pool in self.pools:
            ls.sync(pool)
        count = len(self.layers)
        size = max(size for size in range(1, _MOST_LAYERS_AT_ONCE + 1) if count % size == 0)
        self.groups = [(self.layers[n : n + size], self.pools[n : n + size]) for n in range(0, count, size)]

    def begin(self, rows: slice, ids: ls.Tensor) -> ls.Tensor:
        """Reads the ragged prompts of these sequences. Gives the logits of each one's next token."""
        self.lengths[rows] = ids.lengths().tolist()
        positions = ls.nested.arange(ids.lengths())
        places = (positions + self._tensor(self.starts[rows]).unsqueeze(1)).values().clone()
        x, rotation = self.decoder.embed(ids, positions)
        ls.sync(x, places, *rotation)
        for layer, pool in zip(self.layers, self.pools, strict=True):
            x = layer(x, rotation, functools.partial(self._keep_and_attend, pool, places))
            ls.sync(x, pool)
            drop_mapped_pages()
        return self.decoder.logits(x[:, -1])

    def _keep_and_attend(
        self, pool: ls.Tensor, places: ls.Tensor, query: ls.Tensor, key: ls.Tensor, value: ls.Tensor
    ) -> ls.Tensor:
        _keep(pool, places, key.values(), value.values())
        return self.decoder.attend_within(query, key, value)

    def extend(self, rows: Sequence[int], tokens: Sequence[int]) -> ls.Tensor:
        """Adds a token to each of these sequences. Gives the logits of each one's next."""
        config = self.decoder.config
        positions = [self.lengths[row] for row in rows]
        places = [self.starts[row] + position for row, position in zip(rows, positions, strict=True)]
        counts = [min(position + 1, config.window or config.context) for position in positions]
        firsts = [place + 1 - count for place, count in zip(places, counts, strict=True)]
        for row in rows:
            self.lengths[row] += 1
        seen = [ls.nested.arange(numbers).shape[1] for numbers in (firsts, counts)]
        kept = self._tensor(places)
        x, rotation = self.steps.embed(self.decoder, self._tensor(tokens), self._tensor(positions))
        for layers, pools in self.groups:
            x = self.steps.extend(layers, pools, x, rotation, kept, seen)
        return self.steps.logits(self.decoder, x)

    def _tensor(self, numbers: Sequence[int]) -> ls.Tensor:
        return ls.tensor(numbers, dtype=ls.int64, device=self.device)


def _keep(pool: ls.Tensor, places: ls.Tensor, key: ls.Tensor, value: ls.Tensor) -> None:
    pool[:, :, places] = ls.stack([key, value]).transpose(1, 2)


def _keep_and_look_back(
    pool: ls.Tensor,
    places: ls.Tensor,
    seen: Sequence[Any],
    query: ls.Tensor,
    key: ls.Tensor,
    value: ls.Tensor,
) -> ls.Tensor:
    """For one token of each sequence. `seen` has two ragged sizes: where its keys start, and their number."""
    _keep(pool, places, key, value)
    keys, values = ls.nested.narrow(pool.expand(query.shape[0], -1, -1, -1, -1), 3, *seen).unbind(1)
    # The heads that share keys take the place of several queries, so the keys are read once.
    grouped = query.unflatten(1, (key.shape[1], -1))
    return F.scaled_dot_product_attention(grouped, keys, values).flatten(1, 2)


def _extend(
    layers: Sequence[nn.Module],
    pools: Sequence[ls.Tensor],
    x: ls.Tensor,
    rotation: Rotation,
    places: ls.Tensor,
    seen: Sequence[Any],
) -> ls.Tensor:
    for layer, pool in zip(layers, pools, strict=True):
        x = layer(x, rotation, functools.partial(_keep_and_look_back, pool, places, seen))
    return x


def _embed(decoder: Decoder, ids: ls.Tensor, positions: ls.Tensor) -> tuple[ls.Tensor, Rotation]:
    return decoder.embed(ids, positions)


class Steps:
    """The compiled parts of a step. Each model keeps its own, so their traces go when it does."""

    def __init__(self) -> None:
        self.embed, self.extend, self.logits = map(ls.compile, (_embed, _extend, Decoder.logits))


@dataclasses.dataclass
class Sampler:
    """Picks each row's next token: the likeliest at temperature 0, and otherwise a random one of the `top_k`
    likeliest, and of as few of those as have `top_p` of their probability."""

    temperature: float
    top_k: int | None
    top_p: float | None
    seed: int | None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"temperature must be 0 or more, and finite, not {self.temperature}")
        if self.top_k is not None and operator.index(self.top_k) < 1:
            raise ValueError(f"top_k must be at least 1, not {self.top_k}")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, not {self.top_p}")
        self.generator = None if self.seed is None else ls.Generator().manual_seed(self.seed)

    def __call__(self, logits: ls.Tensor) -> ls.Tensor:
        if not self.temperature:
            return logits.argmax(-1)
        scores, tokens = logits.float(), None
        if self.top_k or self.top_p:
            scores, tokens = scores.topk(min(self.top_k or logits.shape[-1], logits.shape[-1]))
        # The greatest score is taken off first, so that a tiny temperature overflows nothing.
        chances = ((scores - scores.amax(-1, keepdim=True)) / max(self.temperature, 1e-30)).softmax(-1)
        if self.top_p:
            chances = chances.masked_fill(chances.cumsum(-1) - chances >= self.top_p, 0)
        picked = ls.multinomial(chances, 1, replacement=True, generator=self.generator)
        return (picked if tokens is None else tokens.gather(-1, picked))[:, 0]
