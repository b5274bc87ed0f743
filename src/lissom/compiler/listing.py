"""A kernel as text. Names follow the order of first use, so equal kernels read the same and the text is the
key under which their machine code is cached."""

from __future__ import annotations

from collections import Counter
from typing import Any

from lissom.compiler.addressing import Table
from lissom.compiler.expr import REDUCTIONS, Array, Axis, Computed, Expr, computed_in, walk
from lissom.compiler.ir import Kernel, Loop, Statement
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int, Symbol

Parameter = Array | Symbol | Expr  # memory, a size, or a run-time scalar


def subscript(*indices: Int) -> Expr | None:
    """The one load that these indices are computed from, if no other load depends on it. A back end may read
    its array ahead, to prefetch what later indices name, so a listing gives that array's length."""
    loads = [part for part in walk(*computed_in(*indices)) if part.kind == "load"]
    leading_on = set(walk(*(child for load in loads for child in load.children)))
    given = [load for load in loads if not isinstance(load.detail, Table)]
    if len(given) != 1 or given[0] in leading_on or given[0].args or given[0].detail.local:
        return None
    return given[0]


class Listing:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.parameters: list[Parameter] = []
        self.locals: list[Array] = []
        self._names: dict[Any, str] = {}
        self._counts: Counter[str] = Counter()
        self._lines: list[str] = []
        self._indent = ""
        self._say(f"parallel {', '.join(map(self._range, kernel.grid))}")
        self._block(kernel.body)
        self.text = "\n".join(self._lines)
        self._others = [Listing(other) for _, other in kernel.rather]

    @property
    def forms(self) -> list[Listing]:
        """The kernel's other forms, then itself."""
        return [*self._others, self]

    @property
    def arrays(self) -> list[Array]:
        """The memory that any form uses."""
        return [part for form in self.forms for part in form.parameters if isinstance(part, Array)]

    def _say(self, line: str) -> None:
        self._lines.append(self._indent + line)

    def _new(self, thing: Any, prefix: str) -> str:
        name = self._names[thing] = f"{prefix}{self._counts[prefix]}"
        self._counts[prefix] += 1
        return name

    def _block(self, body: tuple[Statement, ...]) -> None:
        self._indent += "  "
        for part in body:
            if isinstance(part, Loop):
                self._say(f"for {self._range(part.axis)}")
                self._block(part.body)
            else:
                tile = ", ".join(map(self._range, part.axes))
                mask = f" if {self._expr(part.mask)}" if part.mask else ""
                target = self._element(part.array, part.index)
                self._say(
                    f"{target} {part.how or ''}= {self._expr(part.value)}{mask}{tile and ' over '}{tile}"
                )
        self._indent = self._indent[:-2]

    def _range(self, axis: Axis) -> str:
        return f"{self._atom(axis)} < {self._index(axis.extent)}"

    def _index(self, index: Int) -> str:
        return algebra.render(index, self._atom)

    def _atom(self, atom: Any) -> str:
        if isinstance(atom, Computed):
            return f"{'count' if atom.low == 0 else 'int'}({self._expr(atom.expr)})"
        if atom not in self._names and not isinstance(atom, Axis):
            self.parameters.append(atom)
        return self._names.get(atom) or self._new(atom, "i" if isinstance(atom, Axis) else "n")

    def _element(self, array: Array, index: tuple[Int, ...]) -> str:
        if array not in self._names:
            (self.locals if array.local else self.parameters).append(array)
            shape = f"[{', '.join(map(self._index, array.shape))}]" if array.local else "*"
            self._say(f"{self._new(array, 'local' if array.local else 'a')}: {array.dtype.name}{shape}")
        if found := subscript(*index):
            self._say(f"{self._expr(found)} is one of {self._index(sizes.numel(found.detail.shape))}")
        return f"{self._names[array]}[{', '.join(map(self._index, index))}]"

    def _expr(self, expr: Expr) -> str:
        if expr.kind == "const":
            return f"{expr.dtype.name}({expr.detail!r})"
        if expr not in self._names:
            head = expr.kind
            if expr.kind == "scalar":
                self.parameters.append(expr)
            elif expr.kind == "index":
                head = f"index({self._index(expr.index[0])})"
            elif expr.kind == "load":
                head = self._element(expr.detail, expr.index) + (" if " if expr.args else "")
            elif expr.kind in REDUCTIONS:
                head = f"{expr.kind} {expr.detail[0]} over {self._range(expr.detail[1])} "
                head += "in groups of {} and runs of {} ".format(*expr.index) if expr.index else ""
            args = f"({', '.join([self._expr(arg) for arg in expr.args])})" if expr.args else ""
            self._say(f"{self._new(expr, 'v')}: {expr.dtype.name} = {head}{args}")
        return self._names[expr]
