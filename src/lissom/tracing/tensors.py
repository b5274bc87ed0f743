"""The tensors that a traced function finds: their guards, and the nodes that stand for their values."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

from lissom.autograd.tape import Accumulate
from lissom.autograd.tracking import edge_of
from lissom.graph.node import NEVER, Node, Op, Signature, Type, signature, type_of
from lissom.handles.cell import Cell
from lissom.handles.tensor import Tensor
from lissom.handles.view import View
from lissom.nn.parameter import Parameter
from lissom.shapes import sizes, strides
from lissom.shapes.sizes import Shape
from lissom.shapes.symint import is_unknown, settled

KINDS = (Tensor, Parameter)
FIELDS = {name for name in (*vars(Tensor), *Tensor.__annotations__) if name.startswith("_")}

# A tensor's value, with sizes that may be symbolic. It is an ordinary node, so that a trace can end anywhere.
INPUT = Op("input", lambda _, __, x: (x.dtype, x.shape), lambda _, __, x: x, cheap=True)


def _known(shape: Shape) -> Shape:
    if sizes.PLAIN.issuperset(map(type, shape)):
        return shape
    return tuple([size if type(size) is int else _known_size(size) for size in shape])


def _known_size(size: Any) -> Any:
    return size.static_value() if is_unknown(size) else settled(size)


def _alike(a: Type, b: Type) -> bool:
    return a.dtype is b.dtype and a.device is b.device and a.shape == b.shape


def _form(view: View | None) -> Any:
    """All there is to a view but its numbers."""
    if view is None:
        return None
    steps = []
    for step in view.steps:
        steps.append((step.op, step.attrs, sizes.depths(step.sizes)))
    return steps, view.exact, view.flags, view.usual and view.type.ragged in ((), (1,))


def _numbers(view: View, is_packed: bool) -> Shape:
    """The strides of a packed view follow from the rest."""
    found: Shape = ()
    for step in view.steps:
        found += step.sizes
    return _known((*found, view.offset) if is_packed else (*found, view.offset, *view.strides))


def _edge_kind(x: Tensor) -> Any:
    """Whether a tensor is a leaf, and whether its gradient runs a hook or is kept."""
    edge = edge_of(x)
    return edge and (bool(edge.hooks or edge.keeper) if type(edge) is not Accumulate else Accumulate)


def watchers(edge: Any) -> Any:
    """What will hear of an edge's gradient."""
    return edge and (len(edge.hooks or ()), id(edge.keeper))


def value_of(cell: Cell) -> Node:
    return cell.snapshot(None) if cell.shared and cell.is_shared() else cell.node


@dataclass
class Input:
    tensor: Tensor
    name: str
    path: str
    before: dict[str, Any]
    given: dict[str, Any]
    followed: set[str]
    watchers: Any


@dataclass
class Store:
    """The cell of one input or more. `name` is that of the first."""

    cell: Cell
    name: str
    path: str
    stand_in: Node
    before: tuple[Any, ...]

    @property
    def is_written(self) -> bool:
        return self.cell.version != self.before[1] or self.cell.node not in (self.stand_in, self.before[0])


class Tensors:
    def __init__(self, trace: Any) -> None:
        self.trace, self.script = trace, trace.script
        self.inputs: list[Input] = []
        self.stores: dict[Cell, Store] = {}
        self.snapshots: dict[Cell, Node] = {}  # what a read gives, where outsiders share the memory
        self.is_differentiated = False
        self.asked: set[str] = set()  # the marks that few calls look at, and this one did

    def visit(self, x: Tensor, name: str, path: str, loose: bool) -> None:
        script, state = self.script, self.trace.state
        if type(x) not in KINDS:
            self.trace.give_up(f"{path} is a {type(x).__name__}")
            return
        self._guard_history(x, name, path)
        cell, view = x._storage(), x._view
        before = dict(vars(x))
        state.distinct.append(name)
        links = [field for field in ("_base", "_origin") if getattr(x, field) is not None]
        same = [f"{name}.{field} is None" for field in ("_view", "_base") if getattr(x, field) is None]
        same += [f"{name}._origin is None"] if links == ["_base"] else []
        same.append(f"{name}._names == {script.constant(x._names)}" if x._names else f"not {name}._names")
        script.require(" and ".join(same), f"{path} is {'a' if view else 'no'} view, named as before")
        if cell in self.stores:
            other = self.stores[cell]
            script.require(
                f"{name}._cell is {other.name}._cell is not None", f"{path} shares {other.path}'s memory"
            )
        else:
            root = (f"{name}._view.root", view.root) if view else (f"{name}._type", x._type)
            self._store(cell, name, *root, path, loose)
        x._type = self.stores[cell].stand_in.type
        if view:
            x._view = self._view(view, x._type, f"{name}._view", path, loose)
            x._type = x._view.type
        self.inputs.append(Input(x, name, path, before, dict(vars(x)), set(), watchers(x._edge)))
        for field in links:
            state.visit(getattr(x, field), f"{name}.{field}", f"{path}.{field}", loose)
        self.follow_names(self.inputs[-1 - len(links) :] if links else self.inputs[-1:])

    def _guard_history(self, x: Tensor, name: str, path: str) -> None:
        script, kind = self.script, _edge_kind(x)
        if x._origin is not None or kind in (True, False):
            condition = f"{script.constant(_edge_kind)}({name}) is {script.constant(kind)}"
        else:
            condition = f"type({name}._edge) is {script.constant(kind)}" if kind else f"{name}._edge is None"
        what = "needs no gradient" if kind is None else "is a leaf" if kind is Accumulate else "has a history"
        script.require(condition, f"{path} {what}")
        if self.is_differentiated:
            self._check_leaf(x, name, path)

    def _store(self, cell: Cell, name: str, root: str, own: Type, path: str, loose: bool) -> None:
        script, type = self.script, cell.node.type
        shape, known = self.trace.aside(_known, type.shape), self.script.constant(_known)
        if self.trace.varies(f"{path}.shape", shape) or (loose and not self.trace.is_static):
            found = script.assign(root, f"{path} exists")
            script.require(
                f"{found}.dtype is {script.constant(type.dtype)} "
                f"and {found}.device is {script.constant(type.device)}",
                f"{path} is {type.dtype} on {type.device}",
            )
            all_sizes = script.assign(f"{known}({found}.shape) if {found}.unsettled else {found}.shape")
            script.require(
                f"len({all_sizes}) == {len(shape)} and {found}.ragged == {type.ragged}",
                f"{path} has {len(shape)} dimensions, {len(type.ragged)} of them ragged",
            )
            type = type_of(type.dtype, self._symbols(shape, all_sizes, f"{path}.shape"), type.device)
        else:
            type = own if own.__class__ is Type else type_of(type.dtype, shape, type.device)
            constant = script.constant(type)
            script.require(
                f"{root} is {constant} or {script.constant(_alike)}({root}, {constant})",
                f"{path} is {type.dtype} on {type.device} with shape {list(shape)}",
            )
        before = (cell.node, cell.version, cell.puts, cell.readers)
        stand_in = self.stand_in(value_of(cell), type)
        self.stores[cell] = Store(cell, name, path, stand_in, before)
        if cell.shared:
            self.snapshots[cell] = stand_in
        else:
            cell.node, cell.readers = stand_in, None

    @staticmethod
    def stand_in(value: Node, type: Type) -> Node:
        node = Node(Signature(INPUT, None, (), 1, type), (value,))
        node.born = NEVER  # so that an old node in the trace is one that came in unguarded
        return node

    def _symbols(self, values: Shape, source: str, path: str) -> Shape:
        symbols = [
            self.script.variable(f"{source}[{dim}]", value, f"{path}[{dim}]", signed=False)
            for dim, value in enumerate(values)
        ]
        sizes.depths(symbols)  # guards how deeply each is nested
        return tuple(symbols)

    def _view(self, view: View, root: Type, source: str, path: str, loose: bool) -> View:
        steps, _, _, is_packed = form = _form(view)
        script, numbers = self.script, self.trace.aside(lambda view: _numbers(view, is_packed), view)
        script.require(
            f"{script.constant(_form)}({source}) == {script.constant(form)}",
            f"{path} is the same kind of view",
        )
        found = script.assign(f"{script.constant(_numbers)}({source}, {is_packed})")
        if self.trace.varies(f"{path}.view", numbers) or (loose and not self.trace.is_static):
            numbers = self._symbols(numbers, found, f"{path}.view")
        else:
            script.require(f"{found} == {script.constant(numbers)}", f"{path} views the same elements")
        rest, made, type = iter(numbers), [], root
        for (op, attrs, _), step in zip(steps, view.steps, strict=True):
            made.append(signature(op, attrs, tuple([next(rest) for _ in step.sizes]), type))
            type = made[-1].type
        offset = next(rest)
        steps = strides.packed_strides(type.shape) if is_packed else tuple(rest)
        return View(root, tuple(made), steps, offset, view.exact, view.flags)

    def follow_names(self, inputs: list[Input] | None = None) -> None:
        """Guards `grad`, and the attributes that users have put on tensors, once the code names them."""
        state = self.trace.state
        for found in list(self.inputs if inputs is None else inputs):
            own = {
                name for name in found.before.keys() - FIELDS if name in state.names or state.any_attribute
            }
            for name in sorted((own | ({"_grad"} if "grad" in state.names else set())) - found.followed):
                found.followed.add(name)
                source = f"getattr({found.name}, {self.script.constant(name)})"
                source = f"{found.name}._grad" if name == "_grad" else source
                state.visit(found.before.get(name), source, f"{found.path}.{name.lstrip('_')}")

    def differentiated(self) -> None:
        if not self.is_differentiated:
            self.is_differentiated = True
            for found in self.inputs:
                self._check_leaf(found.tensor, found.name, found.path, found.before.get("_edge"))
            self.trace.state.learn(["grad"])

    def _check_leaf(self, x: Tensor, name: str, path: str, *was: Any) -> None:
        """A backward pass through a history made elsewhere would reach tensors that have no guards."""
        edge = was[0] if was else x._edge
        if edge and x._origin is None and type(edge) is not Accumulate:
            self.trace.give_up(f"it takes gradients, and {path} has a history from outside")
        elif edge and edge.hooks:
            self.trace.give_up(f"it takes gradients, and {path} has a hook")
        elif edge:
            self.script.require(f"not {name}._edge.hooks", f"{path} has no hook")

    def finish(self) -> None:
        state, written = self.trace.state, [store for store in self.stores.values() if store.is_written]
        for found, mark in itertools.product(self.inputs, sorted(self.asked)):
            was = found.before.get(mark, False)
            self.script.require(f"{found.name}.{mark} is {was}", f"{found.path} was made in the same mode")
        for store in written:
            name = store.name
            self.script.require(
                f"not ({name}._cell and {name}._cell.shared and {name}._cell.is_shared())",
                f"{store.path}, which it writes, shares no memory with an array",
            )
        if written:
            state.require_distinct(
                [f"({store.name}._cell or {store.name})" for store in self.stores.values()],
                "tensors' storages",
            )
        for found in self.inputs if state.any_attribute or state.asks_for_attributes else ():
            absent = self.script.constant(frozenset(state.names - found.before.keys() - FIELDS))
            self.script.require(
                f"vars({found.name}).keys().isdisjoint({absent})", f"{found.path} has no new attribute"
            )

    def withdraw(self) -> None:
        """Gives each tensor that the function left alone its own type and value back."""
        for found in self.inputs:
            for field in ("_type", "_view"):
                if field in found.given and getattr(found.tensor, field) is found.given[field]:
                    setattr(found.tensor, field, found.before[field])
        for store in self.stores.values():
            if store.cell.node is store.stand_in:
                store.cell.node, store.cell.readers = store.before[0], store.before[3]

    def restore(self) -> None:
        for found in self.inputs:
            fields = vars(found.tensor)
            for field in fields.keys() - found.before.keys():
                del fields[field]
            fields.update(found.before)
        for store in self.stores.values():
            store.cell.node, store.cell.version, store.cell.puts, store.cell.readers = store.before
