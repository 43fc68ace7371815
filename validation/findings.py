"""How often the report finds a harm that its plan's limits miss, and how often one that is not there.

Each run draws the study anew: its size, its event rate, the classifier's strength, and the size and place of
any harm.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from study import arguments, load_probs, write
from verdicts import study_of

import geostat as gs
from geostat.datasets.simulation import draw_labels
from geostat.report.checks import CHECKS
from geostat.report.findings import search
from geostat.report.verdicts import Judgement, verdicts_of

Rng = np.random.Generator
SUBGROUPS = "subgroups = ['sex', 'age', 'region']\n"
RANKS = "[limits]\nmin_auroc = 0.6\n"


@dataclass(frozen=True)
class Draw:
    frame: pd.DataFrame
    plan: str
    options: dict = field(default_factory=lambda: {"raw": True})


def with_subgroups(frame: pd.DataFrame, rng: Rng) -> pd.DataFrame:
    n = len(frame)
    region = rng.choice(5, n, p=[0.1, 0.15, 0.2, 0.25, 0.3])
    return frame.assign(sex=rng.integers(2, size=n), age=rng.integers(4, size=n), region=region)


def log_odds(rng: Rng, least: int = 4000, centres: tuple[float, float] = (-2.2, -0.3)) -> np.ndarray:
    """From ``least`` to three times as many cases, with an AUROC of about 0.75 to 0.87."""
    return rng.normal(rng.uniform(*centres), rng.uniform(1.1, 2.0), int(least * 3 ** rng.random()))


def cases(true: np.ndarray, rng: Rng) -> pd.DataFrame:
    return with_subgroups(pd.DataFrame({"label": (rng.random(len(true)) < expit(true)).astype(int)}), rng)


def scored(frame: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
    return frame.assign(p0=expit(-scores), p1=expit(scores))


def blurred(true: np.ndarray, noise: float, rng: Rng) -> np.ndarray:
    """The log-odds of a model that sees the truth with noise, and is calibrated for that."""
    share = true.var() / (true.var() + noise**2)
    mean = true.mean() + share * (true + rng.normal(0, noise, len(true)) - true.mean())
    return mean / np.sqrt(1 + np.pi * share * noise**2 / 8)


def somewhere(frame: pd.DataFrame, rng: Rng, columns: int = 1) -> np.ndarray:
    """One level of any column, or a level of sex within one of age."""
    names = ["sex", "age"] if columns == 2 else [rng.choice(["sex", "age", "region"])]
    return np.all([frame[name] == rng.choice(frame[name].unique()) for name in names], axis=0)


def useless_subgroup(rng: Rng) -> Draw:
    frame = cases(true := log_odds(rng), rng)
    rows = np.flatnonzero(somewhere(frame, rng) & (rng.random(len(true)) < rng.uniform(0.8, 1.0)))
    true[rows] = rng.permutation(true[rows])
    return Draw(scored(frame, true), SUBGROUPS + RANKS)


def shifted_subgroup(sizes: tuple[float, float], columns: int, rng: Rng) -> Draw:
    frame = cases(true := log_odds(rng), rng)
    shift = rng.choice([-1, 1]) * rng.uniform(*sizes) * somewhere(frame, rng, columns)
    return Draw(scored(frame, true + shift), SUBGROUPS + RANKS)


def only_sites(rng: Rng) -> Draw:
    n, k = len(log_odds(rng)), rng.integers(6, 31)
    site = rng.integers(k, size=n)
    true = np.linspace(-3, rng.uniform(-0.5, 1), k)[site]
    frame = scored(cases(true, rng), true + rng.normal(0, rng.uniform(0.02, 0.3), n))
    return Draw(frame.assign(site=site), "sites = 'site'\n" + RANKS)


def many_classes(rng: Rng, rare: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """True logits, with a last class that is this much rarer, and labels drawn from them."""
    n, c = len(log_odds(rng)), rng.integers(3, 7)
    true = rng.normal(0, rng.uniform(1, 2), (n, c)) - rare * (np.arange(c) == c - 1)
    return true, draw_labels(softmax(true, axis=1), rng.random(n))


def as_frame(labels: np.ndarray, logits: np.ndarray) -> pd.DataFrame:
    names = np.array(list("abcdefgh"[: logits.shape[1]]))
    return pd.DataFrame(softmax(logits, axis=1), columns=names).assign(label=names[labels])


def rare_class(rng: Rng) -> Draw:
    true, labels = many_classes(rng, rare=rng.uniform(2, 3.2))
    true[:, -1] -= np.log(rng.uniform(3, 6))
    return Draw(as_frame(labels, true), "[limits]\nmax_calibration_error = 0.1")


def rare_event(rng: Rng) -> Draw:
    true = rng.normal(rng.uniform(-5.2, -4.2), 1.0, rng.integers(15_000, 30_000))
    scores = true / rng.uniform(0.3, 0.5)
    scores -= np.log(np.exp(scores).mean() / np.exp(true).mean())
    return Draw(scored(cases(true, rng), scores), "[limits]\nmax_ece = 0.02")


def worse_than_all(rng: Rng) -> Draw:
    true = log_odds(rng, centres=(-1.2, -0.3))
    plan = f"threshold = {rng.uniform(0.02, 0.06)}\naccept = ['class_calibration']\n{RANKS}"
    return Draw(scored(cases(true, rng), true - rng.uniform(1.8, 3)), plan)


def blind_threshold(rng: Rng) -> Draw:
    true = log_odds(rng)
    accuracy = np.maximum(expit(true), expit(-true)).mean() - 0.025
    plan = f"threshold = {10 ** rng.uniform(-6, -3)}\n"
    plan += f"[limits]\nmin_sensitivity = 0.95\nmin_accuracy = {accuracy}"
    return Draw(scored(cases(true, rng), true), plan)


def worse_than_second(noises: tuple[float, float], rng: Rng) -> Draw:
    frame = cases(true := log_odds(rng), rng)
    frame = scored(frame, blurred(true, rng.uniform(*noises), rng) - 1).assign(old=expit(true))
    return Draw(frame, "second_model = 'old'\n[limits]\nmax_log_loss_increase = 0", {"shares": (0.3, 0, 0.7)})


def copied_labels(rng: Rng) -> Draw:
    true = log_odds(rng, centres=(-1, 0))
    labels = (true > 0) ^ (rng.random(len(true)) < rng.uniform(0, 0.05))
    return Draw(scored(pd.DataFrame({"label": labels.astype(int)}), true), RANKS, {"shares": (0.3, 0, 0.7)})


def common_event(rng: Rng) -> Draw:
    true = log_odds(rng, 1000, centres=(-3, -0.8))
    frame = scored(cases(true, rng), true).rename(columns={"p1": "died", "p0": "survived"})
    return Draw(
        frame.assign(label=np.where(frame.label, "died", "survived"))[["label", "died", "survived"]], RANKS
    )


def true_auroc(scores: np.ndarray, true: np.ndarray) -> float:
    """With each case counted as an event by its true chance."""
    event = expit(true)[np.argsort(scores)]
    return float(event @ (np.cumsum(1 - event) - (1 - event) / 2) / (event.sum() * (1 - event).sum()))


def sound(design: str, rng: Rng) -> Draw:
    """The hardest case: the second model is as good, and the AUROC is at its limit in each subgroup."""
    true = log_odds(rng, 1500, centres=(-4, -3) if design == "rare" else (-2.2, -0.3))
    n, noise, options = len(true), rng.uniform(0.2, 0.8), {"raw": True}
    frame = cases(true, rng)
    if design == "groups":
        # The cases of a group share their subgroups, and a third of the time their luck.
        group = np.arange(n) // 4
        luck = np.where(rng.random(n) < 1 / 3, rng.random(n)[group], rng.random(n))
        frame = frame.iloc[4 * group].assign(group=group, label=(luck < expit(true)).astype(int))
        options["groups"] = "group"
    scores = blurred(true, noise, rng)
    frame = scored(frame, scores).assign(old=expit(blurred(true, noise, rng)), site=rng.integers(8, size=n))
    if design == "weights":
        chance = np.where(scores > np.median(scores), 1.0, 0.4)
        frame, options["sampling_weights"] = frame.assign(w=1 / chance)[rng.random(n) < chance], "w"
    plan = f"{SUBGROUPS}second_model = 'old'\nthreshold = {expit(true).mean()}\n"
    if design != "groups":
        plan += "sites = 'site'\n"
    return Draw(frame, f"{plan}[limits]\nmin_auroc = {true_auroc(scores, true)}", options)


def with_twin(labels: np.ndarray, logits: np.ndarray, rng: Rng, options: dict) -> Draw:
    """Two models that are the same but for their own small noise."""
    own, old = (as_frame(labels, logits + rng.normal(0, 0.1, logits.shape)) for _ in range(2))
    old = old.drop(columns="label").add_prefix("old_")
    plan = f"{SUBGROUPS}second_model = {list(old.columns)}\n"
    frame = with_subgroups(own.join(old), rng)
    return Draw(frame, plan + "[limits]\nmin_auroc = 0.55", options | {"probs": list(own.columns[:-1])})


def sound_classes(rng: Rng) -> Draw:
    true, labels = many_classes(rng, rare=rng.uniform(0, 3))
    return with_twin(labels[:3000], true[:3000], rng, {"raw": True})


def real(labels: np.ndarray, probs: np.ndarray, options: dict, rng: Rng) -> Draw:
    rows = rng.choice(len(labels), 4000, replace=False)
    return with_twin(labels[rows], np.log(np.maximum(probs[rows], 1e-6)), rng, options)


HARMS: list[tuple[str, Callable[[Rng], Draw]]] = [
    ("80-100% of one subgroup's risks are shuffled", useless_subgroup),
    ("one subgroup's log-odds are off by 1.5 to 2.5", partial(shifted_subgroup, (1.5, 2.5), 1)),
    ("the same where two subgroups overlap", partial(shifted_subgroup, (1.5, 2.5), 2)),
    ("6 to 30 sites differ only in their event rates", only_sites),
    ("a rare class's odds are 3 to 6 times too low", rare_class),
    ("a rare event's slope is 0.3 to 0.5", rare_event),
    ("the threshold is worse than acting on all", worse_than_all),
    ("the threshold flags every case", blind_threshold),
    ("the old model, with noise of 0.7 to 1.5 added", partial(worse_than_second, (0.7, 1.5))),
    ("the labels are the predictions, but for 0-5%", copied_labels),
    ("the event is guessed, and is the common class", common_event),
]
SMALLER_HARMS: list[tuple[str, Callable[[Rng], Draw]]] = [
    ("smaller: log-odds off by 0.7 to 1.5", partial(shifted_subgroup, (0.7, 1.5), 1)),
    ("smaller: noise of 0.2 to 0.7", partial(worse_than_second, (0.2, 0.7))),
]


def judged(draw: Draw) -> Judgement:
    study = study_of(draw.frame, draw.plan, **draw.options)
    return Judgement(verdicts_of(study), search(study, CHECKS), [])


def harm_line(place: int, name: str, make: Callable[[Rng], Draw], runs: int) -> list[str]:
    rng, lines = np.random.default_rng([14, place]), []
    for _ in range(runs):
        found = judged(make(rng))
        by_limits = all(each.verdict == "pass" for each in found.verdicts)
        lines.append([by_limits, found.outcome == "pass", bool(found.open_findings)])
    return [name, *(f"{share:.1%}" for share in np.mean(lines, axis=0))]


def sound_line(place: int, name: str, make: Callable[[Rng], Draw], runs: int) -> list[str]:
    rng = np.random.default_rng([15, place])
    found = [judged(make(rng)).search for _ in range(runs)]
    checks = pd.Series([check for each in found for check in {f.check for f in each.findings}], dtype=object)
    return [
        name,
        ", ".join(f"{check} {n}" for check, n in checks.value_counts().items()),
        f"{np.median([sum(each.questions.values()) for each in found]):.0f}",
        f"{np.mean([bool(each.findings) for each in found]):.1%}",
    ]


def sound_studies(folder: Path) -> list[tuple[str, Callable[[Rng], Draw]]]:
    recalibrated = {"shares": (0.4, 0, 0.6), "fit": "regularized", "event": "b"}
    return [
        ("simulated, two classes", partial(sound, "plain")),
        ("simulated, 3-10% events", partial(sound, "rare")),
        ("simulated, groups of four", partial(sound, "groups")),
        ("simulated, sampling weights", partial(sound, "weights")),
        ("simulated, 3 to 6 classes", sound_classes),
        ("soccer_club, as given", partial(real, *load_probs(folder, "soccer_club"), {"raw": True})),
        ("imdb, recalibrated", partial(real, *load_probs(folder, "imdb"), recalibrated)),
    ]


def main() -> None:
    options = arguments(__doc__, runs=60, data=True)
    warnings.simplefilter("ignore", gs.exceptions.CalibrationWarning)
    write(
        "false-findings",
        ["sound study", "runs with a false finding, by check", "questions asked", "any false finding"],
        [sound_line(k, *each, options.runs) for k, each in enumerate(sound_studies(options.data))],
        f"{options.runs} runs of each, with 1,500 to 4,500 cases, three subgroup columns drawn at random, "
        "and a second model that is exactly as good. The simulated two-class studies also have a threshold "
        "and an AUROC that is exactly at its limit, and but for the grouped one, eight sites. The last two "
        "lines have real labels. The rule for high leverage was made on soccer_club, so that line is no "
        "independent test.",
        left=2,
    )
    write(
        "findings",
        ["simulated harm", "the limits alone pass", "the study passes", "there is a finding"],
        [harm_line(k, *each, options.runs) for k, each in enumerate([*HARMS, *SMALLER_HARMS])],
        f"{options.runs} runs of each, mostly with 4,000 to 12,000 cases and subgroups of 10-50% of them. "
        "The size and the place of the harm are drawn anew in each run. The last two lines show what is "
        "missed when the harm is smaller.",
    )


if __name__ == "__main__":
    main()
