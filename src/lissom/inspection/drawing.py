"""Draws programs with Graphviz: a box for each op, and a frame around those that share a kernel."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Sequence
from typing import Any

from lissom.inspection.report import Report, Row

_WIDTH = 72  # characters


def _label(*lines: str) -> str:
    """An HTML-like label that shows the lines as they are. Graphviz expands backslashes even in these, and
    refuses characters that XML cannot hold."""
    pieces = [piece for line in lines for piece in textwrap.wrap(line, _WIDTH, max_lines=4)]
    shown = ("".join(c if c.isprintable() else "\ufffd" for c in piece) for piece in pieces)
    return (
        "<"
        + "".join(html.escape(piece).replace("\\", "\\\\") + '<br align="left"/>' for piece in shown)
        + " >"
    )


def _describe(row: Row) -> list[str]:
    lines = [str(row), row.type]
    if row.kernels[1:]:
        lines.append(f"also in kernel {', '.join(map(str, row.kernels[1:]))}")
    return [*lines, f"{os.path.basename(row.file)}:{row.line}: {row.source}"] if row.line else lines


def picture(notes: Sequence[str], reports: Sequence[Report]) -> Any:
    """A `graphviz.Digraph`."""
    try:
        import graphviz
    except ImportError as error:
        raise ImportError("drawing needs the graphviz package: pip install 'lissom[draw]'") from error

    font = {"fontname": "monospace", "fontsize": "10"}
    heading = _label(*notes, *(report.heading for report in reports))
    graph = graphviz.Digraph(
        "lissom",
        graph_attr={"label": heading, "labelloc": "t", **font},
        node_attr={"shape": "box", "style": "filled", **font},
    )
    for program, report in enumerate(reports):
        frames = [
            graphviz.Digraph(
                f"cluster_{program}_{count}",
                graph_attr={"label": _label(f"kernel {count}"), "style": "filled", "fillcolor": "#e3eefa"},
            )
            for count in range(len(report.kernels))
        ]
        for row in report.rows:
            name, colour = f"p{program}n{row.number}", "white" if row.inputs else "#fdf3d8"
            (frames[row.kernels[0]] if row.kernels else graph).node(
                name, _label(*_describe(row)), fillcolor=colour
            )
            graph.edges((f"p{program}n{source}", name) for source in row.inputs)
        for frame in frames:
            graph.subgraph(frame)
    return graph
