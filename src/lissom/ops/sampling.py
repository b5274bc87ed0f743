"""Random tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lissom.graph import layout
from lissom.graph.layout import Result
from lissom.graph.node import Node, Op, Type
from lissom.graph.reductions import checked, reduce
from lissom.handles.recording import operand, record
from lissom.handles.tensor import Tensor
from lissom.handles.writes import write
from lissom.ops import random
from lissom.ops.creation import given_shape, made, parse_shape, shape_of, source, source_shape
from lissom.ops.random import Generator, next_key
from lissom.ops.registry import FUNCTIONS, check_tensor, function, method, public
from lissom.runtime.callers import call_site
from lissom.shapes import dtypes, sizes
from lissom.shapes.dtypes import float64, int64
from lissom.shapes.sizes import Shape
from lissom.shapes.symint import SymInt


def _check_floating(name: str, dtype: dtypes.dtype) -> None:
    if not dtype.is_floating_point:
        raise NotImplementedError(f"{name} is not implemented for {dtype}")


def _sampler(name: str, draw: Callable[..., Node]) -> Op:
    """`draw` takes the key, the shape, the dtype and any parameters."""

    def infer(attrs: Any, shape: Shape, *_: Type) -> Result:
        _check_floating(name, attrs[1])
        return source_shape(attrs, shape)

    def expand(attrs: Any, shape: Shape, key: Node, *parameters: Node) -> Node:
        return draw(key, shape, attrs[1], *parameters).cast(attrs[1])

    return Op(name, infer, expand, placed=True, featured=True)


def _uniform(key: Node, shape: Shape, dtype: dtypes.dtype, *bounds: Node) -> Node:
    fraction = random.uniform(key, shape, dtype)
    if not bounds:
        return fraction
    low, high = (bound.cast(dtype).cast(fraction.dtype) for bound in bounds)
    value = (fraction * (high - low) + low).cast(dtype).cast(fraction.dtype)
    return value.lt(high).where(value, low)  # rounding may reach the end that is left out


def _normal(key: Node, shape: Shape, dtype: dtypes.dtype, *moments: Node) -> Node:
    value = random.normal(key, shape, dtype)
    return value * moments[1].cast(value.dtype) + moments[0].cast(value.dtype) if moments else value


_UNIFORM, _NORMAL = _sampler("rand", _uniform), _sampler("randn", _normal)


def _drawn(
    op: Op, shape: Shape, *parameters: Any, like: Tensor | None = None, generator: Any = None, **options: Any
) -> Tensor:
    dtype = options.get("dtype") or (None if like is None else like.dtype)
    if not getattr(dtype, "is_complex", False):
        return source(op, shape, None, next_key(generator), *parameters, like=like, **options)
    if op is _NORMAL:  # each part has half of the variance
        mean, std = parameters or (0.0, 1.0)
        parameters = mean, std * math.sqrt(0.5)
    device = options.pop("device", None) or (None if like is None else like.device)
    options.pop("dtype", None)
    parts = [
        _drawn(op, shape, *parameters, generator=generator, dtype=dtype.to_real(), device=device)  # type: ignore[union-attr]
        for _ in range(2)
    ]
    return made(operand(FUNCTIONS["complex"](*parts)), like, **options)


def _factories(op: Op) -> None:
    def make(*sizes: Any, size: Any = None, **options: Any) -> Tensor:
        return _drawn(op, given_shape(op.name, sizes, size), **options)

    def make_like(input: Tensor, **options: Any) -> Tensor:
        return _drawn(op, shape_of(f"{op.name}_like", input), like=input, **options)

    make.__name__, make_like.__name__ = op.name, f"{op.name}_like"
    function(make)
    function(make_like)


_factories(_UNIFORM)
_factories(_NORMAL)


@method
def uniform_(
    self: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None, **named: float
) -> Tensor:
    """Fills with values in [a, b), which PyTorch also calls `from` and `to`."""
    a, b = float(named.pop("from", a)), float(named.pop("to", b))
    if named:
        raise TypeError(f"uniform_() got unexpected keyword arguments {list(named)}")
    if not 0 <= b - a < math.inf:
        raise RuntimeError(
            f"uniform_ expects to return a finite [from, to) range, but found from={a}, to={b}"
        )
    return write(self, _drawn(_UNIFORM, self._type.shape, a, b, like=self, generator=generator))


def _check_std(std: float) -> float:
    if not std >= 0:
        raise RuntimeError(f"normal expects std >= 0.0, but found std {std}")
    return float(std)


@method
def normal_(
    self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fills the tensor from a normal distribution."""
    moments = float(mean), _check_std(std)
    return write(self, _drawn(_NORMAL, self._type.shape, *moments, like=self, generator=generator))


def _normal_around_shape(dtype: dtypes.dtype, _: Shape, key: Type, mean: Type, std: Type) -> Result:
    _check_floating("normal", dtype)
    return dtype, sizes.broadcast("normal", mean.shape, std.shape)


def _normal_around(dtype: dtypes.dtype, _: Shape, key: Node, mean: Node, std: Node) -> Node:
    value = _normal(key, sizes.broadcast("normal", mean.shape, std.shape), dtype, mean, std).cast(dtype)
    bad = ~std.cast(dtype.compute).ge(0)
    return checked(value, bad, bad, RuntimeError, "normal expects all elements of std >= 0.0")


_NORMAL_AROUND = Op("normal", _normal_around_shape, _normal_around)


@function
def normal(
    mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, generator: Generator | None = None, **options: Any
) -> Tensor:
    """Of the given size for two numbers, and otherwise of the shape that the tensors broadcast to."""
    if not isinstance(std, Tensor):
        std = _check_std(std)
    tensors = [x for x in (mean, std) if isinstance(x, Tensor)]
    if (size is None) != bool(tensors):
        raise TypeError("normal() takes a size if, and only if, mean and std are both numbers")
    if not tensors:
        return _drawn(_NORMAL, parse_shape((size,)), float(mean), std, generator=generator, **options)
    return record(_NORMAL_AROUND, tensors[0].dtype, (), next_key(generator), mean, std, site=call_site())


def _integers(attrs: Any, shape: Shape, key: Node, low: Node, count: Node) -> Node:
    return (random.integers(key, shape).call("rem", count) + low).cast(attrs[1])


_RANDINT = Op("randint", source_shape, _integers, placed=True, featured=True)


def _randint(
    shape: Shape, bounds: Any, low: Any = None, high: Any = None, generator: Any = None, **options: Any
) -> Tensor:
    bounds = [
        bound if isinstance(bound, SymInt) else int(bound)
        for bound in (low, *bounds, high)
        if bound is not None
    ]
    if len(bounds) not in (1, 2):
        raise TypeError("randint takes an optional low bound, then a high bound")
    low, high = [0, *bounds][-2:]
    if not 0 < high - low < 1 << 63:
        raise RuntimeError(f"randint expects 'low' to be less than 'high', but got low={low} and high={high}")
    result = source(_RANDINT, shape, int64, next_key(generator), low, high - low, **options)
    if result.dtype.is_complex or not result.dtype.lowest <= low < high <= result.dtype.highest + 1:
        raise RuntimeError(f"randint: the range from {low} to {high} is out of bounds for {result.dtype}")
    return result


@function
def randint(*args: Any, size: Any = None, **options: Any) -> Tensor:
    """`randint([low,] high, size)`."""
    if size is None and not (args and isinstance(args[-1], (tuple, list))):
        raise TypeError("randint() needs a size, as a sequence")
    *bounds, size = args if size is None else (*args, size)
    return _randint(parse_shape((size,)), bounds, **options)


@function
def randint_like(input: Tensor, *bounds: int, **options: Any) -> Tensor:
    """`randint`, with the shape, dtype and device of a tensor."""
    return _randint(shape_of("randint_like", input), bounds, like=input, **options)


_KEYS = Op("random_keys", source_shape, lambda _, shape, key: random.integers(key, shape), placed=True)


@function
def randperm(
    n: int, *, generator: Generator | None = None, dtype: Any = None, device: Any = None, **options: Any
) -> Tensor:
    """The numbers below `n` in a random order."""
    order = source(_KEYS, parse_shape((n,)), int64, next_key(generator), device=device).argsort()
    order = order.to(dtype or int64)
    exact = {"float16": 1 << 11, "bfloat16": 1 << 8, "float32": 1 << 24}.get(order.dtype.name)
    if order.dtype.is_complex or n - 1 > (exact or order.dtype.highest):
        raise RuntimeError(f"randperm: {order.dtype} cannot hold every integer below {n}")
    return made(operand(order), **options)


def _bernoulli_shape(attrs: Any, shape: Shape, key: Type, chance: Type) -> Result:
    _check_floating("bernoulli with these probabilities", chance.dtype)
    return attrs[1], layout.expand_rule(None, shape, chance)[1]


def _bernoulli(attrs: Any, shape: Shape, key: Node, chance: Node) -> Node:
    chance = chance.cast(chance.dtype.compute)
    hit = random.uniform(key, shape, chance.dtype).lt(chance).cast(attrs[1])
    bad = ~(chance.ge(0) & chance.le(1))
    return checked(hit, bad, bad, RuntimeError, "bernoulli expects probabilities between 0 and 1")


_BERNOULLI = Op("bernoulli", _bernoulli_shape, _bernoulli, placed=True)


@public
def bernoulli(input: Tensor, p: Any = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with the probabilities in `input`, or in `p` if it is given, and zeros elsewhere."""
    shape = shape_of("bernoulli", input)
    if p is not None and not isinstance(p, Tensor):
        if not 0 <= p <= 1:
            raise RuntimeError(f"bernoulli expects p to be in [0, 1], but got p={p}")
        p = float(p)
    attrs, chance = (input.device, input.dtype), input if p is None else p
    return record(_BERNOULLI, attrs, shape, next_key(generator), chance, site=call_site())


@method
def bernoulli_(self: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fills the tensor with ones, each with probability `p`, and zeros."""
    return write(self, bernoulli(self, p, generator=generator))


def _weights(_: None, __: Shape, x: Node) -> Node:
    value = x.cast(float64)
    valid = (value.ge(0) & value.lt(math.inf)).where(value, math.nan)
    bad = ~reduce("add", valid, (-1,)).gt(0)
    message = "multinomial: the weights must be finite and non-negative, with a positive sum in each row"
    return checked(value, bad, bad, RuntimeError, message)


_WEIGHTS = Op("multinomial", lambda _, __, x: (float64, x.shape), _weights)


@public
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Indices drawn from each row of weights."""
    check_tensor("multinomial", input)
    if input.ndim not in (1, 2) or input.is_nested or not input.is_floating_point() or not input.shape[-1]:
        raise RuntimeError(
            f"multinomial needs a dense floating point vector or matrix, not shape {input.shape}"
        )
    if num_samples <= 0 or (num_samples > input.shape[-1] and not replacement):
        raise RuntimeError(f"multinomial cannot draw {num_samples} samples from {input.shape[-1]} categories")
    weights = record(_WEIGHTS, None, (), input, site=call_site())
    if replacement:
        totals = weights.cumsum(-1)
        shape = (*input.shape[:-1], *parse_shape((num_samples,)))
        fractions = _drawn(_UNIFORM, shape, generator=generator, dtype=float64, device=input.device)
        # Points lie in (0, total], so the first total that reaches one never belongs to a weight of zero.
        return FUNCTIONS["searchsorted"](totals, (1 - fractions) * totals[..., -1:])
    # Categories race with exponential waiting times. The first to arrive are a sample without replacement.
    waits = -_drawn(_UNIFORM, weights.shape, like=weights, generator=generator).clamp(min=1e-300).log()
    return (weights / waits).topk(num_samples).indices
