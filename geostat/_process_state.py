"""Settings that belong to the whole process, changed so that overlapping threads leave them as they were.

Saving and restoring is not enough: a second thread would save the first one's change, and restore that.
"""

import csv
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

# Held while matplotlib's settings are not the user's.
MATPLOTLIB_LOCK = threading.RLock()


class _SharedChange:
    """The first thread to enter makes the change, and the last to leave undoes it."""

    def __init__(self, make: Callable[..., Callable[[], object]]) -> None:
        self._make, self._lock, self._users = make, threading.Lock(), 0

    @contextmanager
    def __call__(self, *arguments: object) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._undo = self._make(*arguments)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@_SharedChange
def _one_blas_thread() -> Any:
    return _thread_pools().limit(limits=1, user_api="blas").restore_original_limits


def blas_threads(c: int) -> AbstractContextManager[object]:
    """One BLAS thread while the products are so small that sharing them out costs more than it saves."""
    return _one_blas_thread() if c <= 30 else nullcontext()


@_SharedChange
def long_csv_fields(size: int) -> Callable[[], object]:
    before = csv.field_size_limit(size)
    return lambda: csv.field_size_limit(before)


class _InThisThread:
    """Stands in a warning filter where its pattern would, and matches only in the thread that made it."""

    pattern = "(?!)"  # What scikit-learn copies to its workers.

    def __init__(self, pattern: str) -> None:
        self.thread: int | None = threading.get_ident()
        self._pattern = re.compile(pattern)

    def match(self, message: str) -> bool:
        return self.thread == threading.get_ident() and self._pattern.match(message) is not None


@contextmanager
def ignoring(category: type[Warning], pattern: str = "") -> Iterator[None]:
    """Ignore these warnings in this thread alone. ``catch_warnings`` would swap every thread's filters."""
    matcher = _InThisThread(pattern)
    entry: Any = ("ignore", matcher, category, None, 0)
    filters: Any = warnings.filters
    filters.insert(0, entry)
    try:
        yield
    finally:
        matcher.thread = None
        # Another thread's catch_warnings may have put a copy in the list's place.
        current: Any = warnings.filters
        for own in (filters, current):
            with suppress(ValueError):
                own.remove(entry)
