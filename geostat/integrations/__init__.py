"""geostat inside other libraries: ``sklearn`` and ``dask``. Each loads on first use, and needs its extra."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from geostat.integrations import dask, sklearn

__all__ = ["dask", "sklearn"]

# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in __all__:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
