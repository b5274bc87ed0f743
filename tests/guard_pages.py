"""Puts an unreadable page against one end of every buffer, so that a stray access kills the process."""

import ctypes
import mmap

import numpy as np

from lissom.backends import host
from lissom.backends.cpu import backend


def install(side):
    """`side` is "start" or "end". The arena is allocated afresh at its exact size too."""
    protect, page = ctypes.CDLL(None).mprotect, mmap.PAGESIZE

    def guarded(self, nbytes):
        room = -(-nbytes // page) * page
        try:
            whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        except OSError:
            raise MemoryError from None
        for guard in (0, page + room):
            assert protect(ctypes.c_void_p(whole.ctypes.data + guard), page, 0) == 0
        self.block, self.nbytes, self.start = whole, nbytes, page + (room - nbytes) * (side == "end")
        self.ptr = whole.ctypes.data + self.start

    host.HostBuffer.__init__, host.HostBuffer.__del__ = guarded, lambda self: None
    host.HostMemory.lend = host.HostMemory.upload
    backend.CpuBackend.larger_arena = lambda self, nbytes: host.HostBuffer(nbytes)
