"""Writes one LLVM function as text, in SSA form, sharing instructions that repeat."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from lissom.shapes import dtypes
from lissom.shapes.dtypes import dtype

Integer = int | str  # an i64, as a number if it is known


def scalar_type(dtype: dtype) -> str:
    """Half types are held as their bits, and bools as one bit."""
    if dtype.is_floating_point and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype is dtypes.bool_ else f"i{8 * dtype.itemsize}"


def vector_of(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


class Value(NamedTuple):
    name: str
    dtype: dtype
    lanes: int = 1

    @property
    def type(self) -> str:
        return vector_of(scalar_type(self.dtype), self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Carried = list[Value]


class Builder:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._known: dict[Hashable, Any] = {}
        self._count = 0
        self._block = "%entry"

    def _name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def op(self, instruction: str, shared: bool = True) -> str:
        """The result of an instruction, or of an equal one earlier in scope."""
        name = self._known.get(instruction) if shared else None
        if name is None:
            name = self._name()
            self.lines.append(f"{name} = {instruction}")
            if shared:
                self._known[instruction] = name
        return name

    def once(self, key: Hashable, write: Callable[[], Value]) -> Value:
        """What `write` gives, or gave for this key earlier in scope."""
        if key not in self._known:
            self._known[key] = write()
        return self._known[key]

    def call(self, result: str, function: str, *args: object) -> str:
        """A call, whose arguments are written as "type value". It is shared if it gives a result."""
        types = ", ".join(
            text[: text.index(">") + 1] if text[0] == "<" else text.split()[0] for text in map(str, args)
        )
        self.declarations[f"declare {result} @{function}({types})"] = None
        instruction = f"call {result} @{function}({', '.join(map(str, args))})"
        if result == "void":
            self.do(instruction)
            return ""
        return self.op(instruction)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is computed inside is not shared with what follows."""
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    def add(self, a: Integer, b: Integer) -> Integer:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return b if a == 0 else a if b == 0 else self.op(f"add i64 {a}, {b}")

    def mul(self, a: Integer, b: Integer) -> Integer:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return 0 if 0 in (a, b) else b if a == 1 else a if b == 1 else self.op(f"mul i64 {a}, {b}")

    def _enter(self, block: str) -> None:
        self.lines.append(f"{block[1:]}:")
        self._block = block

    def when(self, condition: str, body: Callable[[], Carried], otherwise: Sequence[Value] = ()) -> Carried:
        """What `body` gives if `condition` holds, else `otherwise`."""
        inside, after, skipped = self._name(), self._name(), self._block
        self.do(f"br i1 {condition}, label {inside}, label {after}")
        self._enter(inside)
        with self.scope():
            results = body()
        taken = self._block
        self.do(f"br label {after}")
        self._enter(after)
        return [
            new._replace(
                name=self.op(f"phi {new.type} [{new.name}, {taken}], [{old.name}, {skipped}]", False)
            )
            for new, old in zip(results, otherwise, strict=True)
        ]

    def loop(
        self,
        start: Integer,
        limit: Integer,
        step: int,
        body: Callable[[Integer, Carried], Carried],
        carried: Sequence[Value] = (),
        before: Callable[[], None] = lambda: None,
    ) -> tuple[Integer, Carried]:
        """Runs `body(i, carried)` for `i` in `range(start, limit, step)`, and gives the first `i` not run and
        the last carried values. `before` runs ahead of the first turn, if there is one."""

        def turns() -> Carried:
            before()
            head, after, entry, counter = self._name(), self._name(), self._block, self._name()
            self.do(f"br label {head}")
            self._enter(head)
            inner = [value._replace(name=self._name()) for value in carried]
            phis = len(self.lines)
            with self.scope():
                results = body(counter, inner)
            following = self.op(f"add nsw i64 {counter}, {step}", False)
            self.lines[phis:phis] = [
                f"{counter} = phi i64 [{start}, {entry}], [{following}, {self._block}]",
                *(
                    f"{now.name} = phi {now.type} [{first.name}, {entry}], [{new.name}, {self._block}]"
                    for now, first, new in zip(inner, carried, results, strict=True)
                ),
            ]
            self.do(
                f"br i1 {self.op(f'icmp slt i64 {following}, {limit}', False)}, label {head}, label {after}"
            )
            self._enter(after)
            return [Value(following, dtypes.int64), *results]

        if isinstance(start, int) and isinstance(limit, int):
            count = len(range(start, limit, step))
            with self.scope():
                if count == 1:
                    before()
                results = turns()[1:] if count > 1 else body(start, list(carried)) if count else list(carried)
            return start + count * step, results
        entered = self.op(f"icmp slt i64 {start}, {limit}")
        stop, *results = self.when(entered, turns, [Value(str(start), dtypes.int64), *carried])
        return stop.name, results
