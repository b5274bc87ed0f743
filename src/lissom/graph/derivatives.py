"""Gradients of the primitives, and through them of every op.

The gradient of a recorded op is one node, `VJP`. When a program is built it expands the op into primitives
and walks them backwards, so it can be differentiated again in the same way.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from lissom.graph import layout, lines, recurrence, reductions
from lissom.graph.layout import Result, iota
from lissom.graph.node import Node, Op, Type, const, topological
from lissom.graph.partials import PARTIALS
from lissom.graph.reductions import reduce
from lissom.shapes import sizes
from lissom.shapes.dtypes import dtype, int64
from lissom.shapes.sizes import Shape

# For ops whose expansion has the wrong derivative at some points, or a wasteful one, by the op's class and
# name. `rule(op, attrs, sizes, which, gradient, *inputs)` gives input `which`'s gradient, which may still
# need summing to that input's shape; or None, to leave it to the expansion.
RULES: dict[tuple[type[Op], str], Callable[..., Node | None]] = {}
# Ops that take a root of a sum. Its infinite slope at zero counts as none, as for `abs`.
LENGTHS: set[tuple[type[Op], str]] = set()

# The op, its attrs, which input's gradient, and the inputs that were not saved as the op is linear in them.
Attrs = tuple[Op, Any, int, tuple[int, ...]]

_MARK = Op("mark", lambda _, __, x: (x.dtype, x.shape))  # hides where an input came from


def zeros(dtype: dtype, shape: Shape) -> Node:
    return layout.expand(const(0, dtype), shape)


def sum_to(x: Node, shape: Shape) -> Node:
    """Undoes the broadcast of `shape` to `x`'s."""
    extra = len(x.shape) - len(shape)
    lifted = (*[1] * extra, *shape)
    for dim in x.type.ragged:
        if lifted[dim] != 1 and not sizes.is_ragged(lifted[dim]):  # a dense size that matched equal rows
            even = (*x.shape[:dim], lifted[dim], *x.shape[dim + 1 :])
            x = layout.gather_along(x, dim, even, iota(even, dim), trusted=True, once=True)
    dims = [dim for dim, size in enumerate(lifted) if size == 1 and x.shape[dim] != 1]
    if dims:
        x = reduce("add", x.cast(x.dtype.compute), dims, True)
    return layout.expand(layout.arrange(x, range(extra, len(lifted))), shape)


def conjugate(x: Node) -> Node:
    return x.call("conj") if x.dtype.is_complex else x


def _elementwise(node: Node, which: int, g: Node, chosen: bool, flat: bool) -> Node | None:
    """A complex gradient holds those of the two parts, so it is multiplied by the conjugate of a slope."""
    name, args = node.sig.attrs[0], node.inputs
    if name in ("where", "rare"):
        return args[0].where(g, 0.0) if which == 1 else args[0].where(0.0, g)
    if name == "bitcast":
        return None
    if name in ("real", "imag"):
        return g if name == "real" else g.constant(0).call("complex", g)
    if name in ("complex", "conj"):
        return conjugate(g) if name == "conj" else g.call("imag" if which else "real")
    slope = PARTIALS[name][which](node, *args)
    if not isinstance(slope, Node):
        return None if slope == 0 else g if slope == 1 else g * slope
    if flat and name in ("sqrt", "pow"):
        slope = abs(slope).eq(math.inf).where(0.0, slope)
    if chosen:  # a branch that was not taken may have an infinite slope
        slope = (g.eq(0) & ~abs(slope).lt(math.inf)).where(0.0, slope)
    return g.cast(slope.dtype) * conjugate(slope)


def _arrange(node: Node, which: int, g: Node) -> Node:
    order = node.sig.attrs
    return layout.arrange(
        g, [order.index(dim) if dim in order else None for dim in range(len(node.inputs[0].shape))]
    )


def _gather(node: Node, which: int, g: Node) -> Node:
    x, *indices = node.inputs
    if not x.shape:
        return g
    distinct = all(node.sig.attrs)
    start = zeros(x.dtype if distinct else x.dtype.compute, x.shape)
    return layout.put(start, node.shape, indices, g.cast(start.dtype), None if distinct else "add", distinct)


def _at(x: Node, put: Node) -> Node:
    """The elements of `x` at the places that `put` writes."""
    indices = put.inputs[2:]
    if len(indices) == 1 and len(x.shape) != 1:
        x = layout.as_dense(x)
        x = layout.reshape(x, (x.type.numel,))
    distinct = put.sig.attrs[1]
    return layout.gather(x, put.sig.sizes, indices, trusted=distinct is True, once=bool(distinct))


def _put(node: Node, which: int, g: Node) -> Node:
    (base, values, *indices), (how, distinct) = node.inputs, node.sig.attrs

    def again(start: Node, values: Node, how: str | None) -> Node:
        return layout.put(start, node.sig.sizes, indices, values, how, distinct)

    if how is None and which and not (values.shape or distinct):  # a place filled twice counts once
        return again(zeros(g.dtype, g.shape), const(1, g.dtype), None).ne(0).where(g, 0.0)
    if how in (None, "add"):
        return _at(g, node) if which else g if how else again(g, const(0, g.dtype), None)
    if how == "mul":

        def combine(how: str, term: Callable[[Node], Node]) -> Node:
            result = again(term(base), term(values), how)
            return _at(result, node) if which else result

        return (_at(g, node) if which else g) * _other_factors(values if which else base, combine)
    base_wins, value_wins = base.eq(node).cast(g.dtype), values.eq(_at(node, node)).cast(g.dtype)
    share = g / again(base_wins, value_wins, "add")
    return value_wins * _at(share, node) if which else base_wins * share


def _other_factors(x: Node, combine: Callable[[str, Callable[[Node], Node]], Node]) -> Node:
    """For each factor, the conjugate of the others' product. `combine(how, term)` folds a term of each.

    Dividing the whole product would fail at a zero, so zeros are counted apart. A lone one among the others
    stays in the formula, as the second derivative needs it.
    """

    def is_zero(x: Node) -> Node:
        return x.eq(0).cast(int64)

    def nonzero(x: Node) -> Node:
        return x.eq(0).where(1.0, x)

    def zero(x: Node) -> Node:
        return x.eq(0).where(x, 0.0)

    count, lone = (combine("add", term) - term(x) for term in (is_zero, zero))
    rest = combine("mul", nonzero) / nonzero(x)
    return conjugate(count.eq(0).where(rest, count.eq(1).where(rest * lone, 0.0)))


def _reduce(node: Node, which: int, g: Node) -> Node:
    (x,), (how, dims) = node.inputs, node.sig.attrs
    kept = [dim for dim in range(len(x.shape)) if dim not in dims]
    g, y = (
        layout.arrange(part, [kept.index(dim) if dim in kept else None for dim in range(len(x.shape))])
        for part in (g, node)
    )
    if how == "add":
        return g
    if how == "mul":
        return g * _other_factors(x, lambda how, term: reduce(how, term(x), dims, True))
    wins = (x.eq(y) | x.ne(x)).cast(x.dtype)
    return wins * (g / reduce("add", wins, dims, True))


def _as_rows(x: Node) -> Node:
    x = layout.as_dense(x)
    return layout.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def product_gradient(a: Node, b: Node, which: int, g: Node) -> Node:
    a, b, g = conjugate(a), conjugate(b), g.cast(a.dtype)
    if which == 0:
        return reductions.matmul(g, layout.transpose(b))
    if len(b.shape) == 2 and len(a.shape) - 1 not in a.type.ragged:
        a, g = _as_rows(a), _as_rows(g)  # a weight meets every row of the batch in one product
    if b.op is layout.ARRANGE:  # so that a transposed weight's gradient is written as it is stored
        return layout.transpose(reductions.matmul(layout.transpose(g), a))
    return reductions.matmul(layout.transpose(a), g)


def attend_gradient(node: Node, which: int, g: Node) -> Node:
    scores, values, *weights = node.inputs
    chances = (scores - reductions.LOG_TOTAL((node.sig.attrs, False), (), scores)).call("exp")
    mixed = chances * weights[0] if weights else chances
    if which == 1:
        return reductions.MIX((node.sig.attrs, True), (), mixed, g.cast(values.dtype))
    pull = reductions.matmul(g.cast(values.dtype), layout.transpose(values))
    if which == 2:
        return chances * pull
    return chances * ((pull * weights[0] if weights else pull) - reduce("add", g * node, (-1,), True))


def _mix(node: Node, which: int, g: Node) -> Node:
    (weights, values), (causal, transposed) = node.inputs, node.sig.attrs
    g = g.cast(values.dtype)
    if which:
        return reductions.MIX((causal, not transposed), (), weights, g)
    rows, columns = (values, g) if transposed else (g, values)
    return reductions.matmul(rows, layout.transpose(columns))


def _flipped(x: Node, dim: int) -> Node:
    index = layout.length(x.shape[dim], len(x.shape)) - 1 - iota(x.shape, dim)
    return layout.gather_along(x, dim, x.shape, index, trusted=True, once=True)


def _running_product(x: Node, g: Node, dim: int, onwards: Callable[[str, Node], Node]) -> Node:
    """Each product is that of its nonzero factors, times its first and second zero. Those stay in the formula
    for the second derivative; with a third, that is zero too."""
    count, safe = lines.scan("add", x.eq(0).cast(int64), dim), x.eq(0).where(1.0, x)
    first, second = (reduce("add", (x.eq(0) & count.eq(n)).where(x, 0.0), (dim,), True) for n in (1, 2))
    terms = g * lines.scan("mul", safe, dim)
    none, one, two = (onwards("add", count.eq(n).where(terms, 0.0)) for n in range(3))
    return x.eq(0).where(count.eq(1).where(one + two * second, two * first), (none + one * first) / safe)


def _scan(node: Node, which: int, g: Node) -> Node:
    (x,), (how, dim) = node.inputs, node.sig.attrs

    def onwards(how: str, terms: Node) -> Node:
        return _flipped(lines.scan(how, _flipped(terms, dim), dim), dim)

    if how == "add":
        return onwards("add", g)
    if how == "logaddexp":  # in logarithms, the positive and negative parts apart, so that nothing overflows
        logs = [part.gt(0).where(part.call("log") - node, -math.inf) for part in (g, -g)]
        up, down = ((onwards(how, part) + x).call("exp") for part in logs)
        return up - down
    if how == "mul":
        return conjugate(_running_product(x, conjugate(g), dim, onwards))
    latest = lines.scan("maximum", (x.eq(node) | x.ne(x)).where(iota(x.shape, dim), 0), dim)
    indices = [latest if other == dim else iota(x.shape, other) for other in range(len(x.shape))]
    return layout.put(zeros(x.dtype, x.shape), x.shape, indices, g, "add")


_PRIMITIVES: dict[str, Callable[[Node, int, Node], Node]] = {
    "expand": lambda node, which, g: g,
    "checked": lambda node, which, g: g,
    "arrange": _arrange,
    "reshape": lambda node, which, g: layout.reshape(g, node.inputs[0].shape),
    "pack": lambda node, which, g: layout.unpack(g, node.inputs[0].shape),
    "unpack": lambda node, which, g: layout.pack(g),
    "gather": _gather,
    "put": _put,
    "reduce": _reduce,
    "matmul": lambda node, which, g: product_gradient(node.inputs[0], node.inputs[1], which, g),
    "attend": attend_gradient,
    "log_total": lambda node, which, g: g * (node.inputs[0] - node).call("exp"),
    "mix": _mix,
    "scan": _scan,
    "recur": lambda node, which, g: recurrence.gradient(node, which, g, pull_all),
}


def _fitted(g: Node, x: Node) -> Node:
    """A gradient that broadcasts with `x`, in `x`'s shape and dtype."""
    return sum_to(layout.expand(g, sizes.broadcast("gradient", g.shape, x.shape)), x.shape).cast(x.dtype)


def pull_back(result: Node, g: Node, inputs: list[Node], which: int, flat: bool = False) -> Node:
    """The gradient of `inputs[which]`, given that of `result`, which is made of them and primitives."""
    return pull_all([(result, g)], inputs, [inputs[which]], flat)[0]


def pull_all(
    seeds: Sequence[tuple[Node, Node]], inputs: Sequence[Node], wanted: Sequence[Node], flat: bool = False
) -> list[Node]:
    """The same for several results, each with its gradient, and several of the inputs."""
    gradients: dict[Node, Node] = {}
    for result, g in seeds:
        gradients[result] = gradients[result] + g if result in gradients else g
    order = topological(gradients, inputs)
    moved = set(wanted)
    for node in order:
        if node.dtype.category > 1 and not moved.isdisjoint(node.inputs):
            moved.add(node)
    chosen = set()
    for node in reversed(order):
        if node in moved and node in gradients:
            g = gradients.pop(node)
            name = node.op.name
            for place, source in enumerate(node.inputs):
                if source in moved:
                    if name != "elementwise":
                        part: Node | None = _PRIMITIVES[name](node, place, g)
                    else:
                        part = _elementwise(node, place, g, node in chosen, flat)
                        if node in chosen or node.sig.attrs[0] == "where":
                            chosen.add(source)
                    if part:
                        part = _fitted(part, source)
                        earlier = gradients.get(source)
                        wide = source.dtype.compute
                        gradients[source] = (
                            (earlier.cast(wide) + part.cast(wide)).cast(source.dtype) if earlier else part
                        )
    return [gradients.get(x) or zeros(x.dtype, x.shape) for x in wanted]


def _gradient_shape(attrs: Attrs, values: Shape, g: Type, *types: Type) -> Result:
    op, inner, which, _ = attrs
    layout.expand_rule(None, op.infer(inner, values, *types)[1], g)
    return types[which].dtype, types[which].shape


def _gradient(attrs: Attrs, values: Shape, g: Node, *inputs: Node) -> Node:
    op, inner, which, absent = attrs
    g = layout.expand(g, op.infer(inner, values, *[x.type for x in inputs])[1])
    marks, kind = [_MARK(None, (), x) for x in inputs], (type(op), op.name)
    forward = (op.expand or op)(inner, values, *marks)
    result = RULES[kind](op, inner, values, which, g, *marks) if kind in RULES else None
    result = _fitted(result, marks[which]) if result else pull_back(forward, g, marks, which, kind in LENGTHS)
    # A bad index must spoil the gradient, even if the loss is never read.
    while forward.op is reductions.CHECKED:
        result = reductions.CHECKED(forward.sig.attrs, forward.sig.sizes, result, forward.inputs[1])
        forward = forward.inputs[0]
    plain, missing = dict(zip(marks, inputs, strict=True)), {marks[place] for place in absent}
    for node in topological([result], [*marks, g]):
        if not missing.isdisjoint(node.inputs):
            raise NotImplementedError(f"the gradient of {op} needs the value of an input that was not saved")
        sources = tuple([plain.get(source, source) for source in node.inputs])
        if sources != node.inputs:
            plain[node] = Node(node.sig, sources)
    return plain.get(result, result)


VJP = Op("gradient", _gradient_shape, _gradient)  # the inputs are the result's gradient, then the op's own
