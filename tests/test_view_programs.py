"""Random programs of views, writes and reads, run beside PyTorch. `LISSOM_PROGRAMS` sets how many."""

import os
import random

import numpy as np
import pytest
import torch

import lissom as ls


def new_view(rng, x):
    """A step `(library, tensor) -> tensor` that usually gives a view. PyTorch may refuse it."""
    dim, other = rng.randrange(x.ndim or 1), rng.randrange(x.ndim or 1)
    size = x.shape[dim] if x.ndim else 1
    window = slice(rng.randint(0, size // 2), rng.choice([None, None, -1, 1]), rng.choice([1, 1, 2]))
    small, step, index = rng.randint(0, 2), rng.randint(1, 3), rng.randint(-size, max(size - 1, 0))
    order = rng.sample(range(x.ndim), x.ndim)
    dtype = rng.choice(["uint8", "int16", "int32", "int64"])
    format = rng.choice(["contiguous_format", "channels_last", "preserve_format"])
    return rng.choice(
        [
            lambda _, t: t.unsqueeze(dim),
            lambda _, t: t.squeeze(),
            lambda _, t: t.reshape(-1),
            lambda _, t: t.view(2, -1),
            lambda _, t: t.reshape(2, 1, -1, 2),
            lambda _, t: t.transpose(dim, other),
            lambda _, t: t.permute(order),
            lambda _, t: t.movedim(dim, other),
            lambda _, t: t[(slice(None),) * dim + (window,)],
            lambda _, t: t[..., None, window],
            lambda _, t: t.select(dim, index),
            lambda _, t: t.unflatten(dim, (2, -1) if size % 2 == 0 else (1, -1)),
            lambda _, t: t.flatten(min(dim, other), max(dim, other)),
            lambda _, t: t.expand(step, *(2 if n == 1 else -1 for n in t.shape)),
            lambda _, t: t.diagonal(small - 1, dim, other),
            lambda _, t: t.unfold(dim, small + 1, step),
            lambda _, t: t.as_strided((2, small + 1), (step, small), step),
            lambda _, t: t.tensor_split(3, dim)[small],
            lambda lib, t: t.view(getattr(lib, dtype)),
            lambda _, t: t.detach(),
            lambda _, t: t.contiguous(),
            lambda lib, t: t.clone(memory_format=getattr(lib, format)),
            lambda _, t: t.flip(dim),
            lambda _, t: t * 2,
            lambda _, t: t + t.narrow(dim, 0, 1),
            lambda lib, t: lib.cat([t] * (2 + 2 * small), dim) if t.numel() < 200 else t,
        ]
    )


def new_write(rng, x):
    number = rng.randint(1, 5)
    places = torch.arange(x.untyped_storage().nbytes()).as_strided(x.shape, x.stride()) if x.numel() else x
    if len(places.unique()) < x.numel():  # PyTorch promises no order among writes to one place
        return lambda _, t: t.fill_(number)
    return rng.choice(
        [
            lambda _, t: t.add_(number),
            lambda _, t: t.fill_(number),
            lambda _, t: t.copy_(t.sum() % 7 - t),
            lambda _, t: t.mul_(t),
        ]
    )


def layout_of(x):
    return tuple(x.shape), x.stride(), x.storage_offset(), x.is_contiguous(), x.untyped_storage().nbytes()


@pytest.mark.parametrize("seed", range(int(os.environ.get("LISSOM_PROGRAMS", 10))))
def test_programs_of_views_and_writes(mode, seed):
    rng = random.Random(f"{mode} {seed}")
    start = np.arange(48, dtype=np.int32).reshape(2, 4, 6)
    pairs, exported = [(torch.tensor(start), ls.tensor(start))], []
    for _ in range(30):
        (theirs, mine), kind = rng.choice(pairs[-6:] + pairs), rng.random()
        if kind < 0.65:
            step = new_view(rng, theirs)
            try:
                expected = step(torch, theirs)
            except RuntimeError, IndexError:
                with pytest.raises((RuntimeError, IndexError)):
                    step(ls, mine)
                continue
            pairs.append((expected, step(ls, mine)))
            assert layout_of(pairs[-1][1]) == layout_of(expected), (layout_of(theirs), step.__code__)
        elif kind < 0.88:
            step = new_write(rng, theirs)
            step(torch, theirs), step(ls, mine)
        elif kind < 0.98:
            assert mine.tolist() == theirs.tolist()
        else:
            exported.append((theirs.numpy(), mine.numpy()))
    for theirs, mine in exported + pairs:
        assert mine.tolist() == theirs.tolist()
    for theirs, mine in pairs:
        assert mine._version == theirs._version
        for other, twin in pairs:
            assert mine.is_alias_of(twin) == torch._C._is_alias_of(theirs, other)
            assert (mine._base is twin) == (theirs._base is other)
