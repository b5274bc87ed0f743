"""Random programs with an unreadable page against one end of every buffer: a stray access kills the child."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import ctypes, mmap, sys
import numpy as np
from lissom.backends import host

protect, page, at_end = ctypes.CDLL(None).mprotect, mmap.PAGESIZE, sys.argv[1] == "end"

def guarded(self, nbytes):
    room = -(-nbytes // page) * page
    whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for guard in (0, page + room):
        assert protect(ctypes.c_void_p(whole.ctypes.data + guard), page, 0) == 0
    self.block, self.nbytes, self.start = whole, nbytes, page + (room - nbytes) * at_end
    self.ptr = whole.ctypes.data + self.start

host.HostBuffer.__init__, host.HostBuffer.__del__ = guarded, lambda self: None

import test_random_programs as programs
for seed in range(int(sys.argv[2])):
    programs.test_ragged_programs(seed)
    programs.test_dense_programs(seed)
print("clean")
"""


@pytest.mark.parametrize("side", ["start", "end"])
def test_kernels_stay_inside_their_buffers(side):
    count = os.environ.get("LISSOM_TEST_PROGRAMS", "25")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
    child = subprocess.run(
        [sys.executable, "-c", SCRIPT, side, count], env=environment, capture_output=True, text=True
    )
    assert (child.returncode, child.stdout.strip()) == (0, "clean"), child.stderr[-2000:]
