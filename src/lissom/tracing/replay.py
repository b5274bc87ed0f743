"""Turns a finished trace into a function that does the same without running the user's code."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from lissom.backends.generated import define
from lissom.graph.node import Node
from lissom.runtime.program import Program
from lissom.tracing.graphs import CannotReplay, Template
from lissom.tracing.rebuilding import Rebuilder
from lissom.tracing.trace import Trace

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
        self._template = template = Template(trace, rebuilder.roots, rebuilder.has_history)
        trace.tensors.finish()
        trace.state.finish(rebuilder.changes_containers)

        arguments = ", ".join(["leaves", "cells", *template.numbers])
        running = f"rerun({arguments})" if template.lazy else f"run({arguments}) or rerun({arguments})"
        lines = [
            "try:",
            *(f"    {line}" for line in script.lines),
            "except Exception as error:",
            f"    return misses[error.__traceback__.tb_lineno - {_FIRST_LINE}]",
            f"cells = [{', '.join(rebuilder.cells)}]",
            *(f"{key.name} = {script.constant(generator)}._advance()" for key, generator in trace.keys),
            f"leaves = [{', '.join(template.leaves)}]",
            f"made = {running}",
            *rebuilder.lines,
            *rebuilder.effects,
            f"return {returned}",
        ]
        script.names.update(misses=_Misses(), run=lambda *_: None, rerun=template.rerun)
        self.call: Callable[..., Any] = define("replay", ["args", "kwargs"], lines, script.names)
        self.source = "\n".join(lines)
        self._about, self._meanings = script.about, script.meanings
        self.guards = list(map(self._in_words, script.guards))

    def _in_words(self, text: str) -> str:
        return re.sub(r"\b[sv]\d+\b", lambda name: self._meanings.get(name[0], name[0]), text)

    def describe(self, miss: int) -> str:
        return f"this no longer held: {self._in_words(self._about[miss]) or 'its inputs are as they were'}"

    @property
    def lazy(self) -> str | None:
        """Why it records its graph again and leaves it pending, if it does not call a program at once."""
        return self._template.lazy

    @property
    def programs(self) -> list[tuple[list[Node], Program]]:
        """The programs that it calls, newest first, each with a walk whose leaves have no data."""
        return self._template.programs

    def roots(self) -> list[Node]:
        """The graph for the sizes that were traced. Its leaves have no data."""
        return [node for node in self._template.record(*self._template.example) if type(node) is Node]
