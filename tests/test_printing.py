"""Tensors print as PyTorch's do."""

import math

import pytest
import torch
from oracle import ours

import lissom as ls

SHAPES = [(), (0,), (2, 0), (5,), (40,), (3, 4), (2, 3, 2), (1001,), (200, 6), (7, 30, 8), (2, 2, 1, 300)]
DTYPES = ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


def samples():
    for shape in SHAPES:
        x = torch.randn(shape)
        yield from (x * scale for scale in (1, 0, 1e-5, 1e9))
        yield from ((x * 50).round(), (x * 5000).round(), x.abs() + 1, x.double().requires_grad_())
        yield from (x.where(x < 1, value) for value in (math.nan, -math.inf))
        yield from ((x * 20).to(getattr(torch, name)) for name in DTYPES)
        yield torch.randn(shape, dtype=torch.complex64)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"profile": "short"},
        {"precision": 7, "linewidth": 40, "threshold": 10, "edgeitems": 1},
        {"sci_mode": False},
        {"sci_mode": True},
    ],
)
def test_text_is_pytorchs(options):
    try:
        for lib in (torch, ls):
            lib.set_printoptions(**options)
        for x in samples():
            mine = ours(x).requires_grad_(x.requires_grad)
            # The library's name is one letter longer, which can move a line break before the notes.
            found = repr(mine).replace("lissom.", "torch.")
            assert found == repr(x) or ("dtype" in found and found.split() == repr(x).split())
    finally:
        for lib in (torch, ls):
            lib.set_printoptions(profile="default")


def test_views_and_meta_tensors_print(mode):
    for make in (
        lambda lib: lib.arange(4000).view(40, 100),
        lambda lib: lib.arange(4000).view(40, 100).t()[::2] * 2,
        lambda lib: lib.ones(2, 3, device="meta"),
        lambda lib: lib.ones(2, device="meta").long(),
        lambda lib: lib.nn.Parameter(lib.ones(2)),
    ):
        assert repr(make(ls)).replace("lissom.", "torch.") == repr(make(torch))


def test_a_summary_computes_only_what_it_shows():
    x = ls.full((10**6, 10**6), 2.5)
    assert repr(x.t()) == repr(torch.tensor(2.5).expand(10**6, 10**6)) and x.is_lazy


def test_ragged_rows_and_names_print():
    x = ls.nested.nested_tensor([[1, 20], [], [3]])
    assert repr(x) == "nested_tensor([[ 1, 20],\n               [],\n               [ 3]])"
    assert len(repr(ls.nested.arange([2000] * 2000)).splitlines()) == 7
    assert repr(ls.ones(1).rename("N")) == "tensor([1.], names=('N',))"
