"""Run a search in another process, which can be ended when its time is up.

z3 and sympy can each work for minutes without looking at a clock. The process is kept for the next search,
since starting one takes longer than most searches do.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar, cast

import sympy as sp

T = TypeVar("T")

_LOCK = threading.Lock()
# By the id of the process that started it, so that a fork does not share its parent's.
_WORKERS: dict[int, "subprocess.Popen[bytes]"] = {}


def run(job: Callable[[], T], seconds: float) -> T:
    """What the job returns or raises. The time does not include starting the process.

    Raises
    ------
    TimeoutError
        If the process was ended, by the clock or by the system, before it answered.
    """
    with _LOCK:
        process = _running()
        requests, answers = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        alarm = threading.Timer(seconds, process.kill)
        alarm.start()
        try:
            _AsWritten(requests).dump(job)
            requests.flush()
            answer = pickle.load(answers)
        except (EOFError, OSError, pickle.UnpicklingError):
            _stop()
            raise TimeoutError from None
        except BaseException:
            # After an interruption, the answer to this job would be taken for the next one's.
            _stop()
            raise
        finally:
            alarm.cancel()
    if isinstance(answer, Exception):
        raise answer
    return cast(T, answer)


class _AsWritten(pickle.Pickler):
    """sympy simplifies a term as it is unpickled, and x/x would arrive as 1."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, sp.Expr | sp.Rel) and value.args:
            return partial(value.func, evaluate=False), value.args
        return NotImplemented


def _running() -> "subprocess.Popen[bytes]":
    if os.getpid() in _WORKERS and _WORKERS[os.getpid()].poll() is None:
        return _WORKERS[os.getpid()]
    _stop()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-P", "-m", __name__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    _WORKERS[os.getpid()] = process
    try:
        pickle.load(cast(IO[bytes], process.stdout))
    except BaseException:
        _stop()
        raise
    return process


@atexit.register
def _stop() -> None:
    if process := _WORKERS.pop(os.getpid(), None):
        process.kill()
        with suppress(OSError):
            process.communicate()


def _serve() -> None:
    answer: object = "ready"
    while True:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        job = pickle.load(sys.stdin.buffer)
        try:
            answer = job()
        except Exception as error:
            answer = error


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        _serve()
