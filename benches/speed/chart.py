"""A picture of the speed-ups."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from speed.results import Row, figure

BAR, INK, FAINT = "#0072B2", "#222222", "#DDDDDD"


def draw(rows: list[Row], path: Path) -> None:
    """One bar a row, on a log scale that starts from equal speed."""
    shown = sorted(((r.ratio, r) for r in rows if r.ratio and not r.is_cost), key=lambda x: x[0])
    if not shown:
        raise SystemExit("there are no speed-ups to draw")
    ratios = [ratio for ratio, _ in shown]
    picture = Figure(figsize=(9, 1.1 + 0.22 * len(shown)), layout="constrained")
    axes = picture.subplots()
    axes.barh(range(len(shown)), [ratio - 1 for ratio in ratios], 0.7, left=1, color=BAR)
    for place, (ratio, row) in enumerate(shown):
        label = f"{'> ' if row.cut_short else ''}{figure(ratio)}x  {row.against}"
        axes.text(1.06 * max(ratio, 1), place, label, va="center", fontsize=8, color=INK)
    axes.set_yticks(range(len(shown)), [row.name for _, row in shown], fontsize=8.5)
    axes.set_xscale("log")
    axes.set(xlim=(min(1, 0.9 * ratios[0]), 7 * max(ratios[-1], 1)), ylim=(-0.7, len(shown) - 0.3))
    axes.set_xlabel("times as fast as the named library (log scale)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.tick_params(length=0)
    axes.grid(axis="x", color=FAINT)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    picture.savefig(path, dpi=130)
