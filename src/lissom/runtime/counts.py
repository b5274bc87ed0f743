"""Gets a graph with data-dependent sizes ready to run."""

from __future__ import annotations

from lissom.graph import masking
from lissom.graph.node import UNSETTLED, Node, Signature, topological, type_of
from lissom.shapes.symint import is_unknown


def settle(nodes: list[Node]) -> Exception | None:
    """Rids a walk of some or all of its unknown sizes, and empties the list, whose references would count as
    holding the nodes. Gives the error of a count that cannot be computed.

    A reduction of a selection needs no size. Any other count is computed by a program of its own, and the
    nodes that mention it get signatures with plain ints.
    """
    rewritten = masking.rewrite(topological(nodes))
    waiting = [] if rewritten else [node for node in nodes if node.sig.token == UNSETTLED]
    nodes.clear()
    counts = {
        count
        for node in waiting
        for size in (*node.sig.sizes, *node.shape)
        if is_unknown(size)
        for count in size.counts
    }
    try:
        for count in sorted(counts, key=lambda count: count.symbol):  # oldest first: none waits for another
            count.compute()
    except Exception as error:
        return error
    for node in waiting:
        sig = node.sig
        if sig.token == UNSETTLED:
            node.type = type_of(node.dtype, node.shape, node.type.device)
            values = tuple([int(size) if isinstance(size, int) else size for size in sig.sizes])
            node.sig = Signature(sig.op, sig.attrs, values, len(node.inputs), node.type)
    return None
