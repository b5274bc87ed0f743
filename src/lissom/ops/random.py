"""Random numbers. Each element is a hash of the call's key and its own position, so results depend neither on
fusion nor on the number of threads."""

from __future__ import annotations

import math
import os
import threading
from typing import Any

from lissom.graph import layout
from lissom.graph.node import Node, Op
from lissom.handles.recording import record
from lissom.handles.tensor import Tensor
from lissom.handles.writes import write
from lissom.ops.creation import like, needing_grad, parse_shape, placement
from lissom.ops.registry import FUNCTIONS, function, method
from lissom.shapes.dtypes import dtype, float64, int32, int64
from lissom.shapes.sizes import Shape

_ALL_BITS = (1 << 64) - 1


def _scramble(value: int) -> int:
    """SplitMix64's finaliser."""
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & _ALL_BITS
    value = (value ^ value >> 27) * 0x94D049BB133111EB & _ALL_BITS
    return value ^ value >> 31


class Generator:
    """A seed and a count of the calls that have drawn from it."""

    _lock = threading.Lock()

    def __init__(self, device: Any = "cpu") -> None:
        self.device = placement(device, None)[0]
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Generator:
        self._seed, self._calls = int(seed) & _ALL_BITS, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def next_key(self) -> int:
        with self._lock:
            self._calls = calls = self._calls + 1
        return _scramble(_scramble(self._seed) + calls * 0x9E3779B97F4A7C15 & _ALL_BITS) - (1 << 63)


FUNCTIONS["Generator"] = Generator
FUNCTIONS["default_generator"] = default_generator = Generator()
default_generator.seed()


@function
def manual_seed(seed: int) -> Generator:
    return default_generator.manual_seed(seed)


def random_words(key: Node, shape: Shape, stream: int = 0) -> tuple[Node, Node]:
    """Two int32 words for each element: Threefry-2x32 with 13 rounds (Salmon and others, 2011)."""
    position = layout.POSITIONS(None, shape)
    keys = [key.cast(int32), (key >> 32).cast(int32) ^ stream]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    a, b = position.cast(int32) + keys[0], position.call("lshr", 32).cast(int32) + keys[1]
    for turn in range(13):
        rotation = (13, 15, 26, 6, 17, 29, 16, 24)[turn % 8]
        a = a + b
        b = (b << rotation | b.call("lshr", 32 - rotation)) ^ a
        if turn % 4 == 3:
            step = turn // 4 + 1
            a, b = a + keys[step % 3], b + (keys[(step + 1) % 3] + step)
    return a, b


def _fraction(words: tuple[Node, ...], real: dtype, bits: int) -> Node:
    """A multiple of `2 ** -bits` in [0, 1)."""
    if real is float64:
        return (
            words[0].call("lshr", 5).cast(real) * 2.0**26 + words[1].call("lshr", 6).cast(real)
        ) * 2.0**-53
    return words[0].call("lshr", 32 - bits).cast(real) * 2.0**-bits


def uniform(key: Node, shape: Shape, dtype: dtype) -> Node:
    """In [0, 1), and still below 1 when rounded to `dtype`."""
    return _fraction(
        random_words(key, shape), dtype.compute, {"float16": 11, "bfloat16": 8}.get(dtype.name, 24)
    )


def normal(key: Node, shape: Shape, dtype: dtype) -> Node:
    """By the Box-Muller transform."""
    real, words = dtype.compute, random_words(key, shape)
    radius = (_fraction(words, real, 31) + 2.0 ** (-54 if real is float64 else -32)).call("log")
    angle = _fraction(random_words(key, shape, 1) if real is float64 else words[1:], real, 24)
    return (radius * -2).call("sqrt") * (angle * (2 * math.pi)).call("cos")


def _sampler(name: str, draw: Any) -> Op:
    def infer(attrs: Any, shape: Shape, *_: Any) -> layout.Result:
        if not attrs[1].is_floating_point:
            raise NotImplementedError(f"{name} is not implemented for {attrs[1]}")
        return attrs[1], layout.POSITIONS.infer(None, shape)[1]

    def expand(attrs: Any, shape: Shape, key: Node, *affine: Node) -> Node:
        value = draw(key.cast(int64), shape, attrs[1])
        return (value * affine[1].cast(value.dtype) + affine[0].cast(value.dtype) if affine else value).cast(
            attrs[1]
        )

    op = Op(name, infer, expand, placed=True, featured=True)

    def make(
        *sizes: Any,
        size: Any = None,
        generator: Generator | None = None,
        dtype: Any = None,
        device: Any = None,
        requires_grad: bool = False,
    ) -> Tensor:
        shape, key = (
            parse_shape(sizes if size is None else (size,)),
            (generator or default_generator).next_key(),
        )
        return needing_grad(record(op, placement(device, dtype), shape, key), requires_grad)

    def make_like(input: Tensor, **options: Any) -> Tensor:
        return make(input.shape, **like(input, options))

    make.__name__, make_like.__name__ = name, f"{name}_like"
    function(make)
    function(make_like)
    return op


_RAND, _RANDN = _sampler("rand", uniform), _sampler("randn", normal)


def _refill(target: Tensor, op: Op, shift: float, scale: float, generator: Generator | None) -> Tensor:
    key = (generator or default_generator).next_key()
    return write(
        target, record(op, (target.device, target.dtype), target._type.shape, key, float(shift), float(scale))
    )


@method
def uniform_(self: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    if not a <= b:
        raise RuntimeError(f"uniform_ expects to return a [from, to) range, but found from={a} > to={b}")
    return _refill(self, _RAND, a, b - a, generator)


@method
def normal_(
    self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    if not std >= 0:
        raise RuntimeError(f"normal expects std >= 0.0, but found std {std}")
    return _refill(self, _RANDN, mean, std, generator)


@function
def randint(
    *args: Any, size: Any = None, generator: Generator | None = None, dtype: Any = None, device: Any = None
) -> Tensor:
    """`randint([low,] high, size)`."""
    *bounds, size = args if size is None else (*args, size)
    low, high = bounds if len(bounds) == 2 else (0, *bounds)
    if not 0 < high - low < 1 << 63:
        raise RuntimeError(f"randint expects 'low' to be less than 'high', but got low={low} and high={high}")
    key = (generator or default_generator).next_key()
    return record(_RANDINT, placement(device, dtype, int64), parse_shape((size,)), key, low, high - low)


def _integers(attrs: Any, shape: Shape, key: Node, low: Node, count: Node) -> Node:
    high_word, low_word = (word.cast(int64) for word in random_words(key, shape))
    return ((high_word << 32 ^ low_word).call("lshr", 1).call("rem", count) + low).cast(attrs[1])


_RANDINT = Op(
    "randint",
    lambda attrs, shape, *_: (attrs[1], layout.POSITIONS.infer(None, shape)[1]),
    _integers,
    placed=True,
    featured=True,
)
