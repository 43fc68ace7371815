"""Every choice that a study's figures depend on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from geostat._types import Label, Prevalence
from geostat.deferral.fitting import Alpha


@dataclass(frozen=True)
class Settings:
    alpha: Alpha
    delta: float
    confidence: float
    fit: str
    scale: str
    floor: float | None
    seed: int
    groups: str | None
    ids: str | None
    subgroups: Sequence[str]
    estimand: str
    sampling_weights: str | None
    prevalence: Prevalence | None
    shares: Sequence[float] | None
    event: Label | None
    threshold: float | None
    triage: Mapping[str, float] | None
    second_model: str | Sequence[str] | None
    ledger: bool

    @property
    def tail(self) -> float:
        return round(1 - self.confidence, 12)
