"""The processes that load a `DataLoader`'s batches."""

from __future__ import annotations

import collections
import itertools
import os
import pickle
import signal
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import lissom as ls

_BATCH, _END, _ERROR = range(3)


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's number, how many there are, its seed for this pass, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """The facts about this worker process; None outside one. An `IterableDataset` divides itself by them."""
    return _info


class WorkerTraceback(Exception):
    """Where in a worker an exception was raised."""


class Workers:
    """Each does the tasks that it is sent, in order. So batches come in the order of a single process."""

    def __init__(self, fetcher: Any, count: int, prepare: Callable[[int], Any] | None, context: Any) -> None:
        import multiprocessing

        if context is None and sys.platform == "linux":
            # The default, forkserver, cannot send a lambda, and looks chosen once a process is spawned.
            context = "spawn" if multiprocessing.get_start_method(allow_none=True) == "spawn" else "fork"
        if context is None or isinstance(context, str):
            context = multiprocessing.get_context(context)
        self._processes: list[Any] = []
        self._pipes: list[Any] = []
        self.stop = weakref.finalize(self, _stop, self._processes, self._pipes, os.getpid())
        self.busy = False
        for number in range(count):
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            arguments = (theirs, fetcher, number, count, prepare)
            process = context.Process(target=_serve, args=arguments, daemon=True)
            with theirs:
                process.start()
            self._processes.append(process)

    def batches(self, keys: Iterable[Any], seed: int, ahead: int, timeout: float) -> Iterator[Any]:
        """One pass. If it is left unfinished, answers are still on their way, so the workers are stopped."""
        keys, self.busy = iter(keys), True
        asked: collections.deque[int] = collections.deque()  # whose answers are due, in order

        def ask(number: int) -> None:
            for key in itertools.islice(keys, 1):
                self._send(number, (key,))
                asked.append(number)

        try:
            for number in range(len(self._pipes)):
                self._send(number, (seed + number) % 2**63)
            for number in list(range(len(self._pipes))) * ahead:
                ask(number)
            while asked:
                kind, batch = self._receive(number := asked.popleft(), timeout)
                if kind == _BATCH:
                    ask(number)
                    yield batch
            self.busy = False
        finally:
            if self.busy:
                self.stop()

    def _send(self, number: int, task: Any) -> None:
        try:
            self._pipes[number].send_bytes(pickle.dumps(task))
        except ConnectionError:
            raise self._death(number) from None

    def _receive(self, number: int, timeout: float) -> tuple[int, Any]:
        try:
            if timeout and not self._pipes[number].poll(timeout):
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
            message = self._pipes[number].recv_bytes()
        except EOFError, OSError:
            raise self._death(number) from None
        kind, value = pickle.loads(message)
        if kind == _ERROR:
            raise value[0] from WorkerTraceback(f"in DataLoader worker {number}\n\n{value[1]}")
        return kind, value

    def _death(self, number: int) -> RuntimeError:
        process = self._processes[number]
        process.join(5)
        return RuntimeError(f"DataLoader worker {number} exited unexpectedly, with code {process.exitcode}")


def _stop(processes: list[Any], pipes: list[Any], parent: int) -> None:
    if os.getpid() == parent:  # a later worker inherits this object too
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
        for pipe in pipes:
            pipe.close()


def _serve(pipe: Any, fetcher: Any, number: int, count: int, prepare: Callable[[int], Any] | None) -> None:
    """A worker's life. A task is a seed, which starts a pass, or a tuple with the key of a batch."""
    import multiprocessing
    import queue
    import random
    import traceback

    global _info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and stops us
    ls.set_num_threads(1)
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # Threads keep both directions of the pipe moving, so that neither side waits for a full one.
    _repeat(lambda: tasks.put(pipe.recv_bytes()))
    _repeat(lambda: pipe.send_bytes(answers.get()))
    _repeat(lambda: (multiprocessing.parent_process().join(), os._exit(1)))  # type: ignore[union-attr]
    while True:
        try:
            task = pickle.loads(tasks.get())
            if type(task) is tuple:
                batches = fetcher.fetch(*task)
                print(end="", flush=True)  # a worker is stopped by a kill, which would lose what it printed
                answers.put(pickle.dumps((_BATCH, *batches) if batches else (_END, None), protocol=5))
                continue
            first, _info = _info is None, WorkerInfo(number, count, task, fetcher.dataset)
            ls.manual_seed(task)
            random.seed(task)
            np.random.seed(divmod(task, 2**32))
            if first and prepare:
                prepare(number)
            fetcher.restart()
        except Exception as error:
            answers.put(pickle.dumps((_ERROR, (_portable(error), traceback.format_exc()))))


def _repeat(step: Callable[[], object]) -> None:
    def loop() -> None:
        try:
            while True:
                step()
        except EOFError, OSError:  # the parent has gone
            os._exit(1)

    threading.Thread(target=loop, daemon=True).start()


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:  # such as one whose constructor takes other arguments than it keeps
        return RuntimeError(f"{type(error).__name__}: {error}")
