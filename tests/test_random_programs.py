"""Seeded programs run on both back ends, under `ls.compile` and in PyTorch, each for several sets of sizes.

`LISSOM_TEST_PROGRAMS=2000` runs more of them.
"""

import functools
import os
import random

import pytest
import torch
from oracle import assert_matches, ours

import lissom as ls

COUNT = int(os.environ.get("LISSOM_TEST_PROGRAMS", 60))


class Draws:
    """Seeded choices in plain Python, which a trace can follow."""

    def __init__(self, seed):
        self.state = seed

    def random(self):
        self.state = ((self.state ^ self.state >> 29) * 6364136223846793005 + 1442695040888963407) % 2**64
        return (self.state >> 11) / 2**53

    def randrange(self, stop):
        return int(self.random() * stop)

    def choice(self, options):
        return options[self.randrange(len(options))]


def noise(lib, rng, *shape):
    count = shape[0] * (shape[1] if shape[1:] else 1)
    numbers = (lib.arange(count) + rng.randrange(1000)) ** 2 * 7919 % 1009
    return (numbers / 300 - 1.7).reshape(shape)


def window(rng):
    return slice(rng.choice([None, 1, 2, -3]), rng.choice([None, None, 5, -1]), rng.choice([1, 1, 2, 3]))


def elementwise(lib, rng, x, earlier):
    F, number = lib.nn.functional, rng.random() * 4 - 2
    return rng.choice(
        [
            lambda: x * number + 1,
            lambda: lib.tanh(x),
            lambda: F.gelu(x),
            lambda: (-x * x).exp(),
            lambda: lib.where(x > 0, x, x * number),
            lambda: x.relu() - x.sigmoid(),
            lambda: (x.double() ** 2 + 1).log().float(),
            lambda: x + earlier,
            lambda: lib.maximum(x, earlier) * earlier.cos(),
        ]
    )()


def along(lib, rng, x, dim):
    """Ops that keep the shape."""
    return rng.choice(
        [
            lambda: x.softmax(dim),
            lambda: x.log_softmax(dim),
            lambda: x - x.mean(dim, keepdim=True),
            lambda: x * x.sum(dim, keepdim=True).tanh(),
            lambda: x - x.logsumexp(dim, keepdim=True),
            lambda: x / (x.var(dim, keepdim=True, correction=0) + 1).sqrt(),
        ]
    )()


def on_features(lib, rng, x):
    F, width, new = lib.nn.functional, x.shape[-1], rng.choice([1, 3, 16, 24, 70])
    return rng.choice(
        [
            lambda: F.linear(x, noise(lib, rng, new, width) / (width + 1), noise(lib, rng, new)),
            lambda: x @ noise(lib, rng, width, new).tanh() / (width + 1),
            lambda: F.layer_norm(x, (width,), noise(lib, rng, width), eps=0.1),
            lambda: x * noise(lib, rng, width),
            lambda: lib.cat([x, x.sin()], -1),
        ]
    )()


def attention(lib, rng, x):
    heads = rng.choice([count for count in (1, 2, 3) if x.shape[-1] % count == 0])
    q = x.unflatten(-1, (heads, x.shape[-1] // heads)).transpose(1, 2)
    k, v = q.tanh(), q * 0.5
    if rng.random() < 0.3:
        mixed = (q @ k.transpose(-1, -2)).softmax(-1) @ v
    else:
        mixed = lib.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=rng.random() < 0.5)
    return mixed.transpose(1, 2).flatten(2)


def ragged_program(lib, seed, x, per_row):
    """`x` is ragged, or in PyTorch one row of it. No choice here depends on the lengths."""
    rng, kept, earlier = Draws(seed), [], x
    for _ in range(2 + rng.randrange(6)):
        kind = rng.randrange(8)
        if kind < 2:
            x, earlier = elementwise(lib, rng, x, earlier), x
        elif kind == 2:
            x = along(lib, rng, x, rng.choice([1, 1, 2]))
        elif kind == 3:
            x = along(lib, rng, x.transpose(1, 2) + per_row, 2).transpose(1, 2)
        elif kind == 4:
            x = earlier = on_features(lib, rng, x)
        elif kind == 5:
            x = earlier = attention(lib, rng, x) if rng.random() < 0.6 else x[:, window(rng)]
        elif kind == 6:
            x = x.clone()
            x[:, window(rng), :2].mul_(per_row)
        else:
            kept.append(rng.choice([x, x.sum(1), x.sum(2), x.sum((1, 2))]))
    return [x, *kept]


def dense_program(lib, seed, x):
    rng, kept, earlier = Draws(seed), [], x
    for _ in range(2 + rng.randrange(7)):
        kind, dim = rng.randrange(9), rng.randrange(3)
        if kind < 2:
            x, earlier = elementwise(lib, rng, x, earlier), x
        elif kind == 2:
            x = along(lib, rng, x, dim)
        elif kind == 3:
            x = earlier = on_features(lib, rng, x)
        elif kind == 4:
            x = earlier = x.permute(rng.choice([(0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]))
        elif kind == 5:
            a, b, c = x.shape
            x = earlier = x.reshape(rng.choice([(a * b, 1, c), (a, b * c, 1), (b, a, c), (1, c, a * b)]))
        elif kind == 6 and x.shape[1] < 500:
            x = earlier = attention(lib, rng, x) if x.shape[-1] and rng.random() < 0.5 else x[:, window(rng)]
        elif kind == 7:
            x, key = x.clone(), (window(rng), ..., window(rng))
            kept.append(x * 2)
            x[key] = x[key].sin() + 1 if rng.random() < 0.7 else 0.5
        else:
            kept.append(rng.choice([x, x.sum(dim), x.sum(), x.mean((0, 2)), x.sum((0, 1))]))
    return [x, *kept]


def ways(program, seed):
    """A function that gives the program's results in each way of running it."""
    plain = functools.partial(program, ls, seed)
    compiled = ls.compile(lambda *args: program(ls, seed, *args))

    def results(*args):
        for backend, function in (("llvm", plain), ("reference", plain), ("llvm", compiled)):
            with ls.backend(backend):
                outputs = function(*map(ours, args))
                if seed % 2:
                    ls.sync(*outputs)
                yield outputs
        assert not compiled.fallback

    return results


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize("seed", range(COUNT))
def test_ragged_programs(seed):
    rng = random.Random(-seed)
    width, run = rng.choice([1, 4, 6, 18, 64]), ways(ragged_program, seed)
    for lengths in ([rng.choice([0, 1, 2, 7, 17, 130]) for _ in range(count)] for count in (5, 1, 3)):
        rows, scales = [torch.randn(1, length, width) for length in lengths], torch.randn(len(lengths), 1, 1)
        expected = zip(
            *(ragged_program(torch, seed, *pair) for pair in zip(rows, scales[:, None], strict=True)),
            strict=True,
        )
        expected = list(map(list, expected))
        for results in run(rows, scales):
            for actual, wanted in zip(results, expected, strict=True):
                assert_matches(actual, wanted if actual.is_nested else torch.cat(wanted), 2e-4)


@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.parametrize("seed", range(COUNT))
def test_dense_programs(seed):
    rng, run = random.Random(-seed), ways(dense_program, seed)
    for _ in range(3):
        x = torch.randn(
            rng.choice([0, 1, 2, 5, 33]), rng.choice([1, 3, 8, 101]), rng.choice([1, 6, 6, 64, 67])
        )
        expected = dense_program(torch, seed, x)
        for results in run(x):
            for actual, wanted in zip(results, expected, strict=True):
                assert_matches(actual, wanted, 2e-4)
