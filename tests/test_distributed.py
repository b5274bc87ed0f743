"""Two MPI ranks on this machine, and the samplers that divide work between ranks."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from lissom.distributed import DistributedSampler, DistributedTokenSampler

# Shared memory only: the ranks use no network interface.
LOCAL = {"UCX_TLS": "self,sm", "MPIR_CVAR_CH4_NETMOD": "ucx"}


def run(function):
    launcher = [
        Path(sys.executable).with_name("mpiexec"),
        "-launcher",
        "fork",
        "-localhost",
        "127.0.0.1",
        "-n",
        "2",
    ]
    command = [*launcher, sys.executable, Path(__file__).with_name("ranks.py"), function]
    return subprocess.run(command, env=os.environ | LOCAL, capture_output=True, text=True, timeout=140)


def test_collectives_and_training():
    done = run("works")
    assert (done.returncode, done.stdout.count("finished")) == (0, 2), done.stderr


@pytest.mark.parametrize(
    ("death", "message"),
    [
        ("raises", "the cause"),
        ("exits", "rank 1 has left the job"),
        ("is_killed", ""),
        ("never_joins", "every_rank_to_join"),
    ],
)
def test_a_rank_that_dies_ends_the_job(death, message):
    done = run(death)
    assert done.returncode and message in done.stderr and "finished" not in done.stdout


@pytest.mark.parametrize(
    "size", [{"max_tokens": 200}, {"max_tokens": 1}, {"batch_size": 16}, {"batch_size": 1}]
)
@pytest.mark.parametrize("count", [0, 3, 4, 97, 500])
def test_each_sample_comes_once_and_no_rank_is_idle(size, count):
    lengths = np.random.default_rng(count).integers(0, 30, count)
    samplers = [DistributedTokenSampler(lengths, **size, num_replicas=3, rank=rank) for rank in range(3)]
    steps = list(zip(*samplers, strict=True))
    assert len(steps) == len(samplers[0]) and all(map(all, steps))
    assert sorted(index for step in steps for batch in step for index in batch) == list(range(count))
    if count == 500 and 1 not in size.values():
        tokens = np.array([[lengths[batch].sum() for batch in step] for step in steps])
        assert np.ptp(tokens[:-1], axis=1).max() < 30 and tokens.max() <= size.get("max_tokens", np.inf)
        samplers[0].set_epoch(1)
        assert next(iter(samplers[0])) != steps[0][0]


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_plain_sampler_divides_as_pytorchs_does(drop_last):
    for count, rank in np.ndindex(8, 3):
        arguments = (range(count), 3, rank, False, 0, drop_last)
        assert list(DistributedSampler(*arguments)) == list(torch.utils.data.DistributedSampler(*arguments))
