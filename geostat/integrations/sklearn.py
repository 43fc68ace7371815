"""A scikit-learn classifier that calibrates another one."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from geostat._extras import require
from geostat._types import Data, FloatArray, IntArray
from geostat.exceptions import CalibrationWarning, InputError
from geostat.inputs.columns import list_names
from geostat.inputs.weights import are_whole
from geostat.model import GeometricCalibrationModel

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone  # noqa: E402
from sklearn.frozen import FrozenEstimator  # noqa: E402
from sklearn.linear_model import LogisticRegression  # noqa: E402
from sklearn.model_selection import StratifiedGroupKFold, check_cv  # noqa: E402
from sklearn.utils import _safe_indexing, assert_all_finite, get_tags, indexable  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.parallel import Parallel, delayed  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter  # noqa: E402

__all__ = ["GeometricCalibratedClassifier"]


class GeometricCalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Any classifier, followed by a geometric calibration map.

    One map is fitted to out-of-fold outputs, and the classifier is then refitted on all rows, as in
    ``CalibratedClassifierCV(ensemble=False)``. A ``FrozenEstimator`` is not refitted, and all rows go to
    the map.

    Parameters
    ----------
    estimator
        A classifier. Its ``predict_proba`` is calibrated, or if it has none, its ``decision_function``,
        read as logits. By default ``LogisticRegression()``.
    cv
        A number of stratified folds (5 by default), a splitter, or pairs of train and test indices. No row
        may be tested twice. Leave it out with a ``FrozenEstimator``.
    regularized
        Whether the map comes from ``fit_regularized``, or from ``fit``, which has intervals and tests.
    fit_options
        Keyword arguments for that method.
    n_jobs
        How many folds to fit at once.

    Attributes
    ----------
    results_
        The ``GeometricCalibrationResults``. It holds the outputs and labels that the map was fitted on.
    estimator_
        The fitted classifier.
    classes_
        The classes, in the order of the columns of ``predict_proba``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_wine(return_X_y=True)
    >>> classifier = GeometricCalibratedClassifier(GaussianNB()).fit(X, y)
    >>> classifier.predict_proba(X).shape, classifier.results_.nobs
    ((178, 3), 178.0)
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        cv: Any = None,
        regularized: bool = True,
        fit_options: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.regularized = regularized
        self.fit_options = fit_options
        self.n_jobs = n_jobs

    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None, **fit_params: Any
    ) -> Self:
        """Fit the classifier, unless it is frozen, and the map.

        Parameters
        ----------
        X, y
            Features and labels, paired by position.
        sample_weight
            Counts if all are whole numbers, and otherwise sampling weights. The classifier is given them too.
        groups
            The cluster of each row. Folds keep a group together, and the map allows for correlated rows.
        **fit_params
            For the classifier's ``fit``. Those with a value for each row are split with the rows.
        """
        if self.regularized not in (True, False):
            raise InputError(f"regularized must be True or False, not {self.regularized!r}.")
        scale = _scale(self._classifier)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        weights = None if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        X, y, weights, groups = indexable(X, y, weights, None if groups is None else np.asarray(groups))
        if isinstance(self.estimator, FrozenEstimator):
            if self.cv is not None or fit_params:
                raise InputError("A FrozenEstimator is not refitted, so leave out cv and the fit parameters.")
            estimator, rows = self.estimator, np.arange(len(y))
            scores = _outputs(estimator, X, estimator.classes_)
        else:
            params = _with_weights(self._classifier, fit_params, weights)
            estimator = clone(self._classifier).fit(X, y, **params)
            rows, scores = self._out_of_fold(X, y, groups, params, estimator.classes_)
        model = GeometricCalibrationModel(
            y[rows],
            scores,
            classes=estimator.classes_,
            scale=scale,
            freq_weights=weights[rows] if weights is not None and are_whole(weights) else None,
            sampling_weights=None if weights is None or are_whole(weights) else weights[rows],
            groups=None if groups is None else groups[rows],
        )
        options = self.fit_options or {}
        self.results_ = model.fit_regularized(**options) if self.regularized else model.fit(**options)
        self.estimator_, self.classes_ = estimator, np.asarray(estimator.classes_)
        return self

    def predict_proba(self, X: Data) -> FloatArray:
        """Calibrated probabilities, with a column for each of ``classes_``."""
        check_is_fitted(self)
        return np.asarray(self.results_.predict(_outputs(self.estimator_, X, self.classes_)))

    def predict(self, X: Data) -> Data:
        """The most probable class after calibration, which may differ from the classifier's own."""
        probs = self.predict_proba(X)
        return self.classes_[probs.argmax(axis=1)]

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Data:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._classifier).input_tags
        return tags

    @property
    def _classifier(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _out_of_fold(
        self, X: Data, y: Data, groups: Data, params: dict[str, Any], classes: Data
    ) -> tuple[IntArray, FloatArray]:
        """The rows that were tested, and their outputs."""
        splits = list(self._splits(X, y, groups))
        rows = np.concatenate([test for _, test in splits])
        if len(np.unique(rows)) < len(rows):
            raise InputError(
                "cv tests some rows more than once, so the map would count them as new evidence. "
                "Use folds that do not overlap, such as StratifiedKFold."
            )
        outputs = Parallel(n_jobs=self.n_jobs)(
            delayed(_fit_fold)(clone(self._classifier), X, y, params, train, test, classes)
            for train, test in splits
        )
        return rows, np.concatenate(outputs)

    def _splits(self, X: Data, y: Data, groups: Data) -> Iterator[tuple[IntArray, IntArray]]:
        cv, positions = check_cv(self.cv, y, classifier=True), np.arange(len(y))
        if groups is not None and (self.cv is None or isinstance(self.cv, int | np.integer)):
            cv = StratifiedGroupKFold(cv.get_n_splits())
        for train, test in cv.split(X, y, groups):
            if groups is not None and not set(groups[train]).isdisjoint(groups[test]):
                raise InputError(
                    "cv puts rows of one group on both sides of a split, so the outputs would look better "
                    "than on new groups. Pass a number of folds, or a splitter such as GroupKFold."
                )
            if np.isin(positions[test], positions[train]).any():
                raise InputError(
                    "cv tests rows that it also trains on, so the outputs would look better than on new "
                    "rows. Use a splitter such as StratifiedKFold, or FrozenEstimator with held-out rows."
                )
            yield positions[train], positions[test]


def _with_weights(estimator: Any, params: dict[str, Any], weights: FloatArray | None) -> dict[str, Any]:
    if weights is None or any(name.endswith("__sample_weight") for name in params):
        return params
    if has_fit_parameter(estimator, "sample_weight"):
        return {**params, "sample_weight": weights}
    warnings.warn(
        f"{type(estimator).__name__}.fit has no sample_weight, so only the calibration map is weighted. "
        "For a pipeline, also pass STEP__sample_weight.",
        CalibrationWarning,
        stacklevel=3,
    )
    return params


def _fit_fold(
    estimator: Any, X: Data, y: Data, params: dict[str, Any], train: IntArray, test: IntArray, classes: Data
) -> FloatArray:
    def features(rows: IntArray) -> Data:
        part = _safe_indexing(X, rows)
        # A precomputed kernel has a column for each training row.
        return _safe_indexing(part, train, axis=1) if get_tags(estimator).input_tags.pairwise else part

    def share(value: Any) -> Any:
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
        return _safe_indexing(value, train) if shape[:1] == (len(y),) else value

    estimator.fit(features(train), y[train], **{name: share(value) for name, value in params.items()})
    return _outputs(estimator, features(test), classes)


def _scale(estimator: Any) -> str:
    if hasattr(estimator, "predict_proba"):
        return "probability"
    if hasattr(estimator, "decision_function"):
        return "logit"
    raise InputError(
        f"{type(estimator).__name__} has neither predict_proba nor decision_function. Pass a classifier "
        "that scores each class."
    )


def _outputs(estimator: Any, X: Data, classes: Data) -> FloatArray:
    """A column for each of ``classes``. One that the estimator never saw has probability 0."""
    seen = np.isin(classes, estimator.classes_)
    if _scale(estimator) == "probability":
        given = np.asarray(estimator.predict_proba(X), dtype=np.float64)
        probs = np.zeros((len(given), len(classes)))
        probs[:, seen] = given
        return probs
    if not seen.all():
        raise InputError(
            f"A training fold has no row of class {list_names(classes[~seen].tolist())}, so its "
            "decision_function cannot score it. Add rows of that class, or use stratified folds."
        )
    settings = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    shapes = [
        value for name, value in settings.get_params().items() if name.endswith("decision_function_shape")
    ]
    if len(classes) > 2 and "ovo" in shapes:
        raise InputError(
            'One-against-one scores are not one for each class. Use decision_function_shape="ovr".'
        )
    logits = np.asarray(estimator.decision_function(X), dtype=np.float64)
    return np.column_stack([np.zeros(len(logits)), logits]) if logits.ndim == 1 else logits
