"""Streams of changing shapes, small and large, against PyTorch in each form, JAX and NumPy.

No batch repeats, and each result is computed before the next call. Lissom's time includes making the ragged
tensor from its values and offsets; a padded batch is padded beforehand. All answers are compared.
"""

import argparse
import math
import statistics
import time
import warnings

import numpy as np
import suite_forms
import suite_held_out
import suite_work
import torch
from common import PAUSE, SEED, machine, print_table, report, seconds

import lissom as ls

SETS = {"tuned": suite_work.STREAMS, "held-out": suite_held_out.STREAMS}
STREAMS = suite_work.STREAMS | suite_held_out.STREAMS
SIZES = {"small": (1 << 14, 40), "large": (1 << 21, 5)}  # numbers in a batch, and batches in a round
HOPELESS = 3  # a peer this many times slower than the best in a first round is timed no further


def batches(stream, numbers, count, rng):
    width = stream.weights[0][1] if stream.table else int(np.prod(stream.width))
    for _ in range(count):
        total = max(int(numbers / width * rng.uniform(0.8, 1.2)), 2)
        rows = max(total // (stream.mean_length or total), 2)
        lengths = rng.lognormal(0, stream.skew, rows)
        lengths = np.maximum(lengths * total / lengths.sum(), 1).astype(np.int64)
        shape = (lengths.sum(), *stream.width)
        yield (
            rng.integers(stream.table, size=shape) if stream.table else rng.standard_normal(shape, "f"),
            lengths,
        )


def flat(result, lengths):
    """The result's numbers in order. A padded result loses its padding."""
    if isinstance(result, ls.Tensor):
        return (result.values() if result.is_nested else result).numpy().ravel()
    array = np.asarray(result)
    if array.shape[:2] == (len(lengths), max(lengths.max(), 3)):
        array = array[np.arange(array.shape[1]) < lengths[:, None]]
    return array.ravel()


def one_round(form, stream_batches):
    prepare, run = form
    prepared = [prepare(*batch) for batch in stream_batches]
    return statistics.median(seconds(lambda batch=batch: run(*batch)) for batch in prepared)


def race(name, size, options):
    stream, (numbers, count), rng = STREAMS[name], SIZES[size], np.random.default_rng(SEED)
    weights = [rng.standard_normal(shape, "f") / np.float32(shape[-1]) ** 0.5 for shape in stream.weights]
    forms = {"Lissom": suite_forms.lissom(stream, weights, False)}
    forms["compiled"] = suite_forms.lissom(stream, weights, True)
    forms |= {peer: make() for peer, make in suite_forms.peers(stream, weights, options.compile).items()}
    (first,), warm = (
        batches(stream, min(numbers, 1 << 16), 1, rng),
        list(batches(stream, numbers, count, rng)),
    )
    expected, times = None, {}
    for peer, (prepare, run) in forms.items():
        try:
            result = flat(run(*prepare(*first)), first[1])
        except Exception as error:  # PyTorch's jagged tensors lack many ops, and fail in many ways
            if "jagged" not in peer and "looped" not in peer:
                raise
            if options.verbose:
                print(f"{name}: {peer} fails: {str(error).strip().splitlines()[0][:100]}")
            continue
        expected = result if expected is None else expected
        np.testing.assert_allclose(result[: len(expected)], expected, 5e-3, 5e-3, err_msg=f"{name}: {peer}")
        times[peer] = one_round(forms[peer], [first] * 3)
    ours, margin = ("Lissom", "compiled"), 4 * HOPELESS  # the first batch is small, which favours some
    for turn in range(options.rounds):
        fresh = list(batches(stream, numbers, count, rng))
        best = min(cost for peer, cost in times.items() if peer not in ours)
        close = [peer for peer, cost in times.items() if peer in ours or cost < margin * best]
        times, margin = times if turn else {}, HOPELESS
        for peer in close:
            time.sleep(PAUSE / 4)
            # The second of Lissom's forms must not find the ragged shapes that the first has worked out.
            own = [(values, lengths[::-1]) for values, lengths in fresh] if peer == "compiled" else fresh
            try:
                one_round(forms[peer], fresh if peer == "JAX" else warm[:2])  # JAX compiles for each size
                times[peer] = min(times.get(peer, math.inf), one_round(forms[peer], own))
            except RuntimeError as error:
                if peer in ours or "allocate" not in str(error):  # jagged tensors pad too
                    raise
                print(f"{name}, {size}: {peer} runs out of memory")
    if options.verbose:
        print(
            f"{name}, {size}:",
            ", ".join(f"{peer} {cost * 1e6:.0f}" for peer, cost in times.items()),
            flush=True,
        )
    plain, compiled = map(times.pop, ours)
    peer, (prepare, run) = min(times, key=times.get), forms["Lissom"]
    report(f"{name}, {size}", {"Lissom": plain, peer: times[peer]}, lambda: run(*prepare(*warm[0])))
    torch.compiler.reset()
    return f"{name}, {size}", plain, compiled, peer, times[peer]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="held-out")
    parser.add_argument("--streams", nargs="+", choices=STREAMS, help="instead of a set")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--compile", choices=("", "usual", "all"), default="usual", help="all adds jagged")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    results = [
        race(name, size, options) for name in options.streams or SETS[options.set] for size in options.sizes
    ]
    results.sort(key=lambda result: result[4] / result[1])
    lines = [
        [name, f"{plain * 1e6:.0f}", f"{compiled * 1e6:.0f}", peer, f"{cost * 1e6:.0f}"]
        + [f"{cost / ours:.2f}x" for ours in (plain, compiled)]
        for name, plain, compiled, peer, cost in results
    ]
    header = ["stream", "plain us", "compiled us", "best peer", "its us", "plain", "compiled"]
    print_table(f"Streams of changing shapes, on {machine()}", header, lines)
    for form, place in (("plain", 1), ("compiled", 2)):
        ratios = [result[4] / result[place] for result in results]
        print(f"{form}: geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
