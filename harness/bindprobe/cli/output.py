"""Where a command's words go. Results go to stdout, and everything about the work in progress to stderr."""

from __future__ import annotations

import io
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import TYPE_CHECKING, NoReturn, TextIO, cast

import click

from bindprobe.model.errors import CannotCheck

if TYPE_CHECKING:
    from rich.console import Console

    from bindprobe.cli.options import OutputOptions
    from bindprobe.model.outcome import Outcome
    from bindprobe.model.results import Result

_WIDTH_IN_LOGS = 160
_SECONDS_BETWEEN_LINES = 15
_PAGE_WATCH = "bindprobe.page_watch"


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def write(stream: TextIO, text: str) -> None:
    """A reader that leaves early, as `head` does, changes neither the exit code nor the files written.

    Nor does a full disk under stderr. Under stdout, where the results go, it raises CannotCheck.
    """
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        file = os.path.realpath("/proc/self/fd/1") if sys.platform == "linux" else "standard output"
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream.fileno() == 1 and not isinstance(error, BrokenPipeError):
            raise CannotCheck(f"Cannot write the results to {file}: {error.strerror}.") from error


class _ConsoleStream:
    """Under GitHub Actions, breaks up `::` and `##[`, so that a script's output cannot command the runner."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        write(self._stream, re.sub(r"(?m)^[^\S\n]*:(?=:)|##(?=\[)", r"\g<0> ", text) if on_github() else text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


@cache
def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() or "COLUMNS" in os.environ else _WIDTH_IN_LOGS
    return Console(file=cast(TextIO, _ConsoleStream(stream)), width=width, emoji=False, highlight=False)


def remark(message: str, style: str = "dim") -> None:
    from bindprobe.report.terminal import text

    console(stderr=True).print(text(message, style), soft_wrap=True)


def complain(message: str) -> None:
    remark(f"Error: {message}", "red")


class _LogToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        remark(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else "dim")


def start() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("bindprobe")
    logger.setLevel(logging.INFO)
    logger.addHandler(_LogToStderr())


def prepare(options: OutputOptions) -> None:
    """Refuse now what `finish` could not write, and note from here on whether the case reads the page's file."""
    if options.report:
        from bindprobe.files import check_writable
        from bindprobe.files.usage import OpenWatch

        check_writable(page := options.report / "index.html")
        context = click.get_current_context()
        context.meta[_PAGE_WATCH] = context.with_resource(closing(OpenWatch([page])))


def warm_up(options: OutputOptions) -> None:
    """Load what `finish` needs for a crash, which takes longer than a short case does."""
    from bindprobe.diagnosis.hints import advise
    from bindprobe.model.outcome import Outcome, Verdict
    from bindprobe.model.results import Result

    result = Result("run", [advise(Outcome(Verdict.CRASH, "case.py", message="A rehearsal."))])
    if not options.as_json:
        from bindprobe.report import terminal

        with console().capture():
            terminal.show(result, console())


@contextmanager
def progress(total: int) -> Iterator[Callable[[Outcome], None]]:
    """A bar on a terminal, and a line for each result in a log. Call what it yields with each outcome."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn

    from bindprobe.report.terminal import progress_line, text

    errors = console(stderr=True)
    columns = SpinnerColumn(), "Replaying", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("", total=total)

        def advance(outcome: Outcome) -> None:
            bar.advance(task)
            if not errors.is_terminal:
                errors.print(text(f"[{bar.tasks[0].completed}/{total}] ") + progress_line(outcome), soft_wrap=True)

        yield advance


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Rewritten in place on a terminal, and printed now and then in a log."""
    errors, last = console(stderr=True), time.monotonic()
    with errors.status("Starting") as status:

        def update(line: str) -> None:
            nonlocal last
            status.update(line)
            if not errors.is_terminal and time.monotonic() > last + _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                remark(line)

        yield update


def show(result: Result, options: OutputOptions, as_markdown: bool) -> None:
    if options.as_json:
        write(sys.stdout, f"{result.to_json()}\n")
    elif as_markdown:
        from bindprobe.report import markdown

        _ConsoleStream(sys.stdout).write(markdown.render(result))
    else:
        from bindprobe.report import terminal

        terminal.show(result, console())


def finish(result: Result, options: OutputOptions, *, as_markdown: bool = False) -> NoReturn:
    """Show the results and exit. If one of the two cannot be written, the other still is."""
    try:
        show(result, options, as_markdown)
    finally:
        if options.report:
            from bindprobe.report import html

            watch = click.get_current_context().meta.get(_PAGE_WATCH)
            remark(f"Report: {html.write(result, options.report, in_use=watch.opened() if watch else ())}")
    sys.exit(result.exit_code)
