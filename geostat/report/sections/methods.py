"""Each interval's method, the mathematics that the study leans on, and references."""

from geostat.calibrators import GeometricCalibrator
from geostat.decisions import CostRule, TriageRule
from geostat.decisions.thresholds import AT_THRESHOLD
from geostat.deferral.evaluation import ZONE
from geostat.metrics.overall import OVERALL
from geostat.metrics.risk import RISK
from geostat.report.assessment import BY_CLASS
from geostat.report.content import Block, Bullets, Heading, Text
from geostat.report.study import Study
from geostat.tables import Table

# Each is listed if a method's name holds its key.
_REFERENCES = {
    "Agresti": (
        "Agresti and Min (2005). Simple improved confidence intervals for comparing matched proportions."
    ),
    "Learn-then-Test": (
        "Angelopoulos, Bates, Candès, Jordan and Lei (2021). Learn then Test. arXiv:2110.01052."
    ),
    "loess": "Austin and Steyerberg (2019). The Integrated Calibration Index (ICI) and related metrics.",
    "Chow": "Chow (1970). On optimum recognition error and reject tradeoff.",
    "Clopper": (
        "Clopper and Pearson (1934). The use of confidence or fiducial limits illustrated in the case of the "
        "binomial."
    ),
    "geometric": (
        "Das, Dasgupta and Dutta (2025). Geometric Calibration and Neutral Zones for Uncertainty-Aware "
        "Multi-Class Classification. arXiv:2511.20960."
    ),
    "DeLong": (
        "DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more correlated ROC "
        "curves."
    ),
    "optimism": "Harrell, Lee and Mark (1996). Multivariable prognostic models.",
    "Hartung": (
        "Hartung and Knapp (2001). On tests of the overall treatment effect in meta-analysis with normally "
        "distributed responses."
    ),
    "Korn": (
        "Korn and Graubard (1998). Confidence intervals for proportions with small expected number of "
        "positive counts."
    ),
    "Obuchowski": "Obuchowski (1997). Nonparametric analysis of clustered ROC curve data.",
    "order statistic": (
        "Tong, Feng and Li (2018). Neyman-Pearson classification algorithms and NP receiver operating "
        "characteristics."
    ),
    "closed test": (
        "Vergouwe et al. (2017). A closed testing procedure to select an appropriate method for updating "
        "prediction models."
    ),
    "betting": "Waudby-Smith and Ramdas (2024). Estimating means of bounded random variables by betting.",
    "MOVER": "Zou and Donner (2008). Construction of confidence limits about effect measures.",
}


def methods(study: Study) -> list[Block]:
    uses: dict[str, dict[str, None]] = {}
    for title, method in _uses(study):
        if method not in ("", "none"):
            uses.setdefault(method, {})[title] = None
    note = (
        "geostat's manual gives each method's formula and measured coverage. 'Skew-adjusted', "
        "'small-sample', 'weighted', 'scaled' and 'by test inversion' mark its own adjustments."
    )
    references = [text for key, text in _REFERENCES.items() if any(key in method for method in uses)]
    return [
        Table(
            "",
            ["method", "used for"],
            [[method, "; ".join(titles)] for method, titles in uses.items()],
            note,
            2,
        ),
        Heading("The mathematics"),
        Text(_leans_on(study)),
        Heading("References"),
        Bullets(references),
    ]


def appendix(study: Study) -> list[Block]:
    table = study.ledger
    rows = [
        [
            str(name),
            line["statement"] + (f" Corrected: {line['correction']}" if line["verdict"] == "refuted" else ""),
            (f"refuted: {line['finding']}" if line["verdict"] == "refuted" else line["verdict"])
            if line["passed"]
            else "CHECK FAILED",
        ]
        for name, line in table.iterrows()
    ]
    text = (
        "These are the statements of geostat's sources, and its own guarantees, checked symbolically while "
        "this report was made. One that is refuted does not hold as printed, and geostat uses the "
        "corrected form. One that is cited is not machine-checked."
    )
    return [
        Text(text),
        Table(
            "",
            ["claim", "statement", "finding"],
            rows,
            text_columns=3,
            tones=["" if passed else "fail" for passed in table["passed"]],
        ),
    ]


def _leans_on(study: Study) -> str:
    parts = [
        "that the log loss and the Brier score are proper, so that only better probabilities can improve them"
    ]
    if study.results is not None:
        parts.append("the derivatives of the loss that the fit minimises")
    if isinstance(study.calibrator, GeometricCalibrator) and len(study.calibrator.classes) == 2:
        parts.append("that for two classes the map is Platt scaling")
    checks = "ran true" if study.ledger["passed"].all() else "did NOT all run true"
    rest = (
        " The large-sample theory of the intervals"
        + ", and the certificate's search, weights and groups,"
        * bool(getattr(study.rule, "certified", False))
    )
    where = (
        "The appendix has every statement."
        if study.settings.ledger
        else "The option 'ledger' adds every statement as an appendix."
    )
    return (
        f"This study leans on {'; '.join(parts)}. geostat's symbolic checks of these {checks} while this "
        f"report was made.{rest} are cited, not checked. {where}"
    )


def _uses(study: Study) -> list[tuple[str, str]]:
    test, rule = study.test, study.rule
    found = [("The map", "geometric calibration")] * isinstance(study.calibrator, GeometricCalibrator)
    found += [("The choice of map", "closed test")] * (
        study.results is not None and study.settings.fit == "update"
    )
    for stage in filter(None, (test.before, test.after)):
        if test.event is None:
            found += [(OVERALL[key].title, each.method) for key, each in stage.metrics.items()]
            found += [
                (f"{BY_CLASS[key].title} of a class", each.method)
                for line in stage.classes
                for key, each in line.items()
            ]
        else:
            found += [(RISK[key].title, each.method) for key, each in (stage.risk or {}).items()]
            found += [("Calibration error", stage.of_class(test.event, "l2_error").method)]
    found += [
        (f"Change in {OVERALL[key].title}", each.method)
        for key, each in (test.change or {}).items()
        if test.event is None or key == "log_loss"
    ]
    titles = {key: each.title for measures in (ZONE, AT_THRESHOLD) for key, each in measures.items()}
    found += [(titles[key], each.method) for key, each in (*test.of_rule.items(), *test.at_threshold.items())]
    found += [
        ("The mean over sites", method) for sites in study.sites.values() for method in sites.pooled["method"]
    ]
    if isinstance(rule, TriageRule):
        found += [
            (
                f"Certifying: {titles[p.measure]}",
                "Learn-then-Test" if p.measure.endswith("pv") else "order statistic",
            )
            for p in rule.promises
        ]
    elif isinstance(rule, CostRule):
        found.append(("The rule", "Bayes decision, with Chow's deferral"))
    elif study.zone is not None and study.zone.method == "certified":
        found.append(
            (
                "Certifying the threshold",
                "Learn-then-Test" + ", by betting" * (study.zone.estimand == "group"),
            )
        )
    return found
