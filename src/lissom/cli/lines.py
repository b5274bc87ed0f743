"""Reading one text a line, in bounded memory."""

import io
from collections.abc import Iterator
from typing import NamedTuple

from lissom.cli.errors import CommandError, os_errors_as

#: The rest of a longer line is decoded and dropped. Models read a few thousand characters at most.
MAX_LINE_CHARS = 1 << 19


class Line(NamedTuple):
    text: str
    clipped: bool


class LineReader:
    """The lines of a file, or of standard input for `-`. Only LF, CRLF and CR end a line."""

    def __init__(self, path: str, encoding: str) -> None:
        self._name = "standard input" if path == "-" else path
        try:
            with os_errors_as(f"cannot read {self._name}"):
                self._file: io.TextIOWrapper = open(  # noqa: SIM115
                    0 if path == "-" else path, encoding=encoding, closefd=path != "-"
                )
        except LookupError:
            raise CommandError(f"--encoding {encoding!r} is not a known text encoding") from None

    def close(self) -> None:
        self._file.close()

    def count(self) -> int | None:
        """Decode everything and rewind, so that bad bytes are met early. None for a pipe."""
        if not self._file.seekable():
            return None
        start = self._file.tell()
        total = sum(1 for _ in self)
        self._file.seek(start)
        return total

    def __iter__(self) -> Iterator[Line]:
        number = 1
        with os_errors_as(f"cannot read {self._name}"):
            try:
                # The byte order mark is dropped here, so that `--encoding utf-8` and its like drop it too.
                piece = self._file.readline(MAX_LINE_CHARS).removeprefix("\ufeff")
                while piece:
                    text, clipped = piece.removesuffix("\n"), False
                    while piece and not piece.endswith("\n"):
                        piece = self._file.readline(MAX_LINE_CHARS)
                        clipped |= piece not in ("", "\n")
                    text.encode()  # a few codecs let lone surrogates through
                    yield Line(text, clipped)
                    number += 1
                    piece = self._file.readline(MAX_LINE_CHARS)
            except UnicodeError as error:
                raise CommandError(
                    f"{self._name} is not {self._file.encoding} text ({self._describe(error, number)}); "
                    "name its encoding with --encoding"
                ) from error

    def _describe(self, error: UnicodeError, line: int) -> str:
        if not isinstance(error, UnicodeDecodeError):
            return str(error)
        # Decoding runs a block ahead of the line being read.
        line += len((error.object[: error.start] + b".").splitlines()) - 1
        return f"byte {error.object[error.start]:#04x} near line {line}: {error.reason}"
