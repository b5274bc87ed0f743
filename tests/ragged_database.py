"""Runs `ragged_cases.py` on every kind of batch, and compares values and gradients with a loop over rows.

As a command it sweeps the chosen ops, or all of them:

    python tests/ragged_database.py sort products --batches mixed,gaps --backend llvm
"""

import argparse
import random
import re
import sys
import warnings

import numpy as np
import torch
from operator_table import FAMILIES, OPS
from ragged_cases import CASES, RAGGED

import lissom as ls

_MIXED = ([3, 0, 5, 1, 2], [2, 4, 0, 1, 6], [1, 2, 3, 0, 2])
_FULL = ([4, 2, 7], [3, 6, 2], [2, 3, 4])
# The lengths of L, M and N.
BATCHES = {
    "full": _FULL,
    "mixed": _MIXED,
    "empty": ([0, 0], [0, 0], [0, 0]),
    "none": ([], [], []),
    "one": ([5], [4], [3]),
    "equal": ([4, 4, 4], [4, 4, 4], [2, 2, 2]),
    "offset": _FULL,
    "gaps": _FULL,
    "long": ([2, 2000, 2], [3, 2, 2], [2, 3, 2]),
}
# From the shape, and the first operand's size along the case's dimension.
VALUES = {
    "": lambda shape, _: torch.randn(shape, dtype=torch.float64),
    "unit": lambda shape, _: torch.rand(shape, dtype=torch.float64) * 0.8 + 0.1,
    "near": lambda shape, _: torch.rand(shape, dtype=torch.float64) * 0.1 + 0.95,
    "bool": lambda shape, _: torch.rand(shape) < 0.6,
    "bit": lambda shape, _: torch.randint(2, shape),
    "low": lambda shape, _: torch.randint(2, shape),
    "int": lambda shape, _: torch.randint(5, shape),
    "index": lambda shape, size: torch.randint(max(size, 1), shape),
}
ERRORS = (RuntimeError, IndexError, ValueError)
ADVICE = re.compile(r"use |first|instead|transpose| too")


def row_shape(letters, lengths, row):
    """With `row` None, every ragged size is 2."""
    ragged = {name: 2 if row is None else sizes[row] for name, sizes in zip(RAGGED, lengths, strict=True)}
    return [1 if letter == "B" else ragged[letter] if letter in ragged else int(letter) for letter in letters]


class Operand:
    """One operand in both libraries. `rows` are batches of one, or all the same tensor if it has no batch."""

    def __init__(self, spelling, case, batch):
        letters, _, kind = spelling.partition(":")
        lengths, first = BATCHES[batch], case.operands[0].partition(":")[0]
        self.batched, self.ragged = letters[0] == "B", [d for d, x in enumerate(letters) if x in RAGGED]

        def make(row):
            values = VALUES[kind](
                row_shape(letters, lengths, row), row_shape(first, lengths, row)[case.dim or 0]
            )
            return values.requires_grad_(values.is_floating_point())

        self.spare = make(None)
        self.rows = [make(row) if self.batched else self.spare for row in range(len(lengths[0]))]
        self.leaf, self.view = self._placed([row.detach() for row in self.rows], batch)
        self.ours = self.view(self.leaf.requires_grad_(self.spare.requires_grad))

    def _placed(self, rows, batch):
        """A leaf that holds the rows, perhaps among other values, and the way from it to them."""
        spare = self.spare.detach()
        if not self.ragged:
            return ls.tensor((torch.cat([spare[:0], *rows]) if self.batched else spare).numpy()), lambda x: x
        dim = self.ragged[0]
        if batch == "offset" and len(self.ragged) == 1:
            offsets = np.cumsum([row.shape[dim] for row in (spare, *rows)])
            values = ls.tensor(torch.cat([spare, *rows, spare], dim)[0].numpy())
            return values, lambda x: ls.nested.nested_tensor_from_jagged(x, offsets, jagged_dim=dim)
        part = ...
        if batch in ("offset", "none"):
            rows, part = [spare, *rows], slice(1, None)
        elif batch == "gaps":
            rows = [torch.cat([row.narrow(dim, 0, 1), row, row.narrow(dim, 0, 2)], dim) for row in rows]
            part = (*[slice(None)] * dim, slice(1, -2))
        leaf = ls.nested.nested_tensor([row[0].numpy() for row in rows], ragged_dims=self.ragged)
        return leaf, lambda x: x if part is ... else x[part]

    def joined(self):
        if not self.ragged:
            return self.spare
        return torch.cat([self.spare.narrow(self.ragged[0], 0, 0), *self.rows], self.ragged[0])


def listed(result):
    return list(result) if isinstance(result, (tuple, list)) else [result]


def theirs(x):
    """A dense tensor in PyTorch, or the list of a ragged one's rows."""
    dtype, values = getattr(torch, x.dtype.name), x.tolist()
    if not x.is_nested:
        return torch.tensor(values, dtype=dtype).reshape(tuple(x.shape))
    return [torch.tensor(row, dtype=dtype).reshape(tuple(x[i].shape)) for i, row in enumerate(values)]


def compare(actual, expected, what):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{what} is {actual.dtype} {list(actual.shape)}, not {expected.dtype} {list(expected.shape)}"
    )
    torch.testing.assert_close(
        actual, expected.detach(), rtol=1e-6, atol=1e-6, equal_nan=True, msg=lambda text: f"{what}: {text}"
    )


def expectation(case, operands):
    """What each row gives, or the exception that it raises. A batch without rows gives one list in all."""
    call = case.row_call or case.call
    if case.oracle == "packed":
        return [listed(call(torch, *[x.joined() for x in operands]))]
    if case.oracle == "moved":
        rows, numbers = operands[0].rows, torch.arange(len(operands[0].rows))
        numbers = numbers.view(-1, *[1] * (operands[0].spare.ndim - 1))
        picked = listed(call(torch, numbers, *[x.spare for x in operands[1:]]))
        return [
            [
                [rows[i][0] for i in part.flatten()] if part.ndim == numbers.ndim else rows[part][0]
                for part in picked
            ]
        ]
    results = []
    for row in range(len(operands[0].rows)):
        try:
            if case.oracle == "kept":
                results.append([part[0] for part in listed(call(torch, *[x.rows[row] for x in operands]))])
            else:
                results.append(
                    listed(call(torch, *[x.rows[row][0] if x.batched else x.spare for x in operands]))
                )
        except ERRORS as error:
            if case.short is None:
                raise
            results.append(error)
    return results


def refusal(case, operands):
    """The message of the error that the case raises."""
    try:
        for part in listed(case.call(ls, *[x.ours for x in operands])):
            part.tolist()
    except ERRORS as error:
        return str(error)
    return None


def check(case, batch):
    """Raises if Lissom disagrees with the loop over rows."""
    torch.manual_seed(0)
    operands = [Operand(spelling, case, batch) for spelling in case.operands]
    if case.oracle == "refused":
        message = refusal(case, operands)
        assert batch != "full" or (message and ADVICE.search(message)), f"no advice in the error: {message}"
        return
    if (
        case.op.startswith("index_")
        and not all(row.numel() for row in operands[0].rows)
        and len(operands[0].ragged) > 1
    ):
        return  # PyTorch does not check the indices into a row without elements, and Lissom does
    try:
        expected = expectation(case, operands)
    except ERRORS as error:
        if case.oracle == "packed":  # nothing at all to reduce
            return
        message = refusal(case, operands)
        assert message, f"no error, where PyTorch says: {error}"
        assert case.oracle == "moved" or re.search(r"row \d", message), f"no row is named in: {message}"
        return
    results = listed(case.call(ls, *[x.ours for x in operands]))
    pulls = {n: ls.randn_like(x) for n, x in enumerate(results) if x.requires_grad and not x.is_complex()}
    loss, whole = torch.zeros((), dtype=torch.float64), case.oracle in ("packed", "moved")
    for number, result in enumerate(results):
        got, pull = theirs(result), number in pulls and theirs(pulls[number])
        if whole and case.oracle == "packed" and result.is_nested:
            raise AssertionError("the result is ragged")
        wanted = (
            expected[0][number]
            if whole
            else [row if isinstance(row, Exception) else row[number] for row in expected]
        )
        if isinstance(wanted, torch.Tensor):
            got, pull, wanted = [got], [pull], [wanted]
        assert len(got) == len(wanted), f"{len(got)} rows, not {len(wanted)}"
        for row, part in enumerate(wanted):
            if not isinstance(part, Exception):
                compare(got[row], part, f"row {row} of result {number}")
                if number in pulls and part.requires_grad and part.numel():
                    loss = loss + (part * pull[row]).sum()
            elif case.short == "empty":
                assert not got[row].numel(), f"row {row} is not empty"
            elif case.short != "any":
                compare(
                    got[row], torch.full_like(got[row], np.resize(case.short, 2)[number]), f"short row {row}"
                )
    if pulls:
        check_gradients(operands, [results[number] for number in pulls], list(pulls.values()), loss)


def check_gradients(operands, results, pulls, loss):
    moving = [x for x in operands if x.spare.requires_grad]
    gradients = ls.autograd.grad(results, [x.leaf for x in moving], pulls, allow_unused=True)
    if loss.requires_grad:
        loss.backward()
    for number, (x, gradient) in enumerate(zip(moving, gradients, strict=True)):
        got = theirs(x.view(ls.zeros_like(x.leaf) if gradient is None else gradient))
        for ours, source in zip(got, x.rows, strict=True) if x.batched else [(got, x.spare)]:
            wanted = torch.zeros_like(source) if source.grad is None else source.grad
            compare(ours, wanted[0] if x.batched else wanted, f"the gradient of operand {number}")


def failure(case, batch):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            check(case, batch)
        except Exception as error:
            return f"{case} [{batch}]\n      {type(error).__name__}: {' '.join(str(error).split())[:200]}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ops", nargs="*", help=f"ops or families ({', '.join(FAMILIES)}); default: all")
    parser.add_argument("--batches", default=",".join(BATCHES), help="separated by commas")
    parser.add_argument("--backend", default="reference", choices=["llvm", "reference"])
    parser.add_argument("--show", type=int, default=2, help="failures to print for each op")
    parser.add_argument("--count", type=int, default=0, help="a seeded choice of this many checks an op")
    options = parser.parse_args()
    names = [
        name if name in OPS else f"nn.functional.{name}"
        for word in options.ops
        for name in FAMILIES.get(word, [word])
    ]
    if unknown := set(names) - set(OPS):
        parser.error(f"not in the table: {', '.join(sorted(name.rpartition('.')[2] for name in unknown))}")
    torch.set_num_threads(1)
    total = wrong = 0
    for name in names or OPS:
        checks = [(case, batch) for case in CASES if case.op == name for batch in options.batches.split(",")]
        if 0 < options.count < len(checks):
            checks = random.Random(name).sample(checks, options.count)
        with ls.backend(options.backend):
            results = [failure(*check) for check in checks]
        failures = list(filter(None, results))
        total, wrong = total + len(results), wrong + len(failures)
        if failures:
            varied = {text.partition("\n")[2][:40]: text for text in reversed(failures)}
            print(
                f"{name}: {len(failures)} of {len(results)} fail",
                *list(varied.values())[::-1][: options.show],
                sep="\n  ",
                flush=True,
            )
    print(f"{total - wrong} of {total} agree")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
