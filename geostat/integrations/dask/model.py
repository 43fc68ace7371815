"""The model, on a Dask frame or Parquet files."""

from collections.abc import Iterable
from typing import Any, Self

from geostat._types import Data, Label, Missing, Scale
from geostat.estimation.estimator import check_dense_limit
from geostat.exceptions import InputError, warn
from geostat.integrations.dask.frames import open_frame
from geostat.integrations.dask.partitions import make_reader
from geostat.integrations.dask.source import DaskSource
from geostat.model.formula import parse_formula
from geostat.model.model import LOOKS_LIKE_PROBABILITIES, SourceModel


class DaskCalibrationModel(SourceModel):
    """``GeometricCalibrationModel`` for data larger than memory, with the same ``fit`` and results.

    Making it checks every row. The rows are read again for each step of the fit, and for the summary, so
    they must not change meanwhile. ``endog`` and ``exog`` are empty, and ``fit_regularized`` is refused.

    Parameters
    ----------
    data
        A Dask frame, or the path of Parquet files: a file, a folder, a pattern or a list.
    label
        The name of the column of true labels.
    columns
        The names of the columns of scores, or one name, for the second of two classes.
    classes, scale, reference
        As for ``GeometricCalibrationModel``.
    freq_weights
        The name of a column of counts.
    sampling_weights, prevalence
        Refused: they need the rows in memory.
    groups
        The name of a column, or of the index. A group's rows may lie in any partitions.
    floor, missing
        As for ``GeometricCalibrationModel``. The default floor follows from all the rows.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import geostat as gs
    >>> frame = dd.from_pandas(gs.datasets.load_rand_visits().frame, npartitions=2)
    >>> DaskCalibrationModel(frame, "label", ["none", "few", "many"], groups="group").fit().cov_type
    'cluster'
    >>> DaskCalibrationModel.from_formula("label ~ none + few + many", frame).classes
    ('none', 'few', 'many')
    """

    def __init__(
        self,
        data: Data,
        label: Any,
        columns: Any,
        *,
        classes: Iterable[Any] | None = None,
        scale: Scale = "probability",
        reference: Label | None = None,
        freq_weights: Any = None,
        sampling_weights: None = None,
        prevalence: None = None,
        groups: Any = None,
        floor: float | None = None,
        missing: Missing = "raise",
    ) -> None:
        if sampling_weights is not None or prevalence is not None:
            raise InputError(
                "The Dask model takes neither sampling_weights nor prevalence. Load the sampled rows into "
                "memory, and use GeometricCalibrationModel."
            )
        frame = open_frame(data, label, freq_weights, groups)
        reader = make_reader(frame, label, columns, classes, scale, freq_weights, groups, missing)
        c = len(reader.schema.classes)
        check_dense_limit(c)
        source = DaskSource(frame, reader, floor, reference)
        super().__init__(source, label)
        if source.census.caution:
            warn(source.census.caution)
        if all(survey.sums_to_one for survey in source.partitions.surveys):
            warn(LOOKS_LIKE_PROBABILITIES)

    @classmethod
    def from_formula(cls, formula: str, data: Data, **options: Any) -> Self:
        """Build the model from a formula such as ``"obs ~ VF + F + M + L"``, and the same options.

        Parameters
        ----------
        formula
            The column of labels, ``~``, and the columns of scores with ``+`` between them.
        data
            A Dask frame, or the path of Parquet files.
        **options
            The model's keyword arguments.

        Returns
        -------
        DaskCalibrationModel
            Ready to be fitted.
        """
        frame = open_frame(data)
        return cls(frame, *parse_formula(formula, frame), **options)
