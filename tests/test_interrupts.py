"""A KeyboardInterrupt stops a long program, and wherever it strikes, every tensor stays right."""

import contextlib
import itertools
import signal
import sys

import pytest

import lissom as ls
from lissom.backends.cpu import threads
from lissom.runtime import devices


@contextlib.contextmanager
def interrupted_at_pause(count):
    """Raises as Python would on its return from native code, which is where it sees signals."""
    ls.ones(2).sum().item()
    pool = devices._named("llvm").pool
    run, calls = pool.run, itertools.count(1)

    def interrupting(frame):
        more = run(frame)
        if next(calls) == count:
            raise KeyboardInterrupt
        return more

    pool.run = interrupting
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        pool.run = run


def test_a_signal_stops_a_program_that_would_run_for_hours():
    x = ls.arange(3_000_000.0)
    ls.sync(x)
    x[0] = 5.0
    endless = (x[:, None] * x).sin().sum(1)
    ls.explain(endless)  # compiles it, so that the signal meets native code
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            ls.sync(endless)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert endless.is_lazy and x[:3].tolist() == [5, 1, 2]


def test_an_update_followed_by_long_work_is_made_once():
    side = int((threads.SLICE_WORK * ls.get_num_threads() / 8) ** 0.5)
    x = ls.zeros(side) + ls.zeros(side)
    ls.sync(x)
    x[:2] += 1
    total = (x[:, None] * x).sin().sum(1)
    with interrupted_at_pause(1):
        ls.sync(total)
    assert total.is_lazy and x[:3].tolist() == [1, 1, 0]


def test_an_interrupt_after_the_last_kernel_keeps_its_results():
    weight = ls.tensor([1.0, 2.0])
    address = weight._read().data.ptr
    weight.mul_(3)
    with interrupted_at_pause(1):
        ls.sync(weight)
    assert not weight.is_lazy and weight._read().data.ptr == address and weight.tolist() == [3, 6]


@pytest.mark.parametrize("profiled", [False, True])
def test_an_interrupt_at_any_line_of_a_run_loses_nothing(profiled):
    def step():
        weight, table = ls.tensor([1.0, 2.0]), ls.tensor([0.0, 0.0, 0.0])
        table[1:] += 1
        table[:2] += 2
        weight.mul_(table.sum())
        return weight, table

    ls.sync(*step())
    for target in itertools.count():
        weight, table = step()
        lines = itertools.count()

        def trace(frame, event, _, lines=lines, target=target):
            # Python sees no signal between taking a lock and entering its block.
            if event == "line" and frame.f_code.co_name != "evaluate" and next(lines) == target:
                raise KeyboardInterrupt
            return trace

        with ls.profile() if profiled else contextlib.nullcontext(), contextlib.suppress(KeyboardInterrupt):
            sys.settrace(trace)
            try:
                ls.sync(weight, table)
            finally:
                sys.settrace(None)
        assert (weight.tolist(), table.tolist()) == ([6, 12], [2, 3, 1]), target
        if next(lines) <= target:
            break
    assert target > 50
