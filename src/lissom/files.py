"""Writing a file without harming the one that it replaces."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[BinaryIO]:
    """A hidden file beside `path`, which takes its place only if the block ends without an error.

    If it is `durable`, it is on the disk by then, so that not even a power cut can lose both files.
    """
    name, target = os.fspath(path), Path(os.path.realpath(path))  # through a link, not over it
    if name.endswith(os.sep) or target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "it names a folder", name)
    if os.path.exists(name) and not target.is_file():
        raise OSError(errno.EINVAL, "it must be a regular file", name)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only", name)
    temporary = target.with_name(f".lissom-{os.urandom(6).hex()}.tmp")
    try:
        file = temporary.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
    try:
        if target.exists():
            temporary.chmod(target.stat().st_mode & 0o7777)
        yield file
        file.flush()
        if durable:
            os.fsync(file.fileno())
        file.close()
        temporary.replace(target)
    finally:
        with contextlib.suppress(OSError):  # a flush that fails loses only what is being discarded
            file.close()
        temporary.unlink(missing_ok=True)
