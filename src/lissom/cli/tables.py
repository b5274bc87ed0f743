"""Reading one column of texts from CSV, JSON Lines or Parquet, a block at a time."""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from lissom.cli.errors import CommandError, os_errors_as
from lissom.cli.lines import MAX_LINE_CHARS, Line

_BLOCK = 1 << 22  # bytes; a row must fit in one
_DELIMITERS = ",\t;|"


class ColumnReader:
    """The texts of a column, one for each row. A subclass gives `_blocks`."""

    kind: str

    def __init__(self, path: str, column: str | None, encoding: str, fill_nulls: bool) -> None:
        self._name = "standard input" if path == "-" else path
        self._path, self._column, self._encoding, self._fill_nulls = path, column, encoding, fill_nulls
        self._spool: Any = None
        try:
            "".encode(encoding)
        except LookupError:
            raise CommandError(f"--encoding {encoding!r} is not a known text encoding") from None
        with (
            os_errors_as(f"cannot read {self._name}"),
            open(0 if path == "-" else path, "rb", closefd=path != "-") as source,
        ):
            if path == "-" or not source.seekable():  # a table is read more than once
                self._spool = tempfile.NamedTemporaryFile()  # noqa: SIM115
                shutil.copyfileobj(source, self._spool)
                self._spool.flush()
                self._path = self._spool.name

    def close(self) -> None:
        if self._spool:
            self._spool.close()

    def count(self) -> int:
        """Reads everything, so that a bad row is met early."""
        return sum(map(len, self._checked_blocks()))

    def __iter__(self) -> Iterator[Line]:
        for block in self._checked_blocks():
            for text in block.to_pylist():
                yield Line(text[:MAX_LINE_CHARS], len(text) > MAX_LINE_CHARS)

    def _blocks(self) -> Iterator[Any]:
        raise NotImplementedError

    def _checked_blocks(self) -> Iterator[Any]:
        rows = 0
        with self._failures():
            for block in self._blocks():
                if block.null_count and not self._fill_nulls:
                    raise CommandError(
                        f"row {rows + block.is_null().index(True).as_py() + 1} of {self._name} has no "
                        f"value in column {self._column!r}; --fill-nulls embeds an empty text for such rows"
                    )
                texts = block.cast(pa.large_string()).fill_null("")
                texts.validate(full=True)
                rows += len(texts)
                yield texts

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            with os_errors_as(f"cannot read {self._name}"):
                yield
        except (UnicodeError, pa.ArrowException) as error:
            reason = str(error).encode(errors="replace").decode()[:300]
            if isinstance(error, UnicodeError) or "invalid utf8" in reason.lower():
                raise CommandError(
                    f"{self._name} is not {self._encoding} text ({reason}); name its encoding with --encoding"
                ) from error
            if "straddl" in reason:
                reason = f"a row is longer than {_BLOCK >> 20} MB"
            raise CommandError(f"cannot read {self._name} as {self.kind}: {reason}") from error

    def _text_stream(self) -> Any:
        """The file as UTF-8, decompressed if its name says so."""
        encoding = codecs.lookup(self._encoding).name
        stream = pa.input_stream(os.path.abspath(self._path))
        return pa.transcoding_input_stream(stream, "utf-8-sig" if encoding == "utf-8" else encoding, "utf-8")

    def _lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._text_stream(), "utf-8", newline="")

    def _matching(self, names: Sequence[str]) -> list[str]:
        """The columns with the wanted name or else with it apart from case and outer spaces."""
        wanted = (self._column or "").strip().casefold()
        alike = [name for name in names if self._column is not None and name.strip().casefold() == wanted]
        return [name for name in alike if name == self._column] or alike

    def _chosen(self, names: Sequence[str], advice: str = "") -> str:
        found = self._matching(names)
        if len(found) > 1:
            raise CommandError(f"{self._name} has {len(found)} columns named {self._column!r}")
        if found:
            return found[0]
        listed = ", ".join(repr(name[:60]) for name in names)
        there = f"its columns are {listed}" if names else "it has no columns"
        if self._column is None:
            raise CommandError(
                f"choose the texts of {self._name} with --column, or give --format lines; {there}"
            )
        raise CommandError(f"{self._name} has no column {self._column!r}; {there}{advice}")


class CsvReader(ColumnReader):
    """Unless it is given, the delimiter is the one that makes the column's name a field of the header."""

    kind = "CSV"
    delimiter: str | None = None
    skip_rows = 0
    quoted = True

    def _rows(self, delimiter: str, strict: bool) -> Iterator[list[str]]:
        csv.field_size_limit(_BLOCK)
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        with self._lines() as lines:
            rest = itertools.islice(lines, self.skip_rows, None)
            rows, line = csv.reader(rest, delimiter=delimiter, quoting=quoting, strict=strict), 0
            try:
                for row in rows:
                    line = rows.line_num
                    yield row
            except csv.Error as error:
                raise CommandError(
                    f"{self._name} has a quote that is not closed properly, or too long a field, at line "
                    f"{self.skip_rows + line + 1} ({error}); if quotes are part of texts, give --no-quoting"
                ) from error

    @functools.cached_property
    def _layout(self) -> tuple[str, list[str], str]:
        """The delimiter, the header and the chosen column."""
        headers = [(d, next(filter(None, self._rows(d, False)), [])) for d in self.delimiter or _DELIMITERS]
        delimiter, names = max(headers, key=lambda pair: (bool(self._matching(pair[1])), len(pair[1])))
        column = self._chosen(names, "; if a title comes before the header, give --skip-rows")
        for _ in self._rows(delimiter, True):  # pyarrow would let a stray quote swallow rows in silence
            pass
        return delimiter, names, column

    def _blocks(self) -> Iterator[Any]:
        delimiter, names, column = self._layout
        if not any(itertools.islice(self._rows(delimiter, False), 1, None)):
            return  # pyarrow needs a line end after a header
        options = (
            pa.csv.ReadOptions(use_threads=False, block_size=_BLOCK, skip_rows=self.skip_rows),
            pa.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=self.quoted and '"',
                newlines_in_values=True,
                ignore_empty_lines=len(names) > 1,  # with one column, that is how an empty text is written
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            pa.csv.ConvertOptions(include_columns=[column], column_types={column: pa.string()}),
        )
        with pa.csv.open_csv(self._text_stream(), *options) as reader:
            yield from (batch.column(0) for batch in reader)


class JsonLinesReader(ColumnReader):
    kind = "JSON Lines"

    def _field(self, name: str) -> Iterator[Any]:
        # With a schema, other fields may hold anything, and a text that looks like a date stays a text.
        schema = pa.schema({name: pa.string()})
        parsing = pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        reading = pa.json.ReadOptions(use_threads=False, block_size=_BLOCK)
        with pa.json.open_json(self._text_stream(), reading, parsing) as reader:
            yield from (batch.column(0) for batch in reader)

    def _blocks(self) -> Iterator[Any]:
        names: dict[str, Any] = {}
        with self._lines() as lines:
            for number, line in enumerate(lines, 1):
                try:
                    names |= dict.fromkeys(json.loads(line).keys() if line.strip() else ())
                except ValueError, AttributeError, RecursionError:
                    raise CommandError(f"line {number} of {self._name} is not one JSON object") from None
                if self._column in names:
                    break
        if names:
            yield from self._field(self._chosen(list(names)))


class ParquetReader(ColumnReader):
    kind = "Parquet"

    def _blocks(self) -> Iterator[Any]:
        with pa.parquet.ParquetFile(pa.OSFile(self._path), buffer_size=1 << 20, pre_buffer=False) as file:
            column = self._chosen(file.schema_arrow.names)
            kind = file.schema_arrow.field(column).type
            values = kind.value_type if pa.types.is_dictionary(kind) else kind
            if (
                not any(word in str(values).split("_") for word in ("string", "binary", "null"))
                or values.num_fields
            ):
                raise CommandError(f"column {column!r} of {self._name} holds {kind}, not text")
            yield from (batch.column(column) for batch in file.iter_batches(1024, columns=[column]))


READERS = {"csv": CsvReader, "jsonl": JsonLinesReader, "parquet": ParquetReader}
