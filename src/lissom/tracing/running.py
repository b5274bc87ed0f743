"""The two ways to replay a trace's graph: call its program at once, or record it and leave it pending."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from lissom.backends.generated import define
from lissom.graph import masking
from lissom.graph.node import CLOCK, LEAF, NEVER, SCALAR, UNSETTLED, Node, leaf, topological, type_of
from lissom.graph.symbolic import slot_name
from lissom.handles.cell import look_at
from lissom.runtime import faults
from lissom.runtime.causes import SLOT
from lissom.runtime.devices import BACKENDS
from lissom.runtime.evaluate import evaluate, program_for
from lissom.runtime.lines import with_lines
from lissom.runtime.program import Program
from lissom.shapes.devices import META
from lissom.tracing.graphs import VARIABLE, Template

MOST_PROGRAMS = 8
_OBVIOUS = re.compile(r"(.+) == \1|\((\w+) is \2 or .*")


def compute(nodes: list[Node]) -> None:
    pending = dict.fromkeys([node for node in nodes if node.sig.op is not LEAF])
    for device in {node.type.device for node in pending} - {META}:
        evaluate(*[node for node in pending if node.type.device is device])


def _blanks(leaves: list[Node]) -> list[Node]:
    return [leaf(node.type, None) for node in leaves]


class Runner:
    """A replay gets its roots from `run(leaves, cells, *numbers) or rerun(leaves, cells, *numbers)`, where
    `cells` are those that it writes. `run` is the call that fitted last."""

    def __init__(self, template: Template, lazy: str | None) -> None:
        self.template, self.lazy = template, lazy
        self.programs: list[tuple[list[Node], Program]] = []
        self.example: tuple[Any, ...] = ()
        self._calls: list[Callable[..., Any]] = []
        template.names.update(run=lambda *_: None, rerun=self.rerun)

    def rerun(self, leaves: list[Node], cells: Any, *numbers: Any) -> list[Any]:
        if not self.example:
            self.example = (_blanks(leaves), *numbers)
            self.lazy = self.lazy or self._hindrance(self._graph(*self.example)[0])
        if not self.lazy:
            compute(leaves)
        if self.lazy or any(node.sig.op is not LEAF for node in leaves):
            return self._lazily(leaves, numbers)
        for call in self._calls:
            if made := call(leaves, cells, *numbers):
                self.template.names["run"] = call
                return made
        self.template.names["run"] = call = self._new_call(*self._graph(_blanks(leaves), *numbers))
        self._calls = [call, *self._calls[: MOST_PROGRAMS - 1]]
        return call(leaves, cells, *numbers)

    def _lazily(self, leaves: list[Node], numbers: tuple[Any, ...]) -> list[Any]:
        made, ops = self.template.record(leaves, *numbers)[0], len(self.template.sizes)
        CLOCK.now += ops
        for node in made:
            if type(node) is Node and CLOCK.now - node.born > CLOCK.patience + ops:
                look_at(node)
        return made

    def _graph(self, *arguments: Any) -> tuple[list[Any], dict[Node, int]]:
        """The roots, and the template's place for each node. Reductions of selections lose their counts."""
        made, every = self.template.record(*arguments, True)
        while masking.rewrite(topological(root for root in made if type(root) is Node)):
            pass
        return made, {node: place for place, node in enumerate(every)}

    @staticmethod
    def _hindrance(made: list[Any]) -> str | None:
        if any(type(root) is not Node for root in made) or any(
            node.sig.token == UNSETTLED for node in topological(made)
        ):
            return "it has sizes that depend on values, which are computed when a result is read"
        devices = {node.type.device for node in made if node.op is not LEAF}
        return None if len(devices) == 1 and META not in devices else "it has no work for a single device"

    def _new_call(self, made: list[Node], own: dict[Node, int]) -> Callable[..., Any]:
        """A function that checks the guards of the program for these sizes, and calls it."""
        template, nodes = self.template, [node for node in made if node.op is not LEAF]
        program, device = program_for(nodes), nodes[0].type.device
        self.programs = [(nodes, program), *self.programs[: MOST_PROGRAMS - 1]]
        names = template.names | program.names | {"leaf": leaf, "type_of": type_of, "device": device}
        names |= {
            "backends": BACKENDS,
            "backend": BACKENDS[device],
            "made_by": with_lines(program.outline, nodes),
        }

        formulas: dict[str, str] = {}
        slots = {}
        for place, node in enumerate(nodes):
            for dim, text in enumerate(template.sizes[own[node]]):
                bare = text.strip("()")
                name = bare if bare.isalnum() else formulas.setdefault(text, f"z{len(formulas)}")
                slots[slot_name((place, dim))] = name

        def spelled(line: str) -> str:
            return SLOT.sub(lambda slot: slots[slot[0]], line)

        inputs = {place: own[node] for place, node in enumerate(nodes) if node.op is LEAF}
        guards = [guard for guard in map(spelled, program.guards) if not _OBVIOUS.fullmatch(guard)]
        guards += [f"nodes[{number}].born == {NEVER}" for number in range(len(template.leaves))]
        guards.append("backends[device] is backend")
        lines = [f"{name} = {text}" for text, name in formulas.items()]
        lines += [f"if not ({guard}): return None" for guard in dict.fromkeys(guards)]

        types = {
            (node.dtype, template.shapes[own[node]]): f"nodes[{own[node]}].type"
            for node in map(nodes.__getitem__, inputs)
        }
        results = {node: f"nodes[{own[node]}]" for node in made}
        for number, node in enumerate(node for node in made if node.op is not LEAF):
            shape, name = template.shapes[own[node]], f"type{number}"
            if not VARIABLE.search(shape):
                names[name] = node.type
            elif (node.dtype, shape) in types:
                name = types[node.dtype, shape]
            else:
                names[f"d{name}"], types[node.dtype, shape] = node.dtype, name
                lines.append(f"{name} = type_of(d{name}, {shape}, device)")
            results[node] = f"leaf({name}, out{number})"
        # The cells get their values with the call, so that an interrupt cannot come between.
        commit = [f"made = [{', '.join(results.values())}]"]
        commit += [f"cells[{number}].node = made[{root}]" for number, root in enumerate(template.written)]
        leaves = [(number, template.released[number]) for number in inputs.values()]
        scalars = [template.scalars[own[node]] for node in nodes if node.op is SCALAR]
        lines += [*map(spelled, program.calling(leaves, scalars, commit)), "return made"]

        def mark(leaves: list[Node], buffers: Any, sizes: Any) -> None:
            walk = nodes
            if faults.SPOILED:
                program.tracker.causes(nodes)  # it is worked out once, and needs the graph's own leaves
                walk = [leaves[inputs[at]] if at in inputs else node for at, node in enumerate(nodes)]
            program.tracker.mark(walk, buffers, sizes)

        return define("run", ["nodes", "cells", *template.numbers], lines, names | {"mark": mark})
