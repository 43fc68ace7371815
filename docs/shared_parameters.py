"""The reference is read from the source, so it must be told what only an import shows."""

import inspect
import itertools
import re

import griffe


class SharedParameters(griffe.Extension):
    def on_object(self, *, obj, **_):
        if not (obj.is_function or obj.is_class) or obj.docstring is None:
            return
        if any(each.callable_path == "geostat._docstrings.shared" for each in obj.decorators):
            obj.docstring.value = inspect.getdoc(griffe.dynamic_import(obj.path))
        if "\nParameters\n" in obj.docstring.value:
            parameters = inspect.signature(griffe.dynamic_import(obj.path)).parameters
            for section in obj.docstring.parsed:
                if isinstance(section, griffe.DocstringSectionParameters):
                    section.value = list(_entries(section.value, parameters))


def _entries(entries, parameters):
    for description, alike in itertools.groupby(entries, lambda entry: entry.description):
        first, *others = alike
        if others:
            # griffe would give every name of a joint entry the type and the default of the first.
            names = ", ".join(entry.name for entry in [first, *others])
            yield griffe.DocstringParameter(names, description=description)
            continue
        annotation = getattr(parameters.get(first.name), "annotation", "")
        if "Literal" in str(annotation):
            # An alias would hide the choices.
            first.annotation = re.sub(
                r"typing\.|collections\.abc\.|(?<=Callable)\[.*\](?=\])", "", str(annotation)
            )
        yield first
