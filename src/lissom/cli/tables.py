"""Reading one column of texts from CSV, JSON Lines or Parquet, a block at a time."""

import codecs
import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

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
                        f"row {rows + block.is_null().index(True).as_py() + 1} of {self._name} has no value in "
                        f"column {self._column!r}; --fill-nulls embeds an empty text for such rows"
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
                reason = f"a row is longer than {_BLOCK >> 20} MB, or a quote is not closed"
            raise CommandError(f"cannot read {self._name} as {self.kind}: {reason}") from error

    def _text_stream(self) -> Any:
        """The file as UTF-8, decompressed if its name says so."""
        encoding = codecs.lookup(self._encoding).name
        stream = pa.input_stream(os.path.abspath(self._path))
        return pa.transcoding_input_stream(stream, "utf-8-sig" if encoding == "utf-8" else encoding, "utf-8")

    def _matching(self, names: Sequence[str]) -> list[str]:
        """The columns with the wanted name or, if there are none, with it apart from case and outer spaces."""
        wanted = (self._column or "").strip().casefold()
        alike = [name for name in names if self._column is not None and name.strip().casefold() == wanted]
        return [name for name in alike if name == self._column] or alike

    def _chosen(self, names: Sequence[str], advice: str = "") -> str:
        found = self._matching(names)
        if len(found) > 1:
            raise CommandError(f"{self._name} has {len(found)} columns named {self._column!r}")
        return found[0] if found else self._missing(names, advice)

    def _missing(self, names: Sequence[str], advice: str = "") -> NoReturn:
        listed = ", ".join(repr(name[:60]) for name in names)
        found = f"its columns are {listed}" if names else "it has no columns"
        if self._column is None:
            raise CommandError(
                f"choose the texts of {self._name} with --column, or give --format lines; {found}"
            )
        raise CommandError(f"{self._name} has no column {self._column!r}; {found}{advice}")


class CsvReader(ColumnReader):
    """The delimiter, unless it is given, is the one that makes the wanted column's name a field of the header."""

    kind = "CSV"
    delimiter: str | None = None
    skip_rows = 0

    def _open(self, parsing: Any, converting: Any = None) -> Any:
        reading = pa.csv.ReadOptions(use_threads=False, block_size=_BLOCK, skip_rows=self.skip_rows)
        return pa.csv.open_csv(self._text_stream(), reading, parsing, converting)

    def _header(self, delimiter: str) -> list[str]:
        parsing = pa.csv.ParseOptions(
            delimiter, newlines_in_values=True, invalid_row_handler=lambda _: "skip"
        )
        with self._open(parsing) as reader:
            return reader.schema.names

    def _blocks(self) -> Iterator[Any]:
        headers = {}
        for delimiter in self.delimiter or _DELIMITERS:
            names = headers[delimiter] = self._header(delimiter)
            if self._matching(names):
                break
        else:
            names = max(headers.values(), key=len)
        column = self._chosen(names, "; if a title comes before the header, give --skip-rows")
        # In a table of one column, a blank line is how an empty text is written.
        parsing = pa.csv.ParseOptions(delimiter, newlines_in_values=True, ignore_empty_lines=len(names) > 1)
        converting = pa.csv.ConvertOptions(include_columns=[column], column_types={column: pa.string()})
        with self._open(parsing, converting) as reader:
            yield from (batch.column(0) for batch in reader)


class JsonLinesReader(ColumnReader):
    kind = "JSON Lines"

    def _batches(self, parsing: Any = None) -> Iterator[Any]:
        with self._text_stream() as stream:
            if not stream.read(_BLOCK).strip():
                return
        reading = pa.json.ReadOptions(use_threads=False, block_size=_BLOCK)
        with pa.json.open_json(self._text_stream(), reading, parsing) as reader:
            yield from reader

    def _blocks(self) -> Iterator[Any]:
        # With a schema, other fields may hold anything, and a text that looks like a date stays a text.
        schema = pa.schema({self._column or "": pa.string()})
        parsing = pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        if all(batch.column(0).null_count == len(batch) for batch in self._batches(parsing)):
            first = next(self._batches(), None)
            if first is not None and self._column not in first.schema.names:
                self._missing(first.schema.names)
        yield from (batch.column(0) for batch in self._batches(parsing))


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
