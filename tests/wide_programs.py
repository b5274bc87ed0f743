"""Random programs along ragged rows, for the GPU's own tile programs, against the reference back end.

`python wide_programs.py interpreter FIRST COUNT` (or `gpu`). The limits are shrunk, so that rows of a few
elements are cut into pieces and take several passes to sort.
"""

import math
import random
import sys
import warnings

import numpy as np
import stand_ins

import lissom as ls
import lissom.nn.functional as F
from lissom.compiler.wide import pieces, sort

STEPS = [
    "x.softmax(1)",
    "x.log_softmax(1)",
    "x - x.mean(1, keepdim=True)",
    "x * x.amax(1, keepdim=True)",
    "x / (1 + x.var(1, keepdim=True, correction=0))",
    "x.softmax(1) * y",
    "x.sum(-1, keepdim=True).softmax(1) * y",
    "x.masked_fill(y > 0.5, -math.inf).softmax(1) * y",
    "(e := (x - x.amax(1, keepdim=True)).exp()) / e.sum(1, keepdim=True) * y",
    "F.layer_norm(x, x.shape[-1:]) + y",
    "x * bias + x.tanh()",
    "x.flip(1) + y",
    "x.cumsum(1)",
    "x.cummax(1).values",
    "x.logcumsumexp(1)",
    "x.cumsum(-1)",
    "x.sort(1).values + y",
    "x.sort(-1, descending=True).values",
    "x.gather(1, y.argsort(1))",
    "x.scatter(1, y.argsort(1) // 2, y)",
    "(x > 0).sum(1, keepdim=True) * y",
]
ENDS = [
    *("x", "x.sum(1)", "x.mean(1)", "x.amin(1)", "x.tanh().prod(1)", "x.logsumexp(1)", "x.sum((1, -1))"),
    *("y.argmax(1)", "(y > 1).any(1)", "x[:, 1:].sum(1)", "y.topk(2, 1).indices", "x.sum(1).sum(0)"),
]
FEATURES = [(1,), (1,), (3,), (20,), (2, 5), (70,), (3, 400)]


def results(seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    features = choose.choice(FEATURES)
    lengths = [choose.choice([0, 1, 2, 3, 5, 9, 21]) for _ in range(choose.choice([1, 2, 5]))]
    steps, ends = choose.choices(STEPS, k=choose.randint(1, 3)), choose.sample(ENDS, 2)
    x, y = (
        ls.nested.nested_tensor([rng.standard_normal((n, *features), np.float32) for n in lengths])
        for _ in range(2)
    )
    leaf = x.requires_grad_(seed % 3 == 0)
    bias = ls.tensor(rng.standard_normal((len(lengths), 1, *features), np.float32))
    names = {"x": x, "y": y, "bias": bias, "F": F, "math": math}
    for step in steps:
        names["x"] = eval(step, names)
    found = [eval(end, names) for end in ends]
    del names
    if found[0].requires_grad:
        found += ls.autograd.grad(found[0].sin().sum(), leaf)
    ls.sync(*found)
    described = f"seed {seed}: {lengths} x {features}: {steps} {ends}"
    return described, [np.array((x.values() if x.is_nested else x).tolist(), float) for x in found]


def main(where, first, count):
    stand_ins.install(where)
    warnings.simplefilter("ignore")
    pieces.TURNS, pieces.PIECE_TURNS, pieces.NARROW, sort.RUN = 2, 0, 2, 2
    for seed in range(int(first), int(first) + int(count)):
        with ls.backend("reference"):
            described, expected = results(seed)
        for actual, wanted in zip(results(seed)[1], expected, strict=True):
            np.testing.assert_allclose(actual, wanted, 2e-3, 2e-3, err_msg=described)
        print(described, "agrees", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
