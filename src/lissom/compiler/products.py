"""Rewrites what consumes a large product so that the product is worked out in tiles and never stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from lissom.graph import layout, origins, reductions
from lissom.graph.layout import ARRANGE, Result
from lissom.graph.node import CONST, ELEMENTWISE, Node, Op, Signature, Type, const_value, topological
from lissom.graph.reductions import ATTEND, MATMUL, MIX, REDUCE
from lissom.shapes import sizes
from lissom.shapes.sizes import Shape

Readers = dict[Node, list[Node | None]]  # None stands for whoever takes the program's outputs


def _fold_shape(attrs: tuple[bool, bool, str], _: Shape, scores: Type) -> Result:
    return scores.dtype, (*scores.shape[:-2], scores.shape[-1 if attrs[1] else -2], 1)


# A reduction of each row of scores. `attrs` is (False, whether it is of each column instead, how).
FOLD = Op("fold", _fold_shape)
WEIGH = Op("attend", ATTEND.infer)  # as `attend`, but a row of scores that are all -inf gives NaN
SWEEPS = (*reductions.TILED, FOLD, WEIGH)


def first_product(scores: Node) -> Node | None:
    """The matmul that elementwise work made these scores from. Of several, that of the first operands."""
    pending, seen = [scores], set()
    while pending:
        node = pending.pop()
        if node.op is MATMUL:
            return node
        if node.op is ELEMENTWISE and node not in seen:
            seen.add(node)
            pending += [source for source in reversed(node.inputs) if source.shape == scores.shape]
    return None


def _own_product(scores: Node, consumers: Collection[Node], readers: Readers) -> Node | None:
    """`first_product`, if nothing but `consumers` needs it."""
    product = first_product(scores)
    if not (product and product.dtype.is_floating_point and product.inputs[0].dtype.is_floating_point):
        return None
    if 1 in product.shape[-2:] or not scores.dtype.is_floating_point:
        return None
    reached: list[Node | None] = [product]
    for node in reached:
        if node is None or not (node is product or (node.op is ELEMENTWISE and node.shape == scores.shape)):
            return None
        reached += [reader for reader in readers[node] if reader not in consumers and reader not in reached]
        if node is not scores and not set(readers[node]).isdisjoint(consumers):
            return None
    return product


def _operands(node: Node, name: str) -> Sequence[Node]:
    return node.inputs if node.op is ELEMENTWISE and node.sig.attrs[0] == name else ()


def _row_reduction(node: Node, how: str, x: Node) -> Node | None:
    """The reduction of `x`'s last dimension that `node` broadcasts back."""
    last = len(x.shape) - 1
    if node.op is ARRANGE and node.sig.attrs == (*range(last), None):
        (found,) = node.inputs
        if found.op is REDUCE and found.sig.attrs == (how, (last,)) and found.inputs[0] is x:
            return found
    return None


def _softmax_parts(node: Node) -> tuple[Node, list[Node]] | None:
    """If `node` is a softmax over the last dimension: its input, and the nodes that it is made of."""
    powers, inverse = _operands(node, "mul") or (node, node)
    (shifted,), (one, total) = _operands(powers, "exp") or (node,), _operands(inverse, "div") or (node, node)
    x, peak = _operands(shifted, "sub") or (node, node)
    highest, summed = _row_reduction(peak, "maximum", x), _row_reduction(total, "add", powers)
    if highest and summed and one.op is CONST and const_value(one) == 1:
        return x, [node, powers, inverse, shifted, total, peak, highest, summed]
    return None


def _as_attention(node: Node, readers: Readers, new: dict[Node, Node]) -> Node | None:
    """`softmax(scores) @ values`, perhaps with a factor on each weight, such as dropout's."""
    weights, values = node.inputs
    own, factors = [node], []
    while _operands(weights, "cast") and weights.dtype.is_floating_point:
        own, weights = [*own, weights], weights.inputs[0]
    if _operands(weights, "mul") and not _softmax_parts(weights) and weights.inputs[0].shape == weights.shape:
        own, factors, weights = [*own, weights], [weights.inputs[1]], weights.inputs[0]
    scores, parts = _softmax_parts(weights) or (None, [])
    own += parts
    if not scores or scores.dtype is not node.dtype or len(values.shape) != len(scores.shape):
        return None
    if all(reader in own for part in own[1:] for reader in readers[part]) and _own_product(
        scores, own, readers
    ):
        return WEIGH(False, (), *[new[part] for part in (scores, values, *factors)])
    return None


def _as_fold(node: Node, readers: Readers, new: dict[Node, Node]) -> Node | None:
    (scores,), (how, dims) = node.inputs, node.sig.attrs
    rank = len(scores.shape)
    product = dims[-1] >= rank - 2 and _own_product(scores, [node], readers)
    if not product:
        return None
    by_column = dims[-1] == rank - 2
    kept, folded = map(sizes.is_ragged, scores.shape[-2:][:: -1 if by_column else 1])
    # A ragged linear layer is one dense matmul, which short rows of tiles could not match.
    if not (kept and folded) and (how not in ("maximum", "minimum") or (kept and not folded)):
        return None
    result = layout.arrange(FOLD((False, by_column, how), (), new[scores]), range(rank - 1))
    return reductions.reduce(how, result, dims[:-1])


def _rounded_at_once(node: Node, readers: Readers, new: dict[Node, Node]) -> Node | None:
    """A sweep that stores the half type which alone is wanted of it."""
    (source,) = node.inputs
    sweep, is_half = new[source], node.dtype.compute is source.dtype
    if not (sweep.op in (ATTEND, WEIGH, MIX) and is_half and readers[source] == [node]):
        return None
    return Node(
        Signature(sweep.op, sweep.sig.attrs, (), len(sweep.inputs), node.type), sweep.inputs, sweep.data
    )


def in_tiles(outputs: list[Node]) -> list[Node]:
    order = topological(outputs)
    readers: Readers = defaultdict(list, {node: [None] for node in outputs})
    for node in order:
        for source in node.inputs:
            readers[source].append(node)
    new: dict[Node, Node] = {}
    for node in order:
        rewrite = _as_attention if node.op is MATMUL else _as_fold if node.op is REDUCE else None
        rewrite = _rounded_at_once if _operands(node, "cast") else rewrite
        result = rewrite(node, readers, new) if rewrite else None
        if result:
            origins.mark(result, node.data)
        else:
            inputs = tuple([new[source] for source in node.inputs])
            result = node if inputs == node.inputs else Node(node.sig, inputs, node.data)
        new[node] = result
    return [new[node] for node in outputs]
