"""Python that is written at run time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def define(name: str, parameters: list[str], lines: list[str], names: dict[str, Any]) -> Callable[..., Any]:
    """Compiles a function. Its text holds only names and numbers of our own making."""
    source = "\n    ".join([f"def {name}({', '.join(parameters)}):", *lines])
    exec(compile(source, f"<lissom {name}>", "exec"), names)
    return names.pop(name)
