"""A program: a graph built for a back end, with the Python that checks its guards and calls it."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from lissom.backends.arguments import define
from lissom.backends.interface import Backend, Buffer
from lissom.counting import COUNTS
from lissom.graph.node import LEAF, SCALAR, Node
from lissom.graph.symbolic import Graph, slot_name

Packer = Callable[[Node, bool, int], Buffer]


def _interrupted() -> Exception:
    return RuntimeError("this tensor was being updated in place when its program was interrupted")


class Program:
    """`run(nodes)` takes a walk of the same structure as the one it was built from. It gives the outputs'
    buffers, or None if the guards do not hold."""

    def __init__(self, nodes: Sequence[Node], graph: Graph, backend: Backend, pack: Packer) -> None:
        executable = backend.build(graph)
        COUNTS.programs += 1
        self.checks = graph.checks
        self.listings = executable.listings
        self.updates = executable.updates

        lines = []
        for place, node in enumerate(nodes):
            if node.sig.sizes:
                names = "".join(f"{slot_name((place, dim))}, " for dim in range(len(node.sig.sizes)))
                lines.append(f"{names}= nodes[{place}].sig.sizes")
        lines += [f"if not ({guard}): return None" for guard in graph.guards]
        self.size_names = graph.names
        if graph.checks:
            lines.append(f"program.sizes = ({''.join(f'{name}, ' for name in graph.names)})")
        self.sizes: tuple[Any, ...] = ()  # those of the last run, for the messages of failed checks

        leaves = [place for place, node in enumerate(nodes) if node.op is LEAF]
        inputs = [f"nodes[{place}].data" for place in leaves]
        scalars = [f"nodes[{place}].data" for place, node in enumerate(nodes) if node.op is SCALAR]
        packed = [
            f"pack(nodes[{leaves[number]}], {transposed}, {panel})"
            for number, transposed, panel in executable.packed
        ]
        outputs = [f"out{number}" for number in range(len(executable.output_bytes))]
        reads = Counter(source for node in nodes for source in node.inputs)
        for number, nbytes in enumerate(executable.output_bytes):
            if number not in self.updates:
                lines.append(f"out{number} = allocate({nbytes!r})")
        for number, source in self.updates.items():
            lines.append(f"out{number} = writable(nodes, {leaves[source]}, {reads[nodes[leaves[source]]]})")
            inputs[source] = f"out{number}"
        updated = [f"out{number}" for number in self.updates]
        lines += [f"error_{name}, {name}.error = {name}.error, interrupted" for name in updated]
        lines.append(f"call({', '.join([*graph.names, *inputs, *scalars, *packed, *outputs])})")
        lines += [f"{name}.error = error_{name}" for name in updated]
        lines.append(f"counts.launches += {len(self.listings)}")
        lines.append(f"return {', '.join(outputs)},")

        def writable(nodes: Sequence[Node], place: int, reads: int) -> Buffer:
            """The leaf's own buffer if only this graph holds it, else a copy."""
            buffer = nodes[place].data
            if references(nodes[place : place + 1])[0] > reads + 1 or buffer.borrowed or buffer.is_exported():
                return backend.copy(buffer)
            buffer.derived = None
            return buffer

        names = {"allocate": backend.allocate, "call": executable.call, "pack": pack, "writable": writable}
        self.run = define(
            "run", ["nodes"], lines, {**names, "counts": COUNTS, "program": self, "interrupted": _interrupted}
        )


_OWN = next(map(sys.getrefcount, [object()]))


def references(nodes: Sequence[Node]) -> list[int]:
    """How many references each node has, that from the sequence given aside."""
    return [count - _OWN for count in map(sys.getrefcount, nodes)]
