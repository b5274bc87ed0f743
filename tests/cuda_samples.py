"""Programs that between them use every kind of CUDA kernel.

`python cuda_samples.py interpreter` (or `gpu`) checks the values of all, or of those named next,
against the reference back end.
"""

import math
import sys
import warnings

import numpy as np
import stand_ins

import lissom as ls
import lissom.nn.functional as F

SPECIAL = [0.0, -0.0, 0.5, -2.5, 1e-40, 30.0, math.inf, -math.inf, math.nan]


def noise(*shape, dtype=ls.float32):
    return ls.tensor(np.random.default_rng(shape).normal(size=shape), dtype=dtype)


def ragged(width, dtype=ls.float32, lengths=(70, 0, 3, 17)):
    return ls.nested.nested_tensor([noise(length, width, dtype=dtype) for length in lengths])


def skewed():
    """Rows of single numbers: many short ones, and two that are cut into pieces."""
    return ragged(1, lengths=(*range(20), 9000, 0, 513, 512)).squeeze(-1)


def together(*results):
    return ls.cat([(x.values() if x.is_nested else x).flatten().double() for x in results])


def floats():
    x = ls.tensor(SPECIAL)
    y = ls.maximum(x[:, None], x).exp() + x.erf() / x.sqrt() + x.round()
    return ls.where(x > 0, y, (1 / -x).double().tanh().float())


def integers():
    x = ls.arange(-20, 20)
    return ((x // 7 + x % 3).to(ls.int8) * 50 >> 1) + (~(x > 3) | (x == 9))


def transposes():
    return noise(70, 3, 67).transpose(0, 2)[:, 1:].contiguous() * 2


def long_reductions():
    x = noise(40000)
    return x.sum() + x.amax() + x.view(-1, 5).mean(0) + (x > 9).any()


def pooling():
    x = ragged(96)
    return ((F.layer_norm(x, (96,)) * noise(96)).sum(-1, keepdim=True).softmax(1) * x).sum(1)


def norm_with_mean():
    return F.layer_norm(ragged(96), (96,), noise(96)).mean(1)


def wide_pooling():
    x = ragged(600, lengths=(70, 0, 33, 2))
    score = (x * noise(600)).sum(-1, keepdim=True)
    return (score.masked_fill(score < 10, -math.inf).softmax(1) * x).sum(1)


def passes_along_thin_rows():
    x = skewed()
    return together(x.softmax(1), x.var(1), x.argmax(1), x.logsumexp(1))


def rows_by_columns():
    x = ragged(1100, lengths=(130, 0, 3))
    return together((x.softmax(1) * x).sum(1), x - x.amax(1, keepdim=True))


def linear(dtype=ls.float16):
    return F.gelu(F.linear(ragged(72, dtype), noise(300, 72, dtype=dtype), noise(300, dtype=dtype)))


def batched_matmul():
    return noise(5, 33, 40) @ noise(5, 40, 9)


def long_inner_size():
    return noise(3000, 20).T @ noise(3000, 9) / 50


def integer_matmul():
    return ls.arange(35).view(5, 7) @ ls.arange(21).view(7, 3)


def narrow_matmuls():
    a, b = ((noise(*shape) * 20000).clamp(-32768, 32767).short() for shape in ((20, 70), (70, 9)))
    return (a.int() @ b.int() + (a >> 8).char().int() @ b.int()) % 1009


def quantized_layers():
    ls.manual_seed(0)
    return ls.quantize(ls.nn.Linear(72, 40), "int8")(ragged(72)).detach()


def attention(dtype=ls.float16):
    x = ragged(48, dtype).unflatten(-1, (2, 24)).transpose(1, 2)
    return F.scaled_dot_product_attention(x, x, x, is_causal=True).transpose(1, 2).flatten(2)


def attention_in_scratch():
    x = noise(2, 70, 8, dtype=ls.float64)
    return F.scaled_dot_product_attention(x, x, x)


def gathers_and_writes():
    x = noise(9, 20)
    x[2:7:2, 3:] = 0.5
    return x.index_add(0, ls.tensor([1, 8, 1]), F.embedding(ls.tensor([4, 4, 0]), x))


def scans_and_sorts():
    return noise(3, 40).sort(1).values.cumsum(1)


def scans_in_blocks():
    x = noise(150, 3, 20)
    lines = skewed().cumsum(1), skewed().cummax(1).values, ragged(5).logcumsumexp(1), noise(2, 2500).cumsum(1)
    return together(*lines, x.cumsum(0), (x > 0).cumsum(2))


def merging_sorts():
    x = (ragged(1, lengths=(600, 0, 33, 1, 128)).squeeze(-1) * 4).round()
    best = x.topk(3, 1).values, noise(40, 3).double().topk(2, 0).indices
    return together(x.argsort(dim=1, stable=True), *best, noise(3, 200).median(1).values)


def colliding_writes():
    places, new = (noise(300) * 3).long() % 7, noise(300, 5)
    rows = noise(9, 5).index_copy(0, places, new)
    new[::50, 1] = math.nan
    places = places[:, None].expand(-1, 5)
    extremes = [rows.scatter_reduce(0, places, new, how) for how in ("amax", "amin")]
    return together(rows, rows.scatter(0, places, -new), *extremes)


def training_step():
    ls.manual_seed(2)
    table, layers = ls.nn.Embedding(9, 32), [ls.nn.Linear(32, 32) for _ in range(3)]
    weights = [table.weight, *(part for layer in layers for part in layer.parameters())]
    optimizer = ls.optim.SGD(weights, 0.1, momentum=0.9)
    x = F.layer_norm(table(ls.nested.nested_tensor([[1, 8, 1], [], [2] * 40], dtype=ls.int64)), (32,))
    heads = [layer(x).unflatten(-1, (2, 16)).transpose(1, 2) for layer in layers]
    F.scaled_dot_product_attention(*heads).square().mean().backward()
    optimizer.step()
    return together(*weights).detach()


def random_numbers():
    ls.manual_seed(1)
    return ls.randn(100) + ls.rand(100)


SAMPLES = [
    floats,
    integers,
    transposes,
    long_reductions,
    pooling,
    norm_with_mean,
    wide_pooling,
    passes_along_thin_rows,
    rows_by_columns,
    linear,
    batched_matmul,
    long_inner_size,
    integer_matmul,
    narrow_matmuls,
    quantized_layers,
    attention,
    attention_in_scratch,
    gathers_and_writes,
    scans_and_sorts,
    scans_in_blocks,
    merging_sorts,
    colliding_writes,
    training_step,
    random_numbers,
]


def values(x):
    return np.array((x.values() if x.is_nested else x).tolist())


def main(where, *names):
    stand_ins.install(where)
    warnings.simplefilter("ignore", ls.RecompileWarning)
    for sample in [globals()[name] for name in names] or SAMPLES:
        with ls.backend("reference"):
            expected = values(sample())
        result = sample()
        tolerance = 4e-3 if result.dtype is ls.float16 else 1e-4
        np.testing.assert_allclose(values(result), expected, tolerance, tolerance, err_msg=sample.__name__)
        print(sample.__name__, "agrees", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
