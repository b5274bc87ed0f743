"""`lissom embed` on CSV, JSON Lines and Parquet."""

import gzip
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lissom.cli import main
from lissom.cli.embed import DEFAULT_MODEL
from lissom.models import Embedder

TEXTS = ["café, please", "007", "NA", 'two\n"lines"', "", "2024-01-02"]
CSV = 'id,text\n1,"café, please"\n2,007\n3,NA\n4,"two\n""lines"""\n5,\n6,2024-01-02\n'
JSONL = """{"text": "caf\\u00e9, please", "id": 1}\r\n{"id": "two", "text": "007"}\n\n{"text": "NA"}
{"text": "two\\n\\"lines\\""}\n{"text": ""}\n{"text": "2024-01-02"}"""


def parquet(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink, row_group_size=4)
    return sink.getvalue().to_pybytes()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def embedder():
    return Embedder.from_pretrained(DEFAULT_MODEL)


def embed(name, data, options, output="out.parquet"):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return main(["embed", name, "-o", output, *options.split()])


READABLE = {
    "plain": ("in.csv", CSV, "", TEXTS),
    "semicolons": ("in.CSV", "\ufeffid; Text\r\n1;a, b\r\n\r\n \r\n2;c\r\n", "", ["a, b", "c"]),
    "utf-16": ("in.tsv", "id\ttext\n1\tcafé".encode("utf-16"), "--encoding utf-16", ["café"]),
    "titled": ("in.txt", "Export\nid:text\n1:a\n", "--format csv --skip-rows 1 --delimiter :", ["a"]),
    "one column": ("in.csv", "text\na\n\nb\n", "", ["a", "", "b"]),
    "compressed": ("in.csv.gz", gzip.compress(CSV.encode()), "", TEXTS),
    "unquoted": ("in.tsv", 'id\ttext\n1\t"a" b\n', "--no-quoting", ['"a" b']),
    "no rows": ("in.csv", "id,text", "", []),
    "jsonl": ("in.jsonl", "\ufeff" + JSONL, "", TEXTS),
    "empty jsonl": ("in.jsonl", "", "", []),
    "filled": ("in.ndjson", '{"id": 1}\n{"text": "a"}\n', "--fill-nulls", ["", "a"]),
    "parquet": ("in.parquet", parquet(id=range(6), text=pa.array(TEXTS).dictionary_encode()), "", TEXTS),
}


@pytest.mark.parametrize(("name", "data", "options", "texts"), READABLE.values(), ids=READABLE)
def test_one_row_for_each_row(embedder, monkeypatch, name, data, options, texts):
    monkeypatch.setattr("lissom.cli.embed.load_model", lambda *_: embedder)
    assert embed(name, data, f"--column text {options}") == 0
    result = pq.read_table("out.parquet")
    assert result.schema.field("embedding").type.list_size == 384 and result["text"].to_pylist() == texts
    vectors = np.reshape(result["embedding"].to_pylist(), (-1, 384))
    np.testing.assert_allclose(vectors, embedder.encode(texts), atol=1e-5)


REFUSED = [
    ("in.csv", CSV, "--column body", "no column 'body'; its columns are 'id', 'text'"),
    ("in.csv", "id;text\n1;a\n", "", "with --column, or give --format lines; its columns are 'id', 'text'"),
    ("in.jsonl", '{"id": 1, "text": "a"}', "--column body", "its columns are 'id', 'text'"),
    ("in.jsonl", JSONL, "--column body", "its columns are 'text', 'id'"),
    ("in.parquet", parquet(id=[1], text=["a"]), "--column body", "its columns are 'id', 'text'"),
    ("in.parquet", parquet(id=[1]), "--column id", "holds int64, not text"),
    ("in.parquet", parquet(text=[*TEXTS, None]), "--column text", "row 7 of in.parquet has no value"),
    ("in.parquet", CSV, "--column text", "cannot read in.parquet as Parquet"),
    ("in.jsonl", '{"text": "a"}\n{"text": 1}', "--column text", "cannot read in.jsonl as JSON Lines"),
    ("in.csv", "text,text\na,b\n", "--column text", "2 columns named 'text'"),
    ("in.csv", "id,text\n1,a,b\n", "--column text", "Row #2: Expected 2 columns, got 3"),
    (
        "in.csv",
        'id,text\n1,"a\n2,b\n',
        "--column text",
        "not closed properly, or too long a field, at line 2",
    ),
    ("in.csv", CSV.encode("latin-1"), "--column text", "name its encoding with --encoding"),
    ("in.txt", "a\n", "--column text", "--column needs a table"),
]


@pytest.mark.parametrize(("name", "data", "options", "cause"), REFUSED, ids=[case[3] for case in REFUSED])
def test_mistakes_get_one_line_before_the_model_loads(capfd, name, data, options, cause):
    Path("out.parquet").write_text("earlier")
    assert embed(name, data, f"{options} --model ./lost") == 1
    (message,) = capfd.readouterr().err.splitlines()
    assert cause in message
    assert Path("out.parquet").read_text() == "earlier" and sorted(os.listdir()) == [name, "out.parquet"]


def test_quantized_embeddings_are_close(embedder):
    assert embed("in.csv", CSV, "--column text --quantize int16", "out.npy") == 0
    assert 0 < np.abs(np.load("out.npy") - embedder.encode(TEXTS)).max() < 1e-3
