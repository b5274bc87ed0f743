"""The fuzzer's programs, and how one is run in each mode and in PyTorch.

A program is lines of Python, each about variables `v0`, `v1`, ..., then a `return`. It runs once for each set
of sizes: `a`, `b` and `c`, and the lengths of the ragged rows. In PyTorch a ragged tensor, and whatever keeps
its batch, is `Rows`, and a line about `Rows` runs on each row by itself.
"""

import contextlib
import functools
import re
import textwrap
import warnings
from dataclasses import dataclass

import torch
from oracle import assert_matches, ours

import lissom as ls

MODES = ("lazy", "reference", "eager", "compiled")
TOLERANCE = 1e-3
VARIABLE = re.compile(r"\bv\d+\b")
ABOUT_MATRICES = re.compile(r"-2[,)]|tri[lu]|attention|einsum|\(0, 0")
INPUT = re.compile(r"(v\d+) = (dense|integers|ragged|per_row)\(")


@dataclass(frozen=True)
class Case:
    text: str
    sizes: tuple  # of (a, b, c, lengths)

    @property
    def lines(self):
        return textwrap.dedent(self.text).strip().splitlines()

    def __str__(self):
        return 'Case(\n    """\n' + textwrap.indent(self.text, "    ") + f'\n    """,\n    {self.sizes},\n)'


class Rows(list):
    """Tensors with a batch of one."""


def new_input(line, sizes):
    """The PyTorch value of a line that makes an input. It depends on the variable's name and the sizes."""
    *dims, lengths = sizes
    name, call = line.split(" = ")
    source = torch.Generator().manual_seed(int(name[1:]))

    def dense(*shape, grad=False):
        return torch.randn(shape, generator=source).requires_grad_(grad)

    makers = {
        "dense": dense,
        "integers": lambda *shape: torch.randint(-4, 9, shape, generator=source),
        "ragged": lambda *shape, grad=False: Rows(dense(1, n, *shape, grad=grad) for n in lengths),
        "per_row": lambda *shape, grad=False: Rows(dense(1, *shape, grad=grad) for _ in lengths),
    }
    return eval(call, makers, dict(zip("abc", dims, strict=True)))


def our_input(line, sizes):
    value = new_input(line, sizes)
    if not isinstance(value, Rows):
        return ours(value).requires_grad_(value.requires_grad)
    rows = [row.detach() for row in value]
    return ours(rows if "ragged" in line else torch.cat(rows)).requires_grad_(value[0].requires_grad)


def vocabulary(lib, reads=True):
    """The names that a program may use, beside its variables."""

    def loss(x):
        return sum(row.sin().sum() for row in x) if isinstance(x, Rows) else x.sin().sum()

    def grad(y, x, again=False):
        # Overwriting all of a tensor ends its history, where PyTorch passes zeros back.
        found = lib.autograd.grad(
            loss(y), x, retain_graph=True, create_graph=again, materialize_grads=lib is ls
        )
        # PyTorch may give an expanded gradient.
        found = [part.clone(memory_format=lib.contiguous_format) for part in found]
        return Rows(found) if isinstance(x, Rows) else found[0]

    def descend(y, *leaves):
        loss(y).backward(retain_graph=True)
        with lib.no_grad():
            for leaf in leaves:
                for x in leaf if isinstance(leaf, Rows) else [leaf]:
                    if lib is torch or x.grad is not None:
                        x.sub_(x.grad.tanh(), alpha=0.25)

    def pack(x):
        return torch.cat([row.flatten(0, 1) for row in x]) if isinstance(x, Rows) else x.flatten(0, 1).clone()

    def read(*tensors):
        if lib is ls and reads:
            ls.sync(*tensors)

    def by_row(x):
        """A vector for each row. PyTorch's has lost its batch of one."""
        if lib is ls and not x.is_nested:
            raise ValueError("a dense operand gives one vector for all rows")
        return x[None] if lib is torch else x

    helpers = {helper.__name__: helper for helper in (grad, descend, pack, read, by_row)}
    return {"lib": lib, "F": lib.nn.functional, **helpers}


def run_in_torch(line, names, sizes):
    """Runs one line, with `names` as its variables."""
    if found := INPUT.match(line):
        names[found[1]] = new_input(line, sizes)
        return
    used = {name: names[name] for name in VARIABLE.findall(line.split(" = ", 1)[-1] if made(line) else line)}
    code = _compiled(line)
    if re.search(r"(^| )(grad|descend|pack|read)\(", line) or Rows not in map(type, used.values()):
        exec(code, names)
        return
    ranks = {value[0].ndim for value in used.values() if isinstance(value, Rows)}
    if len(ranks) > 1 or min(ranks) < (3 if ABOUT_MATRICES.search(line) else 2):
        raise ValueError("the line would treat the batch as an ordinary dimension")
    rows = [
        names | {name: value[row] for name, value in used.items() if isinstance(value, Rows)}
        for row in range(len(sizes[-1]))
    ]
    for row in rows:
        exec(code, row)
    if name := made(line):
        names[name] = Rows(row[name] for row in rows)
        if any(row.shape[:1] != (1,) for row in names[name]):
            raise ValueError("the batch was lost")


@functools.lru_cache(256)
def _compiled(line):
    return compile(line, "<fuzz>", "exec")


def made(line):
    """The variable that a line defines, if any."""
    return found[1] if (found := re.match(r"(v\d+) = ", line)) else None


def _expected(case, sizes):
    *body, last = case.lines
    names = vocabulary(torch)
    for line in body:
        run_in_torch(line, names, sizes)
    inputs = [made(line) for line in body if INPUT.match(line)]
    return {name: names[name] for name in (*VARIABLE.findall(last), *inputs)}


def _function(case, reads):
    """Intermediates are deleted after their last use, as a variable that holds one has it stored."""
    *body, last = case.lines
    inputs = [made(line) for line in body if INPUT.match(line)]
    lines, later = [f"return [{', '.join(VARIABLE.findall(last))}]"], {*VARIABLE.findall(last), *inputs}
    for line in reversed(body):
        if not INPUT.match(line):
            dead = sorted(set(VARIABLE.findall(line)) - later)
            lines[:0] = [line, *(f"del {name}" for name in dead)]
            later.update(dead)
    names = vocabulary(ls, reads)
    exec("\n    ".join([f"def program({', '.join(inputs)}):", *lines]), names)
    return names["program"]


def _compare(name, actual, expected):
    if isinstance(expected, Rows) and not actual.is_nested:
        expected = torch.cat(expected)
    try:
        assert_matches(actual.detach(), expected, TOLERANCE)
    except AssertionError as error:
        raise AssertionError(f"{name} is wrong: {error}") from None


def expectations(case):
    """What PyTorch gives for each set of sizes. It raises if the program is not a valid one."""
    with warnings.catch_warnings(action="ignore"):
        return [_expected(case, sizes) for sizes in case.sizes]


def check(case, mode, expected=None):
    """Raises if a run in this mode differs from PyTorch's, in its results or in its inputs afterwards."""
    expected = expected or expectations(case)
    program = _function(case, reads=mode != "compiled")
    context = {"eager": ls.eager, "reference": lambda: ls.backend("reference")}.get(
        mode, contextlib.nullcontext
    )
    runs = list(zip(case.sizes, expected, strict=True))
    if mode == "compiled":
        program, runs = ls.compile(program), runs + runs[:1]
    together = len(case.lines) % 2
    with context(), warnings.catch_warnings(action="ignore"):
        for sizes, wanted in runs:
            inputs = {made(line): our_input(line, sizes) for line in case.lines if INPUT.match(line)}
            results = (
                dict(zip(VARIABLE.findall(case.lines[-1]), program(*inputs.values()), strict=True)) | inputs
            )
            if together and results:
                ls.sync(*results.values())
            for name, value in wanted.items():
                _compare(name, results[name], value)
