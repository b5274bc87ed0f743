"""Finds the Python objects that a traced function can reach, and guards them.

Just before a piece of code first runs, the names in it are followed from every object found so far. So each
object is seen as it was before the call, and comparing afterwards shows what the function did to it.
"""

from __future__ import annotations

import collections
import functools
import math
import sys
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from lissom.handles.tensor import Tensor
from lissom.nn.module import Module
from lissom.shapes.proxy import Traced
from lissom.shapes.ragged import Ragged
from lissom.shapes.symint import SymInt, shown
from lissom.shapes.traced import traceable
from lissom.sparse import SparseTensor
from lissom.tracing import code as codes
from lissom.tracing import sparse
from lissom.tracing.holders import ClassHolder, Holder, ListHolder, SetHolder, SlotHolder, plain
from lissom.tracing.kinds import HARMLESS, PARTS, VALUES, is_constant, is_engine, is_native, is_transparent
from lissom.tracing.watching import SHADOWS, is_pure

MOST_OBJECTS = 50_000

_TABLES = {name: type(value) for name, value in vars(Module()).items() if name.startswith("_")}


def _holder_of(container: Any) -> type[Holder]:
    return ListHolder if isinstance(container, list) else Holder if isinstance(container, dict) else SetHolder


def _following(function: Any) -> Any:
    return functools.partial(traceable, function) if callable(function) else function


# `math` would read the value of a traced number, and so tie the trace to it.
_MATH = types.SimpleNamespace(**{name: _following(x) for name, x in vars(math).items() if name[0] != "_"})


class State:
    def __init__(self, trace: Any) -> None:
        self.trace, self.script = trace, trace.script
        self.sources: dict[int, str] = {}  # the replay's name for each object, by identity
        self.kept: list[Any] = []
        self.holders: dict[int, Holder] = {}
        self.functions: dict[int, list[tuple[types.FunctionType, str]]] = {}  # by the identity of their code
        self.names = {"forward", "backward", "setup_context", "jvp"}  # the engine calls these
        self.any_attribute = self.asks_for_attributes = False
        self.distinct: list[str] = []  # objects that are known by what they hold, and not by identity
        self.containers: list[str] = []  # which need to be distinct only if one is changed
        self._objects: list[Holder] = []  # those of attributes
        self._absent: dict[Holder, set[str]] = {}  # the globals that it looked for in vain
        self._empty: dict[Holder, list[str]] = {}
        self._entered: set[int] = set()
        self._if_called: dict[int, list[tuple[Holder, str]]] = {}

    # Following names

    def enter(self, code: types.CodeType, globals: dict[str, Any]) -> None:
        reach = codes.reach_of(code)
        self._entered.add(id(code))
        for holder, name in self._if_called.pop(id(code), ()):
            self.entry(holder, name)
        for function, path in self.functions.get(id(code), ()):
            self._open(function, path)
        holder = self._holder(Holder, globals, self.script.constant(globals), "", named=True)
        for name in sorted(reach.globals):
            if name in holder.before:
                self.entry(holder, name)
            elif not codes.in_package(code):
                self._absent.setdefault(holder, set()).add(name)
        for name in sorted(reach.imports):
            for module in filter(None, map(sys.modules.get, (name.partition(".")[0], name))):
                self.visit(module, self.script.constant(module), name)
        self.asks_for_attributes |= not codes.in_package(code) and bool(
            {"getattr", "hasattr"} & reach.globals
        )
        self.learn(reach.attributes, reach.any_attribute)

    def learn(self, names: Iterable[str], any_attribute: bool = False) -> None:
        new = set(names) - self.names
        if new or (any_attribute and not self.any_attribute):
            self.names |= new
            self.any_attribute |= any_attribute
            for holder in list(self._objects):
                self._attributes(holder)
            self.trace.tensors.follow_names()

    def _attributes(self, holder: Holder) -> None:
        is_class = isinstance(holder, ClassHolder)
        if self.any_attribute and not (is_class or "__spec__" in holder.before):
            wanted = set(holder.before)
        else:
            wanted = holder.before.keys() & self.names
            if is_class and self.any_attribute:
                wanted |= {name for name in holder.before if name[0] != "_"}
        for name in sorted(wanted - holder.visited):
            if not (is_class and self._is_method(holder, name)):
                self.entry(holder, name)

    def _is_method(self, holder: Holder, name: str) -> bool:
        """A method needs a guard only once it is called."""
        function = holder.before[name]
        if type(function) is not types.FunctionType or id(function.__code__) in self._entered:
            return False
        if codes.in_engine(function.__code__):
            return False
        waiting = self._if_called.setdefault(id(function.__code__), [])
        if (holder, name) not in waiting:
            waiting.append((holder, name))
            self.functions.setdefault(id(function.__code__), [])
        return True

    def entry(self, holder: Holder, key: Any, source: str = "", place: int = 0) -> None:
        if key in holder.visited or not self.script.open:
            return
        holder.visited.add(key)
        value = holder.before[key]
        if holder.named:
            path = holder.path if key == "cell_contents" else f"{holder.path}.{key}".lstrip(".")
        else:
            path = f"{holder.path}[{repr(key) if type(key) in (str, int) else f'<key {place}>'}]"
        source = source or holder.getting(self.script.constant(key))
        if (
            holder.named
            and _TABLES.get(key) is type(value)
            and not value
            and _TABLES.keys() <= holder.before.keys()
        ):
            # A model has hundreds of these, so each module's get one guard between them.
            self._empty.setdefault(holder, []).append(source)
            self._holder(_holder_of(value), value, source, path)
            self._keep(value, source)
            return
        # A dict's numbers are settings and counts, such as an optimiser's, which are apt to change.
        loose = holder.loose or (
            type(holder) is Holder and not holder.named and isinstance(value, (int, float))
        )
        given = self.visit(value, source, path, loose)
        if given is not value and self.script.open:
            holder.given[key] = given
            holder.write(key, given)

    def _holder(self, kind: type[Holder], target: Any, source: str, path: str, **traits: bool) -> Holder:
        if id(target) not in self.holders:
            self.holders[id(target)] = holder = kind(target, source, path, **traits)
            for name, shadow in SHADOWS.items():
                if holder.before.get(name) is shadow:
                    del holder.before[name]
        return self.holders[id(target)]

    def _object(self, kind: type[Holder], target: Any, source: str, path: str, loose: bool = False) -> Holder:
        holder = self._holder(kind, target, source, path, named=True, loose=loose)
        if holder not in self._objects:
            self._objects.append(holder)
            self._attributes(holder)
        return holder

    # Guarding values

    def visit(self, value: Any, source: str, path: str, loose: bool = False) -> Any:
        """Guards the value that `source` gives, and says what the function should get in its place."""
        script, kind = self.script, type(value)
        if not script.open:
            return value
        if len(script.lines) > MOST_OBJECTS:
            self.trace.give_up(f"it reaches too many objects, such as {path}")
        elif kind in (int, float, np.float64, SymInt, Traced) or isinstance(plain(value), Ragged):
            return self._number(value, source, path, loose)
        elif is_constant(value):
            self._equal(value, source, path)
            if kind is str and not loose:
                self.learn((value,))  # it may be an attribute's name
        elif id(value) in self.sources and not isinstance(value, tuple):
            script.require(f"{source} is {self.sources[id(value)]}", f"{path} is the same object as before")
            return _MATH if value is math else value
        elif isinstance(value, (types.FunctionType, types.BuiltinFunctionType, types.ModuleType, type)):
            return self._definition(value, source, path)
        elif kind is SparseTensor:
            sparse.visit(self, value, self._name(value, source, path), path, loose)
        elif isinstance(value, Tensor):
            self.trace.tensors.visit(value, self._name(value, source, path), path, loose)
        elif kind in PARTS or hasattr(kind, "_traced_parts"):
            name = self._name(value, source, path)
            for part in PARTS.get(kind) or value._traced_parts:
                self.visit(
                    getattr(value, part), f"{name}.{part}", path if part != "__func__" else f"{path}()"
                )
        elif is_engine(kind) and not isinstance(value, tuple):
            self._equal(value, source, path)
            self._keep(value, script.constant(value))
        elif is_transparent(kind):
            return self._contents(value, self._name(value, source, path), path, loose)
        else:
            self.trace.give_up(f"it reaches {path}, a {kind.__qualname__} whose contents cannot be guarded")
        return value

    def _keep(self, value: Any, name: str) -> None:
        self.sources[id(value)] = name
        self.kept.append(value)

    def _name(self, value: Any, source: str, path: str) -> str:
        name = source if source.isidentifier() else self.script.assign(source, f"{path} exists")
        if source not in ("args", "kwargs"):
            kind = type(value)
            self.script.require(
                f"type({name}) is {self.script.constant(kind)}", f"{path} is a {kind.__name__}"
            )
        self._keep(value, name)
        return name

    def _equal(self, value: Any, source: str, path: str) -> None:
        constant = self.script.constant(value)
        if isinstance(value, (*VALUES, Ragged)) and type(value) is not bool:
            name = self.script.fresh()
            self.script.names[f"{name}_was"] = value
            condition = f"({name} := {source}) is {name}_was or same({name}, {constant})"
        else:
            condition = f"{source} is {constant}"
        self.script.require(
            condition, f"{path} is {value!r:.40}" if is_constant(value) else f"{path} is unchanged"
        )

    def _number(self, value: Any, source: str, path: str, loose: bool) -> Any:
        script, number = self.script, plain(value)
        if type(number) is SymInt:
            self.trace.give_up(f"{path} is a size that has not been computed")
            return value
        is_size = isinstance(number, Ragged)
        if not (self.trace.varies(path, number if is_size else repr(number)) or loose or number is not value):
            self._equal(value, source, path)
            return value
        if number is not value:
            source = f"{script.constant(plain)}({source})"
        name = script.assign(source, f"{path} exists")
        script.require(
            f"type({name}) is {script.constant(type(number))}", f"{path} is a {type(number).__name__}"
        )
        return shown(script.variable(name, number, path))

    def _definition(self, value: Any, source: str, path: str) -> Any:
        """A function, a class or a module, which is known by its identity."""
        constant = self.script.constant(value)
        if source != constant:
            self._equal(value, source, path)
        if value is math or (type(value) is types.BuiltinFunctionType and value.__self__ is math):
            return _MATH if value is math else _following(value)
        self._keep(value, constant)
        if isinstance(value, types.ModuleType):
            self._object(Holder, vars(value), self.script.constant(vars(value)), value.__name__)
        elif isinstance(value, type):
            if any(is_native(base) and base.__module__ not in HARMLESS for base in value.__mro__):
                self.trace.give_up(f"it reaches {path}, whose effects cannot be seen")
            self._class(value)
        elif isinstance(value, types.BuiltinFunctionType):
            if not is_pure(value):
                self.trace.give_up(f"it reaches {path}, whose effects cannot be seen")
            elif not isinstance(value.__self__, types.ModuleType):
                self.visit(value.__self__, f"{constant}.__self__", path)
        elif codes.in_engine(value.__code__):
            for cell in value.__closure__ or ():  # a decorator may hold a function of the user's
                inner = SlotHolder(cell, "", "").before.get("cell_contents")
                if callable(inner) and not (is_engine(type(inner)) or is_constant(inner)):
                    self.visit(inner, self.script.constant(inner), path)
        else:
            self.functions.setdefault(id(value.__code__), []).append((value, path))
            if id(value.__code__) in self._entered:
                self._open(value, path)
                self.enter(value.__code__, value.__globals__)
        return value

    def _open(self, function: types.FunctionType, path: str) -> None:
        script, code = self.script, function.__code__
        name = script.constant(function)
        if id(code) in self.sources and self.sources[id(code)] == name:
            return
        self._keep(code, name)
        if not codes.in_package(code):
            script.require(f"{name}.__code__ is {script.constant(code)}", f"{path} has the same code")
            if function.__defaults__ or function.__kwdefaults__:
                self.visit(function.__defaults__, f"{name}.__defaults__", f"{path}.__defaults__")
                self.visit(function.__kwdefaults__, f"{name}.__kwdefaults__", f"{path}.__kwdefaults__")
        if vars(function).keys() - {"__wrapped__"}:
            self._object(Holder, vars(function), script.constant(vars(function)), path)
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            holder = self._holder(SlotHolder, cell, script.constant(cell), variable, named=True)
            if holder.before:
                self.entry(holder, "cell_contents")
            else:
                self.trace.give_up(f"its variable {variable} has no value yet")

    def _class(self, kind: type) -> None:
        for base in kind.__mro__:
            if not (
                id(base) in self.holders
                or is_native(base)
                or is_engine(base)
                or base.__module__ in ("abc", "enum", "typing")
            ):
                source = self.script.constant(vars(base))
                self.script.names[f"{source}_class"] = base
                holder = self._object(ClassHolder, base, source, base.__name__)
                for name, value in holder.before.items():  # Python calls these without their being named
                    special = name.startswith("__") and type(value) in (types.FunctionType, *PARTS)
                    if special and not self._is_method(holder, name):
                        self.entry(holder, name)

    def _contents(self, value: Any, name: str, path: str, loose: bool) -> Any:
        script, kind = self.script, type(value)
        self._class(kind)
        is_record = loose and hasattr(kind, "__dataclass_fields__")
        if hasattr(value, "__dict__") and kind is not collections.OrderedDict:
            self.distinct.append(name)
            self._object(Holder, vars(value), script.assign(f"{name}.__dict__"), path, is_record)
        if any(vars(base).get("__slots__") for base in kind.__mro__):
            self.distinct += [] if name in self.distinct else [name]
            self._object(SlotHolder, value, name, path, is_record)
        if not isinstance(value, (tuple, list, dict, set, frozenset)):
            return value
        script.require(
            f"len({name}) == {len(value)}" if value else f"not {name}", f"{path} has length {len(value)}"
        )
        if isinstance(value, tuple):
            parts = [
                self.visit(x, f"{name}[{place}]", f"{path}[{place}]", loose) for place, x in enumerate(value)
            ]
            if all(a is b for a, b in zip(parts, value, strict=True)):
                return value
            self._keep(given := tuple.__new__(kind, parts), name)
            return given
        if name != "kwargs" and name not in self.distinct:
            (self.distinct if loose else self.containers).append(name)
        holding = _holder_of(value)
        holder = self._holder(holding, value, name, path, loose=loose)
        keys = name if holding is ListHolder or not value else script.assign(f"[*{name}]")
        if isinstance(value, collections.defaultdict):
            self.visit(value.default_factory, f"{name}.default_factory", f"{path}.default_factory")
        if holding is not ListHolder and value and all(type(key) is str for key in value):
            script.require(
                f"{keys} == {script.constant(list(value))}", f"{path} has the keys {list(value)!r:.80}"
            )
            keys = name
        for place, key in enumerate(holder.before):
            if keys != name:
                self._key(key, f"{keys}[{place}]", f"key {place} of {path}")
            if holding is not SetHolder:
                self.entry(holder, key, f"{name}[{self.key_source(key)}]", place)
        return value

    def _key(self, key: Any, source: str, path: str) -> None:
        if id(key) in self.sources or isinstance(key, Tensor):
            self.visit(key, source, path)
        else:
            self.script.require(f"same({source}, {self.script.constant(key)})", f"{path} is unchanged")
            if not (is_constant(key) or isinstance(key, tuple)):
                self.visit(key, source, path)

    def key_source(self, key: Any) -> str:
        return self.sources.get(id(key)) or self.script.constant(key)

    # After the call

    def finish(self, changes_containers: bool) -> None:
        """Adds the guards that depend on all the names that the code turned out to use."""
        script = self.script
        for holder in self._objects:
            owner = holder.target.__module__ if type(holder) is ClassHolder else holder.before.get("__name__")
            if str(owner).partition(".")[0] == "lissom":
                continue
            if owner is not None or not (self.any_attribute or type(holder) is SlotHolder):
                self._absent.setdefault(holder, set()).update(self.names - holder.before.keys())
            elif type(holder) is not SlotHolder:
                names = script.constant(frozenset(holder.before))
                script.require(f"{holder.source}.keys() == {names}", f"{holder.path} has no new attribute")
        for holder, tables in self._empty.items():
            script.require(f"not ({' or '.join(tables)})", f"{holder.path} has no new hook or member")
        for holder, absent in self._absent.items():
            condition = f"{holder.source}.keys().isdisjoint({script.constant(frozenset(absent))})"
            script.require(
                condition, f"{holder.path or 'the module'} has no new attribute that the code names"
            )
        self.require_distinct(self.distinct + (self.containers if changes_containers else []), "objects")

    def require_distinct(self, sources: list[str], what: str) -> None:
        if len(sources) > 3:
            condition = f"len(set(map(id, ({', '.join(sources)})))) == {len(sources)}"
        else:
            condition = " and ".join(f"{a} is not {b}" for n, a in enumerate(sources) for b in sources[:n])
        if condition:
            self.script.require(condition, f"no more of its {what} are one and the same")
