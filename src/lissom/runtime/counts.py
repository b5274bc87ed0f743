"""Gets a graph with data-dependent sizes ready to run."""

from __future__ import annotations

from collections.abc import Iterable

from lissom.graph import masking
from lissom.graph.node import UNSETTLED, Node, Signature, topological, type_of
from lissom.shapes.sizes import Dim
from lissom.shapes.symint import Count, is_unknown


def settle(nodes: list[Node]) -> Exception | None:
    """Rids a walk of some or all of its unknown sizes, and empties the list, whose references would count as
    holding the nodes. Gives the error of a count that cannot be computed.

    A reduction of a selection needs no size. Any other count is computed by a program of its own, and the
    nodes that mention it get signatures with plain ints.
    """
    rewritten = masking.rewrite(topological(nodes))
    waiting = [] if rewritten else [node for node in nodes if node.sig.token == UNSETTLED]
    nodes.clear()
    try:
        for count in sorted(counts_in(waiting), key=lambda count: count.symbol):  # none waits for a younger
            count.compute()
    except Exception as error:
        return error
    respell(waiting)
    return None


def counts_in(nodes: Iterable[Node], sizes: Iterable[Dim] = ()) -> set[Count]:
    """The unknown counts that these nodes and sizes mention."""
    own = [size for node in nodes if node.sig.token == UNSETTLED for size in (*node.sig.sizes, *node.shape)]
    return {count for size in (*own, *sizes) if is_unknown(size) for count in size.counts}


def respell(nodes: Iterable[Node]) -> None:
    """Gives plain ints to the nodes whose sizes have all become known."""
    for node in nodes:
        sig = node.sig
        if sig.token == UNSETTLED and not any(map(is_unknown, (*sig.sizes, *node.shape))):
            node.type = type_of(node.dtype, node.shape, node.type.device)
            values = tuple([int(size) if isinstance(size, int) else size for size in sig.sizes])
            node.sig = Signature(sig.op, sig.attrs, values, len(node.inputs), node.type)
