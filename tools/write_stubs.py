"""Writes the types and docstrings of the names registered at run time, for editors and type checkers.

Run `make stubs` after adding or changing a public operation. tests/test_stubs.py fails until then.
"""

import ast
import inspect
import sys
import typing
from pathlib import Path

import lissom as ls
from lissom.ops import FUNCTIONS
from lissom.shapes import dtypes, formats

PACKAGE = Path(ls.__file__).parent
HEAD = """# Written by tools/write_stubs.py; run `make stubs` rather than editing it.
# mypy: disable-error-code="override"

{imports}from typing import Any

from lissom.handles.tensor import Tensor

"""
METHODS = """# True in Lissom's own run of mypy, as its source attaches and overrides these.
DEFINING: builtins.bool

class Methods:
    if not DEFINING:
"""


class Writer:
    """Spells every type in full, since ops have names such as `bool`, `float` and `dtype`."""

    def __init__(self):
        self.modules = set()

    def spelled(self, value):
        if value is ls.Tensor or value is typing.Any:
            return value.__name__
        if value is None or value is type(None):
            return "None"
        if value is Ellipsis:
            return "..."
        if isinstance(value, list):
            return f"[{', '.join(map(self.spelled, value))}]"
        origin, args = typing.get_origin(value), typing.get_args(value)
        if origin is typing.Union or origin is type(int | None):
            return " | ".join(dict.fromkeys(map(self.spelled, args)))
        if isinstance(origin, typing.TypeAliasType):
            return self.spelled(origin.__value__)
        if isinstance(value, typing.TypeAliasType):
            return self.spelled(value.__value__)
        if origin is not None:
            outer = self.spelled(origin)
            plain = outer == "Any" or not args or origin.__module__ == "numpy"
            return outer if plain else f"{outer}[{', '.join(map(self.spelled, args))}]"
        module = sys.modules.get(getattr(value, "__module__", None))
        if isinstance(value, type) and getattr(module, value.__name__, None) is value:
            self.modules.add(module.__name__)
            return f"{module.__name__}.{value.__name__}"
        return "Any"

    def annotation(self, text, function):
        if text is inspect.Parameter.empty:
            return "Any"
        try:
            return self.spelled(
                eval(text, inspect.unwrap(function).__globals__) if type(text) is str else text
            )
        except NameError:  # imported for type checkers only
            return "Any"

    def definition(self, name, function, is_method, takes_out=False):
        documented = function
        if is_method and list(inspect.signature(function).parameters)[1:] == ["args", "keywords"]:
            function = vars(ls.Tensor).get(
                name.removesuffix("_"), function
            )  # an in-place form passes them on
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())
        if is_method:
            taken = parameters and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL
            parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY), *parameters[taken:]]
        if takes_out and "out" not in signature.parameters:
            out = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)
            parameters = sorted([*parameters, out], key=lambda parameter: parameter.kind)
        written = [
            parameter.replace(
                annotation=parameter.empty
                if is_method and not place
                else Text(self.annotation(parameter.annotation, function)),
                default=default_of(parameter),
            )
            for place, parameter in enumerate(parameters)
        ]
        returned = Text(self.annotation(signature.return_annotation, function))
        return f"def {name}{inspect.Signature(written, return_annotation=returned)}:\n{docstring(documented)}"

    def function(self, name, value):
        if inspect.isroutine(value):
            return self.definition(name, value, False, value.__module__ == "lissom")
        if (
            isinstance(value, type)
            and self.spelled(value).endswith(f".{name}")
            and value.__module__ != "lissom"
        ):
            return f"from {value.__module__} import {name} as {name}\n"
        return f"{name}: {self.spelled(type(value))}\n"

    def member(self, name, value):
        if isinstance(value, property):
            returned = self.annotation(inspect.signature(value.fget).return_annotation, value.fget)
            getter = f"@property\ndef {name}(self) -> {returned}:\n"
            setter = f"@{name}.setter\ndef {name}(self, value: Any) -> None: ...\n" if value.fset else ""
            return getter + docstring(value) + setter
        return (
            self.definition(name, value, True)
            if callable(value)
            else f"{name}: {self.spelled(type(value))}\n"
        )

    def file(self, body):
        return HEAD.format(imports="".join(f"import {name}\n" for name in sorted(self.modules))) + body


class Text(str):
    __repr__ = str.__str__


def default_of(parameter):
    plain = parameter.default is parameter.empty or type(parameter.default) in (bool, int, str, type(None))
    return parameter.default if plain else Text("...")


def indented(text):
    return "".join(f"    {line}" if line.strip() else line for line in text.splitlines(True))


def docstring(value):
    text = inspect.cleandoc(value.__doc__ or "").replace("\\", "\\\\").removesuffix('"')
    return indented(f'"""{text}"""\n' if text else "...\n")


def declared(path, body=lambda tree: tree.body):
    """The names that a type checker finds in the source itself."""
    names = set()
    for statement in body(ast.parse(path.read_text())):
        for node in [statement, *(statement.body if isinstance(statement, ast.If) else ())]:
            if isinstance(node, ast.ImportFrom):
                names |= {alias.asname or alias.name for alias in node.names}
            targets = getattr(node, "targets", [getattr(node, "target", None)])
            names |= {getattr(node, "name", None), *(getattr(target, "id", None) for target in targets)}
    return names


def stubs():
    """The text of each file."""
    writer, known = Writer(), declared(PACKAGE / "__init__.py")
    names = {*FUNCTIONS, *dtypes.BY_NAME, *dtypes.SHORT_NAMES, *formats.BY_NAME} - known
    functions = writer.file("".join(writer.function(n, getattr(ls, n)) for n in sorted(names) if n[0] != "_"))

    writer, source = Writer(), PACKAGE / "handles" / "tensor.py"
    known = declared(
        source, lambda tree: next(n.body for n in tree.body if getattr(n, "name", "") == "Tensor")
    )
    members = [
        writer.member(name, value)
        for name, value in sorted(vars(ls.Tensor).items())
        if name not in known and (name[0] != "_" or (name.endswith("__") and inspect.isfunction(value)))
    ]
    methods = writer.file(METHODS + indented(indented("".join(members))))
    return {PACKAGE / "functions.pyi": functions, PACKAGE / "handles" / "methods.pyi": methods}


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text)
