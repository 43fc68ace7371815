"""Each public function, class and method is documented, typed and listed in docs/api.md."""

import dataclasses
import functools
import inspect
import os
import pkgutil
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString, get_doc_object
from numpydoc.validate import validate

import geostat as gs
from geostat._docstrings import PARAMETERS, shared

ROOT = Path(__file__).parent.parent
API = (ROOT / "docs/api.md").read_text(encoding="utf-8")
LISTED = {path: pkgutil.resolve_name(path) for path in re.findall(r"^::: (\S+)", API, re.MULTILINE)}

# An extended summary and See Also are optional, types stand in the signature, and a summary may be a noun.
HOUSE_STYLE = {"ES01", "SA01", "PR04", "SS05"}


def exported(module, prefix):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value, f"{prefix}.{name}")
        elif inspect.isclass(value) or inspect.isfunction(value):
            yield f"{prefix}.{name}", value


def is_ours(value):
    return getattr(value, "__module__", "").startswith("geostat.")


def members(cls):
    """The public names that geostat's own classes define, with the class that defines each."""
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if is_ours(owner) and not name.startswith("_"):
            yield owner, name, vars(owner)[name]


EXPORTED = dict(exported(gs, "gs"))
PUBLIC = list(dict.fromkeys([*LISTED.values(), *EXPORTED.values()]))
CLASSES = [value for value in PUBLIC if inspect.isclass(value)]
METHODS = {
    function: owner
    for cls in CLASSES
    for owner, _, member in members(cls)
    if inspect.isfunction(function := getattr(member, "__func__", member)) and is_ours(function)
}
FUNCTIONS = [*filter(inspect.isfunction, PUBLIC), *METHODS]


def name_of(value):
    return f"{value.__module__.removeprefix('geostat.')}.{value.__qualname__}"


def sections(value):
    return NumpyDocString(inspect.cleandoc(value.__doc__ or ""))


def numpydoc_errors(value, excused=()):
    errors = validate(get_doc_object(value))["errors"]
    return [f"{code}: {message}" for code, message in errors if code not in {*HOUSE_STYLE, *excused}]


def untyped_choices(value):
    parameters = inspect.signature(value).parameters.values()
    # A default such as label="label" names a column, and is no choice.
    choices = [p for p in parameters if isinstance(p.default, str) and p.default not in ("", p.name)]
    return [f"{p.name} is a choice, but no Literal" for p in choices if p.annotation in (str, "str")]


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_a_function_or_method_is_documented_and_typed(function):
    signature, excused = inspect.signature(function), set()
    if signature.return_annotation is typing.NoReturn:
        excused = {"PR01", "EX01"}  # It only refuses.
    elif function in METHODS:
        # One example in the class's docstring may show several methods.
        shown = [sections(cls)["Examples"] for cls in CLASSES if issubclass(cls, METHODS[function])]
        if any(f".{function.__name__}(" in line for lines in shown for line in lines):
            excused = {"EX01"}
    faults = numpydoc_errors(function, excused) + untyped_choices(function)
    if signature.return_annotation in (typing.Any, "Any", "Data", signature.empty):
        faults.append("The result has no type but Any")
    if {"alpha", "delta"} <= signature.parameters.keys() and PARAMETERS["alpha"] in (function.__doc__ or ""):
        faults.append("Beside delta, alpha needs a description of its own")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("cls", CLASSES, ids=name_of)
def test_a_class_is_documented(cls):
    """One that users construct has Parameters and Examples. One that they are handed has Attributes."""
    own = sections(cls)
    is_handed = not own["Parameters"] and (own["Attributes"] or issubclass(cls, Exception))
    faults = numpydoc_errors(cls, {"PR01", "EX01"} if is_handed else ())
    if not is_handed:
        faults += untyped_choices(cls)
    described = {
        name
        for base in filter(is_ours, cls.__mro__)
        for entry in sections(base)["Parameters"] + sections(base)["Attributes"]
        for name in entry.name.split(", ")
    }
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    fields += [
        name
        for _, name, member in members(cls)
        if isinstance(member, property | functools.cached_property) and not member.__doc__
    ]
    faults += [f"{name} is not described" for name in fields if name not in described and name[0] != "_"]
    assert not faults, "\n".join(faults)


def classes_in(annotation, module):
    if isinstance(annotation, str):
        for name in re.findall(r"\w+", annotation):
            yield from classes_in(getattr(sys.modules[module], name, None), module)
    elif inspect.isclass(origin := typing.get_origin(annotation) or annotation) and is_ours(origin):
        yield origin
    for argument in typing.get_args(annotation):
        yield from classes_in(argument, module)


@pytest.mark.parametrize("value", [*FUNCTIONS, *CLASSES], ids=name_of)
def test_it_is_listed_with_the_types_that_it_hands_out(value):
    if inspect.isclass(value):
        handed = [kind for name, kind in inspect.get_annotations(value).items() if name[0] != "_"]
    else:
        handed = [inspect.signature(value).return_annotation]
    needed = {cls for kind in handed for cls in classes_in(kind, value.__module__)}
    if value not in METHODS:
        needed.add(value)
    unlisted = sorted(map(name_of, needed - set(LISTED.values())))
    assert not unlisted, "docs/api.md lacks these"


def test_each_entry_is_reached_as_its_heading_says():
    unreachable = []
    for heading, body in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", API, re.MULTILINE):
        for path in re.findall(r"^::: (\S+)", body, re.MULTILINE):
            name = f"{heading if heading.startswith('gs.') else 'gs'}.{path.rpartition('.')[2]}"
            if EXPORTED.get(name) is not LISTED[path]:
                unreachable.append(name)
    assert not unreachable


def test_shared_parameters_join_a_docstrings_own_in_the_signatures_order():
    @shared
    def measure(labels, top, *, alpha, delta, groups):
        """A summary.

        Parameters
        ----------
        alpha, delta
            Its own.
        top
            First line.

            Second paragraph.
        gone
            Stale.

        Returns
        -------
        float
            A number.
        """

    described = [(entry.name, entry.desc) for entry in sections(measure)["Parameters"]]
    assert described == [
        ("labels", PARAMETERS["labels"].splitlines()),
        ("top", ["First line.", "", "Second paragraph."]),
        ("alpha, delta", ["Its own."]),
        ("groups", [PARAMETERS["groups"]]),
        ("gone", ["Stale."]),
    ]
    assert [error[:4] for error in numpydoc_errors(measure)] == ["PR02", "EX01"]


USERS_PROGRAM = """\
import geostat as gs

model = gs.GeometricCalibrationModel([0, 1], [20, 70], scale="percent")
pvalue: float = model.fit(structure="full").test_identity().pvalue
found: gs.Comparison = gs.compare([0, 1], [0.2, 0.7])
gs.comprae([0, 1], [0.2, 0.7])  # attr-defined
gs.metrics.log_los([0, 1], [0.2, 0.7])  # attr-defined
model.fit(structure="ful")  # arg-type
gs.calibrate_and_certify([0, 1], [0.2, 0.7], fit="ful")  # arg-type
text: str = gs.metrics.calibration_error_interval([0, 1], [0.2, 0.7]).high  # assignment
"""


def test_a_type_checker_catches_a_users_slips_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(USERS_PROGRAM)
    # As for an installed package, only the user's own file is judged. Other libraries go unread, for speed.
    options = ["--config-file=", "--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports"]
    command = [sys.executable, "-m", "mypy", *options, "program.py"]
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    printed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    found = re.findall(r"^program.py:(\d+): error: .*\[([\w-]+)\]$", printed, re.MULTILINE)
    lines = enumerate(USERS_PROGRAM.splitlines(), 1)
    assert found == [(str(number), line.split("# ")[1]) for number, line in lines if "#" in line], printed
