"""A scikit-learn classifier with calibrated probabilities. It needs the `sklearn` extra."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _data
from calibre._data import Array, Floats
from calibre._data.labels import class_labels
from calibre.base import BaseCalibrator
from calibre.calibrators import AutoCalibrator, PerClassCalibrator

try:
    from sklearn import get_config
    from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
    from sklearn.frozen import FrozenEstimator
    from sklearn.model_selection import check_cv
    from sklearn.pipeline import Pipeline
    from sklearn.utils import _safe_indexing, assert_all_finite, get_tags, indexable
    from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.parallel import Parallel, delayed
    from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter
except ImportError as error:
    raise ImportError(
        "calibre.sklearn needs scikit-learn 1.6 or later; run `pip install -U scikit-learn`"
    ) from error

__all__ = ["CalibratedClassifier"]


class CalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier, followed by a calibrator that is fitted to its out-of-fold predictions.

    The classifier is then fitted once more on every row, so a prediction runs one model.

    Parameters
    ----------
    estimator
        A classifier with `predict_proba`, or else `decision_function`. Wrap a fitted one in
        `FrozenEstimator`, and give `fit` only rows that it was not trained on.
    calibrator
        By default `AutoCalibrator`, which never gives a class probability 0. A binary one is
        wrapped in `PerClassCalibrator` where there are more classes. One with
        ``from_logits=True`` gets the `decision_function`.
    cv
        A number of stratified folds, a splitter, or pairs of training and held-out rows.
    n_jobs
        How many folds joblib fits at a time.

    Attributes
    ----------
    estimator_, calibrator_
        The fitted classifier and calibrator.
    classes_
        The label of each column of `predict_proba`.
    response_method_
        The method of `estimator_` whose output is calibrated.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import LinearSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> CalibratedClassifier(LinearSVC()).fit(X, y).predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    def __init__(
        self, estimator: Any, calibrator: Any = None, cv: Any = 5, *, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Fit the classifier and the calibrator. A failed fit changes nothing.

        `sample_weight` goes to both, and in a `Pipeline` to every step that takes it. `groups`
        goes to the splitter, and other keywords to the classifier. Where metadata routing is
        enabled, the classifier and the splitter get what they have requested.
        """
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        given = _data.weights(sample_weight)
        weights = given.resolved().declared() if given else None
        X, labels, weights = indexable(X, labels, weights)
        if weights is not None and not weights.any():
            raise ValueError("every sample_weight is zero; give some row a positive weight")
        method = self._response_method()
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen:
            check_is_fitted(self.estimator)
        classes = np.asarray(self.estimator.classes_) if is_frozen else np.unique(labels)
        if len(classes) < 2:
            raise ValueError(f"y holds {len(classes)} class(es); calibration needs two or more")
        codes = class_labels(labels, len(classes), classes.tolist(), None, None, "y")[0]
        calibrator = _adapted(self.calibrator, len(classes), method == "decision_function")

        if is_frozen:
            estimator = self.estimator
            scores = _scores(estimator, method, X, classes)
        else:
            fit_params, split_params = self._routed(weights, params)
            cv = self.cv
            if isinstance(cv, Integral):
                cv = min(int(cv), max(int(np.bincount(codes).max()), 2))
            splits = list(check_cv(cv, labels, classifier=True).split(X, labels, **split_params))
            folds = Parallel(n_jobs=self.n_jobs)(
                delayed(_held_out_scores)(
                    clone(self.estimator), method, X, labels, classes, fit_params, *split
                )
                for split in splits
            )
            rows = np.concatenate([np.arange(len(labels))[held_out] for _, held_out in splits])
            scores, codes = np.concatenate(folds), codes[rows]
            weights = None if weights is None else weights[rows]
            estimator = clone(self.estimator).fit(X, labels, **fit_params)

        scores = scores[:, 1] if scores.shape[1:] == (2,) else scores
        self.calibrator_ = calibrator.fit(scores, codes, sample_weight=weights)
        self.estimator_, self.classes_, self.response_method_ = estimator, classes, method
        return self

    def _response_method(self) -> str:
        each = getattr(self.calibrator, "calibrator", None)
        wants_logits = any(getattr(one, "from_logits", False) for one in (self.calibrator, each))
        methods = ["decision_function"] if wants_logits else ["predict_proba", "decision_function"]
        for method in methods:
            if hasattr(self.estimator, method):
                return method
        reason = " for a calibrator with from_logits=True" if wants_logits else ""
        raise TypeError(
            f"estimator must have {' or '.join(methods)}{reason}, got {self.estimator!r}"
        )

    def _routed(
        self, weights: Array | None, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keywords of the classifier's `fit`, and of the splitter's `split`."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=weights, **params)
            return routed.estimator.fit, routed.splitter.split
        split_params = {"groups": params.pop("groups")} if "groups" in params else {}
        if weights is None:
            return params, split_params
        keywords = _weight_keywords(self.estimator)
        return {**dict.fromkeys(keywords, weights), **params}, split_params

    def get_metadata_routing(self) -> Any:
        """Where the keywords of `fit` go, as scikit-learn's `MetadataRouter`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if not isinstance(self.estimator, FrozenEstimator):
            to_fit = MethodMapping().add(caller="fit", callee="fit")
            to_split = MethodMapping().add(caller="fit", callee="split")
            router.add(estimator=self.estimator, method_mapping=to_fit)
            router.add(splitter=self.cv, method_mapping=to_split)
        return router

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities, with a column for each of `classes_`."""
        check_is_fitted(self)
        scores = _scores(self.estimator_, self.response_method_, X, self.classes_)
        return self.calibrator_.predict_proba(scores)

    def predict(self, X: Any) -> Array:
        """The label with the highest calibrated probability in each row."""
        columns = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[columns])

    @property
    def n_features_in_(self) -> int:
        """The number of features that the classifier saw."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the features that the classifier saw, if they had any."""
        return np.asarray(self.estimator_.feature_names_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _adapted(given: Any, n_classes: int, are_margins: bool) -> BaseCalibrator:
    """An unfitted copy of the user's calibrator that takes these scores, and column numbers."""
    if given is None:
        return AutoCalibrator(from_logits=are_margins)
    if isinstance(given, type) or not (hasattr(given, "fit") and hasattr(given, "transform")):
        raise TypeError(
            f"calibrator must be a calibrator object, such as PlattCalibrator(), got {given!r}"
        )
    calibrator = clone(given, safe=False)
    for name, value in ("classes", None), ("pos_label", None), ("from_logits", are_margins):
        if name in vars(calibrator):
            setattr(calibrator, name, value)
    if isinstance(calibrator, BaseCalibrator):
        takes_scores = not are_margins or calibrator._input_kind() != "probabilities"
        if takes_scores and (n_classes == 2 or calibrator._takes_classes):
            return calibrator
    return PerClassCalibrator(calibrator, from_logits=are_margins)


def _weight_keywords(estimator: Any, is_classifier: bool = True) -> list[str]:
    """The keywords that bring weights to every stage of `estimator` that takes them."""
    if isinstance(estimator, Pipeline):
        return [
            f"{name}__{keyword}"
            for name, step in estimator.steps
            if hasattr(step, "fit")
            for keyword in _weight_keywords(step, is_classifier and step is estimator[-1])
        ]
    if has_fit_parameter(estimator, "sample_weight"):
        return ["sample_weight"]
    # A search hands its keywords on to the estimator that it tunes.
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return _weight_keywords(estimator.estimator, is_classifier)
    if is_classifier:
        warnings.warn(
            f"{type(estimator).__name__} takes no sample_weight, so it is fitted without weights",
            UserWarning,
            stacklevel=4,
        )
    return []


def _held_out_scores(
    estimator: Any,
    method: str,
    X: Any,
    y: Array,
    classes: Array,
    params: dict[str, Any],
    training: Array,
    held_out: Array,
) -> Array:
    if len(np.unique(y[training])) < 2:
        raise ValueError(
            "a fold has only one class to train on; give more rows of the rare class, or another cv"
        )
    seen, unseen = _safe_indexing(X, training), _safe_indexing(X, held_out)
    if get_tags(estimator).input_tags.pairwise:
        seen, unseen = (_safe_indexing(kernel, training, axis=1) for kernel in (seen, unseen))
    fold_params = {
        name: _safe_indexing(value, training) if _has_rows(value, len(y)) else value
        for name, value in params.items()
    }
    return _scores(estimator.fit(seen, y[training], **fold_params), method, unseen, classes)


def _has_rows(value: object, count: int) -> bool:
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return shape[:1] == (count,)


def _scores(estimator: Any, method: str, X: Any, classes: Array) -> Array:
    """The classifier's output with a column for each of `classes`, or its binary margins."""
    scores = _data.table(getattr(estimator, method)(X), f"{method}(X)")
    known = np.asarray(estimator.classes_)
    if scores.ndim == 1 or scores.shape[1] == 1:
        if len(classes) == 2:
            return scores.ravel()
        scores = np.column_stack([-scores, scores])
    is_one_against_one = getattr(estimator, "decision_function_shape", None) == "ovo"
    if scores.shape[1] != len(known) or (is_one_against_one and method == "decision_function"):
        raise ValueError(
            f"{method} must give one column for each of the {len(known)} classes; "
            'for an SVC, use decision_function_shape="ovr"'
        )
    if np.array_equal(known, classes):
        return scores
    # A class that the fold never saw gets no probability, or the lowest margin of the row.
    full = np.zeros((len(scores), len(classes)))
    if method == "decision_function":
        full[:] = scores.min(axis=1, keepdims=True)
    full[:, np.searchsorted(classes, known)] = scores
    return full
