"""What calibration did to the order and the resolution of scores. Ties are exact equality."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict

from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Array
from calibre._errors import InputError
from calibre._results import printed
from calibre.metrics._parameters import with_shared_parameters

__all__ = [
    "correlation_metrics",
    "detect_plateaus",
    "rank_inversion_rate",
    "run_plateau_diagnostics",
    "tie_preservation_score",
    "unique_value_counts",
]


class Plateau(TypedDict):
    """Rows, consecutive in score order, that share one calibrated value."""

    plateau_id: int
    input_score_range: tuple[float, float]
    calibrated_value: float
    n_observations: int
    support: Literal["very_sparse", "sparse", "adequate"]


class PlateauDiagnostics(TypedDict):
    """The plateaus, and a warning for each that rests on under ten rows."""

    n_plateaus: int
    plateaus: list[Plateau]
    warnings: list[str]


class UniqueCounts(TypedDict):
    """Numbers of distinct values."""

    n_unique_predictions: int
    n_unique_original_predictions: NotRequired[int]
    unique_prediction_ratio: NotRequired[float]


class Correlations(TypedDict, total=False):
    """Spearman correlations of the predictions."""

    spearman_corr_to_y_true: float
    spearman_corr_to_input_scores: float
    spearman_corr_to_original_predictions: float


def named_scores(values: ArrayLike, name: str) -> tuple[Array, str]:
    array = _data.as_array(values, name)
    is_predict_proba = array.ndim == 2 and array.shape[1] == 2
    if is_predict_proba:
        array = _data.event_scores(values, name)
    return _data.column(array, name), name


@with_shared_parameters
def detect_plateaus(
    calibrated_predictions: ArrayLike, *, min_width: int = 2
) -> list[tuple[int, int, float]]:
    """Find the runs of `min_width` or more equal values, in the order given.

    Returns
    -------
    list of tuple
        The first position, the last position and the value of each run.

    Examples
    --------
    >>> detect_plateaus([0.1, 0.5, 0.5, 0.5, 0.9])
    [(1, 3, 0.5)]
    """
    values = named_scores(calibrated_predictions, "calibrated_predictions")
    return _core.plateaus(values, _options.whole(min_width, "min_width"))


@with_shared_parameters
def run_plateau_diagnostics(
    input_scores: ArrayLike, calibrated_predictions: ArrayLike
) -> PlateauDiagnostics:
    """The ranges of scores that calibration made equal, and how many rows support each.

    Under 5 rows is "very_sparse", under 10 "sparse", and more "adequate".

    Returns
    -------
    dict
        `n_plateaus`; `plateaus`, a dict for each; and `warnings`, one for each under ten rows.

    Examples
    --------
    >>> run_plateau_diagnostics([3, 1, 2], [0.9, 0.5, 0.5])["plateaus"][0]["input_score_range"]
    (1.0, 2.0)
    """
    _data.require_aligned(
        {"input_scores": input_scores, "calibrated_predictions": calibrated_predictions}
    )
    runs = _core.plateaus_by_score(
        named_scores(input_scores, "input_scores"),
        named_scores(calibrated_predictions, "calibrated_predictions"),
    )
    plateaus = [
        Plateau(
            plateau_id=index,
            input_score_range=(run["low"], run["high"]),
            calibrated_value=run["value"],
            n_observations=run["rows"],
            support="very_sparse"
            if run["rows"] < 5
            else "sparse"
            if run["rows"] < 10
            else "adequate",
        )
        for index, run in enumerate(runs)
    ]
    warnings = [
        "Plateau {}, from score {low:.4g} to {high:.4g}, rests on only {rows} rows.".format(
            index, **run
        )
        for index, run in enumerate(runs)
        if run["rows"] < 10
    ]
    return printed(
        "Plateaus",
        PlateauDiagnostics(n_plateaus=len(plateaus), plateaus=plateaus, warnings=warnings),
    )


@with_shared_parameters
def unique_value_counts(
    predictions: ArrayLike, *, original_predictions: ArrayLike | None = None
) -> UniqueCounts:
    """How many distinct predictions there are, and what share of the original ones that is.

    Returns
    -------
    dict
        `n_unique_predictions`, and with `original_predictions` also `n_unique_original_predictions`
        and `unique_prediction_ratio`.

    Examples
    --------
    >>> unique_value_counts([0.5, 0.5], original_predictions=[0.4, 0.6])["unique_prediction_ratio"]
    0.5
    """
    values = named_scores(predictions, "predictions")
    after = _core.count_distinct(values)
    if original_predictions is None:
        return printed("Distinct predictions", UniqueCounts(n_unique_predictions=after))
    original = named_scores(original_predictions, "original_predictions")
    if len(original[0]) != len(values[0]):
        raise InputError(
            "predictions and original_predictions must have the same length", "predictions"
        )
    before = _core.count_distinct(original)
    return printed(
        "Distinct predictions",
        UniqueCounts(
            n_unique_predictions=after,
            n_unique_original_predictions=before,
            unique_prediction_ratio=after / before,
        ),
    )


@with_shared_parameters
def tie_preservation_score(
    original_predictions: ArrayLike, calibrated_predictions: ArrayLike
) -> float:
    """The share of pairs of rows that are tied both before and after, or neither.

    Returns
    -------
    float
        From 0 to 1. It is 1 if no tie was made or broken.

    Examples
    --------
    >>> tie_preservation_score([1, 2, 3, 4], [0, 0, 0, 1])
    0.5
    """
    _data.require_aligned(
        {
            "original_predictions": original_predictions,
            "calibrated_predictions": calibrated_predictions,
        }
    )
    return _core.tie_preservation(
        named_scores(original_predictions, "original_predictions"),
        named_scores(calibrated_predictions, "calibrated_predictions"),
    )


@with_shared_parameters
def correlation_metrics(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    input_scores: ArrayLike | None = None,
    original_predictions: ArrayLike | None = None,
) -> Correlations:
    """Spearman's correlation of `y_pred` with each other argument; NaN where one is constant.

    Returns
    -------
    dict
        `spearman_corr_to_y_true`, and for the arguments that are given
        `spearman_corr_to_input_scores` and `spearman_corr_to_original_predictions`.

    Examples
    --------
    >>> correlation_metrics([0, 1], [0.2, 0.7])
    {'spearman_corr_to_y_true': 1.0}
    """
    optional = {"input_scores": input_scores, "original_predictions": original_predictions}
    _data.require_aligned({"y_true": y_true, "y_pred": y_pred, **optional})
    others = [named_scores(y_true, "y_true")]
    others += [
        named_scores(values, name) for name, values in optional.items() if values is not None
    ]
    values = _core.spearman(named_scores(y_pred, "y_pred"), others)
    result = {
        f"spearman_corr_to_{name}": value for (_, name), value in zip(others, values, strict=True)
    }
    return printed("Rank correlations", result)  # type: ignore[return-value]


def rank_inversion_rate(before: ArrayLike, after: ArrayLike) -> float:
    """The share of all pairs of rows, within a class, whose order calibration reversed.

    Temperature scaling keeps each row's winner but reorders rows within a class, which
    matters if you rank cases. A pair that is tied before or after is not reversed.

    Returns
    -------
    float
        From 0, where no pair is reversed, to 1.

    Examples
    --------
    >>> rank_inversion_rate([1, 2, 3, 4], [2, 3, 4, 1])
    0.5
    """
    _data.require_aligned({"before": before, "after": after})
    if own := _data.column_names(after):
        _data.require_order(own, _data.column_names(before), [], ("after", "before has"))
    return _core.rank_inversion_rate(_data.table(before, "before"), _data.table(after, "after"))
