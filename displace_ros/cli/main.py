"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from displace_ros import __version__
from displace_ros.cli import evaluate, export, places, runs, tune, words
from displace_ros.cli.console import err, out, show_log
from displace_ros.errors import DisplaceError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(runs.replay)
app.command()(runs.localize)
app.command()(evaluate.evaluate)
app.command()(tune.tune)
app.command()(export.export)
app.add_typer(places.app, name="map")
app.add_typer(words.app, name="train")


def _print_version(wanted: bool) -> None:
    if wanted:
        out.print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Loop closure and relocalization for ROS 2."""


@app.command()
def demo(
    folder: Annotated[Path, typer.Option("--out", help="Where to leave the picture.")] = Path("demo"),
    assignments: runs.Assignments = None,
) -> None:
    """Drive a rendered route by day and again at dusk through both nodes, and draw the loops."""
    from displace_ros.cli.demo import run_demo

    run_demo(folder, assignments or [])


@app.command()
def params(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference tables instead.")] = False,
) -> None:
    """Print a ROS parameter file with every default and its meaning."""
    from displace_ros.param_files import default_file, reference_tables

    out.print(reference_tables() if markdown else default_file(), end="")


def main() -> None:
    show_log()
    try:
        app(prog_name="displace")
    except (DisplaceError, OSError) as error:
        err.print(f"error: {error}", style="red")
        sys.exit(1)
