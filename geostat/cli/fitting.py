"""geostat fit: a map, or a map with a rule that is certified on other rows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import geostat as gs
from geostat._files import check_json_output
from geostat.cli import console
from geostat.cli import options as o
from geostat.exceptions import InputError
from geostat.tables import count

if TYPE_CHECKING:
    from geostat.calibrators import Calibrator
    from geostat.inputs.sample import Sample


@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """The rule to certify, if any."""

    alpha: Annotated[
        float | None, Option(help="Also certify a neutral zone, with this error among automated cases.")
    ] = None
    automate: o.Automate = None
    by: Annotated[
        str | None, Option(help="Certify that error within each level of this column.", metavar="COLUMN")
    ] = None
    shared_threshold: Annotated[
        bool, Option("--shared-threshold", help="With --by, use one threshold for all levels.")
    ] = False
    coverage: Annotated[
        float | None, Option(help="Or certify prediction sets, which hold the true class this often.")
    ] = None
    per_class: Annotated[bool, Option("--per-class", help="Certify that coverage for each class.")] = False
    delta: Annotated[
        float | None, Option(help="The chance allowed that the guarantee is false. [default: 0.05]")
    ] = None
    fit_share: Annotated[
        float | None, Option(help="The share that fits the map; the rest certifies. [default: 0.4]")
    ] = None
    seed: Annotated[int | None, Option(min=0, help="Of that split. [default: 0]")] = None

    def __post_init__(self) -> None:
        if self.alpha is not None and self.coverage is not None:
            raise InputError("--alpha certifies a zone, and --coverage prediction sets. Give only one.")
        if self.alpha is None:
            o.refuse_unused({"automate": self.automate, "by": self.by}, "without --alpha")
        if self.by is None:
            o.refuse_unused({"shared_threshold": self.shared_threshold or None}, "without --by")
        if self.coverage is None:
            o.refuse_unused({"per_class": self.per_class or None}, "without --coverage")
        if not self.is_wanted:
            given = {"delta": self.delta, "fit_share": self.fit_share, "seed": self.seed}
            o.refuse_unused(given, "without --alpha or --coverage")

    @property
    def is_wanted(self) -> bool:
        return self.alpha is not None or self.coverage is not None

    def split(self, sample: "Sample") -> tuple["Sample", "Sample"]:
        """The rows that fit and those that certify, as ``calibrate_and_certify`` deals them."""
        from geostat.inputs.options import check_fraction
        from geostat.splitting import as_cases, split_by_group

        share = 0.4 if self.fit_share is None else self.fit_share
        check_fraction("--fit-share", share)
        sample = as_cases(sample)
        in_fit = split_by_group(sample, [share, 1 - share], self.seed or 0) == 0
        return sample.take(in_fit), sample.take(~in_fit)

    def certify(self, sample: "Sample", calibrator: "Calibrator", by: str | None) -> Any:
        from geostat.calibrators.base import as_forecast
        from geostat.inputs.options import check_fraction
        from geostat.rules.sets import SetSearch
        from geostat.rules.zone_fitting import zone_for

        delta = 0.05 if self.delta is None else self.delta
        if self.alpha is not None:
            levels = {"by": by, "shared_threshold": self.shared_threshold}
            return zone_for(
                sample, calibrator, self.alpha, delta, "row", automate=o.names(self.automate), **levels
            )
        assert self.coverage is not None
        check_fraction("--coverage", self.coverage)
        search = SetSearch(coverage=self.coverage, delta=delta, per_class=self.per_class, is_conformal=False)
        return search.run(as_forecast(sample, "probability", calibrator), calibrator)


def fit(
    file: o.File,
    cases: o.CaseOptions,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Where to save the map and any rule, as JSON.")
    ] = None,
    fit: Annotated[
        str | None,
        Option(
            help="full, diagonal, scalar, temperature, intercept, regularized, or update. [default: full, or "
            "with a rule, regularized]"
        ),
    ] = None,
    cov_type: Annotated[
        str | None,
        Option(help="HC0, HC3, nonrobust, cluster, CR2 or jackknife. By default, one that holds its level."),
    ] = None,
    interactions: Annotated[
        bool, Option("--interactions", help="Give each covariate a slope, as well as an offset.")
    ] = False,
    floor: o.Floor = None,
    as_json: o.Json = False,
    *,
    rule: RuleOptions,
    saved_as: o.FileOptions,
) -> None:
    """Fit the calibration map, and print its summary. Exit status 3 if a rule could not be certified."""
    from geostat.files.limits import STUDYING
    from geostat.files.samples import read_predictions

    if output is not None:
        check_json_output(output, [file, cases.labels])
    if cases.follow_up is None:
        o.refuse_unused({"event": cases.event}, "without --follow-up")
    table, roles = cases.open(file, saved_as), cases.roles()
    if rule.is_wanted:
        table.footprint = STUDYING
    # What is saved knows each covariate by the file's own spelling.
    covariates, factors = (
        [table.find(name) for name in own or ()] for own in (roles.covariates, roles.factors)
    )
    by = None if rule.by is None else table.find(rule.by)
    read = replace(roles, covariates=covariates, factors=factors if by is None else [*factors, by])
    with ThreadPoolExecutor(1) as spare_core:
        # DuckDB reads on one core, so the rest of the library can load on another.
        spare_core.submit(lambda: [import_module(f"geostat.{name}") for name in ("model.fitting", "storage")])
        sample = read_predictions(table, read)
    console.say_columns(table)
    from geostat.model.fitting import fit_map

    to_fit, to_certify = rule.split(sample) if rule.is_wanted else (sample, None)
    structure = fit or ("regularized" if rule.is_wanted else "full")
    with table.located():
        to_fit = _with_only(to_fit, [*covariates, *factors])
        fitted = fit_map(to_fit, structure, cases.scale, floor, cov_type, interactions=interactions)
    certified = None if to_certify is None else rule.certify(to_certify, fitted.calibrator, by)
    if output is not None:
        gs.save(certified or fitted.calibrator, output)
    if as_json:
        about = {"classes": sample.classes, "dropped": sample.n_dropped, "columns": table.read_as}
        console.show_json(about | _figures(fitted, certified))
    else:
        console.show(fitted.summary())
        if to_certify is not None and certified is not None:
            summary = certified.summary()
            split = (
                f"The map was fitted on {count(to_fit.nobs)} cases, and the rule tested on the other "
                f"{count(to_certify.nobs)}. Trying other seeds or fits until one certifies voids the "
                "guarantee."
            )
            console.show(replace(summary, notes=[*summary.notes, split]))
    if output is not None:
        console.remark(f"Wrote {output}")
    if certified is not None and not certified.certified:
        raise Exit(console.Status.INCONCLUSIVE)


def _with_only(sample: "Sample", covariates: Sequence[str]) -> "Sample":
    """The column that a rule is certified by is no covariate of the map, unless it was named as one too."""
    kept = {name: column for name, column in sample.covariates.items() if name in covariates}
    return replace(sample, scores=replace(sample.scores, covariates=kept))


def _figures(fitted: Any, rule: Any) -> dict[str, Any]:
    from geostat.model.model import results_of
    from geostat.report.figures import fit_figures

    figures = fit_figures(results_of(fitted), 0.05)
    if rule is not None:
        fields = {name: value for name, value in rule._to_dict().items() if name != "calibrator"}
        figures["rule"] = {"certified": rule.certified, **fields}
    return figures
