"""A scikit-learn classifier with calibrated probabilities. It needs the `sklearn` extra."""

from __future__ import annotations

import warnings
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from calibre import _data, _options
from calibre._data import Array, Floats
from calibre._data.features import read_features
from calibre._data.labels import class_labels
from calibre._errors import InputError, InputTypeError
from calibre.base import BaseCalibrator, reading_of
from calibre.base._estimator import require_calibrator
from calibre.calibrators import AutoCalibrator, PerClassCalibrator, SegmentCalibrator

try:
    from sklearn import get_config
    from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
    from sklearn.frozen import FrozenEstimator
    from sklearn.model_selection import StratifiedGroupKFold, check_cv
    from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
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

#: Of each class, before a fold gets a calibrator of its own.
_CASES_FOR_A_FOLD = 30


class CalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier, followed by a calibrator that is fitted to its out-of-fold predictions.

    The classifier is then fitted once more, on every row.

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
        A number of stratified folds, a splitter, or pairs of training and held-out rows. With a
        number, rows that share a value of `groups` stay in one fold.
    n_jobs
        How many folds joblib fits at a time.
    ensemble
        Whether to average the calibrated probabilities of the folds' models.
        That helps most where the model is unstable, as a tree is. With False, a prediction runs
        one model. "auto" is True unless the estimator is frozen.

    Attributes
    ----------
    estimator_, calibrator_
        The classifier that was fitted on every row, and the calibrator of all the folds' rows.
    estimators_, calibrators_
        The pairs whose probabilities are averaged. Margins differ in scale from fold to fold, so
        where the folds are large enough each has its own calibrator; else all share `calibrator_`.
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
        self,
        estimator: Any,
        calibrator: Any = None,
        cv: Any = 5,
        *,
        n_jobs: int | None = None,
        ensemble: bool | Literal["auto"] = "auto",
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.cv = cv
        self.n_jobs = n_jobs
        self.ensemble = ensemble

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release had one model, and a calibrator of column numbers.
        earlier = {
            f"{name}s_": [state[f"{name}_"]]
            for name in ("estimator", "calibrator")
            if f"{name}_" in state
        }
        super().__setstate__({"ensemble": False, **earlier, **state})

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        features: Any = None,
        **params: Any,
    ) -> Self:
        """Fit the classifier and the calibrator. A failed fit changes nothing. Returns self.

        `sample_weight` goes to both, and in a `Pipeline` to every step that takes it. `groups`
        goes to the splitter, and other keywords to the classifier. Where metadata routing is
        enabled, the classifier and the splitter get what they have requested. A
        `SegmentCalibrator` corrects by `features`, or without those by the columns of `X`.
        """
        _data.require_aligned(
            {
                "X": X,
                "y": y,
                "sample_weight": sample_weight,
                "features": features,
                "groups": params.get("groups"),
            }
        )
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(labels), sample_weight)
        info = _data.RowInfo.of(
            sample_weight, params.get("groups"), features=self._features(X, features)
        ).resolved()
        weights = info.weights.declared() if info.weights else None
        X, labels, _ = indexable(X, labels, weights)
        if weights is not None and len(np.unique(labels[weights > 0])) < 2:
            raise InputError(
                "sample_weight is zero for all classes but one or none; calibration needs two",
                "sample_weight",
            )
        is_ensemble = _options.is_auto(self.ensemble) or _options.flag(self.ensemble, "ensemble")
        groups, method = params.get("groups"), self._response_method()
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if is_frozen:
            check_is_fitted(self.estimator)
        classes = np.asarray(self.estimator.classes_) if is_frozen else np.unique(labels)
        if len(classes) < 2:
            raise InputError(
                f"y holds {len(classes)} class(es); calibration needs two or more", "y"
            )
        codes = class_labels(labels, len(classes), classes.tolist(), None, None, "y")[0]
        calibrator = _adapted(self.calibrator, classes, method == "decision_function")

        if is_frozen:
            estimators, parts = [self.estimator], []
            scores = _scores(self.estimator, method, X, classes)
        else:
            fit_params, split_params = self._routed(
                None if weights is None else np.asarray(weights), params
            )
            splits = list(self._splitter(codes, groups).split(X, labels, **split_params))
            folds = Parallel(n_jobs=self.n_jobs)(
                delayed(_fit_fold)(
                    clone(self.estimator), method, X, labels, classes, fit_params, *split
                )
                for split in splits
            )
            rows = np.concatenate([np.arange(len(labels))[held_out] for _, held_out in splits])
            scores, codes = np.concatenate([fold[1] for fold in folds]), codes[rows]
            weights, info = None if weights is None else weights[rows], info.take(rows)
            estimators = [clone(self.estimator).fit(X, labels, **fit_params)]
            estimators += [fold[0] for fold in folds if is_ensemble]
            parts = np.split(np.arange(len(rows)), np.cumsum([len(fold[1]) for fold in folds])[:-1])

        scores = scores.view(_data.Margins) if method == "decision_function" else scores
        reading = reading_of(calibrator)
        is_named = reading.classes is not None or reading.pos_label is not None
        targets = classes[codes] if is_named else codes

        def fitted(part: Array) -> BaseCalibrator:
            copy = clone(calibrator, safe=False)
            copy.fit(scores[part], targets[part], **info.take(part).keywords(copy.fit))
            return copy  # type: ignore[no-any-return]

        def can_stand_alone(part: Array) -> bool:
            present = codes[part] if weights is None else codes[part][weights[part] > 0]
            return bool(np.bincount(present, minlength=len(classes)).min() >= _CASES_FOR_A_FOLD)

        shared = fitted(np.arange(len(codes)))
        members, calibrators = estimators, [shared] * len(estimators)
        if (
            len(estimators) > 1
            and method == "decision_function"
            and all(map(can_stand_alone, parts))
        ):
            members, calibrators = estimators[1:], list(map(fitted, parts))
        self.__dict__.update(
            calibrator_=shared,
            estimator_=estimators[0],
            estimators_=members,
            calibrators_=calibrators,
            classes_=classes,
            response_method_=method,
            _has_own_features=features is not None,
        )
        return self

    def _features(self, X: Any, features: Any) -> Any:
        """What a `SegmentCalibrator` corrects by. Other calibrators take nothing."""
        if isinstance(self.calibrator, SegmentCalibrator):
            return read_features(X if features is None else features, self.calibrator.categorical)
        if features is not None:
            raise InputTypeError("features go with a SegmentCalibrator", "features")
        return None

    def _splitter(self, codes: Array, groups: Any) -> Any:
        if not isinstance(self.cv, Integral | None):
            return check_cv(self.cv, codes, classifier=True)
        count = min(int(5 if self.cv is None else self.cv), max(int(np.bincount(codes).max()), 2))
        if groups is None:
            return check_cv(count, codes, classifier=True)
        return StratifiedGroupKFold(min(count, max(len(np.unique(groups)), 2)))

    def _response_method(self) -> str:
        each = getattr(self.calibrator, "calibrator", None)
        wants_logits = any(getattr(one, "from_logits", False) for one in (self.calibrator, each))
        methods = ["decision_function"] if wants_logits else ["predict_proba", "decision_function"]
        for method in methods:
            if hasattr(self.estimator, method):
                return method
        reason = " for a calibrator with from_logits=True" if wants_logits else ""
        raise InputTypeError(
            f"estimator must have {' or '.join(methods)}{reason}, got {self.estimator!r}",
            "estimator",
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
        router = MetadataRouter(owner=self).add_self_request(self)
        if not isinstance(self.estimator, FrozenEstimator):
            to_fit = MethodMapping().add(caller="fit", callee="fit")
            to_split = MethodMapping().add(caller="fit", callee="split")
            router.add(estimator=self.estimator, method_mapping=to_fit)
            # A number of folds takes groups, if any come.
            splitter = StratifiedGroupKFold() if isinstance(self.cv, Integral | None) else self.cv
            router.add(splitter=splitter, method_mapping=to_split)
        return router

    def predict_proba(self, X: Any, *, features: Any = None) -> Floats:
        """Calibrated probabilities, with a column for each of `classes_`.

        It needs `features` if the fit was given any.
        """
        check_is_fitted(self)
        # One copy, so that a refit in another thread cannot mix two fits.
        fit = vars(self).copy()
        each = (
            _scores(model, fit["response_method_"], X, fit["classes_"])
            for model in fit["estimators_"]
        )
        known = {}
        if isinstance(fit["calibrator_"], SegmentCalibrator):
            known["features"] = features if fit["_has_own_features"] else X
        total: Any = sum(
            one.predict_proba(scores, **known)
            for one, scores in zip(fit["calibrators_"], each, strict=True)
        )
        return np.asarray(total / len(fit["estimators_"]))

    def predict(self, X: Any, *, features: Any = None) -> Array:
        """The label with the highest calibrated probability in each row."""
        columns = self.predict_proba(X, features=features).argmax(axis=1)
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


def _adapted(given: Any, classes: Array, are_margins: bool) -> BaseCalibrator:
    """An unfitted copy of the user's calibrator that takes these scores and, if it can, labels."""
    require_calibrator(given := AutoCalibrator() if given is None else given)
    calibrator = clone(given, safe=False)
    _set(calibrator, classes=None, pos_label=None, from_logits=are_margins)
    reading = reading_of(calibrator)
    takes_scores = not are_margins or reading.scale != "probabilities"
    if not (
        isinstance(calibrator, BaseCalibrator)
        and takes_scores
        and (len(classes) == 2 or reading.takes_classes)
    ):
        calibrator = PerClassCalibrator(calibrator, from_logits=are_margins)
    names = classes.tolist()
    if len(names) > 2:
        _set(calibrator, classes=names)
    elif names != [0, 1]:
        _set(calibrator, pos_label=names[1])
    return calibrator  # type: ignore[no-any-return]


def _set(calibrator: Any, **options: object) -> None:
    """Set those of the options that the calibrator has."""
    vars(calibrator).update({name: options[name] for name in options.keys() & vars(calibrator)})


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


def _fit_fold(
    estimator: Any,
    method: str,
    X: Any,
    y: Array,
    classes: Array,
    params: dict[str, Any],
    training: Array,
    held_out: Array,
) -> tuple[Any, Array]:
    if len(np.unique(y[training])) < 2:
        raise InputError(
            "a fold has only one class to train on; give more rows of the rare class, or another cv"
        )
    seen, unseen = _safe_indexing(X, training), _safe_indexing(X, held_out)
    if is_pairwise := get_tags(estimator).input_tags.pairwise:
        seen, unseen = (_safe_indexing(kernel, training, axis=1) for kernel in (seen, unseen))
    fold_params = {
        name: _safe_indexing(value, training) if _has_rows(value, len(y)) else value
        for name, value in params.items()
    }
    estimator.fit(seen, y[training], **fold_params)
    scores = _scores(estimator, method, unseen, classes)
    return _OnColumns(estimator, training) if is_pairwise else estimator, scores


class _OnColumns:
    """A fold's model of a precomputed kernel, which takes only its own training rows' columns."""

    def __init__(self, estimator: Any, columns: Array) -> None:
        self.estimator, self.columns, self.classes_ = estimator, columns, estimator.classes_

    def predict_proba(self, X: Any) -> Any:
        return self.estimator.predict_proba(_safe_indexing(X, self.columns, axis=1))

    def decision_function(self, X: Any) -> Any:
        return self.estimator.decision_function(_safe_indexing(X, self.columns, axis=1))


def _is_one_against_one(estimator: Any) -> bool:
    """Whether it, or the model at the end of its pipelines and wrappers, is such an SVC."""
    if isinstance(estimator, Pipeline):
        return _is_one_against_one(estimator[-1])
    if isinstance(estimator, OneVsRestClassifier | OneVsOneClassifier):
        return False
    own = vars(estimator)
    inner = own.get("best_estimator_", own.get("estimator"))
    return own.get("decision_function_shape") == "ovo" or (
        inner is not None and _is_one_against_one(inner)
    )


def _has_rows(value: object, count: int) -> bool:
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return shape[:1] == (count,)


def _scores(estimator: Any, method: str, X: Any, classes: Array) -> Array:
    """The classifier's output with a column for each of `classes`, or for two the event's alone."""
    scores = _data.table(getattr(estimator, method)(X), f"{method}(X)")
    known = np.asarray(estimator.classes_)
    if scores.ndim == 1 or scores.shape[1] == 1:
        if len(classes) == 2:
            return scores.ravel()
        scores = np.column_stack([-scores, scores])
    is_one_against_one = len(known) > 2 and _is_one_against_one(estimator)
    if scores.shape[1] != len(known) or (is_one_against_one and method == "decision_function"):
        raise InputError(
            f"{method} must give one column for each of the {len(known)} classes; "
            'for an SVC, use decision_function_shape="ovr"'
        )
    if np.array_equal(known, classes):
        return scores[:, 1] if len(classes) == 2 else scores
    # A class that the fold never saw gets no probability, or the lowest margin of the row.
    full = np.zeros((len(scores), len(classes)))
    if method == "decision_function":
        full[:] = scores.min(axis=1, keepdims=True)
    full[:, np.searchsorted(classes, known)] = scores
    return full
