"""The record of a study: every finding and verdict, methods, limits, provenance and the proof ledger."""

from collections.abc import Iterator, Sequence

from geostat.metrics.measures import AT_THRESHOLD, LIMITS, ONE_CLASS, OVERALL
from geostat.report import figures
from geostat.report.checks import CHECKS
from geostat.report.document import Block, Bullets, Heading, Text
from geostat.report.findings import FALSE_ALARM, Finding
from geostat.report.sections.wording import level, verdict_cells, whose
from geostat.report.settings import OPTIONS, in_prose
from geostat.report.study import Study
from geostat.report.verdicts import ORDER, Judgement, Verdict
from geostat.rules.guarantee import rate
from geostat.tables import Table

_MOST_VERDICTS = 40
# Each is listed if a method's name holds its key.
_REFERENCES = {
    "Agresti": (
        "Agresti and Min (2005). Simple improved confidence intervals for comparing matched proportions."
    ),
    "Learn-then-Test": (
        "Angelopoulos, Bates, Candès, Jordan and Lei (2021). Learn then Test. arXiv:2110.01052."
    ),
    "loess": "Austin and Steyerberg (2019). The Integrated Calibration Index (ICI) and related metrics.",
    "censoring": (
        "Blanche, Dartigues and Jacqmin-Gadda (2013). Estimating and comparing time-dependent areas under "
        "receiver operating characteristic curves for censored event times with competing risks."
    ),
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
    "Wilson": "Wilson (1927). Probable inference, the law of succession, and statistical inference.",
    "MOVER": "Zou and Donner (2008). Construction of confidence limits about effect measures.",
}


def findings(study: Study, judgement: Judgement) -> list[Block]:
    found = judgement.search
    text = (
        "Every study is searched for these harms, whatever its plan asks. A finding turns a pass into "
        "inconclusive, unless the plan lists its name, or its check's, under accept. The intervals of "
        "findings are widened for their number, so that a sound study has at most about a "
        f"{rate(FALSE_ALARM)} chance of a false one. A harm that the cases are too few to show clearly is "
        "not found."
    )
    rows, tones = [], []
    for check in CHECKS:
        own = [each for each in found.findings if each.check == check.name]
        outcome, tone = "nothing found", ""
        if not found.questions[check.name]:
            outcome = f"not run: needs {check.needs}"
        elif any(not each.accepted for each in own):
            outcome, tone = "found", "inconclusive"
        elif own:
            outcome = "found, and accepted"
        rows.append([check.name, check.looks_for, outcome])
        tones.append(tone)
    blocks: list[Block] = [Text(text), Table("", ["check", "looks for", "result"], rows, "", 3, tones)]
    if found.findings:
        blocks += [Heading("Every finding"), Bullets([_in_full(each) for each in found.findings])]
    return [*blocks, *_every_verdict(study, judgement.verdicts)]


def _in_full(finding: Finding) -> str:
    remarks = [finding.name]
    if finding.accepted:
        remarks.append("accepted by the plan")
    if finding.method:
        remarks.append(f"interval: {finding.method}")
    return " ".join([f"{finding.text} [{'; '.join(remarks)}]", *finding.also[:_MOST_VERDICTS]])


def _every_verdict(study: Study, verdicts: Sequence[Verdict]) -> list[Block]:
    if not verdicts:
        return []
    shown, note = verdicts, ""
    if len(verdicts) > _MOST_VERDICTS:
        shown = sorted(verdicts, key=lambda each: ORDER.index(each.verdict))[:_MOST_VERDICTS]
        note = f"These are the {_MOST_VERDICTS} worst; report.json has all {len(verdicts):,}."
    rows = []
    for each in shown:
        name = ", ".join([study.test.title_of(LIMITS[each.criterion]), *whose(study, each)])
        rows.append([name, each.method, *verdict_cells(each)])
    header = ["", "method", "limit", f"estimate [{level(study)} interval]", "verdict"]
    return [Heading("Every verdict"), Table("", header, rows, note, 2, [each.verdict for each in shown])]


def methods(study: Study) -> list[Block]:
    uses: dict[str, dict[str, None]] = {}
    for title, method in _uses(study):
        if method not in ("", "none"):
            uses.setdefault(method, {})[title] = None
    note = (
        "geostat's manual gives each method's formula and measured coverage. 'With a pseudo-observation', "
        "'small-sample', 'weighted', 'scaled' and 'by test inversion' mark its own adjustments."
    )
    if study.test.given.design.is_standard:
        note = (
            "These are the standard intervals, as the study asked. Guarantees and findings never use them. "
            "The bootstrap adds noise to a calibration error, so that interval lies too high and cannot "
            "reach 0. geostat's manual gives each method's formula and measured coverage."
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


def _uses(study: Study) -> Iterator[tuple[str, str]]:
    """Each figure or step, with the name of its method."""
    test = study.test
    if study.calibrator is not None and study.calibrator._method:
        yield "The map", study.calibrator._method
    if study.results is not None and study.settings.fit == "update":
        yield "The choice of map", "closed test"
    if test.given.design.censoring is not None:
        yield "Every figure that needs the outcome", "inverse probability of censoring weights"
    for stage in test.stages.values():
        if test.event is None:
            yield from ((OVERALL[key].title, each.method) for key, each in stage.metrics.items())
            for line in stage.by_class:
                yield from ((f"{ONE_CLASS[key].title} of a class", each.method) for key, each in line.items())
        else:
            yield from ((ONE_CLASS[key].title, each.method) for key, each in (stage.risk or {}).items())
            yield "Log loss", stage.overall("log_loss").method
        yield "Calibration error (l2)", stage.worst_error("l2_error")[1].method
    for key, each in (test.change or {}).items():
        if test.event is None or key == "log_loss":
            yield f"Change in {OVERALL[key].title}", each.method
    yield from ((AT_THRESHOLD[key].title, each.method) for key, each in test.at_threshold.items())
    if "gain" in test.beside_acting_on_all:
        yield "Gain over acting on all", test.beside_acting_on_all["gain"].method
    if sites := study.sites.get(study.site_column or ""):
        yield from (("The mean over sites", method) for method in sites.pooled["method"])
    if test.decided is not None:
        yield from ((test.rule_titles[key], each.method) for key, each in test.of_rule.items())
        yield from (
            (f"{key.capitalize()} among decided cases", i.method) for key, i in test.among_decided.items()
        )
        yield from test.decided.rule._methods()


def _leans_on(study: Study) -> str:
    facts = [
        "that the log loss and the Brier score are proper, so that only better probabilities can improve them"
    ]
    if study.results is not None:
        facts.append("the derivatives of the loss that the fit minimises")
        if len(study.test.given.classes) == 2:
            facts.append("that for two classes the map is Platt scaling")
    outcome = "ran true" if study.ledger["passed"].all() else "did NOT all run true"
    if study.settings.ledger:
        checks = f"{outcome} while this report was made, and the appendix has every statement"
    else:
        checks = (
            f"{outcome} for this version of geostat. The option 'ledger' runs them afresh, and adds every "
            "statement as an appendix"
        )
    cited = "The large-sample theory of the intervals is"
    if study.rule is not None and study.rule._guarantees:
        cited = (
            "The large-sample theory of the intervals, and the guarantee's search, weights and groups, are"
        )
    return (
        f"This study leans on {'; '.join(facts)}. The symbolic checks of these {checks}. {cited} cited, not "
        "checked."
    )


def limits(study: Study, judgement: Judgement) -> list[Block]:
    items = [
        "Every figure describes the population that these cases were drawn from. A change of site, device, "
        "prevalence or classifier calls for a new assessment.",
        "The labels are taken as true, and the classifier as never having been trained or tuned on these "
        "cases. Neither can be checked from predictions. Labels that come from another model show only "
        "agreement with that model.",
        "Most intervals are large-sample ones, whose coverage is measured by simulation in geostat's manual. "
        "Only those of findings are adjusted for the number shown.",
        "A binned calibration error can miss miscalibration within a bin, and a top-label one that of the "
        "other classes.",
        "How well people decide the deferred cases was not measured.",
        "Running the study again with other seeds or settings until the result is good voids its guarantee "
        "and its verdicts.",
    ]
    if study.test.given.design.censoring is not None:
        items.append(
            "A censored case is taken to be like those that were still followed at that time. If cases leave "
            "because they are getting worse, or better, every figure is biased. The data cannot show this."
        )
    if study.plan.name is not None:
        items.append(
            "The plan's checksum identifies it, but does not prove that it was fixed before the results "
            "were seen."
        )
    return [Bullets([*(f"Warning: {text}" for text in judgement.warnings), *items])]


def provenance(study: Study) -> list[Block]:
    found, rows, settings = figures.provenance(study), [], []
    for item in found["inputs"]:
        name = item["name"] if item["of"] == "file" else f"{item['name']} (as CSV)"
        rows.append([f"{item['role']}: {name}", item["sha256"]])
    if found["calibrator_sha256"]:
        rows.append(["output: calibrator.json", found["calibrator_sha256"]])
    for name, value in found["settings"].items():
        is_unused = study.is_review and OPTIONS[name].metadata["step"] in ("fit", "certify", "zone")
        if value is not None and value is not False and in_prose(value) and not is_unused:
            settings.append(f"{name}: {in_prose(value)}")
    return [
        Text(f"Versions: {in_prose(found['versions'])}."),
        Text(
            f"The settings were {'; '.join(settings)}. The same inputs and settings give the same figures; "
            "report.json holds them unrounded, with the rows of each part."
        ),
        Table("", ["", "SHA-256"], rows, style="code", text_columns=2),
    ]


def sign_off() -> list[Block]:
    rows = [[role, "", "", ""] for role in ("Prepared by", "Reviewed by", "Approved by")]
    return [Table("", ["", "name", "date", "signature"], rows, style="form", text_columns=4)]


def appendix(study: Study) -> list[Block]:
    rows, tones = [], []
    for name, line in study.ledger.iterrows():
        statement, finding = line["statement"], line["verdict"]
        if finding == "refuted":
            statement += f" Corrected: {line['correction']}"
            finding += f": {line['finding']}"
        rows.append([str(name), statement, finding if line["passed"] else "CHECK FAILED"])
        tones.append("" if line["passed"] else "fail")
    text = (
        "These are the statements of geostat's sources, and its own guarantees, checked symbolically while "
        "this report was made. One that is refuted does not hold as printed, and geostat uses the "
        "corrected form. One that is cited is not machine-checked."
    )
    return [Text(text), Table("", ["claim", "statement", "finding"], rows, text_columns=3, tones=tones)]
