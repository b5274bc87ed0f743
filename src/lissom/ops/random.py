"""Generators and random bits. Each element is a hash of the call's key and its own position, so results
depend neither on fusion nor on the number of threads."""

from __future__ import annotations

import math
import operator
import os
import struct
import threading
from typing import Any

from lissom.graph import layout
from lissom.graph.node import Node
from lissom.handles.tensor import Tensor
from lissom.ops.creation import placement, tensor
from lissom.ops.registry import FUNCTIONS, utility
from lissom.shapes.dtypes import dtype, float64, int32, int64, uint8
from lissom.shapes.memo import TRACES
from lissom.shapes.sizes import Shape
from lissom.shapes.traced import current_trace

_ALL_BITS = (1 << 64) - 1
_STATE = struct.Struct("<QQ")


def _scramble(value: int) -> int:
    """SplitMix64's finaliser."""
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & _ALL_BITS
    value = (value ^ value >> 27) * 0x94D049BB133111EB & _ALL_BITS
    return value ^ value >> 31


@utility
class Generator:
    """A seed and a count of the calls that have drawn from it."""

    _lock = threading.Lock()

    def __init__(self, device: Any = "cpu") -> None:
        self.device = placement(device, None)[0]
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Generator:
        """Starts again from this seed."""
        if not -(1 << 63) <= operator.index(seed) <= _ALL_BITS:
            raise ValueError(f"a seed must fit in 64 bits, but got {seed}")
        self._seed, self._calls = int(seed) & _ALL_BITS, 0
        return self

    def seed(self) -> int:
        """Takes a seed from the operating system, and gives it."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that was set last."""
        return self._seed

    def get_state(self) -> Tensor:
        """The state, as a tensor of bytes."""
        return tensor(list(_STATE.pack(self._seed, self._calls)), dtype=uint8)

    def set_state(self, new_state: Tensor) -> Generator:
        """Continues from a state that `get_state` gave."""
        if not isinstance(new_state, Tensor) or new_state.dtype is not uint8:
            raise TypeError("a generator's state is a tensor of uint8, as get_state() gives")
        if new_state.shape != (_STATE.size,):
            raise RuntimeError(
                f"a generator's state has {_STATE.size} bytes, not shape {list(new_state.shape)}"
            )
        self._seed, self._calls = _STATE.unpack(bytes(new_state.tolist()))
        return self

    def next_key(self) -> int:
        if TRACES and (trace := current_trace()):
            return trace.draw(self)
        return self._advance()

    def _advance(self, calls: int = 1) -> int:
        with self._lock:
            self._calls = calls = self._calls + calls & _ALL_BITS
        return _scramble(_scramble(self._seed) + calls * 0x9E3779B97F4A7C15 & _ALL_BITS) - (1 << 63)


FUNCTIONS["default_generator"] = default_generator = Generator()
default_generator.seed()


for _method in (default_generator.seed, default_generator.initial_seed):
    utility(_method)


@utility
def manual_seed(seed: int) -> Generator:
    """Seeds the default generator."""
    return default_generator.manual_seed(int(seed))


@utility
def get_rng_state() -> Tensor:
    """The default generator's state, as a tensor of bytes."""
    return default_generator.get_state()


@utility
def set_rng_state(new_state: Tensor) -> None:
    """Makes the default generator continue from a state that `get_rng_state` gave."""
    default_generator.set_state(new_state)


def next_key(generator: Generator | None = None) -> int:
    if generator is not None and not isinstance(generator, Generator):
        raise TypeError(f"generator must be a lissom.Generator, not {type(generator).__name__}")
    return (generator or default_generator).next_key()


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


def integers(key: Node, shape: Shape) -> Node:
    """In [0, 2 ** 63)."""
    high, low = (word.cast(int64) for word in random_words(key, shape))
    return (high << 32 ^ low).call("lshr", 1)
