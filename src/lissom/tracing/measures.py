"""Ragged lengths that a traced function computes from values, as a filter does.

Lengths are always known on the host. So a replay runs the work that leads to them among its guards, where it
has no effects yet, and the rest of the trace takes the results as given.
"""

from __future__ import annotations

import operator
from collections import Counter
from typing import Any

from lissom.graph.node import LEAF, SCALAR, Node, topological
from lissom.handles.cell import host_array
from lissom.runtime.program import references
from lissom.shapes.symint import Count
from lissom.tracing.graphs import CannotReplay, Template, given_nodes, inputs_of
from lissom.tracing.running import Runner
from lissom.tracing.tensors import INPUT


class Measures:
    def __init__(self, trace: Any) -> None:
        self.trace, self.script = trace, trace.script
        self.runners: list[Runner] = []
        self.sources: dict[Node, str] = {}  # where a replay has the nodes that it has computed on the way
        self._values: dict[Node, Node] = {}  # and where this run has them
        self._counts: list[Count] = []

    def array(self, node: Node) -> Any:
        """What stands for the node's values, or None if the trace has had to end."""
        trace, script = self.trace, self.script
        given = given_nodes(trace)
        kept = [node, *_still_held(node, given)]
        order, inputs = inputs_of(kept, given)
        counts = [part for part in order if type(part) is Count]
        try:
            template = Template(trace, [*kept, *(count.size for count in counts)], is_last=False)
            if not {key.name for key, _ in trace.keys}.isdisjoint(template.numbers):
                raise CannotReplay("it makes ragged lengths from random numbers")
        except CannotReplay as error:
            trace.give_up(str(error))
            return None
        runner = Runner(template, None)
        leaves = list(map(self._value, inputs))
        made = trace.aside(runner.rerun, leaves, [], *map(script.values.get, template.numbers))
        array = trace.aside(host_array, made[0]).copy()

        self.runners.append(runner)
        script.add(f"leaves = [{', '.join(template.leaves)}]", "its inputs exist")
        name = script.assign(runner.call("()"), "the lengths can be computed")
        for place, part in enumerate(kept):
            if part not in given:
                self.sources[part], self._values[part] = f"{name}[{place}]", made[place]
        for place, count in enumerate(counts, len(kept)):
            size = script.traced(f"{name}[{place}]", trace.aside(operator.index, made[place]), signed=False)
            count.value, count.tied = size.formula, size.counts  # later selections by its mask still find it
        self._counts += counts
        return script.traced(f"{script.constant(host_array)}({name}[0])", array)

    def _value(self, node: Node) -> Node:
        return self._values.get(node) or (node.inputs[0] if node.op is INPUT else node)

    def close(self) -> None:
        """The counts have their values, but were left waiting so that their masks would find them."""
        for count in self._counts:
            count.resolve(count.compute())


def _still_held(root: Node, given: list[Node]) -> list[Node]:
    """The work on the way to `root` that the function can still use, and should not have to do again."""
    order = topological([root], given)[:-1]
    reads = Counter(source for node in (*order, root) for source in node.inputs)
    holders = references(order)  # the counter is one of them
    wanted = {node for node, count in zip(order, holders, strict=True) if count > reads[node] + 1}
    for node in reversed(order):
        if node in wanted and node.op.cheap:
            wanted.update(node.inputs)
    return [node for node in order if node in wanted and not (node.op.cheap or node.op in (LEAF, SCALAR))]
