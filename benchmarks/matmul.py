"""Float32 matmul against PyTorch and NumPy, from one row to 4,096, with the result read each call."""

import numpy as np
import torch
from common import interleave, machine, print_table

import lissom as ls

WEIGHTS = [(384, 384), (384, 1536), (768, 3072), (1000, 1000)]
ROWS = [1, 4, 16, 64, 256, 1024, 4096]


def repeated(call, count):
    def run():
        for _ in range(count):
            call()

    return run


def compare(rows, inner, columns):
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(shape, np.float32) for shape in ((rows, inner), (inner, columns)))
    tx, tw, lx, lw = torch.tensor(x), torch.tensor(w), ls.tensor(x), ls.tensor(w)
    calls = {"lissom": lambda: ls.sync(lx @ lw), "torch": lambda: tx @ tw, "numpy": lambda: x @ w}
    count = max(1, int(5e8 / ((rows + 16) * inner * columns)))
    times = interleave({name: repeated(call, count) for name, call in calls.items()}, rounds=2, calls=3)
    return {name: timing.best / count for name, timing in times.items()}


def main():
    print(machine())
    table = []
    for inner, columns in WEIGHTS:
        for rows in ROWS:
            times = compare(rows, inner, columns)
            ratio = min(times["torch"], times["numpy"]) / times["lissom"]
            cells = [f"{seconds * 1e6:.0f}" for seconds in times.values()]
            speed = 2e-9 * rows * inner * columns / times["lissom"]
            table.append((ratio, [f"{rows} x {inner} x {columns}", *cells, f"{speed:.0f}", f"{ratio:.2f}x"]))
    print_table(
        "Float32 matmul, worst first",
        ["shape", "lissom us", "torch us", "numpy us", "GFLOP/s", "ratio"],
        [row for _, row in sorted(table)],
    )


if __name__ == "__main__":
    main()
