"""Streams of changing shapes. Each is written twice: as a Lissom user would, and by hand over `rows`, which
gives a peer's own reductions and broadcasts for packed or padded batches.

The plain form also runs in PyTorch, on jagged tensors and on one row at a time. `lib` is the library, `x` the
batch and `w` the stream's weights.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Stream:
    plain: Callable
    by_hand: Callable | None
    width: tuple[int, ...]
    mean_length: int  # 0 for a dense batch
    skew: float = 0.8  # the deviation of the lengths' logarithms
    weights: tuple[tuple[int, ...], ...] = ()
    table: int = 0  # if set, the batch holds indices below this
    trains: bool = False  # the result is a loss, and a step of SGD follows
    filters: bool = False  # it selects by a mask, which `jax.jit` cannot
    layouts: tuple[str, ...] = ("packed", "padded")


def gated_pooling(lib, x, w):
    return ((x @ w[0]).tanh().softmax(1) * x).sum(1)


def gated_pooling_by_hand(lib, rows, x, w):
    return rows.sum(rows.softmax(lib.tanh(x @ w[0])) * x)


def norm_and_mean(lib, x, w):
    return (x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * w[0]).mean(1)


def norm_and_mean_by_hand(lib, rows, x, w):
    return rows.mean(x / lib.sqrt((x * x).mean(-1)[..., None] + 1e-6) * w[0])


def standard_scores(lib, x, w):
    centred = x - x.mean(1, keepdim=True)
    return centred * (centred.square().mean(1, keepdim=True) + 1e-5).rsqrt()


def standard_scores_by_hand(lib, rows, x, w):
    centred = x - rows.spread(rows.mean(x))
    return centred * rows.spread(1 / lib.sqrt(rows.mean(centred * centred) + 1e-5))


def attention(lib, x, w):
    heads = x.unflatten(-1, (3, 24)).transpose(1, 2)
    return (
        lib.nn.functional.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).flatten(2).sum(1)
    )


def attention_by_hand(lib, rows, x, w):
    heads = x.reshape(*x.shape[:2], 3, 24).swapaxes(1, 2)
    return rows.sum(rows.attend(heads).swapaxes(1, 2).reshape(x.shape))


def messages(lib, x, w):
    return (lib.nn.functional.embedding(x, w[0]).relu().mean(1) @ w[1]).tanh()


def messages_by_hand(lib, rows, x, w):
    return lib.tanh(rows.mean(w[0][x].clip(0)) @ w[1])


def listwise(lib, x, w):
    return -(x[..., 1].softmax(1) * x[..., 0].log_softmax(1)).sum(1)


def listwise_by_hand(lib, rows, x, w):
    return -rows.sum(rows.softmax(x[..., 1]) * lib.log(rows.softmax(x[..., 0]).clip(1e-30)))


def best_three(lib, x, w):
    return x.topk(3 if x.is_nested else min(3, x.shape[1]), 1).values.sum(1)


def best_three_by_hand(lib, rows, x, w):
    return rows.top(x, 3).sum(1)


def running_mean(lib, x, w):
    return (x.cumsum(1) / lib.ones_like(x[..., :1]).cumsum(1)).amax(1)


def running_mean_by_hand(lib, rows, x, w):
    return rows.max(rows.cumsum(x) / rows.cumsum(lib.ones_like(x[..., :1])))


def late_interaction(lib, x, w):
    return (x @ w[0]).amax(1).sum(-1)


def late_interaction_by_hand(lib, rows, x, w):
    return rows.max(x @ w[0]).sum(-1)


def gate(lib, x, w):
    forget, new, out = x[:, :67], x[:, 67:134], x[:, 134:]
    return lib.tanh(w[0] / (1 + lib.exp(-forget)) + lib.tanh(new)) / (1 + lib.exp(-out))


def highway(lib, x, w):
    carry = 1 / (1 + lib.exp(-x[:, :83] * w[0]))
    return carry * x[:, 83:] + (1 - carry) * lib.tanh(x[:, 83:] + w[1])


def outliers(lib, x, w):
    far = x[abs(x - x.mean()) > 1.5]
    return (far * far).mean()


def set_step(lib, x, w):
    return ((x @ w[0]).relu().mean(1) @ w[1] - 1).square().sum()


def set_step_by_hand(lib, rows, x, w):
    return rows.total((rows.mean((x @ w[0]).clip(0)) @ w[1] - 1) ** 2)


def dense_step(lib, x, w):
    return ((lib.tanh(x @ w[0]) @ w[1] - 1) ** 2).sum()


STREAMS = {
    "gated pooling": Stream(gated_pooling, gated_pooling_by_hand, (48,), 30, weights=((48, 1),)),
    "norm and mean": Stream(norm_and_mean, norm_and_mean_by_hand, (100,), 60, 0.3, ((100,),)),
    "standard scores": Stream(standard_scores, standard_scores_by_hand, (), 6),
    "set norm": Stream(standard_scores, standard_scores_by_hand, (37,), 20, 1.3),
    "attention": Stream(attention, attention_by_hand, (72,), 25, 0.6, layouts=("padded",)),
    "messages": Stream(messages, messages_by_hand, (), 5, 1.2, ((20000, 33), (33, 33)), table=20000),
    "listwise loss": Stream(listwise, listwise_by_hand, (2,), 40),
    "best three": Stream(best_three, best_three_by_hand, (), 50, layouts=("padded",)),
    "running mean": Stream(running_mean, running_mean_by_hand, (7,), 45, 0.5, layouts=("padded",)),
    "late interaction": Stream(late_interaction, late_interaction_by_hand, (96,), 70, 0.5, ((96, 20),)),
    "dense gate": Stream(gate, None, (201,), 0, weights=((67,),)),
    "highway": Stream(highway, None, (166,), 0, weights=((83,), (83,))),
    "outliers": Stream(outliers, None, (), 0, filters=True),
    "set step": Stream(set_step, set_step_by_hand, (19,), 15, weights=((19, 40), (40, 3)), trains=True),
    "dense step": Stream(dense_step, None, (30,), 0, weights=((30, 50), (50, 2)), trains=True),
}
