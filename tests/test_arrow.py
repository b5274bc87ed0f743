"""Arrow both ways, against pyarrow, Polars and Awkward."""

import re

import awkward as ak
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lissom as ls
from lissom.handles.reading import peek
from lissom.nested import from_arrow

ROWS = [[1, 2, 3], [], [4], [5, 6]]
PAIRS = [[[1, 2], [3, 4]], [], [[5, 6]], [[7, 8]]]
DEEP = [[[1], [], [2, 3]], [], [[4, 5]], [[], [6]]]
ARRAYS = {
    "list": pa.array(ROWS),
    "large": pa.array(ROWS, pa.large_list(pa.float32())),
    "view": pa.array(ROWS, pa.list_view(pa.int8())),
    "unsigned": pa.array(ROWS, pa.list_(pa.uint32())),
    "half": pa.array(ROWS).cast(pa.list_(pa.float16())),
    "booleans": pa.array([[True], [], [False, True], [True]]),
    "pairs": pa.array(PAIRS, pa.list_(pa.list_(pa.int32(), 2))),
    "deep": pa.array(DEEP),
    "deeper": pa.array([DEEP, [], DEEP[2:], [[]]]),
    "fixed outside": pa.array(
        [[[1], []], [[2, 3], [4]], [[], []], [[5], [6]]], pa.list_(pa.list_(pa.int8()), 2)
    ),
    "matrix": pa.array([[1, 2], [3, 4], [5, 6], [7, 8]], pa.list_(pa.float64(), 2)),
    "vector": pa.array([1.5, 2, 3, 4]),
    "dictionary": pa.array([7, 7, 8, 7]).dictionary_encode(),
    "untyped": pa.array([[], [], [], []]),
}
FORMS = {
    "whole": lambda a: a,
    "sliced": lambda a: a[2:],
    "none": lambda a: a[4:],
    "chunked": lambda a: pa.chunked_array([a[2:], a[:0], a[:3]]),
    "no chunks": lambda a: pa.chunked_array([], a.type),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_round_trip(array, form):
    x = from_arrow(form(array))
    back = pa.array(x)
    back.validate(full=True)
    assert x.tolist() == back.to_pylist() == form(array).to_pylist()


def test_shapes_and_ops():
    pairs = from_arrow(ARRAYS["pairs"])
    assert (pairs.dtype, pairs.shape[2], pairs.sum(1).tolist()) == (
        ls.int32,
        2,
        [[4, 6], [0, 0], [5, 6], [7, 8]],
    )
    assert from_arrow(ARRAYS["deep"]).sum(2).tolist() == [[1, 0, 5], [], [9], [0, 6]]
    cubes = np.arange(24.0).reshape(2, 3, 4)
    assert from_arrow(pa.FixedShapeTensorArray.from_numpy_ndarray(cubes)[1:]).tolist() == cubes[1:].tolist()


def test_values_are_borrowed_both_ways_and_never_written():
    array = ARRAYS["large"][2:]
    x = from_arrow(array)
    assert np.shares_memory(peek(x), array.values.to_numpy())
    x += 1
    exported = pa.array(x)
    assert np.shares_memory(peek(x), exported.values.to_numpy())
    x.values().numpy()[:] = 0
    x[0] = 9
    assert (array.to_pylist(), exported.to_pylist(), x.tolist()) == (ROWS[2:], [[5], [6, 7]], [[9], [0, 0]])


def test_any_ragged_shape_is_exported_in_its_own_order():
    x = from_arrow(ARRAYS["pairs"]).float()
    images = ls.nested.nested_tensor([ls.randn(2, 3, 1), ls.randn(1, 3, 4), ls.randn(0, 3, 2)])
    for view in (x.transpose(1, 2), x[:, 1:], x[..., 0], x @ x.transpose(1, 2), images, ls.randn(2, 3).T):
        assert pa.array(view).to_pylist() == view.tolist()
    assert pa.array(x[..., 0], pa.list_(pa.float64())).type == pa.list_(pa.float64())


def test_parquet_polars_and_awkward(tmp_path):
    pq.write_table(pa.table({"ids": ROWS}), tmp_path / "ids.parquet", row_group_size=3)
    for column in (pq.read_table(tmp_path / "ids.parquet")["ids"], pl.Series(ROWS), ak.Array(ROWS)):
        assert from_arrow(column).tolist() == ROWS
    assert from_arrow(ak.to_arrow(ak.Array(DEEP)[::-1])).tolist() == DEEP[::-1]
    x = ls.nested.nested_tensor(ROWS)
    assert pl.Series(x).to_list() == ak.from_arrow(pa.array(x)).tolist() == ROWS


@pytest.mark.parametrize(
    ("array", "place"),
    [
        (pa.array([[1], None]), [1]),
        (pa.array([[None], [], [1, 2, None]])[1:], [1, 2]),
        (pa.array([[[1]], [[], [2, None]]]), [1, 1, 1]),
        (pa.chunked_array([[[1], [2]], [[], [None, 3]]]), [3, 0]),
        (pa.array([[1, 2], [3, None]], pa.list_(pa.int8(), 2)), [1, 1]),
        (pa.array([[], [None]]), [1, 0]),
    ],
)
def test_nulls_are_refused_with_their_position(array, place):
    with pytest.raises(ValueError, match=re.escape(f"null at {place}")):
        from_arrow(array)


def test_other_refusals():
    assert from_arrow(pa.array([None, [None], [1]])[2:]).tolist() == [[1]]
    offsets = pa.py_buffer(np.array([0, 3, 1, 2], np.int32))
    unordered = pa.Array.from_buffers(
        pa.list_(pa.int64()), 3, [None, offsets], children=[pa.array([1, 2, 3])]
    )
    for error, cause, attempt in [
        (TypeError, "not string", lambda: from_arrow(pa.array([["a"]]))),
        (TypeError, "one column", lambda: from_arrow(pa.table({"a": ROWS}))),
        (TypeError, "not list", lambda: from_arrow(ROWS)),
        (ValueError, "not in range", lambda: from_arrow(pa.array([[1 << 63]], pa.list_(pa.uint64())))),
        (ValueError, "row 1 has the negative length", lambda: from_arrow(unordered)),
        (TypeError, "bfloat16", lambda: pa.array(ls.ones(2, dtype=ls.bfloat16))),
        (TypeError, "one dimension", lambda: pa.array(ls.tensor(1))),
    ]:
        with pytest.raises(error, match=cause):
            attempt()
