"""Python objects that a trace can reach and may change, each with a copy of how it was."""

from __future__ import annotations

import types
from typing import Any

from lissom.shapes.proxy import Traced
from lissom.shapes.symint import SymInt, Unknown

ABSENT: Any = object()


def plain(value: Any) -> Any:
    """`value`, with the stand-ins of a finished trace replaced by what they stand for."""
    kind = type(value)
    if kind is Traced:
        return value._value
    if kind is SymInt or kind is Unknown:
        return value if value.is_symbolic() else value.static_value()
    if isinstance(value, tuple) and not hasattr(value, "n_fields"):
        parts = list(map(plain, value))
        return (
            tuple.__new__(kind, parts)
            if any(a is not b for a, b in zip(parts, value, strict=True))
            else value
        )
    return value


class Holder:
    """A dict. `source` gives it in a replay, and `path` names it for people.

    A `loose` one came in an argument, so it is probably made anew for each call. A `named` one holds an
    object's attributes or a module's globals, of which only those that the code names are looked at.
    """

    def __init__(self, target: Any, source: str, path: str, loose: bool = False, named: bool = False) -> None:
        self.target, self.source, self.path, self.loose, self.named = target, source, path, loose, named
        self.before = self.read()
        self.given: dict[Any, Any] = {}  # the stand-ins that were put into it
        self.visited: set[Any] = set()

    def read(self) -> dict[Any, Any]:
        return dict(self.target.items())

    def write(self, key: Any, value: Any) -> None:
        self.target[key] = value

    def remove(self, key: Any) -> None:
        del self.target[key]

    def getting(self, key: str) -> str:
        return f"{self.source}[{key}]"

    def setting(self, key: str, value: str) -> str:
        return f"{self.source}[{key}] = {value}"

    def changes(self) -> dict[Any, Any]:
        now = self.read()
        changed = {
            key: value
            for key, value in now.items()
            if value is not self.given.get(key, self.before.get(key, ABSENT))
        }
        return changed | {key: ABSENT for key in self.before if key not in now}

    def is_rearranged(self) -> bool:
        """Whether entries came, went or moved."""
        return list(map(id, self.read())) != list(map(id, self.before))

    def withdraw(self) -> None:
        """Takes the stand-ins out again."""
        now = self.read() if self.given else {}
        for key, given in self.given.items():
            if key in now:
                self.write(key, self.before[key] if now[key] is given else plain(now[key]))
        self.given = {}

    def clean(self) -> None:
        """Replaces the stand-ins that the function has stored, but for sizes, which it may expect back."""
        for key, value in self.changes().items():
            if type(value) is list:
                value[:] = map(plain, value)
            elif not (type(value) is SymInt and value.is_size) and (cleaned := plain(value)) is not value:
                self.write(key, cleaned)

    def restore(self) -> None:
        if not self.named and self.is_rearranged():
            self.target.clear()
        for key, value in self.changes().items():
            if value is ABSENT or key in self.before:
                self.write(key, self.before[key])
            else:
                self.remove(key)


class ListHolder(Holder):
    def read(self) -> dict[Any, Any]:
        return dict(enumerate(self.target))

    def is_rearranged(self) -> bool:
        return len(self.target) != len(self.before)

    def restore(self) -> None:
        self.target[:] = self.before.values()


class SetHolder(Holder):
    def read(self) -> dict[Any, Any]:
        return dict.fromkeys(self.target)

    def restore(self) -> None:
        if self.changes():
            self.target.clear()
            self.target.update(self.before)


class SlotHolder(Holder):
    """A closure's cell, or an object with `__slots__`."""

    def read(self) -> dict[Any, Any]:
        found = {}
        for kind in type(self.target).__mro__:
            for name, slot in vars(kind).items():
                if type(slot) is types.MemberDescriptorType or name == "cell_contents":
                    try:
                        found[name] = slot.__get__(self.target)
                    except AttributeError, ValueError:  # it is empty
                        continue
        return found

    def write(self, key: Any, value: Any) -> None:
        object.__setattr__(self.target, key, value)

    def remove(self, key: Any) -> None:
        object.__delattr__(self.target, key)

    def getting(self, key: str) -> str:
        if type(self.target) is types.CellType:
            return f"{self.source}.cell_contents"
        return f"object.__getattribute__({self.source}, {key})"

    def setting(self, key: str, value: str) -> str:
        return f"object.__setattr__({self.source}, {key}, {value})"


class ClassHolder(Holder):
    def read(self) -> dict[Any, Any]:
        return dict(vars(self.target))

    def write(self, key: Any, value: Any) -> None:
        type.__setattr__(self.target, key, value)

    def remove(self, key: Any) -> None:
        type.__delattr__(self.target, key)

    def setting(self, key: str, value: str) -> str:
        return f"type.__setattr__({self.source}_class, {key}, {value})"
