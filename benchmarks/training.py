"""Training steps (forward, backward and AdamW's update): Lissom against PyTorch in each of its forms.

    python benchmarks/training.py --banking banking77/train.csv --moby moby_dick.txt

Both libraries run the same model code. PyTorch uses its fused optimiser, and lays batches out padded,
bucketed by length, hand-packed or jagged. Each layout is tried eagerly, and the two fastest also under
`torch.compile`, which can take a minute for each; `--compile all` compiles every one.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time

import training_work as work
from common import interleave, machine, print_table, report, seconds, speedup

PARTS = ("banking", "minilm", "mlp", "conv", "start", "memory")
TRIAL_BATCHES = 8
OURS = ("Lissom", "Lissom, compiled")


def contenders(make, layouts, compile, trial):
    """Each form's warmed-up training function, and the seconds that a short trial of it took."""
    ready, trials = {}, {}

    def add(form):
        try:
            train = make(form)
            train(trial)
            trials[form], ready[form] = seconds(lambda: train(trial)), train
        except Exception as error:
            if form in OURS:
                raise
            print(f"{form} does not run: {type(error).__name__}: {str(error).strip()[:100]!r}", flush=True)

    for form in layouts:
        add(form)
    by_speed = sorted(ready, key=trials.get)
    for form in {"none": [], "best": by_speed[:2], "all": by_speed}[compile]:
        add(f"{form}, compiled")
    for form in OURS:
        add(form)
    return ready, trials


def compare(title, make, layouts, args, trial):
    ready, trials = contenders(make, layouts, args.compile, trial)
    best = min(cost for form, cost in trials.items() if form not in OURS)
    timed = {form: train for form, train in ready.items() if form in OURS or trials[form] < 1.5 * best}
    times = {form: t.best for form, t in interleave(timed, args.rounds, warmups=0).items()}
    rows = [
        (
            form,
            f"{trials[form] / trial * 1e3:.1f}",
            f"{times[form]:.3f}" if form in times else "too slow to race",
        )
        for form in sorted(ready, key=trials.get)
    ]
    print_table(title, ["form", "ms a step, in the trial", "seconds"], rows)
    peers = {form: cost for form, cost in times.items() if form not in OURS}
    for form in OURS:
        print(speedup(peers | {form: times[form]}, form))
    report(title, peers | {"Lissom": times["Lissom"]}, ready["Lissom"])


def in_fresh_process(args, part, form, **environment):
    paths = [f"--{name}={path}" for name in ("banking", "moby") if (path := getattr(args, name))]
    command = [sys.executable, __file__, *paths, "--parts", part, "--alone", form]
    done = subprocess.run(
        command, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True
    )
    return float(done.stdout.split()[-1])


def alone(args):
    """What `in_fresh_process` reads: the seconds to the end of the first step, or the peak megabytes."""
    if args.parts == ["start"]:
        samples, start = work.banking_samples(args.banking), time.perf_counter()
        work.banking(args.alone, samples)(1)
        return time.perf_counter() - start
    rows = work.paragraph_rows(args.moby)
    work.library(args.alone)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    train = work.minilm(args.alone, rows)
    train()
    train()
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return grown / (1e6 if sys.platform == "darwin" else 1e3)


def first_step(args):
    times = {}
    for form in ("Lissom", "padded", *([] if args.compile == "none" else ["padded, compiled"])):
        with tempfile.TemporaryDirectory() as empty:
            caches = {"LISSOM_CACHE_DIR": empty, "TORCHINDUCTOR_CACHE_DIR": empty}
            times[form] = in_fresh_process(args, "start", form, **caches)
    rows = [(form, f"{cost:.2f}") for form, cost in times.items()]
    print_table(
        "From import to the end of the first Banking77 step, with empty caches", ["form", "seconds"], rows
    )


def memory(args):
    rows = [
        (form, f"{in_fresh_process(args, 'memory', form):.0f}") for form in ("Lissom", "padded", "packed")
    ]
    print_table("Peak memory of MiniLM fine-tuning, beyond the imports", ["form", "MB"], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--banking", help="Banking77's train.csv, for the parts banking and start")
    parser.add_argument("--moby", help="a text with a paragraph on each line, for minilm and memory")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--compile", choices=("none", "best", "all"), default="best")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--alone", help=argparse.SUPPRESS)
    args = parser.parse_args()
    for name, parts in {"banking": {"banking", "start"}, "moby": {"minilm", "memory"}}.items():
        if parts & set(args.parts) and not getattr(args, name):
            parser.error(f"the parts {' and '.join(sorted(parts))} need --{name}")
    if args.alone:
        print(alone(args))
        return

    print(machine())
    if "memory" in args.parts:  # first, as a child's peak starts from its parent's size
        memory(args)
    if "start" in args.parts:
        first_step(args)
    if "banking" in args.parts:
        samples = work.banking_samples(args.banking)
        title = "One epoch of Banking77, in shuffled batches of 32"
        compare(title, lambda form: work.banking(form, samples), work.LAYOUTS, args, TRIAL_BATCHES)
    if "minilm" in args.parts:
        rows = work.paragraph_rows(args.moby)
        title = f"One MiniLM fine-tuning step, on {sum(map(len, rows))} tokens in {len(rows)} paragraphs"
        compare(title, lambda form: work.minilm(form, rows), work.LAYOUTS, args, 1)
    if "mlp" in args.parts:
        compare("20 steps of an MLP", lambda form: work.dense(form, "mlp"), ["PyTorch"], args, TRIAL_BATCHES)
    if "conv" in args.parts:
        layouts = ["PyTorch", "PyTorch, channels last"]
        compare("20 steps of a convolutional net", lambda form: work.dense(form, "conv"), layouts, args, 3)


if __name__ == "__main__":
    main()
