"""Machine code on disk, so that only the first process to need a kernel builds it.

A file is the SHA-256 of its key and code, then the code. Whatever goes wrong with the folder costs only time.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from lissom.counting import COUNTS

MOST_BYTES = 256 << 20
_LARGEST = 32 << 20  # of one file; no more is read, so a longer one fails its checksum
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


def fetch(description: str, build: Callable[[], bytes]) -> bytes:
    """The code that `build` makes. `description` says all that it depends on, but for our own source."""
    key = hashlib.sha256(compiler_version() + description.encode()).digest()
    path = folder() / f"{key.hex()[:40]}.bin"
    COUNTS.compiles += 1
    with contextlib.suppress(OSError):
        with path.open("rb") as file:
            stored = file.read(min(path.stat().st_size, _LARGEST))
        if stored[:32] == hashlib.sha256(key + stored[32:]).digest():
            with contextlib.suppress(OSError):
                os.utime(path)  # pruning goes by last use
            return stored[32:]
    code = build()
    COUNTS.builds += 1
    with contextlib.suppress(OSError):
        _write(path, hashlib.sha256(key + code).digest() + code)
        if key[0] < 4:  # listing the folder on every write would be quadratic
            prune(path.parent, MOST_BYTES)
    return code


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_name(f"{path.stem[:24]}{os.urandom(8).hex()}.bin")  # pruned in time, if we are killed
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def prune(where: Path, limit: int) -> None:
    """Removes the kernels used least recently, down to `limit` bytes."""
    files = [(path.stat(), path) for path in where.glob("[0-9a-f]" * 40 + ".bin")]
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        limit -= status.st_size
        if limit < 0:
            path.unlink(missing_ok=True)
