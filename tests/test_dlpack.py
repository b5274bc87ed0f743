"""DLPack both ways, against NumPy, PyTorch and JAX."""

import ctypes
import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from oracle import assert_matches

import lissom as ls
from lissom.backends.reference.backend import ReferenceBackend
from lissom.runtime.devices import BACKENDS
from lissom.utils.dlpack import to_dlpack

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[1:, ::2],
    "expanded": lambda x: x[:1].expand(3, 4),
    "scalar": lambda x: x[1, 2],
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("dtype", [*DTYPES, "complex64", "complex128"])
def test_every_dtype_goes_to_pytorch_and_back(dtype):
    theirs = torch.arange(6).view(2, 3).to(getattr(torch, dtype))
    mine = ls.from_dlpack(theirs)
    assert (mine.dtype.name, mine.tolist()) == (dtype, theirs.tolist())
    back = torch.from_dlpack(mine)
    assert (back.dtype, back.data_ptr()) == (theirs.dtype, theirs.data_ptr())


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_keep_their_strides_and_see_writes_from_both_sides(view):
    theirs, mine = torch.arange(12.0).view(3, 4), ls.arange(12.0).view(3, 4)
    imported, exported = ls.from_dlpack(view(theirs)), torch.from_dlpack(view(mine))
    if imported.numel():
        assert imported.stride() == exported.stride() == view(theirs).stride()
    earlier = imported * 1
    theirs += 1
    mine += 1
    assert_matches(earlier, view(theirs - 1))
    assert_matches(imported, view(theirs))
    assert exported.tolist() == view(theirs).tolist()


def test_writes_reach_the_other_library():
    theirs, mine = torch.zeros(3), ls.zeros(3)
    ls.from_dlpack(torch.to_dlpack(theirs))[1] = 5
    np.from_dlpack(mine)[2] = 7
    torch.from_dlpack(to_dlpack(mine))[0] = 1
    assert (theirs.tolist(), (mine + 0).tolist()) == ([0, 5, 0], [1, 0, 7])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_are_borrowed_and_never_written(dtype):
    theirs = jnp.arange(1 << 12).astype(dtype)
    before = ls.counters().live_bytes
    mine = ls.from_dlpack(theirs)
    doubled = mine * 2
    assert ls.counters().live_bytes <= before
    mine[:2] = 9
    assert (mine[:3].tolist(), doubled[:3].tolist(), theirs[:3].tolist()) == ([9, 9, 2], [0, 2, 4], [0, 1, 2])
    back = jax.dlpack.from_dlpack(doubled)
    assert (back.dtype, back[2], back.unsafe_buffer_pointer()) == (theirs.dtype, 4, doubled.data_ptr())


def test_read_only_memory():
    array = np.frombuffer(np.arange(4.0).tobytes())
    mine = ls.from_dlpack(array.__dlpack__(max_version=(1, 0)))
    lent = np.from_dlpack(mine, copy=False)
    assert np.shares_memory(lent, array) and not lent.flags.writeable
    torch.from_dlpack(mine).add_(1)
    assert (mine.tolist(), array.tolist()) == ([1, 2, 3, 4], [0, 1, 2, 3])


def test_copies_on_request_or_of_need():
    array = np.arange(4.0)
    copied, backwards = ls.from_dlpack(array, copy=True), ls.from_dlpack(array[::-1].__dlpack__())
    array[0] = 9
    np.from_dlpack(copied, copy=True)[1] = 9
    assert (copied.tolist(), backwards.tolist()) == ([0, 1, 2, 3], [3, 2, 1, 0])
    assert torch.from_dlpack(ls.tensor([1j]).conj()).tolist() == [-1j]
    assert np.from_dlpack(ls.arange(4)[ls.arange(4) > 1]).tolist() == [2, 3]
    with pytest.raises(BufferError, match="strides are negative"):
        ls.from_dlpack(array[::-1], copy=False)


def test_memory_lives_as_long_as_either_side_and_no_longer():
    array = np.arange(3.0)
    alive = weakref.ref(array)
    mine = ls.from_dlpack(array.__dlpack__())
    del array
    assert mine.tolist() == [0, 1, 2] and alive() is not None
    del mine
    gc.collect()
    assert alive() is None
    mine = ls.ones(1 << 15)
    theirs, unused = torch.from_dlpack(mine), mine.__dlpack__()
    del unused
    assert mine._cell.is_shared()
    del theirs
    assert not mine._cell.is_shared()
    theirs = torch.from_dlpack(ls.ones(1 << 15))
    ls.sync(ls.zeros(1 << 15))
    assert theirs.sum() == 1 << 15


def test_refusals():
    capsule = np.ones(1).__dlpack__()
    ls.from_dlpack(capsule)
    for error, cause, attempt in [
        (RuntimeError, "only once", lambda: ls.from_dlpack(capsule)),
        (TypeError, "not list", lambda: ls.from_dlpack([1])),
        (BufferError, "uint32", lambda: ls.from_dlpack(torch.zeros(1, dtype=torch.uint32))),
        (BufferError, "resolve_neg", lambda: ls.from_dlpack(torch.tensor([1j]).conj().imag)),
        (BufferError, "detach", lambda: np.from_dlpack(ls.ones(1, requires_grad=True))),
        (BufferError, "values", lambda: np.from_dlpack(ls.nested.nested_tensor([[1], []]))),
        (BufferError, "dense", lambda: np.from_dlpack(ls.eye(2).to_sparse())),
        (BufferError, "meta", lambda: np.from_dlpack(ls.ones(1, device="meta"))),
    ]:
        with pytest.raises(error, match=cause):
            attempt()


class StandIn(ReferenceBackend):
    """A "GPU" in main memory, known only by its addresses. It checks the protocol, and nothing of CUDA."""

    def __init__(self):
        self.loans, self.waiting = [], []

    def download(self, buffer):
        return np.ctypeslib.as_array((ctypes.c_uint8 * buffer.nbytes).from_address(buffer.ptr))

    def precede(self, stream):
        self.waiting.append(stream)


def test_the_protocol_for_device_memory(monkeypatch):
    monkeypatch.setitem(BACKENDS, ls.device("cuda", 7), gpu := StandIn())
    x, streams = ls.tensor([[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]], device="cuda:7"), []

    class Foreign:
        __dlpack_device__ = x.__dlpack_device__

        def __dlpack__(self, stream, **options):
            streams.append(stream)
            return x.T.__dlpack__(stream=stream, **options)

    y = ls.from_dlpack(Foreign())
    assert (x.__dlpack_device__(), streams, gpu.waiting) == ((2, 7), [1], [])
    assert (y.device, y.data_ptr(), y.tolist()) == (x.device, x.data_ptr(), x.T.tolist())
    unaligned = ls.from_dlpack(x[0, 1:].__dlpack__(stream=12345))
    assert unaligned.tolist() == [2, 3, 4] and gpu.waiting == [12345]
    assert len(gpu.loans) == 1  # what was copied, kept until the copy is done
    assert np.from_dlpack(x, device="cpu").tolist() == x.tolist()
