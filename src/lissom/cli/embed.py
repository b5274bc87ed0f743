"""`lissom embed`: a file of texts in, a `.npy` or Parquet file of embeddings out."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from lissom.cli.errors import CommandError, needing
from lissom.cli.lines import Line, LineReader
from lissom.cli.loading import add_model_arguments, load_model
from lissom.cli.output import NpyWriter, ParquetWriter

if TYPE_CHECKING:
    from lissom.cli.tables import ColumnReader
    from lissom.models import Embedder

SUMMARY = "Embed each line of a text file or each row of a table, and save the float32 vectors."
DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# A chunk is tokenised at once and is one step of the progress bar: dozens of batches, and a few megabytes.
_CHUNK_LINES = 1024
_CHUNK_CHARS = 1 << 17

_PARQUET = (".parquet", ".pq")
_FORMATS = {"csv": (".csv", ".tsv"), "jsonl": (".jsonl", ".ndjson"), "parquet": _PARQUET}
_COMPRESSED = (".gz", ".bz2", ".lz4", ".zst")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "texts", metavar="TEXTS", help="a file with one text a line, a table, or - for standard input"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        help="a .npy or .parquet file, which gets a row for each text",
    )
    parser.add_argument(
        "--column", metavar="NAME", help="the column of texts in a CSV, JSON Lines or Parquet file"
    )
    parser.add_argument("--format", choices=["lines", *_FORMATS], help="of TEXTS (default: from its name)")
    parser.add_argument(
        "--delimiter", metavar="C", type=_delimiter, help="of a CSV file (default: from its header)"
    )
    parser.add_argument(
        "--skip-rows", metavar="N", type=_count, default=0, help="lines before a CSV file's header"
    )
    parser.add_argument(
        "--no-quoting", action="store_true", help="quotes in a CSV file are part of the texts"
    )
    parser.add_argument("--fill-nulls", action="store_true", help="embed an empty text for a missing value")
    parser.add_argument("--encoding", metavar="E", default="utf-8", help="of TEXTS (default: %(default)s)")
    add_model_arguments(parser, DEFAULT_MODEL)
    parser.set_defaults(run=run)


def _delimiter(text: str) -> str:
    text = text.replace("\\t", "\t")
    if len(text) != 1 or not text.isascii() or text in '\0"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} cannot divide fields; give one ASCII character")
    return text


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of lines")
    return int(text)


def _reader(arguments: argparse.Namespace) -> LineReader | ColumnReader:
    path, column = arguments.texts, arguments.column
    stem, suffix = os.path.splitext(path.lower())
    suffix = os.path.splitext(stem)[1] if suffix in _COMPRESSED else suffix
    kind = arguments.format or next((name for name, known in _FORMATS.items() if suffix in known), "lines")
    if kind != "csv" and (arguments.delimiter or arguments.skip_rows or arguments.no_quoting):
        raise CommandError("--delimiter, --skip-rows and --no-quoting are for CSV; give --format csv")
    if kind == "lines":
        if column is not None:
            raise CommandError(f"--column needs a table; give --format {', '.join(_FORMATS)} for {path}")
        return LineReader(path, arguments.encoding)
    with needing("reading a table", "arrow"):
        from lissom.cli import tables
    reader = tables.READERS[kind](path, column, arguments.encoding, arguments.fill_nulls)
    if isinstance(reader, tables.CsvReader):
        reader.delimiter, reader.skip_rows = arguments.delimiter, arguments.skip_rows
        reader.quoted = not arguments.no_quoting
    return reader


def run(arguments: argparse.Namespace) -> None:
    writer = ParquetWriter if arguments.output.lower().endswith(_PARQUET) else NpyWriter
    with (
        contextlib.closing(_reader(arguments)) as lines,
        contextlib.closing(writer(arguments.output)) as output,
    ):
        source = 0 if arguments.texts == "-" else arguments.texts
        if os.path.exists(arguments.output) and os.path.samestat(os.stat(source), os.stat(arguments.output)):
            raise CommandError(f"cannot write {arguments.output}: it is the input")
        total = lines.count()
        embedder: Embedder = load_model("Embedder", arguments)
        output.begin(embedder.dimension)
        cut = 0
        with _progress_bar(total) as advance:
            for chunk in _chunks(lines):
                texts = [line.text for line in chunk]
                vectors, cuts = embedder.encode_with_cuts(texts)
                output.append(vectors, texts)
                cut += sum(was_cut or line.clipped for was_cut, line in zip(cuts, chunk, strict=True))
                advance(len(chunk))
        output.finish()
    print(
        f"Wrote {output.rows} x {embedder.dimension} embeddings to {arguments.output}; "
        f"{cut} {'text was' if cut == 1 else 'texts were'} cut "
        f"at the model's limit of {embedder.max_tokens} tokens.",
        file=sys.stderr,
    )


def _chunks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    chunk, chars = [], 0
    for line in lines:
        chunk.append(line)
        chars += len(line.text)
        if len(chunk) == _CHUNK_LINES or chars >= _CHUNK_CHARS:
            yield chunk
            chunk, chars = [], 0
    if chunk:
        yield chunk


@contextlib.contextmanager
def _progress_bar(total: int | None) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from tqdm import tqdm  # here, because importing it takes as long as embedding several texts

    with tqdm(total=total, unit=" texts") as bar:
        yield bar.update
