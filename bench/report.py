"""A race's results as a Markdown table and as an SVG chart."""

import math
import statistics
from dataclasses import dataclass
from html import escape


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
    xjit: Timing
    peers: dict[str, Timing]

    @property
    def faster(self) -> float:
        return min(peer.steady for peer in self.peers.values()) / self.xjit.steady

    @property
    def sooner(self) -> float:
        return min(peer.first for peer in self.peers.values()) / self.xjit.first


def table(results: list[Result]) -> str:
    peers = list(results[0].peers)
    rows = [["workload", *peers, "xjit", "faster", "sooner"]]
    for r in results:
        times = [str(timing) for timing in [*r.peers.values(), r.xjit]]
        rows.append([r.name, *times, f"{r.faster:.2f}", f"{r.sooner:.1f}"])
    faster = statistics.geometric_mean(r.faster for r in results)
    sooner = statistics.geometric_mean(r.sooner for r in results)
    rows.append(
        ["geometric mean", *[""] * (len(peers) + 1), f"{faster:.2f}", f"{sooner:.1f}"]
    )

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(
        1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    )
    lines = (
        [
            row[0].ljust(widths[0]),
            *(cell.rjust(w) for cell, w in zip(row[1:], widths[1:], strict=True)),
        ]
        for row in rows
    )
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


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
        parts.append(
            f'<path d="M{x:.1f} {TOP - 4}V{bottom}" stroke="{GRID if power else INK}"/>'
        )
        parts.append(label(x, TOP - 10, f"{2**power:g}\u00d7", "middle"))
    for row, result in enumerate(results):
        y = TOP + ROW * row
        start, end = sorted([x_of(1), x_of(result.faster)])
        colour = AHEAD if result.faster >= 1 else BEHIND
        parts.append(
            f'<path d="M{start:.1f} {y + ROW / 2}H{end:.1f}" stroke="{colour}" stroke-width="14"/>'
        )
        parts.append(label(LEFT - 8, y + 15, result.name, "end"))
        parts.append(label(end + 6, y + 15, f"{result.faster:.2f}\u00d7", "start"))
    return "\n".join([*parts, "</svg>\n"])
