"""Device memory. One stream orders all work, so a block can be given out again as soon as it is dropped."""

from __future__ import annotations

import ctypes
import threading
from collections import defaultdict, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.backends.cuda.driver import Gpu, OutOfMemoryError, check
from lissom.backends.interface import Buffer
from lissom.counting import COUNTS

SMALLEST = 512
STAGE = 4 << 20  # bytes in each piece of pinned memory that uploads pass through
STAGES = 4
REPORTS = 512  # in a page. A dropped one waits behind this many, by when the GPU is likely to be done with it
_UNWRITTEN = -0x5A5A5A5A5A5A5A5A  # a check that gives this very number is merely waited for


class DeviceBuffer(Buffer):
    __slots__ = ("block", "nbytes", "ptr", "returned")

    def __init__(self, ptr: int, nbytes: int, block: int, returned: deque[tuple[int, int]]) -> None:
        self.ptr, self.nbytes, self.block, self.returned = ptr, nbytes, block, returned
        COUNTS.live_bytes = live = COUNTS.live_bytes + nbytes
        if live > COUNTS.peak_bytes:
            COUNTS.peak_bytes = live

    def __del__(self, counts: Any = COUNTS) -> None:
        counts.live_bytes -= self.nbytes
        self.returned.append((self.ptr, self.block))  # a finaliser may run at any moment, so it does no more


class Report(Buffer):
    """The result of a check. The GPU writes it to pinned host memory, so a look at it costs no wait."""

    nbytes = 8

    def __init__(self, word: ctypes.c_int64, returned: deque[ctypes.c_int64]) -> None:
        self.word, self.returned, self.ptr = word, returned, ctypes.addressof(word)
        word.value = _UNWRITTEN

    def is_ready(self) -> bool:
        return self.word.value != _UNWRITTEN

    def __del__(self) -> None:
        self.returned.append(self.word)


class DeviceMemory:
    """The memory half of the back end."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.allocated = self.peak = self.reserved = 0
        self._lock = threading.RLock()  # tensors are made and read outside the runtime's lock
        self._returned: deque[tuple[int, int]] = deque()
        self._vacant: dict[int, list[int]] = defaultdict(list)
        cu = gpu.enter()
        self._pinned = int(check(cu.cuMemHostAlloc(STAGE * STAGES, 0)))
        self._staging = np.ctypeslib.as_array((ctypes.c_uint8 * (STAGE * STAGES)).from_address(self._pinned))
        self._emptied = [self._event() for _ in range(STAGES)]
        self._stage = self._filled = 0
        self._reports: deque[ctypes.c_int64] = deque()
        self._frame: Buffer | None = None
        self.loans: deque[Any] = deque()  # owners of memory that is no longer ours, but may still be in use
        self._ending: deque[tuple[Any, list[Any]]] = deque()  # the same, with an event that follows the use

    def report(self) -> Buffer:
        if len(self._reports) < REPORTS:
            page = int(check(self.gpu.enter().cuMemHostAlloc(8 * REPORTS, 0)))
            ctypes.memset(page, 0, 8 * REPORTS)
            self._reports.extendleft(map(ctypes.c_int64.from_address, range(page, page + 8 * REPORTS, 8)))
        word = self._reports.popleft()
        if word.value == _UNWRITTEN:  # its last kernel is still to come
            self.gpu.synchronize()
        return Report(word, self._reports)

    def frame_memory(self, nbytes: int) -> Buffer:
        if not self._frame or self._frame.nbytes < nbytes:
            self._frame = self.allocate(2 * nbytes)
        return self._frame

    def tidy(self) -> None:
        with self._lock:
            while self._returned:
                ptr, block = self._returned.popleft()
                self._vacant[block].append(ptr)
                self.allocated -= block

    def end_loans(self) -> None:
        """Lets go of others' memory once our kernels are done with it, as another stream may get it."""
        with self._lock:
            cu = self.gpu.enter()
            if self.loans:
                self._ending.append((self._event(), [self.loans.popleft() for _ in range(len(self.loans))]))
            while self._ending and not cu.cuEventQuery(self._ending[0][0])[0]:
                check(cu.cuEventDestroy(self._ending.popleft()[0]))

    def _event(self) -> Any:
        cu = self.gpu.enter()
        event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        check(cu.cuEventRecord(event, self.gpu.stream))
        return event

    def precede(self, stream: int) -> None:
        """Makes another library's stream wait for the work that has been started."""
        event, cu = self._event(), self.gpu.cu
        check(cu.cuStreamWaitEvent(cu.CUstream(stream), event, 0))
        check(cu.cuEventDestroy(event))

    def synchronize(self) -> None:
        if self.loans:
            self.end_loans()
        self.gpu.synchronize()
        if self._ending:
            self.end_loans()

    def allocate(self, nbytes: int) -> Buffer:
        step = max(SMALLEST, 1 << nbytes.bit_length() >> 4)  # eight sizes for each doubling
        block = size = -(-nbytes // step) * step or step
        with self._lock:
            if self._returned:
                self.tidy()
            if self.loans or self._ending:
                self.end_loans()
            if not self._vacant[size]:
                block = next((more for more in range(size, 2 * size, step) if self._vacant.get(more)), size)
            ptr = self._vacant[block].pop() if self._vacant[block] else self._reserve(block)
            self.allocated += block
            self.peak = max(self.peak, self.allocated)
            return DeviceBuffer(ptr, nbytes, block, self._returned)

    def _reserve(self, block: int) -> int:
        cu = self.gpu.enter()
        for last_try in (False, True):
            status, ptr = cu.cuMemAlloc(min(block, 1 << 60))
            if status != cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                check((status,))
                self.reserved += block
                return int(ptr)
            if not last_try:
                self.empty_cache()
        _, free, total = cu.cuMemGetInfo()
        raise OutOfMemoryError(
            f"CUDA out of memory: tried to allocate {_mebibytes(block)} on cuda:{self.gpu.index}, which has "
            f"{_mebibytes(free)} free of {_mebibytes(total)}; Lissom holds {_mebibytes(self.allocated)}"
        )

    def empty_cache(self) -> None:
        with self._lock:
            self.synchronize()
            self.tidy()
            for block, pointers in self._vacant.items():
                while pointers:
                    check(self.gpu.cu.cuMemFree(pointers.pop()))
                    self.reserved -= block

    def send(self, ptr: int, data: NDArray[np.uint8]) -> None:
        """Copies bytes to the GPU. It waits only when all the pinned memory is still on its way there."""
        cu, stream = self.gpu.enter(), self.gpu.stream
        with self._lock:
            for start in range(0, len(data), STAGE):
                piece = data[start : start + STAGE]
                if self._filled + len(piece) > STAGE:
                    check(cu.cuEventRecord(self._emptied[self._stage], stream))
                    check(cu.cuEventSynchronize(self._emptied[(self._stage + 1) % STAGES]))
                    self._stage, self._filled = (self._stage + 1) % STAGES, 0
                place = self._stage * STAGE + self._filled
                self._filled += len(piece) + 63 & -64
                self._staging[place : place + len(piece)] = piece
                check(cu.cuMemcpyHtoDAsync(ptr + start, self._pinned + place, len(piece), stream))

    def upload(self, array: NDArray[Any]) -> Buffer:
        buffer = self.allocate(array.nbytes)
        self.send(buffer.ptr, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return buffer

    lend = upload

    def download(self, buffer: Buffer) -> NDArray[np.uint8]:
        if type(buffer) is Report:
            if not buffer.is_ready():
                self.gpu.synchronize()
            return np.frombuffer(bytes(buffer.word), np.uint8)
        data = np.empty(buffer.nbytes, np.uint8)
        if buffer.nbytes:
            check(self.gpu.enter().cuMemcpyDtoH(data.ctypes.data, buffer.ptr, buffer.nbytes))
        return data

    def copy(self, buffer: Buffer) -> Buffer:
        result = self.allocate(buffer.nbytes)
        check(self.gpu.enter().cuMemcpyDtoDAsync(result.ptr, buffer.ptr, buffer.nbytes, self.gpu.stream))
        return result


def _mebibytes(nbytes: int) -> str:
    return f"{nbytes / (1 << 20):,.1f} MiB"
