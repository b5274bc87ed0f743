"""Gradients against PyTorch's, on a seeded choice of its operator database's samples.

`LISSOM_CASES` sets how many cases an op gets (0 for all) and `LISSOM_SEED` which. To explore failures, run
`gradient_database.py` as a command.
"""

import os
import random

import pytest
from gradient_database import outcomes, selection
from operator_table import OPS
from torch.testing._internal.common_methods_invocations import op_db

import lissom as ls

COUNT, SEED = int(os.environ.get("LISSOM_CASES", 2)), int(os.environ.get("LISSOM_SEED", 0))
DIFFERENTIABLE = sorted({info.name for info in op_db if info.supports_autograd} & set(OPS))


def assert_agree(chosen, order):
    failures = [f"{case}\n    {why}" for case, why in outcomes(chosen, order=order) if why]
    assert not failures, "\n".join(failures[:10])


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_and_second_order(name):
    with ls.backend("reference"):
        assert_agree(selection(name, COUNT, SEED, "float64,complex128"), 2)
        kinds = "kinks" if name == "as_strided" else "kinks,inplace"  # its in-place form is refused
        assert_agree(selection(name, COUNT, SEED, "float64", kinds), 1)


@pytest.mark.parametrize("name", random.Random(SEED).sample(DIFFERENTIABLE, 20) if COUNT else DIFFERENTIABLE)
def test_compiled(name):
    assert_agree(selection(name, COUNT, SEED, "float32"), 1)
