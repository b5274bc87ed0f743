"""Runs the samples of PyTorch's operator database through both libraries and compares the outcomes.

As a command it checks any part of the table, and prints pass rates and the first failures:

    python tests/operator_database.py add sum products --dtypes float32,int64 --backend reference
"""

import argparse
import collections
import contextlib
import functools
import sys
import types
import warnings

import ml_dtypes
import torch
from operator_cases import DTYPES, FORMS, KINDS, brief, each, selection
from operator_table import FAMILIES, OPS
from torch.utils._pytree import tree_leaves

import lissom as ls

TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 3e-5, torch.float64: 1e-9}


def storage_of(x):
    return torch.empty(0, dtype=x.dtype).set_(x.untyped_storage())


def twins(values, copy_storage):
    """`values`, each tensor rebuilt with the same strides on a copy of its storage, which aliases share."""
    users = collections.Counter(
        x.untyped_storage()._cdata for x in tree_leaves(values) if isinstance(x, torch.Tensor)
    )
    copies, made = {}, {}

    def twin(x):
        if not isinstance(x, torch.Tensor):
            return x
        if id(x) not in made:
            storage, key = storage_of(x), x.untyped_storage()._cdata
            order = sorted(range(x.ndim), key=lambda dim: -x.stride(dim))
            if users[key] == 1 and storage.numel() == x.numel() and x.permute(order).is_contiguous():
                order = list(range(x.ndim)) if x.is_contiguous() else order
                result = copy_storage(storage.view(x.permute(order).shape))
                if order != sorted(order):
                    result = result.permute([order.index(dim) for dim in range(x.ndim)])
            else:
                if (key, x.dtype) not in copies:
                    copies[key, x.dtype] = copy_storage(storage)
                result = copies[key, x.dtype].as_strided(tuple(x.shape), x.stride(), x.storage_offset())
            made[id(x)] = result.conj() if x.is_conj() else result
        return made[id(x)]

    return each(twin, values)


def for_lissom(values, device):
    def upload(x):
        if x.dtype is torch.bfloat16:
            return ls.tensor(x.view(torch.int16).numpy().view(ml_dtypes.bfloat16), device=device)
        return ls.tensor(x.numpy(), device=device)

    def rename(value):
        if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
            return getattr(ls, str(value)[6:])
        if isinstance(value, torch.Size):
            return ls.Size(value)
        if isinstance(value, torch.device):
            value = str(value)
        return device if isinstance(value, str) and value == "cpu" else value

    return each(rename, twins(values, upload))


def for_torch(x):
    return torch.tensor(x.tolist(), dtype=getattr(torch, x.dtype.name)).reshape(tuple(x.shape))


def spelling(info, form, library):
    """The op in one library."""
    name = info.name.rpartition(".")[2]
    if form in ("method", "inplace"):
        return lambda x, *args, **kwargs: getattr(x, name + "_" * (form == "inplace"))(*args, **kwargs)
    if library is torch:
        return info.op
    if getattr(info.op, "__module__", "") == "torch.testing._internal.common_methods_invocations":
        # An adapter of the database's own, which we point at the other library.
        names = {**info.op.__globals__, "torch": ls, "wrapper_set_seed": lambda f, *a, **k: f(*a, **k)}
        adapter = types.FunctionType(info.op.__code__, names, name, info.op.__defaults__, info.op.__closure__)
        adapter.__kwdefaults__ = info.op.__kwdefaults__
        return adapter
    if info.op is getattr(torch.Tensor, name, None):
        return getattr(ls.Tensor, name)
    return functools.reduce(getattr, info.name.split("."), ls)


def call(case, library, args, kwargs, like=None):
    """The result of a case. `like` is the result that an `out=` argument should be made for."""
    function = spelling(case.info, case.form, library)
    if case.form == "out":
        empty = [torch.zeros_like(x) for x in (like if isinstance(like, (tuple, list)) else [like])]
        empty = tuple(empty if library is torch else for_lissom(empty, str(tree_device(args))))
        out = empty if isinstance(like, (tuple, list)) else empty[0]
        result = function(*args, **kwargs, out=out)
        returned = result if isinstance(like, (tuple, list)) else [result]
        assert all(a is b for a, b in zip(returned, empty, strict=True)), "out= is not returned"
        return result
    result = function(*args, **kwargs)
    assert case.form != "inplace" or result is args[0], "the in-place form does not return its tensor"
    return result


def tree_device(args):
    return next((x.device for x in tree_leaves(args) if isinstance(x, ls.Tensor)), "cpu")


def expectation(case, widen=False):
    """PyTorch's arguments after the call, and its result."""
    args, kwargs = twins((case.args, case.kwargs), torch.clone)
    if case.info.name in ("sort", "argsort"):  # ours always is, which is one of the orders allowed
        kwargs = {**dict(zip(("dim", "descending"), args[1:], strict=False)), **kwargs, "stable": True}
        args = args[:1]
    if widen:
        halves = (torch.float16, torch.bfloat16)
        args, kwargs = each(
            lambda x: x.float() if isinstance(x, torch.Tensor) and x.dtype in halves else x, (args, kwargs)
        )
    like = case.info.op(*args, **kwargs) if case.form == "out" else None
    return args, call(case, torch, args, kwargs, like)


def compare(actual, expected, rounded_to=None, values=True):
    if isinstance(expected, (tuple, list)):
        assert isinstance(actual, (tuple, list)), f"got a {type(actual).__name__} for a sequence"
        assert len(actual) == len(expected), f"{len(actual)} results, not {len(expected)}"
        for field, part in zip(getattr(expected, "__match_args__", ()), actual, strict=False):
            assert getattr(actual, field) is part, f"the field {field} is misplaced"
        for ours, theirs in zip(actual, expected, strict=True):
            compare(ours, theirs, rounded_to, values)
    elif not isinstance(expected, torch.Tensor):
        assert type(actual) is type(expected) and actual == expected, f"{actual!r}, not {expected!r}"
    else:
        assert isinstance(actual, ls.Tensor), f"got a {type(actual).__name__} for a tensor"
        if rounded_to and expected.dtype is torch.float32:
            expected = expected.to(rounded_to)
        actual = for_torch(actual)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
            f"{brief(actual)}, not {brief(expected)}"
        )
        tolerance = TOLERANCES.get(expected.dtype.to_real(), 0)
        sizes = expected[expected.isfinite()].abs().double() if tolerance else torch.zeros(0)
        # A sum that cancels is only as exact as its terms are large.
        typical = max(sizes.median().item(), 1) if sizes.numel() else 1
        if values:
            torch.testing.assert_close(
                actual, expected, rtol=tolerance, atol=tolerance * typical, equal_nan=True
            )


def compare_aliasing(actual, source, expected, original, all_strides):
    """A view must be one in both libraries, with the same strides wherever they matter."""
    pairs = zip(*(x if isinstance(x, (tuple, list)) else [x] for x in (actual, expected)), strict=True)
    for ours, theirs in pairs:
        if isinstance(theirs, torch.Tensor) and isinstance(original, torch.Tensor) and theirs.numel():
            shares = theirs.untyped_storage()._cdata == original.untyped_storage()._cdata
            assert ours.is_alias_of(source) == shares, f"the result should {'' if shares else 'not '}alias"
            if shares or all_strides:
                a, b = ([x.stride(d) for d in range(x.ndim) if x.shape[d] > 1] for x in (ours, theirs))
                assert a == b, f"strides {ours.stride()}, not {theirs.stride()}"
                assert ours.storage_offset() == theirs.storage_offset(), "the storage offsets differ"


def settle_ties(case, actual, expected):
    """These ops may name any of several equal elements."""
    if case.info.name not in ("topk", "kthvalue", "median") or not isinstance(expected, tuple):
        return expected
    x, indices = case.args[0], for_torch(actual[1])
    place = 1 if case.info.name == "median" else 2
    dim = case.args[place] if len(case.args) > place else case.kwargs.get("dim", -1)
    if not x.ndim or indices.shape != expected[1].shape:
        return expected
    found = x.gather(dim, indices if indices.ndim == x.ndim else indices.unsqueeze(dim))
    compare(actual[0], found.view(indices.shape))
    return type(expected)((expected[0], indices))


def check(case, device="cpu", all_strides=False):
    """Raises if Lissom disagrees with PyTorch. False if PyTorch itself refuses this variation."""
    if case.error:
        with contextlib.suppress(
            Exception
        ):  # a few of the database's errors are not raised by PyTorch itself
            expectation(case)
            return False
        try:
            result = call(case, ls, *for_lissom((case.args, case.kwargs), device))
            each(lambda x: x.tolist() if isinstance(x, ls.Tensor) else x, result)
        except case.error as error:
            if isinstance(error, AttributeError):  # a missing op is not a refusal
                raise
            return True
        raise AssertionError(f"no {case.error.__name__}")
    try:
        theirs, expected = expectation(case)
    except RuntimeError, TypeError, ValueError, IndexError, AssertionError, ZeroDivisionError:
        return False
    args, kwargs = for_lissom((case.args, case.kwargs), device)
    actual = call(case, ls, args, kwargs, expected)
    values = not case.kwargs.get("dropout_p")
    try:
        compare(actual, settle_ties(case, actual, expected), values=values)
    except AssertionError:
        if case.dtype not in (torch.float16, torch.bfloat16):
            raise
        # PyTorch rounds between the steps of some ops, so its float32 answer is right too.
        compare(actual, expected, values=False)
        compare(actual, expectation(case, widen=True)[1], case.dtype)
    compare_aliasing(actual, args[0], expected, theirs[0], all_strides)
    if case.info.name in ("nn.functional.batch_norm", "nn.functional.embedding"):  # these update arguments
        compare(args[1:3], theirs[1:3])
    return True


def outcomes(chosen, **options):
    """Each case that PyTorch accepts, with how Lissom disagrees or None."""
    for case in chosen:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                if check(case, **options):
                    yield case, None
            except Exception as error:
                yield case, f"{type(error).__name__}: {' '.join(str(error).split())[:220]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ops", nargs="*", help=f"ops or families ({', '.join(FAMILIES)}); default: all")
    parser.add_argument("--dtypes", default="float32", help="separated by commas, or 'all'")
    parser.add_argument("--forms", default=FORMS, help=f"of: {FORMS}")
    parser.add_argument("--kinds", default=KINDS, help=f"of: {KINDS}")
    parser.add_argument("--backend", default="llvm", choices=["llvm", "reference"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--count", type=int, default=0, help="a seeded choice of this many cases an op")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=int, default=3, help="failures to print for each op")
    parser.add_argument(
        "--strides", action="store_true", help="compare every result's strides, not just views'"
    )
    options = parser.parse_args()
    names = [
        name if name in OPS else f"nn.functional.{name}"
        for word in options.ops
        for name in FAMILIES.get(word, [word])
    ]
    if unknown := set(names) - set(OPS):
        parser.error(f"not in the table: {', '.join(sorted(name.rpartition('.')[2] for name in unknown))}")
    torch.set_num_threads(1)
    ls.set_num_threads(1)
    dtypes = DTYPES if options.dtypes == "all" else options.dtypes
    total = agreed = known = 0
    for name in names or OPS:
        chosen = selection(name, options.count, options.seed, dtypes, options.forms, options.kinds)
        with ls.backend(options.backend):
            results = list(outcomes(chosen, device=options.device, all_strides=options.strides))
        wrong = [(case, why) for case, why in results if why]
        new = [(case, why) for case, why in wrong if not case.departure]
        total, agreed = total + len(results), agreed + len(results) - len(wrong)
        known += len(wrong) - len(new)
        if new:
            print(f"{name}: {len(results) - len(wrong)} of {len(results)}")
            varied = {(case.kind, why[:30]): (case, why) for case, why in reversed(new)}
            for case, why in list(varied.values())[::-1][: options.show]:
                print(f"  {case}\n      {why}", flush=True)
    print(f"{agreed} of {total} agree ({agreed / max(total, 1):.2%}); {known} are known departures")
    return agreed + known < total


if __name__ == "__main__":
    sys.exit(main())
