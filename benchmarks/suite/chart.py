"""Results as an SVG picture: a row for each group, and a dot for each case."""

import math
from html import escape

from .results import Results
from .tables import grouped, machine

WIDTH, LEFT, RIGHT, TOP, ROW = 800, 250, 775, 60, 34
COLOURS = {"slower": "#d55e00", "level": "#8c8c8c", "faster": "#0072b2"}


def chart(results: Results) -> str:
    groups = grouped(results.timings)
    powers = [math.log2(timing.ratio()) for timing in results.timings]
    least, greatest = min(math.floor(min(powers)), -1), max(math.ceil(max(powers)), 1)
    bottom = TOP + ROW * len(groups)

    def x_of(power: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (power - least) / (greatest - least), 1)

    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        _text(15, 24, "How many times as fast unjit is as the fastest peer that ran each case", 'font-weight="bold"'),
        _text(15, 43, machine(results)),
    ]
    for index, (verdict, colour) in enumerate(COLOURS.items()):
        x = RIGHT - 200 + 72 * index
        parts += [f'<circle cx="{x}" cy="39" r="4" fill="{colour}"/>', _text(x + 9, 43, verdict)]
    for power in range(least, greatest + 1):
        parts.append(f'<path d="M{x_of(power)} {TOP}V{bottom}" stroke="{"#ddd" if power else "black"}"/>')
        label = f"{2**power}" if power >= 0 else f"1/{2**-power}"
        parts.append(_text(x_of(power), bottom + 17, label, 'text-anchor="middle"'))
    for row, (title, timings) in enumerate(groups.items()):
        middle = TOP + ROW * row + ROW // 2
        parts.append(_text(LEFT - 15, middle + 4, title, 'text-anchor="end"'))
        # Neighbours go at different heights, so that they do not hide each other.
        for rank, timing in enumerate(sorted(timings, key=lambda timing: timing.ratio())):
            x, y = x_of(math.log2(timing.ratio())), middle + (0, -7, 7)[rank % 3]
            parts.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{COLOURS[timing.verdict()]}" opacity="0.85"/>')
    size = f'width="{WIDTH}" height="{bottom + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
