"""A program: a graph built for a back end, with the Python that checks its guards and calls it."""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from lissom.backends.generated import define
from lissom.backends.interface import Backend, Buffer
from lissom.backends.timing import Outline
from lissom.counting import COUNTS
from lissom.graph.counted import room
from lissom.graph.node import BYTES_A_TICK, CLOCK, LEAF, SCALAR, Node
from lissom.graph.panels import Panel
from lissom.graph.symbolic import Graph, slot_name
from lissom.runtime import faults, interrupts
from lissom.runtime.lines import of_run

Packer = Callable[[Node, bool, Panel], Buffer]


def _spare(leaf: Node) -> Buffer | None:
    """The buffer of a leaf that only the running graph holds, if it is ours to overwrite."""
    holders = sys.getrefcount(leaf.data) - 1  # a local variable would count or not, as Python sees fit
    buffer: Buffer = leaf.data
    if buffer.borrowed or buffer.error or holders > 1 or buffer.is_exported():
        return None
    buffer.derived = None
    return buffer


class Program:
    """`run(nodes)` takes a walk of the same structure as the one it was built from. If the guards hold,
    it turns the nodes at `places` into leaves and gives True."""

    def __init__(
        self, nodes: Sequence[Node], places: Sequence[int], graph: Graph, backend: Backend, pack: Packer
    ) -> None:
        executable = backend.build(graph)
        COUNTS.programs += 1
        self.listings = executable.listings
        self.updates = executable.updates
        self.outline = executable.outline or Outline(graph.steps, [], graph.guards)
        self.outline.device = nodes[0].type.device.type  # type: ignore[union-attr]

        self.guards, self.tracker = graph.guards, faults.Tracker(nodes, places, graph, backend)
        self._executable, self._sizes, self._kept = executable, graph.names, len(places)
        self._checks, self._counts = bool(graph.checks), graph.counts

        def writable(nodes: Sequence[Node], place: int, reads: int) -> Buffer:
            """The leaf's own buffer if only this graph holds it, else a copy."""
            buffer = nodes[place].data
            if references(nodes[place : place + 1])[0] > reads + 1 or buffer.borrowed or buffer.is_exported():
                return backend.copy(buffer)
            buffer.derived = None
            return buffer

        names: dict[str, Any]
        names = {"allocate": backend.allocate, "call": executable.call, "pack": pack, "writable": writable}
        names |= {"mark": self.tracker.mark, "spoiled": faults.SPOILED, "report": executable.report}
        names |= {"integer_in": functools.partial(faults.integer_in, backend)}
        names |= {"spare": _spare, "references_to": sys.getrefcount}
        names |= {"counts": COUNTS, "clock": CLOCK, "outline": self.outline, "of_run": of_run}
        names |= interrupts.names(executable)
        self.names = names  # what the lines of `calling` use

        lines = ["walk = nodes"]
        for place, node in enumerate(nodes):
            if node.sig.sizes:
                slots = "".join(f"{slot_name((place, dim))}, " for dim in range(len(node.sig.sizes)))
                lines.append(f"{slots}= nodes[{place}].sig.sizes")
        lines += [f"if not ({guard}): return False" for guard in graph.guards]
        lines.append("made_by = outline if clock.patience >= 0 else of_run(outline, nodes)")
        reads = Counter(source for node in nodes for source in node.inputs)
        lines += self.calling(
            [(place, reads[node]) for place, node in enumerate(nodes) if node.op is LEAF],
            [f"nodes[{place}].data" for place, node in enumerate(nodes) if node.op is SCALAR],
            [f"nodes[{at}].become_leaf(nodes[{at}].type, out{number})" for number, at in enumerate(places)],
        )
        self.run = define("run", ["nodes"], [*lines, "return True"], dict(names))

    def calling(self, leaves: Sequence[tuple[int, int]], scalars: list[str], commit: list[str]) -> list[str]:
        """The lines that fill `out0`, `out1` and so on, and then `commit` them.

        Each leaf is given as its place in `nodes`, and the number of references to it that will have no more
        use for its value. If it has any others, its buffer is left alone. `walk` must name the graph's nodes.
        Nothing is committed if a count has outgrown its room.
        """
        executable, lines = self._executable, []
        inputs = [f"nodes[{place}].data" for place, _ in leaves]
        given = ", ".join(inputs)
        packed = [
            f"({inputs[number]}.derived or {{}}).get({transposed, panel}) "
            f"or pack(nodes[{leaves[number][0]}], {transposed}, {panel})"
            for number, transposed, panel in executable.packed
        ]
        outputs = [f"out{number}" for number in range(len(executable.output_bytes))]
        reuses = {new: old for new, old in executable.reuses.items() if new < self._kept}
        for number, nbytes in enumerate(executable.output_bytes):
            if number in reuses:
                place, reads = leaves[reuses[number]]
                spare = f"references_to(nodes[{place}]) == {reads + 2} and spare(nodes[{place}])"
                lines.append(f"out{number} = {spare} or allocate({nbytes!r})")
            elif number not in self.updates:
                is_report = number >= self._kept and executable.report
                lines.append(f"out{number} = {'report()' if is_report else f'allocate({nbytes!r})'}")
        for number, source in self.updates.items():
            place, reads = leaves[source]
            allowed = f"{reads} if {interrupts.in_place(executable)} else -1"
            lines.append(f"out{number} = writable(nodes, {place}, {allowed})")
            inputs[source] = f"out{number}"
        updated = [f"out{number}" for number in (*self.updates, *reuses)]
        call = f"call({', '.join([*self._sizes, *inputs, *scalars, *packed, *outputs])})"
        lines += [f"{name}.made_by = made_by" for name in outputs[: self._kept]]
        known = ", ".join([*self._sizes, *map(str, self._counts)])
        marking = f"mark(walk, spoiled and [{given}], [{', '.join(outputs)}], [{known}])"
        counting = [f"{symbol} = integer_in(out{count.output})" for symbol, count in self._counts.items()]
        commit = [marking if self._checks else f"if spoiled: {marking}", *commit]
        if fits := [f"{x} <= {room(x.name)}" for x, count in self._counts.items() if count.is_guess]:
            commit = [f"if {' and '.join(fits)}:", *(f"    {line}" for line in commit)]
        commit = [*counting, *commit]
        lines += interrupts.all_or_nothing(executable, updated, call, commit)
        lines.append(f"counts.launches += {len(self.listings)}")
        made = [f"{name}.nbytes" for name in outputs[: self._kept]]
        total = made[0] if len(made) == 1 else f"sum([{', '.join(made)}])"  # Python cannot compile a long `+`
        return [*lines, f"clock.now += {total} // {BYTES_A_TICK}"]


_OWN = next(map(sys.getrefcount, [object()]))


def references(nodes: Sequence[Node]) -> list[int]:
    """How many references each node has, that from the sequence given aside."""
    return [count - _OWN for count in map(sys.getrefcount, nodes)]
