"""The command line: a thin front end. A command's module loads the code that does its work only when it runs."""

from __future__ import annotations

import signal
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from bindprobe.cli import output
from bindprobe.errors import BindprobeError

COMMANDS = ("run", "replay", "envs")
_EXIT_CODES = "Exit codes: 0 nothing found; 1 a finding or a failed expectation; 2 bad usage; 3 could not check."


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bindprobe {version('bindprobe')}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Turn a crash in a binding of a native library into a diagnosis and a regression gate."""


def _application(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        epilog=_EXIT_CODES,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in [name for name in COMMANDS if [name] == arguments[:1]] or COMMANDS:
        import_module(f"{__name__}.{name}").register(app)
    return app


def _leave(number: int, _: object) -> NoReturn:
    sys.exit(128 + number)


def main() -> None:
    signal.signal(signal.SIGTERM, _leave)  # Unwinding ends the cases and removes their scratch folders.
    output.start()
    try:
        _application(sys.argv[1:])(prog_name="bindprobe")
    except BindprobeError as error:
        output.complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        output.complain(str(error))
        sys.exit(BindprobeError.exit_code)
    except Exception:  # Python's own exit status would be 1, which means a finding.
        import traceback

        output.complain(f"bindprobe itself failed. Please report this.\n{traceback.format_exc()}")
        sys.exit(BindprobeError.exit_code)
