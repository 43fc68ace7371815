"""Guarantees for a language model, for subgroups, for sets, and under uneven weights or censoring."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from certificates import as_population, outcome
from mapie.classification import SplitConformalClassifier
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from study import arguments, load_probs, write

import geostat as gs
from geostat.decisions import fit_triage
from geostat.deferral import fit_neutral_zone, fit_prediction_sets

BANDS = {"0-15": 15, "16-24": 24, "25-44": 44, "45-64": 64, "65+": 200}


def cell(outcomes: list) -> str:
    mean, false = np.mean(outcomes, axis=0)
    return f"{mean:.3f} ({false:.1%})"


def language_model(folder: Path, runs: int) -> None:
    frame = pd.read_csv(folder / "mmlu.csv")
    confidence = frame[list("ABCD")].max(axis=1).to_numpy()
    right = (frame[list("ABCD")].idxmax(axis=1) == frame.label).to_numpy()
    rows = []
    for alpha in (0.2, 0.25, 0.3):
        for automate in (None, [True]):
            rng, found = np.random.default_rng(0), []
            for _ in range(runs):
                drawn = rng.integers(len(right), size=2000)
                zone = gs.calibrate_and_certify(
                    right[drawn], confidence[drawn], alpha=alpha, automate=automate, fit="full"
                ).zone
                kept = ~zone.defer(confidence)
                wrong = (kept & ~right).sum()
                found.append([kept.mean(), wrong / len(right), wrong > alpha * kept.sum()])
            kept, wrong, over = np.mean(found, axis=0)
            rows.append(
                [
                    f"{alpha:g}",
                    "the answers that are surely right" if automate else "both decisions",
                    f"{kept:.1%}",
                    f"{wrong / kept:.1%}",
                    f"{over:.1%}",
                ]
            )
    write(
        "deferral-answers",
        ["alpha", "automated", "answers not deferred", "wrong among them", "samples with that over alpha"],
        rows,
        f"`calibrate_and_certify(right, confidence)` in {runs} draws of 2,000 from a LLaMA model's answers "
        f"to {len(right):,} questions of MMLU (Hendrycks et al. 2021; answers from "
        f"bhaweshiitk/ConformalLLM), of which {right.mean():.0%} are right. Without `automate`, the "
        "guarantee is not about that share: an answer that is rightly decided to be wrong is no error.",
        left=2,
    )


def age_bands(folder: Path, runs: int) -> None:
    frame = pd.read_parquet(folder / "census.parquet")
    labels, risks = frame.employed.to_numpy(), frame.predicted_probability.to_numpy(np.float64)
    codes = np.searchsorted(list(BANDS.values()), frame.AGEP)
    bands = pd.DataFrame({"age": pd.Categorical.from_codes(codes, list(BANDS))})
    doubt, wrong = np.minimum(risks, 1 - risks), (risks > 0.5) != labels
    curves = []
    for code in range(len(BANDS)):
        order = np.argsort(doubt[codes == code])
        curves.append((doubt[codes == code][order], np.append(0, np.cumsum(wrong[codes == code][order]))))

    def truth(confidences: object, alpha: float) -> tuple[float, bool]:
        least = np.broadcast_to(confidences, len(BANDS))
        automated = [
            np.searchsorted(own, 1 - each + 1e-9) for (own, _), each in zip(curves, least, strict=True)
        ]
        is_over = any(errors[n] > alpha * n for (_, errors), n in zip(curves, automated, strict=True))
        return sum(automated) / len(labels), is_over

    rows = []
    for alpha, n in [(0.1, 3000), (0.1, 20_000), (0.2, 3000)]:
        rng, found = np.random.default_rng(n), []
        for _ in range(runs):
            drawn = rng.integers(len(labels), size=n)
            by = {"covariates": bands.iloc[drawn], "by": "age"}
            zones = [
                fit_neutral_zone(labels[drawn], risks[drawn], alpha=alpha, **options)
                for options in ({}, by, by | {"shared_threshold": True})
            ]
            found.append([truth(zone.confidence_threshold, alpha) for zone in zones])
        rows.append([f"{alpha:g}", f"{n:,}", *map(cell, zip(*found, strict=True))])
    write(
        "deferral-subgroups",
        ["alpha", "rows", "one zone for all", "by=", "shared_threshold=True"],
        rows,
        "The mean share automated, and in brackets how often the true error of some age band was over "
        f"alpha, in {runs} draws with delta = 5%. The population is a model of employment for "
        f"{len(labels):,} people in the US Census Bureau's ACS, from NannyML, in the bands "
        f"{', '.join(BANDS)}.",
        left=2,
    )


class AsGiven(ClassifierMixin, BaseEstimator):
    """MAPIE takes a classifier. This one hands on the probabilities that it is given."""

    def fit(self, probs: NDArray, labels: NDArray) -> "AsGiven":
        self.classes_, self.n_features_in_ = np.arange(probs.shape[1]), probs.shape[1]
        return self

    def predict_proba(self, probs: NDArray) -> NDArray:
        return probs

    def predict(self, probs: NDArray) -> NDArray:
        return probs.argmax(axis=1)


def sets(folder: Path, runs: int) -> None:
    rows = []
    designs = [("worldcup_ingame", 0.9, 40), ("hpc_cv", 0.9, 500)]
    for name, coverage, n in [*designs, ("pathmnist", 0.95, 1000)]:
        labels, probs = load_probs(folder, name)
        with np.load(folder / f"{name}.npz") as file:
            units = pd.factorize(file["groups"])[0] if name == "worldcup_ingame" else np.arange(len(labels))
        members = np.split(np.argsort(units, kind="stable"), np.cumsum(np.bincount(units))[:-1])
        is_grouped, rng, found, agree, covers = (
            len(members) < len(labels),
            np.random.default_rng(n),
            [],
            [],
            [],
        )
        for _ in range(runs):
            chosen = [members[unit] for unit in rng.integers(len(members), size=n)]
            drawn, groups = np.concatenate(chosen), np.repeat(np.arange(n), list(map(len, chosen)))
            cases, design = (
                (labels[drawn], probs[drawn], coverage),
                {"groups": groups if is_grouped else None},
            )
            ours = [fit_prediction_sets(*cases, **options) for options in (design, {}, {"delta": None})]
            held = [each.members(probs) for each in ours]
            found.append(
                [(m.sum(axis=1).mean(), m[np.arange(len(m)), labels].mean() < coverage) for m in held]
            )
            peer = SplitConformalClassifier(AsGiven().fit(probs, labels), confidence_level=coverage)
            peers = peer.conformalize(probs[drawn], labels[drawn]).predict_set(probs)[1][:, :, 0]
            agree.append((peers == held[2]).all())
            if len(found) == 1:
                first = ours[0]
            size = first.evaluate(*cases[:2], **design).size
            covers.append([size.high - size.low, size.low <= found[0][0][0] <= size.high])
        sample = f"{n:,} {'matches' if is_grouped else 'rows'}"
        cells = map(cell, zip(*found, strict=True))
        rows.append([name, sample, f"{coverage:.0%}", *cells, f"{np.mean(agree):.1%}", cell(covers)])
    write(
        "prediction-sets",
        [
            "population",
            "sample",
            "coverage",
            "certified",
            "ignoring groups",
            "delta=None",
            "equal to MAPIE",
            "interval of the size",
        ],
        rows,
        f"The mean size of a set, and in brackets how often the true coverage fell short, in {runs} draws "
        "with delta = 5%. The sets of `delta=None` ignore groups, as MAPIE's do; the next column is the "
        "share of draws in which the two agree on every case. The last is the mean width, and the coverage, "
        "of the 95% interval that `evaluate` gives for the mean size. Ours differ from MAPIE's only where a "
        "probability is within the margin for ties of the threshold.",
        left=2,
    )


def uneven_weights(runs: int) -> None:
    """An event's risk is uniform, so a sensitivity of 90% holds up to a threshold of 0.1."""
    chances: dict[str, Callable[[NDArray, NDArray], NDArray]] = {
        "all cases below a risk of 0.1, one in ten": lambda _, risk: np.where(risk < 0.1, 0.1, 1.0),
        "all cases, in proportion to the risk": lambda _, risk: np.maximum(risk, 0.02),
        "events below 0.3, one in ten": lambda event, risk: np.where(event & (risk < 0.3), 0.1, 1.0),
        "events below 0.1, one in ten": lambda event, risk: np.where(event & (risk < 0.1), 0.1, 1.0),
        "events, in proportion to the risk": lambda event, risk: np.where(event, np.maximum(risk, 0.02), 1.0),
    }
    rows = []
    for name, chance in chances.items():
        for n in (300, 1000):
            rng, event, found = np.random.default_rng([n, 1]), np.arange(2 * n) < n, []
            for _ in range(runs):
                risk = rng.random(2 * n) * np.where(event, 1.0, 0.5)
                kept = rng.random(2 * n) < chance(event, risk)
                weights = 1 / chance(event, risk)[kept]
                rule = fit_triage(event[kept], risk[kept], min_sensitivity=0.9, sampling_weights=weights)
                is_false, is_silent = rule.rule_out > 0.1, not rule.warnings
                found.append(
                    [is_false, not is_silent, is_false and is_silent, is_false and np.ptp(weights) == 0]
                )
            rows.append([name, f"{n:,}", *(f"{share:.1%}" for share in np.mean(found, axis=0))])
    write(
        "triage-weights",
        [
            "sampled less often",
            "events before sampling",
            "false",
            "warned",
            "false, with no warning",
            "false, with all weights equal",
        ],
        rows,
        f"A sensitivity of 90% with delta = 5%, in {runs:,} simulated samples. Where all the weights are "
        "equal, no case of the undersampled kind was drawn, so nothing in the sample can show that it "
        "exists.",
        left=2,
    )


def sampled_by_risk(runs: int) -> None:
    """Risks are uniform and true, and the chance of being labelled is the risk, but at least 2%."""
    risks = (np.arange(5000) + 0.5) / 5000
    probs = np.tile(np.column_stack([1 - risks, risks]), (2, 1))
    population = as_population(np.repeat([0, 1], 5000), probs, np.append(1 - risks, risks))
    targets, rows = {"min_ppv": 0.8, "min_specificity": 0.9, "min_npv": 0.8, "min_sensitivity": 0.9}, []
    for n in (1000, 4000):
        rng, found = np.random.default_rng([n, 2]), []
        for _ in range(runs):
            risk = rng.random(n)
            risk = risk[rng.random(n) < np.maximum(risk, 0.02)]
            cases, weights = (rng.random(len(risk)) < risk, risk), 1 / np.maximum(risk, 0.02)
            rules = [fit_triage(*cases, sampling_weights=weights, **{key: targets[key]}) for key in targets]
            found.append([outcome(rule, population) for rule in rules])
        rows.append([f"{n // 2:,}", *map(cell, zip(*found, strict=True))])
    write(
        "triage-by-risk",
        ["cases labelled", "80% PPV", "90% specificity", "80% NPV", "90% sensitivity"],
        [*rows, ["the whole population", "0.400", "0.316", "0.400", "0.316"]],
        f"The mean share decided, and in brackets how often the guarantee was false, in {runs} simulated "
        "samples with delta = 5%. Risks are uniform and true, and each case is labelled with a chance equal "
        "to its risk.",
    )


def censoring(folder: Path, runs: int) -> None:
    frame = pd.read_csv(folder / "support2.csv").dropna(subset="model_risk_180")
    days, died = frame.days.to_numpy(), frame.died.to_numpy() == 1
    risks, event = frame.model_risk_180.to_numpy(), died & (days <= 180)
    probs = np.column_stack([1 - risks, risks])
    population = as_population(event.astype(int), probs)
    fits = {
        "zone at 20%": lambda *rows: fit_neutral_zone(*rows, alpha=0.2),
        "90% sensitivity": lambda *rows: fit_triage(*rows, min_sensitivity=0.9),
        "80% NPV": lambda *rows: fit_triage(*rows, min_npv=0.8),
        "90% sets": lambda *rows: fit_prediction_sets(*rows, coverage=0.9),
    }
    rows = []
    for mean_days, is_ignored in [(np.inf, False), (500, False), (100, False), (100, True)]:
        rng, found, censored = np.random.default_rng(0), [], []
        for _ in range(runs):
            drawn = rng.integers(len(days), size=2000)
            lost = rng.exponential(size=2000) * mean_days
            time, status = np.minimum(days[drawn], lost), died[drawn] & (days[drawn] <= lost)
            censored.append(np.mean(~status & (time < 180)))
            labels = status & (time <= 180) if is_ignored else gs.censored(time, status, horizon=180)
            found.append([outcome(fit(labels, probs[drawn]), population) for fit in fits.values()])
        handling = "taken as alive" if is_ignored else "gs.censored"
        rows.append([f"{np.mean(censored):.0%}", handling, *map(cell, zip(*found, strict=True))])
    write(
        "deferral-censoring",
        ["censored", "given as", *fits],
        rows,
        f"The mean share decided, and in brackets how often the guarantee was false, in {runs} draws of "
        "2,000 with delta = 5%. The population is the SUPPORT study's patients (Knaus et al. 1995), with "
        "its model's risk of death in 180 days. The deaths are real, and the censoring is simulated.",
        left=2,
    )


def main() -> None:
    options = arguments(__doc__, runs=200, data=True)
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    uneven_weights(9 * options.runs // 2)
    sampled_by_risk(options.runs)
    for study in (age_bands, sets, censoring, language_model):
        study(options.data, options.runs)


if __name__ == "__main__":
    main()
