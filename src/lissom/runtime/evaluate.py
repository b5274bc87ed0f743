"""Runs pending nodes: walk them to a key, find a program whose guards hold, call it."""

from __future__ import annotations

import contextlib
import gc
import operator
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from lissom.backends.interface import Buffer
from lissom.backends.timing import Outline
from lissom.graph import symbolic
from lissom.graph.counted import Unknowns
from lissom.graph.node import LEAF, UNSETTLED, Node, leaf
from lissom.graph.panels import PANELS, Panel
from lissom.runtime import causes, counts, faults, lines
from lissom.runtime.devices import BACKENDS, LOCK
from lissom.runtime.program import Program
from lissom.shapes.memo import TRACES
from lissom.shapes.traced import current_trace

MOST_STRUCTURES = 1024
MOST_PROGRAMS = 32  # for one structure


class _Settings(threading.local):
    static = 0


SETTINGS = _Settings()


@contextlib.contextmanager
def static_shapes() -> Iterator[None]:
    """Work that is read inside the block gets programs with every dense size built in. They can be faster,
    but each new size compiles again."""
    SETTINGS.static += 1
    try:
        yield
    finally:
        SETTINGS.static -= 1


def walk(nodes: list[Node]) -> list[Any]:
    """Extends a list of roots with their ancestors. Gives their structure: each node's token, then the places
    of its inputs."""
    count = len(nodes)
    places = {nodes[0]: 0} if count == 1 else {node: place for place, node in enumerate(nodes)}
    key: list[Any] = [count]
    for node in nodes:
        key.append(node.sig.token)
        for source in node.inputs:
            place = places.setdefault(source, count)
            if place == count:
                nodes.append(source)
                count += 1
            key.append(place)
    return key


_IN_A_LIST = next(map(sys.getrefcount, [object()]))


class Structure:
    """The programs of graphs that differ only in their sizes, their data, and which nodes are held."""

    def __init__(self, nodes: Sequence[Node], roots: int) -> None:
        reads = Counter(source for node in nodes for source in node.inputs)
        self.roots = roots
        self.pending = [
            place
            for place in range(roots, len(nodes))
            if nodes[place].inputs or not (nodes[place].op is LEAF or nodes[place].op.cheap)
        ]
        self.unheld = [reads[nodes[place]] + _IN_A_LIST for place in self.pending]
        self.variants: dict[tuple[bool, ...], list[Program]] = {}
        self.first_sizes = [  # a ragged size never counts as changing, and would keep its lengths alive
            tuple([size if type(size) is int else None for size in node.sig.sizes]) for node in nodes
        ]
        self.changing: set[symbolic.Slot] = set()
        self.is_used = False

    def held(self, nodes: Sequence[Node]) -> tuple[bool, ...]:
        """For each pending node, whether anything outside the graph refers to it."""
        return tuple(
            map(operator.gt, map(sys.getrefcount, map(nodes.__getitem__, self.pending)), self.unheld)
        )

    def kept(self, nodes: Sequence[Node], held: Sequence[bool]) -> tuple[list[int], set[int]]:
        """The places of the outputs, and of the leaves that a node left pending will still read."""
        places = {node: place for place, node in enumerate(nodes)}
        outputs, pinned = set(range(self.roots)), set()
        wanted = [nodes[place] for place, is_held in zip(self.pending, held, strict=True) if is_held]
        for node in wanted:
            if node.op is LEAF:
                pinned.add(places[node])
            elif node.op.cheap and places[node] not in outputs:
                wanted += node.inputs
            else:
                outputs.add(places[node])
        return sorted(outputs), pinned

    def program(
        self, nodes: Sequence[Node], held: tuple[bool, ...], unknowns: Unknowns | None = None
    ) -> Program:
        for place, (node, first) in enumerate(zip(nodes, self.first_sizes, strict=True)):
            sizes = enumerate(zip(node.sig.sizes, first, strict=True))
            self.changing.update(
                (place, dim) for dim, (now, then) in sizes if type(now) is int and now != then
            )
        places, pinned = self.kept(nodes, held)
        outputs, changing = [nodes[place] for place in places], None if SETTINGS.static else self.changing
        with _collector_paused():
            graph = symbolic.generalise(
                nodes, outputs, {nodes[place] for place in pinned}, changing, unknowns
            )
            return Program(nodes, places, graph, BACKENDS[nodes[0].type.device], packed)

    def build(self, nodes: Sequence[Node], held: tuple[bool, ...]) -> Program:
        """A new program, which takes the place of the oldest if there are too many."""
        program = self.program(nodes, held)
        siblings = self.variants.pop(held, [])
        if len(self.variants) >= MOST_PROGRAMS:
            del self.variants[next(iter(self.variants))]
        self.variants[held] = [*siblings[1 - MOST_PROGRAMS :], program]
        causes.note_build(program.outline, nodes, siblings, len(self.variants) > 1)
        lines.renew()
        return program


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Planning makes many objects that live until it ends; scanning them would take a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


_structures: dict[tuple[Any, ...], Structure] = {}


def _key(nodes: list[Node]) -> tuple[Any, ...]:
    parts = walk(nodes)
    parts += BACKENDS[nodes[0].type.device], SETTINGS.static > 0 and "static"
    return tuple(parts)


def _admit(key: tuple[Any, ...], nodes: Sequence[Node]) -> Structure:
    """A new structure. If the cache is full, it replaces the oldest that has not run since its last turn."""
    while len(_structures) >= MOST_STRUCTURES:
        oldest = next(iter(_structures))
        structure = _structures.pop(oldest)
        if structure.is_used:
            structure.is_used, _structures[oldest] = False, structure
    structure = _structures[key] = Structure(nodes, key[0])
    return structure


def _run(nodes: list[Node], found: list[Outline] | None = None) -> Exception | None:
    """Computes pending roots, or gives the error that keeps one of their sizes unknown. The list becomes
    their walk. Given `found`, it puts the program there and does not run it."""
    key = _key(nodes)
    structure = _structures.get(key)
    if structure is None:
        if UNSETTLED in key:
            roots = nodes[: key[0]]
            failure = counts.settle(nodes)
            roots = [root for root in roots if root.sig.op is not LEAF]  # a count may have needed some
            return failure or (_run(roots, found) if roots else None)
        structure = _admit(key, nodes)
    else:
        structure.is_used = True
    held = structure.held(nodes) if structure.pending else ()
    for program in structure.variants.get(held, ()):
        if program.run(nodes) if found is None else causes.offer(program.outline, nodes, found):
            return None
    program = structure.build(nodes, held)
    if not (program.run(nodes) if found is None else causes.offer(program.outline, nodes, found)):
        raise AssertionError("a new program's guards do not hold for the sizes that it was built from")
    return None


def program_for(nodes: list[Node]) -> Program:
    """The program that stores these roots and nothing else. The list becomes their walk."""
    key = _key(nodes)
    structure = _structures.get(key) or _admit(key, nodes)
    held = (False,) * len(structure.pending)
    for program in structure.variants.get(held, ()):
        if not causes.failed_guard(program.outline, nodes):
            return program
    return structure.build(nodes, held)


def evaluate(*roots: Node) -> None:
    """Turns `roots`, which are distinct and on one device, into leaves. One whose size depends on a failed
    check stays pending, and raises the error when it is read."""
    with LOCK:
        if TRACES and current_trace():  # its work runs as one program
            return
        pending = [root for root in roots if root.sig.op is not LEAF]
        if pending and _run(pending) and len(roots) > 1:
            for root in roots:
                evaluate(root)


def prepare(roots: list[Node]) -> Outline | None:
    """The program that would compute these pending nodes, built if need be. It computes only counts."""
    found: list[Outline] = []
    with LOCK:
        if failure := _run(roots, found):
            raise failure
    return found[0] if found else None


def read(node: Node) -> Buffer:
    """The node's value. Raises the error of any failed check that it depends on."""
    if TRACES and (trace := current_trace()):
        trace.reads(node)
    if node.sig.op is not LEAF:
        with LOCK:
            failure = node.sig.op is not LEAF and _run([node])  # another thread may have got there first
        if failure:
            raise failure
    buffer: Buffer = node.data
    if buffer.flags:
        faults.settle(buffer)
    if buffer.error:
        raise buffer.error()
    return buffer


def packed(weight: Node, transposed: bool, panel: Panel) -> Buffer:
    """The weight laid out for matmul. It is made once, and kept for as long as the value is."""
    buffer = weight.data
    try:
        return buffer.derived[transposed, panel]
    except TypeError, KeyError:
        result = PANELS((transposed, panel), (), leaf(weight.type, buffer))
        evaluate(result)
        buffer.derived = {**(buffer.derived or {}), (transposed, panel): result.data}
        return result.data
