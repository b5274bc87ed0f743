"""The Python that turns one call of a plan into the pointers and numbers that its kernels take."""

from __future__ import annotations

import functools
from typing import Any

from lissom.backends import timing
from lissom.backends.generated import define
from lissom.backends.interface import Backend, Buffer, Executable
from lissom.compiler.addressing import Packed, Table
from lissom.compiler.expr import Array, Expr
from lissom.compiler.listing import Parameter
from lissom.compiler.plan import Plan
from lissom.compiler.summary import summarise
from lissom.graph.counted import ceiling
from lissom.graph.panels import Panel
from lissom.graph.symbolic import Graph
from lissom.shapes import algebra, sizes
from lissom.shapes.algebra import Int
from lissom.shapes.ragged import Ragged

ALIGNMENT = 256


def largest(values: list[Int]) -> str:
    distinct = list(dict.fromkeys(map(repr, values))) or ["0"]
    return distinct[0] if len(distinct) == 1 else f"max({', '.join(distinct)})"


def aligned(nbytes: str) -> str:
    return f"(({nbytes}) + {ALIGNMENT - 1} & {-ALIGNMENT})"


def _table(backend: Backend, held: list[Ragged], ragged: Ragged, kind: str) -> int:
    """The address of a table, which stays on the device for as long as its size lives."""
    held.append(ragged)  # a derived size may have no other owner
    buffer: Buffer | None = ragged.on_device.get((backend, kind))
    if buffer is None:
        buffer = ragged.on_device[backend, kind] = backend.lend(ragged.table(kind))
    return buffer.ptr


class Arguments:
    """Source text for a plan's arguments. Temporaries lie in `arena`, an address that the back end must set
    to `arena_bytes` of memory."""

    def __init__(self, graph: Graph, plan: Plan, backend: Backend) -> None:
        self.graph, self.plan, self.backend = graph, plan, backend
        self.packed: dict[tuple[int, bool, Panel], str] = {}
        self._names = {array: f"out{number}" for number, array in enumerate(plan.outputs)}
        self._names.update({array: f"in{number}" for number, array in enumerate(plan.inputs)})
        self._held: list[Ragged] = []
        self.table = functools.partial(_table, backend, self._held)
        # Only a profile's figures still mention a count.
        self._lines = [f"{symbol} = {ceiling(symbol.poly, graph.counts)!r}" for symbol in graph.counts]
        self._lines.append("start0 = 0")
        for slot, counts in enumerate(plan.slots):
            self._lines.append(f"start{slot + 1} = start{slot} + {aligned(largest(counts))}")
        self.arena_bytes = f"start{len(plan.slots)}"

    def source(self, parameter: Parameter) -> str:
        if isinstance(parameter, Expr):
            return f"scalar{parameter.detail}"
        if not isinstance(parameter, Array):
            return parameter.name
        if isinstance(parameter, Table) and parameter not in self.plan.temporaries:
            return f"table({parameter.ragged.name}, {parameter.kind!r})"
        if isinstance(parameter, Packed):
            key = (self.plan.inputs.index(parameter.source), parameter.transposed, parameter.panel)
            return self.packed.setdefault(key, f"packed{len(self.packed)}") + ".ptr"
        if parameter in self._names:
            return f"{self._names[parameter]}.ptr"
        return f"arena + start{self.plan.temporaries[parameter]}"

    def timed(self, launches: str) -> str:
        """A line that runs `launches` one by one if a profile is being taken. An `else` must follow."""
        sizes = ", ".join(f"'{name}': {name}" for name in (*self.graph.names, *self.graph.counts))
        return f"if timing.LISTENERS: timing.run_timed(outline, {{{sizes}}}, {launches})"

    def executable(self, body: list[str], names: dict[str, Any]) -> Executable:
        """A function with these lines, which may use the sources given out so far and `names`."""
        graph, plan = self.graph, self.plan
        parameters = [
            *graph.names,
            *(f"in{number}" for number in range(len(plan.inputs))),
            *(f"scalar{number}" for number in range(len(graph.scalars))),
            *self.packed.values(),
            *(f"out{number}" for number in range(len(plan.outputs))),
        ]
        lines = [*self._lines, *body, *(["held.clear()"] if any("table(" in line for line in body) else [])]
        outline = timing.Outline(graph.steps, summarise(plan.kernels, plan.arrays), graph.guards)
        names = {"table": self.table, "held": self._held, "timing": timing, "outline": outline, **names}
        call = define("call", parameters, lines, names)
        output_bytes = [sizes.numel(array.shape) * array.dtype.itemsize for array in plan.outputs]
        listings = [kernel.text for kernel in plan.kernels]
        return Executable(call, output_bytes, plan.updates, list(self.packed), listings, plan.reuses, outline)


def task_count(grid: tuple[Any, ...]) -> str:
    return repr(algebra.product(axis.extent for axis in grid))
