"""The reference is read from the source, so it must be told what ``@shared`` adds on import."""

import inspect

import griffe


class SharedParameters(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if any(d.callable_path == "geostat._docstrings.shared" for d in getattr(obj, "decorators", [])):
            obj.docstring.value = inspect.getdoc(griffe.dynamic_import(obj.path))
