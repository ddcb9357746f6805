"""Class shares, as users have them: a number, a list, a dict or a labelled series."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from calibre._data import arrays, labels, names
from calibre._errors import InputError


def by_label(prior: Any) -> dict[Any, Any] | None:
    """The entries of a prior that has labels of its own."""
    is_labelled = isinstance(prior, Mapping) or hasattr(type(prior), "iloc")
    return {arrays.plain(label): share for label, share in prior.items()} if is_labelled else None


def in_column_order(
    prior: Any, name: str, count: int, columns: list[Any] | None, known: list[Any]
) -> list[float]:
    """One entry for each of `count` columns, or the event's share alone if that was given.

    Labels go to columns as those of a sample do. `known` has the labels of the other prior too,
    since a count of some rows may lack a class.
    """
    entries = by_label(prior)
    if entries is None:
        return arrays.listed(prior, name)
    shares, keys = (
        arrays.listed(list(entries.values()), name),
        list(dict.fromkeys([*entries, *known])),
    )
    if count == 1 and set(keys) not in ({0}, {1}, {0, 1}, {-1, 1}):
        raise InputError(
            f"{name} has the labels {keys[:5]}, which do not say which is the event; give the "
            "event's "
            "share alone, or name the two columns of the probabilities",
            name,
        )
    if count <= 2 and set(keys) <= {-1, 0, 1} and not {-1, 0} <= set(keys):
        event_first = bool(columns and names.event_is_first(columns, None, None, name))
        places = [int((key == 1) != event_first) for key in keys]
    else:
        places = (
            labels.class_labels(np.array(keys, object), count, None, columns, None, name)[0]
            .astype(int)
            .tolist()
        )
    listed = [0.0] * max(count, 2)
    for place, share in zip(places, shares, strict=False):
        listed[place] = share
    return listed


def read_priors(
    from_prior: Any, to_prior: Any, count: int, columns: list[Any] | None
) -> tuple[list[float], list[float] | None]:
    """Both priors in the order of the columns. `to_prior` may be None."""
    known = [label for prior in (from_prior, to_prior) for label in by_label(prior) or ()]
    own, new = by_label(from_prior), by_label(to_prior)
    if own and new and len(own) >= max(count, 2) and (unknown := new.keys() - own.keys()):
        raise InputError(
            f"to_prior has the label {unknown.pop()!r}, which from_prior lacks", "to_prior"
        )
    old = in_column_order(from_prior, "from_prior", count, columns, known)
    return old, None if to_prior is None else in_column_order(
        to_prior, "to_prior", count, columns, known
    )


def prior_classes(priors: tuple[Any, Any], count: int, columns: list[Any] | None) -> Any:
    """The label of each column, if the priors have labels that are not the columns' numbers."""
    keys = list(dict.fromkeys(label for prior in priors for label in by_label(prior) or ()))
    if count < 2 or len(keys) < 2 or (count == 2 and set(keys) <= {-1, 0, 1}):
        return None
    return labels.class_labels(np.array(keys, object), count, None, columns, None, "from_prior")[1]
