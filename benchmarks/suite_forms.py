"""The forms in which each library runs a stream. A form gives `prepare(values, lengths)`, which is not timed,
and `run(*prepared)`, which ends with its result computed."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import torch

import lissom as ls

RATE = 1e-7


class Rows:
    def mean(self, x):
        total = self.sum(x)
        return total / self.lengths.clip(1).reshape(-1, *[1] * (total.ndim - 1))

    def softmax(self, x):
        powers = self.lib.exp(x - self.spread(self.max(x)))
        return powers / self.spread(self.sum(powers))

    def total(self, x):
        return (x * (self.lengths > 0)[:, None]).sum()


class TorchPacked(Rows):
    lib = torch

    def __init__(self, lengths, x):
        self.lengths, self.row = lengths, torch.repeat_interleave(lengths, output_size=len(x))

    def sum(self, x):
        return x.new_zeros(len(self.lengths), *x.shape[1:]).index_add(0, self.row, x)

    def max(self, x):
        index = self.row.view(-1, *[1] * (x.ndim - 1)).expand_as(x)
        return x.new_full((len(self.lengths), *x.shape[1:]), -torch.inf).scatter_reduce(0, index, x, "amax")

    def spread(self, x):
        return x.index_select(0, self.row)


class NumpyPacked(Rows):
    lib = np

    def __init__(self, lengths, x):
        self.counts, self.starts, self.lengths = lengths, lengths.cumsum() - lengths, lengths.astype("f")

    def sum(self, x):
        return np.add.reduceat(x, self.starts)

    def max(self, x):
        return np.maximum.reduceat(x, self.starts)

    def spread(self, x):
        return x.repeat(self.counts, 0)


class JaxPacked(Rows):
    """Sizes are rounded up so that few shapes are compiled. Spare elements belong to no row."""

    lib = jnp

    def __init__(self, lengths, x):
        self.lengths = lengths
        self.row = jnp.zeros(len(x), jnp.int32).at[lengths.cumsum()].add(1, mode="drop").cumsum()

    def sum(self, x):
        return jax.ops.segment_sum(x, self.row, len(self.lengths), indices_are_sorted=True)

    def max(self, x):
        return jax.ops.segment_max(x, self.row, len(self.lengths), indices_are_sorted=True)

    def spread(self, x):
        return x[self.row]


class TorchPadded(Rows):
    lib = torch

    def __init__(self, lengths, x):
        self.lengths, self.real = lengths, torch.arange(x.shape[1]) < lengths[:, None]

    def filled(self, x, value):
        return x.where(self.real.view(*self.real.shape, *[1] * (x.ndim - 2)), value)

    def sum(self, x):
        return self.filled(x, 0).sum(1)

    def max(self, x):
        return self.filled(x, -torch.inf).amax(1)

    def spread(self, x):
        return x[:, None]

    def softmax(self, x):
        return self.filled(x, -torch.inf).softmax(1)

    def cumsum(self, x):
        return x.cumsum(1)

    def top(self, x, count):
        return self.filled(x, -torch.inf).topk(count, 1).values.nan_to_num(neginf=0)

    def attend(self, x):
        return torch.nn.functional.scaled_dot_product_attention(x, x, x, self.real[:, None, None])


def rounded_up(array):
    """To one of four sizes in each doubling."""
    step = 1 << max(len(array).bit_length() - 3, 0)
    return np.pad(array, [(0, step - len(array) % step)] + [(0, 0)] * (array.ndim - 1))


def padded(values, lengths):
    real = np.arange(max(lengths.max(), 3)) < lengths[:, None]
    result = np.zeros((*real.shape, *values.shape[1:]), values.dtype)
    result[real] = values
    return result


def offsets(lengths):
    return np.concatenate([[0], lengths.cumsum()])


def stepped(lib, stream, function, weights):
    """`function(*batch, weights)`, followed by a step if the stream trains."""
    weights = [lib.tensor(weight, requires_grad=stream.trains) for weight in weights]
    if not stream.trains:
        return lambda *batch: function(*batch, weights)
    optimizer = lib.optim.SGD(weights, RATE)

    def step(*batch):
        loss = function(*batch, weights)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def lissom(stream, weights, compiled):
    step = stepped(ls, stream, functools.partial(stream.plain, ls), weights)

    def from_values(values, starts):
        return step(ls.nested.nested_tensor_from_jagged(values, starts))

    whole = ls.compile(from_values if stream.mean_length else step, disable=not compiled)

    def prepare(values, lengths):
        return (
            (ls.tensor(values), ls.tensor(offsets(lengths))) if stream.mean_length else (ls.tensor(values),)
        )

    def run(*batch):
        result = whole(*batch)
        ls.sync(result)
        return result

    return prepare, run


def pytorch(stream, weights, layout, compiled):
    def function(x, lengths, w):
        if layout in ("packed", "padded"):
            return stream.by_hand(
                torch, (TorchPacked if layout == "packed" else TorchPadded)(lengths, x), x, w
            )
        if layout == "looped":
            parts = [stream.plain(torch, row[None], w) for row in x.split(lengths.tolist())]
            return sum(parts) if stream.trains else torch.cat([part.flatten() for part in parts])
        return stream.plain(torch, x, w)

    step = stepped(torch, stream, torch.compile(function, dynamic=True) if compiled else function, weights)

    def prepare(values, lengths):
        values = padded(values, lengths) if layout == "padded" else values
        return torch.tensor(values), torch.tensor(offsets(lengths) if layout == "jagged" else lengths)

    def jagged(values, starts):
        result = step(torch.nested.nested_tensor_from_jagged(values, starts), None)
        return result.values() if result.is_nested else result

    return prepare, jagged if layout == "jagged" else step


def numpy(stream, weights):
    def run(x, lengths):
        return (
            stream.by_hand(np, NumpyPacked(lengths, x), x, weights)
            if stream.by_hand
            else stream.plain(np, x, weights)
        )

    return lambda *batch: batch, run


def in_jax(stream, weights):
    state = [jnp.asarray(weight) for weight in weights]

    def function(w, x, lengths):
        return stream.by_hand(jnp, JaxPacked(lengths, x), x, w) if stream.by_hand else stream.plain(jnp, x, w)

    @jax.jit
    def step(w, *batch):
        if not stream.trains:
            return function(w, *batch), []
        loss, gradients = jax.value_and_grad(function)(w, *batch)
        return loss, [weight - RATE * gradient for weight, gradient in zip(w, gradients, strict=True)]

    def run(*batch):
        result, updated = jax.block_until_ready(step(state, *batch))
        state[: len(updated)] = updated
        return result

    return lambda *batch: [jnp.asarray(rounded_up(part)) for part in batch], run


def peers(stream, weights, compiles):
    """Every form that can express the stream, by name, as a function that makes it."""
    layouts = (*stream.layouts, "looped", "jagged") if stream.mean_length else ("dense",)
    forms = {
        f"PyTorch {layout}": functools.partial(pytorch, stream, weights, layout, False) for layout in layouts
    }
    for layout in layouts if compiles else ():
        if layout != "looped" and (layout != "jagged" or compiles == "all"):
            forms[f"PyTorch {layout}, compiled"] = functools.partial(pytorch, stream, weights, layout, True)
    if "packed" in stream.layouts:
        if not stream.trains:
            forms["NumPy"] = functools.partial(numpy, stream, weights)
        if stream.mean_length or not (stream.filters or stream.trains):  # else spare rows would count
            forms["JAX"] = functools.partial(in_jax, stream, weights)
    return forms
