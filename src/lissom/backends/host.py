"""Main memory, for the back ends that run on the CPU."""

from __future__ import annotations

import ctypes
import sys
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lissom.backends.interface import Buffer
from lissom.counting import COUNTS

ALIGNMENT = 64

# Fresh pages cost more than most kernels, so large blocks are kept for reuse.
_SMALLEST_KEPT = 1 << 16
_KEPT_FREELY = 1 << 26  # beyond this, each new block pushes out old ones of its size
_MOST_KEPT = 1 << 30

Block = NDArray[np.uint8]
_address, _as_char = ctypes.addressof, ctypes.c_char.from_buffer


class _Pool:
    def __init__(self) -> None:
        # Finalisers may run at any moment, so they only append here.
        self.returned: deque[Block] = deque()
        self.by_size: dict[int, list[Block]] = {}
        self.nbytes = 0

    def take(self, nbytes: int) -> Block:
        self.tidy(_MOST_KEPT)
        step = 1 << (nbytes.bit_length() - 3)  # four sizes for each doubling
        size = -(-nbytes // step) * step
        for wanted in range(size, 2 * size + 1, step):
            try:
                block = self.by_size[wanted].pop()
            except KeyError, IndexError:
                continue
            self.nbytes -= wanted
            return block
        self.tidy(max(_KEPT_FREELY, self.nbytes - size))
        return np.empty(size, np.uint8)

    def tidy(self, limit: int) -> None:
        try:
            while self.returned:
                block = self.returned.popleft()
                self.by_size.setdefault(len(block), []).append(block)
                self.nbytes += len(block)
            for size in list(self.by_size) if self.nbytes > limit else ():
                while self.by_size[size] and self.nbytes > limit:
                    self.nbytes -= len(self.by_size[size].pop())
        except IndexError:  # another thread took it first
            pass


_pool = _Pool()
# Finding a new array's address takes longer than a small kernel, so these are kept too, by their sizes' bits.
_small: list[deque[tuple[Block, int, int]]] = [deque(maxlen=256) for _ in range(14)]


class HostBuffer(Buffer):
    """Memory of our own. Arrays that view it hold its `block`, which shows in the block's reference count."""

    __slots__ = ("block", "nbytes", "ptr", "start")

    def __init__(self, nbytes: int) -> None:
        try:
            self.block, self.start, self.ptr = _small[nbytes.bit_length()].pop()
        except IndexError:
            self._allocate(nbytes)
        self.nbytes = nbytes
        COUNTS.live_bytes = live = COUNTS.live_bytes + nbytes
        if live > COUNTS.peak_bytes:
            COUNTS.peak_bytes = live

    def _allocate(self, nbytes: int) -> None:
        self.nbytes, bits = -1, nbytes.bit_length()  # until it has memory
        try:
            size = (1 << bits if bits < len(_small) else nbytes) + ALIGNMENT
            self.block = np.empty(size, np.uint8) if nbytes < _SMALLEST_KEPT else _pool.take(size)
        except MemoryError, ValueError:
            raise MemoryError(f"cannot allocate {nbytes} bytes") from None
        address = _address(_as_char(self.block))
        self.start = -address % ALIGNMENT
        self.ptr = address + self.start

    def is_exported(self) -> bool:
        return sys.getrefcount(self.block) > 2

    def __del__(self, kept: Any = (COUNTS, _small, _pool, sys.getrefcount)) -> None:
        counts, small, pool, references = kept  # the module's names may be gone when Python shuts down
        nbytes = self.nbytes
        if nbytes >= 0:
            counts.live_bytes -= nbytes
            if references(self.block) <= 2:
                if nbytes < 1 << 13:
                    small[nbytes.bit_length()].append((self.block, self.start, self.ptr))
                elif 1 << 16 <= nbytes <= 1 << 30:
                    pool.returned.append(self.block)


class BorrowedBuffer(Buffer):
    """The memory of someone else's array, from its first element to its last."""

    borrowed = True
    start = 0

    def __init__(self, array: NDArray[Any], count: int) -> None:
        if not array.flags.c_contiguous:
            array = np.lib.stride_tricks.as_strided(array, (count,), (array.itemsize,))
        self.block: Block = array.reshape(-1).view(np.uint8)
        self.ptr = self.block.ctypes.data
        self.nbytes = len(self.block)

    def is_exported(self) -> bool:
        """False once the array that owns the memory, and every view of it, is ours alone."""
        if sys.getrefcount(self.block) > 2:  # ours, and the call's
            return True
        link: Any = self.block
        while isinstance(link.base, np.ndarray):
            if sys.getrefcount(link.base) > 2:
                return True
            link = link.base
        return link.base is not None


class HostMemory:
    """The memory half of a back end."""

    allocate: Any = HostBuffer
    counts_sizes = False

    def upload(self, array: NDArray[Any]) -> Buffer:
        buffer = HostBuffer(array.nbytes)
        np.ndarray(array.shape, array.dtype, buffer.block, buffer.start)[...] = array
        return buffer

    def lend(self, array: NDArray[Any]) -> Buffer:
        buffer = Buffer()
        buffer.array = array  # type: ignore[attr-defined]
        buffer.ptr = _address(_as_char(array))
        return buffer

    def download(self, buffer: Any) -> Block:
        return buffer.block[buffer.start : buffer.start + buffer.nbytes]

    def synchronize(self) -> None:
        """There is nothing to wait for: a call on the host returns when its work is done."""

    def copy(self, buffer: Buffer) -> Buffer:
        result = HostBuffer(buffer.nbytes)
        ctypes.memmove(result.ptr, buffer.ptr, buffer.nbytes)
        return result
