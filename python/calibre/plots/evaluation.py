"""The estimates of an evaluation, with their intervals."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from calibre._errors import InputError
from calibre._results import key_text
from calibre.plots._style import SEMANTIC, series_line
from calibre.plots._text import legend_label, literal

if TYPE_CHECKING:
    from calibre.validation.evaluation import Evaluation

#: More rows than this in a panel cannot be read.
_MOST_ROWS = 100
_PANELS_IN_A_ROW = 4
#: What a calibrated model has.
_IDEALS = {"observed_expected": 1.0, "intercept": 0.0, "slope": 1.0}


def plot_evaluation(evaluation: Evaluation, ax: Any) -> Any:
    """A panel for each metric. Each group is a row, and the models stand side by side within it."""
    models, metrics = (list(dict.fromkeys(evaluation[key])) for key in ("model", "metric"))
    shape = len(models), -1, len(metrics)
    values, lower, upper = (evaluation[name].reshape(shape) for name in ("value", "lower", "upper"))
    keys = [column for name, column in evaluation.keys.items() if name not in ("model", "metric")]
    groups = [
        ", ".join(key_text(key[row * len(metrics)]) for key in keys)
        for row in range(values.shape[1])
    ]
    if len(groups) * len(models) > _MOST_ROWS:
        raise InputError(
            f"a plot holds at most {_MOST_ROWS} groups times models; evaluate fewer, or use to_dict"
        )
    # Without groups, each model has a row of its own.
    names, step = (groups, 0.7 / len(models)) if keys else (list(map(str, models)), 1.0)
    panels = _new_panels(len(metrics), len(groups) * len(models)) if ax is None else np.ravel(ax)
    if len(panels) != len(metrics):
        raise InputError(f"ax must hold {len(metrics)} axes, one for each metric", "ax")
    for column, (metric, panel) in enumerate(zip(metrics, panels, strict=True)):
        for index, model in enumerate(models):
            rows = np.arange(len(groups)) + step * (index - bool(keys) * (len(models) - 1) / 2)
            color = series_line(index)["color"]
            panel.hlines(rows, lower[index, :, column], upper[index, :, column], color=color)
            panel.plot(
                values[index, :, column],
                rows,
                "o",
                color=color,
                markersize=4,
                label=legend_label(str(model)),
            )
        _frame(panel, metric, names if keys or len(models) > 1 else [""])
    if keys and len(models) > 1:
        if ax is None:
            panels[0].figure.legend(
                handles=panels[0].lines[: len(models)],
                loc="outside upper center",
                ncols=min(len(models), 5),
                frameon=False,
            )
        else:
            panels[0].legend(frameon=False)
    return panels[0] if len(panels) == 1 else panels


def _new_panels(count: int, rows: int) -> Any:
    across = min(count, _PANELS_IN_A_ROW)
    down = math.ceil(count / across)
    size = 1.5 + 2.4 * across, down * (0.9 + 0.24 * rows) + 0.3
    figure, grid = pyplot.subplots(
        down, across, figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    for spare in grid.ravel()[count:]:
        figure.delaxes(spare)
    return grid.ravel()[:count]


def _frame(panel: Axes, metric: str, names: list[str]) -> None:
    if (ideal := _IDEALS.get(metric.removeprefix("top_label_"))) is not None:
        panel.axvline(ideal, color=SEMANTIC["reference"], linewidth=1, linestyle="--", zorder=0)
    panel.set_yticks(range(len(names)), [literal(name) for name in names])
    panel.set(xlabel=metric, ylim=(len(names) - 0.5, -0.5))
    panel.locator_params(axis="x", nbins=4)
    panel.tick_params(axis="y", length=0)
    panel.spines[["top", "right"]].set_visible(False)
