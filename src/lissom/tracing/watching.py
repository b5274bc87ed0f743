"""Follows the calls that a traced function makes, and ends the trace at one whose effects cannot be seen."""

from __future__ import annotations

import builtins
import collections
import functools
import itertools
import sys
import types
from typing import Any

from lissom.handles.tensor import Tensor
from lissom.shapes.proxy import Traced
from lissom.shapes.symint import SymInt
from lissom.tracing import code as codes

_BUILTINS = """
    abs all any ascii bin callable chr delattr dir divmod format getattr hasattr hex isinstance issubclass
    iter len max min next oct ord pow repr round setattr sorted sum vars
"""
_PURE = {getattr(builtins, name) for name in _BUILTINS.split()} | {functools.reduce}
_PURE_MODULES = ("math", "cmath", "_operator", "itertools", "_heapq", "_bisect")
# Changes to the mutable ones among these are found by comparing them before and after.
_OWNERS: tuple[type, ...] = (
    *(bool, int, float, complex, str, bytes, tuple, range, slice, frozenset, list, dict, set),
    *(type({}.keys()), type({}.items()), types.GeneratorType, types.MappingProxyType),
    *(collections.deque, itertools.chain),
)

# The engine's functions that read or change something other than tensors.
_STATEFUL = {
    **dict.fromkeys(
        [f"Generator.{name}" for name in ("manual_seed", "initial_seed", "get_state", "set_state")],
        "it uses a random generator's state",
    ),
    **dict.fromkeys(
        (
            "backend",
            "eager",
            "static_shapes",
            "set_num_threads",
            "set_default",
            "set_float32_matmul_precision",
        ),
        "it changes a setting",
    ),
    **dict.fromkeys(
        ("counters", "get_num_threads", "get_float32_matmul_precision", "Tensor.is_lazy", "Tensor._version"),
        "it asks about the runtime",
    ),
    **dict.fromkeys(("make_dual", "unpack_dual"), "it uses dual tensors"),
}
_MARKS = {"Tensor.is_inference": "_inference", "Tensor._check_changeable": "_fixed"}


def is_pure(native: Any) -> bool:
    """Whether a built-in function or method acts only on its arguments."""
    owner = native.__self__
    if isinstance(owner, types.ModuleType):
        return native in _PURE or owner.__name__ in _PURE_MODULES
    if isinstance(owner, type):
        return owner is object or issubclass(owner, _OWNERS)
    return owner is None or isinstance(owner, _OWNERS)


def _length(value: Any) -> Any:
    """Python insists that `len` gives an int, which would tie the trace to one size."""
    if isinstance(value, Tensor) and value._type.shape:
        return value.size(0)
    return value._script.apply(len, value) if type(value) is Traced else len(value)


class _Typing(type):
    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        is_stand_in = len(args) == 1 and type(args[0]) in (SymInt, Traced)
        return args[0].__class__ if is_stand_in else type(*args, **keywords)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type)


# While a trace runs, these stand before the built-ins in the modules that it passes through.
SHADOWS = {"len": _length, "type": _Typing("type", (), {})}


class Watcher:
    def __init__(self, trace: Any) -> None:
        self.trace = trace
        self.watched: dict[int, types.CodeType] = {}
        self.quiet: dict[int, types.CodeType] = {}
        self.nested: set[int] = set()  # the code of functions that the watched ones may define
        self.shadowed: list[tuple[dict[str, Any], str]] = []
        self.previous: Any = None
        self.started = False

    def start(self) -> None:
        quiet, watched = self.quiet, self.watched

        def hook(frame: Any, event: str, native: Any) -> None:
            if event == "call":
                if id(frame.f_code) not in quiet:
                    self.safely(self.entered, frame)
            elif event == "c_call" and id(frame.f_code) in watched:
                self.safely(self.called, frame, native)

        self.previous, self.started = sys.getprofile(), True
        sys.setprofile(hook)

    def stop(self) -> None:
        if self.started:
            self.started = False
            sys.setprofile(None)
            if hasattr(self.previous, "enable"):  # cProfile's
                self.previous.enable()
            else:
                sys.setprofile(self.previous)

    def unshadow(self) -> None:
        while self.shadowed:
            names, name = self.shadowed.pop()
            if names.get(name) is SHADOWS[name]:
                del names[name]

    def safely(self, step: Any, *args: Any) -> None:
        try:
            step(*args)
        except Exception as error:  # it must not reach the function, which might catch it and go on unwatched
            self.trace.give_up(f"looking at the objects that it reaches raised {type(error).__name__}")

    def entered(self, frame: Any) -> None:
        code, state = frame.f_code, self.trace.state
        if codes.in_engine(code):
            if code.co_qualname in _STATEFUL:
                self.trace.give_up(_STATEFUL[code.co_qualname], frame)
            elif code.co_qualname in _MARKS:
                self.trace.tensors.asked.add(_MARKS[code.co_qualname])
            elif code.co_qualname == "get_autocast_dtype":
                script, getter = self.trace.script, frame.f_globals[code.co_qualname]
                for kind in ("cpu", "cuda"):
                    condition = f"{script.constant(getter)}({kind!r}) is {script.constant(getter(kind))}"
                    script.require(condition, "autocast's default dtype is the same")
            elif frame.f_globals.get("__name__") == "lissom.autograd.engine":
                self.trace.tensors.differentiated()
            elif frame.f_globals.get("__name__", "").startswith(("lissom.ops.", "lissom.nested.")):
                self.shadow(frame, "len")
        elif not codes.is_machinery(code):
            if id(code) not in state.functions and id(code) not in self.nested:
                if not codes.is_library(code) or id(frame.f_back.f_code) in self.watched:
                    self.trace.give_up(
                        f"it calls {code.co_qualname} in a way that no guard covers", frame.f_back
                    )
                return
            self.watched[id(code)] = code
            self.nested.update(id(part) for part in code.co_consts if isinstance(part, types.CodeType))
            state.enter(code, frame.f_globals)
            self.shadow(frame, "len")
            if code.co_filename == "<string>" or not codes.is_library(code):
                self.shadow(frame, "type")
        self.quiet[id(code)] = code

    def shadow(self, frame: Any, name: str) -> None:
        names = frame.f_globals
        if name in frame.f_code.co_names and name not in names and self.trace.script.open:
            names[name] = SHADOWS[name]
            self.shadowed.append((names, name))

    def called(self, frame: Any, native: Any) -> None:
        if native is print:  # sizes stay symbolic, so that they print as expressions
            self.trace.refuse("it calls print()", frame)
        elif not (is_pure(native) or (native is id and codes.in_package(frame.f_code))):
            self.trace.give_up(f"it calls {native.__qualname__}(), whose effects cannot be seen", frame)
