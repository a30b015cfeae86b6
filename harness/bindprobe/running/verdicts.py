"""From the bare facts of an ending to an Outcome."""

from __future__ import annotations

import os
import re
import signal as signals
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from bindprobe.cases.scripts import NO_TEST_RAN
from bindprobe.identity.blame import fold_recursion
from bindprobe.identity.fingerprint import DELIBERATE_SIGNALS, signed
from bindprobe.logs.causes import fault_cause
from bindprobe.logs.java import uncaught
from bindprobe.logs.last_words import LastWords, last_words
from bindprobe.logs.panics import unless_a_panic_was_ignored, with_panic_site
from bindprobe.model.case import Case
from bindprobe.model.errors import DoesNotCompile
from bindprobe.model.messages import Ending, Signal
from bindprobe.model.outcome import Frame, Outcome, Script, Thread, Verdict, innermost
from bindprobe.running import sanitizers
from bindprobe.running.languages import language_of
from bindprobe.running.python import gil
from bindprobe.running.python.target import worker
from bindprobe.running.unseen import unseen_fields
from bindprobe.shortening import clipped, end_of

IN_CHILD = "The crash was in a child process"
_SENDER_CODES = {0: "SI_USER", -1: "SI_QUEUE", -6: "SI_TKILL", 0x80: "SI_KERNEL"}
_FAULT_CODES = {
    "SIGSEGV": "MAPERR ACCERR BNDERR PKUERR",
    "SIGBUS": "ADRALN ADRERR OBJERR",
    "SIGFPE": "INTDIV INTOVF FLTDIV FLTOVF FLTUND FLTRES FLTINV FLTSUB",
    "SIGILL": "ILLOPC ILLOPN ILLADR ILLTRP PRVOPC PRVREG COPROC BADSTK",
    "SIGTRAP": "BRKPT TRACE",
}
_WORKER_FRAME = re.compile(rf'^  File "{re.escape(os.path.dirname(worker.__file__))}/.*\n(?:    .*\n)*', re.MULTILINE)
_JNI_FATAL = re.compile(r"FATAL ERROR in native method: .*")  # which a JVM writes to standard output
_TRACEBACK_END = re.compile(
    r"^Traceback \(most recent call last\):\n(?: .*\n)+(?:[\w.]+\.)?(\w+)(?:: (.*))?", re.MULTILINE
)


def judge(ending: Ending, case: Case, script: Script | None, scratch: Path) -> Outcome:
    language = language_of(case.script)
    outcome = Outcome(
        Verdict.OK,
        source=case.source,
        frames=ending.threads[0].frames if ending.threads else (),
        stdout=ending.stdout,
        stderr=ending.stderr,
        exit_code=ending.exit_code,
        seconds=round(ending.seconds, 4),
        environment=case.environment.label,
        script=script,
        jdk=ending.jdk,
        notes=tuple(_notes(ending)),
    )
    if ending.how == "memory":
        limit = f"passed the limit of {ending.memory_limit / 1e6:,.0f} MB" if ending.memory_limit else "ran out"
        name = _name(ending.signal.number) if ending.signal else None
        outcome = replace(outcome, verdict=Verdict.OUT_OF_MEMORY, signal=name, message=f"Memory {limit}.")
    elif ending.is_starved:
        outcome = replace(outcome, verdict=Verdict.UNCHECKED, message=too_busy(ending.seconds, ending.seconds_lost))
    elif ending.how == "timeout":
        cause = "spinning" if ending.spinning else "blocked"
        message = f"Still {cause} at the time limit, after {ending.seconds:.1f} s."
        if ending.is_deadlock:
            message = f"Deadlocked after {ending.seconds:.1f} s: every thread of the process waits for another."
        outcome = replace(outcome, verdict=Verdict.HANG, cause=cause, message=message, threads=tuple(ending.threads))
    elif ending.signal:
        outcome = _crash(outcome, ending.signal)
        if outcome.cause in ("null-dereference", "invalid-address") and not outcome.message:
            outcome = replace(outcome, message=gil.misuse_in(ending.threads))
        outcome = replace(outcome, threads=tuple(_with_bystanders(ending.threads, ending)))
    elif script and language.has_worker and not ending.started:
        said = end_of(ending.stderr, 2000)
        reason = f"The interpreter did not start the script; it must be CPython 3.8 or later.\n{said}"
        outcome = replace(outcome, verdict=Verdict.UNCHECKED, message=reason.strip())
    elif ending.exit_code:
        outcome = _error(outcome, ending)
    elif script:
        outcome = unless_a_panic_was_ignored(outcome)

    if outcome.verdict is not Verdict.OK:
        threads = ending.threads
        if script:
            threads = [replace(each, frames=language.locate(each.frames, case, script, scratch)) for each in threads]
            frames = threads[0].frames if threads else language.locate(outcome.frames, case, script, scratch)
            shown = threads if outcome.verdict is Verdict.HANG else _with_bystanders(threads, ending)
            outcome = replace(outcome, frames=frames, threads=tuple(shown))
        phase = _phase(ending)
        others = [] if phase and ending.signal else threads  # At exit, no other thread's line led to the crash.
        stacks = [outcome.frames, *(thread.frames for thread in others)]
        files = [script.path] if script else [os.path.abspath(Path(case.cwd or ".", word)) for word in case.args]
        outcome = replace(outcome, line=_script_line(stacks, [*files, *case.args]) or ending.line, phase=phase)
    outcome = sanitizers.judged(outcome, ending, case, scratch)
    if unsupported := ending.recorded("unsupported"):
        outcome = replace(outcome, verdict=Verdict.UNCHECKED, exception=None, message=unsupported[0])
    if script and NO_TEST_RAN in script.text:  # By its text, since a copy or a reproducer has no origin.
        from bindprobe.cases.tests import unless_no_test_ran

        outcome = unless_no_test_ran(outcome)
    for instrument in case.instruments:
        outcome = instrument.refine(outcome, ending, scratch)
    if script and outcome.story:
        outcome = _with_java_lines(outcome, script, lambda frames: language.locate(frames, case, script, scratch))
    if script and (case.text is not None or case.given):
        outcome = language.requote(outcome, script)
    checked = outcome.verdict is not Verdict.UNCHECKED
    outcome = replace(outcome, unseen=unseen_fields(outcome, ending))
    return with_panic_site(signed(replace(outcome, runs=int(checked), failures=int(outcome.verdict.is_finding))))


def too_busy(seconds: float, lost: float) -> str:
    return (
        f"The machine is too busy to tell a hang from slow work: in {seconds:.1f} s, the process got what an idle "
        f"machine would give it in {max(0, seconds - lost):.1f} s."
    )


def refused_by_compiler(error: DoesNotCompile, case: Case, script: Script | None) -> Outcome:
    outcome = Outcome(Verdict.ERROR, case.source, exception="CompileError", message=str(error), line=error.line)
    return signed(replace(outcome, environment=case.environment.label, script=script))


def _with_java_lines(
    outcome: Outcome, script: Script, locate: Callable[[Sequence[Frame]], tuple[Frame, ...]]
) -> Outcome:
    """A JVM's script is not followed line by line, so the lines of a block's story come from its Java frames."""
    if not any(frame.kind == "java" for event in outcome.story for frame in event.frames):
        return outcome
    story = [replace(event, frames=locate(event.frames)) for event in outcome.story]
    story = [replace(event, line=_script_line([event.frames], [script.path]) or event.line) for event in story]
    return replace(
        outcome.with_story(story),
        frames=locate(outcome.frames),
        line=story[-1].line or outcome.line,
    )


def _with_bystanders(threads: Sequence[Thread], ending: Ending) -> list[Thread]:
    """The thread that crashed and the others that were in the library, if there were any."""
    others = [replace(thread, state="also in the library") for thread in threads if thread.id in ending.in_library]
    return [replace(threads[0], state="crashed"), *others] if others else []


def _phase(ending: Ending) -> Literal["joining-threads", "exit"] | None:
    """None if the script itself failed, or a child process did, or the process outlived the failure."""
    is_in_child = (ending.signal and ending.signal.child) or (ending.threads and ending.threads[0].child_process)
    if is_in_child or (ending.how == "exit" and (ending.recorded("exception") or ending.exit_code == 0)):
        return None
    return next(reversed(ending.recorded("phase")), None)


def _crash(outcome: Outcome, signal: Signal) -> Outcome:
    name = _name(signal.number)
    code = code_name(name, signal.code)
    address = signal.address if signal.code and 0 < signal.code < 0x80 else None
    # Before a signal that is not deliberate, last words belong to an error that was handled.
    words = last_words(_WORKER_FRAME.sub("", outcome.stderr or "")) if name in DELIBERATE_SIGNALS else None
    if name in DELIBERATE_SIGNALS and (fatal := _JNI_FATAL.search(outcome.stdout or "")):
        words = LastWords("fatal-error", None, fatal[0])
    if signal.report and signal.report.cause in ("fatal-error", "out-of-memory"):
        words = LastWords(signal.report.cause, None, signal.report.message)
    words = words or LastWords(None)
    cause = "stack-overflow" if signal.overflowed_stack else words.cause or fault_cause(name, code, address)
    return replace(
        outcome,
        verdict=Verdict.OUT_OF_MEMORY if cause == "out-of-memory" else Verdict.CRASH,
        signal=name,
        signal_code=code,
        fault_address=address,
        cause=cause,
        exception=words.exception,
        message=words.message,
    )


def _error(outcome: Outcome, ending: Ending) -> Outcome:
    exited = f"Exited with status {ending.exit_code}."
    outcome = replace(outcome, verdict=Verdict.ERROR, message=exited)
    if exceptions := ending.recorded("exception"):
        ancestors, message, places = exceptions[-1]
        stack = [Frame("python", function, file=file, line=line) for function, file, line in places]
        frames, message = fold_recursion(innermost(stack, worker.MAX_FRAMES)), clipped(message, worker.MAX_MESSAGE)
        if "SystemExit" in ancestors:
            return replace(outcome, frames=frames, message=exited if message.lstrip("-").isdigit() else message)
        verdict = Verdict.OUT_OF_MEMORY if "MemoryError" in ancestors else Verdict.ERROR
        return replace(outcome, verdict=verdict, exception=ancestors[0], message=message or None, frames=frames)
    if thrown := uncaught(ending.stderr):
        verdict = Verdict.OUT_OF_MEMORY if thrown.type == "java.lang.OutOfMemoryError" else Verdict.ERROR
        frames = fold_recursion(thrown.frames)
        return replace(outcome, verdict=verdict, exception=thrown.type, message=thrown.message, frames=frames)
    if outcome.script is None and (tracebacks := _TRACEBACK_END.findall(ending.stderr)):
        exception, message = tracebacks[-1]  # A command has no worker to ask.
        return replace(outcome, exception=exception, message=message or None)
    return outcome


def _script_line(stacks: Iterable[Sequence[Frame]], files: Sequence[str]) -> int | None:
    frames = (frame for stack in stacks for frame in stack if frame.kind != "native" and frame.file in files)
    return next((frame.line for frame in frames), None)


def _notes(ending: Ending) -> Iterator[str]:
    if ending.untraced:
        yield (
            f"ptrace is not available ({ending.untraced}), so there is no native stack or fault address, and a crash "
            "in a child process or behind a library's own signal handler cannot be seen. In a container, allow it "
            "with `--cap-add SYS_PTRACE`."
        )
    elif ending.how not in ("exit", "ready") and not any(thread.frames for thread in ending.threads):
        yield "There is no stack: the process had gone, or was too damaged to be read."
    if note := gil.note_on(ending):
        yield note
    if unexamined := sum(thread.state == "not examined" for thread in ending.threads):
        yield f"Processes whose stacks were left out: {unexamined}."
    if ending.signal and ending.signal.child:
        yield f"{IN_CHILD} ({ending.signal.child})."
    is_delayed = ending.seconds_lost > max(1, ending.seconds / 4)
    if ending.how == "timeout" and is_delayed and not (ending.is_starved or ending.is_deadlock):
        yield f"The machine was busy, so the time limit was extended by {ending.seconds_lost:.1f} s."
    if ending.how == "timeout" and ending.threads and (child := ending.threads[0].child_process):
        yield f"The case is held up by a child process ({child}), whose line and stack are shown."
    if ending.how == "exit" and ending.stragglers:
        yield f"Processes that the case left running were ended: {ending.stragglers}."


def _name(number: int) -> str:
    return signals.Signals(number).name if number in set(signals.Signals) else f"SIG{number}"


def code_name(signal: str, code: int | None) -> str | None:
    if code is None or code in _SENDER_CODES:
        return None if code is None else _SENDER_CODES[code]
    names = _FAULT_CODES.get(signal, "").split()
    return f"{signal[3:]}_{names[code - 1]}" if 0 < code <= len(names) else str(code)
