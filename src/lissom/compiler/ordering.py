"""The order in which groups of stages run, and the merging of those that repeat each other's work."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from lissom.compiler import grouping, memory
from lissom.compiler.expr import Array
from lissom.compiler.lowering import Stage

Group = list[Stage]


def _followers(groups: Sequence[Group]) -> list[set[int]]:
    """For each group, those that must run after it."""
    followers: list[set[int]] = [set() for _ in groups]
    writer: dict[Array, int] = {}
    readers: dict[Array, list[int]] = defaultdict(list)
    for number, group in enumerate(groups):
        for stage in group:
            read, array = grouping.arrays_read(stage), stage.store.array
            for earlier in (*(writer[x] for x in (array, *read) if x in writer), *readers.pop(array, ())):
                if earlier != number:
                    followers[earlier].add(number)
            writer[array] = number
            for source in read:
                readers[source].append(number)
    return followers


def _leads_to(start: int, goal: int, followers: Sequence[set[int]]) -> bool:
    reached, seen = [start], {start}
    for number in reached:
        reached += followers[number] - seen
        seen |= followers[number]
    return goal in seen


def _merge(groups: list[Group], followers: list[set[int]], shared: Callable[[Stage], Hashable]) -> None:
    hosts: dict[Hashable, int] = {}
    for number, group in enumerate(groups):
        work = shared(group[0])
        host = hosts.get(work)
        if host is None or _leads_to(host, number, followers) or _leads_to(number, host, followers):
            if work is not None:
                hosts[work] = number
            continue
        groups[host], groups[number] = groups[host] + group, []
        followers[host], followers[number] = followers[host] | followers[number], set()
        for others in followers:
            if number in others:
                others.remove(number)
                others.add(host)


def ordered(
    groups: list[Group], shared: Callable[[Stage], Hashable], inputs: set[Array], outputs: set[Array]
) -> list[Group]:
    """Stages for which `shared` names the same work become one group, unless one needs the other.

    Outputs have their memory from the start, so making one as soon as possible only frees what it reads. The
    exception is one that could replace an input, which waits until no one needs the old value.
    """
    followers = _followers(groups)
    _merge(groups, followers, shared)
    waits = [0] * len(groups)
    for others in followers:
        for other in others:
            waits[other] += 1

    def rank(number: int) -> tuple[int, int]:
        group = groups[number]
        replaces = not followers[number] and any(memory.replaced(stage.store, inputs) for stage in group)
        if replaces and not grouping.stands_alone(group[0]) and grouping.is_elementwise(group):
            return 2, number
        return 0 if any(stage.store.array in outputs for stage in group) else 1, number

    ready = sorted(rank(number) for number, count in enumerate(waits) if groups[number] and not count)
    result = []
    while ready:
        number = heapq.heappop(ready)[1]
        result.append(groups[number])
        for other in followers[number]:
            waits[other] -= 1
            if not waits[other]:
                heapq.heappush(ready, rank(other))
    return result
