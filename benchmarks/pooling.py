"""Attention pooling over ragged rows, forward, against PyTorch's forms of it, each also compiled."""

import argparse
import warnings

import numpy as np
import torch
import torch.nn.functional as TF
from common import interleave, machine, print_table, report

import lissom as ls
import lissom.nn.functional as F

WIDTH = 64
BATCHES = 8  # of different lengths, in each timed call


def ours(x, w):
    weight = (F.layer_norm(x, (WIDTH,)) * w).sum(-1, keepdim=True).softmax(1)
    return (weight * x).sum(1)


def hand_packed(values, rows, lengths, w):
    score = (TF.layer_norm(values, (WIDTH,)) * w).sum(-1)
    power = (score - torch.segment_reduce(score, "max", lengths=lengths, unsafe=True)[rows]).exp()
    weight = power / torch.segment_reduce(power, "sum", lengths=lengths, unsafe=True)[rows]
    return values.new_zeros(len(lengths), WIDTH).index_add_(0, rows, weight[:, None] * values)


def as_bags(values, rows, lengths, w):
    """Hand-packed, with a matrix-vector product and `embedding_bag` for the weighted sum."""
    score = TF.layer_norm(values, (WIDTH,)) @ w
    power = (score - torch.segment_reduce(score, "max", lengths=lengths, unsafe=True)[rows]).exp()
    weight = power / torch.segment_reduce(power, "sum", lengths=lengths, unsafe=True)[rows]
    starts = lengths.cumsum(0) - lengths
    return TF.embedding_bag(torch.arange(len(values)), values, starts, mode="sum", per_sample_weights=weight)


def padded(x, mask, w):
    weight = (TF.layer_norm(x, (WIDTH,)) * w).sum(-1).masked_fill(~mask, -torch.inf).softmax(1)
    return (weight[..., None] * x).sum(1)


def jagged(x, w):
    weight = (TF.layer_norm(x, (WIDTH,)) * w).sum(-1, keepdim=True).softmax(1)
    return (weight * x).sum(1)


def inputs(rng, rows, median, w):
    """One batch in each contender's own form. Making it is not timed."""
    lengths = torch.tensor(np.clip(rng.lognormal(np.log(median), 1.0, rows), 1, 30 * median).astype(np.int64))
    values, offsets = torch.randn(int(lengths.sum()), WIDTH), TF.pad(lengths.cumsum(0), (1, 0))
    nested = torch.nested.nested_tensor_from_jagged(
        values, offsets, min_seqlen=1, max_seqlen=int(lengths.max())
    )
    packed = (values, torch.repeat_interleave(lengths), lengths, w)
    return {
        ours: (
            ls.nested.nested_tensor_from_jagged(ls.tensor(values.numpy()), offsets.numpy()),
            ls.tensor(w.numpy()),
        ),
        hand_packed: packed,
        as_bags: packed,
        padded: (nested.to_padded_tensor(0.0), torch.arange(lengths.max()) < lengths[:, None], w),
        jagged: (nested, w),
    }


def compare(rows, median, compiled):
    rng, w = np.random.default_rng(rows), torch.randn(WIDTH)
    batches = [inputs(rng, rows, median, w) for _ in range(BATCHES)]
    expected = ours(*batches[0][ours]).numpy()
    calls = {"Lissom": lambda: [ours(*batch[ours]).numpy() for batch in batches]}
    for form, faster in compiled.items():
        for name, run in ((form.__name__, form), (f"{form.__name__}, compiled", faster)):
            try:
                np.testing.assert_allclose(run(*batches[0][form]), expected, atol=1e-3)
            except RuntimeError as error:
                print(f"{name} fails: {str(error).splitlines()[0]}")
            else:
                calls[name] = lambda run=run, form=form: [run(*batch[form]) for batch in batches]
    times = {
        name: timing.best / BATCHES
        for name, timing in interleave(calls, rounds=3, calls=2, pause=0.1).items()
    }
    report(f"{rows} rows, median {median}", times)
    lissom, peer = times.pop("Lissom"), min(times, key=times.get)
    return [
        f"{rows} rows, median {median}",
        f"{lissom * 1e6:.0f}",
        peer,
        f"{times[peer] * 1e6:.0f}",
        f"{times[peer] / lissom:.2f}x",
    ]


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    compiled = {form: torch.compile(form, dynamic=True) for form in (hand_packed, as_bags, padded, jagged)}
    with torch.no_grad():
        table = [compare(rows, median, compiled) for rows, median in ((32, 10), (256, 20), (512, 60))]
    print_table(
        "Attention pooling, log-normal lengths", ["batch", "Lissom us", "best peer", "its us", "ratio"], table
    )


if __name__ == "__main__":
    main()
