"""`DataLoader` with worker processes."""

import multiprocessing
import os
import random
import threading

import numpy as np
import pytest

import lissom as ls
from lissom.utils.data import DataLoader, IterableDataset, TensorDataset, get_worker_info

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


class Calls:
    """Sample `i` is `function(i)`."""

    def __init__(self, function, count=6):
        self.function, self.count = function, count

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.count


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("options", [{}, {"persistent_workers": True}, {"multiprocessing_context": "spawn"}])
def test_batches_are_those_of_one_process(options):
    dataset = TensorDataset(ls.nested.arange(range(7)), ls.arange(7.0) * 2)

    def passes(**options):
        ls.manual_seed(0)
        loader = DataLoader(dataset, 2, shuffle=True, **options)
        return [[x.tolist() for x in batch] for _ in range(2) for batch in loader]

    assert passes(num_workers=1 if "multiprocessing_context" in options else 2, **options) == passes()


def test_each_worker_and_pass_has_its_own_repeatable_random_numbers():
    def draws():
        ls.manual_seed(0)
        dataset = Calls(lambda _: (ls.default_generator.next_key(), random.random(), np.random.rand()), 2)
        loader = DataLoader(dataset, None, num_workers=2)
        return [number for _ in range(2) for sample in loader for number in sample]

    assert draws() == draws() and len(set(draws())) == 12


def test_workers_still_fork_once_python_has_settled_on_its_default():
    multiprocessing.get_start_method()
    assert list(DataLoader(Calls(lambda index: index, 2), None, num_workers=1)) == [0, 1]


def test_a_stream_divides_itself():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(range(self.start, self.start + 5 - 4 * get_worker_info().id))

    def prepare(number):
        get_worker_info().dataset.start = 10 * number

    loader = DataLoader(Stream(), 2, num_workers=2, worker_init_fn=prepare, persistent_workers=True)
    next(iter(loader))  # an unfinished pass leaves nothing behind
    for _ in range(2):
        assert [batch.tolist() for batch in loader] == [[0, 1], [10], [2, 3], [4]]
    assert get_worker_info() is None


def test_large_keys_and_batches_do_not_block_each_other():
    loader = DataLoader(range(300_000), 50_000, num_workers=1, collate_fn=ls.tensor)
    assert [batch[0].item() for batch in loader] == list(range(0, 300_000, 50_000))


@pytest.mark.parametrize(
    ("function", "options", "error", "cause"),
    [
        (lambda index: [0][index], {}, IndexError, "out of range"),
        (lambda index: os._exit(3), {}, RuntimeError, "worker 0 exited unexpectedly, with code 3"),
        (lambda index: threading.Event().wait(), {"timeout": 0.1}, RuntimeError, "timed out"),
        (lambda index: threading.Lock(), {}, TypeError, "pickle"),
        (int, {"worker_init_fn": lambda number: 1 / 0}, ZeroDivisionError, "division"),
    ],
)
def test_a_failure_in_a_worker_is_raised(function, options, error, cause):
    with pytest.raises(error, match=cause):
        list(DataLoader(Calls(function), None, num_workers=2, **options))
