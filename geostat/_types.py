"""Type aliases shared by the package."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.intp]
BoolArray: TypeAlias = NDArray[np.bool_]

# A list, a NumPy array, or a pandas or polars object.
Data: TypeAlias = Any
Label: TypeAlias = str | int | float | bool
Seed: TypeAlias = int | np.random.Generator | None
# Each class's share of the population, as a mapping or a Series.
Prevalence: TypeAlias = Mapping[Any, float]

# Choices that several functions offer. A choice that one function offers stands in its signature.
Scale: TypeAlias = Literal["probability", "logit", "percent", "unnormalized"]
IntervalKind: TypeAlias = Literal["adjusted", "standard"]
Missing: TypeAlias = Literal["raise", "drop"]
Estimand: TypeAlias = Literal["row", "group"]
Structure: TypeAlias = Literal["full", "diagonal", "scalar", "temperature", "intercept"]
CovType: TypeAlias = Literal["HC0", "cluster", "nonrobust", "HC3", "jackknife", "CR2"]
Fit: TypeAlias = Literal["regularized", "update", Structure]
