"""Sparse tensors in the COO, CSR and CSC layouts, as in `torch.sparse`."""

from lissom.sparse import arithmetic, building, lookups, printing, shaping
from lissom.sparse.exchange import from_scipy, to_scipy
from lissom.sparse.products import addmm, mm, sampled_addmm
from lissom.sparse.reductions import log_softmax, softmax, sum
from lissom.sparse.tensor import SparseTensor

__all__ = [
    "SparseTensor",
    "addmm",
    "arithmetic",
    "building",
    "from_scipy",
    "log_softmax",
    "lookups",
    "mm",
    "printing",
    "sampled_addmm",
    "shaping",
    "softmax",
    "sum",
    "to_scipy",
]
