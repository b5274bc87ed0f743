"""Compares gradients with PyTorch's on the samples of its operator database.

As a command it checks any part of the table:

    python tests/gradient_database.py norm functional --dtypes float64 --order 2
"""

import argparse
import functools
import itertools
import random
import sys
import warnings

import torch
from operator_cases import Case, derived, each, forms_of
from operator_database import call, compare, for_lissom, twins
from operator_table import FAMILIES, LEFT_OUT, OPS
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

import lissom as ls

# Where a derivative is not unique, these pick another than PyTorch. docs/gradients.md lists them.
OTHER_KINKS = (
    "cdist",
    "polar",
    "sort",
    "topk",
    "kthvalue",
    "median",
    "quantile",
    "scatter_reduce",
    "nn.functional.embedding_bag",
    *("clamp", "clamp_min", "clamp_max", "fmax", "fmin"),  # these follow PyTorch 2.13, not the present oracle
)


def is_inexact(x):
    return isinstance(x, (torch.Tensor, ls.Tensor)) and (x.dtype.is_floating_point or x.dtype.is_complex)


def variation(info, dtype, number, sample, kind):
    """A sample as a case of this kind, or None. `kinks` rounds the inputs to hit zeros and ties."""
    found = derived(sample, "plain" if kind in ("inplace", "kinks") else kind)
    if not found or (kind == "inplace" and (sample.broadcasts_input or not forms_of(info)["inplace"])):
        return None
    if kind == "kinks":
        if info.name in OTHER_KINKS:
            return None
        found = each(lambda x: (x / 2).round() if is_inexact(x) and not x.is_complex() else x, found)
    return Case(info, dtype, number, kind, "inplace" if kind == "inplace" else "function", *found)


@functools.lru_cache(16)
def samples(full_name, dtype):
    info = next(info for info in op_db if info.full_name == full_name)
    torch.manual_seed(0)
    return list(info.sample_inputs_func(info, "cpu", dtype, True))  # `sample_inputs` is slow under pytest


def selection(name, count, seed=0, dtypes="float64", kinds="plain"):
    """`count` cases of an op, the same for the same seed, or all of them."""
    with warnings.catch_warnings(action="ignore"):
        candidates = [
            (info, dtype, number, sample, kind)
            for info in op_db
            if info.name == name and info.supports_autograd and info.full_name not in LEFT_OUT
            for dtype in (getattr(torch, word) for word in dtypes.split(","))
            if dtype in info.supported_backward_dtypes("cpu")
            for number, sample in enumerate(samples(info.full_name, dtype))
            for kind in kinds.split(",")
            if not sample.kwargs.get("dropout_p")
        ]
    random.Random(f"{name} {seed}").shuffle(candidates)
    return list(itertools.islice(filter(None, itertools.starmap(variation, candidates)), count or None))


def derivatives(case, library, order, device):
    """Which results require gradients, and the gradients of a random mix of them, for each order."""
    wanted = [getattr(x, "requires_grad", False) for x in tree_leaves((case.args, case.kwargs))]
    values = each(lambda x: x.detach() if isinstance(x, torch.Tensor) else x, (case.args, case.kwargs))
    args, kwargs = twins(values, torch.clone) if library is torch else for_lissom(values, device)
    leaves = tree_leaves((args, kwargs), is_leaf=lambda part: isinstance(part, ls.Size))
    inputs = [x for x in leaves if isinstance(x, library.Tensor)]
    marks = [mark for x, mark in zip(tree_leaves(values), wanted, strict=True) if isinstance(x, torch.Tensor)]
    inputs = [x.requires_grad_() for x, mark in zip(inputs, marks, strict=True) if mark]
    if case.form == "inplace":
        args = (args[0].clone(), *args[1:])
    result = call(case, library, args, kwargs)
    results = list(filter(is_inexact, result if isinstance(result, (tuple, list)) else [result]))
    found = [[y.requires_grad for y in results]]
    for level in range(order if inputs else 0):
        seeds = [
            torch.randn(
                tuple(y.shape),
                dtype=getattr(torch, str(y.dtype).rpartition(".")[2]),
                generator=torch.Generator().manual_seed(level * 100 + number),
            )
            for number, y in enumerate(results)
        ]
        seeds = seeds if library is torch else for_lissom(seeds, device)
        live = [(y, seed) for y, seed in zip(results, seeds, strict=True) if y.requires_grad]
        parts = [None] * len(inputs)
        if live:
            ys, seeds = zip(*live, strict=True)
            parts = library.autograd.grad(
                ys, inputs, seeds, create_graph=level + 1 < order, allow_unused=True
            )
        results = [library.zeros_like(x) if g is None else g for x, g in zip(inputs, parts, strict=True)]
        found.append(results)
    return found


def check(case, order=1, device="cpu"):
    """Raises if Lissom disagrees with PyTorch. False if PyTorch has no finite answer."""
    try:
        expected = derivatives(case, torch, order, device)
    except RuntimeError, TypeError, ValueError, IndexError, AssertionError:
        return False
    if case.kind == "kinks" and not all(x.isfinite().all() for x in tree_leaves(expected[1:])):
        return False
    compare(derivatives(case, ls, order, device), expected)
    return True


def outcomes(chosen, **options):
    """Each case that PyTorch accepts, with how Lissom disagrees or None."""
    for case in chosen:
        try:
            with warnings.catch_warnings(action="ignore"):
                accepted = check(case, **options)
            if accepted:
                yield case, None
        except Exception as error:
            yield case, f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ops", nargs="*", help="ops or families; default: all")
    parser.add_argument("--dtypes", default="float64", help="separated by commas")
    parser.add_argument("--kinds", default="plain", help="of: plain inplace noncontiguous kinks empty scalar")
    parser.add_argument("--order", type=int, default=1)
    parser.add_argument("--backend", default="llvm", choices=["llvm", "reference"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--count", type=int, default=0, help="a seeded choice of this many cases an op")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    ls.set_num_threads(1)
    total = failed = 0
    for name in [name for word in options.ops for name in FAMILIES.get(word, [word])] or OPS:
        chosen = selection(name, options.count, options.seed, options.dtypes, options.kinds)
        with ls.backend(options.backend):
            results = list(outcomes(chosen, order=options.order, device=options.device))
        wrong = [(case, why) for case, why in results if why]
        total, failed = total + len(results), failed + len(wrong)
        if wrong:
            print(f"{name}: {len(results) - len(wrong)} of {len(results)}")
            for case, why in list({(c.kind, why[:20]): (c, why) for c, why in wrong}.values())[:3]:
                print(f"  {case}\n      {why}", flush=True)
    print(f"{total - failed} of {total} agree ({1 - failed / max(total, 1):.2%})")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
