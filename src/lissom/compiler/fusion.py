"""Decides which nodes are stored in memory. Every other node is computed where it is read."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

from lissom.compiler.products import SWEEPS, in_tiles
from lissom.graph import elementwise, layout
from lissom.graph.layout import ARRANGE, EXPAND, GATHER, PACK, PUT, RESHAPE, UNPACK
from lissom.graph.lines import ORDER, SCAN, SEARCH
from lissom.graph.node import ELEMENTWISE, LEAF, Node, topological
from lissom.graph.recurrence import RECUR
from lissom.graph.reductions import MATMUL, REDUCE
from lissom.graph.symbolic import Graph
from lissom.shapes import sizes

VIEWS = (ARRANGE, EXPAND, RESHAPE, PACK, UNPACK)
WHOLE = (*SWEEPS, PUT, SCAN, ORDER, SEARCH, RECUR)  # never computed an element at a time
HEAVY = (REDUCE, MATMUL, *WHOLE)

RECOMPUTE = 4  # work up to this cost is done again rather than stored
INDEX_WORK = 16  # the same for work that reads no memory
DEEPEST = 96  # bounds a kernel's size, and the recursion over its expressions

_IN_TILES = (("scores",), ("weights",))  # the paths by which attention reads a tile of scores


class Use(NamedTuple):
    """One way in which the kernel of `root` reads a node. Reads with one `path` are at the same index."""

    root: Node
    path: tuple[object, ...] = ()
    repeats: bool = False  # each element is read several times
    nested: bool = False  # inside a reduction, or under a mask
    operand: bool = False  # by a dot, which wants plain memory


@dataclass
class Fusion:
    order: list[Node]  # the stored nodes, in the order to compute them
    outputs: list[Node]  # each a different stored node
    layouts: dict[Node, tuple[int, ...]]  # storage orders that differ from the usual one


def fuse(graph: Graph) -> Fusion:
    outputs = _separate_writes(in_tiles(graph.outputs), graph.pinned)
    order = _writes_last(outputs)
    readers: dict[Node, list[Node]] = defaultdict(list)
    for node in order:
        for source in node.inputs:
            readers[source].append(node)
    costs, free = _costs(order, readers)

    stored = {*outputs, *(node.inputs[0] for node in order if node.op is PUT)}
    layouts: dict[Node, tuple[int, ...]] = {}
    uses: dict[Node, set[Use]] = defaultdict(set)
    depths: dict[Node, int] = defaultdict(int)
    has_product: set[Node] = set()
    for node in reversed(order):
        ways = uses.pop(node, set())
        if node.op is LEAF or (node not in stored and not _inlines(node, ways, costs, free, has_product)):
            stored.add(node)
        if depths[node] > DEEPEST and node.inputs:
            stored.add(node)
        if node in stored:
            ways, depths[node] = {Use(node)}, 0
        if node.op is MATMUL:
            has_product.update(way.root for way in ways)
        if node.op is RESHAPE and _scrambles(node):
            (view,) = node.inputs
            if view.op is ARRANGE and view.inputs[0].op.name == "attend" and view.inputs[0] not in stored:
                kept = [dim for dim in view.sig.attrs if dim is not None]
                if not view.type.ragged and len(kept) == len(view.inputs[0].shape):
                    layouts[view.inputs[0]] = tuple(kept)  # written this way, the heads merge for free
            elif any(way.operand for way in ways):
                stored.add(view)
        for place, source in enumerate(node.inputs):
            uses[source].update(_pass_on(way, node, place) for way in ways)
            depths[source] = max(depths[source], depths[node] + 1)
    _store_before_writes(order, readers, stored)
    return Fusion([node for node in order if node in stored and node.op is not LEAF], outputs, layouts)


def _copy(node: Node) -> Node:
    return ELEMENTWISE(("cast", node.dtype), (), node)


def _separate_writes(results: list[Node], pinned: set[Node]) -> list[Node]:
    """The outputs, rewritten so that each has memory of its own and every put may overwrite its base."""
    order = topological(results)
    # A base is copied if it is wanted afterwards: as an output, by another put, or beside the put's result.
    wanted = {*results, *pinned}
    position = {node: place for place, node in enumerate(_writes_last(results))}
    last_read: dict[Node, int] = defaultdict(int)
    for node in order:
        for source in node.inputs:
            last_read[source] = max(last_read[source], position[node])
    new: dict[Node, Node] = {}
    for node in order:
        inputs = [new[source] for source in node.inputs]
        if node.op is PUT:
            base = node.inputs[0]
            if base in wanted or last_read[base] > position[node] or base in node.inputs[1:]:
                inputs[0] = _copy(inputs[0])
        new[node] = node if tuple(inputs) == node.inputs else Node(node.sig, tuple(inputs), node.data)
    outputs: dict[Node, None] = {}
    for node in map(new.__getitem__, results):
        outputs[_copy(node) if node in outputs or node.op is LEAF else node] = None
    return list(outputs)


def _writes_last(outputs: list[Node]) -> list[Node]:
    """A topological order in which each put waits until nothing else can run, so that readers of the old
    value come first."""
    order = topological(outputs)
    phases: dict[Node, int] = {}
    for node in order:
        phase = max((phases[source] for source in node.inputs), default=0)
        phases[node] = phase + (node.op is PUT)
    return sorted(order, key=lambda node: (phases[node], node.op is not PUT))


def _costs(order: list[Node], readers: dict[Node, list[Node]]) -> tuple[dict[Node, int], set[Node]]:
    """What an element of each node costs, counted from the nodes likely to be stored; and the nodes that read
    no memory and cost next to nothing."""
    costs: dict[Node, int] = {}
    passed_on: dict[Node, int] = {}
    reads_memory: set[Node] = set()
    free: set[Node] = set()
    for node in order:
        own = elementwise.cost(node.sig.attrs[0]) if node.op is ELEMENTWISE else 100 * (node.op in HEAVY)
        if node.op is GATHER and not free.issuperset(node.inputs[1:]):
            own = 1
        cost = costs[node] = own + sum(passed_on[source] for source in set(node.inputs))
        if node.op is LEAF or node.op in HEAVY or not reads_memory.isdisjoint(node.inputs):
            reads_memory.add(node)
        elif cost <= INDEX_WORK or not node.shape:
            free.add(node)
        shared = cost > RECOMPUTE and (len(readers[node]) > 1 or node.op in WHOLE)
        passed_on[node] = (
            0
            if node in free and not node.shape
            else 0
            if shared and node in reads_memory
            else min(cost, 1000)
        )
    return costs, free


def _inlines(
    node: Node, ways: set[Use], costs: dict[Node, int], free: set[Node], has_product: set[Node]
) -> bool:
    if node.op in VIEWS or node in free or _is_half_widened(node):
        return True
    if node.op in WHOLE:
        return False
    if node.op in (ELEMENTWISE, MATMUL) and all(way.path in _IN_TILES and not way.repeats for way in ways):
        return True  # however many kernels read them, scores are not stored
    first, *others = ways
    once = not others and not first.repeats
    if node.op is REDUCE:
        return once and not first.nested and first.root.op not in WHOLE and first.root not in has_product
    if node.op is MATMUL:
        epilogue = not first.path and first.root.op is ELEMENTWISE
        return once and epilogue and first.root not in has_product
    if node.op is GATHER and free.issuperset(node.inputs[1:]) and node.sig.attrs[0]:
        return True  # a slice or the like
    if any(way.operand for way in ways):
        return _widens(node)
    return once or costs[node] <= RECOMPUTE


def _is_half_widened(node: Node) -> bool:
    """Then its input holds the same numbers in half the memory."""
    is_cast = node.op is ELEMENTWISE and node.sig.attrs[0] == "cast"
    return is_cast and node.inputs[0].dtype is not node.dtype and node.inputs[0].dtype.compute is node.dtype


def _widens(node: Node) -> bool:
    """Whether a node is a narrower one cast up or, from integers, also shifted and scaled: dequantised."""
    scaled = False
    while node.op is ELEMENTWISE and node.sig.attrs[0] in ("add", "sub", "mul"):
        if any(size == node.type.numel for size in (node.inputs[1].type.numel, 1)):
            return False
        node, scaled = node.inputs[0], True
    if node.op is not ELEMENTWISE or node.sig.attrs[0] != "cast":
        return False
    source = node.inputs[0].dtype
    if source.is_integer:
        return source.itemsize < node.dtype.itemsize
    return source.compute is node.dtype and not scaled


def _pass_on(way: Use, node: Node, place: int) -> Use:
    """How the input at `place` is read when `node` is read in this way."""
    source, op = node.inputs[place], node.op
    step = (*way.path, node)
    if op is ELEMENTWISE:
        if source.shape == node.shape:
            return way
        return way._replace(
            path=(*way.path, source.shape), repeats=way.repeats or source.type.numel != node.type.numel
        )
    if op is EXPAND:
        return way._replace(path=step, repeats=way.repeats or source.type.numel != node.type.numel)
    if op in VIEWS:
        return way._replace(path=step)
    if op in (REDUCE, SCAN, ORDER):
        return way._replace(path=(*step, place), nested=True)
    if op is SEARCH:
        return Use(way.root, (node, place), True, True)
    if op is MATMUL or (op in SWEEPS and place == 1):
        return Use(way.root, (node, place), True, True, True)
    if op in SWEEPS:
        full = source.shape[:-2] == node.shape[:-2]
        return Use(way.root, ("weights" if place else "scores",), not full, True)
    if op is GATHER and place == 0:
        return way._replace(path=step, repeats=way.repeats or not node.sig.attrs[1], nested=True)
    # What is left broadcasts to the shape in `sizes`: a gather's indices, and a put's values and indices.
    return way._replace(
        path=(*step, source.shape), repeats=way.repeats or source.shape != node.sig.sizes, nested=True
    )


def _scrambles(node: Node) -> bool:
    """Whether a reshape merges dimensions that its input does not hold side by side."""
    (source,) = node.inputs
    if sum(size != 1 for size in node.shape) >= sum(size != 1 for size in source.shape):
        return False
    if source.op is ARRANGE:
        moved = [source.sig.attrs[dim] for dim in sizes.storage_order(source.shape) if source.shape[dim] != 1]
        return moved != [dim for dim in sizes.storage_order(source.inputs[0].shape) if dim in moved]
    return source.op in (layout.GATHER, EXPAND)


def _store_before_writes(order: list[Node], readers: dict[Node, list[Node]], stored: set[Node]) -> None:
    """Stores whatever reads a put's base and would otherwise be computed during or after the put."""
    position = {node: place for place, node in enumerate(order)}
    for put in order:
        if put.op is PUT:
            waiting = deque(readers[put.inputs[0]])
            seen = {put}
            while waiting:
                node = waiting.popleft()
                if node not in seen and node not in stored:
                    seen.add(node)
                    if any(position[reader] >= position[put] for reader in readers[node]):
                        stored.add(node)
                    else:
                        waiting.extend(readers[node])
