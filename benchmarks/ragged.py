"""Ragged work on real lengths, against PyTorch (hand-packed, padded, looped, jagged), JAX and Awkward Array.

DATA is a folder with moby_dick.txt, banking77/train.csv and as20/as20graph.txt. Every answer is compared with
Lissom's. Batches are built beforehand, in each library's own form. Compiling PyTorch's forms takes
minutes, so it is done only with --compile.
"""

import argparse
import csv
import functools
import statistics
import warnings
from pathlib import Path

import numpy as np
import ragged_models
import ragged_rows
import torch
from common import SEED, interleave, machine, print_table, report, seconds

HOPELESS = 4  # a peer this many times slower than the best in a first trial is timed no further
PACKED = ("segment_reduce", "index_add", "embedding_bag", "packed by length")


def unchanged(function):
    return function


class Run:
    def __init__(self, options):
        self.options, self.rng = options, np.random.default_rng(SEED)
        with open(options.data / "banking77/train.csv", newline="", encoding="utf-8") as file:
            queries = [len(row["text"].split()) for row in csv.DictReader(file)]
        paragraphs = [
            len(line.split()) for line in (options.data / "moby_dick.txt").read_text("utf-8").splitlines()
        ]
        self.lengths = {
            "queries": self.rng.permutation(queries),
            "paragraphs": self.rng.permutation(paragraphs),
        }

    def batch(self, name, rows):
        return self.lengths[name][: max(int(rows * self.options.scale), 8)]

    def wrappers(self, name, compiles):
        """The eager form of a peer, and the compiled one if that is asked for."""
        yield name, unchanged
        if compiles and (
            self.options.compile == "all" or (self.options.compile == "packed" and name in PACKED)
        ):
            yield (
                f"{name}, compiled",
                functools.partial(torch.compile, dynamic=name in ("looped", "packed by length")),
            )

    def race(self, label, contenders):
        """A line of a table. `contenders` gives each name's work, and what turns its result into an array."""
        expected, first = None, {}
        for name, (work, packed) in contenders.items():
            try:
                result = np.asarray(packed(work())).ravel()
            except RuntimeError as error:
                if name == "Lissom":
                    raise
                print(f"{label}: {name} fails: {str(error).splitlines()[0][:100]}")
                continue
            expected = result if expected is None else expected
            np.testing.assert_allclose(result, expected, 1e-3, 2e-3, err_msg=f"{label}: {name}")
            first[name] = seconds(work)
            if first[name] < 0.1:  # one slow trial must not put the best peer out of the race
                first[name] = min(seconds(work) for _ in range(5))
        best = min(time for name, time in first.items() if name != "Lissom")
        close = {
            name: contenders[name][0] for name in first if name == "Lissom" or first[name] < HOPELESS * best
        }
        calls = int(np.clip(0.03 / best, 1, 20))
        times = first | {name: timing.best for name, timing in interleave(close, 3, calls, 0, 0.05).items()}
        if self.options.verbose:
            print(
                f"{label}:", ", ".join(f"{name} {time * 1e3:.3f}" for name, time in times.items()), flush=True
            )
        report(label, times, contenders["Lissom"][0])
        ours, peer = times.pop("Lissom"), min(times, key=times.get)
        torch.compiler.reset()
        return [label, f"{ours * 1e3:.3f}", peer, f"{times[peer] * 1e3:.3f}", f"{times[peer] / ours:.2f}x"]

    def show(self, title, lines):
        print_table(title, ["work", "Lissom ms", "best peer", "its ms", "ratio"], lines)

    def rows(self):
        lines = []
        for name, width, rows in (
            ("queries", 1, 10000),
            ("paragraphs", 1, 2400),
            ("queries", 64, 2000),
            ("paragraphs", 64, 250),
        ):
            lengths = self.batch(name, rows)
            values = self.rng.normal(size=(lengths.sum(), width)[: 1 + (width > 1)]).astype(np.float32)
            forms = {
                peer: form(values, lengths)
                for peer, form in ({"Lissom": ragged_rows.Lissom} | ragged_rows.PEERS).items()
            }
            for op in self.options.ops:
                contenders = {
                    label: (form.call(op, wrap), functools.partial(form.packed, op))
                    for peer, form in forms.items()
                    if hasattr(form, op)
                    for label, wrap in self.wrappers(peer, form.compiles)
                }
                lines.append(self.race(f"{op}, {len(lengths)} {name} x {width}", contenders))
        self.show("Along each row", lines)
        ratios = [float(line[-1][:-1]) for line in lines]
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")

    def model(self, label, contenders):
        return self.race(
            label,
            {
                label: (functools.partial(part.around, wrap(part.function)), part.packed)
                for name, part in contenders.items()
                for label, wrap in self.wrappers(name, part.compiles)
            },
        )

    def attention(self):
        batches = {name: self.batch(name, rows) for name, rows in (("queries", 256), ("paragraphs", 64))}
        lines = [
            self.model(
                f"{len(lengths)} {name}, median {np.median(lengths):.0f}", ragged_models.attention(lengths)
            )
            for name, lengths in batches.items()
        ]
        self.show(f"Attention within rows, {ragged_models.HEADS} heads of {ragged_models.HEAD_WIDTH}", lines)

    def graph(self):
        links = np.loadtxt(self.options.data / "as20/as20graph.txt", np.int64)
        links = np.unique(links[: int(len(links) * self.options.scale)], return_inverse=True)[1].reshape(
            -1, 2
        )
        links = np.unique(np.concatenate([links, links[:, ::-1]]), axis=0)
        lengths = np.bincount(links[:, 0])
        line = self.model(
            f"{len(lengths)} nodes, {len(links)} edges", ragged_models.graph(lengths, links[:, 1].copy())
        )
        self.show("A graph attention layer, forward and backward", [line])

    def maxsim(self):
        lengths = self.batch("paragraphs", 2000)
        self.show(
            "MaxSim of one query", [self.model(f"{len(lengths)} paragraphs", ragged_models.maxsim(lengths))]
        )

    def skew(self):
        """Lissom alone: what uneven rows cost, against rows of 64 with as many elements in all."""
        lines = []
        for width in (1, 64):
            even = max(int(self.options.scale * (1 << (15 if width == 1 else 11))), 4)
            quarter = np.full(even // 4, 64)
            batches = {
                "even": np.full(even, 64),
                "tiny": self.rng.poisson(2, even * 32),
                "half": np.r_[quarter, even * 32, quarter],
            }
            forms = {
                name: ragged_rows.Lissom(
                    self.rng.standard_normal((lengths.sum(), width)[: 1 + (width > 1)], np.float32), lengths
                )
                for name, lengths in batches.items()
            }
            for op in self.options.ops:
                timings = interleave(
                    {name: form.call(op, unchanged) for name, form in forms.items()}, 2, 2, 1, 0
                )
                plain, *others = (timings[name].best / form.values.size for name, form in forms.items())
                lines.append(
                    [
                        f"{op}, {len(batches['tiny'])} tiny rows x {width}",
                        f"{plain * 1e9:.2f}",
                        *(f"{time / plain:.2f}x" for time in others),
                    ]
                )
        print_table(
            "Time an element", ["work", "even rows, ns", "rows of about 2", "one row holds half"], lines
        )


PARTS = ("rows", "attention", "graph", "maxsim", "skew")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--ops", nargs="+", choices=ragged_rows.OPS, default=ragged_rows.OPS)
    parser.add_argument(
        "--compile",
        choices=["none", "packed", "all"],
        default="none",
        help="which of PyTorch's forms also run compiled; each takes seconds to compile",
    )
    parser.add_argument("--scale", type=float, default=1.0, help="the share of each batch to take")
    parser.add_argument("--verbose", action="store_true", help="print every peer's milliseconds")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    run = Run(options)
    with torch.no_grad():
        for part in options.parts:
            getattr(run, part)()


if __name__ == "__main__":
    main()
