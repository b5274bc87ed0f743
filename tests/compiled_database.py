"""Runs the operator tables under `ls.compile`: traces a case, replays it with other sizes, and compares each
outcome with the plain function's.

As a command it sweeps the chosen ops, or all of them, and lists the cases that did not replay:

    python tests/compiled_database.py sort sum --ragged
"""

import argparse
import collections
import functools
import random
import warnings

import numpy as np
import ragged_cases
import ragged_database
import torch
from operator_cases import each, selection
from operator_database import for_lissom, spelling
from operator_table import OPS

import lissom as ls
from lissom.tracing import compiled_of

CHANGEABLE = (int, float, torch.Tensor)
ragged_database.BATCHES["other"] = ([5, 3, 2, 6], [2, 4, 7, 3], [4, 2, 3, 2])


def described(value):
    """All that can be seen of a result, but for strides that locate nothing."""
    if isinstance(value, (tuple, list)):
        return type(value), [described(part) for part in value]
    if not isinstance(value, ls.Tensor):
        return type(value), value
    values = repr(value.detach().tolist())
    if value.is_nested:
        return value.dtype, values, value.requires_grad
    strides = [step for step, size in zip(value.stride(), value.shape, strict=True) if size > 1]
    return value.dtype, tuple(value.shape), value.numel() and strides, values, value.requires_grad


def outcome(function, make_arguments):
    args, kwargs = make_arguments()
    ls.manual_seed(0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return described([function(*args, **kwargs), list(args)])
    except Exception as error:
        return type(error)


def compare(function, makers):
    """Gives the calls on which the compiled function differs, and why it did not replay, if it did not."""
    compiled, wrong, why = ls.compile(function), [], None
    for number, make in enumerate(makers):
        traces = compiled_of(compiled).traces
        expected, actual = outcome(function, make), outcome(compiled, make)
        if expected != actual:
            wrong.append(f"call {number}: {actual!r:.300}, not {expected!r:.300}")
        if number < 2 and not isinstance(expected, type):
            state = compiled_of(compiled)
            why = why or state.fallback or (state.cause if number and state.traces > traces else None)
    return wrong, why


def dense_outcomes(name, count, seed=0):
    for case in selection(name, count, seed, "float32 int64", "function inplace", "plain noncontiguous"):
        tensors = [arg for arg in case.args if isinstance(arg, torch.Tensor) and arg.ndim]
        batch = tensors[0].shape[0] if tensors else None

        def maker(size, case=case, batch=batch):
            def resized(x):
                if (
                    isinstance(x, torch.Tensor)
                    and x.ndim
                    and x.shape[0] == batch
                    and batch
                    and size is not None
                ):
                    return x[np.arange(size) % batch]
                return x

            return lambda: for_lissom(each(resized, (case.args, case.kwargs)), "cpu")

        sizes = [None] if batch is None else [max(batch, 2), max(batch, 2) + 1, 1, 0, None]
        yield case, *compare(spelling(case.info, case.form, ls), map(maker, sizes))


def _changed(value, rng):
    """An argument that is a little different, or quite wrong."""
    if type(value) is int:
        return rng.choice([value - 1, value + 1, -value - 1, 0, 100, -100])
    if type(value) is float:
        return rng.choice([-value, 0.0, value + 1, float("nan"), float("inf")])
    if not (isinstance(value, torch.Tensor) and value.numel()):
        return value
    if value.dtype is torch.int64 and rng.random() < 0.5:
        wrong = value.clone(memory_format=torch.contiguous_format)
        wrong.view(-1)[rng.randrange(value.numel())] = rng.choice([-1, 100, -100])
        return wrong
    if not value.ndim:
        return value
    size = value.shape[dim := rng.randrange(value.ndim)]
    return value.index_select(dim, torch.arange(rng.choice([0, 1, size - 1, size + 1])) % size)


def changed_outcomes(name, count, seed=0):
    """A replay must refuse what the plain function refuses. Each call changes one argument of the first."""
    rng = random.Random(seed)
    for case in selection(name, count, seed, "float32 int64", "function inplace", "plain"):

        def maker(case=case):
            parts = []
            each(parts.append, (case.args, case.kwargs))
            place = rng.choice([x for x, part in enumerate(parts) if type(part) in CHANGEABLE] or [0])
            parts[place : place + 1] = [_changed(part, rng) for part in parts[place : place + 1]]

            def make():
                given = iter(parts)
                return for_lissom(each(lambda _: next(given), (case.args, case.kwargs)), "cpu")

            return make

        def first(case=case):
            return for_lissom((case.args, case.kwargs), "cpu")

        function = spelling(case.info, case.form, ls)
        yield case, [line for _ in range(8) for line in compare(function, [first, maker()])[0]], None


def _as_function(case):
    """The table evaluates its text at each call, which no trace would follow."""
    if "eval" not in case.call.__code__.co_names:
        return functools.partial(case.call, ls)
    parameters = ", ".join("xyzw"[: len(case.operands)])
    return eval(f"lambda {parameters}: {case.text}", {"T": ls, "F": ls.nn.functional, "d": case.dim})


def ragged_outcomes(name, count, seed=0):
    batches = ("full", "other", "equal", "mixed", "one", "empty", "none", "gaps", "offset")
    cases = [case for case in ragged_cases.CASES if case.op == name and case.oracle != "refused"]
    for case in random.Random(seed).sample(cases, min(count, len(cases))):

        def maker(batch, case=case):
            def make():
                torch.manual_seed(0)
                operands = [ragged_database.Operand(spelled, case, batch) for spelled in case.operands]
                return [x.ours.detach() for x in operands], {}

            return make

        yield case, *compare(_as_function(case), map(maker, batches))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ops", nargs="*", default=OPS)
    parser.add_argument("--ragged", action="store_true")
    parser.add_argument("--changed", action="store_true", help="replay with one argument changed or spoiled")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=4, help="for each op")
    parser.add_argument("--backend", default="reference")
    options, counts = parser.parse_args(), collections.Counter()
    with ls.backend(options.backend):
        for name in options.ops:
            sweep = changed_outcomes if options.changed else dense_outcomes
            found = (ragged_outcomes if options.ragged else sweep)(name, options.cases, options.seed)
            told = False
            for case, wrong, why in found:
                counts["wrong" if wrong else "traced again or ran lazily" if why else "replayed"] += 1
                if wrong or (why and not told):
                    told = True
                    print(
                        "WRONG" if wrong else "slow",
                        f"{case!s:.110}:",
                        wrong[0] if wrong else why[:130],
                        flush=True,
                    )
    print(dict(counts))


if __name__ == "__main__":
    main()
