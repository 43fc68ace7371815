"""The commands, in the order that the help lists them."""

from typing import Annotated

import typer

from geostat._version import __version__
from geostat.cli import calibrating, checking, deploying, validating

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    validating.demo,
    calibrating.fit,
    calibrating.apply,
    validating.validate,
    calibrating.compare,
    deploying.monitor,
    deploying.recertify,
    deploying.export,
    checking.plan,
    checking.prove,
):
    app.command(no_args_is_help=command.__name__ not in ("demo", "plan", "prove"))(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"geostat {__version__}")
        raise typer.Exit


@app.callback()
def _geostat(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Recalibrate a classifier's probabilities, and defer doubtful cases with a guarantee.

    Exit status: 0 done, 1 a verdict or a proof check failed, or an alarm, 2 bad input, 3 a verdict is
    inconclusive, 70 a fault in geostat.
    """
