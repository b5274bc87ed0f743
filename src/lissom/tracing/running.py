"""The two ways to replay a trace's graph: call its programs at once, or record it and leave it pending."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from lissom.graph import masking
from lissom.graph.node import CLOCK, LEAF, Node, leaf, topological
from lissom.handles.cell import look_at, read_count
from lissom.runtime.evaluate import evaluate
from lissom.shapes.devices import META
from lissom.tracing import stages
from lissom.tracing.calls import Call, direct_call
from lissom.tracing.graphs import Recorded, Template
from lissom.tracing.joining import Joiner

MOST_PROGRAMS = 8  # for a stage


def compute(nodes: list[Node]) -> None:
    pending = dict.fromkeys([node for node in nodes if node.sig.op is not LEAF])
    for device in {node.type.device for node in pending} - {META}:
        evaluate(*[node for node in pending if node.type.device is device])


def _blanks(leaves: list[Node]) -> list[Node]:
    return [leaf(node.type, None) for node in leaves]


@dataclass
class Part:
    """A stage, and its calls, newest first."""

    stage: stages.Stage
    calls: list[Call] = field(default_factory=list)


class Runner:
    """Gives a replay its roots. The template's name stands for the call that fitted last, or for one that
    runs each stage. If that does not fit, `rerun` finds or builds one."""

    def __init__(self, template: Template, lazy: str | None) -> None:
        self.template, self.lazy = template, lazy
        self.parts: list[Part] = []
        self.joined: list[Call] = []  # each runs all the stages as one program
        self._joiner = Joiner(template, self._lazily)
        self.example: tuple[Any, ...] = ()
        self._room = [None] * (len(template.sizes) - len(template.leaves))
        template.names.update({template.name: lambda *_: None, f"re{template.name}": self.rerun})

    def call(self, cells: str) -> str:
        """Python that gives the roots, from `leaves` and the `cells` that the trace writes."""
        name, arguments = self.template.name, ", ".join(["leaves", cells, *self.template.numbers])
        return f"{name}({arguments}) or re{name}({arguments})"

    @property
    def stages(self) -> list[list[Call]]:
        """For each stage that has a program, its calls, newest first."""
        if self.joined:
            return [self.joined]
        return [part.calls for part in self.parts if part.stage.stored and part.calls]

    def rerun(self, leaves: list[Node], cells: Any, *numbers: Any) -> list[Any]:
        if not self.example:
            self.example = (_blanks(leaves), *numbers)
            nodes = [] if self.lazy else self.template.graph(*self.example).nodes
            devices = {node.type.device for node in nodes if node.op is not LEAF} - {None}
            if not self.lazy and (len(devices) != 1 or META in devices):
                self.lazy = "it has no work for a single device"
        if not self.lazy:
            compute(leaves)
        if self.lazy or any(node.sig.op is not LEAF for node in leaves):
            return self._lazily(leaves, numbers)
        for call in self.joined:
            if (made := self._try(call, leaves, cells, numbers)) is not None:
                return made
        if self.template.counts:
            if (made := self._in_stages(leaves, cells, *numbers)) is not None:
                return made
            if new := self._joiner.call(self._graph(_blanks(leaves), numbers), numbers):
                self.joined = [new, *self.joined[: MOST_PROGRAMS - 1]]
                return self._try(new, leaves, cells, numbers)
        return self._in_stages(leaves, cells, *numbers, building=True)

    def _try(self, call: Call, leaves: list[Node], cells: Any, numbers: tuple[Any, ...]) -> Any:
        made = call.run(leaves, cells, *numbers)
        if made is not None:
            self.template.names[self.template.name] = call.run
        return made

    def _in_stages(self, leaves: list[Any], cells: Any, *numbers: Any, building: bool = False) -> Any:
        """Without `building`, it gives None where it lacks a call for these sizes."""
        inputs, given, turn = len(leaves), len(numbers), 0
        leaves += self._room  # a second list would count as holding the inputs
        try:
            while True:
                for call in self.parts[turn].calls if turn < len(self.parts) else ():
                    if (made := call.run(leaves, cells, *numbers)) is not None:
                        break
                else:
                    if not building:
                        return None
                    call = self._new_call(turn, _blanks(leaves[:inputs]), numbers[:given], numbers[given:])
                    made = call.run(leaves, cells, *numbers)
                if not self.parts[turn].stage.counts:
                    self.template.names[self.template.name] = self._in_stages if turn else call.run
                    return made
                try:
                    numbers += tuple(map(read_count, made))
                except Exception:  # a check has failed; whatever needs this count raises when it is read
                    return self._lazily(leaves[:inputs], numbers[:given])
                made, turn = None, turn + 1
        finally:
            del leaves[inputs:]

    def _lazily(self, leaves: list[Node], numbers: tuple[Any, ...]) -> list[Any]:
        made, ops = self.template.record(leaves, *numbers)[0], len(self.template.sizes)
        CLOCK.now += ops
        for node in made:
            if type(node) is Node and CLOCK.now - node.born > CLOCK.patience + ops:
                look_at(node)
        return made

    def _new_call(self, turn: int, leaves: list[Node], numbers: tuple[Any, ...], counts: Any) -> Call:
        graph, names = self._graph(leaves, numbers), list(self.template.numbers)
        values = iter(counts)
        for part in self.parts[:turn]:
            stages.advance(graph, part.stage, [next(values) for _ in part.stage.counts])
            names += [self.template.counts[number] for number in part.stage.counts]
        if turn == len(self.parts):
            self.parts.append(Part(stages.next_stage(graph)))
        part = self.parts[turn]
        part.calls = [direct_call(self.template, graph, part.stage, names), *part.calls[: MOST_PROGRAMS - 1]]
        return part.calls[0]

    def _graph(self, leaves: list[Node], numbers: tuple[Any, ...]) -> Recorded:
        """Reductions of selections lose their counts."""
        graph = self.template.graph(leaves, *numbers)
        ends = [*(root for root in graph.roots if type(root) is Node), *graph.counted]
        while masking.rewrite(topological(ends)):
            pass
        return graph
