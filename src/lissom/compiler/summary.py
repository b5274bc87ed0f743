"""What each kernel of a plan does, in the user's terms: its ops, its arithmetic and its memory traffic."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lissom.compiler import ir
from lissom.compiler.addressing import Table
from lissom.compiler.expr import Array
from lissom.compiler.listing import Listing
from lissom.graph.layout import GATHER, PUT
from lissom.graph.node import ELEMENTWISE, LEAF, SCALAR, Node
from lissom.shapes import sizes

Spelling = Callable[[Any], str]

# The kernels planned last, by their text, so that their lowered source can be shown. Each is a large object.
RECENT: dict[str, Listing] = {}
MOST_RECENT = 64


class KernelSummary(NamedTuple):
    """Counts are sums of terms, which are Python in terms of the program's symbols."""

    text: str
    places: tuple[int, ...]  # of the recorded nodes that it does work for
    operations: tuple[str, ...]
    nbytes: tuple[str, ...]


def summarise(kernels: list[Listing], arrays: dict[Node, Array]) -> list[KernelSummary]:
    """`arrays` has the stored nodes, in the order in which they are computed."""
    spell = functools.cache(lambda size: f"({size!r})")
    roots = _roots(kernels, arrays)
    done = {node for stored in roots for node in stored}
    summaries: list[KernelSummary] = []
    for kernel, stored in zip(kernels, roots, strict=True):
        nodes, seen = list(stored), set(stored)
        for node in nodes:
            for source in node.inputs:
                if source not in seen and source not in done and source.op not in (LEAF, SCALAR):
                    seen.add(source)
                    nodes.append(source)
        is_first = not summaries or stored is not roots[len(summaries) - 1]
        work = Counter(term for node in nodes for term in _operations(node, spell)) if is_first else {}
        summaries.append(
            KernelSummary(
                kernel.text,
                tuple(sorted({node.data for node in nodes if node.data is not None})),
                tuple([f"{count}*{term}" for term, count in work.items()]),
                tuple(_traffic(kernel, nodes, arrays, spell)),
            )
        )
    for kernel in kernels:
        RECENT.pop(kernel.text, None)
        RECENT[kernel.text] = kernel
    for text in list(RECENT)[:-MOST_RECENT]:
        del RECENT[text]
    return summaries


def _writes(store: ir.Store) -> bool:
    return store.how != "fetch" and not isinstance(store.array, Table)


def _roots(kernels: list[Listing], arrays: dict[Node, Array]) -> list[list[Node]]:
    """The nodes that each kernel writes to memory. One that writes only partial results shares the list of
    the kernel that finishes them."""
    writers: dict[Array, deque[Node]] = defaultdict(deque)  # a base and its puts take turns at one array
    for node, array in arrays.items():
        if node.op is not LEAF:
            writers[array].append(node)
    written = [
        dict.fromkeys(store.array for store in ir.stores(kernel.kernel.body) if _writes(store))
        for kernel in kernels
    ]
    roots = [
        [queue.popleft() if len(queue) > 1 else queue[0] for array in own if (queue := writers.get(array))]
        for own in written
    ]
    readers: dict[Any, list[Node]] = {}
    for number in reversed(range(len(kernels))):
        later = (readers[array] for array in written[number] if array in readers)
        roots[number] = roots[number] or next(later, [])
        readers.update(dict.fromkeys(kernels[number].parameters, roots[number]))
    return roots


def _operations(node: Node, spell: Spelling) -> Iterator[str]:
    """An elementwise function counts as one operation, and a multiply-add as two."""
    name = node.op.name
    if node.op is ELEMENTWISE:
        if node.sig.attrs[0] != "cast":
            yield spell(node.type.numel)
    elif name == "matmul":
        # Among the three ways to count, an exact one leaves out a size that is not ragged.
        a, b = node.inputs
        ways = ((node, a.shape[-1]), (a, node.shape[-1]), (b, node.shape[-2]))
        part, size = next((way for way in ways if not sizes.is_ragged(way[1])), ways[0])
        yield f"2*{spell(part.type.numel)}*{spell(sizes.longest(size))}"
    elif name in ("attend", "mix"):
        width = node.shape[-1]
        yield f"2*{spell(node.inputs[0].type.numel)}*{spell(sizes.longest(width))}"
    elif name in ("reduce", "scan", "order", "log_total"):
        yield spell(node.inputs[0].type.numel)


def _traffic(kernel: Listing, nodes: list[Node], arrays: dict[Node, Array], spell: Spelling) -> Iterator[str]:
    """Each array counts once: in full, or for as many elements as are gathered from it or put into it."""
    touched: dict[Array | None, list[str]] = defaultdict(list)
    for node in nodes:
        if node.op is PUT:
            touched[arrays.get(node)].append(spell(sizes.numel(node.sig.sizes)))
        elif node.op is GATHER:
            source = node.inputs[0]
            while source not in arrays and len(source.inputs) == 1:
                source = source.inputs[0]
            touched[arrays.get(source)].append(spell(node.type.numel))
    for array in kernel.parameters:
        if isinstance(array, Array) and not isinstance(array, Table):
            count = spell(sizes.numel(array.shape))
            if array in touched:
                count = f"min({count}, {' + '.join(dict.fromkeys(touched[array]))})"
            yield f"{array.dtype.itemsize}*{count}"
