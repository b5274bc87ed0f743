"""Threads, forks, spawned children and processes that share a cache: right results, and nothing hangs."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lissom as ls

PATIENCE = 120  # seconds after which something is taken to hang

WORK = """
import hashlib
import lissom as ls, lissom.nn.functional as F
ls.manual_seed(1)
x = ls.nested.nested_tensor([ls.randn(n, 24) for n in (3, 900, 0, 40)])
w = ls.randn(24, 24, requires_grad=True)
y = F.dropout(F.linear(x, w), 0.25).softmax(1).values()
ls.zeros(7, 24).index_add(0, ls.randint(7, (943,)), y).square().sum().backward()
print(hashlib.sha256(w.grad.numpy()).hexdigest(), ls.counters().builds)
"""


def start(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def output(child):
    words = child.communicate(timeout=PATIENCE)[0].split()
    assert child.returncode == 0
    return words


@contextlib.contextmanager
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def doubled_total(count, depth=1):
    x = ls.arange(count)
    for _ in range(depth):
        x = x * 2
    return x.sum().item() == count * (count - 1) // 2 << depth


def test_many_threads_record_compile_and_read_shared_lazy_tensors():
    weight = ls.tensor([[1.0, 2.0], [3.0, 4.0]])
    shared = [ls.full((n, 2), 1.0) @ weight for n in range(1, 60)]

    def work(number):
        own = ls.zeros(4)
        for n, lazy in enumerate(shared, 1):
            leaf = ls.ones(2, requires_grad=True)
            with ls.eager() if number == 0 else contextlib.nullcontext():
                scaled = lazy * leaf
            with ls.no_grad() if number % 2 else contextlib.nullcontext():
                assert (leaf * 2).requires_grad == (number % 2 == 0)
            scaled.sum().backward()
            own[n % 4] += 1
            assert leaf.grad.tolist() == [4 * n, 6 * n] and lazy[0].tolist() == [4, 6]
            assert lazy[lazy > 5].tolist() == [6] * n and doubled_total(n, number % 3)
        return own.tolist()

    with frequent_switches(), ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(8), timeout=PATIENCE)) == [[14, 15, 15, 15]] * 8


def test_far_more_threads_than_cores():
    usual = ls.get_num_threads()
    ls.set_num_threads(64)
    try:
        assert all(doubled_total(count) for count in range(2_000_000, 2_000_020))
    finally:
        ls.set_num_threads(usual)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_compiles_and_runs():
    pending, stop, results = ls.arange(1000) * 3, threading.Event(), []

    def busy():
        while not stop.is_set():
            results.append(doubled_total(1_000_000, len(results) % 12))

    def child():
        sys.exit(not (doubled_total(1_000_000, 13) and pending.sum().item() == 1498500))

    thread = threading.Thread(target=busy)
    thread.start()
    try:
        for _ in range(5):
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start()
            process.join(PATIENCE)
            process.kill()
            assert process.exitcode == 0
    finally:
        stop.set()
        thread.join(PATIENCE)
    assert results and all(results)


def test_a_spawned_child_takes_and_returns_lazy_tensors():
    with multiprocessing.get_context("spawn").Pool(1) as children:
        assert children.map_async(abs, [ls.arange(3) * -2]).get(PATIENCE)[0].tolist() == [0, 2, 4]


def test_processes_share_a_cache_while_one_is_killed_and_give_the_same_bits(tmp_path):
    settings = [{"LISSOM_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": str(seed)} for seed in range(4)]
    # This one dies half way through writing its second kernel.
    dying = f"""
import itertools, os, pathlib
write, count = pathlib.Path.write_bytes, itertools.count()
def half(path, content):
    last = next(count) == 1
    write(path, content[: len(content) // 2] if last else content)
    if last:
        os.kill(os.getpid(), {int(signal.SIGKILL)})
pathlib.Path.write_bytes = half
{WORK}"""
    victim = start(dying, **settings[0])
    victim.communicate(timeout=PATIENCE)
    assert victim.returncode == -signal.SIGKILL
    racing = [start(WORK, **setting) for setting in settings[1:3]]
    (first, _), (second, _) = map(output, racing)
    assert first == second
    assert output(start(f"import lissom\nlissom.set_num_threads(3)\n{WORK}", **settings[3])) == [first, "0"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_idle_workers_go_to_sleep():
    def threads():
        return set(Path("/proc/self/task").iterdir())

    usual = ls.get_num_threads()
    ls.set_num_threads(usual + 1)
    before = threads()
    try:
        assert ls.tensor(np.ones(4_000_000)).sum().item() == 4_000_000
        workers, deadline = threads() - before, time.monotonic() + PATIENCE
        assert len(workers) == usual
        while {(worker / "stat").read_text().rsplit(")")[-1].split()[0] for worker in workers} != {"S"}:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    finally:
        ls.set_num_threads(usual)
