"""Selection by a mask, and the rewrite that reduces a selection without ever making it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from lissom.graph import layout
from lissom.graph.layout import Result, iota
from lissom.graph.lines import scan
from lissom.graph.node import ELEMENTWISE, Node, Op, Signature, Type, const, signature, topological, type_of
from lissom.graph.reductions import CHECKED, REDUCE, reduce
from lissom.shapes import algebra, sizes
from lissom.shapes.dtypes import int32, int64
from lissom.shapes.memo import MEMO, remember
from lissom.shapes.sizes import Dim, Shape


def merged(x: Node, dim: int, rank: int) -> Node:
    """`x` with `rank` dimensions from `dim` on as one."""
    if x.type.ragged:
        x, rank = layout.pack(x), rank - 1
    shape = x.shape
    return layout.reshape(x, (*shape[:dim], algebra.product(shape[dim : dim + rank]), *shape[dim + rank :]))


def flat(x: Node) -> Node:
    return merged(x, 0, len(x.shape))


def along(vector: Node, dim: int, rank: int) -> Node:
    """A vector as dimension `dim` of `rank`."""
    return layout.arrange(vector, [0 if other == dim else None for other in range(rank)])


def count_of(mask: Node) -> Node:
    return reduce("add", flat(mask).cast(int64), (0,))


def ranks_in(mask: Node) -> Node:
    """For each element of the flattened mask, its place among the true ones, or -1."""
    narrow = sizes.at_least(int(int32.highest), mask.type.numel)  # half the memory to write and read back
    running = scan("add", flat(mask).cast(int32 if narrow else int64), 0)
    return flat(mask).where(running - 1, -1).cast(int64)


def _squeezed(values: Node, mask: Node, count: Dim) -> Node:
    blank = layout.expand(const(0, values.dtype), (count,))
    return layout.put(blank, values.shape, [ranks_in(mask)], values, distinct="masked")


def true_positions(mask: Node, count: Dim) -> Node:
    return _squeezed(iota((mask.type.numel,), 0), mask, count)


def _compact_shape(dim: int, count: Shape, mask: Type, x: Type) -> Result:
    stop = dim + len(mask.shape)
    for place, (a, b) in enumerate(zip(mask.shape, x.shape[dim:stop], strict=True)):
        if not sizes.equal(a, b):
            raise mask_mismatch(mask.shape, place, x.shape, dim + place)
    return x.dtype, (*x.shape[:dim], *count, *x.shape[stop:])


def mask_mismatch(mask: Shape, mask_dim: int, shape: Shape, dim: int) -> IndexError:
    return IndexError(
        f"The shape of the mask {list(mask)} at index {mask_dim} does not match the shape of the indexed "
        f"tensor {list(shape)} at index {dim}"
    )


def _compact(dim: int, count: Shape, mask: Node, x: Node) -> Node:
    shape, x = _compact_shape(dim, count, mask.type, x.type)[1], merged(x, dim, len(mask.shape))
    if len(shape) == 1:
        return _squeezed(x, mask, count[0])
    index = along(true_positions(mask, count[0]), dim, len(shape))
    return layout.gather_along(x, dim, shape, index, once=True)


COUNT = Op("count", lambda _, __, mask: (int64, ()), lambda _, __, mask: count_of(mask))
# (mask, x): the parts of `x` where the mask holds. It covers the dimensions from `attrs` on, and
# `sizes` is its count.
COMPACT = Op("compact", _compact_shape, _compact, linear=True)

# A recipe lists recorded ops as (op, attrs, the places of its inputs). Places number the inputs of the whole,
# the mask first, and then the steps.
Recipe = tuple[tuple[Op, Any, tuple[int, ...]], ...]
_MOST_STEPS = 64
_MOST_MASKS = 3  # past a few filters in a row, few elements are left and selecting them is less work


def _follow(recipe: Recipe, inputs: Sequence[Any], step: Callable[..., Any]) -> Any:
    values = list(inputs)
    for op, attrs, places in recipe:
        values.append(step(op, attrs, *[values[place] for place in places]))
    return values[-1]


class _NeedsSelection(Exception):
    """The work depends on where an element lands in the selection, or on its size."""


class _Unanswered:
    """Owns the symbol for the size of a selection that is never made. It equals no other size."""

    def hint(self, *_: Any) -> NoReturn:
        raise _NeedsSelection

    decide = hint

    def equate(self, *_: Any) -> bool:
        return False


@functools.cache
def _symbol(depth: int) -> algebra.Symbol:
    return algebra.Symbol(f"selected{depth}", owner=_Unanswered())


def _unused_symbol(inputs: Sequence[Node | Type]) -> algebra.Symbol:
    """A selection from a selection needs a symbol of its own."""
    used = {symbol for x in inputs for size in x.shape for symbol in algebra.free(size)}
    return next(symbol for symbol in map(_symbol, itertools.count()) if symbol not in used)


def _masked_shape(recipe: Recipe, _: Shape, *types: Type) -> Result:
    count = (_unused_symbol(types).poly,)

    def step(op: Op, attrs: Any, *operands: Type) -> Type:
        return signature(op, attrs, count if op is COMPACT else (), *operands).type

    result = _follow(recipe, types, step)
    return result.dtype, result.shape


_SELECTED = Op("selected", lambda dim, count, x: (x.dtype, (*x.shape[:dim], *count, *x.shape[dim + 1 :])))


def _masked(recipe: Recipe, _: Shape, mask: Node, *others: Node) -> Node:
    """Spells the recipe in primitives over a selection, then moves each of those to the unselected values."""
    symbol = _unused_symbol((mask, *others))
    count = symbol.poly

    def step(op: Op, attrs: Any, *inputs: Node) -> Node:
        if op is COMPACT:
            return _SELECTED(attrs, (count,), merged(inputs[1], attrs, len(mask.shape)))
        result = (op.expand or op)(attrs, (), *inputs)
        if result.op is CHECKED:
            raise _NeedsSelection
        return result

    def mentions(shape: Shape) -> list[int]:
        return [dim for dim, size in enumerate(shape) if symbol in algebra.free(size)]

    def unselected(node: Node, inputs: list[Node]) -> Node:
        op, attrs, values = node.op, node.sig.attrs, node.sig.sizes
        if op is not _SELECTED and tuple(inputs) == node.inputs and not mentions((*node.shape, *values)):
            return node  # merging views can reach past the inputs, to leaves, which must not be made anew
        if len(mentions(node.shape)) > 1:
            raise _NeedsSelection
        if op is _SELECTED and values == (count,):
            return inputs[0]
        if op is layout.SIZE and mentions(values):
            each = algebra.stride(values[0], symbol)
            if each is not None and each * count == values[0]:
                return count_of(mask) * layout.size(each)
        elif op is REDUCE and count in [node.inputs[0].shape[dim] for dim in attrs[1]]:
            (x,), dim = inputs, node.inputs[0].shape.index(count)
            neutral = layout.neutral(attrs[0], x.dtype)
            return op(attrs, (), along(flat(mask), dim, len(x.shape)).where(x, neutral))
        elif op in (ELEMENTWISE, layout.ARRANGE, layout.EXPAND, REDUCE):
            return op(attrs, tuple([mask.type.numel if size == count else size for size in values]), *inputs)
        elif not any(mentions(part.shape) for part in (node, *node.inputs)) and not mentions(values):
            return op(attrs, values, *inputs)
        raise _NeedsSelection

    done = {node: node for node in (mask, *others)}
    result = _follow(recipe, (mask, *others), step)
    if mentions(result.shape):  # it is itself a selection, whose size happens to be known by now
        raise _NeedsSelection
    for node in topological([result], done):
        done[node] = unselected(node, [done[source] for source in node.inputs])
    return done[result]


MASKED = Op("masked", _masked_shape, _masked)


def _depth(op: Op, attrs: Any) -> int:
    return 1 + max(_depth(*step[:2]) for step in attrs) if op is MASKED else 0


def _recipe(end: Node) -> tuple[Recipe, tuple[Node, ...]] | None:
    """The work between selections by one mask and `end`, with its inputs."""
    inside, masks = [end], set()
    for node in inside:
        if node.op is COMPACT:
            masks.add(node.inputs[0])
        elif node.sig.sizes or len(inside) > _MOST_STEPS or _depth(node.op, node.sig.attrs) >= _MOST_MASKS:
            return None
        else:
            inside += [x for x in dict.fromkeys(node.inputs) if x.type.unsettled and x not in inside]
    if len(masks) != 1:
        return None
    outside = dict.fromkeys([*masks, *(x for node in inside for x in node.inputs if x not in inside)])
    order = topological([end], outside)
    places = {node: place for place, node in enumerate((*outside, *order))}
    steps = [(node.op, node.sig.attrs, tuple([places[x] for x in node.inputs])) for node in order]
    return tuple(steps), tuple(outside)


def _can_mask(recipe: Recipe, inputs: Sequence[Node]) -> bool:
    key = (_can_mask, recipe, *[(node.dtype, len(node.shape), node.type.ragged) for node in inputs])
    if key not in MEMO:
        try:
            _masked(recipe, (), *inputs)
        except _NeedsSelection:
            return remember(key, False)
        return remember(key, True)
    return MEMO[key]


def rewrite(order: Sequence[Node]) -> bool:
    """Makes each node that reduces a selection away compute the same value from the unselected elements.
    Says whether there was one."""
    changed = False
    for node in order:
        if not node.type.unsettled and any(source.type.unsettled for source in node.inputs):
            found = _recipe(node)
            if found and _can_mask(*found):
                recipe, node.inputs = found
                type = type_of(node.dtype, node.shape, node.type.device)
                node.sig = Signature(MASKED, recipe, (), len(node.inputs), type)
                changed = True
    return changed
