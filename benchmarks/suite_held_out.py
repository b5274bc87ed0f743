"""Streams that the compiler has not been tuned on, written as those of `suite_work.py` are.

Keep it so: a stream that guides a change moves there, and a new one takes its place.
"""

from suite_work import Stream


def entropy(lib, x, w):
    shares = (x / 0.7).softmax(1)
    return -(shares * (shares + 1e-9).log()).sum(1)


def entropy_by_hand(lib, rows, x, w):
    shares = rows.softmax(x / 0.7)
    return -rows.sum(shares * lib.log(shares + 1e-9))


def power_mean(lib, x, w):
    return ((x.abs() ** 3).mean(1) + 1e-6) ** (1 / 3)


def power_mean_by_hand(lib, rows, x, w):
    return (rows.mean(abs(x) * x * x) + 1e-6) ** (1 / 3)


def range_scaling(lib, x, w):
    low = x.amin(1, keepdim=True)
    return (x - low) / (x.amax(1, keepdim=True) - low + 1e-3)


def range_scaling_by_hand(lib, rows, x, w):
    low = -rows.max(-x)
    return (x - rows.spread(low)) / rows.spread(rows.max(x) - low + 1e-3)


def scored_pooling(lib, x, w):
    return (((x @ w[0]).tanh() @ w[1]).softmax(1) * x).sum(1)


def scored_pooling_by_hand(lib, rows, x, w):
    return rows.sum(rows.softmax(lib.tanh(x @ w[0]) @ w[1]) * x)


def greatest_neighbour(lib, x, w):
    return (lib.nn.functional.embedding(x, w[0]).amax(1) @ w[1]).relu()


def greatest_neighbour_by_hand(lib, rows, x, w):
    return (rows.max(w[0][x]) @ w[1]).clip(0)


def norm_and_maximum(lib, x, w):
    return lib.nn.functional.silu(lib.nn.functional.layer_norm(x, (52,)) * w[0]).amax(1)


def norm_and_maximum_by_hand(lib, rows, x, w):
    centred = x - x.mean(-1)[..., None]
    y = centred / lib.sqrt((centred * centred).mean(-1)[..., None] + 1e-5) * w[0]
    return rows.max(y / (1 + lib.exp(-y)))


def cohesion(lib, x, w):
    centre = x.mean(1, keepdim=True)
    return ((x * centre).sum(-1) * ((x * x).sum(-1) + 1e-6).rsqrt()).mean(1)


def cohesion_by_hand(lib, rows, x, w):
    return rows.mean((x * rows.spread(rows.mean(x))).sum(-1) / lib.sqrt((x * x).sum(-1) + 1e-6))


def top_share(lib, x, w):
    return x.softmax(1).topk(2 if x.is_nested else min(2, x.shape[1]), 1).values.sum(1)


def top_share_by_hand(lib, rows, x, w):
    return rows.top(rows.softmax(x), 2).sum(1)


def short_attention(lib, x, w):
    heads = (x @ w[0]).unflatten(-1, (4, 10)).transpose(1, 2)
    attended = lib.nn.functional.scaled_dot_product_attention(heads, heads, heads)
    return (attended.transpose(1, 2).flatten(2) + x).mean(1)


def short_attention_by_hand(lib, rows, x, w):
    heads = (x @ w[0]).reshape(*x.shape[:2], 4, 10).swapaxes(1, 2)
    return rows.mean(rows.attend(heads).swapaxes(1, 2).reshape(x.shape) + x)


def modulation(lib, x, w):
    scaled = x * w[0] + lib.tanh(x[:, :1] * w[1])
    return scaled / lib.sqrt(1 + lib.exp(-abs(scaled)))


def far_rows(lib, x, w):
    return (x[(x * x).sum(1) > 11] * w[0]).sum(0) / 1000


def pooling_step(lib, x, w):
    return ((((x @ w[0]).softmax(1) * x).sum(1) @ w[1]).tanh() - 1).square().sum()


def pooling_step_by_hand(lib, rows, x, w):
    return rows.total((lib.tanh(rows.sum(rows.softmax(x @ w[0]) * x) @ w[1]) - 1) ** 2)


STREAMS = {
    "entropy": Stream(entropy, entropy_by_hand, (), 14, 1.0),
    "power mean": Stream(power_mean, power_mean_by_hand, (29,), 40, 0.4),
    "range scaling": Stream(range_scaling, range_scaling_by_hand, (6,), 25),
    "scored pooling": Stream(scored_pooling, scored_pooling_by_hand, (44,), 35, 1.1, ((44, 16), (16, 1))),
    "greatest neighbour": Stream(
        greatest_neighbour, greatest_neighbour_by_hand, (), 7, 1.3, ((30000, 21), (21, 40)), table=30000
    ),
    "norm and maximum": Stream(norm_and_maximum, norm_and_maximum_by_hand, (52,), 18, 0.6, ((52,),)),
    "cohesion": Stream(cohesion, cohesion_by_hand, (15,), 12),
    "top share": Stream(top_share, top_share_by_hand, (), 22, 0.7, layouts=("padded",)),
    "short attention": Stream(
        short_attention, short_attention_by_hand, (40,), 9, 0.7, ((40, 40),), layouts=("padded",)
    ),
    "modulation": Stream(modulation, None, (57,), 0, weights=((57,), (57,))),
    "far rows": Stream(far_rows, None, (9,), 0, weights=((9,),), filters=True),
    "pooling step": Stream(
        pooling_step, pooling_step_by_hand, (27,), 20, 0.9, ((27, 1), (27, 5)), trains=True
    ),
}
