"""The thread pool, and the native loop that runs a program's kernels on it.

A job is one kernel's tasks, cut into chunks. Its `ticket` holds the job's number above and the count of
unclaimed chunks below. A thread claims a chunk by lowering the ticket, and reads the job only afterwards: the
job cannot end before that chunk does. So a worker that is late or descheduled holds nobody up.

Which chunk it gets is settled next. Each thread has a lane of neighbouring chunks and works from its front,
which keeps its prefetches and its cache useful. When that is empty it takes from the back of another's.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from string import Template
from typing import Any

from lissom.backends.cpu import loading, machine

# The pool's words. Those that threads fight over have a cache line each.
_POOL = {"ticket": 0, "done": 16, "sleepers": 32, "stop": 33, "threads": 34, "started": 35}
_POOL |= {"kernel": 48, "frame": 49, "slots": 50, "first": 51, "tasks": 52, "chunks": 53, "width": 54}
_POOL |= {
    "mutex": 64,
    "wake": 80,
    "lanes": 96,
}
# The first words of a program's frame. Once launch `final` has begun, the program runs on to its end.
HEADER = {"launch": 0, "task": 1, "scratch": 2, "stride": 3, "pool": 4, "table": 5, "launches": 6, "final": 7}

SPINS = 1 << 15  # about half a millisecond: enough to stay awake between two programs of a loop
YIELDS = 1 << 11  # spins after which a worker offers its core to any thread that has none
PARALLEL_WORK = 200_000.0  # a few microseconds
SLICE_WORK = 2.0**30  # for each thread: a fraction of a second, after which Python gets to see signals

_SOURCE = Template("""
define internal i1 @help(ptr %pool, i64 %id) nounwind {
  $pool_fields
  %seen = load atomic i64, ptr %ticket seq_cst, align 8
  %left = and i64 %seen, 4294967295
  %room = load atomic i64, ptr %chunks monotonic, align 8
  %open = icmp ne i64 %left, 0
  %wanted = icmp ult i64 %id, %room
  %try = and i1 %open, %wanted
  br i1 %try, label %claim, label %idle
claim:
  %lower = sub i64 %seen, 1
  %swap = cmpxchg ptr %ticket, i64 %seen, i64 %lower seq_cst seq_cst
  %won = extractvalue {i64, i1} %swap, 1
  br i1 %won, label %choose, label %again
choose:
  %lane = phi i64 [%id, %claim], [%lane, %take], [%next.lane, %move]
  %lane.at = getelementptr [16 x i64], ptr %lanes, i64 %lane
  %ends = load atomic i64, ptr %lane.at monotonic, align 8
  %front = and i64 %ends, 4294967295
  %back = lshr i64 %ends, 32
  %empty = icmp eq i64 %front, %back
  br i1 %empty, label %move, label %take
move:
  %lane.count = load i64, ptr %width
  %beyond = add i64 %lane, 1
  %next.lane = urem i64 %beyond, %lane.count
  br label %choose
take:
  %mine = icmp eq i64 %lane, %id
  %last = sub i64 %back, 1
  %chunk = select i1 %mine, i64 %front, i64 %last
  %change = select i1 %mine, i64 1, i64 -4294967296
  %shorter = add i64 %ends, %change
  %taking = cmpxchg ptr %lane.at, i64 %ends, i64 %shorter monotonic monotonic
  %taken = extractvalue {i64, i1} %taking, 1
  br i1 %taken, label %run, label %choose
run:
  %function = load ptr, ptr %kernel
  %arguments = load ptr, ptr %frame
  %numbers = load ptr, ptr %slots
  %start = load i64, ptr %first
  %count = load i64, ptr %tasks
  %before = mul i64 %chunk, %count
  %after = add i64 %before, %count
  %low = udiv i64 %before, %room
  %high = udiv i64 %after, %room
  %from = add i64 %start, %low
  %to = add i64 %start, %high
  %scratch.at = getelementptr i64, ptr %arguments, i64 $scratch
  %stride.at = getelementptr i64, ptr %arguments, i64 $stride
  %all = load ptr, ptr %scratch.at
  %each = load i64, ptr %stride.at
  %skip = mul i64 %each, %id
  %own = getelementptr i8, ptr %all, i64 %skip
  call void %function(ptr %arguments, ptr %numbers, i64 %from, i64 %to, ptr %own)
  atomicrmw add ptr %done, i64 1 seq_cst
  br label %again
again:
  ret i1 true
idle:
  ret i1 false
}

define ptr @worker(ptr %pool) nounwind {
entry:
  $pool_fields
  %earlier = atomicrmw add ptr %started, i64 1 seq_cst
  %id = add i64 %earlier, 1
  br label %look
look:
  %spins = phi i64 [0, %entry], [0, %look], [%more, %spin], [%more, %yield], [0, %woken]
  %helped = call i1 @help(ptr %pool, i64 %id)
  br i1 %helped, label %look, label %spin
spin:
  $pause
  %more = add i64 %spins, 1
  %phase = urem i64 %more, $yields
  %carries.on = icmp ne i64 %phase, 0
  br i1 %carries.on, label %look, label %yield
yield:
  call i32 @sched_yield()
  %patient = icmp ult i64 %more, $spins
  br i1 %patient, label %look, label %tired
tired:
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers, i64 1 seq_cst
  %seen = load atomic i64, ptr %ticket seq_cst, align 8
  %left = and i64 %seen, 4294967295
  %stopped = load atomic i64, ptr %stop seq_cst, align 8
  %reasons = or i64 %left, %stopped
  %quiet = icmp eq i64 %reasons, 0
  br i1 %quiet, label %sleep, label %woken
sleep:
  call i32 @pthread_cond_wait(ptr %wake, ptr %mutex)
  br label %woken
woken:
  atomicrmw sub ptr %sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  %alive = icmp eq i64 %stopped, 0
  br i1 %alive, label %look, label %leave
leave:
  ret ptr null
}

define void @rouse(ptr %pool) nounwind {
  $pool_fields
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %wake)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

define internal void @share(ptr %pool, ptr %function, ptr %arguments, ptr %numbers,
                            i64 %start, i64 %count, i64 %pieces, i64 %lane.count) nounwind {
entry:
  $pool_fields
  br label %deal
deal:
  %lane = phi i64 [0, %entry], [%next.lane, %deal]
  %front = phi i64 [0, %entry], [%back, %deal]
  %next.lane = add i64 %lane, 1
  %scaled = mul i64 %next.lane, %pieces
  %back = udiv i64 %scaled, %lane.count
  %raised = shl i64 %back, 32
  %ends = or i64 %raised, %front
  %lane.at = getelementptr [16 x i64], ptr %lanes, i64 %lane
  store atomic i64 %ends, ptr %lane.at monotonic, align 8
  %dealt = icmp eq i64 %next.lane, %lane.count
  br i1 %dealt, label %publish, label %deal
publish:
  store i64 %lane.count, ptr %width
  store ptr %function, ptr %kernel
  store ptr %arguments, ptr %frame
  store ptr %numbers, ptr %slots
  store i64 %start, ptr %first
  store i64 %count, ptr %tasks
  store atomic i64 %pieces, ptr %chunks monotonic, align 8
  store atomic i64 0, ptr %done monotonic, align 8
  %next.job = add i64 %pieces, 4294967296
  atomicrmw add ptr %ticket, i64 %next.job seq_cst
  %asleep = load atomic i64, ptr %sleepers seq_cst, align 8
  %any = icmp ne i64 %asleep, 0
  br i1 %any, label %call, label %work
call:
  call void @rouse(ptr %pool)
  br label %work
work:
  %helped = call i1 @help(ptr %pool, i64 0)
  br i1 %helped, label %work, label %wait
wait:
  %spins = phi i64 [0, %work], [%more, %spin], [%spins, %yield]
  %finished = load atomic i64, ptr %done acquire, align 8
  %all = icmp eq i64 %finished, %pieces
  br i1 %all, label %leave, label %spin
spin:
  $pause
  %more = add i64 %spins, 1
  %patient = icmp ult i64 %more, 2048
  br i1 %patient, label %wait, label %yield
yield:
  call i32 @sched_yield()
  br label %wait
leave:
  ret void
}

; Runs launches from where the frame says. Gives 1 if it stopped after a slice of work with more to do.
; A row of the table is: the kernel, its slots, the slot of its task count, the slot of its work.
define i32 @run(ptr %frame) nounwind {
entry:
  $frame_fields
  %the.pool = load ptr, ptr %pool
  %rows = load ptr, ptr %table
  %total = load i64, ptr %launches
  %last.stop = load i64, ptr %final
  %own = load ptr, ptr %scratch
  %threads.at = getelementptr i64, ptr %the.pool, i64 $threads
  %threads = load i64, ptr %threads.at
  %threads.real = sitofp i64 %threads to double
  %allowed = fmul double %threads.real, $slice_work
  br label %look
look:
  %spent = phi double [0.0, %entry], [%spent, %advance], [%now.spent, %ran]
  %number = load i64, ptr %launch
  %over = icmp eq i64 %number, %total
  br i1 %over, label %finish, label %read
read:
  %row = getelementptr {ptr, ptr, i64, i64}, ptr %rows, i64 %number
  %fields = load {ptr, ptr, i64, i64}, ptr %row
  %function = extractvalue {ptr, ptr, i64, i64} %fields, 0
  %numbers = extractvalue {ptr, ptr, i64, i64} %fields, 1
  %tasks.slot = extractvalue {ptr, ptr, i64, i64} %fields, 2
  %work.slot = extractvalue {ptr, ptr, i64, i64} %fields, 3
  %tasks.at = getelementptr i64, ptr %frame, i64 %tasks.slot
  %work.at = getelementptr i64, ptr %frame, i64 %work.slot
  %tasks = load i64, ptr %tasks.at
  %work = load double, ptr %work.at
  %start = load i64, ptr %task
  %left = sub i64 %tasks, %start
  %some = icmp sgt i64 %left, 0
  br i1 %some, label %check, label %advance
advance:
  %following = add i64 %number, 1
  store i64 %following, ptr %launch
  store i64 0, ptr %task
  br label %look
check:
  %enough = fcmp oge double %spent, %allowed
  %harmless = icmp slt i64 %number, %last.stop
  %stops = and i1 %enough, %harmless
  br i1 %stops, label %pause, label %cut
cut:
  %tasks.real = sitofp i64 %tasks to double
  %work.each = fdiv double %work, %tasks.real
  %fitting.real = fdiv double %allowed, %work.each
  %fitting = call i64 @llvm.fptosi.sat.i64.f64(double %fitting.real)
  %busy = mul i64 %threads, 8
  %wave = call i64 @llvm.smax.i64(i64 %fitting, i64 %busy)
  %count = call i64 @llvm.smin.i64(i64 %wave, i64 %left)
  %count.real = sitofp i64 %count to double
  %work.now = fmul double %count.real, %work.each
  %worth.real = fdiv double %work.now, $parallel_work
  %worth = call i64 @llvm.fptosi.sat.i64.f64(double %worth.real)
  %quarters = mul i64 %worth, 4
  %most = mul i64 %threads, 64
  %bounded = call i64 @llvm.smin.i64(i64 %quarters, i64 %most)
  %pieces = call i64 @llvm.smin.i64(i64 %bounded, i64 %count)
  %width = call i64 @llvm.smin.i64(i64 %pieces, i64 %threads)
  %stop = add i64 %start, %count
  %parallel = icmp sgt i64 %width, 1
  br i1 %parallel, label %together, label %alone
together:
  call void @share(ptr %the.pool, ptr %function, ptr %frame, ptr %numbers,
                   i64 %start, i64 %count, i64 %pieces, i64 %width)
  br label %ran
alone:
  call void %function(ptr %frame, ptr %numbers, i64 %start, i64 %stop, ptr %own)
  br label %ran
ran:
  store i64 %stop, ptr %task
  %now.spent = fadd double %spent, %work.now
  br label %look
pause:
  ret i32 1
finish:
  ret i32 0
}

declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
""")


def source(target: machine.Machine) -> str:
    def fields(base: str, words: dict[str, int]) -> str:
        return "\n  ".join(
            f"%{name} = getelementptr i64, ptr %{base}, i64 {word}" for name, word in words.items()
        )

    x86 = target.triple.startswith("x86")
    return _SOURCE.substitute(
        pool_fields=fields("pool", _POOL),
        frame_fields=fields("frame", HEADER),
        pause="call void @llvm.x86.sse2.pause()" if x86 else "call void @llvm.aarch64.isb(i32 15)",
        spins=SPINS,
        yields=YIELDS,
        parallel_work=PARALLEL_WORK,
        slice_work=SLICE_WORK,
        scratch=HEADER["scratch"],
        stride=HEADER["stride"],
        threads=_POOL["threads"],
    )


def usable_cores() -> int:
    """The cores that this process may run on, within its control group's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (
                int(word) for name in names for word in Path("/sys/fs/cgroup", name).read_text().split()
            )
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


@functools.cache
def _entry_points() -> loading.Code:
    return loading.load("threads", lambda: source(machine.host()), "run", "worker", "rouse")


class Pool:
    """`count - 1` workers: the thread that runs a program works too."""

    def __init__(self, count: int) -> None:
        run, worker, rouse = _entry_points().addresses
        self.run = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(run)
        self._rouse = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(rouse)
        self._libc = libc = ctypes.CDLL(None)
        libc.calloc.restype = ctypes.c_void_p
        self.address = (
            libc.calloc(8 + count, 128) + 127
        ) & -128  # never freed: workers outlive the interpreter
        self._words = (ctypes.c_int64 * 96).from_address(self.address)
        libc.pthread_mutex_init(ctypes.byref(self._words, 8 * _POOL["mutex"]), None)
        libc.pthread_cond_init(ctypes.byref(self._words, 8 * _POOL["wake"]), None)
        self._workers: list[ctypes.c_void_p] = []
        for _ in range(count - 1):
            thread = ctypes.c_void_p()
            if failure := libc.pthread_create(
                ctypes.byref(thread), None, ctypes.c_void_p(worker), self._words
            ):
                self.close()
                raise RuntimeError(
                    f"cannot start {count} threads: {os.strerror(failure)}; try ls.set_num_threads"
                )
            self._workers.append(thread)
        self.count = self._words[_POOL["threads"]] = count

    def launches(self, frame: Any) -> Iterator[Callable[[], None]]:
        """For each kernel of a program in turn, a function that runs it alone."""
        address = ctypes.addressof(frame)

        def launch() -> None:
            while self.run(address):
                pass

        for stop in range(frame[HEADER["launches"]]):
            frame[HEADER["launches"]] = stop + 1
            yield launch

    def finish(self, frame: Any, launches: int) -> bool:
        """After an exception, runs a program that has begun to overwrite its inputs to its end. Gives whether
        it has ended."""
        launch, task, final = (frame[HEADER[name]] for name in ("launch", "task", "final"))
        if launch < launches and (launch, task) <= (final, 0):
            return False
        frame[HEADER["launches"]] = launches
        self.run(ctypes.addressof(frame))
        return True

    def close(self) -> None:
        self._words[_POOL["stop"]] = 1
        self._rouse(self.address)
        for thread in self._workers:
            self._libc.pthread_join(thread, None)
