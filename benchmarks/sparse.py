"""CSR times dense on a graph, against SciPy and PyTorch; and a training step on a large embedding table."""

import argparse
import statistics
import warnings

import numpy as np
import scipy.sparse
import torch
from common import SEED, interleave, machine, print_table, report

import lissom as ls

COLUMNS = (1, 16, 128)
BATCHES = 8  # of different lengths, in each timed call
OPTIMISERS = ("SGD", "Adagrad", "SparseAdam")


def read_graph(path):
    """The edges of a file with two node ids a line, renumbered from 0."""
    ids, edges = np.unique(np.loadtxt(path, np.int64), return_inverse=True)
    return len(ids), edges.reshape(-1, 2)


def enlarged(count, edges, times, rng):
    """A random lift: each node has `times` copies, and an edge joins each to a random copy of its other end.
    Degrees stay as they were, and no block of the matrix fits in a cache."""
    rows = np.arange(times)[:, None] * count + edges[:, 0]
    columns = rng.integers(times, size=rows.shape) * count + edges[:, 1]
    return count * times, np.stack([rows.ravel(), columns.ravel()], 1)


def computed(x):
    ls.sync(x)
    return x


def time_product(matrix, columns, rng):
    x = rng.standard_normal((matrix.shape[1], columns), np.float32)
    ours, dense, theirs = ls.sparse.from_scipy(matrix), ls.tensor(x), torch.tensor(x)
    parts = (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
    csr = torch.sparse_csr_tensor(*map(torch.tensor, parts), matrix.shape)  # MKL takes int32 as it is
    calls = {
        "Lissom": lambda: computed(ours @ dense),
        "SciPy": lambda: matrix @ x,
        "PyTorch": (lambda: csr @ theirs) if columns > 1 else (lambda: csr.mv(theirs[:, 0])[:, None]),
    }
    expected = matrix @ x
    for call in calls.values():
        np.testing.assert_allclose(np.asarray(call())[::7], expected[::7], atol=1e-3)
    repeats = int(np.clip(2e7 // (matrix.nnz * columns), 1, 50))
    timings = interleave(calls, rounds=3, calls=repeats, warmups=min(repeats, 10))
    times = {name: timing.best for name, timing in timings.items()}
    report(f"CSR of {matrix.shape[0]} rows times {columns} columns", times, calls["Lissom"])
    return times


def products(path, times):
    rng, graph, rows, ratios = np.random.default_rng(SEED), read_graph(path), [], []
    for count, edges in (graph, enlarged(*graph, times, rng)):
        weights = rng.standard_normal(len(edges), np.float32)
        matrix = scipy.sparse.csr_array((weights, tuple(edges.T.astype(np.int32))), shape=(count, count))
        for columns in COLUMNS:
            took = time_product(matrix, columns, rng)
            ratios.append(min(took["SciPy"], took["PyTorch"]) / took["Lissom"])
            cells = [f"{seconds * 1e6:.0f}" for seconds in took.values()]
            rows.append([count, matrix.nnz, columns, *cells, f"{ratios[-1]:.2f}x"])
    header = ["rows", "entries", "columns", "Lissom us", "SciPy us", "PyTorch us", "ratio to the better"]
    print_table("CSR times dense, float32", header, rows)
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}x")


def trainer(library, table, name, batches):
    """Mean-pooled bags against targets. Each step makes its tensors from NumPy arrays, and reads its loss."""
    layer = library.nn.EmbeddingBag.from_pretrained(library.tensor(table), freeze=False, sparse=True)
    optimiser = getattr(library.optim, name)(layer.parameters(), lr=0.01)

    def step(indices, offsets, targets):
        optimiser.zero_grad()
        pooled = layer(library.tensor(indices), library.tensor(offsets))
        loss = (pooled - library.tensor(targets)).square().sum()
        loss.backward()
        optimiser.step()
        return loss.item()

    return lambda: [step(*batch) for batch in batches]


def steps(rows, width, bags):
    rng, results = np.random.default_rng(SEED), []
    table = rng.standard_normal((rows, width), np.float32)
    draws = {
        "uniform": lambda count: rng.integers(rows, size=count),
        "Zipf": lambda count: (rows ** rng.random(count)).astype(np.int64) * 1_000_003 % rows,
    }
    for kind, draw in draws.items():
        batches = []
        for _ in range(BATCHES):
            lengths = np.clip(rng.lognormal(np.log(12), 1.0, bags), 0, 400).astype(np.int64)
            targets = rng.standard_normal((bags, width), np.float32)
            batches.append((draw(lengths.sum()), lengths.cumsum() - lengths, targets))
        for name in OPTIMISERS:
            calls = {
                "Lissom": trainer(ls, table, name, batches),
                "PyTorch": trainer(torch, table, name, batches),
            }
            np.testing.assert_allclose(calls["Lissom"](), calls["PyTorch"](), rtol=1e-3)
            mine, theirs = (timing.best / BATCHES for timing in interleave(calls, rounds=3).values())
            report(f"{name} on a table, {kind} indices", {"Lissom": mine, "PyTorch": theirs})
            results.append([kind, name, f"{mine * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{theirs / mine:.2f}x"])
            del calls  # frees the tables
    title = f"A step on a {rows:,} x {width} table, {bags} bags of log-normal length (median 12)"
    print_table(title, ["indices", "optimiser", "Lissom ms", "PyTorch ms", "ratio"], results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", help="an edge list, such as SNAP's as20graph.txt; the products need it")
    parser.add_argument("--parts", nargs="+", choices=("products", "steps"), default=("products", "steps"))
    parser.add_argument("--times", type=int, default=100, help="how much larger the second graph is")
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the table")
    parser.add_argument("--width", type=int, default=64, help="of the table")
    parser.add_argument("--bags", type=int, default=1024, help="in a step")
    options = parser.parse_args()
    if "products" in options.parts and not options.graph:
        parser.error("the products need --graph")
    warnings.simplefilter("ignore")
    print(machine())
    if "products" in options.parts:
        products(options.graph, options.times)
    if "steps" in options.parts:
        steps(options.rows, options.width, options.bags)


if __name__ == "__main__":
    main()
