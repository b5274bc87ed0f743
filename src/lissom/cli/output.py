"""Writing embeddings a few rows at a time, without harming the file that they replace."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from lissom.cli.errors import CommandError, needing, os_errors_as
from lissom.files import replacing

_ROW_GROUP_BYTES = 1 << 24


class NpyWriter:
    """Collects float32 rows in a temporary file beside `path`. Only `finish` touches `path` itself."""

    def __init__(self, path: str) -> None:
        self.rows = 0
        self._failure = f"cannot write {path}"
        if path == "-":
            raise CommandError(f"{self._failure}: it must be a regular file")
        self._open = contextlib.ExitStack()
        with os_errors_as(self._failure):
            self._file = self._open.enter_context(replacing(path))

    def begin(self, width: int) -> None:
        self._width = width
        with os_errors_as(self._failure):
            self._begin()

    def append(self, rows: np.ndarray, texts: Sequence[str] = ()) -> None:
        with os_errors_as(self._failure):
            self._append(np.ascontiguousarray(rows, "<f4"), texts)
        self.rows += len(rows)

    def finish(self) -> None:
        with os_errors_as(self._failure):
            self._finish()
            self._open.close()

    def close(self) -> None:
        """Discard the rows, unless `finish` has succeeded."""
        self._open.__exit__(CommandError, CommandError(), None)

    def _begin(self) -> None:
        # NumPy pads the header so that its size does not change with the number of rows.
        self._file.seek(0)
        header = {"descr": "<f4", "fortran_order": False, "shape": (self.rows, self._width)}
        np.lib.format.write_array_header_1_0(self._file, header)

    def _append(self, rows: np.ndarray, texts: Sequence[str]) -> None:
        self._file.write(rows.data)

    def _finish(self) -> None:
        self._begin()


class ParquetWriter(NpyWriter):
    """The same, as the columns `text` and `embedding`."""

    def __init__(self, path: str) -> None:
        with needing("Parquet", "arrow"):
            import pyarrow
            import pyarrow.parquet
        self._arrow = pyarrow
        self._writer: Any = None
        self._waiting: list[Any] = []
        super().__init__(path)

    def close(self) -> None:
        if self._writer:
            with contextlib.suppress(OSError):  # it would otherwise write its footer when it is collected
                self._writer.close()
        super().close()

    def _begin(self) -> None:
        pa = self._arrow
        schema = pa.schema({"text": pa.string(), "embedding": pa.list_(pa.float32(), self._width)})
        self._writer = pa.parquet.ParquetWriter(self._file, schema, use_dictionary=False)

    def _append(self, rows: np.ndarray, texts: Sequence[str]) -> None:
        vectors = self._arrow.FixedSizeListArray.from_arrays(rows.reshape(-1), self._width)
        self._waiting.append(self._arrow.record_batch([texts, vectors], schema=self._writer.schema))
        if sum(batch.nbytes for batch in self._waiting) >= _ROW_GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        if self._waiting:
            self._writer.write_table(self._arrow.Table.from_batches(self._waiting))
            self._waiting = []

    def _finish(self) -> None:
        self._write_group()
        self._writer.close()
