"""Everything that is known of the rows besides their scores and labels."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibre import _core
from calibre._data.arrays import Array
from calibre._data.features import Features
from calibre._data.labels import codes
from calibre._data.weights import Weights, weights


class RowInfo(NamedTuple):
    """The per-row columns. No field has a default, so a fold that forgot one would not
    type-check."""

    weights: Weights | None
    clusters: Array | None
    strata: Array | None
    features: Features | None
    #: Where the weights make up for censoring, how they were estimated.
    censoring: _core.Censoring | None

    @classmethod
    def of(
        cls,
        sample_weight: ArrayLike | None = None,
        groups: Any = None,
        strata: Any = None,
        features: Features | None = None,
    ) -> RowInfo:
        """From the keywords of a public call."""
        return cls(
            weights(sample_weight), codes(groups, "groups"), codes(strata, "strata"), features, None
        )

    def take(self, rows: Array | slice) -> RowInfo:
        """The columns of some rows. The weights must have been `resolved`, to keep their
        meaning."""
        return RowInfo(
            weights=self.weights and self.weights._replace(values=self.weights.values[rows]),
            clusters=None if self.clusters is None else self.clusters[rows],
            strata=None if self.strata is None else self.strata[rows],
            features=None if self.features is None else self.features.take(rows),
            # A fold keeps the weights, and takes them as known.
            censoring=None,
        )

    def resolved(self) -> RowInfo:
        return self._replace(weights=self.weights and self.weights.resolved())

    def keywords(self, method: Callable[..., Any], is_ours: bool = True) -> dict[str, Any]:
        """The columns as keywords of a calibrator's method. Weights and features are never dropped,
        and `groups` only for a method that has no use for them."""
        given: dict[str, Any] = {}
        if self.weights is not None:
            # A calibrator from elsewhere has no use for a declaration.
            given["sample_weight"] = (
                self.weights.declared() if is_ours else np.asarray(self.weights.values)
            )
        if self.clusters is not None and "groups" in inspect.signature(method).parameters:
            given["groups"] = self.clusters
        return given if self.features is None else given | {"features": self.features}
