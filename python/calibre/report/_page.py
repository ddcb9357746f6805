"""A report as one self-contained page."""

from __future__ import annotations

import datetime
import html
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import calibre
from calibre import _core, _options
from calibre._errors import InputError
from calibre._results import Estimate, amount, digits, escaped, p_text, printable
from calibre.plots._axes import detached_axes
from calibre.plots.validation import plot_distribution
from calibre.validation.curves import decision_curve_of
from calibre.validation.table import CalibrationTable

if TYPE_CHECKING:
    from calibre.report import CalibrationReport

_WORST_CLASSES = 10
_FIGURES = "observed_expected", "intercept", "slope", "auc"
_HEADINGS = "n", "observed", "expected", "observed / expected", "intercept", "slope", "AUC"
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em; }}
.figures {{ display: flex; flex-wrap: wrap; gap: 2em; align-items: flex-start; }}
.figures > * {{ flex: 1 1 24em; min-width: 0; }}
svg {{ max-width: 100%; height: auto; }}
section {{ overflow-x: auto; }}
table {{ border-collapse: collapse; font-size: 0.85em; }}
td, th {{ padding: 0.15em 1em 0.15em 0; text-align: left; white-space: pre-wrap; }}
td {{ border-top: 1px solid #ddd; }}
</style></head><body><h1>{title}</h1>
<p>{date}, calibre {version}</p>{body}</body></html>
"""
_METHODS = (
    "The intercept and the slope come from logistic regressions of the outcome on the prediction's "
    "log odds, the intercept with the slope held at 1 (Cox 1958). The smooth curve is lowess, and "
    "ICI is its mean distance from the predictions (Austin & Steyerberg 2019). ECE is the mean gap "
    "over equal-width bins. Net benefit follows Vickers & Elkin (2006). Past two classes, these "
    "figures are of the predicted class, and each class is also tested against the rest.",
    "Independent rows are tested by the total and the Brownian bridge of the cumulative error "
    "(Sadatsafavi & Petkau 2024). Sampling weights, groups and strata get score tests for the "
    "level, the slope and the shape, and intervals, with jackknife variances and Bell & "
    "McCaffrey's "
    "(2002) degrees of freedom. A table's p-values are adjusted by Holm's method, and its pooled "
    "row is a random-effects mean with Hartung and Knapp's interval (Debray et al. 2017). Censored "
    "outcomes are weighted by the inverse chance of staying uncensored (Gerds & Schumacher 2006).",
)


def _svg(ax: Axes) -> str:
    drawing = io.StringIO()
    blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    ax.figure.figure.savefig(drawing, format="svg", metadata=blank)
    return "<svg" + drawing.getvalue().partition("<svg")[2]


def _wide_axes() -> Axes:
    ax = Figure(figsize=(5.2, 3.6), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _section(heading: str, body: str) -> str:
    return f"<section><h2>{heading}</h2>{body}</section>"


def _paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{escaped(text)}</p>" for text in texts)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escaped(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"


def _is_rare(report: CalibrationReport) -> bool:
    return min(report.base_rate, report.mean_prediction) < 0.02


def curve_svg(report: CalibrationReport) -> str:
    return _svg(report.plot(ax=detached_axes("log" if _is_rare(report) else "linear")))


def _lines(table: CalibrationTable, rows: Iterable[int]) -> Iterator[list[str]]:
    for row in rows:
        yield [
            ", ".join(table._names(row)),
            *(amount(table[name][row]) for name in ("n", "observed")),
            digits(table["expected"][row]),
            *(str(table.estimate(name, row)) for name in _FIGURES),
            p_text(table["adjusted_p_value"][row]),
        ]


def _groups(table: CalibrationTable) -> str:
    lines = list(_lines(table, range(len(table))))
    if table._errors is not None:
        pooled = [table.pooled(name) for name in _FIGURES]
        cells = {
            "Pooled": [str(Estimate(one.value, one.lower, one.upper)) for one in pooled],
            "In a new group": [
                f"{digits(one.prediction_lower)} to {digits(one.prediction_upper)}"
                for one in pooled
            ],
        }
        if any(one.n_left_out for one in pooled):
            cells["Groups left out"] = [str(one.n_left_out) for one in pooled]
        lines += [[name, "", "", "", *own, ""] for name, own in cells.items()]
    header = [", ".join(map(printable, table.keys)), *_HEADINGS, "adjusted p"]
    return _section("By group", _paragraphs(table._sentences()) + _table(header, lines))


def _classes(table: CalibrationTable) -> str:
    worst = np.argsort(table["p_value"], kind="stable")[:_WORST_CLASSES].tolist()
    words = f"The {len(worst)} of {len(table):,} with the least p-values, each against the rest."
    body = _table(["class", *_HEADINGS, "adjusted p"], _lines(table, worst))
    return _section("Classes, worst first", _paragraphs([words]) + body)


def _sections(report: CalibrationReport, by: Any) -> Iterator[str]:
    source = report._source
    if source is None and by is not None:
        raise InputError("by needs the rows, which a summary or a pickled report lacks", "by")
    yield _section("Finding", _paragraphs(report._sentences()))
    if source is not None:
        source.require_unchanged()
        if report.classes:
            yield _classes(source.table("class"))
    panels = [
        _section("Estimates", _table([], report._rows())),
        _section("Calibration curve", curve_svg(report)),
    ]
    if source is not None and source.data.is_binary:
        top = min(0.99, 10 * max(report.base_rate, report.mean_prediction)) or 0.99
        # Rare risks get bins that grow by a factor.
        least = math.log10(top) - 4
        edges = [0, *np.logspace(least, 0, 41)] if _is_rare(report) else 40
        bins = _core.bin_table(source.data, _options.binning("uniform", edges))
        drawn = plot_distribution(bins, _wide_axes(), _is_rare(report))
        panels.append(_section("Predictions by outcome", _svg(drawn)))
        curve = decision_curve_of(
            {"model": source.data}, np.linspace(0, top, 100)[1:], source.level
        )
        panels.append(_section("Decision curve", _svg(curve.plot(ax=_wide_axes()))))
    yield f'<div class="figures">{"".join(panels)}</div>'
    if source is not None and by is not None:
        yield _groups(source.table(by))
    yield _section("Methods", _paragraphs(_METHODS))


def page(report: CalibrationReport, title: object, by: Any) -> str:
    return _PAGE.format(
        title=html.escape(report._title() if title is None else str(title)),
        date=datetime.date.today().isoformat(),
        version=calibre.__version__,
        body="".join(_sections(report, by)),
    )
