"""The smooth reliability curve, and the decision curve."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import Floats, binary_data, limits
from calibre._errors import InputError
from calibre._results import Estimate, ReadOnly, Shown, digits, plain_keys, printable, to_plain
from calibre.validation._models import read_models


@dataclass(frozen=True, repr=False, eq=False)
class SmoothReliability(Shown):
    """The event rate at some predictions, with a pointwise band.

    `ici` is the cases' mean distance between the curve and their prediction; `e50`, `e90` and
    `emax` are its median, 90th percentile and maximum.
    """

    predictions: Floats
    event_rates: Floats
    lower: Floats
    upper: Floats
    ici: float
    e50: float
    e90: float
    emax: float
    level: float

    @classmethod
    def _of(cls, curve: _core.Curve, level: float) -> Self:
        lists = curve["predictions"], curve["event_rates"], curve["lower"], curve["upper"]
        predictions, rates, lower, upper = map(np.array, lists)
        return cls(
            predictions,
            rates,
            lower,
            upper,
            curve["ici"],
            curve["e50"],
            curve["e90"],
            curve["emax"],
            level,
        )

    def _title(self) -> str:
        return "Distance of the smooth curve from the predictions"

    def _rows(self) -> list[list[str]]:
        figures = {"ICI": self.ici, "E50": self.e50, "E90": self.e90, "Emax": self.emax}
        return [[name, digits(value)] for name, value in figures.items()]

    def plot(self, *, ax: Any = None, label: str | None = None) -> Any:
        """Draw the curve and its band. Returns the axes."""
        from calibre.plots.validation import plot_smooth_curve

        return plot_smooth_curve(self, ax, label)


def smooth_reliability(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    span: float = 2 / 3,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    groups: Any = None,
    strata: Any = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> SmoothReliability:
    """A smooth reliability curve that need not rise.

    It is lowess without robustness steps: a local line through the nearest `span` of the cases. It
    is fitted at about 80 predictions, and over 2,000 distinct ones are first pooled into as many
    cells. The band is of the smoothed rate, so a wide `span` hides wiggles.

    Returns
    -------
    SmoothReliability
        The curve and its band, and its distances from the predictions: `ici`, `e50`, `e90` and
        `emax`.

    References
    ----------
    Austin & Steyerberg (2019). The Integrated Calibration Index (ICI) and related metrics for
        quantifying the calibration of logistic regression models. https://doi.org/10.1002/sim.8281

    Examples
    --------
    >>> round(smooth_reliability([0, 1] * 50, [0.7] * 100).ici, 6)
    0.2
    """
    data = binary_data(
        y_true, y_pred, sample_weight, pos_label, from_logits, groups=groups, strata=strata
    )
    options = {"span": _options.real(span, "span"), "level": _options.real(level, "level")}
    return SmoothReliability._of(_core.smooth_reliability(data, options), options["level"])


@dataclass(frozen=True, repr=False, eq=False)
class DecisionCurve(Shown):
    """At each threshold, each model's net benefit with its interval, and that of treating all.

    Treating none has a net benefit of 0.
    """

    thresholds: Floats
    net_benefit: Mapping[str, Floats]
    lower: Mapping[str, Floats]
    upper: Mapping[str, Floats]
    treat_all: Floats
    treat_all_lower: Floats
    treat_all_upper: Floats
    level: float
    reference: Any = None
    #: With a `reference`, each other model's lead over it, and the ends of its paired interval.
    difference: Mapping[str, Floats] | None = None
    difference_lower: Mapping[str, Floats] | None = None
    difference_upper: Mapping[str, Floats] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Equally long lists with a row for each model and threshold, ready for a data frame."""
        of_models = {"net_benefit": self.net_benefit, "lower": self.lower, "upper": self.upper}
        models, of_all = (
            plain_keys(self.net_benefit),
            ("treat_all", "treat_all_lower", "treat_all_upper"),
        )
        return {
            "model": [name for name in models for _ in self.thresholds],
            "threshold": self.thresholds.tolist() * len(models),
            **{
                name: to_plain(np.concatenate(list(each.values())))
                for name, each in of_models.items()
            },
            **{name: to_plain(getattr(self, name)) * len(models) for name in of_all},
        }

    def _title(self) -> str:
        return f"Net benefit, with {100 * self.level:g}% intervals"

    def _header(self) -> list[str]:
        return ["threshold", "treat all", *map(printable, self.net_benefit)]

    def _rows(self) -> Iterator[list[str]]:
        count, parts = len(self.thresholds), (self.net_benefit, self.lower, self.upper)
        for row in range(count) if count <= 20 else range(count // 10, count, count // 10 + 1):
            models = (Estimate(*(part[name][row] for part in parts)) for name in self.net_benefit)
            yield [f"{self.thresholds[row]:.3g}", digits(self.treat_all[row]), *map(str, models)]

    def plot(self, *, ax: Any = None) -> Any:
        """Draw each model's curve and band, beside treating all and none. Returns the axes."""
        from calibre.plots.validation import plot_decision_curve

        return plot_decision_curve(self, ax)


def decision_curve(
    y_true: ArrayLike,
    predictions: ArrayLike | Mapping[str, ArrayLike],
    *,
    thresholds: ArrayLike | None = None,
    reference: Any = None,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    groups: Any = None,
    strata: Any = None,
    pos_label: object = None,
    from_logits: bool = False,
) -> DecisionCurve:
    """The net benefit of treating the cases at or over each threshold.

    That is the true positives a case, less the false ones times the threshold's odds.

    Parameters
    ----------
    predictions
        A dict of models by name, or one model's predictions, which are named "model".
    thresholds
        By default 0.01 to 0.99.
    reference
        The model that the others get paired differences from. The plot then draws those bands:
        a model differs from the reference where its band leaves the reference's curve.

    Returns
    -------
    DecisionCurve
        ``net_benefit[model]`` at each of the `thresholds`, its interval, and that of treating all.

    References
    ----------
    Vickers & Elkin (2006). Decision curve analysis: a novel method for evaluating prediction
        models. https://doi.org/10.1177/0272989X06295361

    Examples
    --------
    >>> decision_curve([0, 0, 1, 1], [0.1, 0.6, 0.7, 0.8], thresholds=[0.5]).net_benefit["model"]
    array([0.25])
    """
    given = (
        np.arange(1, 100) / 100
        if thresholds is None
        else np.atleast_1d(_data.floats(thresholds, "thresholds"))
    )
    limits.check("the number of thresholds", given.size, limits.THRESHOLDS)
    cuts, level = _data.column(given, "thresholds").astype(float), _options.real(level, "level")
    reading = _data.Reading(
        False, _data.scale_of(from_logits), None, pos_label, names=("y_true", "")
    )
    data = read_models(
        y_true, predictions, reading, sample_weight=sample_weight, groups=groups, strata=strata
    )
    if reference is not None and reference not in data:
        raise InputError(
            f"reference must be one of {list(data)[:10]}, got {reference!r}", "reference"
        )
    curve = decision_curve_of(data, cuts, level)
    return curve if reference is None else _with_differences(curve, data, reference)


def _with_differences(
    curve: DecisionCurve, data: Mapping[Any, _data.Data], reference: Any
) -> DecisionCurve:
    models, place = list(data.values()), list(data).index(reference)
    statistics = [{"name": "net_benefit", "threshold": cut} for cut in curve.thresholds.tolist()]
    # A few at a time, since each holds the reference's influence for every row.
    found = [
        _core.estimate(models, statistics[first : first + 4], None, False, place, curve.level)
        for first in range(0, len(statistics), 4)
    ]

    def by_model(name: Literal["difference", "difference_lower", "difference_upper"]) -> Any:
        rows = np.hstack([part[name].reshape(len(models), -1) for part in found])
        return ReadOnly({key: row for key, row in zip(data, rows, strict=True) if key != reference})

    return replace(
        curve,
        reference=reference,
        difference=by_model("difference"),
        difference_lower=by_model("difference_lower"),
        difference_upper=by_model("difference_upper"),
    )


def decision_curve_of(data: Mapping[Any, _data.Data], cuts: Floats, level: float) -> DecisionCurve:
    found = {name: _core.decision_curve(one, cuts.tolist(), level) for name, one in data.items()}
    ends: tuple[Literal["value", "lower", "upper"], ...] = "value", "lower", "upper"
    value, lower, upper = (
        ReadOnly(
            {name: np.array([at["model"][end] for at in rows]) for name, rows in found.items()}
        )
        for end in ends
    )
    first = next(iter(found.values()))
    of_all, least, most = (np.array([at["treat_all"][end] for at in first]) for end in ends)
    return DecisionCurve(cuts, value, lower, upper, of_all, least, most, level)
