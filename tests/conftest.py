"""`LISSOM_TEST_CUDA=gpu` runs all compiled kernels on the GPU; `=interpreter`, in Triton's interpreter.
`=simulated` leaves the CPU alone, and gives `"cuda"` a driver that needs no GPU."""

import contextlib
import os

import pytest
import torch

import lissom as ls

os.environ.pop("HF_HUB_ETAG_TIMEOUT", None)  # the oracles' downloads overflow on a huge one
torch.set_num_threads(1)
torch.backends.mkldnn.enabled = False  # its answers depend on the processor: on AVX-512, gelu(inf) is NaN

if os.environ.get("LISSOM_TEST_CUDA") == "simulated":
    import simulated_gpu

    simulated_gpu.install()
elif os.environ.get("LISSOM_TEST_CUDA"):
    import stand_ins

    stand_ins.install(os.environ["LISSOM_TEST_CUDA"])

if os.environ.get("LISSOM_TEST_GUARD"):
    import guard_pages

    guard_pages.install(os.environ["LISSOM_TEST_GUARD"])

MODES = {"lazy": contextlib.nullcontext, "eager": ls.eager, "reference": lambda: ls.backend("reference")}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    ls.manual_seed(0)


@pytest.fixture(params=MODES)
def mode(request):
    """Runs the test in each way that must give the same answers."""
    with MODES[request.param]():
        yield request.param
