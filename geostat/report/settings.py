"""Every choice that a study's figures depend on, whether it comes from an argument, a flag or the plan.

An option is one field of ``Settings``. That gives its default, its check, whether a plan may hold it, and the
step of the study that it is for. ``validate`` and its command only declare the same name.
"""

# ruff: noqa: RUF009

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Literal, get_args

from geostat._types import IntervalKind, Label, Missing, Prevalence, Scale
from geostat.exceptions import InputError
from geostat.files.columns import Names
from geostat.inputs.columns import label_key
from geostat.inputs.options import check_choice, check_count, check_fraction, check_positive
from geostat.rules.zone_fitting import Alpha
from geostat.workflow import FITS

PARTS = ("fit", "certify", "test")
DEFAULT_SHARES = (0.35, 0.35, 0.3)
TRIAGE_ENTRIES = ("min_sensitivity", "min_npv", "min_specificity", "min_ppv", "rule_out", "rule_in")

# An argument for one of these may be one value, or any sequence.
_LISTS = ("subgroups", "shares", "classes", "void", "covariates", "factors", "automate")
# A plan may hold these whatever the design, as its template does.
_HARMLESS_IN_A_PLAN = ("alpha", "delta", "estimand", "shares")

Check = Callable[[str, Any], None]
Step = Literal["classes", "split", "fit", "certify", "zone"]


def check_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text in quotation marks.")


def _check_names(name: str, value: object) -> None:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise InputError(f"{name} must be a list of names, in square brackets and quotation marks.")


def _check_classes(name: str, value: object) -> None:
    if not isinstance(value, list) or not value:
        raise InputError(f"{name} must be a list of classes in square brackets, such as [1] or [true].")


def _check_columns(name: str, value: object) -> None:
    if not isinstance(value, str) and not isinstance(value, Sequence):
        raise InputError(f"{name} must be the name of a column in quotation marks, or a list of names.")


def _check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false.")


def _check_alpha(name: str, value: Any) -> None:
    if not hasattr(value, "items"):
        check_fraction(name, value)
        return
    for _, each in value.items():
        if each is not None:
            check_fraction(name, each)


def _check_confidence(name: str, value: float) -> None:
    check_fraction(name, value)
    if value < 0.5:
        raise InputError(f"{name} is the level of the intervals, such as 0.95, and must be at least 0.5.")


def _check_shares(name: str, value: object) -> None:
    message = f"{name} must be three fractions that sum to 1: to fit, to certify and to test."
    if not isinstance(value, list):
        raise InputError(message)
    for share in value:
        check_positive(f"Each of {name}", share, allow_zero=True)
    if len(value) != len(PARTS) or abs(sum(value) - 1) > 0.011:
        raise InputError(message)


def option(
    default: object = None, check: Check | None = None, *, in_plan: bool = True, step: Step | None = None
) -> Any:
    """An argument for a ``step`` that the study does not have is refused."""
    return field(default=default, metadata={"check": check, "in_plan": in_plan, "step": step})


@dataclass(frozen=True)
class Settings:
    """``validate`` describes each option, and the plan's template those that only a plan has."""

    # How the table is read.
    label: Names = option(in_plan=False)
    probs: Names | None = option(in_plan=False)
    classes: Sequence[Label] | None = option(in_plan=False, step="classes")
    scale: Scale = option("probability", in_plan=False)
    missing: Missing = option("raise", in_plan=False)
    void: Label | Sequence[Label] | None = option()
    absent: Label | None = option(in_plan=False)
    groups: str | None = option(in_plan=False)
    ids: str | None = option(in_plan=False)
    freq_weights: str | None = option(in_plan=False)
    sampling_weights: str | None = option(None, check_text)
    prevalence: Prevalence | None = option()
    follow_up: str | None = option(None, check_text)
    horizon: float | None = option(None, check_positive)
    censored_as: Label | None = option()
    censoring_by: str | None = option(None, check_text)
    # The parts, and the map.
    raw: bool = option(False, in_plan=False, step="classes")
    split: str | None = option(in_plan=False)
    shares: Sequence[float] | None = option(DEFAULT_SHARES, _check_shares, step="split")
    seed: int = option(0, partial(check_count, least=0))
    fit: str = option("auto", partial(check_choice, choices=("auto", *FITS)), in_plan=False, step="fit")
    floor: float | None = option(in_plan=False, step="fit")
    covariates: Sequence[str] = option((), _check_names, step="fit")
    factors: Sequence[str] = option((), _check_names, step="fit")
    # The rule.
    alpha: Alpha = option(0.05, _check_alpha, step="zone")
    delta: float = option(0.05, check_fraction, step="certify")
    estimand: str = option("row", check_text, step="certify")
    automate: Sequence[Label] | None = option(None, _check_classes, step="zone")
    by: str | None = option(None, check_text, step="certify")
    shared_threshold: bool = option(False, _check_flag, step="certify")
    triage: Mapping[str, float] | None = option()
    costs: Sequence[Sequence[float]] | None = option()
    deferral_cost: float | None = option()
    # What is measured and shown.
    confidence: float = option(0.95, _check_confidence)
    intervals: IntervalKind = option("adjusted", partial(check_choice, choices=get_args(IntervalKind)))
    event: Label | None = option()
    threshold: float | None = option(None, check_fraction)
    second_model: Names | None = option(None, _check_columns)
    subgroups: Sequence[str] = option((), _check_names)
    sites: str | None = option(None, check_text)
    accept: Sequence[str] = option((), _check_names)
    ledger: bool = option(False, _check_flag)

    @property
    def tail(self) -> float:
        """The chance that an interval misses."""
        return round(1 - self.confidence, 12)

    @property
    def is_rule_planned(self) -> bool:
        """Whether the plan asks for a rule of its own, in place of a neutral zone."""
        return bool(self.triage) or self.costs is not None

    @property
    def parts(self) -> list[str]:
        """Those that have a share of the cases, when something is fitted."""
        return [name for name, share in zip(PARTS, self.shares or DEFAULT_SHARES, strict=True) if share > 0]

    def record(self) -> dict[str, Any]:
        """For the report. It lists the columns of labels and probabilities elsewhere, as they were found."""
        return {name: getattr(self, name) for name in OPTIONS if name not in ("label", "probs", "classes")}


OPTIONS = {each.name: each for each in fields(Settings)}
PLAN_OPTIONS = [name for name, each in OPTIONS.items() if each.metadata["in_plan"]]


def check_option(name: str, value: object) -> None:
    if check := OPTIONS[name].metadata["check"]:
        check(name, value)


def settle(
    arguments: Mapping[str, Any], entries: Mapping[str, Any], *, is_saved: bool, are_apart: bool
) -> Settings:
    """The arguments and a plan's entries as one. An argument may repeat or add to the plan, not overrule it.

    ``is_saved`` says that a saved map or rule is assessed, and ``are_apart`` that each part has a table.
    """
    given = {name: _as_in_a_plan(name, value) for name, value in arguments.items() if _is_given(name, value)}
    values = {name: entries[name] for name in PLAN_OPTIONS if name in entries}
    for name, value in given.items():
        check_option(name, value)
        if name == "subgroups":
            value = list(dict.fromkeys([*values.get(name, []), *value]))
        elif name in values and name != "ledger" and not _are_alike(values[name], value):
            raise InputError(
                f"The plan fixes {name} = {values[name]!r}, but {value!r} was given. Leave the option out."
            )
        values[name] = value
    settings = Settings(**values)
    if is_saved or settings.raw or are_apart or settings.split is not None:
        settings = replace(settings, shares=None)
    absent = _absent_steps(settings, is_saved)
    # A review can use the plan that the map and the rule were made under.
    planned = [] if is_saved or settings.raw else [name for name in values if name not in _HARMLESS_IN_A_PLAN]
    for name in (*given, *planned):
        if reason := absent.get(OPTIONS[name].metadata["step"]):
            raise _unused(f"{name}=", reason)
    if settings.split is not None and are_apart:
        raise _unused("split=", "when the parts are given")
    if settings.triage and "certify" not in settings.parts:
        raise _unused("[triage]", absent["certify"])
    if settings.is_rule_planned and settings.estimand != "row":
        raise _unused("estimand=", "with the plan's own rule")
    if settings.by is not None and settings.costs is not None:
        raise _unused("by=", "with costs, since a cost rule has no guarantee")
    if settings.shared_threshold and settings.by is None:
        raise _unused("shared_threshold=", "without by=")
    return settings


def _is_given(name: str, value: object) -> bool:
    """An argument that is left out is None, an empty tuple, or for a flag False."""
    if OPTIONS[name].default is False:
        return value is not False
    return value is not None and not (isinstance(value, tuple) and not value)


def _as_in_a_plan(name: str, value: Any) -> Any:
    """With lists for sequences and text for keys, so that it can be compared with the plan's entry."""
    if name in _LISTS:
        return list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
    if name == "prevalence" and hasattr(value, "items"):
        return {str(key): share for key, share in value.items()}
    return value


def _are_alike(planned: object, given: object) -> bool:
    """A flag gives a class as text, so "1" repeats a plan's 1, and "true" its true."""
    if isinstance(given, list):
        own = planned if isinstance(planned, list) else [planned]
        return len(own) == len(given) and all(map(_are_alike, own, given))
    if isinstance(given, str) and not isinstance(planned, str):
        return label_key(planned) == label_key(given)
    return planned == given


def _absent_steps(settings: Settings, is_saved: bool) -> dict[Step, str]:
    """The steps that the study does not have, each with the reason."""
    fitting: tuple[Step, ...] = ("split", "fit", "certify", "zone")
    if is_saved:
        return dict.fromkeys(("classes", *fitting), "with a saved calibrator")
    if settings.raw:
        return dict.fromkeys(fitting, "when nothing is fitted")
    absent: dict[Step, str] = {}
    if settings.shares is None:
        absent["split"] = "when the parts are given"
    if "fit" not in settings.parts:
        absent["fit"] = "with no share to fit"
    if settings.is_rule_planned:
        absent["zone"] = "with the plan's own rule"
    if "certify" not in settings.parts:
        absent["certify"] = absent["zone"] = "with no share to certify"
    return absent


def _unused(name: str, reason: str) -> InputError:
    return InputError(f"{name} has no use {reason}. Leave it out.")


def in_prose(value: object) -> str:
    """An option's value, without Python's brackets and quotation marks."""
    if hasattr(value, "items"):
        return ", ".join(f"{key} {in_prose(each)}" for key, each in value.items())
    if isinstance(value, list | tuple):
        is_table = any(isinstance(each, list | tuple) for each in value)
        return (" / " if is_table else ", ").join(map(in_prose, value))
    return "yes" if value is True else str(value)
