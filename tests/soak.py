"""Runs ever-changing shapes and graphs, and fails if memory keeps growing once the caches are full.

python tests/soak.py --minutes 10
"""

import argparse
import gc
import itertools
import os
import random
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import lissom as ls
import lissom.nn.functional as F
from lissom.runtime import evaluate

STEPS = (ls.neg, ls.abs, ls.relu, ls.floor, ls.square, ls.sign, lambda x: x + 1, lambda x: x * 2)


def resident_megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def turns():
    """Each turn trains on new lengths, filters to a new count, and compiles a kernel never seen before."""
    rng = random.Random(0)
    layer = ls.nn.Linear(16, 16)
    optimizer = ls.optim.Adam(layer.parameters())
    for turn in itertools.count():
        for _ in range(4):
            rows = [np.ones((rng.randrange(300), 16), np.float32) for _ in range(rng.randint(2, 40))]
            x = ls.nested.nested_tensor(rows)
            optimizer.zero_grad()
            (F.gelu(layer(x)).softmax(1) * x).sum().backward()
            optimizer.step()
        z = ls.tensor(np.arange(rng.randint(2, 5000), dtype=np.float32))
        assert len(z[z < 2].tolist()) == 2
        for digit in f"{turn:06o}":
            z = STEPS[int(digit)](z)
        ls.sync(z)
        yield turn


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument(
        "--graphs", type=int, help="hold the program cache to this many, so that it fills sooner"
    )
    parser.add_argument("--megabytes", type=float, default=10, help="the growth allowed over the second half")
    options = parser.parse_args()
    evaluate.MOST_STRUCTURES = options.graphs or evaluate.MOST_STRUCTURES
    warnings.simplefilter("ignore", ls.RecompileWarning)
    work, sizes, start = turns(), [], time.monotonic()
    with tempfile.TemporaryDirectory() as os.environ["LISSOM_CACHE_DIR"]:
        for tenth in range(1, 11):
            turn = next(turn for turn in work if time.monotonic() - start > 6 * options.minutes * tenth)
            sizes.append(resident_megabytes())
            print(f"turn {turn}: {sizes[-1]:.1f} MB, {ls.counters().compiles} kernels", flush=True)
    growth = max(sizes[-2:]) - max(sizes[:5])
    print(f"grew by {growth:.1f} MB")
    sys.exit(growth > options.megabytes)


if __name__ == "__main__":
    main()
