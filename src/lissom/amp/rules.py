"""Which ops run in which dtype under `autocast`, on each kind of device."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lissom.handles.casting import CASTING, cast_operands, casting
from lissom.handles.tensor import Tensor
from lissom.ops import FUNCTIONS
from lissom.ops.registry import attach
from lissom.shapes.dtypes import dtype, float32, float64

# LOWER is autocast's dtype. WIDEST is that too, unless an operand is float32. An op that is REFUSED says so.
LOWER, FULL, WIDEST, REFUSED = "lower", "full", "widest", "refused"

_PRODUCTS = "matmul linear addmm baddbmm convolution attention recurrent final_state sparse_mm einsum"
_LOSSES = (
    "class_loss l1_loss mse_loss huber_loss smooth_l1_loss kl_div binary_cross_entropy_with_logits cdist"
)
_NAMES = {
    "cpu": {
        LOWER: f"{_PRODUCTS} tensordot inner",
        FULL: f"{_LOSSES} binary_cross_entropy prod trace quantile nanquantile polar reflect replicate",
        WIDEST: "index_copy",
    },
    "cuda": {
        LOWER: f"{_PRODUCTS} mv",
        FULL: f"""{_LOSSES} acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow
            square softplus norm group_norm cosine_similarity logsumexp sum prod softmax cumsum cumprod""",
        WIDEST: "cross dot tensordot inner index_put scatter_add",
        REFUSED: "binary_cross_entropy",
    },
}
RULES = {
    kind: {name: rule for rule, names in groups.items() for name in names.split()}
    for kind, groups in _NAMES.items()
}

# These record one op for several functions, and name the function, or the mode of padding, first in `attrs`.
_SHARED = ("running", "pad")
# These hold the dtypes that they work in among their `attrs`.
_TYPED = ("sum", "prod", "norm", "logsumexp", "softmax", "running")


def is_eligible(x: Any, kind: str) -> bool:
    """Float64 is never cast, and nor is a tensor on another kind of device."""
    return (
        isinstance(x, Tensor) and x.is_floating_point() and x.dtype is not float64 and x.device.type == kind
    )


def converted(value: Any, kind: str, to: dtype) -> Any:
    """`value` with its eligible tensors cast, those in lists, tuples and dicts too."""
    if type(value) in (list, tuple):
        return type(value)([converted(part, kind, to) for part in value])
    if type(value) is dict:
        return {key: converted(part, kind, to) for key, part in value.items()}
    return value.to(to) if is_eligible(value, kind) else value


@dataclass(frozen=True)
class Setting:
    """The kinds of device for which autocast is on, each with its dtype."""

    dtypes: tuple[tuple[str, dtype], ...]

    def __call__(self, name: str, attrs: Any, operands: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
        for kind, lower in self.dtypes:
            rule = RULES[kind].get(attrs[0] if name in _SHARED else name)
            if rule is None:
                continue
            given = {x.dtype for x in operands if is_eligible(x, kind)}
            if rule is REFUSED and given:
                raise RuntimeError(
                    f"{name} is unsafe to autocast, as its gradient overflows float16; give the logits to "
                    f"{name}_with_logits, or call it under autocast({kind!r}, enabled=False)"
                )
            to = float32 if rule is FULL or (rule is WIDEST and float32 in given) else lower
            if name in _TYPED:
                attrs = tuple([to if isinstance(part, dtype) and part in given else part for part in attrs])
            operands = converted(operands, kind, to)
        return attrs, operands


def _as_a_whole(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is composed of other ops, and follows its own rule in place of theirs."""

    @functools.wraps(function)
    def apply(*args: Any, **keywords: Any) -> Any:
        if not CASTING:
            return function(*args, **keywords)
        names = [name for name in keywords if name != "out"]
        _, cast = cast_operands(function.__name__, None, (*args, *map(keywords.get, names)))
        with casting(None):
            return function(*cast[: len(args)], **keywords | dict(zip(names, cast[len(args) :], strict=True)))

    return apply


_COMPOSED = """cdist cross dot einsum index_copy index_put inner mv nanquantile polar quantile scatter_add
tensordot trace"""
for _name in _COMPOSED.split():
    FUNCTIONS[_name] = _as_a_whole(FUNCTIONS[_name])
    if hasattr(Tensor, _name):
        attach(_name, _as_a_whole(getattr(Tensor, _name)))
