"""A scikit-learn classifier that calibrates another one."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from geostat._extras import require
from geostat._types import Data, FloatArray, IntArray, Scale
from geostat.exceptions import CalibrationWarning, InputError
from geostat.inputs.columns import list_names
from geostat.inputs.covariates import read_covariates
from geostat.inputs.vectors import are_whole
from geostat.model import GeometricCalibrationModel
from geostat.model.detaching import without_rows

require("sklearn", "sklearn")

from sklearn import get_config  # noqa: E402
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone  # noqa: E402
from sklearn.frozen import FrozenEstimator  # noqa: E402
from sklearn.linear_model import LogisticRegression  # noqa: E402
from sklearn.model_selection import StratifiedGroupKFold, check_cv  # noqa: E402
from sklearn.utils import _safe_indexing, assert_all_finite, get_tags, indexable  # noqa: E402
from sklearn.utils.metadata_routing import (  # noqa: E402
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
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
    covariates
        The names of columns of X, which must then be a data frame, that calibration may depend on.

    Attributes
    ----------
    results_
        The ``GeometricCalibrationResults``. It holds the outputs and labels that the map was fitted on, but
        a pickle or a copy of the classifier leaves those out.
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
    >>> classifier.predict(X[:3])
    array([0, 0, 0])
    """

    # Under metadata routing the map takes both, without being asked.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    # Classifiers that were pickled before there were covariates have none of their own.
    covariates: Sequence[str] | None = None

    def __init__(
        self,
        estimator: Any = None,
        *,
        cv: Any = None,
        regularized: bool = True,
        fit_options: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        covariates: Sequence[str] | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.regularized = regularized
        self.fit_options = fit_options
        self.n_jobs = n_jobs
        self.covariates = covariates

    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None, **fit_params: Any
    ) -> Self:
        """Fit the classifier, unless it is frozen, and the map.

        Parameters
        ----------
        X
            The features.
        y
            The labels, paired with them by position.
        sample_weight
            Counts if all are whole numbers, and otherwise sampling weights. The classifier is given them too;
            under metadata routing, only if it asks for them. One number is every row's weight.
        groups
            The cluster of each row. Folds keep a group together, and the map allows for correlated rows.
        **fit_params
            For the classifier's ``fit``. Those with a value for each row are split with the rows.

        Returns
        -------
        GeometricCalibratedClassifier
            Itself, fitted.
        """
        if self.regularized not in (True, False):
            raise InputError(f"regularized must be True or False, not {self.regularized!r}.")
        scale = _scale(self._classifier)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        weights = None if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        if weights is not None and weights.ndim == 0:
            weights = np.full(len(y), weights)
        X, y, weights, groups = indexable(X, y, weights, None if groups is None else np.asarray(groups))
        covariates = self._covariates(X)
        if isinstance(self.estimator, FrozenEstimator):
            if self.cv is not None or fit_params:
                raise InputError("A FrozenEstimator is not refitted, so leave out cv and the fit parameters.")
            estimator, rows = self.estimator, np.arange(len(y))
            scores = _outputs(estimator, X, estimator.classes_)
        else:
            params, splitting = self._route(weights, groups, fit_params)
            splits = list(self._splits(X, y, groups, splitting))
            estimator = clone(self._classifier).fit(X, y, **params)
            rows, scores = self._out_of_fold(X, y, splits, params, estimator.classes_)
        model = GeometricCalibrationModel(
            y[rows],
            scores,
            classes=estimator.classes_,
            scale=scale,
            freq_weights=weights[rows] if weights is not None and are_whole(weights) else None,
            sampling_weights=None if weights is None or are_whole(weights) else weights[rows],
            groups=None if groups is None else groups[rows],
            covariates=None if covariates is None else covariates.iloc[rows],
        )
        options = self.fit_options or {}
        self.results_ = model.fit_regularized(**options) if self.regularized else model.fit(**options)
        self.estimator_, self.classes_ = estimator, np.asarray(estimator.classes_)
        return self

    def predict_proba(self, X: Data) -> FloatArray:
        """Calibrated probabilities, with a column for each of ``classes_``.

        Parameters
        ----------
        X
            The features.

        Returns
        -------
        ndarray
            A row for each case.
        """
        check_is_fitted(self)
        outputs = _outputs(self.estimator_, X, self.classes_)
        return np.asarray(self.results_.predict(outputs, covariates=self._covariates(X)))

    def predict(self, X: Data) -> np.ndarray:
        """The most probable class after calibration, which may differ from the classifier's own.

        Parameters
        ----------
        X
            The features.

        Returns
        -------
        ndarray
            One of ``classes_`` for each case.
        """
        probs = self.predict_proba(X)
        return np.asarray(self.classes_[probs.argmax(axis=1)])

    def get_metadata_routing(self) -> MetadataRouter:
        """Where ``fit`` sends its metadata, once scikit-learn's routing is enabled.

        Returns
        -------
        MetadataRouter
            The map takes ``sample_weight`` and ``groups``. The classifier and ``cv`` get what they ask for.

        Examples
        --------
        >>> GeometricCalibratedClassifier().get_metadata_routing().consumes("fit", ["colour"])
        set()
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if not isinstance(self.estimator, FrozenEstimator):
            router.add(
                estimator=self._classifier, method_mapping=MethodMapping().add(caller="fit", callee="fit")
            )
            router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return router

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"results_": without_rows(self.results_)} if "results_" in state else state

    @property
    def n_features_in_(self) -> int:
        """As the fitted classifier has it."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Data:
        """As the fitted classifier has them."""
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._classifier).input_tags
        return tags

    @property
    def _classifier(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        if get_config()["enable_metadata_routing"]:
            return LogisticRegression().set_fit_request(sample_weight=True)
        return LogisticRegression()

    def _covariates(self, X: Data) -> pd.DataFrame | None:
        if self.covariates is None:
            return None
        names = [self.covariates] if isinstance(self.covariates, str) else list(map(str, self.covariates))
        return pd.DataFrame(read_covariates(X, names))

    def _route(
        self, weights: FloatArray | None, groups: Data, fit_params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments for the classifier's ``fit``, and for the splitter's ``split``."""
        grouping = {} if groups is None else {"groups": groups}
        if get_config()["enable_metadata_routing"]:
            weighting = {} if weights is None else {"sample_weight": weights}
            routed = process_routing(self, "fit", **weighting, **grouping, **fit_params)
            return dict(routed.estimator.fit), grouping | dict(routed.splitter.split)
        params = _with_weights(self._classifier, fit_params, weights)
        return params | grouping if _needs_groups(self._classifier) else params, grouping

    def _out_of_fold(
        self, X: Data, y: Data, splits: list[tuple[IntArray, IntArray]], params: dict[str, Any], classes: Data
    ) -> tuple[IntArray, FloatArray]:
        """The rows that were tested, and their outputs."""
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

    def _splits(
        self, X: Data, y: Data, groups: Data, splitting: dict[str, Any]
    ) -> Iterator[tuple[IntArray, IntArray]]:
        cv, positions = check_cv(self.cv, y, classifier=True), np.arange(len(y))
        if groups is not None and (self.cv is None or isinstance(self.cv, int | np.integer)):
            cv = StratifiedGroupKFold(cv.get_n_splits())
        for train, test in cv.split(X, y, **splitting):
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
            if absent := np.setdiff1d(y, y[train]).tolist():
                raise InputError(
                    f"A training fold has no row of class {list_names(absent)}, so the map would learn that "
                    "the classifier never finds that class. Use stratified folds, or add rows of that class."
                )
            yield positions[train], positions[test]


def _needs_groups(estimator: Any) -> bool:
    """As a search does whose own folds are by group."""
    splitter = get_routing_for_object(getattr(estimator, "cv", None))
    return bool(has_fit_parameter(estimator, "groups") or splitter.consumes("split", ["groups"]))


def _with_weights(estimator: Any, params: dict[str, Any], weights: FloatArray | None) -> dict[str, Any]:
    if weights is None or any(name.endswith("__sample_weight") for name in params):
        return params
    if has_fit_parameter(estimator, "sample_weight"):
        return {**params, "sample_weight": weights}
    warnings.warn(
        f"{type(estimator).__name__}.fit has no sample_weight, so only the calibration map is weighted. "
        "For a pipeline, also pass STEP__sample_weight.",
        CalibrationWarning,
        stacklevel=4,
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
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return _safe_indexing(value, train) if shape[:1] == (len(y),) else value

    estimator.fit(features(train), y[train], **{name: share(value) for name, value in params.items()})
    return _outputs(estimator, features(test), classes)


def _scale(estimator: Any) -> Scale:
    if hasattr(estimator, "predict_proba"):
        return "probability"
    if hasattr(estimator, "decision_function"):
        return "logit"
    raise InputError(
        f"{type(estimator).__name__} has neither predict_proba nor decision_function. Pass a classifier "
        "that scores each class."
    )


def _outputs(estimator: Any, X: Data, classes: Data) -> FloatArray:
    """A column for each of ``classes``."""
    if not np.array_equal(estimator.classes_, classes):
        raise InputError(
            f"Fitted on a fold, the classifier has the classes {list_names(list(estimator.classes_))}, not "
            f"{list_names(list(classes))}. Give each class rows of positive weight in every training fold."
        )
    if _scale(estimator) == "probability":
        return np.asarray(estimator.predict_proba(X), dtype=np.float64)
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
