"""Dense operations against their peers, the worst first. Every result is forced.

python benchmarks/ops.py                      # every part
python benchmarks/ops.py single --ops sum sort
python benchmarks/ops.py chains filter --tiny # only checks that they run
"""

import argparse
import functools
import importlib.util
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import ops_chains
import ops_table
import torch
from common import PAUSE, interleave, machine, print_table, report, seconds

import lissom as ls

TURN = 12  # ops that one library runs before the other, so that few pauses are needed


def force(result: object) -> object:
    if isinstance(result, ls.Tensor):
        ls.sync(result)
    elif isinstance(result, tuple):
        ls.sync(*result)
    return result


def best(work: Callable[[], object], budget: float) -> float:
    """The fastest of as many calls as fit in `budget` seconds, after one that compiles."""
    work()
    samples = [seconds(work)]
    while sum(samples) < budget and len(samples) < 200:
        samples.append(seconds(work))
    return min(samples)


def assert_same(name: str, ours: object, theirs: object) -> None:
    """A benchmark of a wrong answer means nothing."""
    if isinstance(theirs, tuple):
        ours, theirs = ours[0], theirs[0]
    a, b = (np.array(x.tolist() if hasattr(x, "tolist") else x) for x in (ours, theirs))
    assert a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-3, equal_nan=True), (
        f"{name} gives another answer"
    )


def namespaces(side: int, transposed: bool) -> list[dict[str, object]]:
    large, small = ops_table.operands(side)
    spaces = []
    for t in (ls, torch):
        space = {name: t.tensor(np.ascontiguousarray(array)) for name, array in small.items()}
        for name, array in large.items():
            stored = t.tensor(np.ascontiguousarray(array.swapaxes(-1, -2) if transposed else array))
            space[name] = stored.mT if transposed else stored
        spaces.append({**space, "t": t, "F": t.nn.functional, "n": side})
    return spaces


def words(call: str) -> set[str]:
    return set(re.findall(r"\w+", call))


def time_calls(calls: list[str], side: int, transposed: bool, budget: float) -> dict[str, list[float]]:
    """Seconds in Lissom and in PyTorch."""
    spaces = namespaces(side, transposed)
    spaces[0]["force"] = force
    if transposed:
        turned = {name for name, x in spaces[1].items() if torch.is_tensor(x) and not x.is_contiguous()}
        calls = [call for call in calls if words(call) & turned]
    times: dict[str, list[float]] = {call: [] for call in calls}
    turn = TURN if side > 1000 else 4 * TURN
    for start in range(0, len(calls), turn):
        for space, form in zip(spaces, ("lambda: force({})", "lambda: {}"), strict=True):
            time.sleep(PAUSE if space is spaces[0] else PAUSE / 10)  # only PyTorch's threads spin for long
            for call in calls[start : start + turn]:
                times[call].append(best(eval(form.format(call), space), budget))
    for call in calls if side < 1000 else ():
        if not any(word in call for word in ops_table.RANDOM):
            assert_same(call, *(eval(call, space) for space in spaces))
    return times


def single(options: argparse.Namespace) -> None:
    calls = [call for call in ops_table.CALLS if not options.ops or words(call) & set(options.ops)]
    for side, budget in ((96, 0.004), (3168, 0.04))[: 1 if options.tiny else 2]:
        if options.size in (None, "small" if side < 1000 else "large"):
            rows = [
                (call, layout, *pair)
                for layout in ("contiguous", "transposed")
                for call, pair in time_calls(calls, side, layout == "transposed", budget).items()
            ]
            (report_small if side < 1000 else report_large)(side, rows, options.worst)


def report_small(side: int, rows: list[tuple[str, str, float, float]], worst: int | None) -> None:
    rows.sort(key=lambda row: row[3] - row[2])
    print_table(
        f"Each op alone on {side * side:,} elements (target: within 15 us of PyTorch)",
        ["call", "layout", "Lissom us", "PyTorch us", "extra us"],
        [[*row[:2], *(f"{x * 1e6:.1f}" for x in (*row[2:], row[2] - row[3]))] for row in rows[:worst]],
    )
    extras = [ours - theirs for *_, ours, theirs in rows]
    within = sum(extra <= 15e-6 for extra in extras)
    print(
        f"{within} of {len(rows)} are within 15 us; the median is {statistics.median(extras) * 1e6:+.1f} us"
    )


def report_large(side: int, rows: list[tuple[str, str, float, float]], worst: int | None) -> None:
    rows.sort(key=lambda row: row[3] / row[2])
    print_table(
        f"Each op alone on {side * side:,} elements (target: a geometric mean of 1x, none under 0.7x)",
        ["call", "layout", "Lissom ms", "PyTorch ms", "speed"],
        [[*row[:2], *(f"{x * 1e3:.2f}" for x in row[2:]), f"{row[3] / row[2]:.2f}x"] for row in rows[:worst]],
    )
    speeds = [theirs / ours for *_, ours, theirs in rows]
    slow = sum(speed < 0.7 for speed in speeds)
    print(f"geometric mean {statistics.geometric_mean(speeds):.2f}x; {slow} of {len(rows)} are under 0.7x")


def chains(options: argparse.Namespace) -> None:
    counts = (9, 17) if options.tiny else (1531, 4099, 777, 2900, 6007, 2048)
    arrays = [ops_chains.batch(rows) for rows in counts]
    libraries = {"Lissom": ls, "PyTorch": torch}
    if importlib.util.find_spec("jax"):
        import jax

        libraries["jax"] = jax.numpy
    batches = {
        name: [[(t.asarray if name == "jax" else t.tensor)(array) for array in batch] for batch in arrays]
        for name, t in libraries.items()
    }

    def stream(call: Callable[..., object], library: str) -> Callable[[], None]:
        finish = {"Lissom": force, "PyTorch": id, "jax": lambda result: result.block_until_ready()}[library]

        def run() -> None:
            for batch in batches[library]:
                finish(call(*batch))

        return run

    rows, peers = [], ["torch.compile", "jax.jit"][: len(libraries) - 1]
    for name, chain in ops_chains.CHAINS.items():
        if options.ops and name not in options.ops:
            continue
        ours, eager = functools.partial(chain, ls), functools.partial(chain, torch)
        assert_same(name, ours(*batches["Lissom"][0])[None][:2], eager(*batches["PyTorch"][0])[None][:2])
        torch.compiler.reset()
        contenders = {
            "Lissom": stream(ours, "Lissom"),
            "PyTorch": stream(eager, "PyTorch"),
            "torch.compile": stream(torch.compile(eager, dynamic=True), "PyTorch"),
        }
        if "jax" in libraries:  # it compiles for each row count, all before the timing
            contenders["jax.jit"] = stream(jax.jit(functools.partial(chain, jax.numpy)), "jax")
        times = {who: timing.best / len(counts) for who, timing in interleave(contenders, 2, 2).items()}
        report(f"chain: {name}", times)
        speeds = times["PyTorch"] / times["Lissom"], min(times[peer] for peer in peers) / times["Lissom"]
        cells = [name, *(f"{x * 1e3:.2f}" for x in times.values()), *(f"{x:.2f}x" for x in speeds)]
        rows.append((min(speeds[0] / 2, speeds[1] / 1.2), cells))
    print_table(
        f"Chains on {min(counts)} to {max(counts)} rows of {ops_chains.WIDTH}, in ms a call "
        "(target: 2x eager and 1.2x the better compiler)",
        ["chain", "Lissom", "PyTorch", *peers, "over eager", "over compiled"],
        [cells for _, cells in sorted(rows)],
    )


def filter_then_reduce(options: argparse.Namespace) -> None:
    x, y = np.random.default_rng(0).random((2, 1000 if options.tiny else 10_000_000), np.float32)
    data = {"Lissom": map(ls.tensor, (x, y)), "NumPy": (x, y), "PyTorch": map(torch.tensor, (x, y))}
    spaces = {name: dict(zip("xy", pair, strict=True)) for name, pair in data.items()}
    rows = []
    for call in ("x[x > 0.5].sum()", "x[y > 0.99].mean()", "x[(y > 0.1) & (x < 0.9)].max()"):
        contenders = {name: eval(f"lambda: float({call})", space) for name, space in spaces.items()}
        assert_same(call, contenders["Lissom"](), contenders["PyTorch"]())
        ours, *peers = (timing.best for timing in interleave(contenders, 2, 2).values())
        report(call, dict(zip(data, (ours, *peers), strict=True)), contenders["Lissom"])
        rows.append((min(peers) / ours, [call, *(f"{x * 1e3:.2f}" for x in (ours, *peers))]))
    print_table(
        f"Filter {len(x):,} elements by a mask, then reduce, in ms (target: 3x the better peer)",
        ["call", *data, "speed"],
        [[*cells, f"{speed:.2f}x"] for speed, cells in sorted(rows)],
    )


def row(options: argparse.Namespace) -> None:
    rows = []
    for count in (16, 64) if options.tiny else (1 << 10, 1 << 18):
        times = []
        for t in (ls, torch):
            table, values = t.ones(count, 1024), t.arange(1024.0)
            finish = ls.sync if t is ls else id

            def write(place=count // 3, table=table, values=values, finish=finish):
                table[place] = values
                finish(table)

            finish(table)
            before = ls.counters().peak_bytes
            times.append(best(write, 0.05))
            if t is ls:
                grown = ls.counters().peak_bytes - before
            del table, write
        rows.append([f"{count * 4096 / 2**20:g}", *(f"{x * 1e6:.1f}" for x in times), grown])
    print_table(
        "Writing one row of 4,096 bytes (target: time and memory follow the row)",
        ["tensor MB", "Lissom us", "PyTorch us", "growth of Lissom's peak bytes"],
        rows[::-1],
    )


def first(options: argparse.Namespace) -> None:
    rows = []
    for name in list(ops_chains.CHAINS)[: 1 if options.tiny else None]:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, Path(__file__).with_name("ops_chains.py"), name]
            output = subprocess.check_output(
                command, env={**os.environ, "LISSOM_CACHE_DIR": cache}, text=True
            )
        start, call = map(float, output.split())
        rows.append((-call, [name, f"{call * 1e3:.0f}", f"{start * 1e3:.0f}"]))
    print_table(
        "First call with an empty cache, in ms (target: under 100)",
        ["chain", "first call", "the process's first op, before it"],
        [cells for _, cells in sorted(rows)],
    )


PARTS = {"single": single, "chains": chains, "filter": filter_then_reduce, "row": row, "first": first}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--ops", nargs="+", help="only the calls or chains that have one of these names")
    parser.add_argument("--size", choices=["small", "large"], help="only this size of single ops")
    parser.add_argument("--worst", type=int, help="print only this many single ops of each size")
    parser.add_argument("--tiny", action="store_true", help="use sizes too small to mean anything")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    print(machine())
    for part in options.parts or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
