"""The one line in which a shell, an IDE, a CI service or the kernel says that a process died."""

from __future__ import annotations

import re

from bindprobe.logs.causes import exit_meaning, signal_named, signal_numbered
from bindprobe.logs.cursor import Log
from bindprobe.logs.formats import exits
from bindprobe.logs.formats.frames import native
from bindprobe.logs.reports import Format, Report, Stage, crash

_DEATH = (
    r"(?:Segmentation fault|Aborted|Abort trap|Bus error|Illegal instruction|Floating point exception"
    r"|Trace/(?:BPT|breakpoint) trap)"
)
_ZSH_DEATH = (
    r"(?:segmentation fault|abort|IOT instruction|bus error|illegal hardware instruction|floating point exception"
    r"|trace trap)"
)
_OPENER = re.compile(
    rf"""^(?:[^\s|>\]]{{1,300}}:\ line\ \d+:\ (?P<pid>\d+)\ |\[\d+\][+-]?\ (?:\d+\ )?
          |\+\ |make\S*:\ \*\*\*\ \[.*\]\ )
          (?P<job>{_DEATH.replace(" ", "[ ]")})
      | ^(?:Fatal\ Error:\ )?(?P<bare>{_DEATH.replace(" ", "[ ]")})(?::\ \d+)?$
      | (?P<dumped>{_DEATH.replace(" ", "[ ]")})\ ?\(core\ dumped\)(?:$|\ (?:\S*python|java|\.?/))
      | ^(?:zsh:\ |(?:\[\d+\]\ )?(?:\+\ )?(?P<zsh_pid>\d+)\ )(?P<zsh>{_ZSH_DEATH.replace(" ", "[ ]")})\ \S
      | ^fish:\ .*\ terminated\ by\ signal\ (?P<fish>SIG\w+)
      | (?P<later>^Process\ (?:finished|completed)\ with\ exit\ code\ |\ died\ with\ <Signals\.\w+:\ )
          (?P<status>-?\d{{1,12}})(?:\ \((?P<detail>.*)\))?>?\.?$
      | \S\[(?P<kernel_pid>\d+)\]:\ segfault\ at\ (?P<address>[0-9a-f]{{1,16}})\ ip\ (?P<ip>[0-9a-f]{{1,16}})
          \ sp\ \w+\ error\ \w+(?:\ in\ (?P<library>[^\s\[]+))?
      | \S\[(?P<trapped_pid>\d+)\]\ (?P<trap>general\ protection|trap\ invalid\ opcode|trap\ divide\ error)(?:\ fault)?
          \ ip:(?P<trap_ip>[0-9a-f]{{1,16}})\ sp:\w+\ error:\w+(?:\ in\ (?P<trap_library>[^\s\[]+))?""",
    re.VERBOSE,
)
_TRAPS = {"general protection": "SIGSEGV", "trap invalid opcode": "SIGILL", "trap divide error": "SIGFPE"}


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    if opening["kernel_pid"]:
        stack = [native(None, opening["library"], address=opening["ip"])] if opening["library"] else []
        process, address = opening.group("kernel_pid", "address")
        return crash("kernel", Stage.SUMMARY, stack, process=process, signal="SIGSEGV", address=address)
    if opening["trap"]:
        library, process = opening.group("trap_library", "trapped_pid")
        stack = [native(None, library, address=opening["trap_ip"])] if library else []
        return crash("kernel", Stage.SUMMARY, stack, process=process, signal=_TRAPS[opening["trap"]])
    if opening["dumped"] and (launcher := exits.FORMAT.opener.search(opening.string)):  # as srun quotes the words
        return exits.FORMAT.parse(launcher, log)
    if opening["bare"] and log.text().startswith("Stack trace"):  # the heading of a handler's backtrace
        return None
    if opening["later"]:
        status = int(opening["status"])
        signal, cause = (signal_numbered(status), None) if "Signals" in opening["later"] else exit_meaning(status)
        return crash("shell", Stage.SUMMARY, signal=signal, cause=cause) if signal else None
    signal = signal_named(next(filter(None, opening.group("job", "bare", "dumped", "zsh", "fish"))))
    return crash("shell", Stage.SHELL, process=opening["pid"] or opening["zsh_pid"], signal=signal) if signal else None


_CUES = ("egmentation fault", "Abort", " abort ", "IOT instr", "us error", "llegal ", "point exception", " trap")
FORMAT = Format((*_CUES, "by signal", "with exit code", "<Signals.", "segfault at", " ip:"), _OPENER, _parse)
