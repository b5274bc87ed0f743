"""What one run tells its kernels, sent in one copy: their parameters, then the small tables of offsets."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lissom.backends.interface import Buffer
from lissom.shapes.ragged import Ragged

ROOM = 16384  # words for tables. One that does not fit is uploaded apart, once for all programs


class Link(Protocol):
    def frame_memory(self, nbytes: int) -> Buffer:
        """Device memory that other programs write too, each just before it runs."""

    def send(self, ptr: int, data: NDArray[np.uint8]) -> None: ...


class Layout:
    """Each launch has a record of its own, but a word that several share is worked out once."""

    def __init__(self) -> None:
        self.words: dict[tuple[str, str], int] = {}  # (struct code, source) to its number
        self.slots: list[int] = []  # the word in each place of the records

    def record(self, words: list[tuple[str, str]]) -> int:
        """Adds a record, and gives its place."""
        self.slots += [self.words.setdefault(word, len(self.words)) for word in words]
        return len(self.slots) - len(words)


class Frame:
    def __init__(self, layout: Layout, link: Link, upload: Callable[[Ragged, str], int]) -> None:
        self._link, self._upload = link, upload
        self._pack = struct.Struct("=" + "".join(code for code, _ in layout.words)).pack
        self._slots = np.array(layout.slots, np.intp)
        self._filled = len(self._slots)
        self._words = np.empty(self._filled + ROOM, np.int64)
        self._records, self._bytes = self._words[: self._filled], self._words.view(np.uint8)
        self.memory = link.frame_memory(self._words.nbytes)

    def table(self, ragged: Ragged, kind: str) -> int:
        """Where the table will be after the next `send`."""
        start = self._filled + 1 & -2  # kernels assume 16 bytes of alignment
        if start + ragged.rows + 2 > len(self._words):
            return self._upload(ragged, kind)
        self._filled = start + ragged.rows + 2
        self._words[start : self._filled] = ragged.table(kind)
        return self.memory.ptr + 8 * start

    def send(self, *words: Any) -> None:
        filled, self._filled = self._filled, len(self._slots)
        np.frombuffer(self._pack(*words), np.int64).take(self._slots, out=self._records, mode="clip")
        self._link.send(self.memory.ptr, self._bytes[: 8 * filled])
