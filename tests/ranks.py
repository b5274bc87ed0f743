"""What each MPI rank of tests/test_distributed.py runs: python ranks.py FUNCTION"""

import copy
import os
import signal
import sys
from datetime import timedelta

import numpy as np

import lissom as ls
import lissom.distributed as dist
from lissom import nn
from lissom.distributed import ReduceOp
from lissom.nn import functional as F
from lissom.utils.data import DataLoader


def refused(attempt):
    try:
        attempt()
    except dist.DistError as error:
        return str(error)
    raise AssertionError("it was not refused")


def collectives(rank):
    for op, dtype, expected in [
        (ReduceOp.SUM, ls.int64, [1, 5]),
        (ReduceOp.AVG, ls.bfloat16, [0.5, 2.5]),
        (ReduceOp.PRODUCT, ls.complex64, [0, 6]),
        (ReduceOp.MIN, ls.bool, [False, True]),
        (ReduceOp.BXOR, ls.uint8, [1, 1]),
    ]:
        assert dist.all_reduce(ls.tensor([rank, 2 + rank], dtype=dtype), op).tolist() == expected
    assert dist.all_reduce(ls.tensor(ls.nan if rank else 1.0), ReduceOp.MAX).isnan()
    grid = ls.full((2, 2), rank + 1.0)
    dist.all_reduce(grid[:, 0])
    dist.broadcast(grid.T[1], src=1)
    assert grid.tolist() == [[3, 2], [3, 2]]
    assert dist.all_reduce(ls.nested.nested_tensor([[rank, 1], []])).tolist() == [[1, 2], []]

    rows = [[[1.0], []], [[2.0, 3.0], [4.0], [5.0]]]
    assert [x.tolist() for x in dist.all_gather(ls.nested.nested_tensor(rows[rank]))] == rows
    dist.all_gather(list(gathered := ls.zeros(2, 3)), ls.full((3,), rank + 1.0))
    assert gathered.tolist() == [[1] * 3, [2] * 3]
    dist.all_gather_object(objects := [None, None], {"rank": rank})
    dist.broadcast_object_list(names := [f"from {rank}"], src=1)
    assert (objects, names) == ([{"rank": 0}, {"rank": 1}], ["from 1"])

    assert "float32 [2]" in refused(lambda: dist.all_reduce(ls.ones(1 + rank)))
    assert "lengths" in refused(lambda: dist.broadcast(ls.nested.arange([rank, 1 - rank])))
    assert "barrier" in refused(lambda: dist.barrier() if rank else dist.all_gather(ls.ones(1)))
    dist.barrier()


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(9, 4, sparse=True), nn.Linear(4, 9)
        self.rare, self.unused = nn.Parameter(ls.randn(9)), nn.Parameter(ls.ones(1))

    def forward(self, ids):
        scores = self.head(self.words(ids).tanh())
        if (ids == 0).any():  # on one rank, at one step
            scores = scores + (ids == 0)[..., None] * self.rare
        return F.cross_entropy(scores, ids)


def training(rank):
    """Two ranks follow one process that has the joined batches."""
    rng = np.random.default_rng(0)
    rows = [[0, 1], *(rng.integers(1, 9, n).tolist() for n in rng.integers(1, 9, 12))]
    ls.manual_seed(rank)
    parallel = dist.DistributedDataParallel(Tagger())
    alone = copy.deepcopy(parallel.module)
    optimizers = [ls.optim.SGD(model.parameters(), lr=0.5) for model in (parallel, alone)]
    for ids in DataLoader(rows, batch_sampler=dist.DistributedTokenSampler(map(len, rows), 12)):
        joined = ls.nested.nested_tensor([row for part in dist.all_gather(ids) for row in part.tolist()])
        weight = dist.loss_weight(ids.numel())
        with parallel.no_sync():
            (parallel(ids) * weight / 2).backward()
        (loss := parallel(ids) * weight / 2).backward()
        (expected := alone(joined)).backward()
        assert parallel.module.unused.grad is None and parallel.module.words.weight.grad.is_sparse
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        assert ls.allclose(dist.all_reduce(loss.detach()), expected, atol=1e-5)
    for actual, expected in zip(parallel.parameters(), alone.parameters(), strict=True):
        assert ls.allclose(actual, expected, atol=1e-5)
        assert ls.equal(*dist.all_gather(actual))


def works(rank):
    collectives(rank)
    training(rank)


def raises(rank):
    if rank:
        raise ValueError("the cause")


def exits(rank):
    if rank:
        sys.exit(0)


def is_killed(rank):
    if rank:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    if sys.argv[1] == "never_joins":
        sys.exit(os.environ["PMI_RANK"] == "1" or dist.init_process_group(timeout=timedelta(seconds=0.5)))
    dist.init_process_group()
    globals()[sys.argv[1]](dist.get_rank())
    dist.all_reduce(ls.ones(1))
    print("finished")
