"""Replaying a schedule of refits over rows in time order."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Array, Floats, Scores
from calibre._data.censoring import Censored
from calibre._data.times import as_numbers, duration, read_times
from calibre._data.weights import Weights
from calibre._errors import InputError
from calibre._results import Shown, to_plain
from calibre.calibrators.selection import CheckedRows
from calibre.validation.evaluation import Evaluation, evaluation_of

__all__ = ["WalkForward", "walk_forward"]

_METRICS = "log_loss", "brier_score", "observed_expected"
_MOST_REFITS = 100_000
#: Rows older than so many half-lives have under a billionth of the weight, and are left out.
_HALF_LIVES = 30


@dataclass(frozen=True, repr=False, eq=False)
class WalkForward(Shown):
    """What a schedule of refits would have predicted, beside the raw scores.

    `predictions` are in the order of the rows, and NaN before the first fit. `evaluation` is by
    period. `overall` is of all those periods, which its intervals take as the independent units.
    """

    predictions: Floats
    evaluation: Evaluation
    overall: Evaluation
    n_fits: int

    def to_dict(self) -> dict[str, Any]:
        """The fields as strict JSON holds them."""
        return {name: to_plain(value) for name, value in vars(self).items()}

    def plot(self, *, ax: Any = None) -> Any:
        """Draw each period's log loss, raw and refitted. Returns the axes."""
        from calibre.plots.stream import plot_refits

        return plot_refits(self, ax)

    def _title(self) -> str:
        return f"After {self.n_fits:,} fits. {self.overall._title()}"

    def _header(self) -> list[str]:
        return self.overall._header()

    def _rows(self) -> Iterable[Sequence[str]]:
        return self.overall._rows()


def _schedule(times: Floats, every: float, delay: float) -> tuple[Floats, Array, Array]:
    """Of sorted times: each period's start, where its rows begin, and where the known ones end."""
    if not 0 < every < np.inf:
        raise InputError(f"every must be above 0, got {every}", "every")
    if not 0 <= delay < np.inf:
        raise InputError(f"delay must not be negative, got {delay}", "delay")
    if not (times[-1] - times[0]) / every < _MOST_REFITS:
        raise InputError(f"that is over {_MOST_REFITS:,} refits; make every longer", "every")
    starts = times[0] + every * np.arange((times[-1] - times[0]) / every + 1e-9)
    # A row at 0.3 is in the period that starts at 3 * 0.1, which rounds to a little more.
    edges = starts - 1e-9 * every
    # A label that comes at the very moment of a refit is too late for it.
    return starts, np.searchsorted(times, edges), np.searchsorted(times, edges - delay)


def _evaluations(
    rows: CheckedRows, predictions: Floats, periods: Array, first: int
) -> list[Evaluation]:
    """From the sorted row `first` on."""
    data = rows.data.take(rows.order[first:])
    info = data.info._replace(features=None)
    refitted = Scores(predictions[first:], "probabilities", "predictions")
    models = {"refitted": data._replace(scores=refitted, info=info)}
    scale, values = data.scores.scale, data.scores.values
    # A curve's scores may have no scale, and then no loss of their own.
    if scale != "scores" or 0 <= values.min() <= values.max() <= 1:
        raw = data.scores._replace(scale="logits" if scale == "logits" else "probabilities")
        models = {"raw": data._replace(scores=raw, info=info)} | models
    reference, clusters = (
        "raw" if "raw" in models else None,
        _data.RowInfo.of(groups=periods.view(np.int64)).clusters,
    )
    clustered = {
        name: one._replace(info=info._replace(clusters=clusters)) for name, one in models.items()
    }
    return [
        evaluation_of(models, _METRICS, {"period": periods}, reference),
        evaluation_of(clustered, _METRICS, None, reference),
    ]


def walk_forward(
    calibrator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    time: Any,
    every: Any,
    delay: Any = 0,
    half_life: Any = None,
    features: Any = None,
    sample_weight: ArrayLike | None = None,
    progress: bool = False,
) -> WalkForward:
    """Refit a calibrator on a schedule, using only the labels that were known by then.

    Run it for a few values of `every` and `half_life`, and compare the results.

    Parameters
    ----------
    time
        When each row was scored: dates or numbers, in any order. Dates with a time zone are read
        in UTC; drop the zone to keep periods at local midnight.
    every, delay
        The time between refits, from the first row's; and until a row's label is known. With dates
        they are durations, or text such as "7d" or "12h".
    half_life
        The age at which a row counts half. By default all rows count alike.
    progress
        Whether to show a bar. It needs `tqdm`.

    Returns
    -------
    WalkForward
        The `predictions`, and their `evaluation` against the raw scores.

    Examples
    --------
    >>> from calibre import IsotonicCalibrator
    >>> X, y = [0.2, 0.8] * 2, [0, 1] * 2
    >>> walk_forward(IsotonicCalibrator(), X, y, time=[1, 1, 2, 2], every=1).predictions
    array([nan, nan,  0.,  1.])
    """
    _data.require_aligned({"X": X, "y": y, "time": time})
    if isinstance(y, Censored):
        raise InputError(
            "censoring weights would use later rows; give plain labels and a delay", "y"
        )
    rows, given = (
        CheckedRows(calibrator, X, y, sample_weight, None, features),
        read_times(time, "time"),
    )
    if len(given) != rows.data.n_rows or rows.data.is_multi_label:
        raise InputError("time needs one entry for each row, and each row one label", "time")
    if rows.info.weights and rows.info.weights.kind == "undeclared":
        raise InputError(
            "declare sample_weight with calibre.counts or calibre.sampling_weights", "sample_weight"
        )
    rows.sort_by(given)
    times = as_numbers(given[rows.order])
    starts, firsts, knowns = _schedule(
        times, duration(every, "every", given), duration(delay, "delay", given)
    )
    life = None if half_life is None else duration(half_life, "half_life", given)
    predictions, fitted, n_fits, first = np.full(rows.scores.shape, np.nan), None, 0, len(times)
    with _options.progress_bar(progress, "period") as show:
        for number, (begin, end) in enumerate(itertools.pairwise([*firsts, len(times)])):
            known = knowns[number]
            oldest = (
                np.searchsorted(times, times[known - 1] - _HALF_LIVES * life)
                if life and known
                else 0
            )
            if begin < end and rows.has_two_classes(seen := slice(oldest, known)):
                info = rows.info.take(seen)
                if life is not None:
                    given_weights = info.weights and info.weights.values.astype(float, copy=False)
                    info = info._replace(
                        weights=Weights(
                            _core.decayed_weights(times[seen], given_weights, life), "sampling"
                        )
                    )
                fitted, n_fits, first = (
                    rows.fitted(calibrator, seen, info),
                    n_fits + 1,
                    min(first, begin),
                )
            if begin < end and fitted is not None:
                predictions[begin:end] = rows.transformed(fitted, slice(begin, end))
            if show:
                show(number + 1, len(starts))
    if fitted is None:
        raise InputError(
            "no refit had labels of two classes before it; shorten every or delay", "every"
        )
    labels = starts.astype(np.int64).view(given.dtype) if given.dtype.kind in "Mm" else starts
    periods = np.repeat(labels, np.diff([*firsts, len(times)]))[first:]
    evaluation, overall = _evaluations(rows, predictions, periods, first)
    in_order = np.empty_like(predictions)
    in_order[rows.order] = predictions
    return WalkForward(rows.in_given_columns(in_order), evaluation, overall, n_fits)
