"""Runs all the stages of a trace as one program, which counts its own sizes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from lissom.graph.counted import SOME, NeedsCount, Unknowns, room
from lissom.graph.masking import COUNT
from lissom.graph.node import LEAF, Node
from lissom.runtime.devices import BACKENDS
from lissom.runtime.evaluate import SETTINGS, Structure, walk
from lissom.tracing.calls import Call, Counting, direct_call
from lissom.tracing.graphs import VARIABLE, Recorded, Template, needed_counts
from lissom.tracing.rooms import Rooms
from lissom.tracing.stages import Stage


class Joiner:
    def __init__(self, template: Template, lazily: Callable[..., Any]) -> None:
        self.template, self.lazily = template, lazily
        self._structure: Structure | None = None  # it learns which feature sizes change

    def call(self, graph: Recorded, numbers: Sequence[Any]) -> Call | None:
        """None unless the graph has counts, and nothing about its program rests on them."""
        template, needed = self.template, needed_counts(graph.roots)
        counts = {name: x.node for name, x in zip(template.counts, graph.counts, strict=True) if x in needed}
        if not counts or SETTINGS.static:
            return None
        roots = [*counts.values(), *(x for x in graph.roots if type(x) is Node and x.op is not LEAF)]
        nodes = list(dict.fromkeys(roots))
        if not BACKENDS[nodes[0].type.device].counts_sizes:
            return None
        stage = Stage([graph.places[node] for node in nodes], [])
        walk(nodes)
        formulas = {
            (place, dim): text
            for place, node in enumerate(nodes)
            for dim, text in enumerate(template.sizes[graph.places[node]])
            if not counts.keys().isdisjoint(VARIABLE.findall(text))
        }
        mentioned = set(VARIABLE.findall(" ".join(formulas.values())))
        given = {name: x for name, x in zip(template.numbers, numbers, strict=True) if name in mentioned}
        if any(type(number) is not int or number < 0 for number in given.values()):
            return None
        self._structure = self._structure or Structure(nodes, len(stage.stored))
        held = (False,) * len(self._structure.pending)
        options = [Unknowns(counts, given | dict.fromkeys(map(room, counts), 2 * SOME), formulas, True)]
        if all(node.op is COUNT for node in counts.values()):  # a bound, if it is modest, is never outgrown
            options.insert(0, Unknowns(counts, given, formulas))
        for unknowns in options:
            with contextlib.suppress(NeedsCount):
                program = self._structure.program(nodes, held, unknowns)
                break
        else:
            return None
        rooms = Rooms(len(counts)) if unknowns.guesses else None
        may_fail = bool(rooms) or any(map(program.tracker.is_checked, range(len(set(counts.values())))))
        if may_fail and program.updates:  # each update would need a copy, to start again from
            return None
        program.outline.cause = "it is the first call with sizes like these"
        guards = [f"{name} >= 0" for name in given]
        counting = Counting(nodes, program, counts, guards, may_fail, self.lazily, rooms)
        call = direct_call(template, graph, stage, template.numbers, counting)
        # The call keeps these nodes, and while any count waits, every op is slower.
        for count in graph.counts:
            count.resolve(SOME)
        return call
