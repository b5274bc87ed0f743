"""One run of a function with symbolic sizes.

It is a real run, on the real objects. If it meets something that cannot be replayed, every symbol takes its
present value and the function carries on. If not, its effects are undone, to be done again by the replay.
"""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from typing import Any

from lissom.autograd.modes import MODE
from lissom.autograd.tape import Edge
from lissom.graph.node import CLOCK, LEAF, Node, Signature, Type, type_of
from lissom.handles import casting
from lissom.handles.cell import host_array, uploaded
from lissom.handles.reading import peek
from lissom.handles.recording import operand
from lissom.handles.tensor import INFERRING, Tensor
from lissom.runtime import callers, lines
from lissom.runtime.devices import LOCK
from lissom.runtime.evaluate import SETTINGS
from lissom.shapes import dtypes, memo
from lissom.shapes.symint import settled
from lissom.shapes.traced import Script, script_among
from lissom.tracing.code import in_engine
from lissom.tracing.graphs import Key
from lissom.tracing.measures import Measures
from lissom.tracing.state import State
from lissom.tracing.tensors import Tensors
from lissom.tracing.watching import Watcher

MOST_OPS = 20_000  # a longer trace would take longer to build than it could ever save


def _settings() -> tuple[Any, ...]:
    return MODE.enabled, MODE.inference, dtypes.get_default_dtype(), SETTINGS.static, casting.present()


class Trace:
    """`seen` is what earlier traces found at each path, and `changing` the paths where that has differed."""

    def __init__(self, seen: dict[str, Any], changing: set[str]) -> None:
        self.seen, self.changing = seen, changing
        self.reason: str | None = None  # why it cannot be replayed
        self.script = Script(self._printed)
        self.state, self.tensors, self.watcher = State(self), Tensors(self), Watcher(self)
        self.measures = Measures(self)
        self.signatures: list[tuple[Signature, int]] = []  # those with symbols, and their arities
        self.scalars: dict[Node, Any] = {}
        self.uploads: dict[Node, Any] = {}  # with the array, if it is traced
        self.keys: list[tuple[Key, Any]] = []
        self.settings, self.is_static = _settings(), bool(SETTINGS.static)

    def open(self) -> None:
        LOCK.acquire()  # no other thread may run a graph that has symbols in it
        self._collecting = gc.isenabled()
        gc.disable()  # finalisers would look like calls that the function makes
        memo.TRACES[threading.get_ident()] = memo.WAITING[id(self)] = memo.MEMO[self] = self
        lines.watch_every_op(1)
        CLOCK.now += 1
        self.began, self.first_edge = CLOCK.now, Edge().number
        enabled, inference, dtype, static, casts = map(self.script.constant, self.settings)
        mode, inferring, default, settings = map(
            self.script.constant, (MODE, INFERRING, dtypes.get_default_dtype, SETTINGS)
        )
        self.script.require(
            f"{mode}.enabled is {enabled}", f"gradients are {'on' if MODE.enabled else 'off'}"
        )
        self.script.require(
            f"(True if {inferring} and {mode}.inference else False) is {inference} "
            f"and {default}() is {dtype} and {settings}.static == {static}",
            "inference mode, static_shapes and the default dtype are as they were",
        )
        if casting.present():
            self.script.require(
                f"{self.script.constant(casting.present)}() == {casts}", "autocast is the same"
            )
        else:
            table, present = map(self.script.constant, (casting.CASTING, casting.present))
            self.script.require(f"not ({table} and {present}())", "autocast is off")

    def close(self) -> None:
        """Ends the trace. What it has recorded becomes an ordinary graph."""
        if not self.script.open:
            return
        self.watcher.stop()
        self.watcher.unshadow()
        self.script.close()
        self.measures.close()
        lines.watch_every_op(-1)
        del memo.TRACES[threading.get_ident()], memo.WAITING[id(self)]
        memo.forget_since(self)
        for sig, arity in self.signatures:
            type = type_of(sig.type.dtype, sig.type.shape, sig.type.device)
            Signature.__init__(sig, sig.op, sig.attrs, tuple(map(settled, sig.sizes)), arity, type)
        self.tensors.withdraw()
        for holder in self.state.holders.values():
            holder.withdraw()
        if self._collecting:
            gc.enable()
        LOCK.release()

    def undo(self) -> None:
        self.close()
        self.tensors.restore()
        for holder in self.state.holders.values():
            holder.restore()
        for _, generator in self.keys:
            generator._advance(-1)
        MODE.enabled, MODE.inference = self.settings[:2]
        casting.set_present(self.settings[-1])

    def discard(self) -> None:
        """Lets go of the tensors, so that their memory can be reused without waiting for a collection."""
        for part in (self.state, self.tensors, self.watcher, self.measures, self):
            vars(part).clear()

    def refuse(self, reason: str, frame: Any = None) -> None:
        """Notes that there will be no replay. Sizes stay symbolic."""
        if self.reason is None:
            frame = frame or (sys._getframe() if self.watcher.started else None)
            while frame and in_engine(frame.f_code):
                frame = frame.f_back
            inside = frame and id(frame.f_code) in self.watcher.watched
            self.reason = (
                f"{reason} ({callers.describe((frame.f_code, frame.f_lasti))})" if inside else reason
            )

    def give_up(self, reason: str, frame: Any = None) -> None:
        self.refuse(reason, frame)
        self.close()

    def changes_settings(self) -> bool:
        return _settings() != self.settings

    def varies(self, path: str, value: Any) -> bool:
        """Whether the value at `path` has been seen to change, so that it should be a run-time argument."""
        if self.seen.setdefault(path, value) != value:
            self.changing.add(path)
        return path in self.changing and not self.is_static

    def aside(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls a function that may run work whose sizes are all known."""
        was_watching = self.watcher.started
        self.watcher.stop()
        del memo.TRACES[threading.get_ident()]
        try:
            return function(*args)
        finally:
            memo.TRACES[threading.get_ident()] = self
            if was_watching:
                self.watcher.start()

    # What the engine calls

    def reads(self, node: Node) -> None:
        if not (node.sig.op is LEAF and node in self.uploads and self.uploads[node] is None):
            self.give_up("it reads a tensor's values in Python")

    def _printed(self) -> None:
        frame: Any = sys._getframe(2)
        while frame.f_code.co_name == "__repr__" and in_engine(frame.f_code):
            frame = frame.f_back
        if not in_engine(frame.f_code):  # the engine words some errors before it knows that it needs them
            self.refuse("it turns a size into text", frame)

    def integers(self, x: Tensor) -> Any:
        """The values that give a ragged tensor its rows. Each replay reads or computes its own."""
        store = self.tensors.stores.get(x._cell)  # type: ignore[arg-type]
        found = next((found for found in self.tensors.inputs if found.tensor is x), None)
        if not (found and store) or store.is_written or x._view is not found.given.get("_view"):
            array = None if self.reason else self.measures.array(operand(x))
            return peek(x) if array is None else array
        node, view = store.stand_in.inputs[0], found.before.get("_view")
        array = self.aside(host_array, view.of(node) if view else node).copy()
        return self.script.traced(f"{self.script.constant(peek)}({found.name})", array)

    def check_length(self) -> None:
        if CLOCK.now - self.began > MOST_OPS:
            self.give_up(f"it records more than {MOST_OPS} ops")

    def scalar(self, value: Any) -> Node | None:
        """The node of a number that each replay works out anew."""
        if type(value) is not Key and not (isinstance(value, (int, float)) and script_among(value)):
            return None
        present = self.script.present(value)
        if type(present) is int and not -(1 << 63) <= value < 1 << 63:
            return None
        node = operand(int(present) if isinstance(present, int) else float(present))
        self.scalars[node] = value
        return node

    def upload(self, array: Any, type: Type) -> Node:
        script = self.script
        is_traced = script_among(array)
        present = type_of(type.dtype, script.present(type.shape), type.device)
        node = uploaded(script.present(array), present)
        if is_traced or type.unsettled:
            node = self.tensors.stand_in(node, type)
        self.uploads[node] = array if is_traced or type.unsettled else None
        return node

    def draw(self, generator: Any) -> Key:
        key = Key(generator._advance())
        key.name = self.script.fresh()
        self.keys.append((key, generator))
        return key
