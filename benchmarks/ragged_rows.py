"""Per-row softmax, sum, maximum, cumulative sum, sort and top-k in each library's own form.

A `Form` lays a batch out as its library likes it, which is not timed. `packed` turns a result back into an
array that can be compared: (elements, ...) or (rows, ...).
"""

import functools

import awkward as ak
import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as TF

import lissom as ls

K = 5
OPS = ("softmax", "sum", "maximum", "cumsum", "sort", "topk")


class Form:
    compiles = False  # whether torch.compile takes it

    def __init__(self, values, lengths):
        self.values, self.lengths = values, lengths
        self.offsets = np.concatenate([[0], lengths.cumsum()])
        self.rows = np.arange(len(lengths)).repeat(lengths)
        self.leading = np.flatnonzero(np.arange(len(values)) - self.offsets[self.rows] < K)
        self.args = self.arguments()

    def call(self, op, wrap):
        return functools.partial(wrap(getattr(self, op)), *self.args)

    def packed(self, op, result):
        return np.asarray(result)


class Lissom(Form):
    def arguments(self):
        return [ls.nested.nested_tensor_from_jagged(ls.tensor(self.values), self.offsets)]

    def call(self, op, wrap):
        work = super().call(op, wrap)
        return lambda: computed(work())

    def packed(self, op, result):
        return (result.values() if result.is_nested else result).numpy()

    softmax = staticmethod(lambda x: x.softmax(1))
    sum = staticmethod(lambda x: x.sum(1))
    maximum = staticmethod(lambda x: x.amax(1))
    cumsum = staticmethod(lambda x: x.cumsum(1))
    sort = staticmethod(lambda x: x.sort(1).values)
    topk = staticmethod(lambda x: x.topk(K, 1).values)


def computed(x):
    ls.sync(x)
    return x


def _segments(x, how, lengths):
    return torch.segment_reduce(x, how, lengths=lengths, unsafe=True)


def _sorted_in_rows(x, rows):
    """One sort of 64-bit keys: the row, then the bits of the value, arranged to order as it does."""
    bits = x.movedim(0, -1).contiguous().view(torch.int32)
    keys = ((rows << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))).sort().values.int()
    return (keys ^ (keys >> 31 & 0x7FFFFFFF)).view(torch.float32).movedim(-1, 0)


class SegmentReduce(Form):
    compiles = True

    def arguments(self):
        return [
            torch.tensor(part) for part in (self.values, self.lengths, self.rows, self.offsets, self.leading)
        ]

    @staticmethod
    def softmax(x, lengths, rows, *_):
        powers = (x - _segments(x, "max", lengths).index_select(0, rows)).exp()
        return powers / _segments(powers, "sum", lengths).index_select(0, rows)

    @staticmethod
    def cumsum(x, lengths, rows, offsets, _):
        totals = torch.cat([x.new_zeros(1, *x.shape[1:]), x.cumsum(0)])
        return totals[1:] - totals.index_select(0, offsets).index_select(0, rows)

    sum = staticmethod(lambda x, lengths, *_: _segments(x, "sum", lengths))
    maximum = staticmethod(lambda x, lengths, *_: _segments(x, "max", lengths))
    sort = staticmethod(lambda x, lengths, rows, *_: _sorted_in_rows(x, rows))
    topk = staticmethod(lambda x, lengths, rows, offsets, leading: -_sorted_in_rows(-x, rows)[leading])


class IndexAdd(Form):
    compiles = True

    def arguments(self):
        x, rows = torch.tensor(self.values), torch.tensor(self.rows)
        return [x, rows, x.new_zeros(len(self.lengths), *x.shape[1:])]

    @staticmethod
    def maximum(x, rows, zeros):
        index = rows.view(-1, *[1] * (x.ndim - 1)).expand_as(x)
        return zeros.scatter_reduce(0, index, x, "amax", include_self=False)

    @staticmethod
    def softmax(x, rows, zeros):
        powers = (x - IndexAdd.maximum(x, rows, zeros).index_select(0, rows)).exp()
        return powers / zeros.index_add(0, rows, powers).index_select(0, rows)

    sum = staticmethod(lambda x, rows, zeros: zeros.index_add(0, rows, x))


class EmbeddingBag(Form):
    compiles = True

    def arguments(self):
        x = torch.tensor(self.values)
        return [
            torch.arange(len(x)),
            x.view(len(x), -1),
            torch.tensor(self.offsets[:-1]),
            torch.tensor(self.rows),
        ]

    @staticmethod
    def softmax(every, x, starts, rows):
        powers = (x - TF.embedding_bag(every, x, starts, mode="max").index_select(0, rows)).exp()
        return powers / TF.embedding_bag(every, powers, starts, mode="sum").index_select(0, rows)

    sum = staticmethod(lambda every, x, starts, _: TF.embedding_bag(every, x, starts, mode="sum"))
    maximum = staticmethod(lambda every, x, starts, _: TF.embedding_bag(every, x, starts, mode="max"))


class Padded(Form):
    """Each op gets the padding that it needs ready made, so it pays for no mask."""

    compiles = True

    def arguments(self):
        self.mask = np.arange(max(self.lengths.max(), K)) < self.lengths[:, None]

    def call(self, op, wrap):
        padding = {"sum": 0, "cumsum": 0, "sort": np.inf}.get(op, -np.inf)
        x = np.full((*self.mask.shape, *self.values.shape[1:]), padding, np.float32)
        x[self.mask] = self.values
        return functools.partial(wrap(getattr(self, op)), torch.tensor(x))

    def packed(self, op, result):
        return result.numpy() if op in ("sum", "maximum") else result.numpy()[self.mask[:, : result.shape[1]]]

    softmax, sum, maximum, cumsum, sort, topk = (Lissom.__dict__[op] for op in OPS)


class Looped(Form):
    compiles = True

    def arguments(self):
        return torch.tensor(self.values).split(self.lengths.tolist())

    def call(self, op, wrap):
        work = wrap(getattr(self, op))
        return lambda: [work(row) for row in self.args]

    def packed(self, op, result):
        return torch.cat(result).numpy()

    softmax = staticmethod(lambda x: x.softmax(0))
    sum = staticmethod(lambda x: x.sum(0, keepdim=True))
    maximum = staticmethod(lambda x: x.amax(0, keepdim=True))
    cumsum = staticmethod(lambda x: x.cumsum(0))
    sort = staticmethod(lambda x: x.sort(0).values)
    topk = staticmethod(lambda x: x.topk(min(K, len(x)), 0).values)


def jagged(values, lengths):
    offsets, bounds = (
        TF.pad(torch.tensor(lengths).cumsum(0), (1, 0)),
        (int(lengths.min()), int(lengths.max())),
    )
    return torch.nested.nested_tensor_from_jagged(values, offsets, min_seqlen=bounds[0], max_seqlen=bounds[1])


class Jagged(Form):
    """It has no cumulative sum, sort or top-k."""

    compiles = True

    def arguments(self):
        return [jagged(torch.tensor(self.values).view(len(self.values), -1), self.lengths)]

    def packed(self, op, result):
        return (result.values() if result.is_nested else result).numpy()

    softmax, sum, maximum = (Lissom.__dict__[op] for op in OPS[:3])


class Jax(Form):
    def arguments(self):
        return [jnp.asarray(self.values), jnp.asarray(self.rows)]

    def call(self, op, wrap):
        work = jax.jit(getattr(self, op))
        return lambda: work(*self.args).block_until_ready()

    def sum(self, x, rows):
        return jax.ops.segment_sum(x, rows, len(self.lengths), indices_are_sorted=True)

    def maximum(self, x, rows):
        return jax.ops.segment_max(x, rows, len(self.lengths), indices_are_sorted=True)

    def softmax(self, x, rows):
        powers = jnp.exp(x - self.maximum(x, rows)[rows])
        return powers / self.sum(powers, rows)[rows]

    def cumsum(self, x, rows):
        totals = jnp.cumsum(x, 0)
        return totals - (totals - x)[self.offsets[:-1]][rows]

    def sort(self, x, rows):
        return jax.lax.sort((jnp.broadcast_to(rows, x.T.shape), x.T), num_keys=2)[1].T

    def topk(self, x, rows):
        return -self.sort(-x, rows)[self.leading]


class Awkward(Form):
    """Features come first, as it is far quicker along its last axis. It has no cumulative sum."""

    def arguments(self):
        self.width = self.values[0].size
        return [ak.unflatten(self.values.T.ravel(), np.tile(self.lengths, self.width))]

    def packed(self, op, result):
        return ak.to_numpy(ak.ravel(result)).reshape(self.width, -1).T

    softmax = staticmethod(lambda x: ak.softmax(x, axis=-1))
    sum = staticmethod(lambda x: ak.sum(x, axis=-1))
    maximum = staticmethod(lambda x: ak.max(x, axis=-1, mask_identity=False))
    sort = staticmethod(lambda x: ak.sort(x, axis=-1, stable=False))
    topk = staticmethod(lambda x: ak.sort(x, axis=-1, ascending=False, stable=False)[:, :K])


PEERS = {
    "segment_reduce": SegmentReduce,
    "index_add": IndexAdd,
    "embedding_bag": EmbeddingBag,
    "padded": Padded,
    "looped": Looped,
    "jagged": Jagged,
    "JAX": Jax,
    "Awkward": Awkward,
}
