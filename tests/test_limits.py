"""Damaged files, sizes past the stated limits, and caches that must stay bounded.

`LISSOM_TEST_FILES=20000` damages more checkpoints.
"""

import contextlib
import gc
import io
import json
import os
import random
import tracemalloc

import numpy as np
import pytest

import lissom as ls
from lissom.backends import cache
from lissom.backends.cpu import loading
from lissom.runtime import evaluate
from lissom.serialization import FormatError

ODD_VALUES = [None, True, -1, 0, 1, 3, 2**31, 2**62, 10**30, 1.5, "", "x", [], {}, [[]], [-1], [2**40, 2**40]]


def damaged(rng, data):
    start = rng.randrange(len(data))
    stop = start + rng.choice([0, 1, 1, 8, len(data)])
    return data[:start] + rng.randbytes(rng.choice([0, 1, 1, 8])) + data[stop:]


def altered(rng, tree, parts):
    """A JSON value with one part removed, or replaced by an odd value or another part."""
    if not (isinstance(tree, (list, dict)) and tree) or rng.random() < 0.1:
        return rng.choice(rng.choice([ODD_VALUES, parts]))
    copy = tree.copy()
    key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if rng.random() < 0.05:
        del copy[key]
    else:
        copy[key] = altered(rng, copy[key], parts)
    return copy


def all_parts(tree):
    children = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    return [tree, *(part for child in children for part in all_parts(child))]


def read_all(value):
    if isinstance(value, ls.Tensor):
        with contextlib.suppress(NotImplementedError):  # on the meta device
            if (
                value.numel() < 1000
                and max(size for size in (0, *value.shape) if isinstance(size, int)) < 1000
            ):
                (value if value.layout is ls.strided or value.is_nested else value.to_dense()).tolist()
    elif isinstance(value, (dict, list, tuple)):
        for part in value.values() if isinstance(value, dict) else value:
            read_all(part)


@contextlib.contextmanager
def at_most(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes << 20
    finally:
        tracemalloc.stop()


def test_a_damaged_cache_file_is_never_used(tmp_path, monkeypatch):
    monkeypatch.setenv("LISSOM_CACHE_DIR", str(tmp_path))
    rng = random.Random(0)
    code = rng.randbytes(300)
    cache.fetch("kernel", lambda: code)
    (path,) = tmp_path.iterdir()
    good = path.read_bytes()
    for _ in range(100):
        path.write_bytes(damaged(rng, good))
        assert cache.fetch("kernel", lambda: code) == code and path.read_bytes() == good
    with open(path, "wb") as file:
        file.truncate(1 << 36)
    with at_most(100):
        assert cache.fetch("kernel", lambda: code) == code
    path.unlink()
    path.mkdir()
    assert cache.fetch("kernel", lambda: code) == code


def test_a_damaged_checkpoint_is_refused_or_safe_to_read():
    count = int(os.environ.get("LISSOM_TEST_FILES", 300))
    base = ls.arange(12.0).view(3, 4)
    contents = {
        "views": [base, base.t()[1:], base[0].expand(2, 4)],
        "ragged": ls.nested.nested_tensor([[1, 2], [], [3]]),
        "sparse": base.to_sparse(),
        "parameter": ls.nn.Parameter(ls.ones(2, dtype=ls.bfloat16)),
        3: (1.5, None, {"a"}, b"bytes", 2j, ls.int8, ls.Size([2]), ls.tensor([True])),
    }
    ls.save(contents, file := io.BytesIO())
    data, rng, refused = file.getvalue(), random.Random(0), 0
    length = int.from_bytes(data[:8], "little")
    header, arrays = json.loads(data[8 : 8 + length]), data[8 + length :]
    table = json.loads(header["__metadata__"]["lissom.contents"])

    def with_header(new):
        text = json.dumps(new).encode()
        return len(text).to_bytes(8, "little") + text + arrays

    def with_table(new):
        return with_header(
            header | {"__metadata__": header["__metadata__"] | {"lissom.contents": json.dumps(new)}}
        )

    place = rng.randrange
    ways = [
        lambda: damaged(rng, data),
        lambda: data[: (at := place(8 + length, len(data)))] + rng.randbytes(1) + data[at + 1 :],
        lambda: with_header(altered(rng, header, all_parts(header))),
        *[lambda: with_table(altered(rng, table, all_parts(table)))] * 3,
    ]
    with ls.backend("reference"):
        for _ in range(count):
            try:
                loaded = ls.load(io.BytesIO(rng.choice(ways)()), map_location="cpu")
            except FormatError:
                refused += 1
            else:
                read_all(loaded)
    assert count // 2 < refused < count


def nested_list(depth):
    value = [1]
    for _ in range(depth):
        value = [value]
    return value


def loop():
    value = []
    value.append(value)
    return value


def file_with(header):
    return io.BytesIO(len(header).to_bytes(8, "little") + header)


PAST_THE_LIMITS = {
    "rank": (lambda: ls.zeros([1] * 65), "64 dimensions"),
    "rank by unsqueezing": (lambda: ls.zeros([1] * 64)[None], "64 dimensions"),
    "a huge rank": (lambda: ls.zeros(1).view([1] * 100_000), "64 dimensions"),
    "elements": (lambda: ls.zeros(2**40, 2**40), "overflow"),
    "memory": (lambda: ls.ones(2**50).numpy(), "cannot allocate"),
    "a deep list": (lambda: ls.tensor(nested_list(100_000)), "dimension|deep|nest"),
    "a list in itself": (lambda: ls.tensor(loop()), "dimension|deep|nest"),
    "deep rows": (lambda: ls.nested.nested_tensor(nested_list(100_000)), "dimension|deep|nest"),
    "rows in themselves": (lambda: ls.nested.nested_tensor(loop()), "dimension|deep|nest"),
    "saving a deep list": (lambda: ls.save(nested_list(100_000), io.BytesIO()), "deep|nest"),
    "saving a list in itself": (lambda: ls.save(loop(), io.BytesIO()), "deep|nest|itself"),
    "a header's size": (lambda: ls.load(io.BytesIO((1 << 60).to_bytes(8, "little") + b"{}")), "safetensors"),
    "a header's depth": (lambda: ls.load(file_with(b'{"a":' + b"[" * 200_000)), "header"),
    "threads": (lambda: ls.set_num_threads(10**6), "1024"),
}


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_what_is_past_a_limit_is_refused_in_little_memory(name):
    attempt, cause = PAST_THE_LIMITS[name]
    cap = (
        contextlib.nullcontext() if name == "memory" else at_most(100)
    )  # NumPy reports even what it is refused
    with cap, pytest.raises((RuntimeError, ValueError, MemoryError), match=cause) as caught:
        attempt()
    assert not isinstance(caught.value, RecursionError) and len(str(caught.value)) < 1000


def test_the_highest_rank_works():
    x = ls.tensor(np.arange(8.0).reshape([2, *[1] * 30, 2, *[1] * 31, 2]))
    assert (x.transpose(0, 63) + x).sum(31).flatten().tolist() == [4, 14, 14, 24]


@pytest.mark.filterwarnings("ignore::lissom.RecompileWarning")
def test_machine_code_is_freed_with_its_programs(monkeypatch):
    monkeypatch.setattr(evaluate, "MOST_STRUCTURES", 2)
    monkeypatch.setattr(evaluate, "_structures", {})
    monkeypatch.setattr(loading, "GENERATION", 2)
    gc.collect()
    before = set(loading._generations)
    for length in [*range(1, 17), 1]:
        x = ls.tensor([5], dtype=ls.int16)
        for _ in range(length):
            x = x ^ 1
        assert x.item() == 5 - length % 2
        gc.collect(1)
    assert len(set(loading._generations) - before) <= 4
