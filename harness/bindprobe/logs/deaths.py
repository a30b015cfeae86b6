"""Which reports are of one death. A process may be reported by its runtime, a handler, a debugger and its shell."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict, deque
from dataclasses import fields, replace
from itertools import chain

from bindprobe.identity.blame import suspects
from bindprobe.logs.causes import fault_cause
from bindprobe.logs.formats.exits import EXIT_STATUS
from bindprobe.logs.formats.pyo3 import PANIC_EXCEPTION
from bindprobe.logs.margins import MAX_RANKS, Source
from bindprobe.logs.reports import Report, Stage, interleaved
from bindprobe.model.outcome import Frame, Outcome, Verdict
from bindprobe.shortening import unmarked

_NEAR = 12
_CARRY_ON = frozenset({"ubsan", "tsan"})
_POOREST_FORMATS = ("shell", "kernel", "last_words", "glibc", "libstdcxx_terminate", "libcxxabi", "backtrace")
_BUILD_TOOLS = ("surefire", "gradle")


class Deaths:
    """Takes the reports of one log in order."""

    def __init__(self) -> None:
        self._deaths: list[Report] = []
        self._summaries: list[Report] = []
        self._raised: list[Report] = []
        self._recent: deque[Report] = deque(maxlen=MAX_RANKS)

    def __len__(self) -> int:
        return len(self._deaths) + len(self._summaries) + len(self._raised)

    def last_line(self, source: Source) -> int:
        """Where the latest report ended that this source may have written."""
        own = (each for each in reversed(self._recent) if not _is_other_source(each.source, source))
        return next((each.last_line for each in chain(own, reversed(self._recent))), 0)

    def add(self, report: Report) -> None:
        if report.outcome.log_format == PANIC_EXCEPTION:
            self._raised.append(report)
            return
        self._recent.append(report)
        if report.stage is Stage.SUMMARY:
            self._summaries.append(report)
            return
        latest = range(len(self._deaths))[-MAX_RANKS:][::-1]
        own = (each for each in latest if not _is_other_source(self._deaths[each].source, report.source))
        others = (each for each in latest if not _are_apart(self._deaths[each], report))
        index = next(chain(own, others), None)
        if index is not None and _is_same_death(self._deaths[index], report):
            self._deaths[index] = _joined(self._deaths[index], report)
        else:
            self._deaths.append(report)

    def distinct(self) -> list[Report]:
        deaths = _without_repeats(self._deaths)
        by_process = {death.process: index for index, death in enumerate(deaths) if death.process}
        by_test: dict[str | None, deque[int]] = defaultdict(deque)
        for index, death in enumerate(deaths):
            tests = {frame.function for frame in death.outcome.frames if (frame.function or "").startswith("test")}
            for test in tests or [None]:
                by_test[test].append(index)
        unclaimed = deque(range(len(deaths)))
        summaries = _without_repeats([each for each in self._summaries if each.outcome.log_format != EXIT_STATUS])
        ends = sorted((death.last_line, index) for index, death in enumerate(deaths))
        # The kernel names the thread that faulted, and systemd both that and its process.
        owners = {each.mark: each.process for each in summaries if each.outcome.log_format == "systemd_coredump"}
        for summary in (
            replace(each, process=(each.process and owners.get(each.process)) or each.process) for each in summaries
        ):
            if summary.outcome.log_format == "shell" and deaths:  # a job's exit status
                continue
            if summary.process and summary.process not in by_process:
                near = _just_before(summary, deaths, ends)
                by_process[summary.process] = len(deaths) if near is None else near
                if near is None:
                    deaths.append(summary)
                    continue
            waiting = (by_test[summary.test] or by_test[None]) if summary.test else unclaimed
            if summary.process in by_process or (waiting and not summary.process):
                index = by_process[summary.process] if summary.process else waiting.popleft()
                known = replace(summary.outcome, frames=(), message=None) if summary.test else summary.outcome
                deaths[index] = _joined(deaths[index], replace(summary, outcome=known))
            else:
                deaths.append(summary)
        statuses = [each for each in self._summaries if each.outcome.log_format == EXIT_STATUS]
        # The exception may come long before or after Rust's own report, which says more.
        if not any(death.outcome.cause == "panic" for death in deaths):
            deaths += _without_repeats(self._raised)
        return sorted([*deaths, *_unexplained(statuses, deaths)], key=lambda death: death.first_line)


def _just_before(summary: Report, deaths: list[Report], ends: list[tuple[int, int]]) -> int | None:
    """The death that the system's record of a process goes on about, where that death's report names no process."""
    if not (place := bisect_left(ends, (summary.first_line, 0))):
        return None
    last_line, index = ends[place - 1]
    death = deaths[index]
    is_near = summary.first_line - last_line <= 2 * _NEAR and not death.process and _may_be_one(death, summary)
    return index if is_near and not _contradict(death.outcome, summary.outcome) else None


def _unexplained(statuses: list[Report], deaths: list[Report]) -> list[Report]:
    """The exit statuses that are all the log has of a death. Each launcher on the way up repeats one in its words."""
    explained = {death.outcome.verdict for death in deaths}
    statuses = [each for each in statuses if each.outcome.verdict not in explained]
    named = {each.outcome.signal for each in statuses if each.process}
    first: dict[object, Report] = {}
    for each in statuses:
        if each.process or each.outcome.signal not in named:
            first.setdefault((each.process, each.outcome.signal), each)
    return list(first.values())


def _is_other_source(first: Source, second: Source) -> bool:
    return first.is_other_rank(second) or first.is_other_name(second)


def _are_apart(earlier: Report, later: Report) -> bool:
    """Whether their prefixes are those of two processes. A debugger or a shell may write under a name of its own."""
    if not (earlier.source.words and later.source.words):
        return False
    # Containers reuse process ids, so two whole stacks with one id are still two.
    is_one_id = earlier.process and earlier.process == later.process
    adds_the_stack = is_one_id and later.outcome.frames and not earlier.outcome.frames
    if adds_the_stack or (later.stage >= Stage.DEBUGGER and later.stage > earlier.stage):
        return earlier.source.is_other_rank(later.source)
    return _is_other_source(earlier.source, later.source)


def _is_same_death(earlier: Report, later: Report) -> bool:
    """Whether a report only goes on about the death in the one before it."""
    first, second = earlier.outcome, later.outcome
    if not _CARRY_ON.isdisjoint((first.log_format, second.log_format)):  # Only an abort ends such a report.
        return second.signal == "SIGABRT" and later.between <= _NEAR
    if earlier.process and later.process:
        return earlier.process == later.process and (later.stage > earlier.stage or earlier.mark == later.mark)
    if earlier.stage is Stage.HANDLER and later.stage is Stage.DEBUGGER and earlier.mark and earlier.mark == later.mark:
        return True  # A JVM's report and its core, with one faulting address.
    if first.log_format == "last_words" and earlier.stage is later.stage is Stage.HANDLER:
        return False  # A JVM aborts at once after the frames of an error in JNI.
    is_next = not later.between
    if is_next and earlier.mark and (earlier.mark, first.frames) == (later.mark, second.frames):  # logged once more
        return earlier.stage is later.stage
    # A handler ends its process by aborting, whatever the fault was.
    agrees = None in (first.signal, second.signal) or first.signal == second.signal
    agrees |= second.signal == "SIGABRT" and later.stage >= Stage.DEBUGGER and earlier.stage is Stage.HANDLER
    if earlier.stage <= Stage.ECHO and second.signal not in (None, "SIGABRT", "SIGILL", "SIGTRAP"):
        agrees = is_next and first.log_format != "dmlc"  # Last words are seldom followed by a fault.
    if earlier.stage is Stage.SHELL:
        return False
    if later.stage is Stage.SHELL:  # Some reports go on long after their stack.
        return agrees and (later.between <= _NEAR or first.log_format in ("hs_err", "valgrind", "asan"))
    if later.stage is Stage.ECHO:
        return later.between <= _NEAR
    if later.stage is Stage.LAST_WORDS:  # A check that is logged, and then thrown; or threads that die together.
        return earlier.stage <= Stage.ECHO and later.between <= _NEAR and _is_said_again(first, second)
    if earlier.stage <= Stage.ECHO and not first.frames:
        return agrees and (is_next or (later.between <= _NEAR and second.signal == "SIGABRT"))
    return agrees and is_next and first.log_format != second.log_format and not _contradict(first, second)


def _contradict(first: Outcome, second: Outcome) -> bool:
    """Whether two stacks both name a library's functions, and none in common."""
    names = [{frame.function for frame in suspects(each.frames)} - {None} for each in (first, second)]
    return all(names) and not names[0] & names[1]


def _is_said_again(first: Outcome, second: Outcome) -> bool:
    said, again = (unmarked(outcome.message or "").partition("\n")[0] for outcome in (first, second))
    return bool(said and again) and (said in again or again in said)


def _without_repeats(reports: list[Report]) -> list[Report]:
    """Joins the printouts of one death, however far apart."""
    deaths: list[Report] = []
    seen: dict[tuple[object, ...], int] = {}
    for report in reports:
        outcome = report.outcome
        keys: list[tuple[object, ...]] = [(report.process, report.mark, outcome.message, outcome.frames)]
        keys += [(report.process, report.mark)] if report.process and report.mark else []
        keys += [(report.process, "macOS")] if report.process and (outcome.log_format or "").startswith("macos") else []
        if report.mark:  # only one of two printouts need be followed by the shell's line
            keys.append((report.mark, outcome.frames[:2], *([report.process] if outcome.log_format == "gdb" else [])))
        same = (seen[key] for key in keys if key in seen)
        index = next((each for each in same if _may_be_one(deaths[each], report)), len(deaths))
        if index == len(deaths):
            deaths.append(report)
        else:
            deaths[index] = _joined(deaths[index], report)
        seen |= dict.fromkeys(keys, index)
    return deaths


def _may_be_one(first: Report, second: Report) -> bool:
    pairs = (first.process, second.process), (first.outcome.signal, second.outcome.signal)
    return all(None in pair or pair[0] == pair[1] for pair in pairs) and not _are_apart(first, second)


def _joined(earlier: Report, later: Report) -> Report:
    first, second = earlier.outcome, later.outcome
    values = {field.name: getattr(first, field.name) or getattr(second, field.name) for field in fields(Outcome)}
    address = second.fault_address if first.fault_address is None else first.fault_address
    natives = max(earlier, later, key=lambda report: _stack_size(report.outcome.frames))
    if later.stage is Stage.ECHO and first.cause == "panic":  # Its backtrace starts where the unwinding stopped.
        natives = earlier
    frames = natives.outcome.frames
    if not any(frame.kind != "native" for frame in frames):
        frames = interleaved(frames, [frame for frame in (*first.frames, *second.frames) if frame.kind != "native"])
    cause = values["cause"] or fault_cause(values["signal"], values["signal_code"], address)
    if cause == "invalid-address" and second.cause == "stack-overflow":
        cause = second.cause
    values |= {
        "frames": frames,
        "fault_address": address,
        "cause": cause,
        "verdict": Verdict.OUT_OF_MEMORY if cause == "out-of-memory" else Verdict.CRASH,
        "log_format": max(first, second, key=_richness).log_format,
    }
    return replace(
        natives,
        outcome=Outcome(**values),
        stage=later.stage if Stage.SHELL in (earlier.stage, later.stage) else max(earlier.stage, later.stage),
        process=earlier.process or later.process,
        mark=earlier.mark or later.mark,
        first_line=earlier.first_line,
        last_line=later.last_line,
        source=earlier.source if earlier.source.words else later.source,
    )


def _stack_size(frames: tuple[Frame, ...]) -> tuple[int, int]:
    return sum(frame.kind == "native" for frame in frames), len(frames)


def _richness(outcome: Outcome) -> tuple[bool, bool, tuple[int, int], bool]:
    name = outcome.log_format
    is_rich = name not in (*_POOREST_FORMATS, *_BUILD_TOOLS)
    return name == "xdist", is_rich, _stack_size(outcome.frames), name != "shell"
