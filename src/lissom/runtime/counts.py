"""Gets a graph with data-dependent sizes ready to run."""

from __future__ import annotations

from lissom.graph import masking
from lissom.graph.node import UNSETTLED, Node, Signature, topological, type_of
from lissom.shapes.symint import is_unknown


def settle(nodes: list[Node]) -> None:
    """Rids a walk of its unknown sizes, or of some, after which it is walked again.

    A reduction of a selection needs no size. Any other count is computed by a program of its own, and the
    nodes that mention it get signatures with plain ints.
    """
    if masking.rewrite(topological(nodes)):
        return
    waiting = [node for node in nodes if node.sig.token == UNSETTLED]
    counts = {
        count
        for node in waiting
        for size in (*node.sig.sizes, *node.shape)
        if is_unknown(size)
        for count in size.counts
    }
    nodes.clear()  # these references would count as holding the nodes
    for count in sorted(
        counts, key=lambda count: count.symbol
    ):  # oldest first, so that none waits for another
        count.compute()
    for node in waiting:
        sig = node.sig
        if sig.token == UNSETTLED:
            node.type = type_of(node.dtype, node.shape, node.type.device)
            values = tuple([int(size) if isinstance(size, int) else size for size in sig.sizes])
            node.sig = Signature(sig.op, sig.attrs, values, len(node.inputs), node.type)
