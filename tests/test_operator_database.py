"""Every op against PyTorch's operator database, on a seeded choice of its cases.

`LISSOM_CASES` sets how many cases an op gets (0 for all) and `LISSOM_SEED` which. To explore failures, run
`operator_database.py` as a command.
"""

import os
import random

import pytest
from operator_cases import DTYPES, selection
from operator_database import outcomes
from operator_table import OPS

COUNT, SEED = int(os.environ.get("LISSOM_CASES", 6)), int(os.environ.get("LISSOM_SEED", 0))


@pytest.mark.parametrize("name", OPS)
def test_op_agrees_with_pytorch(name):
    others = DTYPES.split()[1:]
    if COUNT:  # making the samples of every dtype would take longer than checking the chosen few
        others = random.Random(f"{name} {SEED}").sample(others, 3)
    dtypes = " ".join(["float32", *others])
    chosen = selection(name, COUNT, SEED, dtypes, kinds="plain") or selection(
        name, COUNT, SEED, kinds="plain"
    )
    chosen += selection(name, COUNT, SEED, dtypes, kinds="noncontiguous special empty scalar")
    chosen += selection(name, 0, dtypes="", kinds="error")
    results = list(outcomes(chosen))
    assert results
    failures = [f"{case}\n    {why}" for case, why in results if why and not case.departure]
    assert not failures, "\n".join(failures[:10])
