"""Loss functions. Each is one node, with its reduction."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked, checked_rows, reduce
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.ops.activations import check_floating, log_sigmoid_of
from lissom.ops.promotion import common_dtype
from lissom.ops.registry import check_tensor
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.sizes import Shape


def _reduction(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> str:
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
        warnings.warn(f"size_average and reduce are deprecated; use reduction={reduction!r}", stacklevel=3)
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{reduction} is not a valid value for reduction")
    return reduction


def _differing_row(a: Shape, b: Shape) -> str:
    """The end of a message on two shapes, if their ragged sizes are what differs."""
    for ours, theirs in zip(a, b, strict=False):
        if sizes.is_ragged(ours) and sizes.is_ragged(theirs) and ours != theirs:
            return f": {sizes.mismatch(ours, theirs)}"
    return ""


def _total(x: Node) -> Node:
    return reduce("add", x, range(len(x.shape)))


def _reduced(losses: Node, reduction: str) -> Node:
    if reduction == "none":
        return losses
    total = _total(losses)
    return total if reduction == "sum" else total / layout.size(losses.type.numel).cast(total.dtype)


class Loss(Op):
    """A loss that compares elements one by one. `formula` takes the input, the target and any parameters.
    `attrs` is (reduction, whether the last operand is a weight). `invalid` says which elements are errors."""

    def __init__(
        self, name: str, formula: Callable[..., Node], invalid: tuple[Callable[..., Node], str] | None = None
    ) -> None:
        super().__init__(name, self._infer, self._expand)
        self.formula, self.invalid = formula, invalid

    def _infer(self, attrs: tuple[str, bool], _: Shape, *types: Type) -> Result:
        dtype, shape = common_dtype(types[:2]), sizes.broadcast(self.name, *[t.shape for t in types])
        if not (dtype.is_floating_point or (dtype.is_complex and self.name == "l1_loss")):
            raise NotImplementedError(f"{self.name} is not implemented for {dtype}")
        return dtype.to_real(), shape if attrs[0] == "none" else ()

    def _expand(self, attrs: tuple[str, bool], _: Shape, *nodes: Node) -> Node:
        dtype = common_dtype([node.type for node in nodes[:2]])
        values = [node.cast(dtype.compute) for node in nodes]
        losses = self.formula(*values[:-1]) * values[-1] if attrs[1] else self.formula(*values)
        result = _reduced(losses, attrs[0]).cast(dtype.to_real())
        if self.invalid:
            bad = self.invalid[0](*values[:2])
            return checked(result, bad, bad, RuntimeError, f"{self.name}: {self.invalid[1]}")
        return result

    def of(
        self, reduction: str, input: Tensor, target: Tensor, *rest: Any, weight: Tensor | None = None
    ) -> Tensor:
        check_tensor(self.name, input, target)
        if weight is not None:
            rest = (*rest, weight)
        site = call_site() if self.invalid else None
        return record(self, (reduction, weight is not None), (), input, target, *rest, site=site)


def _huber(x: Node, y: Node, delta: Node) -> Node:
    gap = abs(x - y)
    return gap.lt(delta).where(gap * gap * 0.5, (gap - delta * 0.5) * delta)


def _smooth_l1(x: Node, y: Node, beta: Node) -> Node:
    gap = abs(x - y)
    return gap.lt(beta).where(gap * gap * (0.5 / beta), gap - beta * 0.5)


def _binary(x: Node, y: Node) -> Node:
    return (y - 1) * (-x).call("log1p").call("maximum", -100) - y * x.call("log").call("maximum", -100)


def _binary_with_logits(x: Node, y: Node, *positive: Node) -> Node:
    log = log_sigmoid_of(x)
    return (1 - y) * x - (log * ((positive[0] - 1) * y + 1) if positive else log)


_L1 = Loss("l1_loss", lambda x, y: abs(x - y))
_MSE = Loss("mse_loss", lambda x, y: (x - y) * (x - y))
_HUBER, _SMOOTH_L1 = Loss("huber_loss", _huber), Loss("smooth_l1_loss", _smooth_l1)
_BINARY = Loss(
    "binary_cross_entropy",
    _binary,
    (
        lambda x, y: ~(x.ge(0) & x.le(1) & y.ge(0) & y.le(1)),
        "all elements of the input and the target should be between 0 and 1",
    ),
)
_BINARY_WITH_LOGITS = Loss("binary_cross_entropy_with_logits", _binary_with_logits)
_KL = Loss("kl_div", lambda x, y: y.eq(0).where(0.0, y * y.call("log")) - y * x)
_KL_OF_LOGS = Loss("kl_div", lambda x, y: y.call("exp") * (y - x))


def _distance(
    op: Loss, reduction: str, input: Tensor, target: Tensor, *rest: Any, weight: Tensor | None = None
) -> Tensor:
    check_tensor(op.name, input, target)
    if input._type.shape != target._type.shape:
        warnings.warn(
            f"Using a target size ({target.shape}) that is different to the input size ({input.shape}). "
            "This will likely lead to incorrect results due to broadcasting.",
            stacklevel=3,
        )
    if weight is not None and weight.shape != input.shape:
        raise ValueError("Weights and input must have the same size.")
    if weight is not None and reduction == "mean" and op is not _HUBER:
        return op.of("sum", input, target, *rest, weight=weight) / weight.sum()
    return op.of(reduction, input, target, *rest, weight=weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error."""
    return _distance(_L1, _reduction(reduction, size_average, reduce), input, target, weight=weight)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error."""
    return _distance(_MSE, _reduction(reduction, size_average, reduce), input, target, weight=weight)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared error within `delta`, and a straight line beyond."""
    if not isinstance(delta, (int, float)):
        raise TypeError(f"huber_loss(): argument 'delta' must be float, not {type(delta).__name__}")
    if delta <= 0:
        raise RuntimeError("huber_loss does not support non-positive values for delta.")
    return _distance(_HUBER, _reduction(reduction), input, target, float(delta), weight=weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded off within `beta` of zero."""
    if beta < 0:
        raise RuntimeError("smooth_l1_loss does not support negative values for beta.")
    return _distance(_SMOOTH_L1, _reduction(reduction, size_average, reduce), input, target, float(beta))


def _check_binary(name: str, input: Tensor, target: Tensor, *weights: Tensor | None) -> None:
    check_tensor(name, input, target)
    if input._type.shape != target._type.shape:
        raise ValueError(
            f"Target size ({target.shape}) must be the same as input size ({input.shape})"
            + _differing_row(input._type.shape, target._type.shape)
        )
    for weight in weights:
        if weight is not None:
            layout.expand_rule(None, input._type.shape, weight._type)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of probabilities against binary targets."""
    _check_binary(_BINARY.name, input, target, weight)
    return _BINARY.of(_reduction(reduction, size_average, reduce), input, target, weight=weight)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of the sigmoid of the input, computed without overflow."""
    _check_binary(_BINARY_WITH_LOGITS.name, input, target, weight, pos_weight)
    reduction, rest = _reduction(reduction, size_average, reduce), () if pos_weight is None else (pos_weight,)
    return _BINARY_WITH_LOGITS.of(reduction, input, target, *rest, weight=weight)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The Kullback-Leibler divergence of `target` from the log-probabilities `input`."""
    op = _KL_OF_LOGS if log_target else _KL
    if reduction == "batchmean" and size_average is None and reduce is None:
        total = op.of("sum", input, target)
        return total / len(input) if input.ndim else total
    return op.of(_reduction(reduction, size_average, reduce), input, target)


def class_dim(x: Type) -> int:
    """Ragged batches have their classes last."""
    return len(x.shape) - 1 if x.ragged or len(x.shape) == 1 else 1


def _classes_shape(
    attrs: Any, _: Shape, x: Type, target: Type, ignored: Type, smoothing: Type, *weight: Type
) -> Result:
    (name, reduction, __), dim = attrs, class_dim(x)
    if not x.shape:
        raise ValueError(f"{name}: an input of shape {list(x.shape)} has no dimension of classes")
    shape = (*x.shape[:dim], *x.shape[dim + 1 :])
    wanted = x.shape if target.dtype.is_floating_point and name == "cross_entropy" else shape
    if wanted is shape and target.dtype not in (dtypes.int64, dtypes.uint8):
        raise RuntimeError(f"{name}: expected class indices of dtype int64, but found {target.dtype}")
    if len(wanted) != len(target.shape) or not all(map(sizes.equal, wanted, target.shape)):
        batches_differ = len(x.shape) > 1 and target.shape[:1] != x.shape[:1]
        raise (ValueError if batches_differ or not shape else RuntimeError)(
            f"{name}: expected a target of shape {list(wanted)}, but got {list(target.shape)}"
            + _differing_row(wanted, target.shape)
        )
    if weight and not (len(weight[0].shape) == 1 and sizes.equal(weight[0].shape[0], x.shape[dim])):
        raise RuntimeError(
            f"{name}: weight should be defined either for all {x.shape[dim]} classes or no classes, "
            f"but has shape {list(weight[0].shape)}"
        )
    return x.dtype, shape if reduction == "none" else ()


def _classes(
    attrs: Any, _: Shape, x: Node, target: Node, ignored: Node, smoothing: Node, *weight: Node
) -> Node:
    (name, reduction, smooths), dim, real = attrs, class_dim(x.type), x.dtype.compute
    rank, scores = len(x.shape), x.cast(real)
    classes = layout.length(x.shape[dim], rank)
    shifts = []
    if name == "cross_entropy":
        shifts.append(reduce("maximum", scores, (dim,), True))
        shifts.append(reduce("add", (scores - shifts[0]).call("exp"), (dim,), True).call("log"))

    def surprise(score: Node, weights: list[Node]) -> Node:
        """The negative log-likelihood. Taking it of the chosen scores alone saves a pass over the others."""
        for shift in shifts:
            score = score - shift
        return -score * weights[0].cast(real) if weights else -score

    def without_classes(value: Node) -> Node:
        return layout.arrange(value, [other for other in range(rank) if other != dim])

    every = surprise(scores, [layout.arrange(w, (0, *[None] * (rank - 1 - dim))) for w in weight])
    smoothing = smoothing.cast(real)
    keep, spread = 1 - smoothing, smoothing / classes.cast(real)
    if target.dtype.is_floating_point:
        chances = target.cast(real) * keep + spread if smooths else target.cast(real)
        return _reduced(reduce("add", every * chances, (dim,)), reduction).cast(x.dtype)

    chosen = layout.arrange(target.cast(dtypes.int64), (*range(dim), None, *range(dim, rank - 1)))
    shape, counts = chosen.shape, chosen.ne(ignored)
    weights = [layout.gather(w, shape, [chosen]) for w in weight]
    places = [chosen if other == dim else iota(shape, other) for other in range(rank)]
    losses = surprise(layout.gather(x, shape, places).cast(real), weights)
    if smooths:
        losses = losses * keep + reduce("add", every, (dim,), True) * spread
    result = without_classes(counts.where(losses, 0.0))
    if reduction != "none":
        result = _total(result)
    if reduction == "mean":
        result = result / _total(counts.where(weights[0].cast(real), 0.0) if weight else counts.cast(real))
    bad = counts & (chosen.lt(0) | chosen.ge(classes))
    if dim in x.type.ragged:
        return checked_rows(
            result.cast(x.dtype), bad, IndexError, f"{name}: the target of row {{}} is out of bounds"
        )
    return checked(result.cast(x.dtype), bad, chosen, IndexError, f"{name}: target {{}} is out of bounds")


# `attrs` is (nll_loss or cross_entropy, reduction, whether labels are smoothed).
_CLASSES = Op("class_loss", _classes_shape, _classes)


def _class_loss(
    name: str, reduction: str, input: Tensor, target: Tensor, weight: Any, ignored: int, smoothing: float
) -> Tensor:
    weights = () if weight is None else (weight,)
    check_floating(name, input, *weights)
    check_tensor(name, target)
    shape = input._type.shape
    if input.is_nested and shape[:-1] != target._type.shape == (shape[0], *shape[2:]):
        input = input.movedim(1, -1)  # the target's shape says that the classes are where PyTorch has them
    attrs = (name, reduction, smoothing > 0)
    return record(
        _CLASSES, attrs, (), input, target, int(ignored), float(smoothing), *weights, site=call_site()
    )


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative of the log-probability that `input` gives each target class."""
    reduction = _reduction(reduction, size_average, reduce)
    return _class_loss("nll_loss", reduction, input, target, weight, ignore_index, 0)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`target` holds classes or their probabilities. A ragged input has its classes last."""
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {label_smoothing}")
    if ignore_index >= 0 and target.is_floating_point():
        raise RuntimeError("ignore_index is not supported for floating point target")
    reduction = _reduction(reduction, size_average, reduce)
    return _class_loss("cross_entropy", reduction, input, target, weight, ignore_index, label_smoothing)
