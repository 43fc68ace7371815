"""Simulated classifier outputs whose labels follow a known map."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr

from geostat._docstrings import shared
from geostat._types import FloatArray, IntArray, Label, Seed
from geostat.calibrators import GeometricCalibrator
from geostat.datasets.dataset import Dataset
from geostat.exceptions import InputError
from geostat.inputs.options import check_count, check_fraction, check_positive
from geostat.inputs.transform import softmax


@shared
def simulate(
    n: int,
    *,
    classes: int | Sequence[Label] = 3,
    A: ArrayLike | None = None,
    b: ArrayLike | None = None,
    spread: float = 2.0,
    group_size: int = 1,
    correlation: float = 0.8,
    rng: Seed = 0,
) -> Dataset:
    """Simulated rows whose true probabilities are the map (A, b) of the classifier's.

    Parameters
    ----------
    n
        The number of rows.
    classes
        The number of classes c, or their names. The last is the reference.
    A, b
        The true map, of c - 1 log-ratios. By default it is the identity, so the classifier is calibrated.
    spread
        The standard deviation of the classifier's logits, which are independent normals.
    group_size, correlation
        Within groups of this size, the logits, and the normals that draw the labels, have this correlation.
        Each row still follows the map exactly.

    Returns
    -------
    Dataset
        With its ``true_map``.

    Examples
    --------
    >>> data = simulate(1000, A=[[0.5, 0.0], [0.0, 0.5]], group_size=5)
    >>> data.probs.shape, data.groups.nunique()
    ((1000, 3), 200)
    """
    check_count("n", n)
    check_count("group_size", group_size)
    check_positive("spread", spread)
    check_fraction("correlation", correlation, allow_zero=True)
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        check_count("classes, unless it is a list of names,", classes, least=2)
        classes = range(int(classes))
    names = tuple(classes)
    d = max(len(names) - 1, 0)
    matrix = np.eye(d) if A is None else np.asarray(A)
    shift = np.zeros(d) if b is None else np.asarray(b)
    true_map = GeometricCalibrator(A=matrix, b=shift, classes=names, floor=1e-300, floor_zeros_only=True)
    generator = np.random.default_rng(rng)
    groups = np.arange(n) // group_size
    normals = generator.standard_normal((n, d + 2))
    if group_size > 1:
        shared = generator.standard_normal((groups[-1] + 1, d + 2))[groups]
        normals = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * normals
    data = _labelled(softmax(spread * normals[:, 1:]), ndtr(normals[:, 0]), true_map, "Simulated data.")
    return replace(data, frame=data.frame.assign(group=groups)) if group_size > 1 else data


@shared
def simulate_aav(*, n_train: int = 1241, n_validation: int = 310, rng: Seed = 0) -> tuple[Dataset, Dataset]:
    """Simulated training and validation rows in the shape of the paper's virus study. Not its data.

    The true map is the paper's fitted one, equation (16). The class shares (42%, 18%, 39%) and the
    accuracy (about 83%) are set to match those that it reports.

    Parameters
    ----------
    n_train, n_validation
        The rows in each part.

    Returns
    -------
    tuple of Dataset
        The training part and the validation part.

    Examples
    --------
    >>> train, validation = simulate_aav()
    >>> len(train.frame), len(validation.frame), train.classes
    (1241, 310, ('Empty', 'ssDNA', 'dsDNA'))
    """
    check_count("n_train", n_train)
    check_count("n_validation", n_validation)
    matrix, shift = np.array([[0.988, -0.002], [-0.044, 1.238]]), np.array([-0.017, 0.636])
    true_map = GeometricCalibrator(A=matrix, b=shift, classes=("Empty", "ssDNA", "dsDNA"))
    shares, separation = np.array([131, 57, 122]) / 310, 1.82
    generator = np.random.default_rng(rng)

    def draw(n: int) -> Dataset:
        # The exact posterior of a unit-variance signal about one of three means, sent back through the map.
        signal = separation * np.eye(3)[generator.choice(3, n, p=shares)] + generator.standard_normal((n, 3))
        true_logits = separation * signal + np.log(shares)
        z = np.linalg.solve(matrix, (true_logits[:, :2] - true_logits[:, 2:] - shift).T).T
        probs = softmax(np.column_stack([z, np.zeros(n)]))
        return _labelled(probs, generator.random(n), true_map, "Simulated data, shaped like the AAV study.")

    return draw(n_train), draw(n_validation)


def draw_labels(probs: FloatArray, uniforms: FloatArray) -> IntArray:
    return np.asarray((probs.cumsum(axis=1)[:, :-1] < uniforms[:, None]).sum(axis=1))


def _labelled(probs: FloatArray, uniforms: FloatArray, true_map: GeometricCalibrator, text: str) -> Dataset:
    classes = tuple(true_map.classes)
    if {"label", "group"} & set(classes):
        raise InputError('"label" and "group" name other columns of the frame. Choose other class names.')
    frame = pd.DataFrame(probs, columns=list(classes))
    frame.insert(0, "label", pd.Index(classes)[draw_labels(true_map.predict(probs), uniforms)])
    return Dataset(frame, classes, text, true_map)
