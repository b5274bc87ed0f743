"""Element types: promotion, limits, casts, `out=`, copying and pickling."""

import copy
import itertools
import pickle

import pytest
import torch
from oracle import assert_matches, ours

import lissom as ls
from lissom.shapes.dtypes import BY_NAME


def twin(dtype):
    return getattr(torch, dtype.name)


def test_pairs_of_dtypes_promote_and_cast_as_in_pytorch():
    for a, b in itertools.product(BY_NAME.values(), repeat=2):
        assert twin(ls.promote_types(a, b)) is torch.promote_types(twin(a), twin(b))
        assert ls.can_cast(a, b) == torch.can_cast(twin(a), twin(b))


def test_dimensions_outrank_0d_tensors_which_outrank_numbers():
    tensors = [
        (ls.ones(shape, dtype=dtype), torch.ones(shape, dtype=twin(dtype)))
        for dtype in BY_NAME.values()
        for shape in ((), (2,))
    ]
    operands = tensors + [(number, number) for number in (True, 2, 2.5, 2j)]
    for (a, x), (b, y) in itertools.product(tensors, operands):
        expected = torch.result_type(x, y)
        assert twin(ls.result_type(a, b)) is (
            torch.complex64 if expected in (torch.complex32, torch.bcomplex32) else expected
        )
        assert (a * b).dtype is (b * a).dtype is ls.result_type(a, b)


@pytest.mark.parametrize("dtype", [dtype for dtype in BY_NAME.values() if dtype is not ls.bool], ids=str)
def test_limits(dtype):
    right, wrong = ("iinfo", "finfo") if dtype.is_integer else ("finfo", "iinfo")
    actual, expected = getattr(ls, right)(dtype), getattr(torch, right)(twin(dtype))
    assert vars(actual) == {name: getattr(expected, name) for name in vars(actual)}
    assert repr(actual) == repr(expected)
    with pytest.raises(TypeError):
        getattr(ls, wrong)(dtype)


def test_the_default_dtype_decides_for_python_floats():
    whole = ls.arange(3)
    assert (whole / 2).dtype is ls.float32
    ls.set_default_dtype(ls.float64)
    try:
        assert (whole / 2).dtype is whole.sin().dtype is ls.float64
        assert (whole * 1j).dtype is ls.complex128
    finally:
        ls.set_default_dtype(ls.float32)


@pytest.mark.parametrize(
    "convert",
    [
        lambda lib, x: x.to(lib.float32),
        lambda lib, x: x.to(lib.float32, False, True),
        lambda lib, x: x.to(float),
        lambda lib, x: x.to("cpu", lib.int32),
        lambda lib, x: x.to("cpu", None, True, True),
        lambda lib, x: x.to(lib.ones(1, dtype=lib.float16)),
        lambda lib, x: x.to(memory_format=lib.channels_last),
        lambda lib, x: x.to(lib.int64, memory_format=lib.contiguous_format),
        lambda lib, x: x.type_as(lib.ones(1, dtype=lib.int8)),
        lambda lib, x: x.double(memory_format=lib.channels_last),
        lambda lib, x: x.contiguous(memory_format=lib.channels_last),
        lambda lib, x: x.contiguous(),
        lambda lib, x: x.clone(),
        lambda lib, x: x[:, ::2].clone(),
        lambda lib, x: copy.deepcopy(x),
        lambda lib, x: pickle.loads(pickle.dumps(x)),
    ],
)
def test_conversions_keep_or_set_the_layout(convert):
    theirs = torch.arange(120.0).view(2, 3, 4, 5)
    mine, theirs = ours(theirs).transpose(1, 2), theirs.transpose(1, 2)
    actual, expected = convert(ls, mine), convert(torch, theirs)
    assert_matches(actual, expected)
    assert (actual.stride(), actual is mine) == (expected.stride(), expected is theirs)


def test_pickles_and_copies_keep_class_attributes_and_rows():
    weight = ls.nn.Parameter(ls.ones(2, dtype=ls.bfloat16), requires_grad=False)
    weight.note = "frozen"
    rows = ls.nested.nested_tensor([[1, 2], [], [3]])
    for duplicate in (copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        other = duplicate(weight)
        assert (type(other), other.dtype, other.note) == (ls.nn.Parameter, ls.bfloat16, "frozen")
        assert other.tolist() == [1, 1] and not other.requires_grad
        assert other.is_alias_of(weight) == (duplicate is copy.copy)
        assert duplicate(rows).tolist() == [[1, 2], [], [3]]
        assert duplicate(ls.ones(0, 2, device="meta")).shape == (0, 2)


def test_numbers_that_do_not_fit_are_refused():
    x = ls.zeros(2, dtype=ls.int8)
    for attempt in (
        lambda: x.fill_(200),
        lambda: x.fill_(float("nan")),
        lambda: x.masked_fill(x == 0, 200),
        lambda: x.clamp(max=1000),
        lambda: x.half().fill_(1e9),
        lambda: x.float().fill_(1j),
    ):
        with pytest.raises(RuntimeError, match="without overflow"):
            attempt()
    assert x.byte().fill_(-1).tolist() == [255, 255]


def test_python_protocols():
    x = ls.tensor([1, 2, 3])
    assert 2 in x and 4 not in x and reversed(x).tolist() == [3, 2, 1]
    assert (complex(x[0] * 1j), float(x[1]), [0, 1, 2, 3][x[2]]) == (1j, 2.0, 3)
    with pytest.raises(ValueError, match="one element"):
        int(x)


def test_out_is_resized_and_cast():
    x, out = ls.tensor([1, 2]), ls.empty(0)
    assert ls.add(x, 1, out=out) is out and (out.tolist(), out.dtype) == ([2.0, 3.0], ls.float32)
    with pytest.warns(UserWarning, match="resized"):
        assert ls.mul(x[:, None], x, out=out).tolist() == [[1, 2], [2, 4]]
    assert ls.neg(x, out=out[:, 1]).tolist() == [-1, -2] and out.tolist() == [[1, -1], [2, -2]]
    with pytest.raises(RuntimeError, match="can't be cast"):
        ls.sin(x, out=x)
    with pytest.raises(TypeError, match="out must be"):
        ls.sin(x, out=[])
