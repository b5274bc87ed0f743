"""What a tensor says about itself: storage, memory formats, the meta device and dimension names."""

import ctypes
import itertools

import numpy as np
import pytest
import torch

import lissom as ls


def test_metadata_runs_nothing():
    before = ls.counters().launches
    x, twin = ((lib.ones(4, 6, dtype=lib.int16) + 1)[1:, ::2] for lib in (ls, torch))
    kinds = [f"is_{kind}" for kind in ("cpu", "cuda", "meta", "sparse", "quantized", "nested")]
    for name in ("ndim", "nbytes", "itemsize", "name", *kinds):
        assert getattr(x, name) == getattr(twin, name)
    questions = ("is_floating_point", "is_complex", "is_signed", "_is_view", "get_device")
    for name in (
        "dim",
        "size",
        "stride",
        "storage_offset",
        "numel",
        "element_size",
        "get_device",
        *questions,
    ):
        assert getattr(x, name)() == getattr(twin, name)()
    assert (x.type(), x.type("torch.FloatTensor").dtype) == ("lissom.ShortTensor", ls.float32)
    assert ls.zeros(3, **x.options()).dtype is ls.int16 and x.layout is ls.strided and x.has_storage()
    assert x.untyped_storage().nbytes() == 48
    assert x.is_lazy and ls.counters().launches == before


def test_identity_and_aliasing():
    x = ls.zeros(4)
    assert x.is_same(x) and not x.is_same(x.detach())
    assert x[:2].is_alias_of(x[2:]) and x.data.is_alias_of(x) and not x.is_alias_of(x.clone())
    assert not ls.zeros(4).is_alias_of(ls.zeros(4))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.resize_(2, 2),
        lambda x: x.resize_(3, 4).view(-1)[5:].fill_(7),
        lambda x: x[2:].resize_(2, 3)[:, 1:].fill_(9),
        lambda x: x[:0].set_(x.untyped_storage(), 1, (2, 2), (1, 3)).add_(10),
        lambda x: x[:0].set_(x[3:]).neg_(),
        lambda x: x.set_(),
        lambda x: x.unsqueeze_(0).t_(),
        lambda x: x.as_strided_((2, 2), (3, 1)).zero_(),
    ],
)
def test_changes_of_metadata_keep_aliases_attached(mode, change):
    results = []
    for lib in (torch, ls):
        x = lib.arange(6)
        tail = x[1:].view(5, 1)
        changed = change(x)
        results.append([(t.tolist(), t.stride(), t.storage_offset()) for t in (x, tail, changed)])
    assert results[0] == results[1]


def test_a_storage_grows_under_its_only_tensor():
    source = ls.tensor([1, 2])
    longer = ls.tensor([0]).set_(source, 0, (2, 2)).add_(1)
    assert (source.tolist(), longer.tolist()) == ([2, 3], [[2, 3], [1, 1]])


def test_what_cannot_be_resized():
    fixed, shared = ls.zeros(2).detach(allow_metadata_change=False), ls.zeros(2)
    array = shared.numpy()
    for x in (fixed, shared, ls.zeros(2, requires_grad=True), ls.from_numpy(np.zeros(2))):
        with pytest.raises(RuntimeError, match="resiz"):
            x.resize_(5)
    with pytest.raises(RuntimeError, match="set_"):
        fixed.set_(ls.zeros(3))
    assert fixed.fill_(1).tolist() == [1, 1] and array.tolist() == [0, 0]


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 1, 4, 5), (1, 3, 1, 1), (2, 3, 0, 2), (2, 3, 1, 2, 2)])
def test_memory_formats_agree_with_pytorch(shape):
    name = "channels_last" if len(shape) == 4 else "channels_last_3d"
    for order, step in itertools.product(itertools.permutations(range(len(shape))), (1, 2)):
        found = []
        for lib in (torch, ls):
            format = getattr(lib, name)
            x = lib.zeros(shape).permute(order)[..., ::step]
            made = (x.contiguous(memory_format=format), x.clone(), x * x, lib.cat([x, x], 1), x.double())
            found.append((x.is_contiguous(memory_format=format), [t.stride() for t in made]))
        assert found[0] == found[1], (order, step)


def test_questions_about_strides():
    x = ls.zeros(2, 3, 4, 6).contiguous(memory_format=ls.channels_last)
    gapped = x[..., ::2]
    assert x.is_non_overlapping_and_dense() and not gapped.is_non_overlapping_and_dense()
    assert gapped.is_strides_like(ls.channels_last) and not gapped.is_strides_like(ls.contiguous_format)
    assert ls.zeros(4, 6)[:, ::2].is_strides_like(ls.contiguous_format)
    assert gapped.suggest_memory_format() is x.suggest_memory_format(exact_match=True) is ls.channels_last
    assert gapped.suggest_memory_format(exact_match=True) is ls.contiguous_format


def test_the_meta_device_infers_shapes_and_holds_no_data(mode):
    assert ls.ones(2).to("meta").is_meta
    before = ls.counters()
    x = ls.ones(10**6, 10**6, device="meta")
    for _ in range(5000):
        x = x + 1
    x[0] = ls.tensor([1.0], device="meta")
    y = ls.cat([x @ x.t()] * 20).sum(1)
    ls.sync(y)
    assert y.shape == (2 * 10**7,) and y.is_meta
    assert (ls.counters().launches, ls.counters().peak_bytes) == (before.launches, before.peak_bytes)
    with pytest.raises(NotImplementedError, match="no data"):
        y.cpu()


def test_names_pass_through_ops():
    x = ls.zeros(2, 3, 4, names=("N", None, "W")).add_(1)
    assert x.has_names() and not x.rename(None).has_names() and x.size("W") == 4
    assert (x * ls.ones(3, 1).refine_names("C", None)).exp().names == ("N", "C", "W")
    assert x.sum("N").names == (None, "W") and x.sum("W").tolist() == [[4] * 3] * 2
    assert x.mean(["N", "W"], keepdim=True).names == x.softmax("W").names == x.double().names == x.names
    assert x.max(dim="W").indices.names == x.var("W").names == x.select("W", 0).names == ("N", None)
    assert x.transpose("N", "W").names == x.permute("W", 1, "N").names == ("W", None, "N")
    assert x[0].t().names == ("W", None) and x.unsqueeze(0).names == (None, *x.names)
    assert ls.cat([x, x], "W").shape == (2, 3, 8)
    assert x.rename(N="B").names == ("B", None, "W") and x.refine_names(..., "C", "W").names[1] == "C"
    assert not x.view(-1).has_names() and not x.sum().has_names()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + x.t(),
        lambda x: x + ls.zeros(2).rename("N"),
        lambda x: x.sum("H"),
        lambda x: x.refine_names("C", "N"),
        lambda x: x.rename("N", "N"),
        lambda x: x.rename("N"),
        lambda x: x.rename("N", "not a name"),
        lambda x: x.copy_(x.rename("A", "B") + 1),
    ],
)
def test_names_that_clash_are_errors(mistake):
    with pytest.raises(RuntimeError):
        mistake(ls.zeros(2, 2).rename("N", "C"))


def test_an_accessor_reaches_the_elements(mode):
    x = (ls.arange(12, dtype=ls.int32) + 1).view(3, 4).t()[1:]
    earlier = x + 0
    data, sizes, strides, _ = x.accessor(ls.int32, 2, index_bits=32)
    element = ctypes.c_int32.from_address(data + 4 * (2 * strides[0] + strides[1]))
    assert (sizes, element.value) == ((3, 3), 8)
    element.value = -1
    x.mul_(2)
    assert (element.value, x[2, 1].item(), earlier[2, 1].item()) == (-2, -2, 8)


def test_an_accessor_checks_what_it_is_told():
    for dtype, ndim in ((ls.float64, 1), (ls.float32, 2)):
        with pytest.raises(RuntimeError, match="expected"):
            ls.zeros(3).accessor(dtype, ndim)
    with pytest.raises(RuntimeError, match="too large"):
        ls.zeros(1 << 31).accessor(ls.float32, 1, index_bits=32)
