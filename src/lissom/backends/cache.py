"""Machine code on disk, so that only the first process to need a kernel builds it.

A file is the SHA-256 of its key and code, then the code. Whatever goes wrong with the folder costs only time.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lissom.counting import COUNTS

MOST_BYTES = 256 << 20
_LARGEST = 32 << 20  # of one file; no more is read, so a longer one fails its checksum
_NAME = re.compile(r"[0-9a-f]{40}\.bin")
_PACKAGE = Path(__file__).parent.parent


def folder() -> Path:
    if chosen := os.environ.get("LISSOM_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "lissom")


@functools.cache
def compiler_version() -> bytes:
    """A digest of all the source that can change a kernel's code."""
    digest = hashlib.sha256()
    for part in ("shapes", "graph", "compiler", "backends"):
        for path in sorted((_PACKAGE / part).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


def key_of(description: str) -> bytes:
    """`description` says all that some code depends on, but for our own source."""
    return hashlib.sha256(compiler_version() + description.encode()).digest()


def _path(key: bytes) -> Path:
    return folder() / f"{key.hex()[:40]}.bin"


def read(key: bytes) -> bytes | None:
    COUNTS.compiles += 1
    with contextlib.suppress(OSError):
        with (path := _path(key)).open("rb") as file:
            stored = file.read(min(path.stat().st_size, _LARGEST))
        if stored[:32] == hashlib.sha256(key + stored[32:]).digest():
            with contextlib.suppress(OSError):
                os.utime(path)  # pruning goes by last use
            return stored[32:]
    return None


def keep(key: bytes, code: bytes) -> bytes:
    COUNTS.builds += 1
    with contextlib.suppress(OSError):
        _write(_path(key), hashlib.sha256(key + code).digest() + code)
        if key[0] < 4:  # listing the folder on every write would be quadratic
            prune(folder(), MOST_BYTES)
    return code


def fetch(description: str, build: Callable[[], bytes]) -> bytes:
    """The code that `build` makes."""
    key = key_of(description)
    return read(key) or keep(key, build())


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_name(f"{path.stem[:24]}{os.urandom(8).hex()}.bin")  # pruned in time, if we are killed
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def prune(where: Path, limit: int) -> None:
    """Removes the kernels used least recently, down to `limit` bytes. A full folder has tens of thousands,
    and a Python object for each would add as many kilobytes to the process for good."""
    files = np.fromiter(_kernels_in(where), [("used", np.int64), ("size", np.int64), ("name", "S44")])
    newest_first = np.argsort(-files["used"])
    for name in files["name"][newest_first[files["size"][newest_first].cumsum() > limit]]:
        (where / name.decode()).unlink(missing_ok=True)


def _kernels_in(where: Path) -> Iterator[tuple[int, int, str]]:
    with os.scandir(where) as entries:
        for entry in entries:
            if _NAME.fullmatch(entry.name):
                with contextlib.suppress(FileNotFoundError):  # another process has pruned it
                    status = entry.stat()
                    yield status.st_mtime_ns, status.st_size, entry.name
