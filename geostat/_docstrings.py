'''Parameters that many functions share, described once.

``@shared`` adds to a docstring each parameter of the signature that is in ``PARAMETERS`` and that the
docstring leaves out, in the signature's order. Describe a parameter yourself where it means something else,
as ``alpha`` does in a certificate. Types and defaults stand in the signature, so an entry is a bare name::

    @shared
    def hit_rate(labels: Data, probs: Data, *, top: int = 1, groups: Data = None) -> float:
        """The share of rows whose label is among the most probable classes.

        Parameters
        ----------
        top
            How many classes count.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        A quick doctest, which imports what it needs.
        """

It serves methods (below ``@classmethod``) and classes too. tests/test_reference.py says what a docstring
lacks, and docs/shared_parameters.py shows the result in the manual.
'''

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

PARAMETERS = {
    "params": "The parameters, in the order of ``exog_names``.",
    "labels": "Each row's true class: a list, a NumPy array, or a pandas or polars column.\n"
    "For an outcome with follow-up, what ``gs.censored`` returns.",
    "probs": "A row for each case and a column for each class. A vector is the second of two classes.",
    "classes": "The label of each column. By default, the columns' names, or 0 to c - 1 if they have none.",
    "scale": "Whether the scores are probabilities or logits. It is never guessed.",
    "floor": "Lower probabilities are raised to this before logarithms are taken. By default, zeros get\n"
    "a floor that is read from the data.",
    "freq_weights": "How many times each row occurred.",
    "sampling_weights": "The inverse of each row's chance of being sampled, up to a constant.",
    "prevalence": "Each class's share of the population, if rows were sampled by class. One class may be\n"
    "left out.",
    "groups": "Each row's patient, site or other cluster. Rows of a group may be correlated.",
    "missing": "Whether a row with a missing value is an error, or is left out.",
    "event": "The class whose risk is judged, against the rest. It defaults to the second of two classes,\n"
    "and is required with more.",
    "alpha": "Intervals have the level ``1 - alpha``.",
    "intervals": '"adjusted" intervals allow for few events, few groups and uneven weights. "standard"\n'
    "ones are those of other software: Wilson's, DeLong's, the GLM's, the bootstrap and survey\n"
    "linearisation.",
    "delta": "The chance, over samples, that the guarantee may fail.",
    "sensitivity": "The lambda of the reliability score ``exp(-lambda d)``, where d is the Fisher-Rao\n"
    "distance to the nearest vertex.",
    "rng": "A seed or a NumPy generator.",
    "progress": "Whether to show a progress bar.",
    "ax": "The matplotlib axes to draw on. By default, those of a new figure.",
}

Documented = TypeVar("Documented", bound=Callable[..., Any])


def shared(documented: Documented) -> Documented:
    """Complete the Parameters section. The object itself is returned, with no wrapper."""
    if documented.__doc__ is None:  # python -OO
        return documented
    parts = re.split(r"\n\n(?=[A-Z][\w ]+\n-{3,}\n)", inspect.cleandoc(documented.__doc__))
    heading = "Parameters\n----------\n"
    own = parts.pop(1).removeprefix(heading) if parts[1:] and parts[1].startswith(heading) else ""
    entries = {re.split(r"[\s:,]", text.lstrip("*"))[0]: text for text in re.split(r"\n(?=\S)", own) if text}
    described = {name for text in entries.values() for name in re.findall(r"\w+", re.split("[:\n]", text)[0])}
    ordered = []
    for name in inspect.signature(documented).parameters:
        if name in entries:
            ordered.append(entries.pop(name))
        elif name in PARAMETERS and name not in described:
            ordered.append(f"{name}\n{textwrap.indent(PARAMETERS[name], '    ')}")
    # An entry that names no parameter stays, so that validation reports it.
    parts.insert(1, heading + "\n".join([*ordered, *entries.values()]))
    documented.__doc__ = "\n\n".join(parts) + "\n"
    return documented
