"""Precision, threads, the disk cache, and code for other processors."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from oracle import assert_matches, ours

import lissom as ls
from lissom.backends import cache

SCRIPT = """
import lissom as ls, lissom.nn.functional as F
x = ls.nested.nested_tensor([ls.ones(n, 2, 24) for n in (3, 21)]).transpose(1, 2)
y = F.scaled_dot_product_attention(x, x, F.linear(x, ls.tensor([[1.0] * 24] * 40)))
print(round(F.layer_norm(y, (40,)).sum().item() + F.gelu(y).mean().item()), ls.counters().builds)
"""


def run(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout.split()


@pytest.mark.parametrize("shape", [(50_000_000,), (2, 25_000_000), (12_500_000, 4)])
def test_long_float32_sums_are_accurate(shape):
    x = ls.tensor(np.full(shape, 0.1, np.float32))
    np.testing.assert_allclose(x.sum(int(np.argmax(shape))).numpy(), 0.1 * max(shape), rtol=1e-5)
    rows = ls.nested.nested_tensor_from_jagged(x.view(-1), [0, 50_000_000])
    np.testing.assert_allclose(rows.sum(1).numpy(), 5e6, rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int64])
def test_matmul_at_the_edges_of_its_tiles(dtype):
    for rows, inner, columns in [
        (1, 1, 1),
        (5, 0, 3),
        (7, 385, 17),
        (97, 800, 65),
        (13, 31, 130),
        (200, 3, 2),
    ]:
        a, b = (torch.randint(-3, 4, shape).to(dtype) for shape in ((rows, inner), (inner, columns)))
        for right in (ours(b), ours(b.t()).t(), ours(b) + 0):
            assert_matches(ours(a) @ right, (a.double() @ b.double()).to(dtype))


def test_results_do_not_depend_on_the_number_of_threads():
    def compute(threads):
        ls.set_num_threads(threads)
        ls.manual_seed(3)
        x = ls.randn(3000, 200)
        return (x.t() @ x).sum().item(), x.softmax(0).var().item()

    usual = ls.get_num_threads()
    try:
        assert compute(1) == compute(2) == compute(7)
    finally:
        ls.set_num_threads(usual)


def sum_of_doubles(n):
    return (ls.arange(n) * 2).sum().item()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_python_threads_and_forked_children():
    counts = range(1_000_000, 1_000_024)
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(sum_of_doubles, counts)) == [n * (n - 1) for n in counts]
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert children.map_async(sum_of_doubles, counts).get(60) == [n * (n - 1) for n in counts]


def test_a_second_process_builds_nothing_and_damage_costs_only_time(tmp_path):
    answer, built = run(SCRIPT, LISSOM_CACHE_DIR=str(tmp_path))
    assert answer == "24" and int(built) > 0
    assert run(SCRIPT, LISSOM_CACHE_DIR=str(tmp_path)) == ["24", "0"]
    first, second, third, *_ = tmp_path.iterdir()
    first.write_bytes(third.read_bytes())
    second.write_bytes(b"")
    third.write_bytes(third.read_bytes()[:-40])
    assert run(SCRIPT, LISSOM_CACHE_DIR=str(tmp_path)) == ["24", "3"]
    assert run(SCRIPT, LISSOM_CACHE_DIR=str(first / "not a folder")) == ["24", built]


def test_pruning_drops_the_oldest_kernels_and_nothing_else(tmp_path):
    for age, name in enumerate(["a" * 40 + ".bin", "b" * 40 + ".bin", "weights.bin"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1000 - age,) * 2)
    cache.prune(tmp_path, 150)
    assert sorted(path.name[0] for path in tmp_path.iterdir()) == ["a", "w"]


@pytest.mark.parametrize(
    "machine",
    [
        ("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f"),
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
    ],
)
def test_kernels_compile_for_other_processors(machine, tmp_path):
    also_compile = f"""
from lissom.backends.cpu import backend, kernel, machine, threads
from lissom.compiler.plan import plan
other, build, sizes = machine.Machine(*{machine}), backend.CpuBackend.build, []
def both(self, graph):
    for listing in plan(graph, other.target).kernels:
        sizes.append(len(other.compile(kernel.source(listing, other))))
    return build(self, graph)
backend.CpuBackend.build = both
{SCRIPT}
print(len(sizes), min(sizes + [len(other.compile(threads.source(other)))]))
"""
    *_, kernels, smallest = run(also_compile)
    assert int(kernels) > 4 and int(smallest) > 0


@pytest.mark.parametrize("columns", [0, 2, 17, 40, 80])
def test_narrow_products_and_their_gradients(columns):
    x, w = torch.randn(101, 19, requires_grad=True), torch.randn(19, columns, requires_grad=True)
    mine = [ours(part.detach()).requires_grad_() for part in (x, w)]
    with ls.static_shapes():
        result = mine[0] @ mine[1]
        assert_matches(result.detach(), x @ w)
        gradients = ls.autograd.grad(result.sin().sum(), mine)
        for actual, expected in zip(gradients, torch.autograd.grad((x @ w).sin().sum(), (x, w)), strict=True):
            assert_matches(actual, expected, 1e-4)


@pytest.mark.parametrize("step", [2, 3, 4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_near_strides(step, dtype):
    for count in (1, 15 * step + 1, 40 * step + 2):
        x = torch.arange(count).to(dtype)
        assert_matches(ours(x)[::step] + 1, x[::step] + 1)
        assert_matches(ours(x)[::step].sum(), x[::step].sum())
        assert_matches(
            ls.nn.functional.pad(ours(x)[::step], (3, 2)), torch.nn.functional.pad(x[::step], (3, 2))
        )
