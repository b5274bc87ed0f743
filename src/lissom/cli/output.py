"""Writing a `.npy` file a few rows at a time, without harming the file that it replaces."""

import contextlib
import os
import shutil
from pathlib import Path

import numpy as np

from lissom.cli.errors import CommandError, os_errors_as


class NpyWriter:
    """Collects float32 rows in a temporary file beside `path`. Only `finish` touches `path` itself."""

    def __init__(self, path: str) -> None:
        self.rows = 0
        self._failure = f"cannot write {path}"
        self._target = Path(os.path.realpath(path))  # through a link, not over it
        with os_errors_as(self._failure):
            if path.endswith(os.sep) or self._target.is_dir():
                raise CommandError(f"{self._failure}: it names a folder")
            if path == "-" or (os.path.exists(path) and not self._target.is_file()):
                raise CommandError(f"{self._failure}: it must be a regular file")
            if self._target.exists() and not os.access(self._target, os.W_OK):
                raise CommandError(f"{self._failure}: it is read-only")
            self._temporary = self._target.with_name(f".lissom-{os.urandom(6).hex()}.tmp")
            self._file = self._temporary.open("xb")

    def begin(self, width: int) -> None:
        self._width = width
        with os_errors_as(self._failure):
            self._write_header()

    def append(self, rows: np.ndarray) -> None:
        with os_errors_as(self._failure):
            self._file.write(np.ascontiguousarray(rows, "<f4").data)
        self.rows += len(rows)

    def finish(self) -> None:
        with os_errors_as(self._failure):
            self._write_header()
            self._file.flush()
            os.fsync(self._file.fileno())
            self._file.close()
            if self._target.exists():
                shutil.copymode(self._target, self._temporary)
            self._temporary.replace(self._target)

    def close(self) -> None:
        """Discard the rows, unless `finish` has succeeded."""
        with contextlib.suppress(OSError):  # a flush that fails loses only what is being discarded
            self._file.close()
        self._temporary.unlink(missing_ok=True)

    def _write_header(self) -> None:
        # NumPy pads the header so that its size does not change with the number of rows.
        self._file.seek(0)
        header = {"descr": "<f4", "fortran_order": False, "shape": (self.rows, self._width)}
        np.lib.format.write_array_header_1_0(self._file, header)
