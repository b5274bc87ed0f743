"""Comparisons with PyTorch. A ragged tensor's oracle is a list of dense rows, each with a batch of one."""

import contextlib

import numpy as np
import torch

import lissom as ls


def ours(value, device=None):
    """The Lissom twin of a PyTorch tensor, or of a list of rows."""
    if isinstance(value, list):
        return ls.nested.nested_tensor([row[0].numpy() for row in value], device=device)
    if value.dtype is torch.bfloat16:
        return ours(value.float(), device).bfloat16()
    return ls.tensor(value.detach().numpy(), device=device)


def assert_matches(actual, expected, tolerance=2e-5):
    """Same shape, dtype and values, up to `tolerance` of the largest finite one."""
    if isinstance(expected, list):
        assert actual.is_nested and len(actual) == len(expected)
        for row, wanted in zip(actual.unbind(), expected, strict=True):
            assert_matches(row, wanted[0], tolerance)
        return
    assert (tuple(actual.shape), actual.dtype.name) == (tuple(expected.shape), str(expected.dtype)[6:])
    if not expected.is_floating_point():
        assert actual.tolist() == expected.tolist()
        return
    wanted = expected.detach().double().numpy()
    scale = max(np.abs(wanted[np.isfinite(wanted)]).max(initial=0), 1)
    np.testing.assert_allclose(np.reshape(actual.tolist(), wanted.shape), wanted, 0, tolerance * scale)


@contextlib.contextmanager
def no_compilation():
    before = ls.counters()
    yield
    after = ls.counters()
    assert (after.compiles, after.programs) == (before.compiles, before.programs)
