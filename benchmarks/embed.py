"""all-MiniLM-L6-v2 in float32: Lissom against ONNX Runtime, OpenVINO and sentence-transformers.

    python benchmarks/embed.py --moby moby_dick.txt --banking banking77/test.csv

Tokenising counts for all. Each peer is sorted by length and runs at its best batch size. ONNX Runtime and
OpenVINO run twice: with every core on one batch, and with a batch on each core ("streams").
"""

import argparse
import csv
import functools
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import embed_peers as peers
import numpy as np
from common import PAUSE, SEED, cores, interleave, machine, print_table, report, seconds, speedup
from huggingface_hub import hf_hub_download

PARTS = ("bulk", "single", "start", "memory")
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
SHORT_TEXTS = [
    "When will my new card arrive?",
    "I was charged twice for the same coffee this morning.",
    "Can I change my PIN abroad?",
    "The transfer I sent on Monday has still not reached my landlord.",
    "How do I close my account?",
]


def recipes():
    """Each contender's function in `embed_peers`, and its arguments."""
    onnx = (
        hf_hub_download(peers.ONNX_MODEL, "onnx/model.onnx"),
        hf_hub_download(peers.MODEL, "tokenizer.json"),
    )
    peers.lissom()  # downloads the rest, so that no timed run does
    return {
        "Lissom": ("lissom", ()),
        "ONNX Runtime": ("onnx_runtime", (*onnx, cores())),
        "ONNX Runtime, streams": ("onnx_runtime", (*onnx, cores(), cores())),
        "OpenVINO": ("openvino", (*onnx, cores())),
        "OpenVINO, streams": ("openvino", (*onnx, cores(), cores())),
        "sentence-transformers": ("sentence_transformers", ()),
    }


def sample(texts, count):
    """`count` of the texts, or all for 0, in a shuffled order that is the same in every run."""
    return random.Random(SEED).sample(texts, min(count or len(texts), len(texts)))


def best_batch_size(encode, texts, guess):
    """Climb from `guess` until both neighbouring sizes are slower."""

    @functools.cache
    def cost(index):
        encode(texts[: 2 * BATCH_SIZES[index]], BATCH_SIZES[index])
        return seconds(lambda: encode(texts, BATCH_SIZES[index]))

    time.sleep(PAUSE)
    here = BATCH_SIZES.index(guess)
    while (best := min(range(max(here - 1, 0), min(here + 2, len(BATCH_SIZES))), key=cost)) != here:
        here = best
    return BATCH_SIZES[here]


def bulk(title, texts, encoders, rounds, guess):
    sizes = {name: best_batch_size(run, texts, guess) for name, run in encoders.items() if name != "Lissom"}
    for _ in range(3):  # compiles
        encoders["Lissom"](texts[:64], None)
    results = {}

    def run(name):
        results[name] = encoders[name](texts, sizes.get(name))

    timings = interleave({name: functools.partial(run, name) for name in encoders}, rounds, warmups=0)
    errors = {
        name: np.abs(result - results["sentence-transformers"]).max() for name, result in results.items()
    }
    print_table(
        f"{title}: {len(texts)} texts",
        ["library", "batch size", "texts/s, best", "texts/s, median", "largest error"],
        [
            [
                name,
                sizes.get(name, "-"),
                f"{len(texts) / t.best:.0f}",
                f"{len(texts) / t.median:.0f}",
                f"{errors[name]:.0e}",
            ]
            for name, t in timings.items()
        ],
    )
    times = {name: timing.best for name, timing in timings.items()}
    print(speedup(times))
    report(title, times, lambda: run("Lissom"))
    if not all(error <= 1e-4 for error in errors.values()):
        sys.exit("The libraries disagree, so these times compare different work.")


def single(encoders, rounds):
    def one_at_a_time(encode):
        texts = itertools.cycle(SHORT_TEXTS)
        return lambda: encode([next(texts)], 1)

    contenders = {name: one_at_a_time(encode) for name, encode in encoders.items() if "streams" not in name}
    timings = interleave(contenders, rounds, calls=20 * len(SHORT_TEXTS), warmups=2 * len(SHORT_TEXTS))
    rows = [[name, f"{1e3 * t.best:.2f}", f"{1e3 * t.median:.2f}"] for name, t in timings.items()]
    print_table("One short text at a time", ["library", "ms, best", "ms, median"], rows)
    times = {name: timing.median for name, timing in timings.items()}
    print(speedup(times))
    report("one short text", times, contenders["Lissom"])


def seconds_to_first_embedding(recipe, cache):
    """Up to the embedding, not the exit. ONNX Runtime and OpenVINO are handed their files' paths."""
    function, arguments = recipe
    call = f"embed_peers.{function}(*{arguments!r})({SHORT_TEXTS[:1]!r}, 1)"
    script = f"import embed_peers; {call}; print(flush=True)"
    environment = os.environ | {"LISSOM_CACHE_DIR": cache}
    begun = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env=environment, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        elapsed = time.perf_counter() - begun
    if process.returncode:
        sys.exit(f"{function} failed in a fresh process")
    return elapsed


def start(contenders, rounds):
    names = [
        "Lissom, empty cache",
        "Lissom",
        "ONNX Runtime",
        "OpenVINO",
    ]  # the first warms the second's cache
    times = {name: [] for name in names}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            for name in names:
                times[name].append(seconds_to_first_embedding(contenders[name.partition(",")[0]], cache))
    # Once only: it is many times slower than the rest.
    times["sentence-transformers"] = [seconds_to_first_embedding(contenders["sentence-transformers"], "")]
    rows = [[name, f"{min(t):.2f}", f"{statistics.median(t):.2f}"] for name, t in times.items()]
    print_table("Process start to first embedding", ["library", "s, best", "s, median"], rows)
    cold, warm, onnx = (statistics.median(times[name]) for name in names[:3])
    print(f"Lissom takes {warm / onnx:.2f}x ONNX Runtime's time; an empty cache adds {cold - warm:.2f} s")


def peak_megabytes(texts):
    # A process inherits its parent's peak, so a small go-between starts the command.
    go_between = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "texts.txt").write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        command = [sys.executable, "-m", "lissom", "embed", "texts.txt", "-o", "out.npy"]
        peak = int(subprocess.check_output([sys.executable, "-c", go_between, *command], cwd=folder))
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def memory(texts):
    peak_megabytes(texts[:8])  # fills the kernel cache, so that the two runs differ only in length
    once, tenfold = peak_megabytes(texts), peak_megabytes(texts * 10)
    rows = [[len(texts), f"{once:.0f}"], [10 * len(texts), f"{tenfold:.0f}"]]
    print_table("Peak memory of `lissom embed`", ["lines", "MB"], rows)
    print(f"Ten times the file takes {tenfold / once:.2f}x the memory")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--moby", type=Path, required=True, help="a text file, one paragraph a line")
    parser.add_argument("--banking", type=Path, required=True, help="a Banking77 CSV file")
    parser.add_argument("--moby-texts", type=int, default=200, help="sample size; 0 for all (default: 200)")
    parser.add_argument(
        "--banking-texts", type=int, default=800, help="sample size; 0 for all (default: 800)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="timed turns for each library (default: 3)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    options = parser.parse_args()

    moby = sample(options.moby.read_text(encoding="utf-8").splitlines(), options.moby_texts)
    with options.banking.open(encoding="utf-8", newline="") as file:
        banking = sample([row["text"] for row in csv.DictReader(file)], options.banking_texts)
    contenders = recipes()
    print(f"{peers.MODEL} on {machine()}")

    if "start" in options.only:
        start(contenders, options.rounds)
    if "memory" in options.only:
        memory(moby)
    if {"bulk", "single"} & set(options.only):
        encoders = {name: getattr(peers, function)(*args) for name, (function, args) in contenders.items()}
        if "single" in options.only:
            single(encoders, options.rounds)
        if "bulk" in options.only:
            bulk("Moby-Dick", moby, encoders, options.rounds, guess=4)
            bulk("Banking77", banking, encoders, options.rounds, guess=32)


if __name__ == "__main__":
    main()
