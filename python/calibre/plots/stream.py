"""The pictures of a monitor, and of refits over time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from calibre import _core
from calibre.plots._axes import new_axes
from calibre.plots._style import SEMANTIC, series_line
from calibre.plots._text import literal, show_legend
from calibre.stream._batches import restored_key

if TYPE_CHECKING:
    from calibre.stream.refits import WalkForward


def plot_monitor(monitor: _core.Monitor, ax: Axes | None) -> Axes:
    status, points = monitor.status(), monitor.shifts()
    ax = ax or new_axes(7, 5.2)
    panels = (ax.get_subplotspec() or ax.figure.add_gridspec(1, 1)[0]).subgridspec(2, 1)
    ax.set_subplotspec(panels[1])
    above = ax.figure.add_subplot(panels[0], sharex=ax)
    above.spines[["top", "right"]].set_visible(False)
    above.tick_params(labelbottom=False)
    at, shift, error = (
        np.array([one[name] for one in points], float) for name in ("time", "shift", "error")
    )
    tolerance, alpha = status["tolerance"], status["alpha"]
    above.axhspan(
        -tolerance,
        tolerance,
        color=SEMANTIC["reference"],
        alpha=0.25,
        label=f"Tolerance, {tolerance:g}",
    )
    above.errorbar(
        at,
        shift,
        1.96 * error,
        fmt=".",
        color=SEMANTIC["calibre"],
        linewidth=0.6,
        label="Shift, with its rows' noise",
    )
    above.set_ylabel("Shift of the log odds")
    show_legend(above, loc="best")

    times, logs = np.array([[0, 0], *monitor.history()], float).T
    # Far past the alarm, the evidence would flatten all that came before.
    most = min(20 - np.log(alpha), 700)
    ax.plot(
        times,
        np.exp(logs.clip(max=most)),
        color=SEMANTIC["calibre"],
        label="Evidence" + ", cut off at the top" * bool(logs.max() > most),
    )
    ax.axhline(
        1 / alpha, linestyle="--", color=SEMANTIC["highlight"], label=f"Alarm, at {100 * alpha:g}%"
    )
    labels = {
        one["time"]: literal(restored_key(one["period"]))
        for one in points
        if one["period"] is not None
    }
    ax.set(xlabel="Period" if labels else "Rows seen", ylabel="E-value", yscale="log")
    if labels:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        ax.xaxis.set_major_formatter(lambda time, _: labels.get(time, ""))
    show_legend(ax, loc="upper left")
    return ax


def plot_refits(result: WalkForward, ax: Axes | None) -> Axes:
    ax, table = ax or new_axes(7, 3.8), result.evaluation
    is_loss, models = np.array(table["metric"]) == "log_loss", np.array(table["model"])
    for index, model in enumerate(dict.fromkeys(table["model"])):
        rows = np.flatnonzero(is_loss & (models == model))
        periods = [table["period"][row] for row in rows]
        ax.plot(periods, table["value"][rows], marker=".", label=model, **series_line(index))
    ax.set(xlabel="Start of the period", ylabel="Log loss")
    ax.tick_params(axis="x", labelrotation=30)
    show_legend(ax, loc="best")
    return ax
