"""Finds the line of the user's code that called into Lissom."""

from __future__ import annotations

import os
import sys
from types import CodeType
from typing import Any

Site = tuple[CodeType, int]  # code, and the offset of an instruction in it

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def call_site() -> Site:
    frame: Any = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def call_path() -> tuple[Site, ...]:
    """Every call in progress, which tells apart the calls that one line makes in a model's layers."""
    frame: Any = sys._getframe(1)
    path = []
    while frame:
        path.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(path)


def describe(site: Site) -> str:
    code, offset = site
    line = next((line for start, stop, line in code.co_lines() if start <= offset < stop), None)
    return f'File "{code.co_filename}", line {line}'
