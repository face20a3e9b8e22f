"""Turns what speed.py printed into the table and the chart of docs/performance.md.

python bench/speed.py | python bench/chart.py docs/speed.svg
"""

import math
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

LINE = re.compile(r"(\w+) +(\w+) +([\d.]+) ms +first result +([\d.]+) ms .* (\d+) MiB")
PEERS = {"onnxruntime": ("ONNX Runtime", "#2f6fb5"), "openvino": ("OpenVINO", "#d9822b")}


class Figures(NamedTuple):
    latency: float
    start: float
    memory: float


Results = dict[str, dict[str, Figures]]


def parse(text: str) -> Results:
    results: Results = defaultdict(dict)
    for model, engine, *figures in LINE.findall(text):
        results[model][engine] = Figures(*map(float, figures))
    return results


def table(results: Results) -> str:
    heads = ["Model", "Sard, ms", *(name for name, _ in PEERS.values()), "Ratio to the best"]
    heads += ["First result, ms: sard / best", "MiB: sard / best"]
    rows = [heads, ["---"] * len(heads)]
    for model, engines in results.items():
        ours, peers = engines["sard"], [engines.get(peer) for peer in PEERS]
        best = Figures(*map(min, zip(*filter(None, peers), strict=True)))
        times = [f"{figures.latency:.3g}" if figures else "-" for figures in (ours, *peers)]
        rest = [f"{ours.start:.0f} / {best.start:.0f}", f"{ours.memory:.0f} / {best.memory:.0f}"]
        rows.append([model, *times, f"{best.latency / ours.latency:.2f}", *rest])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(results: Results) -> str:
    """A dot for each peer's time over sard's, on a logarithmic axis."""
    ratios = {
        model: [engines[peer].latency / engines["sard"].latency for peer in PEERS]
        for model, engines in results.items()
    }
    highest = math.ceil(math.log2(max(2, *map(max, ratios.values()))))
    bottom = 60 + 24 * len(ratios)

    def x(ratio: float) -> int:
        return round(170 + 510 * (math.log2(ratio) + 0.5) / (highest + 0.5))

    def text(left: int, top: int, anchor: str, words: str) -> str:
        return f'<text x="{left}" y="{top + 4}" text-anchor="{anchor}">{words}</text>'

    def line(x1: int, y1: int, x2: int, y2: int, colour: str) -> str:
        return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}"/>'

    def dot(left: int, top: int, colour: str) -> str:
        return f'<circle cx="{left}" cy="{top}" r="5" fill="{colour}"/>'

    parts = [text(10, 20, "start", "How many times as fast sard is as")]
    for i, (name, colour) in enumerate(PEERS.values()):
        parts += [dot(260 + 130 * i, 20, colour), text(270 + 130 * i, 20, "start", name)]
    for tick in (2**power for power in range(highest + 1)):
        parts.append(line(x(tick), 44, x(tick), bottom - 8, "#333" if tick == 1 else "#ddd"))
        parts.append(text(x(tick), bottom + 4, "middle", "level" if tick == 1 else f"{tick}x"))
    for row, model in enumerate(sorted(ratios, key=lambda model: -min(ratios[model]))):
        y = 60 + 24 * row
        parts += [text(160, y, "end", model), line(x(1), y, x(max(ratios[model])), y, "#bbb")]
        for ratio, (_, colour) in zip(ratios[model], PEERS.values(), strict=True):
            parts.append(dot(x(ratio), y, colour))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="710" height="{bottom + 20}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


if __name__ == "__main__":
    measured = parse(sys.stdin.read())
    Path(sys.argv[1]).write_text(chart(measured))
    print(table(measured))
