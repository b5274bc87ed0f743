"""Runs every CPU benchmark, then prints Lissom, the best peer and the machine's limit for each, worst first.

DATA is a folder with moby_dick.txt, banking77/ and as20/. The limit is the time of Lissom's kernels if
each ran at the arithmetic peak or at the memory bandwidth, whichever is slower for it; data that fits in the
caches can beat that.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import RESULTS, interleave, machine, print_table

import lissom as ls


def commands(data):
    moby, banking = data / "moby_dick.txt", data / "banking77"
    return {
        "suite": ["--compile", "all"],
        "ragged": [data, "--compile", "all"],
        "pooling": [],
        "training": ["--banking", banking / "train.csv", "--moby", moby],
        "embed": ["--banking", banking / "test.csv", "--moby", moby],
        "quantized": ["--banking", banking, "--moby", moby, "--calibrate"],
        "generate": [moby],
        "sparse": ["--graph", data / "as20" / "as20graph.txt"],
        "matmul": [],
        "overhead": [],
        "exchange": ["--banking", banking],
        "ops": [],
        "scaling": [],
    }


def limits():
    """Bytes a second in a large copy, and operations a second in a large matmul."""
    values, square = ls.rand(1 << 26), ls.rand(1536, 1536)
    ls.sync(values, square)
    work = {"memory": lambda: ls.sync(values.add_(1)), "arithmetic": lambda: ls.sync(square @ square)}
    times = interleave(work, calls=3)
    return 2 * values.nbytes / times["memory"].best, 2 * 1536**3 / times["arithmetic"].best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=commands(Path()), help="default: all")
    options, results, failed = parser.parse_args(), [], []
    bandwidth, peak = limits()
    for name, arguments in commands(options.data).items():
        if name in (options.only or [name]):
            with tempfile.NamedTemporaryFile("r", encoding="utf-8") as file:
                command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]
                if subprocess.run(command, env=os.environ | {RESULTS: file.name}).returncode:
                    failed.append(name)
                results += [{**json.loads(line), "benchmark": name} for line in file]
    rows = []
    for result in sorted(results, key=lambda result: result["theirs"] / result["ours"]):
        limit = sum(max(nbytes / bandwidth, operations / peak) for nbytes, operations in result["kernels"])
        times = [f"{cost * 1e3:.3g}" if cost else "" for cost in (result["ours"], result["theirs"], limit)]
        ratio = f"{result['theirs'] / result['ours']:.2f}x"
        rows.append(
            [result["benchmark"], result["work"], times[0], result["peer"], times[1], ratio, times[2]]
        )
    title = f"All benchmarks, on {machine()}: {bandwidth / 1e9:.0f} GB/s, {peak / 1e9:.0f} GFLOP/s"
    print_table(title, ["benchmark", "work", "Lissom ms", "best peer", "its ms", "ratio", "limit ms"], rows)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
