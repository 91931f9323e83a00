"""Draws a graph of labelled boxes, as DOT or as SVG. The SVG needs no Graphviz."""

from __future__ import annotations

import html
from dataclasses import dataclass, field

LINES_SHOWN, LONGEST_LINE = 8, 88
# Sizes in pixels, for a 12-pixel monospaced font.
LETTER, ROW, GAP, MARGIN = 7.3, 16, 14, 8
LONGEST_ARC = 120


def _quoted(lines: list[str], ending: str = "") -> str:
    escaped = (
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return '"' + "".join(line + ending for line in escaped) + '"'


@dataclass
class Graph:
    """Boxes in the order in which they run. An edge is (source, target, label)."""

    boxes: list[list[str]] = field(default_factory=list)
    edges: list[tuple[int, int, str]] = field(default_factory=list)

    def add(self, *lines: str) -> int:
        shown = [
            line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + "..." for line in lines
        ]
        shown = ["".join(c if c.isprintable() else " " for c in line) for line in shown]
        if len(shown) > LINES_SHOWN:
            shown[LINES_SHOWN - 1 :] = [f"and {len(shown) - LINES_SHOWN + 1} more lines"]
        self.boxes.append(shown)
        return len(self.boxes) - 1

    def to_dot(self) -> str:
        text = ["digraph program {", "  node [shape=box, fontname=monospace];"]
        for k, lines in enumerate(self.boxes):
            label = _quoted(lines, ending="\\l")
            text.append(f"  n{k} [label={label}];")
        text += [f"  n{a} -> n{b} [label={_quoted([label])}];" for a, b, label in self.edges]
        return "\n".join([*text, "}"])

    def to_svg(self) -> str:
        """Boxes stand in a column, and edges curve round their left side."""
        left = LONGEST_ARC + MARGIN
        width = max((len(x) for box in self.boxes for x in box), default=0) * LETTER + 2 * MARGIN
        shapes, middles, top = [], [], MARGIN
        for lines in self.boxes:
            height = ROW * len(lines) + MARGIN
            shapes.append(
                f'<rect x="{left}" y="{top}" width="{width:.0f}" height="{height}" rx="4" '
                'fill="#eef3fb" stroke="#456"/>'
            )
            for row, line in enumerate(lines, 1):
                place = f'x="{left + MARGIN}" y="{top + ROW * row}"'
                weight = "bold" if row == 1 else "normal"
                shapes.append(f'<text {place} font-weight="{weight}">{html.escape(line)}</text>')
            middles.append(top + height // 2)
            top += height + GAP
        for source, target, label in self.edges:
            start, end = middles[source] + 4, middles[target] - 4
            bend = left - min(16 + 18 * abs(target - source), LONGEST_ARC)
            curve = f"M{left},{start} C{bend},{start} {bend},{end} {left},{end}"
            shapes.append(
                f'<path d="{curve} m-6,-3 l6,3 l-6,3" '
                f'fill="none" stroke="#789"><title>{html.escape(label)}</title></path>'
            )
        size = f'width="{left + width + MARGIN:.0f}" height="{top}"'
        font = 'font-family="monospace" font-size="12"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(shapes)}</svg>'
