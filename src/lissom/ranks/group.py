"""The ranks of a job, and keeping them in step.

MPI waits for ever for a rank that has left, and reads garbage from one that is making another call. So before
each collective the ranks tell each other what they are about to do, and one that leaves tells them that.
"""

from __future__ import annotations

import atexit
import faulthandler
import importlib.util
import os
import sys
import time
from datetime import timedelta
from typing import Any

import lissom as ls

_LEAVING = "has left the job"
_PATIENCE = timedelta(minutes=10)


class DistError(RuntimeError):
    """A rank has left, or the ranks are making different calls."""


def _wait_for_every_rank_to_join(timeout: timedelta) -> tuple[Any, Any]:
    """Nothing tells of a rank that dies before it joins, and MPI's wait cannot be interrupted. So a watchdog
    ends this process, with a traceback that names this function."""
    faulthandler.dump_traceback_later(timeout.total_seconds(), exit=True, file=2)
    try:
        from mpi4py import MPI

        return MPI, MPI.COMM_WORLD.Dup()  # so that no message meets one of the user's own
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("MPI needs mpi4py: install Lissom with its [mpi] extra") from error
    finally:
        faulthandler.cancel_dump_traceback_later()


class Group:
    def __init__(self, timeout: timedelta) -> None:
        self.mpi, self.comm = _wait_for_every_rank_to_join(timeout)
        self.rank, self.size = self.comm.rank, self.comm.size
        self.broken: str | None = None  # why no more calls can be made
        self._process = os.getpid()

    def agree(self, call: str, own: Any = None) -> list[Any]:
        """Checks that every rank is making this call, and gives each one's `own`."""
        if self.broken:
            raise DistError(self.broken)
        calls, values = zip(*self.comm.allgather((call, own)), strict=True)
        if _LEAVING in calls:
            self.broken = f"rank {calls.index(_LEAVING)} {_LEAVING}, while rank {self.rank} called {call}"
            raise DistError(self.broken)
        for rank, other in enumerate(calls):
            if other != call:
                raise DistError(f"rank {self.rank} called {call}, but rank {rank} called {other}")
        return list(values)

    def leave(self) -> None:
        if not self.broken and os.getpid() == self._process and not self.mpi.Is_finalized():
            self.broken = "this rank has left the job"
            self.comm.allgather((_LEAVING, None))

    def share_cores(self) -> None:
        """Ranks that may run on the same cores would otherwise each start a thread for all of them."""
        cores = os.sched_getaffinity(0) if sys.platform == "linux" else set(range(os.cpu_count() or 1))
        machine = self.comm.Split_type(self.mpi.COMM_TYPE_SHARED)
        sharing = sum(not cores.isdisjoint(other) for other in machine.allgather(cores))
        machine.Free()
        if sharing > 1:
            from lissom.backends.cpu.threads import usable_cores

            ls.set_num_threads(max(1, min(ls.get_num_threads(), usable_cores() // sharing)))

    def end_job_on_errors(self) -> None:
        report = sys.excepthook

        def abort(*error: Any) -> None:
            try:
                report(*error)
                sys.stdout.flush()
                sys.stderr.flush()
                time.sleep(1)  # on an abort, the launcher drops what it has not yet passed on
            finally:
                self.mpi.COMM_WORLD.Abort(1)

        sys.excepthook = abort


_groups: list[Group] = []


def world(timeout: timedelta = _PATIENCE) -> Group:
    """The job's ranks. The first call joins them."""
    if not _groups:
        _groups.append(group := Group(timeout))
        if group.size > 1:
            group.end_job_on_errors()
            atexit.register(group.leave)
            group.share_cores()
    return _groups[0]


def init_process_group(backend: str | None = None, *, timeout: timedelta | None = None) -> None:
    """Joins the job, and divides each machine's cores among its ranks. Any other call here does so too.

    From then on, an uncaught exception in any rank ends them all. So does one that has not joined within
    `timeout`, by default 10 minutes. Without `mpiexec` there is one rank.
    """
    if backend not in (None, "mpi"):
        raise ValueError(f"the only backend is 'mpi', not {backend!r}; start the ranks with mpiexec")
    if not is_initialized():
        _groups.clear()
    world(timeout or _PATIENCE)


def destroy_process_group() -> None:
    """Leaves the job, once every other rank has left or is making a collective call, which then fails."""
    if _groups:
        _groups[0].leave()


def is_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def is_initialized() -> bool:
    """Whether this process has joined the job, and not left it."""
    return bool(_groups) and not _groups[0].broken


def get_rank() -> int:
    """This process's number in the job, from 0."""
    return world().rank


def get_world_size() -> int:
    """The number of ranks in the job."""
    return world().size
