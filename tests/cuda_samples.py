"""Programs that between them use every kind of CUDA kernel.

`python cuda_samples.py interpreter` (or `gpu`) checks their values against the reference back end.
"""

import math
import sys

import numpy as np
import stand_ins

import lissom as ls
import lissom.nn.functional as F

SPECIAL = [0.0, -0.0, 0.5, -2.5, 1e-40, 30.0, math.inf, -math.inf, math.nan]


def noise(*shape, dtype=ls.float32):
    return ls.tensor(np.random.default_rng(shape).normal(size=shape), dtype=dtype)


def ragged(width, dtype=ls.float32):
    return ls.nested.nested_tensor([noise(length, width, dtype=dtype) for length in (70, 0, 3, 17)])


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


def linear(dtype=ls.float16):
    return F.gelu(F.linear(ragged(72, dtype), noise(300, 72, dtype=dtype), noise(300, dtype=dtype)))


def batched_matmul():
    return noise(5, 33, 40) @ noise(5, 40, 9)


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
    linear,
    batched_matmul,
    integer_matmul,
    narrow_matmuls,
    quantized_layers,
    attention,
    attention_in_scratch,
    gathers_and_writes,
    scans_and_sorts,
    random_numbers,
]


def values(x):
    return np.array((x.values() if x.is_nested else x).tolist())


def main(where):
    stand_ins.install(where)
    for sample in SAMPLES:
        with ls.backend("reference"):
            expected = values(sample())
        result = sample()
        tolerance = 4e-3 if result.dtype is ls.float16 else 1e-4
        np.testing.assert_allclose(values(result), expected, tolerance, tolerance, err_msg=sample.__name__)
        print(sample.__name__, "agrees", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
