"""Complex tensors through every primitive, and their views."""

import pytest
import torch
from oracle import ours

import lissom as ls

both_widths = pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])


def assert_same(actual, expected):
    assert (actual.dtype.name, tuple(actual.shape)) == (str(expected.dtype)[6:], tuple(expected.shape))
    torch.testing.assert_close(torch.tensor(actual.tolist(), dtype=expected.dtype), expected.resolve_conj())


def sample(dtype, *shape):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


@both_widths
@pytest.mark.parametrize(
    "program",
    [
        lambda lib, z: (z * (2 - 1j) + 1) / z.conj(),
        lambda lib, z: lib.polar(z.abs(), z.angle()),
        lambda lib, z: z @ z.conj().T,
        lambda lib, z: z.real @ lib.view_as_real(z[0]),
        lambda lib, z: z.sum(0) + z.prod(0),
        lambda lib, z: z.cumsum(1),
        lambda lib, z: lib.cat([z.T.reshape(3, 4), z[lib.tensor([2, 0])]]),
        lambda lib, z: z.index_add(0, lib.tensor([1, 1, 0]), z),
        lambda lib, z: z.index_put((lib.tensor([2, 0]), lib.tensor([1, 3])), z[0, :2]),
        lambda lib, z: lib.view_as_complex(lib.view_as_real(z).flip(-1)),
        lambda lib, z: z.bool() & (z == z[0, 0]),
    ],
)
def test_programs(program, dtype):
    z = sample(dtype, 3, 4)
    assert_same(program(ls, ours(z)), program(torch, z))


@pytest.mark.parametrize(
    "name", ["sqrt", "log", "log1p", "asin", "acos", "atan", "asinh", "acosh", "atanh", "tanh", "expm1"]
)
def test_the_sign_of_zero_picks_the_side_of_a_cut(name):
    parts = torch.tensor([0.0, -0.0, 1e-9, 0.5, -0.5, 3.0, -3.0, 400.0], dtype=torch.float64)
    z = torch.view_as_complex(torch.cartesian_prod(parts, parts).contiguous())
    with ls.backend("reference"):
        assert_same(getattr(ls, name)(ours(z)), getattr(torch, name)(z))


@both_widths
def test_writes_reach_every_alias(dtype, mode):
    def program(lib, z):
        mirror = z.conj()
        z.real[0] = 1
        mirror.imag[:, 1] = 2
        mirror[2] = z[1] * 1j
        lib.view_as_real(z)[1, 2, 0] = -5
        z.imag = z.imag * 2
        return mirror

    z = sample(dtype, 3, 4)
    mine = ours(z)
    assert_same(program(ls, mine), program(torch, z))
    assert_same(mine, z)


def test_flags_and_strides():
    z = sample(torch.complex64, 3, 4)
    mine = ours(z)
    for view in (
        lambda z: z.conj(),
        lambda z: z.conj().conj(),
        lambda z: z.conj().imag,
        lambda z: z.T.conj().real,
        lambda z: z.conj().resolve_conj(),
        lambda z: z.conj().imag.resolve_neg(),
    ):
        a, b = view(mine), view(z)
        assert (a.is_conj(), a.is_neg(), a.stride()) == (b.is_conj(), b.is_neg(), b.stride())
        assert a.storage_offset() == b.storage_offset()
        assert_same(a, b.resolve_neg())


@both_widths
def test_ragged_rows(dtype):
    rows = [sample(dtype, n, 2) for n in (3, 0, 1)]
    z = ours([row[None] for row in rows])
    assert_same((z * z).sum(1), torch.stack([(row * row).sum(0) for row in rows]))
    for actual, row in zip((z.conj() * z.imag).unbind(), rows, strict=True):
        assert actual.tolist() == (row.conj() * row.imag).tolist()


def test_complex_numbers_have_no_order():
    z = ls.ones(2, dtype=ls.complex64)
    for attempt in (lambda: z < z, lambda: z.clamp(0, 1), z.floor, z.sign):
        with pytest.raises(RuntimeError, match="complex64"):
            attempt()
