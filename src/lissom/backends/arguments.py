"""The Python that turns one call of a plan into the pointers and numbers that its kernels take."""

from __future__ import annotations

import functools
from typing import Any

from lissom.backends import timing
from lissom.backends.generated import Formulas, define
from lissom.backends.interface import Backend, Buffer, Executable
from lissom.compiler.addressing import Packed, Table
from lissom.compiler.expr import Array, Expr
from lissom.compiler.listing import Listing, Parameter
from lissom.compiler.plan import Plan
from lissom.compiler.summary import summarise
from lissom.graph.counted import ceiling
from lissom.graph.panels import Panel
from lissom.graph.symbolic import Graph
from lissom.shapes import algebra, sizes
from lissom.shapes.ragged import Ragged

ALIGNMENT = 256


def aligned(nbytes: str) -> str:
    return f"(({nbytes}) + {ALIGNMENT - 1} & {-ALIGNMENT})"


def _table(backend: Backend, ragged: Ragged, kind: str) -> int:
    """The address of a table, which stays on the device for as long as its size lives. A call has a
    variable for each size that it derives."""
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
        self.table = functools.partial(_table, backend)
        self.formula = formula = Formulas()
        # Only a profile's figures still mention a count.
        formula.lines += [f"{symbol} = {ceiling(symbol.poly, graph.counts)!r}" for symbol in graph.counts]
        self._starts = ["0"]
        for counts in plan.slots:
            self._starts.append(formula.named(f"{self._starts[-1]} + {aligned(formula.largest(counts))}"))
        self.arena_bytes = self._starts[-1]

    def tasks(self, listing: Listing) -> str:
        return self.formula(algebra.product(axis.extent for axis in listing.kernel.grid))

    def source(self, parameter: Parameter) -> str:
        if isinstance(parameter, Expr):
            return f"scalar{parameter.detail}"
        if not isinstance(parameter, Array):
            return self.formula(parameter.poly)
        if isinstance(parameter, Table) and parameter not in self.plan.temporaries:
            return f"table({self.formula.named(parameter.ragged.name)}, {parameter.kind!r})"
        if isinstance(parameter, Packed):
            key = (self.plan.inputs.index(parameter.source), parameter.transposed, parameter.panel)
            return self.packed.setdefault(key, f"packed{len(self.packed)}") + ".ptr"
        if parameter in self._names:
            return f"{self._names[parameter]}.ptr"
        return f"arena + {self._starts[self.plan.temporaries[parameter]]}"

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
        lines = [*self.formula.lines, *body]
        outline = timing.Outline(graph.steps, summarise(plan.kernels, plan.arrays), graph.guards)
        names = {"table": self.table, "timing": timing, "outline": outline, **names}
        call = define("call", parameters, lines, names)
        output_bytes = [sizes.numel(array.shape) * array.dtype.itemsize for array in plan.outputs]
        listings = [kernel.text for kernel in plan.kernels]
        return Executable(call, output_bytes, plan.updates, list(self.packed), listings, plan.reuses, outline)
