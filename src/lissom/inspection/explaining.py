"""`ls.explain`: the programs behind a tensor or a compiled function, and why they were compiled."""

from __future__ import annotations

import html
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lissom.backends.timing import Outline
from lissom.counting import COUNTS
from lissom.graph import origins
from lissom.graph.node import LEAF, UNSETTLED, topological
from lissom.handles.tensor import Tensor
from lissom.inspection import drawing
from lissom.inspection.report import Kernel, Report
from lissom.runtime import causes, lines
from lissom.runtime.evaluate import prepare
from lissom.runtime.lines import with_lines
from lissom.tracing import Compiled, compiled_of
from lissom.tracing.replay import Replay

_MOST_DRAWN = 300  # nodes that a notebook draws unasked; laying out more takes Graphviz a long time


class Explanation:
    """What `ls.explain` found. It prints as text, and a notebook shows it with its picture."""

    def __init__(self, notes: Sequence[str], outlines: Sequence[Outline], cause: str = "") -> None:
        self.notes = list(notes)
        self.programs = [Report(outline) for outline in outlines]
        self.cause = cause or (outlines[-1].cause if outlines else "")  # of the last compilation

    @property
    def kernels(self) -> list[Kernel]:
        """In the order in which they run. Each has a `name`, which lists its ops, and its `code`."""
        return [kernel for program in self.programs for kernel in program.kernels]

    def text(self, code: bool = True) -> str:
        """The whole report, with or without the kernels' code."""
        return "\n".join([*self.notes, "\n\n".join(program.text(code) for program in self.programs)]).rstrip()

    def __repr__(self) -> str:
        return self.text()

    def dot(self) -> str:
        """The picture in Graphviz's language."""
        return drawing.picture(self.notes, self.programs).source

    def svg(self) -> str:
        """The picture. It needs the `graphviz` package and Graphviz's `dot` program."""
        return drawing.picture(self.notes, self.programs).pipe(format="svg", encoding="utf-8")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture if the name ends in .svg or .dot, and otherwise the text."""
        content = {".svg": self.svg, ".dot": self.dot}.get(Path(path).suffix.lower(), self.text)()
        Path(path).write_text(content, encoding="utf-8")

    def _repr_svg_(self) -> str | None:
        small = sum(len(program.rows) for program in self.programs) <= _MOST_DRAWN
        return self.svg() if small and importlib.util.find_spec("graphviz") else None

    def _repr_html_(self) -> str:
        picture = self._repr_svg_() or ""
        return f"<div>{picture[picture.find('<svg') :]}<pre>{html.escape(self.text())}</pre></div>"


def _of_tensors(tensors: Sequence[Tensor]) -> Explanation:
    nodes = list(dict.fromkeys([x._node or x._storage().node for x in tensors]))
    notes = (
        ["a view: this is the program of its base"] if any(x._view and x._view.steps for x in tensors) else []
    )
    outlines: dict[Outline, None] = {}
    for device in dict.fromkeys(node.type.device for node in nodes if node.op is not LEAF):
        before = COUNTS.programs
        outline = prepare([node for node in nodes if node.op is not LEAF and node.type.device is device])
        if outline:
            outlines[outline] = None
            known = "was in the cache" if COUNTS.programs == before else "has just been compiled"
            notes.append(f"not computed yet: reading it runs this program, which {known}")
    for node in nodes:
        if node.op is LEAF and node.data.made_by:
            outlines[node.data.made_by] = None
            notes.append("already computed, by this program")
        elif node.op is LEAF:
            notes.append(f"data that no program made: {node.dtype.name}{list(node.shape)}")
    return Explanation(list(dict.fromkeys(notes)), list(outlines))


def _programs(replay: Replay) -> list[Outline]:
    if not replay.lazy:
        return [with_lines(call.program.outline, call.walk) for call, *_ in replay.stages if call.program]
    roots = [node for node in dict.fromkeys(replay.roots()) if node.op is not LEAF]
    nodes = topological(roots)[::-1]
    if all(node.sig.token != UNSETTLED for node in nodes) and len({node.type.device for node in roots}) == 1:
        return [outline] if (outline := prepare(roots)) else []
    return [Outline(origins.steps(nodes, {node: node for node in nodes}))] if nodes else []


def _of_function(function: Compiled) -> Explanation:
    notes = [f"{function!r}: calls: {function.calls}, traces: {function.traces}"]
    if function.traces:
        notes.append(f"last traced because {function.cause or 'it was the first call'}")
    if function.fallback:
        notes.append(f"its last call ran lazily, without a replay, because {function.fallback}")
    if function.fallback or not function.replays:
        return Explanation(notes, [], function.fallback or "")
    replay = function.replays[0]
    if replay.guards:
        notes += [
            "it is replayed while all that it read is unchanged, and:",
            *(f"  {x}" for x in replay.guards),
        ]
    if replay.lazy:
        notes.append(f"a replay leaves its results lazy, as {replay.lazy}")
    outlines = _programs(replay)
    # A size that is built into a program can change without a new trace.
    rebuilt = any(calls[1:] for calls in replay.stages)
    return Explanation(notes, outlines, "" if rebuilt else function.cause or "")


def explain(*subjects: Any) -> Explanation:
    """Explains tensors, a function from `ls.compile`, or, given nothing, the last compilation.

    A lazy tensor stays lazy: its program is compiled but not run. Several go together, as in `ls.sync`.
    """
    try:
        if not subjects:
            latest = list(causes.LATEST)[-1:]
            return Explanation(["the last program compiled" if latest else "nothing is compiled"], latest)
        if len(subjects) == 1 and (function := compiled_of(subjects[0])):
            return _of_function(function)
        for subject in subjects:
            if not isinstance(subject, Tensor):
                raise TypeError(
                    f"explain takes tensors or one compiled function, not {type(subject).__name__}"
                )
        return _of_tensors(subjects)
    finally:
        lines.renew()  # someone is looking, and may well ask again
