"""Options that several commands share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from bindprobe.environments.spec import Environment
from bindprobe.errors import UsageError
from bindprobe.sizes import memory_limit

AFTER_DASHES = "bindprobe.args"


def _where(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel="Where and how cases run", show_default=False)


@dataclass(frozen=True)
class CaseOptions:
    requirements: Annotated[
        list[str] | None, _where("--with", "REQ", "A requirement or wheel to install, in a cached environment.")
    ] = None
    overrides: Annotated[
        list[str] | None, _where("--override", "REQ", "A requirement that beats a pin in a wheel's metadata.")
    ] = None
    python: Annotated[
        str | None, _where("--python", "VERSION|PATH", "The interpreter. Default: the active environment's.")
    ] = None
    assignments: Annotated[list[str] | None, _where("--env", "NAME=VALUE", "An environment variable to set.")] = None
    cwd: Annotated[Path | None, _where("--cwd", "DIR", "The working directory.")] = None
    timeout: Annotated[
        float | None, _where("--timeout", "SECONDS", "When a case counts as hung. Default: 60. Installing is extra.")
    ] = None
    memory: Annotated[
        str | None, _where("--memory", "SIZE", "The memory limit, such as 500MB. Default: 3/4 of what is free.")
    ] = None

    @property
    def environment(self) -> Environment:
        return Environment(tuple(self.requirements or ()), tuple(self.overrides or ()), self.python)

    @property
    def variables(self) -> dict[str, str]:
        for assignment in self.assignments or ():
            if "=" not in assignment:
                raise UsageError(f"--env takes NAME=VALUE, not {assignment!r}.")
        return dict(assignment.split("=", 1) for assignment in self.assignments or ())

    @property
    def memory_bytes(self) -> int | None:
        return memory_limit(self.memory)


@dataclass(frozen=True)
class OutputOptions:
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON document, and nothing else.", rich_help_panel="Output")
    ] = False
    report: Annotated[
        Path | None, Option("--report", metavar="DIR", help="Write DIR/index.html.", rich_help_panel="Output")
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's dataclass parameters as options of their own."""

    def parameters(owner: Any) -> list[inspect.Parameter]:
        found = inspect.signature(owner, eval_str=True).parameters.values()
        return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in found]

    groups: dict[str, Any] = {
        each.name: each.annotation for each in parameters(command) if is_dataclass(each.annotation)
    }
    members = {name: parameters(group) for name, group in groups.items()}
    flat = [member for each in parameters(command) for member in members.get(each.name, [each])]

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{member.name: values.pop(member.name) for member in members[name]})
        command(**values)

    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return call


class KeepsArguments(TyperCommand):
    """Sets aside what follows `--`, which the parser would otherwise take for the script."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[AFTER_DASHES] = tuple(args[end + 1 :])
        return super().parse_args(ctx, args[:end])
