"""What acting on predictions is worth: "we can test 200 patients; which scores pick them best?"."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, cast

from numpy.typing import ArrayLike

from calibre import _core, _data, _options
from calibre._data import binary_labels, label_array
from calibre._errors import InputError, InputTypeError
from calibre._results import ReadOnly, Result
from calibre.metrics.ranks import named_scores

__all__ = [
    "DecisionPolicy",
    "DecisionReport",
    "DecisionSelection",
    "DecisionTask",
    "decision_report",
    "evaluate_decision_policy",
    "select_decision_policy",
]


@dataclass(frozen=True, kw_only=True)
class DecisionTask(Result):
    """Acting on a case costs `cost`, and gains `benefit` if the case is an event.

    With a `capacity`, or a `fraction` of the cases (rounded down), exactly that many are
    acted on, and every policy must be a ranking.
    """

    benefit: float = 1.0
    cost: float = 0.0
    capacity: int | None = None
    fraction: float | None = None

    def __post_init__(self) -> None:
        if not 0 < _options.real(self.benefit, "benefit") <= 1e100:
            raise InputError(f"benefit must be positive and finite, got {self.benefit}", "benefit")
        if not 0 <= _options.real(self.cost, "cost") <= 1e100:
            raise InputError(f"cost must be finite and not negative, got {self.cost}", "cost")
        if self.capacity is not None:
            _options.whole(self.capacity, "capacity")
            if self.fraction is not None:
                raise InputError("give a capacity or a fraction, not both")
        if self.fraction is not None and not 0 <= _options.real(self.fraction, "fraction") <= 1:
            raise InputError(f"fraction must lie in [0, 1], got {self.fraction}", "fraction")


@dataclass(frozen=True, kw_only=True)
class DecisionPolicy(Result):
    """A way to choose the cases to act on.

    Parameters
    ----------
    prediction
        The name of the predictions that it uses.
    rule
        "threshold" acts where the probability is above ``cost / benefit``. "rank" fills the
        capacity from the highest score down; cases tied at the edge share the remaining
        places. "all" and "none" are baselines, and use no predictions.
    tie_breaker
        For "rank", the name of a second score that orders tied cases.
    """

    prediction: str | None = None
    rule: Literal["threshold", "rank", "all", "none"] = "threshold"
    tie_breaker: str | None = None

    def __post_init__(self) -> None:
        _options.choice(self.rule, "rule", "threshold", "rank", "all", "none")
        if self.rule in ("all", "none") and self.prediction is not None:
            raise InputError(f"rule={self.rule!r} uses no prediction")
        if self.rule in ("threshold", "rank") and not (
            isinstance(self.prediction, str) and self.prediction
        ):
            raise InputError(f"rule={self.rule!r} needs the name of a prediction")
        if self.tie_breaker is not None and (
            self.rule != "rank" or not isinstance(self.tie_breaker, str)
        ):
            raise InputError(
                'tie_breaker is the name of a prediction, and only for rule="rank"', "tie_breaker"
            )


@dataclass(frozen=True)
class DecisionReport(Result):
    """Each policy's mean net gain a case, its share of cases acted on, and its lead over the
    reference with a paired interval. It prints as a table."""

    task: DecisionTask
    policies: Mapping[str, DecisionPolicy]
    n_observations: int
    values: Mapping[str, float]
    action_rates: Mapping[str, float]
    reference: str
    differences: Mapping[str, float]
    intervals: Mapping[str, tuple[float, float]]
    interval_level: float | None
    n_resamples: int
    random_state: int | None

    def __str__(self) -> str:
        width = max(len("policy"), *map(len, self.values))
        lines = [f"{'policy':<{width}}  {'value':>9}  {'acts on':>7}  lead over {self.reference}"]
        for name, value in self.values.items():
            interval = (
                " ({:+.4f} to {:+.4f})".format(*self.intervals[name]) if self.intervals else ""
            )
            lead = "" if name == self.reference else f"{self.differences[name]:+.4f}{interval}"
            lines.append(
                f"{name:<{width}}  {value:>9.4f}  {self.action_rates[name]:>7.1%}  {lead}".rstrip()
            )
        return "\n".join(lines)


@dataclass(frozen=True)
class DecisionSelection(Result):
    """The best policy on validation cases, their report, and their ids."""

    selected: str
    validation: DecisionReport
    case_ids: frozenset[Hashable]


def decision_report(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    *,
    task: DecisionTask,
    policies: Mapping[str, DecisionPolicy],
    reference: str,
    n_resamples: int = 2000,
    interval_level: float = 0.95,
    random_state: int | None = 0,
    pos_label: object = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    progress: bool = False,
) -> DecisionReport:
    """Value each policy on the same held-out cases, and compare it with `reference`.

    The intervals are paired bootstrap percentiles, with the capacity filled anew in each
    resample; ``n_resamples=0`` skips them. They hold for policies fixed beforehand. To report
    on the best of several, use `select_decision_policy` and `evaluate_decision_policy`.
    With weights, a capacity is in their units.

    Returns
    -------
    DecisionReport
        By policy: `values`, `action_rates`, `differences` from `reference`, and their `intervals`.

    Examples
    --------
    >>> report = decision_report(
    ...     [0, 0, 1, 1],
    ...     {"old": [0.5, 0.5, 0.5, 0.5], "new": [0.1, 0.2, 0.7, 0.8]},
    ...     task=DecisionTask(capacity=2),
    ...     policies={key: DecisionPolicy(prediction=key, rule="rank") for key in ("old", "new")},
    ...     reference="old",
    ... )
    >>> report.values
    {'old': 0.25, 'new': 0.5}
    """
    if not isinstance(task, DecisionTask):
        raise InputTypeError(f"task must be a DecisionTask, got {task!r}", "task")
    if not isinstance(policies, Mapping) or not all(
        isinstance(name, str) and isinstance(policy, DecisionPolicy)
        for name, policy in policies.items()
    ):
        raise InputTypeError("policies must map names to DecisionPolicy objects", "policies")
    if reference not in list(policies):
        raise InputError(
            f"reference must be one of the policies {list(policies)}, got {reference!r}",
            "reference",
        )
    available = _data.column_names(predictions) or list(predictions)

    def lookup(name: str | None) -> tuple[_data.Array, str] | None:
        if name is not None and name not in available:
            raise InputError(
                f"a policy uses the prediction {name!r}, but predictions has only {available[:10]}"
            )
        return None if name is None else named_scores(predictions[name], f"predictions[{name!r}]")

    _data.require_aligned(
        {
            "y_true": y_true,
            "predictions": predictions,
            "sample_weight": sample_weight,
            "groups": groups,
        }
    )
    outcomes, _ = binary_labels(y_true, pos_label, "y_true")
    resampling = _options.resampling(interval_level, n_resamples, random_state)
    if not 0 < resampling["level"] < 1:
        raise InputError(
            f"interval_level must be between 0 and 1, got {interval_level}", "interval_level"
        )
    plans: list[_core.Policy] = [
        {
            "rule": one.rule,
            "predictions": lookup(one.prediction),
            "tie_breaker": lookup(one.tie_breaker),
        }
        for one in policies.values()
    ]
    settings = {
        "benefit": float(task.benefit),
        "cost": float(task.cost),
        "capacity": None if task.capacity is None else _options.whole(task.capacity, "capacity"),
        "fraction": None if task.fraction is None else float(task.fraction),
    }
    with _options.progress_bar(progress, "resample") as show:
        rows = _core.compare_policies(
            outcomes,
            _data.RowInfo.of(sample_weight, groups),
            settings,
            plans,
            list(policies).index(reference),
            resampling if n_resamples else None,
            show,
        )
    results = dict(zip(policies, rows, strict=True))
    return DecisionReport(
        task=task,
        policies=ReadOnly(policies),
        n_observations=len(outcomes),
        values=ReadOnly({name: row["value"] for name, row in results.items()}),
        action_rates=ReadOnly({name: row["action_rate"] for name, row in results.items()}),
        reference=reference,
        differences=ReadOnly(
            {name: row["value"] - results[reference]["value"] for name, row in results.items()}
        ),
        intervals=ReadOnly(
            {name: row["interval"] for name, row in results.items() if row["interval"]}
        ),
        interval_level=interval_level if n_resamples else None,
        n_resamples=n_resamples,
        random_state=random_state,
    )


def _case_ids(case_ids: Iterable[Hashable], y_true: ArrayLike) -> frozenset[Hashable]:
    if isinstance(case_ids, str) or not isinstance(case_ids, Iterable):
        raise InputTypeError(f"case_ids must hold one id a case, got {case_ids!r}", "case_ids")
    if hasattr(case_ids, "__array__"):
        case_ids = _data.column_of_any(cast(ArrayLike, case_ids), "case_ids").tolist()
    listed = list(case_ids)
    ids, cases = frozenset(listed), len(label_array(y_true, "y_true"))
    if not set(map(type, listed)) <= {int, str}:
        for position, case in enumerate(listed):
            if _data.is_missing(case):
                _data.refuse_missing("case_ids", position, case)
    if not len(ids) == len(listed) == cases:
        raise InputError(
            f"case_ids must hold {cases} distinct ids, got {len(ids)} among {len(listed)}",
            "case_ids",
        )
    return ids


def select_decision_policy(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    *,
    task: DecisionTask,
    policies: Mapping[str, DecisionPolicy],
    reference: str,
    case_ids: Iterable[Hashable],
    pos_label: object = None,
    sample_weight: ArrayLike | None = None,
) -> DecisionSelection:
    """Pick the policy of highest value on validation cases; of equals, the first.

    The winner's value here flatters it. Measure it on other cases with
    `evaluate_decision_policy`, which uses `case_ids` to make sure that they are others.

    Returns
    -------
    DecisionSelection
        The winner's name in `selected`, and every policy's report in `validation`.
    """
    report = decision_report(
        y_true,
        predictions,
        task=task,
        policies=policies,
        reference=reference,
        n_resamples=0,
        pos_label=pos_label,
        sample_weight=sample_weight,
    )
    best = max(report.values.values())
    selected = next(
        name for name, value in report.values.items() if math.isclose(value, best, rel_tol=1e-13)
    )
    return DecisionSelection(selected, report, _case_ids(case_ids, y_true))


def evaluate_decision_policy(
    selection: DecisionSelection,
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    *,
    case_ids: Iterable[Hashable],
    n_resamples: int = 2000,
    interval_level: float = 0.95,
    random_state: int | None = 0,
    pos_label: object = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    progress: bool = False,
) -> DecisionReport:
    """Value a selection's policies on new cases.

    Returns
    -------
    DecisionReport
        Read the row of ``selection.selected``. Choosing again from this report would flatter the
        new winner.
    """
    if not isinstance(selection, DecisionSelection):
        raise InputTypeError(
            f"selection must come from select_decision_policy, got {selection!r}", "selection"
        )
    if overlap := selection.case_ids & _case_ids(case_ids, y_true):
        raise InputError(
            f"{len(overlap)} case_ids, such as {next(iter(overlap))!r}, overlap with those that "
            "selected the policy; evaluate it on other cases"
        )
    validation = selection.validation
    return decision_report(
        y_true,
        predictions,
        task=validation.task,
        policies=validation.policies,
        reference=validation.reference,
        n_resamples=n_resamples,
        interval_level=interval_level,
        random_state=random_state,
        pos_label=pos_label,
        sample_weight=sample_weight,
        groups=groups,
        progress=progress,
    )
