"""The descriptions of the parameters that many measures share, written once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_SHARED = {
    "y_true": "The outcomes, or the true classes.",
    "y_pred": "The predicted probabilities.",
    "input_scores": "The scores that were calibrated.",
    "original_predictions": "The predictions before calibration.",
    "calibrated_predictions": "The predictions after calibration.",
    "n_bins": "The number of bins.",
    "strategy": '"uniform" for bins of equal width, or "quantile" for equal mass.',
    "norm": "The power of the gaps that is averaged: 1 for the mean, 2 for the root mean square.",
    "score": '"brier" or "log".',
    "eps": "How far from 0 and 1 the log loss clips probabilities.",
    "level": "The share of samples that it should cover.",
    "n_resamples": "How many samples to draw.",
    "random_state": "The seed of those draws.",
    "sample_weight": "A weight for each row: `counts`, or `sampling_weights`.",
    "groups": "Names the rows that are not independent.",
    "classes": "The label of each column, where labels are not column numbers.",
    "pos_label": "The label of the event, where labels are not 0 and 1.",
    "from_logits": "Whether the predictions are logits.",
    "progress": "Whether to show a bar. It needs `tqdm`.",
}
_HEADING = "Parameters\n{0}----------\n"


def with_shared_parameters(function: F) -> F:
    """Add to a docstring each shared parameter that its own section leaves out."""
    text, code = function.__doc__ or "", function.__code__
    # From Python 3.13 on, docstrings come without their indent.
    indent = "    " * ("\n    ---" in text)
    heading, returns = _HEADING.format(indent), f"\n{indent}Returns\n"
    before, _, after = text.partition(returns)
    own = before.partition(heading)[2]
    described = {name for line in own.splitlines() for name in line.strip().split(", ")}
    added = "".join(
        f"{indent}{name}\n{indent}    {_SHARED[name]}\n"
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if name in _SHARED and name not in described
    )
    if after and added:
        start = "" if own else f"\n{indent}{heading}"
        function.__doc__ = f"{before}{start}{added}{returns}{after}"
    return function
