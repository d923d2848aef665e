"""Writes the latest figures into docs/performance.md, and draws its chart."""

import math
import re
import statistics
import sys
from html import escape

import msgspec

from tests.bench.report import FOLDER, Report, number
from tests.support.processes import ROOT

PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
_TABLE = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.S)
_HEAD = ("Figure", "Measured", "Baseline", "Ratio", "Goal", "Result")
_DOUBLINGS = 4
"""How far the chart reaches to either side of the goal."""
_LABELS, _DOUBLING, _LINE, _TOP = 520, 44, 20, 50
_GOAL = _LABELS + 80 + _DOUBLINGS * _DOUBLING


def table(report):
    lines = [_HEAD, ["---"] * len(_HEAD), *(row.cells() for row in report.rows)]
    rows = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"\n{rows}\nMeasured on {report.machine}.\n\n"


def _x(margin):
    reach = 2**_DOUBLINGS
    return round(_GOAL + _DOUBLING * math.log2(min(reach, max(1 / reach, margin))))


def _text(x, y, words, anchor):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def _bar(row, y):
    margin = row.margin(statistics.median(row.judged))
    spread = [_x(row.margin(each)) for each in row.judged]
    end, colour = _x(margin), "#2b7bba" if row.is_met else "#d95f02"
    yield _text(_LABELS, y + 4, row.figure.replace("`", ""), "end")
    yield f'<path d="M{_GOAL} {y}H{end}" stroke="{colour}" stroke-width="12"/>'
    yield f'<path d="M{min(spread)} {y}H{max(spread)}" stroke="#222"/>'
    if math.isfinite(margin):
        yield _text(_LABELS + 55, y + 4, f"{number(margin)}×", "end")


def chart(rows):
    width, height = _x(math.inf) + 30, _TOP + _LINE * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        _text(_GOAL, 14, "Times better than the goal; to the left it is missed", "middle"),
    ]
    for doublings in range(-_DOUBLINGS, _DOUBLINGS + 1):
        x, factor = _x(2**doublings), 2 ** abs(doublings)
        label = "goal" if factor == 1 else f"{factor}×" if doublings > 0 else f"1/{factor}"
        parts.append(_text(x, 32, label, "middle"))
        parts.append(f'<path d="M{x} 38V{height}" stroke="{"#ddd" if doublings else "#222"}"/>')
    for line, row in enumerate(rows):
        parts += _bar(row, _TOP + _LINE * line)
    return "\n".join([*parts, "</svg>\n"])


def main():
    files = FOLDER.glob("*.json")
    reports = {each.stem: msgspec.json.decode(each.read_bytes(), type=Report) for each in files}
    page = PAGE.read_text()
    names = [name for _, name, _ in _TABLE.findall(page)]

    def filled(found):
        return found[1] + table(reports[found[2]]) + found[3] if found[2] in reports else found[0]

    PAGE.write_text(_TABLE.sub(filled, page))
    rows = [row for name in names if name in reports for row in reports[name].rows]
    if goals := [row for row in rows if row.goal is not None]:
        CHART.write_text(chart(goals))
        print(f"{sum(row.is_met for row in goals)} of {len(goals)} goals are met: see {PAGE}.")
    if missing := " ".join(name for name in names if name not in reports):
        sys.exit(f'Some figures are missing: run `make bench ONLY="{missing}"`, then this again.')


if __name__ == "__main__":
    main()
