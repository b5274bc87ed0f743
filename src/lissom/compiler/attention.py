"""Attention, its backward pass, and reductions of a product, as tile programs that store no scores."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from lissom.compiler import expr, ir
from lissom.compiler.addressing import Addressing
from lissom.compiler.expr import Expr
from lissom.compiler.following import Follower
from lissom.compiler.fusion import RECOMPUTE
from lissom.compiler.ir import Kernel, Target
from lissom.compiler.lowering import Stage
from lissom.compiler.products import WEIGH, first_product
from lissom.compiler.sweep import NARROWEST, Sweep, Tile, parts_of
from lissom.graph import elementwise
from lissom.shapes import algebra
from lissom.shapes.algebra import Substitution
from lissom.shapes.dtypes import float32

SHORT, LONG = 24, 512  # the mean numbers of queries in a row below and above which whole tiles change size


def shared_work(stage: Stage, target: Target) -> Hashable:
    """What stages must agree on to share a sweep."""
    if not stage.attention or stage.attention.kind == "fold":
        return None
    node = stage.attention.node
    scores = node.inputs[0]
    if stage.attention.kind != "mix":
        return scores, node.shape[:-1]
    product = first_product(scores)
    # One task for a whole matrix would leave most of a GPU idle.
    return (product, scores.shape, node.shape[:-2]) if product and not target.whole_tiles else None


def _mix(
    sweep: Sweep, stage: Stage, weights: Tile, fade: Tile | None = None, scale: Tile | None = None
) -> None:
    """Sums the stage's values, weighted by the tiles."""
    feature = sweep.feature(stage)
    values, wide = sweep.placed(stage, parts_of(stage).values, feature), weights.value.dtype
    sweep.fetch(values, feature)
    if values.dtype is not wide and sweep.target.whole_tiles:
        narrow = sweep.tile(values.dtype, sweep.other)
        sweep.step.append(narrow.set(weights.value.cast(values.dtype)))
        weights = narrow
    values = values.cast(weights.value.dtype)
    if sweep.crosses(stage):
        result = Tile(wide, sweep.all_others, feature)
        update = replace(result.set(0), axes=()).substituted(sweep.others)
        factors = expr.substitute(weights.value, Substitution({sweep.row: sweep.present.poly}))
        total = expr.load(result.array, update.index) + expr.dot(sweep.present, values, factors)
        sweep.before.append(result.set(0))
        sweep.step.append(replace(update, axes=(sweep.other, feature), value=total))
    else:
        # Where features fill the vectors, absent rows cost nothing and the result needs no transposing.
        along_features = not sweep.target.whole_tiles and (feature.bound or math.inf) >= NARROWEST
        result = Tile(wide, sweep.row, feature) if along_features else sweep.tile(wide, feature)
        earlier = result.value * fade.value if fade else result.value
        statements = result.set(0), result.set(earlier + expr.dot(sweep.other, values, weights.value))
        for part, statement in zip((sweep.start, sweep.step), statements, strict=True):
            part.append(sweep.for_present(statement) if along_features else statement)
    sweep.finish(stage, result.value * scale.value if scale else result.value, feature)


def shifted(peak: Expr) -> Expr:
    """What to take from each score, given the highest so far, which is -inf before the first."""
    return peak.eq(-math.inf).where(0.0, peak)


def _softmax(sweep: Sweep) -> None:
    """Turns each tile of scores into exponentials, relative to the highest score so far."""
    given = sweep.placed(sweep.stages[0], parts_of(sweep.stages[0]).scores)
    product, scaling = given.args if given.kind == "mul" else (given, None)
    if sweep.target.whole_tiles or not (product.kind == "dot" and scaling and not scaling.free):
        product, scaling = given, None
    tile = sweep.held(product)
    scores = tile.value * scaling if scaling else tile.value  # cheaper twice than in a pass of its own
    peak, new_peak, fade, total, scale = (Tile(scores.dtype, sweep.row) for _ in range(5))

    def power(value: Expr) -> Expr:
        """A GPU has an instruction for exp2. The product's rounding tells only on weights near zero."""
        is_quick = sweep.target.whole_tiles and value.dtype is float32
        return (value * math.log2(math.e)).call("exp2") if is_quick else value.call("exp")

    sweep.start += [peak.set(-math.inf), total.set(0)]
    sweep.step += [
        new_peak.set(expr.reduce("maximum", sweep.other, scores).call("maximum", peak.value)),
        fade.set(power(peak.value - shifted(new_peak.value))),
        peak.set(new_peak.value),
        tile.set(power(scores - shifted(peak.value))),
        total.set(total.value * fade.value + expr.reduce("add", sweep.other, tile.value)),
    ]
    for stage in sweep.stages:
        parts, weights, is_empty = parts_of(stage), tile, total.value.eq(0)
        if parts.kind == "log_total":
            sweep.finish(stage, is_empty.where(0.0, total.value.call("log") + peak.value))
            continue
        if parts.weights:
            weights = sweep.held(
                tile.value * sweep.placed(stage, parts.weights), sweep.tile(scores.dtype, sweep.other)
            )
        if parts.node.op is WEIGH:
            is_empty = expr.from_index(sweep.all_others.extent).eq(0)
        sweep.end.append(scale.set(is_empty.where(0.0, 1 / total.value)))
        _mix(sweep, stage, weights, fade, scale)


def _mixes(sweep: Sweep) -> None:
    """Whatever costly work several stages' weights have in common is done once."""
    weights = [sweep.placed(stage, parts_of(stage).scores) for stage in sweep.stages]
    distinct = list(dict.fromkeys(weights))
    readers = Counter(part for value in distinct for part in expr.walk(value, into_reductions=False))
    pending = list(distinct)
    common = []
    for part in pending:
        if part.kind in (*expr.REDUCTIONS, "load"):
            continue
        if readers[part] == 1:
            pending += [arg for arg in part.args if arg not in pending]
        elif sweep.other in part.free and sum(elementwise.cost(x.kind) for x in _functions(part)) > RECOMPUTE:
            common.append(part)
    for value in sorted(common, key=lambda part: len(_functions(part))):
        sweep.held(value, sweep.tile(value.dtype, sweep.other))
    for stage, value in zip(sweep.stages, weights, strict=True):
        _mix(sweep, stage, sweep.held(value))


def _functions(value: Expr) -> list[Expr]:
    parts = expr.walk(value, into_reductions=False)
    return [part for part in parts if part.args and part.kind not in (*expr.REDUCTIONS, "load")]


def _fold(sweep: Sweep) -> None:
    (stage,) = sweep.stages
    how, scores = (
        parts_of(stage).node.sig.attrs[2],
        sweep.held(sweep.placed(stage, parts_of(stage).scores)).value,
    )
    result = Tile(scores.dtype, sweep.row)
    sweep.start.append(result.set(expr.identity(how, scores.dtype)))
    sweep.step.append(result.set(expr.reduce(how, sweep.other, scores).call(how, result.value)))
    sweep.finish(stage, result.value)


def _swept(stages: Sequence[Stage], addressing: Addressing, target: Target) -> Sweep:
    kind = parts_of(stages[0]).kind
    write, nothing = {"mix": (_mixes, 0), "fold": (_fold, None)}.get(kind, (_softmax, -math.inf))
    # A plain product turns an infinite value under a mask into NaN, so it may skip no tile.
    skips = all(parts_of(stage).node.op is not WEIGH for stage in stages)
    sweep = Sweep(stages, nothing if skips else None, addressing, target)
    write(sweep)
    return sweep


def _in_whole_tiles(stages: Sequence[Stage], addressing: Addressing, target: Target) -> Kernel:
    """A large tile is mostly wasted on a short row, and a small one reads a long row's keys too often."""
    query = parts_of(stages[0]).query
    rows, total = (query.ragged.rows, query.ragged.total) if query.ragged else (1, query.extent)

    def tiles(queries: int, keys: int) -> Callable[[], Kernel]:
        return lambda: _swept(stages, addressing, replace(target, queries=queries, keys=keys)).kernel()

    short = (SHORT * rows - total, tiles(target.queries // 4, target.keys // 2))
    long = (total - LONG * rows, tiles(2 * target.queries, target.keys))
    return ir.choice([short, long], tiles(target.queries, target.keys))


def kernels(
    stages: Sequence[Stage], addressing: Addressing, target: Target, follower: Follower | None
) -> list[Kernel]:
    if target.whole_tiles:
        return [_in_whole_tiles(stages, addressing, target)]
    sweep = _swept(stages, addressing, target)
    first, others, keys = sweep.kernel(), list[Kernel](), sweep.lead.key
    if follower:
        # A task that takes every head reads all the keys again for each block of queries.
        rows, total = (keys.ragged.rows, keys.ragged.total) if keys.ragged else (1, keys.extent)
        few_keys = algebra.minimum(target.keys * rows // (2 * algebra.maximum(total, 1)), 1)
        first, *others = follower.after(first, few_keys)
    return [sweep.row_by_row(first), *others]
