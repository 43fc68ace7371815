"""Linear hypotheses that a user writes. statsmodels parses and tests them; these mend what it assumes."""

import warnings

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults
from statsmodels.tools.sm_exceptions import ValueWarning

from geostat._types import Data, FloatArray
from geostat.exceptions import InferenceError, InputError
from geostat.inputs.columns import list_names
from geostat.model.wald import check_enough_groups, chi2_test


def by_name(r_matrix: Data, names: pd.Index) -> Data:
    """Contrasts labelled with the parameters' names, put in the parameters' order."""
    if isinstance(r_matrix, tuple) and len(r_matrix) == 2:
        return by_name(r_matrix[0], names), r_matrix[1]
    if isinstance(r_matrix, pd.DataFrame | pd.Series):
        labelled = r_matrix.to_frame().T if isinstance(r_matrix, pd.Series) else r_matrix
        if any(isinstance(name, str) for name in labelled.columns):
            unknown = [name for name in labelled.columns if name not in names]
            if unknown:
                raise InputError(f"No parameter is named {list_names(unknown)}. See params.index.")
            labelled = labelled.reindex(columns=names, fill_value=0.0)
        return labelled.to_numpy()
    return r_matrix


def separate_tests(
    plain: LikelihoodModelResults,
    hypotheses: Data,
    variances: FloatArray,
    parameter_df: FloatArray | None,
    use_t: bool | None,
) -> ContrastResults:
    """A t test of each hypothesis. ``parameter_df`` is for parameters whose degrees of freedom differ."""
    with np.errstate(invalid="ignore"):
        result = plain.t_test(hypotheses, use_t=use_t)
    # What the structure fixes has no variance, though rounding can leave a trace of either sign.
    uncorrelated = plain.t_test(hypotheses, cov_p=np.diag(variances))
    is_fixed = np.reshape(~(result.sd > 1e-7 * uncorrelated.sd), np.shape(result.pvalue))
    if parameter_df is not None:
        # Each hypothesis has the harmonic mean of its parameters' degrees of freedom, by their variances.
        scaled = plain.t_test(hypotheses, cov_p=np.diag(variances / parameter_df))
        df = np.reshape((uncorrelated.sd / np.maximum(scaled.sd, 1e-300)) ** 2, np.shape(result.pvalue))
        result.dist_args, result.df_denom = (df,), df
        result.pvalue = 2 * special.stdtr(df, -np.abs(np.reshape(result.tvalue, df.shape)))
    if is_fixed.any():
        result.sd = np.where(is_fixed.reshape(np.shape(result.sd)), 0.0, result.sd)
        result.statistic = result.tvalue = np.where(is_fixed, np.nan, result.statistic)
        result.pvalue = np.where(is_fixed, np.nan, result.pvalue)
    return result


def simultaneous_test(
    plain: LikelihoodModelResults,
    hypotheses: Data,
    separate: ContrastResults,
    n_groups: int | None,
    use_f: bool | None,
    scalar: bool,
) -> ContrastResults:
    """One test of all the hypotheses, refused if their ``separate`` tests show one that cannot be tested."""
    each = np.atleast_1d(separate.pvalue)
    check_enough_groups(each.size, n_groups)
    with warnings.catch_warnings(action="ignore", category=ValueWarning):
        chi2 = plain.wald_test(hypotheses, use_f=False, scalar=True)
    # statsmodels would drop such hypotheses, even false ones, and test the rest.
    if np.isnan(each).any() or chi2.df_denom < each.size:
        raise InferenceError(
            "Some of these hypotheses repeat others, or concern what the fit holds fixed or cannot "
            "estimate. Leave those out."
        )
    if n_groups is None or use_f is False:
        return plain.wald_test(hypotheses, use_f=use_f, scalar=scalar)
    hotelling = chi2_test(chi2.statistic, each.size, n_groups)
    return ContrastResults(F=hotelling.statistic, df_denom=hotelling.df_denom, df_num=hotelling.df)
