"""The fused dense chains that `ops.py` times. Each takes two matrices, a row of weights and a class a row.

They are written from small ops, as a model's author would write them, once for all three libraries: `t` is
Lissom, PyTorch or `jax.numpy`. Run as a command, this times the first call of one in Lissom.
"""

import sys
import time

import numpy as np

WIDTH = 768


def layer_norm(t, x, y, w, classes):
    x = x + y
    centred = x - x.mean(-1, keepdims=True)
    return centred / t.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * w + w


def rms_norm(t, x, y, w, classes):
    return x / t.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w + y


def silu_gate(t, x, y, w, classes):
    x = x + w
    return x / (1 + t.exp(-x)) * y


def gelu_gate(t, x, y, w, classes):
    return 0.5 * x * (1 + t.tanh(0.7978846 * (x + 0.044715 * x * x * x))) * y


def masked_softmax(t, x, y, w, classes):
    scores = t.where(y > -1, x * 0.125 + w, -1e9)
    powers = t.exp(scores - t.amax(scores, -1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def cross_entropy(t, x, y, w, classes):
    shifted = x - t.amax(x, -1, keepdims=True)
    chosen = t.where(t.arange(WIDTH) == classes[:, None], shifted, 0.0).sum(-1)
    return (t.log(t.exp(shifted).sum(-1)) - chosen).mean()


def huber_loss(t, x, y, w, classes):
    gap = t.abs(x - y)
    return (t.where(gap < 1, 0.5 * gap * gap, gap - 0.5) * w).mean()


CHAINS = {
    chain.__name__: chain
    for chain in (layer_norm, rms_norm, silu_gate, gelu_gate, masked_softmax, cross_entropy, huber_loss)
}


def batch(rows: int) -> list[np.ndarray]:
    rng = np.random.default_rng(rows)
    shapes = (rows, WIDTH), (rows, WIDTH), (WIDTH,)
    return [*(rng.standard_normal(shape, np.float32) for shape in shapes), rng.integers(WIDTH, size=rows)]


if __name__ == "__main__":
    import lissom as ls

    # The first tensor starts the back end, and the first run its threads; neither recurs for other chains.
    start = time.perf_counter()
    inputs = [ls.tensor(array) for array in batch(256)]
    ls.sync(inputs[0] + 1)
    ready = time.perf_counter()
    ls.sync(CHAINS[sys.argv[1]](ls, *inputs))
    print(ready - start, time.perf_counter() - ready)
