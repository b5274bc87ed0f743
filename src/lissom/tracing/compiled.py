"""`lissom.compile`, and its choice at each call: replay, trace again, or run the function as it is."""

from __future__ import annotations

import functools
import types
import warnings
from collections.abc import Callable
from typing import Any

from lissom.counting import COUNTS
from lissom.graph.node import CLOCK
from lissom.nn.module import Module
from lissom.runtime.budget import is_eager
from lissom.runtime.causes import RecompileWarning
from lissom.runtime.devices import LOCK
from lissom.shapes.memo import TRACES
from lissom.shapes.traced import current_trace
from lissom.tracing.graphs import CannotReplay
from lissom.tracing.holders import plain
from lissom.tracing.replay import Miss, Replay
from lissom.tracing.running import compute
from lissom.tracing.trace import Trace

MOST_REPLAYS = 16
# A trace costs many plain calls. So many may come in a row; then they are rationed, ever more thinly.
FREE_TRACES = 16
FIRST_WAIT = 128  # in calls
_SYMBOLIC = {"is_symbolic", "static_value"}


class Compiled:
    """`fallback` says why the function's last call ran lazily, and `cause` why it was last traced."""

    _traced_parts = ("function",)

    def __init__(self, function: Callable[..., Any]) -> None:
        if isinstance(function, types.FunctionType):
            functools.update_wrapper(self, function)
        self.function = function
        self.replays: list[Replay] = []  # the most recently used first
        self.calls = self.traces = 0
        self.fallback: str | None = None
        self.cause: str | None = None
        self._refusal: str | None = None  # why the last trace gave no replay
        self._allowed, self._wait, self._paid = FREE_TRACES, FIRST_WAIT, 0
        self._needs_symbols = self._has_warned = False
        self._seen: dict[str, Any] = {}
        self._changing: set[str] = set()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (TRACES and current_trace()) or (CLOCK.patience < 0 and is_eager()):
            return self.function(*args, **kwargs)
        self.calls += 1
        nearest = None
        with LOCK:
            for replay in self.replays:
                result = replay.call(args, kwargs)
                if type(result) is not Miss:
                    self.fallback = None
                    if nearest:
                        self.replays.remove(replay)
                        self.replays.insert(0, replay)
                    return result
                if not nearest or result > nearest[1]:
                    nearest = replay, result
        cause = nearest[0].describe(nearest[1]) if nearest else self._refusal
        if self._may_trace():
            self.cause = cause
            return self._trace(args, kwargs)
        self.fallback = self._refusal or f"it has been traced too often, and {cause}"
        if not (self._refusal or self._has_warned):
            self._has_warned = True
            warnings.warn(f"{self!r} now runs lazily: {self.fallback}", RecompileWarning, stacklevel=2)
        return self.function(*args, **kwargs)

    def _may_trace(self) -> bool:
        earned = (self.calls - self._paid) // self._wait
        if earned:
            self._paid, self._wait = self.calls, self._wait * (1 if self._allowed else 2)
            self._allowed = min(self._allowed + earned, FREE_TRACES)
        if not self._allowed:
            return self._needs_symbols
        self._allowed -= 1
        return True

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.traces += 1
        COUNTS.traces += 1
        trace = Trace(self._seen, self._changing)
        try:
            outcome = self._run_traced(trace, args, kwargs)
        finally:
            trace.close()
            reason, self._needs_symbols = trace.reason, not _SYMBOLIC.isdisjoint(trace.state.names)
            written = [cell.node for cell, store in trace.tensors.stores.items() if store.is_written]
            trace.discard()
        if isinstance(outcome, Replay):
            with LOCK:
                result = outcome.call(args, kwargs)
                if type(result) is not Miss:
                    self.replays[MOST_REPLAYS - 1 :] = []
                    self.replays.insert(0, outcome)
                    self.fallback = self._refusal = None
                    return result
            reason, outcome = f"its replay did not fit the call, as {outcome.describe(result)}", None
        self._allowed += 1  # a call that raises is not held against the function
        result = outcome[0] if outcome else self.function(*args, **kwargs)
        self._allowed -= 1
        if self._refusal:  # the first time may have been for work that is done only once
            self._allowed, self._paid = 0, self.calls
        self.fallback = self._refusal = reason
        compute(written)  # as `optimizer.step()` would have done
        return result

    def _run_traced(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Gives a replay or None, having done nothing; or else the function's result, in a tuple."""
        state, function = trace.state, self.function
        trace.open()
        try:
            state.visit(function, trace.script.constant(function), getattr(function, "__name__", "self"))
            given = state.visit(args, "args", "args", True), state.visit(kwargs, "kwargs", "kwargs", True)
            if trace.reason:
                return None
            trace.watcher.start()
            result = function(*given[0], **given[1])
            trace.watcher.stop()
        except Exception as error:
            if trace.reason or not _SYMBOLIC.isdisjoint(state.names):
                raise
            trace.undo()  # the plain function raises it again with real sizes in its message, if it is real
            trace.reason = f"tracing it raised {type(error).__name__}: {error}"
            return None
        if not trace.reason:
            try:
                trace.watcher.unshadow()
                replay = Replay(trace, result)
            except (CannotReplay, RecursionError) as error:
                trace.reason = str(error)
            else:
                trace.undo()
                return replay
        trace.close()
        for holder in state.holders.values():
            holder.clean()
        return (_plain_result(result),)

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        return Compiled, (self.function,)

    def __repr__(self) -> str:
        name = getattr(self.function, "__qualname__", type(self.function).__qualname__)
        return f"<compiled {name}>"


def _plain_result(result: Any) -> Any:
    if type(result) is dict or type(result) is list:
        for key, value in list(result.items() if type(result) is dict else enumerate(result)):
            result[key] = plain(value)
    return plain(result)


class _CompiledModule:
    """Mixed into a module's class. The compiled module has the very `__dict__` of the original."""

    __slots__ = ()
    _traced_parts = ("_compiled",)
    _compiled: Compiled

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """A module that makes another of its class, as a slice of a `Sequential` does, gets a plain one."""
        return cls.__bases__[1](*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def __reduce_ex__(self, _: Any) -> Any:
        return compile, (self._compiled.function,)


@functools.lru_cache(256)
def _compiled_class(kind: type) -> type:
    return type(kind)(kind.__name__, (_CompiledModule, kind), {"__slots__": ("_compiled",)})


def compile(fn: Any = None, **options: Any) -> Any:
    """A function or module that gives what `fn` gives, mostly without running its Python.

    The first call traces `fn` with symbolic sizes. Later calls replay the trace while all that it read is
    unchanged. Where it cannot be replayed, `fn` runs as it is, and `lissom.explain` says why. The options of
    `torch.compile` are accepted, and only `disable` matters.
    """
    unknown = options.keys() - {"backend", "disable", "dynamic", "fullgraph", "mode", "options"}
    if unknown:
        raise TypeError(f"compile() got an unexpected keyword argument {min(unknown)!r}")
    if fn is None:
        return functools.partial(compile, **options)
    if not callable(fn):
        raise TypeError(f"compile() takes a function or a module, not {type(fn).__name__}")
    if options.get("disable") or isinstance(fn, (Compiled, _CompiledModule)):
        return fn
    if not isinstance(fn, Module):
        return Compiled(fn)
    kind: Any = type(fn)
    result: Any = object.__new__(_compiled_class(kind))
    object.__setattr__(result, "__dict__", vars(fn))
    object.__setattr__(result, "_compiled", Compiled(fn))
    return result


def compiled_of(value: Any) -> Compiled | None:
    """The state behind what `compile` returned, or behind a method that it decorated."""
    if isinstance(value, _CompiledModule):
        return value._compiled
    value = value.__func__ if isinstance(value, types.MethodType) else value
    return value if isinstance(value, Compiled) else None
