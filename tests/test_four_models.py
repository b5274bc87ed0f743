"""PyTorch's model code, with only the import changed."""

import re
from pathlib import Path

import four_models
import numpy as np
import pytest
from oracle import assert_matches, ours

SOURCE = re.sub(r"(?m)^import torch$", "import lissom as torch", Path(four_models.__file__).read_text())


@pytest.mark.parametrize("name", ["GPT", "ResNet", "Recommender", "MessagePassing"])
def test_outputs_and_a_training_step_match(name):
    exec(SOURCE.replace("import torch.", "import lissom."), ported := {})
    theirs, mine = getattr(four_models, name)(), ported[name]()
    mine.load_state_dict({key: ours(value) for key, value in theirs.state_dict().items()})
    data = theirs.inputs(np.random.default_rng(0))
    for actual, expected in zip(ported["train"](mine, data), four_models.train(theirs, data), strict=True):
        assert_matches(actual, expected, 1e-4)
