"""Options that several commands share. A command gets each group of them as one record."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import takewhile
from pathlib import Path
from typing import Any

import click
from click import option

from bindprobe.cli import output
from bindprobe.model.errors import UsageError
from bindprobe.options import CaseOptions as CaseOptions
from bindprobe.options import Option, options_of

Command = Callable[..., Any]
PATH = click.Path(path_type=Path, readable=False)


@dataclass(frozen=True)
class OutputOptions:
    as_json: bool
    report: Path | None


def _click_settings(option: Option) -> dict[str, Any]:
    """Without a default, so that an option that was not given can be told from one that was."""
    if option.kind is bool:
        return {"is_flag": True, "help": option.help}
    settings = {"metavar": option.metavar, "help": option.help}
    if option.kind is dict:
        return settings | {"multiple": True, "callback": _assignments}
    if option.kind is tuple:
        return settings | {"multiple": True}
    return settings | {"type": PATH if option.kind is Path else option.kind}


def _assignments(_: click.Context, parameter: click.Parameter, words: Sequence[str]) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise UsageError(f"{parameter.opts[0]} takes NAME=VALUE, not {word!r}.")
    return dict(word.split("=", 1) for word in words)


def click_options(options: Mapping[str, Option]) -> list[click.Option]:
    return [click.Option([each.flag, name], **_click_settings(each)) for name, each in options.items()]


def _group(name: str, record: Any, options: Sequence[Callable[[Command], Command]]) -> Callable[[Command], Command]:
    """A decorator that adds these options to a command, and passes their values as one `record`, called `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call(**values: Any) -> Any:
            values[name] = record(*(values.pop(field.name) for field in fields(record)))
            return command(**values)

        decorated: Command = call
        for add in reversed(options):
            decorated = add(decorated)
        return decorated

    return decorate


json_option = option("--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else.")
with_output_options = _group(
    "output_options",
    OutputOptions,
    [json_option, option("--report", type=PATH, metavar="DIR", help="Write DIR/index.html.")],
)
uncontained_option = option(
    "--uncontained", is_flag=True, help="Run generated code outside the sandbox, with all your rights."
)
candidate_jobs_option = option(
    "-j", "--jobs", type=int, metavar="N", help="How many candidates to run at once. Default: one a core."
)
with_case_options = _group(
    "case_options",
    CaseOptions,
    [option(each.flag, name, **_click_settings(each)) for name, each in options_of(CaseOptions).items()],
)


def _is_input_waiting() -> bool:
    """Whether a file or a pipe with something in it was given as standard input."""
    if sys.platform != "linux" or os.isatty(0):
        return False
    import fcntl
    import termios

    try:
        return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    except OSError:  # as for /dev/null
        return False


class KeepsArguments(click.Command):
    """Passes what follows `--` as `args`. The parser would take the first of it for the script."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        kept = tuple(args[end + 1 :])
        ctx.allow_extra_args = True
        try:
            extra = super().parse_args(ctx, args[:end])
        except click.NoSuchOption as error:
            if error.option_name in ("-m", "-c") and args[0] == error.option_name:
                ctx.fail(
                    f"{error.option_name} is Python's option. Give a command: `-- python {error.option_name} ...`."
                )
            raise
        if extra:
            ctx.fail(f"Unexpected argument {extra[0]!r}. Put a script's arguments, or a whole command, after `--`.")
        ctx.params["args"] = kept
        if _is_input_waiting() and not any(word.startswith(("/dev/", "/proc/")) for word in args[:end]):
            output.remark("A case's standard input is empty. Have it read your input from a file instead.", "yellow")
        return []

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARG...]"]


class TakesCheck(KeepsArguments):
    """Has the options of every check, and passes the one that they ask for, or None, as `check`.

    The options are added when the command line is known, so that `run --guard` need not import the other checks.
    """

    _ADDED = "bindprobe.check_options"

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from bindprobe import checks

        given = {word.partition("=")[0] for word in takewhile(lambda word: word != "--", args) if word.startswith("-")}
        own = {flag for parameter in self.params for flag in parameter.opts}
        options = checks.options_for(flag.lstrip("-") for flag in given - own)
        ctx.meta[self._ADDED] = click_options(options)
        rest = super().parse_args(ctx, args)
        ctx.params["check"] = checks.choose({name: ctx.params.pop(name) for name in options})
        return rest

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        *own, help_option = super().get_params(ctx)
        return [*own, *ctx.meta.get(self._ADDED, ()), help_option]
