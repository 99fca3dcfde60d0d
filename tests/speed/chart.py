#!/usr/bin/env python3
"""Draw docs/speed.svg from the ratios in the first table of docs/speed.md."""

import math
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
PANELS = {"Warm ratio": "One more inference", "Cold ratio": "A whole process", "Memory ratio": "Peak memory"}
LABEL_WIDTH, PANEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, TOP = 140, 230, 160, 24, 58


def read_table() -> list[dict[str, str]]:
    text = (DOCS / "speed.md").read_text()
    lines = text[text.index("\n|") + 1 :].split("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def draw_panel(left: int, title: str, ratios: list[float]) -> list[str]:
    scale = BAR_WIDTH / math.ceil(max(ratios))
    parts = [f'<text x="{left}" y="{TOP - 12}" font-weight="bold">{title}</text>']
    for row, ratio in enumerate(ratios):
        y, colour = TOP + row * ROW_HEIGHT, "#1f4e79" if row + 1 == len(ratios) else "#6fa3d4"
        parts.append(f'<rect x="{left}" y="{y}" width="{ratio * scale:.1f}" height="16" fill="{colour}"/>')
        parts.append(f'<text x="{left + max(ratio, 1) * scale + 5:.1f}" y="{y + 13}">{ratio:.2f}</text>')
    return [*parts, f'<path d="M{left + scale:.1f} {TOP - 4}v{len(ratios) * ROW_HEIGHT}" stroke="#b22222"/>']


def main() -> None:
    rows = read_table()
    width, height = LABEL_WIDTH + len(PANELS) * PANEL_WIDTH, TOP + len(rows) * ROW_HEIGHT + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"',
        ' font-family="sans-serif" font-size="13">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        '<text x="8" y="20">The best peer\'s time or memory over tensorctl\'s. The red line is a tie.</text>',
    ]
    for i, row in enumerate(rows):
        parts.append(f'<text x="8" y="{TOP + i * ROW_HEIGHT + 13}">{escape(row["Model"])}</text>')
    for i, (column, title) in enumerate(PANELS.items()):
        parts += draw_panel(LABEL_WIDTH + i * PANEL_WIDTH, title, [float(row[column]) for row in rows])
    (DOCS / "speed.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
