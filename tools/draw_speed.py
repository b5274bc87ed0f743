"""Draws docs/speed.svg from docs/speed.md, so that each figure is written once.

It reads the first table whose last column is headed "speed". Each row has the work in its first cell, and in
its last a ratio to the best peer, such as `1.9x` or `1.9x to 2.5x`.
"""

import itertools
import math
import re
from html import escape
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "speed.md"
ROW, BARS, MARGIN, LETTER = 24, 360, 100, 7  # pixels


def figures(markdown):
    """Each row's label, and its lowest and highest ratio."""
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()]
    starts = [number for number, cells in enumerate(lines) if cells and cells[-1].lower().startswith("speed")]
    if not starts:
        raise SystemExit(f'{PAGE.name} has no table whose last column is headed "speed"')
    for cells in itertools.takewhile(bool, lines[starts[0] + 2 :]):
        ratios = [float(ratio) for ratio in re.findall(r"(\d+(?:\.\d+)?)x\b", cells[-1])]
        if not ratios or not min(ratios):
            raise SystemExit(f"the row {cells[0]!r} has no ratio such as 1.9x")
        yield cells[0].replace("`", ""), min(ratios), max(ratios)


def chart(rows):
    """Bars grow from 1x on a logarithmic scale, so twice as slow is as long as twice as fast."""
    left = LETTER * max(len(label) for label, _, _ in rows) + 10
    first = math.floor(math.log2(min(1, *(low for _, low, _ in rows))))
    last = math.ceil(math.log2(max(2, *(high for _, _, high in rows))))
    bottom = ROW * len(rows) + 6

    def x(ratio):
        return round(left + BARS * (math.log2(ratio) - first) / (last - first))

    def text(x, y, words, anchor="start"):
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for tick in (2.0**power for power in range(first, last + 1)):
        parts.append(f'<path d="M{x(tick)} 0V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>')
        parts.append(text(x(tick), bottom + 14, f"{tick:g}x", "middle"))
    for y, (label, low, high) in zip(range(6, bottom, ROW), rows, strict=True):
        for ratio in sorted({low, high}):  # half clear, so the part that both ends cover is darker
            start, stop = sorted((x(1), x(ratio)))
            look = f'fill="{"#1f6fb2" if ratio >= 1 else "#c8501e"}" opacity="{0.8 if low == high else 0.55}"'
            parts.append(f'<rect x="{start}" y="{y}" width="{stop - start}" height="16" {look}/>')
        value = f"{low:g}x" if low == high else f"{low:g}x to {high:g}x"
        parts += [text(left - 8, y + 12, label, "end"), text(x(max(high, 1)) + 5, y + 12, value)]
    parts.append(text(left + BARS // 2, bottom + 32, "speed, against the best peer", "middle"))
    size = f'width="{left + BARS + MARGIN}" height="{bottom + 40}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    PAGE.with_suffix(".svg").write_text(chart(list(figures(PAGE.read_text()))))
