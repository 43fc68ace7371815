"""Stream a table through a saved map or rule, a block of rows at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from geostat._types import FloatArray
from geostat.deployable import Deployable
from geostat.exceptions import InputError
from geostat.files.columns import Roles, choose_columns
from geostat.files.samples import as_levels
from geostat.files.table import CaseTable
from geostat.files.writing import Output, write_output
from geostat.inputs.sample import percent_caution
from geostat.inputs.scores import unchecked_scores


def apply_saved(
    saved: Deployable, table: CaseTable, roles: Roles, prefix: str, path: Path | None
) -> dict[str, int]:
    """Write every row with the outputs of the map or rule, and count the rows.

    With ``missing="drop"``, a row with a missing probability has nothing calibrated, and a rule defers it.
    """
    chosen = choose_columns(table, roles.for_saved(saved), saved._schema)
    columns, is_text = chosen.probs, {name: table.stored_as(name) == "text" for name in chosen.texts}
    counts: Counter[str] = Counter()

    def blocks(expressions: Sequence[str]) -> Iterator[tuple[Sequence[pd.Series], pd.DataFrame]]:
        for block, found in table.stream(chosen.texts, chosen.numbers, expressions):
            values = [table.checked(found[name], name, roles.missing == "drop") for name in columns]
            covariates = pd.DataFrame(index=block.rows)
            for name, (column, is_factor) in chosen.covariates.items():
                if is_factor:
                    covariates[name] = as_levels(table.texts_in(block, column), is_text[column])
                else:
                    covariates[name] = table.checked(found[column], column, allow_missing=True)
            added = _added_columns(saved, table, np.column_stack(values), covariates)
            counts.update(rows=len(added), incomplete=int(added.iloc[:, 0].isna().sum()))
            if "deferred" in added:
                deferred = int(added["deferred"].cat.codes.sum())
                counts.update(automated=len(added) - deferred, deferred=deferred)
            yield block.expressions, added.add_prefix(prefix)

    no_covariates = pd.DataFrame(columns=list(chosen.covariates), index=pd.RangeIndex(0), dtype=float)
    no_rows = _added_columns(saved, table, np.empty((0, len(columns))), no_covariates).add_prefix(prefix)
    if taken := [name for name in no_rows if name in table.columns]:
        raise InputError(
            f"{table.name} already has a column {taken[0]!r}. Give the new ones a --prefix, such as new_."
        )
    write_output(Output(table, columns, no_rows, blocks), path)
    return dict(counts)


def _added_columns(
    saved: Deployable, table: CaseTable, values: FloatArray, covariates: pd.DataFrame
) -> pd.DataFrame:
    rows = covariates.index
    if (is_incomplete := np.isnan(values).any(axis=1)).any():
        values, covariates = values[~is_incomplete], covariates[~is_incomplete]
    with table.located():
        scores = unchecked_scores(values, saved._schema, saved.scale)
        scores = replace(scores, index=covariates.index).checked(saved.scale)
        if saved._needs:
            scores = scores.with_covariates(covariates, saved._needs)
        added = pd.DataFrame(saved._outputs(scores), covariates.index).reindex(rows)
    if rows.start == 0 and len(values) and (caution := percent_caution(scores, saved.scale)):
        table.remarks.append(caution)
    for name, column in added.items():
        if name == "deferred":
            column = column.where(~is_incomplete, True)
        if column.dtype in (bool, object):
            codes = column.astype(float).fillna(-1).astype(np.int8)
            added[name] = pd.Categorical.from_codes(codes, [False, True])
    return added
