import contextlib

import pytest
import torch

import lissom as ls

torch.set_num_threads(1)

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
