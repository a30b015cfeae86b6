"""Failures of a request, as opposed to failures of the code under test. Each says what to do next."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bindprobe.model.outcome import Outcome


class BindprobeError(Exception):
    """A request could not be carried out. The command line prints the message and exits with `exit_code`."""

    exit_code = 3


class UsageError(BindprobeError):
    """Bad usage or bad input."""

    exit_code = 2


class CannotCheck(BindprobeError):
    """Something that a check needs is missing, so the code under test was not judged."""


class DiskFull(BindprobeError):
    """A disk or a quota ran out. It is no CannotCheck, which a search would take for one bad release or candidate.

    It becomes one as it leaves the API, under `space.for_callers`.
    """

    def __init__(self, folder: object, reason: str) -> None:
        super().__init__(folder, reason)

    def __str__(self) -> str:
        folder, reason = self.args
        where = f"Cannot write in {folder}" if folder else "A disk is full"
        return f"{where}: {reason}. Make room there, and run this again."


class CannotCheckOnFullDisk(DiskFull, CannotCheck):
    """A DiskFull as a caller of the API gets it."""


class DoesNotCompile(CannotCheck):
    """A case that javac or scalac refuses. It becomes an `error`, as a syntax error in Python does."""

    def __init__(self, output: str, line: int | None) -> None:
        super().__init__(output)
        self.line = line


class Died(Exception):
    """An isolated call crashed, hung, outgrew its memory or exited. `outcome` says how."""

    def __init__(self, account: str, outcome: Outcome) -> None:
        super().__init__(account)
        self.outcome = outcome
