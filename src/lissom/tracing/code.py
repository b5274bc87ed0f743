"""What can be told of a piece of code without running it."""

from __future__ import annotations

import dis
import functools
import os
import sysconfig
from dataclasses import dataclass, field
from types import CodeType

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# These parts of Lissom act only on the graph, which is what a trace keeps. The rest, such as `nn`, hold state
# in Python objects, and are treated as the user's code is.
_ENGINE_PARTS = "shapes/ graph/ compiler/ backends/ runtime/ handles/ ops/ autograd/ nested/ sparse/ tracing/"
_ENGINE_FILES = "counting.py func.py linalg.py optim/updates.py amp/modes.py amp/rules.py"
_ENGINE = (
    "<lissom ",
    *(_PACKAGE + part.replace("/", os.sep) for part in f"{_ENGINE_PARTS} {_ENGINE_FILES}".split()),
)
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_NUMPY = os.path.dirname(np.__file__) + os.sep
_MACHINERY_MODULES = ("abc", "enum", "types", "typing", "weakref", "_weakrefset")
_MACHINERY = ("<frozen abc>", *(f"{_STANDARD}{name}.py" for name in _MACHINERY_MODULES))

_ANY_ATTRIBUTE = {"__dict__", "__getattribute__", "attrgetter", "dir", "methodcaller", "vars"}
_BY_NAME = {"delattr", "getattr", "hasattr", "setattr"}


def is_engine_file(file: str) -> bool:
    return file.startswith(_ENGINE)


def in_engine(code: CodeType) -> bool:
    return is_engine_file(code.co_filename)


def in_package(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


def is_machinery(code: CodeType) -> bool:
    """Whether it is Python's own machinery behind `isinstance`, enums, annotations and weak tables."""
    return code.co_filename in _MACHINERY


def is_library(code: CodeType) -> bool:
    """Whether the engine may call it for its own purposes."""
    file = code.co_filename
    return file.startswith((_NUMPY, "<frozen ", "<string>")) or (
        file.startswith(_STANDARD) and "-packages" not in file
    )


@dataclass
class Reach:
    """The names by which a piece of code can get at objects."""

    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    any_attribute: bool = False  # it works out attributes' names as it runs


@functools.lru_cache(4096)
def reach_of(code: CodeType) -> Reach:
    reach = Reach(attributes={text for text in code.co_consts if isinstance(text, str)})
    steps = list(dis.get_instructions(code))
    for place, step in enumerate(steps):
        if step.opname == "MATCH_CLASS":
            reach.any_attribute = True
        elif step.opcode in dis.hasname:
            if step.opname == "IMPORT_NAME":
                reach.imports.add(step.argval)
            else:
                (
                    reach.globals if step.opname.endswith(("GLOBAL", "GLOBALS", "NAME")) else reach.attributes
                ).add(step.argval)
            if step.argval in _ANY_ATTRIBUTE or (
                step.argval in _BY_NAME and not _spelled_out(steps[place + 1 :])
            ):
                reach.any_attribute = True
    # A module finds its members in tables whose names it spells out.
    reach.any_attribute &= code.co_filename != os.path.join(_PACKAGE, "nn", "module.py")
    return reach


def _spelled_out(steps: list[dis.Instruction]) -> bool:
    """Whether the arguments that follow are a plain object, a literal name, and then only plain loads."""
    loads = []
    for step in steps:
        if "CALL" in step.opname:
            break
        if not step.opname.startswith("LOAD"):
            return False
        if step.opname != "LOAD_ATTR":
            loads += [step] * step.opname.count("LOAD")  # one instruction may load two variables
    return len(loads) > 1 and loads[1].opname == "LOAD_CONST"
