"""The named tuples that ops with several results give, such as `return_types.max(values, indices)`."""

from __future__ import annotations

import collections
from typing import Any


def _describe(results: Any) -> str:
    fields = ",\n".join(f"{name}={value!r}" for name, value in zip(results._fields, results, strict=True))
    return f"lissom.return_types.{type(results).__name__}(\n{fields})"


def define(name: str, *fields: str) -> Any:
    """The class `return_types.<name>`, which is called with one argument a field."""
    kind: Any = collections.namedtuple(name, fields, module=__name__)  # type: ignore[misc]
    kind.__repr__ = _describe  # type: ignore[method-assign]
    return globals().setdefault(name, kind)
