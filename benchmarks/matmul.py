"""Matmul against PyTorch and NumPy, with the result read each call: python matmul.py [PART ...]

forward: float32, from one row to 4,096. gradient: a weight's, `grad.T @ x`. stream: a few rows against more
weights than the caches hold, as in generation.
"""

import sys

import numpy as np
import torch
from common import interleave, machine, print_table, report

import lissom as ls

WEIGHTS = [(384, 384), (384, 1536), (768, 3072), (1000, 1000)]
ROWS = [1, 4, 16, 64, 256, 1024, 4096]
GRADIENTS = [(300, 64, 64), (5000, 64, 256), (700, 384, 384), (1001, 250, 1000), (10000, 384, 1536)]


def repeated(call, count):
    def run():
        for _ in range(count):
            call()

    return run


def compare(rows, inner, columns):
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(shape, np.float32) for shape in ((rows, inner), (inner, columns)))
    tx, tw, lx, lw = torch.tensor(x), torch.tensor(w), ls.tensor(x), ls.tensor(w)
    calls = {"Lissom": lambda: ls.sync(lx @ lw), "torch": lambda: tx @ tw, "numpy": lambda: x @ w}
    count = max(1, int(5e8 / ((rows + 16) * inner * columns)))
    times = interleave({name: repeated(call, count) for name, call in calls.items()}, rounds=2, calls=3)
    best = {name: timing.best / count for name, timing in times.items()}
    report(f"{rows} x {inner} x {columns}", best, calls["Lissom"])
    return best


def forward():
    table = []
    for inner, columns in WEIGHTS:
        for rows in ROWS:
            times = compare(rows, inner, columns)
            ratio = min(times["torch"], times["numpy"]) / times["Lissom"]
            cells = [f"{seconds * 1e6:.0f}" for seconds in times.values()]
            speed = 2e-9 * rows * inner * columns / times["Lissom"]
            table.append((ratio, [f"{rows} x {inner} x {columns}", *cells, f"{speed:.0f}", f"{ratio:.2f}x"]))
    print_table(
        "Float32 matmul, worst first",
        ["shape", "lissom us", "torch us", "numpy us", "GFLOP/s", "ratio"],
        [row for _, row in sorted(table)],
    )


def gradient():
    table = []
    for tokens, inputs, outputs in GRADIENTS:
        g, x = torch.randn(tokens, outputs), torch.randn(tokens, inputs)
        lg, lx = ls.tensor(g.numpy()), ls.tensor(x.numpy())
        np.testing.assert_allclose((lg.t() @ lx).numpy(), g.t() @ x, atol=1e-2)
        calls = {"Lissom": lambda g=lg, x=lx: ls.sync(g.t() @ x), "torch": lambda g=g, x=x: g.t() @ x}
        times = [timing.best for timing in interleave(calls, rounds=2, calls=5).values()]
        speeds = [f"{2e-9 * tokens * inputs * outputs / time:.0f}" for time in times]
        table.append([tokens, f"{outputs} x {inputs}", *speeds, f"{times[1] / times[0]:.2f}x"])
    print_table("Weight gradients", ["tokens", "weight", "lissom GFLOP/s", "torch GFLOP/s", "ratio"], table)


def stream(inner=576, columns=65536):
    weight, table = torch.randint(-99, 99, (columns, inner)).float(), []
    for name in ("float32", "bfloat16", "int8"):
        ours = ls.tensor(weight.numpy()).to(getattr(ls, name))
        ls.sync(ours)
        for rows in (1, 4, 16):
            x = torch.randn(rows, inner)
            lx = ls.tensor(x.numpy())
            calls = {
                "Lissom": lambda x=lx, w=ours: ls.sync(x @ w.float().t()),
                "torch": lambda x=x: x @ weight.t(),
            }
            own, peer = (timing.best for timing in interleave(calls, rounds=2, calls=3).values())
            table.append([name, rows, f"{1e-9 * ours.nbytes / own:.1f}", f"{peer / own:.2f}x"])
    print_table("A few rows, in float32", ["weights", "rows", "GB/s", "against torch's float32"], table)


if __name__ == "__main__":
    print(machine())
    parts = {part.__name__: part for part in (forward, gradient, stream)}
    for name in sys.argv[1:] or parts:
        parts[name]()
