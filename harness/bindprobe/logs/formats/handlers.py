"""The backtraces that libraries' own signal handlers print: dmlc's, glog's, Abseil's and Open MPI's."""

from __future__ import annotations

import re

from bindprobe.identity.blame import suspects
from bindprobe.logs.causes import accessed_address, signal_named
from bindprobe.logs.cursor import Log, named_groups
from bindprobe.logs.formats.frames import HEX, backtrace_frame, below_handler
from bindprobe.logs.formats.runtimes import printed_stack
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash

_OPENER = re.compile(
    rf"\*\*\* (?P<signal>SIG\w+) (?:\(@(?P<address>{HEX})\) )?received (?:by PID (?P<pid>\d+)|at time)"
    r"|(?P<mpi>\*\*\* Process received signal \*\*\*)"
    r"|^(?:Stack trace(?: returned \d+ entries)?:|[=#]{3,} ?Backtrace: ?=+|(?P<frame>\[bt\] \(0\) .*))$"
)
_DETAIL = re.compile(
    rf"Signal: (?P<signal>.+)|Failing at address: (?P<address>{HEX}|\(nil\))|Signal code:|PC: (?P<pc>.*)"
)
_DMLC_SIGNAL = re.compile(r"(?:Segmentation fault|Bus error|Floating point exception): \d+$|Fatal Error: .*")
_HANDLER_FRAMES = 2


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    facts = named_groups(opening)
    heading = next(filter(None, map(_DMLC_SIGNAL.match, log.before(8)[:2])), None)
    for detail in log.take(_DETAIL.match):
        facts |= named_groups(detail)
    first = backtrace_frame(facts.get("frame", ""))
    stack = [*filter(None, [first]), *printed_stack(log)]
    log.advance(log.text().startswith("@ ... and at least"))
    signal = signal_named(facts.get("signal") or (heading[0] if heading else ""))
    if "signal" in facts and not signal:  # SIGTERM gets a backtrace too
        return None
    if not (stack or signal):
        return None
    if top := backtrace_frame(facts.get("pc", "")):
        stack = _starting_at(top, stack)
    is_handler_only = False
    if not top and not opening[0].startswith(("=", "#")):
        below = below_handler(stack)
        is_handler_only = bool(heading) and below == stack and len(stack) <= _HANDLER_FRAMES
        stack = below if signal or suspects([entry.frame for entry in below]) else stack
    address = accessed_address(signal, facts.get("address", "").replace("(nil)", "0x0"))
    stack = [] if is_handler_only else stack
    return crash("backtrace", Stage.BACKTRACE, stack, process=facts.get("pid"), signal=signal, address=address)


def _starting_at(top: LogFrame, stack: list[LogFrame]) -> list[LogFrame]:
    """glog prints the faulting frame apart. In its stack, the handler comes first and ends in a nameless frame."""
    addresses = [entry.address for entry in stack]
    if top.address in addresses:
        return stack[addresses.index(top.address) :]
    handler_frames = next((index + 1 for index, entry in enumerate(stack[:3]) if not entry.frame.function), 0)
    return [top, *stack[handler_frames:]]


FORMAT = Format(("*** SIG", "received signal ***", "Stack trace", "Backtrace:", "[bt]"), _OPENER, _parse)
