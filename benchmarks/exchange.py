"""Imports, checkpoints, the PyTorch bridge, and training on two MPI ranks."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from common import interleave, machine, print_table, report, seconds

import lissom as ls


def imports(args):
    import jax.numpy as jnp
    import pyarrow as pa

    table = []
    for count in (10**3, 10**5, args.megabytes * 10**6 // 10):
        values = np.frombuffer(np.arange(count, dtype=np.float32).tobytes(), np.float32)
        rows = pa.LargeListArray.from_arrays(np.linspace(0, count, 101).astype(np.int64), values)
        frozen = jnp.asarray(values)
        calls = {
            "Arrow, 100 rows": lambda rows=rows: ls.nested.from_arrow(rows).values(),
            "read-only DLPack": lambda values=values: ls.from_dlpack(values.__dlpack__(max_version=(1, 0))),
            "JAX": lambda frozen=frozen: ls.from_dlpack(frozen),
        }
        assert all(call()[-1].item() == values[-1] for call in calls.values())
        timings = interleave(calls, rounds=3, calls=20, pause=0)
        table.append([f"{count:,}", *(f"{timing.median * 1e6:.0f}" for timing in timings.values())])
    print_table("Import, median us", ["values", *calls], table)


def extra_megabytes(work):
    """The most memory that Python and NumPy, and so Lissom, take while the work runs."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.1f}"


def checkpoints(args):
    import safetensors.numpy

    ours = {f"layers.{n}.weight": ls.rand(args.megabytes * 4, 1024) for n in range(64)}
    theirs = {name: tensor.clone().numpy() for name, tensor in ours.items()}
    ls.sync(*ours.values())
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        mine, peer = Path(folder, "lissom"), Path(folder, "peer")

        def save(sync=False):
            safetensors.numpy.save_file(theirs, peer)
            if sync:
                with peer.open("rb") as file:
                    os.fsync(file.fileno())

        def summed(state):
            return sum(value.sum() for value in state.values()).item()

        def fresh(work):
            for path in (mine, peer):
                path.unlink(missing_ok=True)
            return seconds(work)

        pairs = [(fresh(lambda: ls.save(ours, mine)), fresh(save)) for _ in range(3)]
        times = {"save to a new file": np.min(pairs, 0)}
        ls.save(ours, mine)
        np.testing.assert_allclose(summed(ls.load(mine)), summed(safetensors.numpy.load_file(peer)), 1e-5)
        load = safetensors.numpy.load_file
        for name, rounds, *calls in [
            ("load", 3, lambda: ls.load(mine), lambda: load(peer)),
            ("load and add up", 3, lambda: summed(ls.load(mine)), lambda: summed(load(peer))),
            ("replace a file", 2, lambda: ls.save(ours, mine), save),
            (
                "the same, and wait for the disk",
                1,
                lambda: ls.save(ours, mine, durable=True),
                lambda: save(True),
            ),
        ]:
            timings = interleave(dict(enumerate(calls)), rounds, warmups=0, pause=0)
            times[name] = [timing.best for timing in timings.values()]
        mine.unlink()
        memory = [extra_megabytes(lambda: ls.save(ours, mine)), extra_megabytes(lambda: ls.load(mine))]
    for name, (a, b) in times.items():
        report(name, {"Lissom": a, "safetensors": b})
    print_table(
        f"A checkpoint of {sum(x.nbytes for x in theirs.values()) / 1e6:,.0f} MB",
        ["work", "Lissom ms", "safetensors ms", "ratio"],
        [[name, f"{a * 1e3:.1f}", f"{b * 1e3:.1f}", f"{b / a:.2f}x"] for name, (a, b) in times.items()],
    )
    print("Lissom's extra memory: {} MB to save, {} MB to load".format(*memory))


def bridge(args):
    import pooling
    import torch

    from lissom.torch_bridge import wrap

    @wrap
    def from_values(values, offsets, w):
        return pooling.ours(ls.nested.nested_tensor_from_jagged(values, offsets), w)

    forms = {"Lissom, jagged": (wrap(pooling.ours), pooling.jagged), "Lissom, values": (from_values, None)}
    for form in (pooling.hand_packed, pooling.as_bags, pooling.padded, pooling.jagged):
        forms[form.__name__] = (form, form)
        if not args.no_compile:
            forms[f"{form.__name__}, compiled"] = (torch.compile(form, dynamic=True), form)
    head, table = torch.nn.Linear(pooling.WIDTH, 1), []

    def step(function, inputs):
        """From a layer's output, through the pooling and a head, and back to that output and the weights."""
        return torch.autograd.grad(head(function(*inputs)).square().sum(), (inputs[0], inputs[-1]))[1]

    for rows, median in ((32, 10), (256, 20), (512, 60))[: args.sizes]:
        rng, w = np.random.default_rng(rows), torch.randn(pooling.WIDTH) / 8
        batches = [pooling.inputs(rng, rows, median, w) for _ in range(4)]
        for batch in batches:
            batch[None] = (batch[pooling.as_bags][0], batch[pooling.jagged][0].offsets(), w.requires_grad_())
            for form, (x, *rest) in list(batch.items())[1:]:
                batch[form] = (x.detach().requires_grad_(), *rest)
        expected, calls = step(pooling.hand_packed, batches[0][pooling.hand_packed]), {}
        for name, (function, form) in forms.items():
            try:
                actual = step(function, batches[0][form])
            except RuntimeError as error:
                print(f"{name} fails: {str(error).splitlines()[0]}")
            else:
                np.testing.assert_allclose(actual, expected, atol=1e-3 * expected.abs().max().item())
                calls[name] = lambda f=function, form=form, b=batches: [step(f, batch[form]) for batch in b]
        times = {name: t.best / len(batches) for name, t in interleave(calls, rounds=2, calls=2).items()}
        lissom = [times.pop(name) for name in list(forms)[:2]]
        report(f"bridge, {rows} rows", {"Lissom": min(lissom), **times})
        peer = min(times, key=times.get)
        cells = [f"{ours * 1e6:.0f} ({times[peer] / ours:.2f}x)" for ours in lissom]
        table.append([f"{rows} rows, median {median}", *cells, peer, f"{times[peer] * 1e6:.0f}"])
    header = ["batch", "jagged in, us", "values and offsets in, us", "best peer", "its us"]
    print_table("Attention pooling inside PyTorch, forward and backward", header, table)


def one_rank(args):
    """What each process of `ranks` runs. A single one trains the bare model."""
    sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
    import classify

    dist, results = ls.distributed, {}
    ls.set_num_threads(1)
    train, _, words, classes = classify.load(args.banking)
    lengths, size = [len(ids) for ids, _ in train], dist.get_world_size()
    for joined in (32, 64, 256):
        ls.manual_seed(0)
        model = classify.Classifier(words, classes)
        model = dist.DistributedDataParallel(model) if size > 1 else model
        optimizer = ls.optim.AdamW(model.parameters(), lr=2e-3)
        sampler = dist.DistributedTokenSampler(lengths, batch_size=joined // size)
        batches, steps = iter(ls.utils.data.DataLoader(train, batch_sampler=sampler)), args.samples // joined
        for count in (3, steps):  # the first few compile
            dist.barrier()
            start = time.perf_counter()
            for ids, labels in itertools.islice(batches, count):
                loss = ls.nn.functional.cross_entropy(model(ids), labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        dist.barrier()
        speed = steps * joined / (time.perf_counter() - start)
        results[joined] = speed, dist.all_reduce(loss.detach(), dist.ReduceOp.AVG).item()
    if dist.get_rank() == 0:
        print(json.dumps(results))


def ranks(args):
    if not args.banking:
        print("\nTraining on two ranks needs --banking")
        return

    def run(count):
        launcher = [Path(sys.executable).with_name("mpiexec"), "-localhost", "127.0.0.1", "-n", str(count)]
        script = [__file__, "--as-rank", "--banking", args.banking, "--samples", str(args.samples)]
        local = {"UCX_TLS": "self,sm", "MPIR_CVAR_CH4_NETMOD": "ucx"}
        return json.loads(
            subprocess.check_output([*launcher, sys.executable, *script], env=os.environ | local)
        )

    runs = [(run(1), run(2)) for _ in range(args.rounds)]
    one, two = ({batch: max(pair[n][batch] for pair in runs) for batch in runs[0][0]} for n in range(2))
    table = [
        [
            a,
            b,
            f"{one[a][0]:.0f}",
            f"{two[b][0]:.0f}",
            f"{two[b][0] / one[a][0]:.2f}x",
            f"{one[a][1]:.2f}, {two[b][1]:.2f}",
        ]
        for a, b in (("32", "64"), *zip(one, one, strict=True))
    ]
    header = ["one rank's batch", "two ranks' joined batch", "one rank", "two", "ratio", "last losses"]
    print_table("Training examples/classify.py, samples a second, one thread a rank", header, table)


PARTS = {part.__name__: part for part in (imports, checkpoints, bridge, ranks)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--banking", type=Path, help="the folder with Banking77's train.csv and test.csv")
    parser.add_argument("--samples", type=int, default=4096, help="to train on, for each batch size")
    parser.add_argument("--rounds", type=int, default=2, help="of training")
    parser.add_argument("--megabytes", type=int, default=1000, help="of the checkpoint")
    parser.add_argument("--folder", help="where the checkpoint goes (default: the temporary folder)")
    parser.add_argument("--sizes", type=int, default=3, help="how many batch sizes the bridge is timed on")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile's forms")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.as_rank:
        one_rank(args)
        return
    print(machine())
    for name in args.parts:
        PARTS[name](args)


if __name__ == "__main__":
    main()
