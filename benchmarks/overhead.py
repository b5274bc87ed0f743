"""What Lissom costs where the work is small: an op, a compiled call, a first call, and the import."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from common import SEED, interleave, machine, print_table, report

UNFUSED = "torch op by op"  # otherwise each of its layers is one native op, which leaves nothing to compile
PARTS = ("chain", "call", "encoder", "import")
OPS = 150


def with_numbers(t, x, w):
    for _ in range(OPS // 3):
        x = (x * w + 0.5).tanh()
    return x.sum().item()


def with_functions(t, x, w):
    for _ in range(OPS // 3):
        x = t.relu(x * 1.01 + 0.01)
    return x.sum().item()


def all_held(t, x, w):
    """A variable refers to every result, so each must be stored."""
    held = []
    for _ in range(OPS // 3):
        held += [x := x * w, x := x + 0.5, x := x.tanh()]
    return x.sum().item()


def chain(tiny):
    import torch

    import lissom as ls

    arrays, repeats, rows = (
        np.random.default_rng(SEED).normal(size=(2, 16)).astype(np.float32),
        2 if tiny else 50,
        [],
    )
    for work in (with_numbers, with_functions, all_held):
        calls = {}
        for t in (ls, torch):
            operands = (t, *map(t.tensor, arrays))
            calls[t.__name__] = lambda work=work, operands=operands: [work(*operands) for _ in range(repeats)]
        np.testing.assert_allclose(*(call() for call in calls.values()), rtol=1e-3)
        timings = interleave(calls, rounds=2 if tiny else 7, calls=3, pause=0.02)
        ours, theirs = (timing.best / repeats / OPS * 1e6 for timing in timings.values())
        report(f"an op, {work.__name__}", {"Lissom": ours / 1e6, "PyTorch": theirs / 1e6})
        rows.append(
            [work.__name__.replace("_", " "), f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x"]
        )
    print_table(
        f"A chain of {OPS} small ops, recorded, run and read",
        ["chain", "Lissom us an op", "PyTorch", "ratio"],
        rows,
    )


def elementwise(x):
    return (x * 2 + 1).relu()


def row_sums(x):
    return (x * x).sum(1) / x.shape[0]


def call(tiny):
    import torch

    import lissom as ls

    rng = np.random.default_rng(SEED)
    arrays = [
        rng.normal(size=(rows, 8)).astype(np.float32) for rows in rng.permutation(8 if tiny else 256) + 2
    ]
    rows = []
    for work in (elementwise, row_sums):
        contenders = {
            "Lissom": (ls, ls.compile(work)),
            "torch.compile": (torch, torch.compile(work, dynamic=True)),
            "PyTorch eager": (torch, work),
        }
        calls = {}
        for name, (t, function) in contenders.items():
            inputs = list(map(t.tensor, arrays))
            np.testing.assert_allclose(function(inputs[0]).numpy(), work(torch.tensor(arrays[0])), rtol=1e-4)

            def run(function=function, inputs=inputs):
                for x in inputs:
                    function(x)

            calls[name] = run
        timings = interleave(calls, rounds=2 if tiny else 5, calls=5)
        assert (
            contenders["Lissom"][1].traces == 1 and not contenders["Lissom"][1](ls.tensor(arrays[0])).is_lazy
        )
        times = [timing.best / len(arrays) * 1e6 for timing in timings.values()]
        report(
            f"a compiled call, {work.__name__}", {"Lissom": times[0] / 1e6, "torch.compile": times[1] / 1e6}
        )
        rows.append(
            [work.__name__.replace("_", " "), *(f"{us:.1f}" for us in times), f"{times[1] / times[0]:.1f}x"]
        )
    header = ["function", "Lissom us", "torch.compile", "PyTorch eager", "against torch.compile"]
    print_table("One call of a small compiled function, with another size each time", header, rows)


def first_call(library, layers):
    """In a process of its own, prints the seconds that a compiled encoder takes to give its first answer."""
    t = __import__(library.split()[0])
    if library == UNFUSED:
        t.backends.mha.set_fastpath_enabled(False)
    rng, width = np.random.default_rng(SEED), 384
    layer = t.nn.TransformerEncoderLayer(width, 12, 4 * width, 0.0, "gelu", batch_first=True)
    model = t.nn.TransformerEncoder(layer, layers).eval()
    shapes = {name: tuple(value.shape) for name, value in sorted(model.state_dict().items())}
    weights = {name: rng.normal(0, 0.05, shape).astype(np.float32) for name, shape in shapes.items()}
    model.load_state_dict({name: t.tensor(array) for name, array in weights.items()})
    x = t.tensor(rng.normal(size=(4, 24, width)).astype(np.float32))
    start = time.perf_counter()
    with t.no_grad():
        result = t.compile(model, dynamic=True)(x).numpy()
    print(time.perf_counter() - start, np.abs(result).mean())


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, stdout=subprocess.PIPE, check=True
    )
    return list(map(float, done.stdout.split()))


def encoder(tiny):
    layers, found = 1 if tiny else 6, {}
    for library in ("lissom", "torch", UNFUSED):
        with tempfile.TemporaryDirectory() as cache:
            caches = {"LISSOM_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache, "TMPDIR": cache}
            found[library] = python(__file__, "--first-call", library, str(layers), **caches)
    (ours, our_mean), rows = found.pop("lissom"), []
    for library, (theirs, their_mean) in found.items():
        np.testing.assert_allclose(our_mean, their_mean, rtol=1e-3)
        report(f"an encoder's first call, {library}", {"Lissom": ours, "torch.compile": theirs})
        rows.append([library, f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x"])
    title = f"First call of a compiled {layers}-layer encoder, empty cache"
    print_table(title, ["peer", "Lissom s", "torch.compile", "ratio"], rows)


def importing(tiny):
    rows = []
    for name in ("lissom", "numpy", "torch"):
        code = f"import time; start = time.perf_counter(); import {name}; print(time.perf_counter() - start)"
        rows.append([name, f"{min(python('-c', code)[0] for _ in range(1 if tiny else 4)):.3f}"])
    print_table("Import, NumPy's included", ["package", "s"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--tiny", action="store_true", help="use sizes too small to mean anything")
    parser.add_argument("--first-call", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.first_call:
        first_call(options.first_call[0], int(options.first_call[1]))
        return
    print(machine())
    for part in options.only:
        dict(zip(PARTS, (chain, call, encoder, importing), strict=True))[part](options.tiny)


if __name__ == "__main__":
    main()
