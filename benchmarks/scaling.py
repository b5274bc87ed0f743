"""How time and memory grow with the job, how near large kernels come to the memory's bandwidth, and how a run
bears spare threads, a busy neighbour and Ctrl-C. It needs Linux."""

import argparse
import functools
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import torch
from common import cores, interleave, machine, print_table, seconds

import lissom as ls
import lissom.nn.functional as F


def ragged(rows, length, *width):
    lengths = np.random.default_rng(rows).integers(1, 2 * length, rows)
    values = ls.rand(int(lengths.sum()), *width)
    ls.sync(values)
    return ls.nested.nested_tensor_from_jagged(values, lengths=lengths)


def pooled(x):
    return (x.softmax(1) * x).sum(1)


def pooling(rows, length):
    x = ragged(rows, length, 32)
    return lambda: ls.sync(pooled(x))


def sorting(rows, length):
    x = ragged(rows, length)
    return lambda: ls.sync(x.sort(dim=1).values)


def chain(steps, learns=False):
    start = ls.rand(64, requires_grad=learns)
    ls.sync(start)

    def run():
        x = start
        for _ in range(steps):
            x = (x * 0.5).cos()
        ls.sync(*ls.autograd.grad(x.sum(), start) if learns else [x])

    return run


def live(count):
    x = ls.rand(64)
    ls.sync(x)

    def run():
        held = [x + number for number in range(count)]
        for y in held:
            ls.sync(y)

    return run


GROWING = {
    "rows, pooling": lambda times: pooling(2000 * times, 30),
    "row length, pooling": lambda times: pooling(200, 300 * times),
    "rows, sorting": lambda times: sorting(20000 * times, 30),
    "row length, sorting": lambda times: sorting(200, 3000 * times),
    "ops in a chain": lambda times: chain(1000 * times),
    "ops in a chain, with its gradient": lambda times: chain(500 * times, True),
    "live tensors": lambda times: live(1000 * times),
}


def cost(name, times):
    """Seconds once it is compiled, and the megabytes by which the process has grown."""
    GROWING[name](1)()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    work = GROWING[name](times)
    best = min(seconds(work) for _ in range(5))
    return best, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3


def growth():
    rows = []
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for name in GROWING:
            (short, small), (long, large) = (pool.apply(cost, (name, times)) for times in (10, 100))
            rows.append([name, f"{short * 1e3:.1f}", f"{long / short:.1f}x", f"{small:.0f}", f"{large:.0f}"])
    print_table("Ten times the job", ["what grows", "ms", "time", "MB before", "after"], rows)


def bandwidth():
    x, y = ls.rand(1 << 18, 256), ls.rand(1 << 18, 256)
    rows, theirs = ragged(1 << 14, 60, 64), torch.rand(2, 1 << 26)
    size, packed = x.nbytes, rows.values().nbytes
    ls.sync(x, y)
    kernels = {
        "x + y": (lambda: x + y, 3 * size),
        "gelu": (lambda: F.gelu(x), 2 * size),
        "layer norm": (lambda: F.layer_norm(x, (256,)), 2 * size),
        "softmax": (lambda: x.softmax(1), 2 * size),
        "sum of each row": (lambda: x.sum(1), size),
        "sum of each column": (lambda: x.sum(0), size),
        "ragged mean": (lambda: rows.mean(1), packed),
        "ragged softmax": (lambda: rows.softmax(1), 2 * packed),
        "ragged softmax pooling": (lambda: pooled(rows), packed),
    }
    calls = {name: lambda make=make: ls.sync(make()) for name, (make, _) in kernels.items()}
    calls |= {"copy": lambda: theirs[0].copy_(theirs[1]), "read": theirs[0].sum}
    times = {name: timing.best for name, timing in interleave(calls, 3, 2, pause=0.05).items()}
    limit = max(2 * size / times["copy"], size / times["read"])
    speeds = {name: nbytes / times[name] for name, (_, nbytes) in kernels.items()}
    print_table(
        f"Kernels on 256 MB, against the {limit / 1e9:.0f} GB/s of PyTorch's copy or sum, the faster",
        ["kernel", "GB/s", "share"],
        [[name, f"{speed / 1e9:.0f}", f"{speed / limit:.0%}"] for name, speed in speeds.items()],
    )


def crowding():
    x, weight = ragged(64, 40, 128), ls.rand(128, 128)

    def steps():
        for _ in range(500):
            ls.sync(pooled((x @ weight).tanh()))

    def median(threads):
        ls.set_num_threads(threads)
        return interleave({"": steps}, 5, pause=0)[""].median

    usual, times = median(cores()), {f"{4 * cores()} threads": median(4 * cores())}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            times["a neighbour that takes a core"] = median(cores())
        finally:
            neighbour.kill()
    print_table("Crowding", ["with", "time"], [[name, f"{x / usual:.2f}x"] for name, x in times.items()])


def interrupts():
    square, tokens, line = ls.rand(6000, 6000), ls.rand(1, 8, 20000, 64), ls.rand(1 << 27)
    ls.sync(square, tokens, line)
    programs = {
        "matmuls": lambda: functools.reduce(ls.matmul, [square] * 5),
        "attention": lambda: F.scaled_dot_product_attention(tokens, tokens, tokens),
        "a sort": lambda: line.sort().values,
    }
    rows, delay = [], 0.5
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    for name, make in programs.items():
        ls.explain(result := make())  # compiles it
        start = time.perf_counter()
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            ls.sync(result)
            time.sleep(2 * delay)
        except KeyboardInterrupt:
            waited = f"{(time.perf_counter() - start - delay) * 1e3:.0f}"
            rows.append([name, waited if result.is_lazy else f"{waited}, having ended"])
    print_table("Ctrl-C", ["during", "ms until it is raised"], rows)


PARTS = {part.__name__: part for part in (growth, bandwidth, crowding, interrupts)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    print(machine())
    for part in options.parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
