"""Writes the end of a replay: the lines that make the function's results, and repeat its effects."""

from __future__ import annotations

import collections
import types
from typing import Any

from lissom.autograd.tape import Accumulate, Edge, Step, released
from lissom.graph.node import UNSETTLED, Node, Signature, Type, signature, type_of
from lissom.handles.cell import Cell
from lissom.handles.tensor import Tensor
from lissom.handles.view import View
from lissom.shapes.devices import device
from lissom.shapes.dtypes import dtype
from lissom.shapes.formats import layout, memory_format
from lissom.shapes.memo import MEMO, remember
from lissom.shapes.proxy import Traced
from lissom.shapes.ragged import Ragged
from lissom.shapes.symint import SymInt, Unknown, is_counted, shown
from lissom.sparse.pattern import Pattern
from lissom.sparse.tensor import SparseTensor
from lissom.tracing.graphs import CannotReplay, pin
from lissom.tracing.holders import ABSENT, Holder, SlotHolder
from lissom.tracing.kinds import is_constant, is_native, is_transparent
from lissom.tracing.tensors import KINDS, Store, watchers
from lissom.tracing.trace import Trace


class Spent(Edge):
    """The history of a result that a backward pass has already been through."""

    def __init__(self, title: str, sources: tuple[Edge, ...]) -> None:
        super().__init__()
        self.title, self.sources = title, sources

    def name(self) -> str:
        return self.title

    def backward(self, gradient: Any, wanted: Any) -> Any:
        raise released(self.title)


def _view(form: Any, root: Type, sizes: Any, strides: Any, offset: Any) -> View:
    key = (_view, form, root, sizes, strides, offset)
    if key in MEMO:
        return MEMO[key]
    kinds, exact, flags = form
    steps: list[Signature] = []
    for (op, attrs), values in zip(kinds, sizes, strict=True):
        steps.append(signature(op, attrs, values, steps[-1].type if steps else root))
    return remember(key, View(root, tuple(steps), strides, offset, exact, flags))


def _overwritten(x: Tensor) -> Cell:
    cell = x._cell or x._storage()
    if cell.readers:
        cell.release()
    return cell


class Rebuilder:
    """The graph's results are `made[0]`, `made[1]` and so on, in the order of `roots`."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.script = trace, trace.script
        self.cells: list[str] = []  # those that the function writes
        self.lines: list[str] = []
        self.effects: list[str] = []
        self.roots: list[Any] = []
        self.has_history = self.changes_containers = False
        self._done = dict(trace.state.sources)
        self._kept: list[Any] = []
        self._found: dict[int, str] = {}  # the parts of inputs
        for store in trace.tensors.stores.values():
            self._found[id(store.cell)] = f"{store.name}._storage()"
        for found in trace.tensors.inputs:
            for field in ("_type", "_view", "_edge", "_accumulate", "_origin_edge"):
                self._found.setdefault(id(found.given.get(field)), f"{found.name}.{field}")

    def _define(self, value: Any, expression: str) -> str:
        name = self._done[id(value)] = self.script.fresh()
        self._kept.append(value)
        self.lines.append(f"{name} = {expression}")
        return name

    def _call(self, function: Any, *args: str) -> str:
        return f"{self.script.constant(function)}({', '.join(args)})"

    def _root(self, value: Any) -> str:
        self.roots.append(value)
        self._done[id(value)] = name = f"made[{len(self.roots) - 1}]"
        return name

    def _sizes(self, values: Any) -> str:
        if type(values) is tuple:
            return f"({''.join(self._sizes(part) + ', ' for part in values)})"
        return self._root(values) if is_counted(values) else self.script.source(values)

    def emit(self, value: Any) -> str:
        """An expression for what a replay has in the place of `value`."""
        kind = type(value)
        if kind in (SymInt, Unknown, Traced) or isinstance(value, Ragged):
            return self._call(shown, self._sizes(value)) if is_counted(value) else self._sizes(value)
        if (
            is_constant(value)
            or kind in (dtype, device, layout, memory_format)
            or (kind is type and is_native(value))
        ):
            return self.script.constant(value)
        if id(value) in self._done:
            return self._done[id(value)]
        if id(value) in self._found:
            return self._define(value, self._found[id(value)])
        if kind is Node:
            name = self._root(value)
            self._found.setdefault(id(value.type), f"{name}.type")
            return name
        if kind is Pattern:
            return self._define(value, self._call(Pattern.of, *map(self.emit, value.fields())))
        if kind in KINDS or kind is SparseTensor:
            return self._tensor(value)
        if kind is Cell:
            name = self._define(value, self._call(Cell, self.emit(value.node)))
            self.lines += [f"{name}.version = {value.version}"] if value.version else []
            return name
        if isinstance(value, Type):
            parts = self.emit(value.dtype), self._sizes(value.shape), self.emit(value.device)
            return self._define(value, self._call(type_of, *parts))
        if kind is View:
            form = (tuple([(step.op, pin(step.attrs)) for step in value.steps]), value.exact, value.flags)
            numbers = (tuple([step.sizes for step in value.steps]), value.strides, value.offset)
            root = self.emit(value.root)
            name = self._define(
                value, self._call(_view, self.script.constant(form), root, *map(self._sizes, numbers))
            )
            self._found.setdefault(id(value.type), f"{name}.type")
            return name
        return self._history(value) if isinstance(value, Edge) else self._object(value)

    def _tensor(self, x: Tensor) -> str:
        name = self._define(x, self._call(object.__new__, self.script.constant(type(x))))
        fields = vars(x)
        for field in sorted(fields, key=lambda field: field == "_type"):  # the others may have it already
            self.lines.append(self._assignment(name, field, fields[field]))
        return name

    def _assignment(self, name: str, field: str, value: Any) -> str:
        if (field.isidentifier() and hasattr(Tensor, field)) or field in ("_node", "_type"):
            return f"{name}.{field} = {self.emit(value)}"
        return f"setattr({name}, {self.script.constant(field)}, {self.emit(value)})"

    def _history(self, last: Edge) -> str:
        if type(last) is Accumulate and last.number > self.trace.first_edge and last.variable is not None:
            owner = self.emit(last.variable)
            return self._done.get(id(last)) or self._define(last, self._call(Accumulate, owner))
        edges, ends = [last], list[Any]()
        seen = {last, None}
        for edge in edges:
            if edge.number < self.trace.first_edge:
                raise CannotReplay("it uses a gradient history that no guard covers")
            for source in edge.sources:
                if source not in seen:
                    seen.add(source)
                    if id(source) in self._found or type(source) is Accumulate:
                        ends.append(source)
                    else:
                        edges.append(source)  # type: ignore[arg-type]
        if any(type(edge) is Step and edge.saved is None for edge in edges):
            sources = "".join(f"{self.emit(end)}, " for end in ends if id(end) in self._found)
            return self._define(last, self._call(Spent, self.script.constant(last.name()), f"({sources})"))
        self.has_history = True
        for edge in sorted(edges, key=lambda edge: edge.number):
            if type(edge) is not Step or edge.hooks or edge.keeper:
                raise CannotReplay(f"a result's history has a hook or a custom step, {edge.name()}")
            if id(edge) not in self._done:
                sig, saved = edge.sig, [self.emit(node) for node in edge.saved or ()]
                if sig.token != UNSETTLED:
                    step = self.script.constant(sig)
                else:
                    known = map(self.script.constant, (sig.op, pin(sig.attrs)))
                    step = self._call(
                        signature, *known, self._sizes(sig.sizes), *(f"{x}.type" for x in saved)
                    )
                sources = ", ".join(map(self.emit, edge.sources))
                site = self.script.constant(edge.site)
                self._define(edge, self._call(Step, step, f"[{', '.join(saved)}]", f"[{sources}]", site))
        return self._done[id(last)]

    def _object(self, value: Any) -> str:
        """A container or a plain object that the function made."""
        kind = type(value)
        if kind is slice:
            return f"slice({', '.join(map(self.emit, (value.start, value.stop, value.step)))})"
        if isinstance(value, (Tensor, type)) or not is_transparent(kind):
            raise CannotReplay(f"it returns or keeps a {kind.__qualname__}")
        constant = self.script.constant(kind)
        if isinstance(value, (tuple, frozenset)):
            parts = f"({''.join(self.emit(part) + ', ' for part in value)})"
            base = "tuple" if isinstance(value, tuple) else "frozenset"
            name = self._define(value, parts if kind is tuple else f"{base}.__new__({constant}, {parts})")
        else:
            bases = (
                collections.OrderedDict,
                collections.defaultdict,
                dict,
                list,
                set,
                types.SimpleNamespace,
                object,
            )
            base = self.script.constant(next(base for base in bases if isinstance(value, base)))
            name = self._define(value, f"{base}.__new__({constant})")
            self.lines += self._filling(value, name)
            if isinstance(value, collections.defaultdict):
                self.lines.append(f"{name}.default_factory = {self.emit(value.default_factory)}")
        slots = (
            SlotHolder(value, name, "").before if any("__slots__" in vars(x) for x in kind.__mro__) else {}
        )
        for field, part in (slots | getattr(value, "__dict__", {})).items():
            self.lines.append(f"object.__setattr__({name}, {self.script.constant(field)}, {self.emit(part)})")
        return name

    def _filling(self, value: Any, name: str) -> list[str]:
        """The lines that put a container's contents into an empty one."""
        if isinstance(value, dict):
            base = self.script.constant(
                collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
            )
            return [
                f"{base}.__setitem__({name}, {self.emit(key)}, {self.emit(x)})" for key, x in value.items()
            ]
        if isinstance(value, (list, set)):
            adding = "list.extend" if isinstance(value, list) else "set.update"
            return [f"{adding}({name}, [{', '.join(map(self.emit, value))}])"]
        return []

    # Effects

    def repeat_effects(self) -> None:
        for store in self.trace.tensors.stores.values():
            if store.is_written:
                self._write(store)
        for found in self.trace.tensors.inputs:
            now, edge = vars(found.tensor), found.given.get("_edge")
            changed = [
                field
                for field, value in now.items()
                if value is not found.given.get(field, getattr(Tensor, field, ABSENT))
            ]
            if found.given.keys() - now.keys() or watchers(edge) != found.watchers:
                raise CannotReplay(f"it changes the hooks or attributes of {found.path}")
            if set(changed) - {"_grad"}:
                self.effects.append(f"{found.name}._storage()")
            self.effects += [self._assignment(found.name, field, now[field]) for field in changed]
        for holder in self.trace.state.holders.values():
            self._change(holder)

    def _write(self, store: Store) -> None:
        name = f"cells[{len(self.cells)}]"
        self.cells.append(self._call(_overwritten, store.name))
        self.effects.append(f"{name}.node = {self.emit(store.cell.node)}")
        self.effects.append(f"{name}.version += {store.cell.version - store.before[1]}")

    def _change(self, holder: Holder) -> None:
        changes = holder.changes()
        rearranged = not holder.named and holder.is_rearranged()
        if not (changes or rearranged):
            return
        self.changes_containers |= not holder.named
        if rearranged and holder.loose:
            self.effects += [f"{holder.source}.clear()", *self._filling(holder.target, holder.source)]
        elif rearranged or any(value is ABSENT for value in changes.values()):
            raise CannotReplay(f"it adds to or removes from {holder.path}")
        else:
            for key, value in changes.items():
                self.effects.append(holder.setting(self.trace.state.key_source(key), self.emit(value)))
