"""A direct call of the program for one stage of a trace's graph, as generated Python."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lissom.backends.generated import define
from lissom.backends.interface import Backend, Buffer
from lissom.graph.counted import room
from lissom.graph.node import LEAF, NEVER, SCALAR, Node, Type, leaf, topological, type_of
from lissom.graph.symbolic import slot_name
from lissom.runtime import faults
from lissom.runtime.causes import SLOT
from lissom.runtime.devices import BACKENDS
from lissom.runtime.evaluate import program_for
from lissom.runtime.lines import with_lines
from lissom.runtime.program import Program
from lissom.tracing.graphs import VARIABLE, Recorded, Template
from lissom.tracing.rooms import Rooms
from lissom.tracing.stages import Stage

_OBVIOUS = re.compile(r"(.+) == \1|\((\w+) is \2 or .*")
_SLACK = 1 << 14  # bytes


class Call(NamedTuple):
    """`run(nodes, cells, *numbers)` gives None if the program's guards do not hold. `nodes` are by the
    template's places, and `cells` are those that the trace writes.

    A stage that counts adds what it stores to `nodes`, and gives the counts. The last gives the roots.
    """

    run: Callable[..., Any]
    walk: list[Node]  # its leaves have no data
    program: Program | None


class Counting(NamedTuple):
    """A program that works out its own `counts`. Where one of them fails, `lazily` takes over."""

    walk: list[Node]
    program: Program
    counts: dict[str, Node]
    guards: list[str]
    may_fail: bool  # whether a count is a guess, or depends on one of the program's own checks
    lazily: Callable[..., Any]
    rooms: Rooms | None  # if it guesses at its counts


def _trimmed(backend: Backend, type: Type, buffer: Buffer) -> Node:
    """A leaf that does not hold on to much more memory than its count turned out to need."""
    if buffer.nbytes <= 2 * type.nbytes + _SLACK:
        return leaf(type, buffer)
    used = Buffer()
    used.ptr, used.nbytes = buffer.ptr, type.nbytes
    copy = backend.copy(used)
    copy.error, copy.flags, copy.made_by = buffer.error, buffer.flags, buffer.made_by
    return leaf(type, copy)


def direct_call(
    template: Template,
    graph: Recorded,
    stage: Stage,
    numbers: Sequence[str],
    counting: Counting | None = None,
) -> Call:
    """`graph` has had the earlier stages' results put in, and `numbers` name the call's last arguments."""
    own, stored = graph.places, [graph.nodes[place] for place in stage.stored]
    walk = counting.walk if counting else list(stored)
    program = counting.program if counting else program_for(walk) if walk else None
    names = template.names | {"leaf": leaf, "type_of": type_of, "backends": BACKENDS}

    def is_late(text: str) -> bool:
        return counting is not None and not counting.counts.keys().isdisjoint(VARIABLE.findall(text))

    formulas: dict[str, str] = {}
    slots = {}
    for place, node in enumerate(walk):
        for dim, text in enumerate((template.dims if node.op is LEAF else template.sizes)[own[node]]):
            bare = text.strip("()")
            name = bare if bare.isalnum() or is_late(text) else formulas.setdefault(text, f"z{len(formulas)}")
            slots[slot_name((place, dim))] = name

    def spelled(line: str) -> str:
        return SLOT.sub(lambda slot: slots[slot[0]], line)

    guards = [f"nodes[{number}].born == {NEVER}" for number in range(len(template.leaves))]
    guards += counting.guards if counting else []
    if program:
        guards += [guard for guard in map(spelled, program.guards) if not _OBVIOUS.fullmatch(guard)]
        guards.append("backends[device] is backend")
    lines = [f"{name} = {text}" for text, name in formulas.items()]
    lines += [f"if not ({guard}): return None" for guard in dict.fromkeys(guards)]

    inputs = [node for node in walk if node.op is LEAF]
    types = {(node.dtype, template.shape(own[node])): f"nodes[{own[node]}].type" for node in inputs}
    results = {node: f"nodes[{place}]" for node, place in own.items()}
    work: list[str] = []
    for number, node in enumerate(stored):
        shape, name = template.shape(own[node]), f"type{number}"
        if not VARIABLE.search(shape):
            names[name] = node.type
        elif (node.dtype, shape) in types:
            name = types[node.dtype, shape]
        else:
            names[f"d{name}"], types[node.dtype, shape] = node.dtype, name
            (work if is_late(shape) else lines).append(f"{name} = type_of(d{name}, {shape}, device)")
        results[node] = f"{'trimmed(backend, ' if is_late(shape) else 'leaf('}{name}, out{number})"

    if stage.counts:
        work = [f"nodes[{own[node]}] = {results[node]}" for node in stored]
        answer = "".join(f"nodes[{own[graph.counted[number]]}], " for number in stage.counts)
    else:
        roots = zip(graph.roots, template.results, strict=True)
        work.append(f"made = [{', '.join(results[x] if type(x) is Node else text for x, text in roots)}]")
        # The cells get their values with the call, so that an interrupt cannot come between.
        work += [f"cells[{number}].node = made[{root}]" for number, root in enumerate(template.written)]
        answer = "made"

    may_fail = bool(stage.counts)
    if counting:
        names |= {"trimmed": _trimmed, "lazily": counting.lazily, "has_failed": faults.has_failed}
        instead = f"lazily(nodes, ({''.join(name + ', ' for name in numbers)}))"
        places = [stored.index(node) for node in counting.counts.values()]
        under = [f"nodes[{own[x]}].data" for x in topological(counting.counts.values()) if x.op is LEAF]
        lines.append(f"if spoiled and has_failed({', '.join(under)}): return {instead}")
        if may_fail := counting.may_fail:
            lines.append("made = None")
            test = f"if not has_failed({', '.join(f'out{place}' for place in places)}):"
            work, answer = [test, *(f"    {line}" for line in work)], f"made or {instead}"
    if program:
        device = walk[0].type.device
        names |= program.names | {"device": device, "backend": BACKENDS[device]}
        names |= {"made_by": with_lines(program.outline, walk), "walk": walk}
        # While a count may still fail, nothing is overwritten.
        leaves = [(own[x], -1 if may_fail else template.released[own[x]]) for x in inputs]
        scalars = [template.scalars[own[node]] for node in walk if node.op is SCALAR]
        work = list(map(spelled, program.calling(leaves, scalars, work)))
    parameters = ["nodes", "cells", *numbers]
    if not (counting and counting.rooms):
        return Call(define("run", parameters, [*lines, *work, f"return {answer}"], names), walk, program)
    found = "".join(f"{name}, " for name in counting.counts)
    lines += [*work, f"found[:] = {found}", "return made or False"]
    attempt = define("run", ["found", *map(room, counting.counts), *parameters], lines, names)
    return Call(functools.partial(counting.rooms.run, attempt, counting.lazily), walk, program)
