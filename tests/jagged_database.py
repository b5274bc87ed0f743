"""Runs the jagged samples of PyTorch's operator database, and compares with their row-by-row references.

As a command it checks every sample of the ops in Lissom's table, or of those named:

    python tests/jagged_database.py sum matmul --backend llvm
"""

import argparse
import collections
import copy
import functools
import random
import sys
import types
import warnings

import numpy as np
import torch
from operator_cases import each
from operator_database import compare, for_lissom, spelling
from operator_table import OPS
from torch.testing._internal.opinfo.definitions.nested import njt_op_db, reduction_reference

import lissom as ls

REFILLED = ", with its holes closed for the reference"
INFOS = [info for info in njt_op_db if info.supports_njt and info.name in OPS]


def twin(x):
    """A jagged tensor with the same layout: offsets, holes and ragged dimension."""
    if not (isinstance(x, torch.Tensor) and x.is_nested):
        return for_lissom(x.detach() if isinstance(x, torch.Tensor) else x, "cpu")
    values, dim, offsets = ls.tensor(x._values.detach().numpy()), x._ragged_idx, x.offsets().numpy()
    result = ls.nested.nested_tensor_from_jagged(values, offsets, jagged_dim=dim)
    return result if x.lengths() is None else ls.nested.narrow(result, dim, 0, ls.tensor(x.lengths().numpy()))


def agree(actual, expected):
    """A reference may spell as jagged rows what is dense here, as the rows' lengths are fixed."""
    if isinstance(expected, (tuple, list)):
        assert len(actual) == len(expected), f"{len(actual)} results, not {len(expected)}"
        for ours, theirs in zip(actual, expected, strict=True):
            agree(ours, theirs)
    elif expected.is_nested:
        agree(actual.unbind(), expected.unbind())
    else:
        compare(actual, expected)


def operation(info):
    if info.name == "index_put":
        return ls.index_put
    if info.name.startswith("nn.functional.embedding"):  # the samples have the weight first
        function = functools.reduce(getattr, info.name.split("."), ls)
        return lambda weight, index, **options: function(index, weight, **options)
    return spelling(types.SimpleNamespace(name=info.name, op=info.op), "function", ls)


def counts_holes(info, sample):
    """Across the batch, the reference reduces `values()`, which has the elements between the rows too."""
    dims = sample.kwargs.get("dim", [0])
    return info.ref is reduction_reference and sample.input.lengths() is not None and 0 in np.ravel(dims)


def outcomes(info, count=0, seed=0):
    """Each sample that its reference accepts, with how Lissom disagrees or None."""
    torch.manual_seed(seed)
    dtype = next(
        kind for kind in (torch.float32, torch.int64, torch.complex64) if info.supports_dtype(kind, "cpu")
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        make = functools.partial(info.sample_inputs_func, info, "cpu", dtype, False)
        samples = list(make()) if dtype is not torch.int64 else [as_integers(x) for x in make_floats(info)]
        for sample in random.Random(seed).sample(samples, min(count or len(samples), len(samples))):
            args, kwargs = each(twin, ((sample.input, *sample.args), sample.kwargs))
            try:
                expected = info.ref(info, copy.copy(sample))
            except RuntimeError, ValueError, TypeError, IndexError, AssertionError, StopIteration:
                continue
            try:
                actual = operation(info)(*args, **kwargs)
                if counts_holes(info, sample):
                    sample.input, sample.name = sample.input.contiguous(), f"{sample.name}{REFILLED}"
                    expected = info.ref(info, sample)
                agree(actual, expected)
                yield sample, None
            except Exception as error:
                yield sample, f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def make_floats(info):
    """The database draws its second operands from a normal distribution, which has no integers."""
    return info.sample_inputs_func(info, "cpu", torch.float32, False)


def as_integers(sample):
    def convert(x):
        result = (x.abs() * 4).long() if isinstance(x, torch.Tensor) else x
        if hasattr(x, "_batch_dim"):
            result._batch_dim = x._batch_dim
        return result

    sample.input, sample.args = convert(sample.input), tuple(map(convert, sample.args))
    return sample


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ops", nargs="*", help="default: all")
    parser.add_argument("--backend", default="reference", choices=["llvm", "reference"])
    parser.add_argument("--count", type=int, default=0, help="a seeded choice of this many samples an op")
    options = parser.parse_args()
    torch.set_num_threads(1)
    tally = collections.Counter()
    for info in INFOS:
        if info.name in options.ops or not options.ops:
            with ls.backend(options.backend):
                results = list(outcomes(info, options.count))
            wrong = [f"{sample.name}\n      {why}" for sample, why in results if why]
            tally.update(total=len(results), wrong=len(wrong))
            tally.update(refilled=sum(sample.name.endswith(REFILLED) for sample, _ in results))
            if wrong or not results:
                print(
                    f"{info.full_name}: {len(wrong)} of {len(results)} fail",
                    *wrong[:2],
                    sep="\n  ",
                    flush=True,
                )
    agreed = tally["total"] - tally["wrong"]
    print(f"{agreed} of {tally['total']} agree ({agreed / max(tally['total'], 1):.2%})")
    print(f"for {tally['refilled']} of them the reference was given the rows without the holes between")
    return bool(tally["wrong"])


if __name__ == "__main__":
    sys.exit(main())
