"""No kernel reaches outside its buffers. `LISSOM_TEST_HUGE=1` also tries tensors of over 2^31 elements.

`LISSOM_TEST_GUARD=start` or `=end` gives any other test the same guard pages.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import lissom as ls

HUGE = 2**31 + 4099


def test_random_programs_stay_inside_their_buffers():
    script = """
import fuzz_cases, fuzz_drawing, guard_pages
cases = [fuzz_drawing.draw(seed)[0] for seed in range(12)]
for side in ("start", "end"):
    guard_pages.install(side)
    for case in cases:
        fuzz_cases.check(case, "lazy")
print("clean")
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
    child = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (child.returncode, child.stdout.strip()) == (0, "clean"), child.stderr[-2000:]


@pytest.mark.skipif(sys.platform != "linux", reason="relies on where Linux puts new mappings")
def test_a_kernel_finds_its_constants_in_a_fragmented_address_space():
    script = """
import ctypes, mmap
import lissom as ls
ls.ones(2).sum().item()
libc, size = ctypes.CDLL(None), ctypes.c_size_t
libc.mmap.restype = size
reserve = lambda nbytes: libc.mmap(None, size(nbytes), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, size(0))
base = reserve(16 * (3 << 30))
while reserve(mmap.PAGESIZE) > base:
    pass
for hole in range(1, 16):  # the next pages to be mapped lie 3 GB apart
    libc.munmap(size(base + hole * (3 << 30)), size(mmap.PAGESIZE))
print(round(ls.tensor([1.0] * 40).exp().sum().item()))
"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=200)
    assert (child.returncode, child.stdout.strip()) == (0, "109"), child.stderr[-2000:]


@pytest.mark.skipif(not os.environ.get("LISSOM_TEST_HUGE"), reason="needs 7 GB of memory")
def test_more_elements_than_32_bits_can_count():
    x = (ls.arange(HUGE) % 7).to(ls.uint8)
    ls.sync(x)
    total = HUGE // 7 * 21 + sum(range(HUGE % 7))
    assert x.sum().item() == total
    assert x[-3:].clone().tolist() == x.flip(0)[:3].flip(0).tolist() == [n % 7 for n in range(HUGE - 3, HUGE)]
    x[ls.tensor([HUGE - 2])] = 9
    total += 9 - (HUGE - 2) % 7
    assert (x.argmax().item(), x[ls.tensor([HUGE - 2])].item()) == (HUGE - 2, 9)
    assert (x == 9).nonzero().tolist() == [[HUGE - 2]]
    assert x.cummax(0).values[-3:].tolist() == [6, 9, 9]

    side = 46341  # its square is past 2^31
    square = x.as_strided((side, side - 1), (side - 1, 1))
    assert square.t().contiguous()[-1, -1].item() == (side * (side - 1) - 1) % 7
    assert square.sum(0).sum().item() == square.sum(1).sum().item()

    rows = ls.nested.nested_tensor_from_jagged(x, [0, 5, HUGE - 3, HUGE])
    assert rows.amax(1).tolist() == [4, 6, 9] and rows.sum(1).sum().item() == total
    assert (ls.ones(side + 1, 1, dtype=ls.int8) @ ls.ones(1, side + 1, dtype=ls.int8)).sum().item() == (
        side + 1
    ) ** 2
