"""Sums of products over any dimensions, each brought into the form of a matmul."""

from __future__ import annotations

import functools
import string
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from lissom.handles.tensor import Tensor
from lissom.ops.activations import check_floating
from lissom.ops.creation import parse_shape
from lissom.ops.products import check_same_dtype, matmul
from lissom.ops.registry import check_tensor, function, public
from lissom.ops.rowwise import batch_rank
from lissom.shapes import sizes

Labels = Sequence[Hashable]


class Term(NamedTuple):
    """A tensor with a label on each dimension."""

    tensor: Tensor
    labels: Labels

    def size(self, label: Hashable) -> Any:
        return self.tensor.shape[self.labels.index(label)]

    def levels(self) -> list[Hashable]:
        """The labels that its lengths depend on."""
        return list(self.labels[: batch_rank(self.tensor)])

    def ragged(self) -> list[Hashable]:
        return [self.labels[dim] for dim in self.tensor._type.ragged]

    def ordered(self, labels: Labels) -> Tensor:
        """The tensor with its dimensions in this order, and a size of 1 for each label that it lacks."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        result = self.tensor if order == sorted(order) else self.tensor.permute(order)
        for dim, label in enumerate(labels):
            if label not in self.labels:
                result = result.unsqueeze(dim)
        return result

    def keeping(self, wanted: Labels, widen: bool = False) -> Term:
        """Summed over the other labels. Integers `widen` to int64 as in `sum`, if asked."""
        dims = [dim for dim, label in enumerate(self.labels) if label not in wanted]
        if not dims:
            return self
        kept = [label for label in self.labels if label in wanted]
        return Term(self.tensor.sum(dims, dtype=None if widen else self.tensor.dtype), kept)

    def without_repeats(self) -> Term:
        """The diagonal over each repeated label."""
        x, labels = self.tensor, list(self.labels)
        for label in self.labels:
            if labels.count(label) > 1:
                a = labels.index(label)
                b = labels.index(label, a + 1)
                if x.shape[a] != x.shape[b]:
                    raise RuntimeError(
                        f"einsum: subscript {label} is repeated for sizes that differ in {x.shape}"
                    )
                x = x.diagonal(0, a, b).movedim(-1, a)
                del labels[b]
        return Term(x, labels)


def _contract(a: Term, b: Term, wanted: Labels, widen: bool = False) -> Term:
    """The product of two terms, summed over the labels that are not `wanted`."""
    if not (a.ragged() or b.ragged()):
        return _multiply(a, b, wanted, widen)
    if not a.ragged():
        a, b = b, a
    batch, ragged = max(a.levels(), b.levels(), key=len), {*a.ragged(), *b.ragged()}
    if any(term.levels() != batch[: len(term.levels())] for term in (a, b)):
        raise RuntimeError(
            "the batches of two ragged operands must have one subscript, as their rows go in pairs; "
            "use to_padded_tensor() or values() first"
        )
    if len(ragged) == 1 and b.ragged() and ragged.isdisjoint(wanted) and batch[0] not in wanted:
        a, b = (Term(term.tensor.values(), term.labels[1:]) for term in (a, b))
        return _multiply(a, b, wanted, widen)
    # A ragged dimension merges with no other, so beside one a matmul takes a single inner dimension.
    inner = [label for label in a.labels if label in b.labels and label not in (*batch, *wanted)]
    postponed = [] if ragged.isdisjoint(inner) else inner[:-1]
    kept = list(dict.fromkeys([*batch, *wanted, *postponed]))
    return _multiply(a, b, kept, widen).keeping(wanted)


def _multiply(a: Term, b: Term, wanted: Labels, widen: bool) -> Term:
    """`_contract`, where the batch of a ragged term is the first that is wanted."""
    # Where a size of 1 is broadcast, the other operand is summed alone.
    shared = [label for label in a.labels if label in b.labels and label not in wanted]
    inner = [
        label for label in shared if a.size(label) == b.size(label) or 1 not in (a.size(label), b.size(label))
    ]
    a, b = (term.keeping([*wanted, *inner], widen and not inner) for term in (a, b))
    if not inner:
        labels = [label for label in wanted if label in a.labels or label in b.labels]
        return Term(a.ordered(labels) * b.ordered(labels), labels)
    batch = [label for label in wanted if label in a.labels and label in b.labels]
    rows = [label for label in wanted if label in a.labels and label not in batch]
    columns = [label for label in wanted if label in b.labels and label not in batch]
    # All rows but the last act as a batch. A label that neither operand has stands in for a missing side.
    front, rows = [*batch, *rows[:-1]], rows[-1:]
    if a.ragged():
        spread = columns[:-1] if b.ragged() else []
        front = [label for label in wanted if label in (*front, *spread, *a.levels(), *b.levels())]
        rows, columns = (
            [label for label in rows if label not in front],
            [label for label in columns if label not in front],
        )
    left = a.ordered([*front, *(rows or [None]), *inner]).flatten(len(front) + 1)
    right = b.ordered([*(front if batch else ()), *inner, *(columns or [None])])
    start = len(front) if batch else 0
    result = matmul(left, right.flatten(start + len(inner)).flatten(start, start + len(inner) - 1))
    if not rows:
        result = result.squeeze(-2)
    if len(columns) != 1:
        result = result.unflatten(-1, [b.size(label) for label in columns]) if columns else result.squeeze(-1)
    return Term(result, [*front, *rows, *columns])


def _subscripts(text: str) -> tuple[str, bool, str]:
    before, ellipsis, after = text.partition("...")
    for letter in before + after:
        if letter not in string.ascii_letters:
            raise RuntimeError(f"einsum: {text!r} must hold letters and at most one ellipsis, not {letter!r}")
    return before, bool(ellipsis), after


@functools.lru_cache(256)
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[list[Labels], Labels]:
    """The labels of each operand and of the result. Those under an ellipsis count back from -1."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if inputs.count(",") + 1 != len(ranks):
        raise RuntimeError(f"einsum: the equation has {inputs.count(',') + 1} operands, but got {len(ranks)}")
    operands: list[Labels] = []
    widest = 0
    for text, rank in zip(inputs.split(","), ranks, strict=True):
        before, ellipsis, after = _subscripts(text)
        spare = rank - len(before) - len(after)
        if spare < 0 or (spare and not ellipsis):
            raise RuntimeError(f"einsum: the subscripts {text!r} do not fit an operand of {rank} dimensions")
        operands.append([*before, *range(-spare, 0), *after])
        widest = max(widest, spare)
    if not arrow:
        output = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    before, ellipsis, after = _subscripts(output)
    for letter in before + after:
        if letter not in inputs or output.count(letter) > 1:
            raise RuntimeError(f"einsum: output subscript {letter} must appear once, and in some operand")
    return operands, [*before, *range(-widest * ellipsis, 0), *after]


def _spelled(sublist: Sequence[Any]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    if not all(part is ... or 0 <= part < len(letters) for part in sublist):
        raise ValueError(f"einsum: subscripts in a list must be in the range [0, {len(letters)})")
    return "".join("..." if part is ... else letters[part] for part in sublist)


@function
def einsum(*args: Any) -> Tensor:
    """`einsum(equation, *operands)`, or each operand followed by a list of its subscripts and then the
    result's. Operands are contracted from left to right."""
    if len(args) < 2:
        raise ValueError("einsum: must specify the equation and at least one operand")
    equation, *operands = args
    if isinstance(equation, Tensor):
        equation = ",".join(map(_spelled, args[1::2])) + (f"->{_spelled(args[-1])}" if len(args) % 2 else "")
        operands = list(args[:-1:2])
    elif len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = list(operands[0])
    check_tensor("einsum", *operands)
    if not operands:
        raise RuntimeError("einsum: must provide at least one operand")
    labels, output = _parse(equation, tuple([x.ndim for x in operands]))
    terms = [Term(*pair).without_repeats() for pair in zip(operands, labels, strict=True)]
    known: dict[Hashable, Any] = {}
    for term in terms:
        for label, size in zip(term.labels, term.tensor.shape, strict=True):
            if size != 1 and sizes.common(known.setdefault(label, size), size) is None:
                raise RuntimeError(f"einsum: for subscript {label}, {sizes.mismatch(known[label], size)}")
    result = terms[0]
    for number, term in enumerate(terms[1:], 2):
        later = [label for other in terms[number:] for label in other.labels]
        result = _contract(result, term, list(dict.fromkeys([*output, *later])), widen=True)
    return result.keeping(output, widen=True).ordered(output)


@function
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Contracts the last `dims` dimensions of `a` with the first of `b`, or those in a pair of lists.
    Ragged operands go row by row, and their batch comes first in the result."""
    check_tensor("tensordot", a, b)
    check_same_dtype("tensordot", a._type, b._type)
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim - batch_rank(a), b.ndim - batch_rank(b)):
            raise RuntimeError(f"tensordot expects dims from 0 to the smaller rank, but got dims={dims}")
        dims = list(range(-dims, 0)), list(range(batch_rank(b), batch_rank(b) + dims))
    if not isinstance(dims, (tuple, list)) or len(dims) != 2:
        raise RuntimeError(f"tensordot expects dims to be an int or two lists of dimensions, not {dims}")
    ours, theirs = (
        [x._existing(dim) for dim in parse_shape((part,))] for x, part in zip((a, b), dims, strict=True)
    )
    if not len(ours) == len(theirs) == len(set(ours)) == len(set(theirs)):
        raise RuntimeError(f"tensordot: both lists in {dims} should have the same length, and no repeats")
    for i, j in zip(ours, theirs, strict=True):
        if sizes.common(a.shape[i], b.shape[j]) is None and 1 not in (a.shape[i], b.shape[j]):
            mismatch = sizes.mismatch(a.shape[i], b.shape[j])
            raise RuntimeError(f"tensordot: in the contracted dimensions {i} and {j}, {mismatch}")
    left = range(a.ndim)
    right = [ours[theirs.index(dim)] if dim in theirs else a.ndim + dim for dim in range(b.ndim)]
    for level in set(range(min(batch_rank(a), batch_rank(b)))) - {*ours, *theirs}:
        right[level] = level
    output = [label for label in dict.fromkeys((*right[: batch_rank(b)], *left, *right)) if label not in ours]
    return _contract(Term(a, left), Term(b, right), output).ordered(output)


@public
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sums of products over the last dimension of both tensors."""
    check_tensor("inner", input, other)
    if not input.ndim or not other.ndim:
        return input * other
    if sizes.common(input.shape[-1], other.shape[-1]) is None:
        raise RuntimeError(
            f"inner: the last dimensions of shapes {input.shape} and {other.shape} must match, but "
            f"{sizes.mismatch(input.shape[-1], other.shape[-1])}"
        )
    return tensordot(input, other, ([-1], [-1]))


# The most vectors for which a Euclidean distance is still summed directly, which is more exact than a matmul.
_MOST_DIRECT = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": -1,
    "donot_use_mm_for_euclid_dist": float("inf"),
}


@function
def cdist(
    x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Tensor:
    """The distance from each row of `x1` to each row of `x2`."""
    check_floating("cdist", x1, x2)
    check_same_dtype("cdist", x1._type, x2._type)
    if compute_mode not in _MOST_DIRECT:
        raise ValueError(f"{compute_mode} is not a valid value for compute_mode")
    if min(x.ndim - batch_rank(x) for x in (x1, x2)) < 2 or not p >= 0:
        raise RuntimeError(
            f"cdist needs matrices, a ragged batch aside, and p >= 0, but got {x1.shape}, {x2.shape}, p={p}"
        )
    if sizes.common(x1.shape[-1], x2.shape[-1]) is None:
        raise RuntimeError(f"cdist needs as many columns, but {sizes.mismatch(x1.shape[-1], x2.shape[-1])}")
    most = max(sizes.longest(x.shape[-2]) for x in (x1, x2))
    if p == 2 and most > _MOST_DIRECT[compute_mode]:
        squares = (x1 * x1).sum(-1).unsqueeze(-1), (x2 * x2).sum(-1).unsqueeze(-2)
        return (matmul(x1, x2.mT) * -2 + squares[0] + squares[1]).relu().sqrt()
    return (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p if x1.shape[-1] != 0 else 1, -1)
