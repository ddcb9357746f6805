"""The figures that `evaluate` takes by name, each as its `Statistic` in Rust."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from calibre import _options
from calibre._errors import InputError, InputTypeError
from calibre.metrics import errors
from calibre.metrics._native import Spec

DEFAULT = (
    "log_loss",
    "brier_score",
    "accuracy",
    "ece",
    "auc",
    "observed_expected",
    "intercept",
    "slope",
)
#: Past two classes these are of the top label, and are named so.
_OF_THE_EVENT = "observed_expected", "intercept", "slope", "ici"
_TOP_LABEL = "top_label_"


def _catalogue(n_bins: errors.Bins) -> dict[str, Callable[[], Spec]]:
    """Each is made on demand, since only some take a list of edges as `n_bins`."""
    plain = {
        "log_loss": {"name": "mean_score", "score": _options.score("log")},
        "brier_score": {"name": "mean_score", "score": _options.score("brier")},
        "scaled_brier_score": {"name": "scaled_brier"},
        **{name: {"name": name} for name in ("accuracy", "auc", "aurc", *_OF_THE_EVENT)},
    }

    def error(kind: str, name: str, **options: bool) -> Callable[[], Spec]:
        return lambda: {"name": kind, "metric": errors.BY_NAME[name](n_bins=n_bins), **options}

    return {
        **{name: spec.copy for name, spec in plain.items()},
        **{name: error("calibration_error", name) for name in errors.BY_NAME},
        "top_label_ece": error("calibration_error", "debiased_calibration_error", top_label=True),
        "classwise_ece": error("classwise_error", "debiased_calibration_error"),
    }


def statistics(
    metrics: str | Iterable[str] | None, n_bins: errors.Bins, is_top_label: bool
) -> dict[str, Spec]:
    """Each figure under the name that it has in the result."""
    if metrics is not None and not isinstance(metrics, Iterable):
        raise InputTypeError(
            f"metrics must be a name or a list of names, got {metrics!r}", "metrics"
        )
    catalogue, chosen = _catalogue(n_bins), {}
    renamed = {name: _TOP_LABEL + name for name in _OF_THE_EVENT if is_top_label}
    catalogue |= {new: catalogue[name] for name, new in renamed.items()}
    for name in DEFAULT if metrics is None else [metrics] if isinstance(metrics, str) else metrics:
        known = _options.choice(name, "metrics", *catalogue)
        chosen[renamed.get(known, known)] = catalogue[known]()
    if not chosen:
        raise InputError("metrics is empty; name at least one", "metrics")
    return chosen
