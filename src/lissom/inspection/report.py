"""One program laid out for reading: numbered nodes, short symbols, kernels and source lines."""

from __future__ import annotations

import linecache
import re
from collections import Counter
from dataclasses import dataclass

from lissom.backends.timing import Outline
from lissom.inspection import wording
from lissom.runtime import causes

_UNPLANNED = "its kernels are planned when its results are read; explain one of those to see them"


@dataclass(frozen=True)
class Row:
    """A recorded op. `kernels` is empty for an input, and for a view or a constant that needs no work."""

    number: int
    op: str
    inputs: tuple[int, ...]
    type: str  # such as "float32[n0, 64]"
    kernels: tuple[int, ...]
    file: str
    line: int  # 0 if it was not noted

    def __str__(self) -> str:
        operands = ", ".join(f"%{number}" for number in self.inputs)
        return f"%{self.number} = {self.op}" + (f"({operands})" if operands else "")

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()


@dataclass(frozen=True)
class Kernel:
    name: str  # the ops that share it
    nodes: tuple[int, ...]
    code: str  # in the tile IR
    device: str

    def lowered(self) -> str:
        """What the back end makes of `code`: LLVM IR for the CPU, or Triton for CUDA."""
        from lissom.compiler.summary import RECENT  # `import lissom` does without the compiler

        listing = RECENT.get(self.code)
        if listing is None:
            raise LookupError("only the kernels planned last can be lowered again; explain in a new process")
        if self.device == "cpu":
            from lissom.backends.cpu import kernel, machine

            return kernel.source(listing, machine.host())
        from lissom.backends.cuda.kernel import source
        from lissom.backends.cuda.tiling import Tiling

        return source(listing, Tiling(listing.kernel), overlaps=False)


class Report:
    def __init__(self, outline: Outline) -> None:
        steps = outline.steps
        number = causes.numbers(steps)
        self.heading = f"compiled because {outline.cause}" if outline.cause else _UNPLANNED
        self.guards = [causes.readable(guard, steps, number) for guard in outline.guards]
        self.kernels = [
            Kernel(name, tuple(sorted(map(number.__getitem__, kernel.places))), kernel.text, outline.device)
            for name, kernel in zip(wording.kernel_names(outline), outline.kernels, strict=True)
        ]
        homes: dict[int, list[int]] = {}
        for count, kernel in enumerate(self.kernels):
            for node in kernel.nodes:
                homes.setdefault(node, []).append(count)

        ragged = {
            slot[0] for step in steps for dim in step.ragged for slot in causes.SLOT.finditer(step.shape[dim])
        }
        symbols: dict[str, str] = {}
        counts: Counter[str] = Counter()

        def short(slot: re.Match[str]) -> str:
            if slot[0] not in symbols:
                kind = "ragged" if slot[0] in ragged else "n"
                symbols[slot[0]] = f"{kind}{counts[kind]}"
                counts[kind] += 1
            return symbols[slot[0]]

        self.rows = [
            Row(
                number[place],
                step.name,
                tuple([number[source] for source in step.inputs]),
                f"{step.dtype}[{causes.SLOT.sub(short, ', '.join(step.shape))}]",
                tuple(homes.get(number[place], ())),
                *(causes.file_and_line(step.site) if step.site else ("", 0)),
            )
            for place, step in ((place, steps[place]) for place in number)
        ]
        self.symbols = {name: causes.readable(slot, steps, number) for slot, name in symbols.items()}

    def text(self, code: bool = True) -> str:
        lines = [self.heading, "", "graph:"]
        heads = [f"{row}: {row.type}" for row in self.rows]
        width = min(max(map(len, heads)), 72)
        place = ("", 0)
        for row, head in zip(self.rows, heads, strict=True):
            if row.line and (row.file, row.line) != place:
                place = (row.file, row.line)
                lines.append(f"  # {row.file}:{row.line}: {row.source}")
            kernels = f"kernel {', '.join(map(str, row.kernels))}" if row.kernels else ""
            lines.append(f"  {head:{width}}  {kernels}".rstrip())
        if not place[1]:
            lines.append("  # no source lines were noted; record it inside `with lissom.source_lines():`")
        if self.symbols:
            lines += ["", "sizes given at run time:", *(f"  {a} = {b}" for a, b in self.symbols.items())]
        if self.guards:
            lines += ["", "guards:", *(f"  {guard}" for guard in self.guards)]
        first: dict[str, int] = {}
        for count, kernel in enumerate(self.kernels):
            lines += ["", f"kernel {count}: {kernel.name}"]
            if first.setdefault(kernel.code, count) != count:
                lines.append(f"  the code of kernel {first[kernel.code]}")
            elif code:
                lines += [f"  {line}" for line in kernel.code.splitlines()]
        return "\n".join(lines)
