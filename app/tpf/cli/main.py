"""Finds the command that was asked for, runs it, and turns its errors into exit statuses."""

import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from tpf.cli import commands
from tpf.cli.display import plain
from tpf.model.errors import Outage, TpfError, UsageError

root = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tpf {version('tpf-pipeline')}")
        raise typer.Exit


@root.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Files in, typed Python steps, files out: exactly once, on Postgres.

    To begin: tpf init demo && tpf run demo/pipeline.yaml
    """


def main() -> None:
    try:
        try:
            _command_line(sys.argv[1:]).main(prog_name="tpf")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Otherwise the flush at exit would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except TpfError as error:
        print(plain(str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError | Outage) else 1)


def _command_line(arguments: list[str]) -> typer.core.TyperGroup:
    """Imports one command where it can; help and a mistyped name need them all."""
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    if arguments and arguments[0] in (*names, "--version"):
        names = [name for name in names if name == arguments[0]]
    group = typer.main.get_group(root)
    for name in names:
        app = import_module(f"{commands.__name__}.{name}").app
        app.rich_markup_mode = None  # Users' text in a message must stay text.
        single = len(app.registered_commands) == 1 and not app.registered_callback
        if single and not app.registered_groups:
            command = typer.main.get_command_from_info(
                app.registered_commands[0], pretty_exceptions_short=False, rich_markup_mode=None
            )
        else:
            command = typer.main.get_group(app)
        command.name = name
        group.add_command(command)
    return group
