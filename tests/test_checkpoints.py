"""`ls.save` and `ls.load`, and copies by `pickle` and `deepcopy`."""

import collections
import copy
import io
import json
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import safetensors.torch
import torch
from oracle import assert_matches

import lissom as ls
from lissom.serialization import FORMAT_VERSION, FormatError

KEPT = Path(__file__).parent / "checkpoints"


def everything():
    """What checkpoints/version-1.safetensors holds. That file is never written again, so neither is this."""
    grid = ls.arange(12.0).view(3, 4).clone()
    weight = ls.nn.Parameter(ls.arange(4.0).view(2, 2))
    rows = ls.nested.nested_tensor([ls.ones(2, 3), ls.ones(0, 3), ls.arange(3.0)[None]])
    dtypes = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
    return {
        "dtypes": [ls.arange(3).to(getattr(ls, name)) for name in dtypes.split()],
        "shapes": (ls.tensor(2.5), ls.ones(0, 2), ls.ones(2, device="meta"), (grid + 1).T, (grid + 2)[::2]),
        "tied": collections.OrderedDict(weight=weight, again=weight, alias=weight.detach()),
        "views": {"grid": grid, "column": grid[:, 1], "bits": grid.view(ls.int32)[1:]},
        "ragged": {"rows": rows, "values": rows.values(), "across": (rows + 1).transpose(1, 2)},
        "images": ls.nested.nested_tensor([ls.arange(6).view(2, 3), ls.arange(4).view(4, 1)]),
        "nested": ls.nested.from_arrow(pa.array([[[1], [], [2, 3]], [], [[4]]])),
        "sparse": [
            ls.sparse_coo_tensor([[1, 0, 1], [2, 0, 2]], [1.0, 2.0, 3.0], (2, 3)),
            ls.eye(2, 3).to_sparse_csr(),
            ls.eye(2, 3).to_sparse_csc(),
        ],
        "quantized": [
            ls.quantize_per_tensor(ls.arange(4.0), 0.5, 3, ls.quint8),
            ls.quantize_per_channel(ls.eye(2, 3), ls.tensor([0.1, 0.3]), ls.tensor([0, -1]), 0, ls.qint8),
        ],
        "flags": ls.ones(2, names=("side",), requires_grad=True),
        "plain": [None, True, 1 << 70, -0.0, math.inf, math.nan, 1 - 2j, "é\ud800", b"\0\xff", {"tensor": 0}],
        "containers": {1: {2, 3}, (4, "5"): frozenset(), "__metadata__": collections.Counter(a=2)},
        "names": [ls.float16, ls.device("cuda", 1), ls.Size([2, 3]), ls.jagged, ls.channels_last],
        "numpy": [np.array([[1, 1 << 31]], np.uint32), np.float32(1.5), np.bool_(True)],
        "generator": ls.Generator().manual_seed(7),
    }


def described(x):
    """Everything that must survive, in a form that `==` compares."""
    if isinstance(x, ls.Tensor):
        dense = x.to_dense() if x.layout not in (ls.strided, ls.jagged) else x
        dense = x.dequantize() if x.is_quantized else dense
        values = None if x.device.type == "meta" else dense.tolist()
        return type(x), x.dtype, x.shape, x.layout, x.requires_grad, x._names, values
    if isinstance(x, dict):
        return type(x), [(key, described(value)) for key, value in x.items()]
    if isinstance(x, (list, tuple)):
        return type(x), list(map(described, x))
    return described(x.get_state()) if isinstance(x, ls.Generator) else repr(x)


def assert_tied(loaded):
    tied, views, ragged = loaded["tied"], loaded["views"], loaded["ragged"]
    assert tied["weight"] is tied["again"] and loaded["shapes"][3].stride() == (1, 4)
    for target in (tied["alias"], views["column"], ragged["values"]):
        target.zero_()
    assert not (tied["weight"].any() or views["grid"][:, 1].any() or ragged["rows"].values().any())
    assert views["bits"][0, 1] == 0 and views["grid"][1, 0] == 4


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


@pytest.mark.parametrize("way", ["mapped", "read", "file object", "kept", "deepcopy"])
def test_everything_comes_back(path, way):
    original = everything()
    ls.save(original, path)
    ls.save(original, buffer := io.BytesIO())
    loaded = {
        "mapped": lambda: ls.load(path),
        "read": lambda: ls.load(str(path), mmap=False),
        "file object": lambda: ls.load(io.BytesIO(buffer.getvalue())),
        "kept": lambda: ls.load(KEPT / "version-1.safetensors"),
        "deepcopy": lambda: copy.deepcopy(original),
    }[way]()
    assert described(loaded) == described(original)
    assert_tied(loaded)
    assert path.read_bytes() == buffer.getvalue() and described(original) == described(everything())


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickle(protocol):
    assert described(pickle.loads(pickle.dumps(everything(), protocol))) == described(everything())


def test_each_format_version_has_a_kept_file():
    assert sorted(os.listdir(KEPT)) == [f"version-{n + 1}.safetensors" for n in range(FORMAT_VERSION)]


def test_files_go_both_ways_with_the_safetensors_library(path):
    theirs = {
        "b": torch.arange(3, dtype=torch.uint8),
        "a.w": torch.randn(2, 3).bfloat16(),
        "e": torch.ones(0),
    }
    safetensors.torch.save_file(theirs, path, {"format": "pt"})
    mine = ls.load(path)
    for name, expected in theirs.items():
        assert_matches(mine[name], expected, 0)
    ls.save({"b": mine["b"], "a": {"w": mine["a.w"].T.contiguous().T}, "e": mine["e"]}, path)
    torch.testing.assert_close(safetensors.torch.load_file(path), theirs)
    ls.save(everything(), path)
    assert safetensors.torch.load_file(path)["views.grid"].shape == (3, 4)


def test_no_second_copy_is_made_and_a_slice_keeps_only_itself(path):
    big = ls.rand(3, 1 << 20)
    ls.sync(big)
    ls.save(big[0, :2], path)
    assert path.stat().st_size < 1000
    before = ls.counters().live_bytes
    ls.save(big[:, 1:], path)
    loaded = ls.load(path)
    assert ls.counters().live_bytes <= before
    ls.save("a later file", path, durable=True)
    assert ls.equal(loaded, big[:, 1:])
    assert ls.load(KEPT / "version-1.safetensors", "cpu")["shapes"][0].item() == 2.5


def test_what_cannot_be_saved_is_named_and_harms_nothing(path):
    ls.save(1, path)
    endless = []
    endless.append(endless)
    for error, cause, value in [
        (TypeError, r"Linear at obj\['a'\]\[0\].*state_dict", {"a": [ls.nn.Linear(1, 1)]}),
        (TypeError, "ndarray of object", np.array([None])),
        (ValueError, "hold themselves", endless),
        (IndexError, "9", ls.ones(2)[ls.tensor([9])]),
    ]:
        with pytest.raises(error, match=cause):
            ls.save(value, path)
    assert ls.load(path) == 1 and os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_failed_save_leaves_the_old_file(path, action):
    ls.save("old", path)
    script = f"""
import resource, signal, sys, numpy, lissom
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
lissom.save(numpy.zeros(100_000), sys.argv[1])
"""
    done = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True)
    assert (done.returncode < 0) == (action == "SIG_DFL") and ls.load(path) == "old"
    assert action == "SIG_DFL" or (b"OSError" in done.stderr and os.listdir(path.parent) == [path.name])


def test_every_truncation_is_refused(path):
    data = (KEPT / "version-1.safetensors").read_bytes()
    for length in [*range(12), *range(12, len(data), 197), len(data) - 1]:
        path.write_bytes(data[:length])
        with pytest.raises(FormatError, match=r"state\.safetensors: it is truncated"):
            ls.load(path)
    torch.save({}, path)
    with pytest.raises(FormatError, match="pickle"):
        ls.load(path)


def record(contents, **wanted):
    return next(x for x in contents["tensors"] if all(x.get(key) == value for key, value in wanted.items()))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda h, c: h["__metadata__"].update({"lissom.version": "2"}), "version 2, from a newer release"),
        (lambda h, c: h["views.grid"].update(shape=[3, 5]), "has 48 bytes, but"),
        (lambda h, c: h["views.grid"].update(dtype="F8_E4M3"), "dtype F8_E4M3"),
        (lambda h, c: h["tied.weight"].update(data_offsets=[0, 16]), "starts at byte"),
        (lambda h, c: h.update(other=h.pop("views.grid")), "'views.grid' is missing"),
        (lambda h, c: h["tied.weight"].update(shape=[4]), r"should be float32 of shape \[2, 2\]"),
        (lambda h, c: record(c, array="views.grid")["view"].update(offset=1), "needs 52 bytes"),
        (lambda h, c: record(c, array="shapes.3").update(strides=[1, 9]), "do not suit"),
        (lambda h, c: record(c, kind="ragged")["parts"]["shape"].append(2), "need values of shape"),
        (lambda h, c: record(c, kind="sparse")["parts"].update(shape=[2, 2]), "inconsistent"),
        (lambda h, c: c.update(value={"os.system": "true"}), "'os.system' is missing or unknown"),
        (lambda h, c: c.update(value={"tensor": -1}), "no tensor -1"),
    ],
)
def test_an_inconsistent_or_newer_file_is_refused(change, cause):
    data = (KEPT / "version-1.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    contents = json.loads(header["__metadata__"]["lissom.contents"])
    change(header, contents)
    header["__metadata__"]["lissom.contents"] = json.dumps(contents)
    text = json.dumps(header).encode()
    with pytest.raises(FormatError, match=cause):
        ls.load(io.BytesIO(len(text).to_bytes(8, "little") + text + data[end:]))


TRAINING = """
import lissom as ls
from lissom import nn, optim
from lissom.utils.data import DataLoader, TokenBudgetSampler

def train(epochs, load=None, save=None):
    ls.manual_seed(1 if load else 0)
    model = nn.Sequential(nn.Embedding(5, 4), nn.Dropout(0.3), nn.Linear(4, 5))
    model[2].weight = model[0].weight
    optimizer = optim.AdamW(model.parameters(), lr=0.1)
    parts = [model, optimizer, optim.lr_scheduler.MultiStepLR(optimizer, [1, 3])]
    rows = [[1, 2, 3], [4], [0, 0], [2, 4, 1, 3], [3]]
    loader = DataLoader(rows, batch_sampler=TokenBudgetSampler(map(len, rows), 5, shuffle=True))
    if load:
        *states, random = ls.load(load)
        for part, state in zip(parts, states):
            part.load_state_dict(state)
        ls.set_rng_state(random)
    for _ in range(epochs):
        for ids in loader:
            optimizer.zero_grad()
            model(ids).square().mean().backward()
            optimizer.step()
        parts[2].step()
    if save:
        ls.save([*(part.state_dict() for part in parts), ls.get_rng_state()], save)
    return model[0].weight.tolist()
"""


def test_a_new_process_continues_a_run_exactly(path):
    exec(TRAINING, names := {})
    names["train"](2, save=path)
    script = f"{TRAINING}\nimport sys; print(train(2, load=sys.argv[1]))"
    assert json.loads(subprocess.check_output([sys.executable, "-c", script, path])) == names["train"](4)
