"""Python that is written at run time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from lissom.shapes import algebra
from lissom.shapes.algebra import Call, Int


class Formulas:
    """Python for sizes, which works out each quotient, extreme and derived ragged size once, in `lines`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[str, str] = {}

    def named(self, text: str) -> str:
        if text.isidentifier() or text.isdigit():
            return text
        if text not in self._names:
            self._names[text] = name = f"t{len(self._names)}"
            self.lines.append(f"{name} = {text}")
        return self._names[text]

    def __call__(self, value: Int) -> str:
        return algebra.spell(value, self._atom)

    def _atom(self, atom: Any) -> str:
        if not isinstance(atom, Call):
            owner, dot, field = atom.name.rpartition(".")
            return self.named(owner) + dot + field if dot else field
        a, b = self.named(self(atom.a)), self.named(self(atom.b))
        if atom.kind == "//":
            return self.named(f"{a} // {b}" if isinstance(atom.b, int) else f"{a} // ({b} or 1)")
        return self.named(f"{a} if {a} {'<' if atom.kind == 'min' else '>'} {b} else {b}")  # `min` is slower

    def largest(self, values: Iterable[Int]) -> str:
        distinct = list(dict.fromkeys(map(self, values))) or ["0"]
        return distinct[0] if len(distinct) == 1 else f"max({', '.join(distinct)})"


def define(name: str, parameters: list[str], lines: list[str], names: dict[str, Any]) -> Callable[..., Any]:
    """Compiles a function. Its text holds only names and numbers of our own making."""
    source = "\n    ".join([f"def {name}({', '.join(parameters)}):", *lines])
    exec(compile(source, f"<lissom {name}>", "exec"), names)
    return names.pop(name)
