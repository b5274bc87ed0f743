"""Turns a finished trace into a function that does the same without running the user's code."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from lissom.backends.generated import define
from lissom.graph.node import Node
from lissom.tracing.calls import Call
from lissom.tracing.graphs import CannotReplay, Template
from lissom.tracing.rebuilding import Rebuilder
from lissom.tracing.running import Runner
from lissom.tracing.trace import Trace

_FREE_LINES, _LINES_AN_OP = 2000, 100
_FIRST_LINE = 3  # of the guards, after `def` and `try`


class Miss(int):
    """What a replay returns when a guard does not hold: the guard's number. It has changed nothing."""


class _Misses:
    __getitem__ = staticmethod(Miss)


class Replay:
    """`call(args, kwargs)` gives the function's result, or a `Miss`."""

    def __init__(self, trace: Trace, result: Any) -> None:
        script, rebuilder = trace.script, Rebuilder(trace)
        if trace.changes_settings():
            raise CannotReplay("it changes whether gradients are recorded")
        returned = rebuilder.emit(result)
        rebuilder.repeat_effects()
        template = Template(trace, rebuilder.roots)
        lazy = "its results need gradients, so it fuses with the backward pass to come"
        self._runner = Runner(template, lazy if rebuilder.has_history else None)
        self._earlier = trace.measures.runners
        if len(script.lines) > _FREE_LINES + _LINES_AN_OP * len(template.sizes):
            raise CannotReplay(
                "it reaches so many objects that guarding them would cost more than running it"
            )
        trace.tensors.finish()
        trace.state.finish(rebuilder.changes_containers)

        lines = [
            "try:",
            *(f"    {line}" for line in script.lines),
            "except Exception as error:",
            f"    return misses[error.__traceback__.tb_lineno - {_FIRST_LINE}]",
            f"cells = [{', '.join(rebuilder.cells)}]",
            *(f"{key.name} = {script.constant(generator)}._advance()" for key, generator in trace.keys),
            f"leaves = [{', '.join(template.leaves)}]",
            f"made = {self._runner.call('cells')}",
            *rebuilder.lines,
            *rebuilder.effects,
            f"return {returned}",
        ]
        script.names["misses"] = _Misses()
        self.call: Callable[..., Any] = define("replay", ["args", "kwargs"], lines, script.names)
        self.source = "\n".join(lines)
        self._about, self._meanings = script.about, script.meanings
        self.guards = list(map(self._in_words, script.guards))

    def _in_words(self, text: str, depth: int = 4) -> str:
        """A guard with the user's names in place of the script's."""

        def meaning(name: re.Match[str]) -> str:
            if name[0] in self._meanings and depth:
                return self._in_words(self._meanings[name[0]], depth - 1)
            value = self._runner.template.names.get(name[0], ...)
            return name[0] if value is ... else getattr(value, "__name__", None) or f"{value!r:.40}"

        return re.sub(r"(?<![\w.'])[svk]\d+\b", meaning, text)

    def describe(self, miss: int) -> str:
        return f"this no longer held: {self._in_words(self._about[miss]) or 'its inputs are as they were'}"

    @property
    def lazy(self) -> str | None:
        """Why it records its graph again and leaves it pending, if it does not call a program at once."""
        return self._runner.lazy

    @property
    def stages(self) -> list[list[Call]]:
        """For each stage that has a program, its calls, newest first."""
        return [calls for runner in (*self._earlier, self._runner) for calls in runner.stages]

    def roots(self) -> list[Node]:
        """The graph for the sizes that were traced. Its leaves have no data."""
        made = self._runner.template.record(*self._runner.example)[0]
        return [node for node in made if type(node) is Node]
