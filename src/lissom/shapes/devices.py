"""Where a tensor's values live."""

from __future__ import annotations

from typing import Any, ClassVar

KINDS = ("cpu", "cuda", "meta")


class device:
    """A device such as `device("cpu")`. Equal devices are the same object."""

    _known: ClassVar[dict[tuple[str, int | None], device]] = {}
    type: str
    index: int | None

    def __new__(cls, name: str | device, index: int | None = None) -> device:
        if isinstance(name, device):
            return name
        if not isinstance(name, str):
            raise TypeError(f"expected a device or its name, got {type(name).__name__}")
        kind, colon, number = name.partition(":")
        if kind not in KINDS or (colon and not number.isdecimal()):
            raise RuntimeError(f"unknown device {name!r}; the device types are {', '.join(KINDS)}")
        index = None if kind == "cpu" else int(number) if colon else index
        found = cls._known.get((kind, index))
        if found is None:
            found = cls._known[kind, index] = super().__new__(cls)
            found.type, found.index = kind, index
        return found

    @property
    def concrete(self) -> device:
        """The device that tensors are put on when this one is named: "cuda" means the first."""
        return device("cuda", 0) if self.type == "cuda" and self.index is None else self

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


CPU = device("cpu")
META = device("meta")
