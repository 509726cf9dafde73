"""A race's results as a Markdown table and as an SVG chart."""

import argparse
import math
import statistics
from dataclasses import dataclass, field
from html import escape
from pathlib import Path


@dataclass
class Timing:
    """In milliseconds."""

    first: float
    steady: float

    def __str__(self) -> str:
        return f"{self.steady:.3g} ({self.first:.0f})"


@dataclass
class Result:
    name: str
    xjit: Timing | None = None
    peers: dict[str, Timing] = field(default_factory=dict)
    note: str = ""

    @property
    def raced(self) -> bool:
        return bool(self.xjit and self.peers)

    def lead(self, call: str) -> float:
        """How many times as quick as the better peer's that call is: "steady" or "first"."""
        return min(getattr(peer, call) for peer in self.peers.values()) / getattr(self.xjit, call)

    @property
    def faster(self) -> float:
        return self.lead("steady")


class Table:
    """Prints each row as soon as it has it."""

    def __init__(self, peers: list[str]) -> None:
        self.peers, self.text = peers, ""
        self.results: list[Result] = []
        self.widths = [23, *[15] * (len(peers) + 1), 6, 6]
        self.print("name", *peers, "xjit", "faster", "sooner", note="note")
        self.print("-" * 23, *("-" * (width - 1) + ":" for width in self.widths[1:]), note="----")

    def print(self, name: str, *cells: str, note: str = "") -> None:
        aligned = [name.ljust(self.widths[0]), *map(str.rjust, cells, self.widths[1:]), note]
        line = f"| {' | '.join(aligned)} |"
        self.text += line + "\n"
        print(line, flush=True)

    def add(self, r: Result) -> None:
        self.results.append(r)
        times = [str(timing or "") for timing in [*map(r.peers.get, self.peers), r.xjit]]
        leads = [f"{r.faster:.2f}", f"{r.lead('first'):.1f}"] if r.raced else ["", ""]
        self.print(r.name, *times, *leads, note=r.note)

    def finish(self, options: argparse.Namespace) -> None:
        """The means leave out `tiny`, which measures only the cost of a call."""
        raced = [r for r in self.results if r.raced]
        if counted := [r for r in raced if r.name != "tiny"]:
            faster, sooner = (
                statistics.geometric_mean(r.lead(call) for r in counted) for call in ("steady", "first")
            )
            blanks = [""] * (len(self.peers) + 1)
            note = f"of {len(counted)}"
            self.print("geometric mean", *blanks, f"{faster:.2f}", f"{sooner:.1f}", note=note)
        if options.table:
            options.table.write_text(self.text, encoding="utf-8")
        if options.svg and raced:
            options.svg.write_text(chart(raced, options.title), encoding="utf-8")


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--table", type=Path, metavar="FILE", help="write the table there too")
    add("--svg", type=Path, metavar="FILE", help="write a chart")
    add("--title", default="Speed against the faster peer", help="of the chart")


WIDTH, LEFT, RIGHT, TOP, ROW = 720, 180, 60, 58, 22
AHEAD, BEHIND, INK, GRID = "#2b6cb0", "#c05621", "#1a202c", "#d9dee5"


def label(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{INK}">{escape(text)}</text>'


def chart(results: list[Result], title: str) -> str:
    """Bars from 1x, on a logarithmic axis, so that twice as fast and half as fast look equally large."""
    results = sorted(results, key=lambda r: -r.faster)
    low = min(math.floor(math.log2(results[-1].faster)), 0)
    high = max(math.ceil(math.log2(results[0].faster)), 1)
    bottom = TOP + ROW * len(results)

    def x_of(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 14}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g font-size="14" font-weight="bold">{label(WIDTH / 2, 24, title, "middle")}</g>',
    ]
    for power in range(low, high + 1):
        x = x_of(2**power)
        parts.append(f'<path d="M{x:.1f} {TOP - 4}V{bottom}" stroke="{GRID if power else INK}"/>')
        parts.append(label(x, TOP - 10, f"{2**power:g}\u00d7", "middle"))
    for row, result in enumerate(results):
        y = TOP + ROW * row
        start, end = sorted([x_of(1), x_of(result.faster)])
        colour = AHEAD if result.faster >= 1 else BEHIND
        parts.append(f'<path d="M{start:.1f} {y + ROW / 2}H{end:.1f}" stroke="{colour}" stroke-width="14"/>')
        parts.append(label(LEFT - 8, y + 15, result.name, "end"))
        parts.append(label(end + 6, y + 15, f"{result.faster:.2f}\u00d7", "start"))
    return "\n".join([*parts, "</svg>\n"])
