"""How the estimates of calibration error depend on the number of bins."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from calibre import _options, metrics
from calibre._data import binary_data
from calibre._errors import InputError
from calibre.plots._axes import new_axes
from calibre.plots._style import SEMANTIC
from calibre.plots._text import show_legend


def plot_ece_bin_sensitivity(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    ax: Axes | None = None,
    n_bins: Sequence[int] | None = None,
    norm: int = 2,
    estimators: Sequence[str] = ("plugin", "debiased", "sweep"),
    reference: float | None = None,
    log_x: bool = False,
    from_logits: bool = False,
) -> Axes:
    """Draw the calibration error at each number of equal-mass bins. Returns the axes.

    Where the plug-in error rises and the debiased one stays level, the rise is noise.

    Parameters
    ----------
    n_bins
        The numbers of bins to try, by default 2 to 50.
    norm
        Of the plug-in and the sweep error. The debiased error exists only for norm 2.
    estimators
        Any of "plugin", "debiased" and "sweep". The last picks its own bins, so it is level.
    reference
        The true error, where a simulation gives it.
    """
    for estimator in estimators:
        _options.choice(estimator, "each of estimators", "plugin", "debiased", "sweep")
    tried = range(2, 51) if n_bins is None else n_bins
    counts = sorted(_options.whole(count, "each of n_bins") for count in tried)
    if not counts or counts[0] < 1:
        raise InputError(
            f"n_bins must list at least one number, each 1 or more, got {n_bins!r}", "n_bins"
        )
    data = binary_data(y_true, y_pred, None, None, from_logits)
    rows = data.labels, data.canonical_scores()
    curves = []
    if "plugin" in estimators:
        plugin = partial(
            metrics.plugin_calibration_error, *rows, norm=norm, from_logits=from_logits
        )
        curves.append(("Plug-in", "mcb", "o", [plugin(n_bins=count) for count in counts]))
    if "debiased" in estimators:
        debiased = partial(metrics.debiased_calibration_error, *rows, from_logits=from_logits)
        name = "Debiased" if norm == 2 else "Debiased (norm 2)"
        curves.append((name, "calibre", "s", [debiased(n_bins=count) for count in counts]))
    sweep = None
    if "sweep" in estimators:
        sweep = metrics.sweep_calibration_error(
            *rows, from_logits=from_logits, norm=norm, return_n_bins=True
        )

    ax = ax or new_axes(6.4, 4)
    for name, role, marker, errors in curves:
        ax.plot(counts, errors, marker=marker, markersize=3, color=SEMANTIC[role], label=name)
    if sweep is not None:
        label = f"Sweep ({sweep[1]:,} bins)"
        ax.axhline(sweep[0], color=SEMANTIC["score"], linestyle="-.", linewidth=1, label=label)
    if reference is not None:
        ax.axhline(reference, color=SEMANTIC["reference"], linestyle="--", label="True error")
    if log_x:
        ax.set_xscale("log")
    elif ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.update_datalim([(counts[0], 0), (counts[-1], 0)])
    ax.autoscale_view()
    ax.set(xlabel="Number of equal-mass bins", ylabel=f"Calibration error (norm {norm:g})")
    show_legend(ax)
    return ax
