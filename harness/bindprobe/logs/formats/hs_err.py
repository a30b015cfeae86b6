"""HotSpot's fatal error reports: the hs_err file, and the banner from its top that also goes to the console."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import IO

from bindprobe.identity.runtimes import JDK_LIBRARY
from bindprobe.identity.symbols import library_stem
from bindprobe.logs.causes import accessed_address, signal_named, windows_cause
from bindprobe.logs.cursor import Log, named_groups
from bindprobe.logs.formats.frames import HEX, native
from bindprobe.logs.java import method_name
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, take_stack
from bindprobe.logs.text import blocks, cleaned
from bindprobe.model.outcome import Frame

_TITLE = (
    r"(?:A fatal error has been detected by|An unexpected error has been detected by"
    r"|There is insufficient memory for) (?:the )?Java Runtime Environment(?: to continue)?[:.]?_?$"
)
# With a bracket after it, it is a second fault, which struck while the JVM was reporting the first.
_FAULT = rf"(?P<signal>(?:SIG|EXCEPTION_)[A-Z_]+[ ]\({HEX}\))[ ]at[ ]pc=(?P<pc>{HEX})(?!\])"
_SIGINFO = r"siginfo:\ ?(?=si_signo|ExceptionCode|EXCEPTION_)"
_OPENER = re.compile(
    rf"""(?:\#\ ?)?(?:
        {_TITLE.replace(" ", "[ ]")} | {_FAULT} | (?:Internal|Out\ of\ Memory)\ Error\ \(\S+\),\ pid=\d
      | Problematic\ frame:(?:\ [CVJjv]\ .*)?$ | (?:Native|Java)\ frames:\ \(J= | {_SIGINFO}
      | Stack:\ \[0x.*free\ space=
    ) | ^(?P<frame>(?:\#\ ?)?[CV]\ \[[^\]]+\+{HEX}\])""",
    re.VERBOSE,
)
_FACT = re.compile(
    rf"""(?:\#\ ?)?(?:
        {_FAULT}(?P<sent>\ \(sent\ by\ kill\))?(?:,\ pid=(?P<pid>\d+))?
      | (?P<internal>(?:Internal|Out\ of\ Memory)\ Error\ \(.*?\))(?:,\ pid=(?P<internal_pid>\d+))?
      | (?P<words>(?:fatal\ error:|guarantee\(|assert\(|Error:|Native\ memory\ allocation).*)
      | Problematic\ frame:\ ?(?P<problem>.*) | (?P<stack>Native|Java)\ frames: | {_SIGINFO}(?P<siginfo>.*)
      | Stack:\ \[.*free\ space=(?P<free>\d{{1,20}})k
      | (?P<section>-+\ ?(?:S\ U\ M\ M\ A\ R\ Y|T\ H\ R\ E\ A\ D)|Current\ thread\ \(0x)
      | (?P<retry>Retrying\ call\ stack\ printing) | (?P<other_thread>JavaThread\ 0x.*\ was\ being\ processed)
      | (?P<end>-+\ ?P\ R\ O\ C\ E\ S\ S|END\.$)
      | JRE\ version: | Java\ VM: | An\ error\ report\ file | If\ you\ would\ like | See\ problematic | $
    )""",
    re.VERBOSE,
)
_ONCE_IN_A_REPORT = ("signal", "internal", "problem", "siginfo", "free")
_OF_THE_THREAD = ("section", "stack", "siginfo", "free")
_BANNER_PATIENCE = 12
_SECTION_PATIENCE = 600
_EXCERPT_PATIENCE = 150
_STACK_PATIENCE = 2
_INTERRUPTION = re.compile(r"^# ?|\[thread \d+ also had an error\]")
_NATIVE = re.compile(rf"[CV] (?:\[(?P<library>.+?)\+(?P<offset>{HEX})\] ?(?P<symbol>.*)|{HEX}.*)")
_SOURCE = re.compile(r" \(([^()]+):(\d{1,9})\)$")
_JAVA = re.compile(r"[jJA] (?:\d+ ?[%!]? )?(?:(?:[cC][12]|jvmci|JVMCI) )?([^\s(]+\.[^\s(]+)\((?:\S*\+(\d{1,9})\b)?")
_STUB = re.compile(r"v (?:~(\w+::\w+)?|blob 0x)")
_CALL_STUB = Frame("native", "StubRoutines::call_stub")
_MAPPING = re.compile(
    rf"[0-9a-f]+-[0-9a-f]+ [-rwxps]{{4}} \w+ \S+ \d+ (?P<linux>/.+)|{HEX}(?: - {HEX})? (?P<other>(?:/|\w:\\|\\\\).+)"
)
_NATIVE_LIBRARY = re.compile(r"(?i)\.(?:so(?:\.[\w.]+)?|dylib|jnilib|dll)(?: \(deleted\))?$")
_LAST_KILOBYTES = 24
_MAX_MAPPING = 4096


def loaded_libraries(stream: IO[bytes]) -> list[str]:
    """The paths in an hs_err file's list of dynamic libraries, each once, in order."""
    libraries: dict[str, None] = {}
    for block in blocks(stream):
        for text in map(cleaned, block.split("\n")):
            if mapping := _MAPPING.fullmatch(text[:_MAX_MAPPING]):
                file = mapping["linux"] or mapping["other"]
                if _NATIVE_LIBRARY.search(file) or " r-xp " in text:
                    libraries[file.removesuffix(" (deleted)")] = None
    return list(libraries)


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    facts: dict[str, str] = {}
    stacks: dict[str, list[LogFrame]] = {}

    def read(text: str) -> re.Match[str] | None:
        fact = _FACT.match(text)
        if not fact or any(fact[name] is not None and name in facts for name in _ONCE_IN_A_REPORT):
            return None
        return None if fact["stack"] in stacks else fact

    def next_fact() -> re.Match[str] | None:
        if stacks or facts.keys() & _OF_THE_THREAD:
            return next(log.take(read, _SECTION_PATIENCE), None)
        in_banner = log.take(lambda text: None if _is_of_the_thread(text) else read(text), _BANNER_PATIENCE)
        if not _is_of_the_thread(log.text()) and (fact := next(in_banner, None)):
            return fact
        if _is_same_thread_ahead(log, facts):
            return next(log.take(lambda text: read(text) if _is_of_the_thread(text) else None, _EXCERPT_PATIENCE), None)
        return None

    if opening["frame"] and (top := _problem(opening.string)):
        if callers := take_stack(log, _frame):
            stacks["Native"] = [top, *callers]
        elif opening.string.startswith("#") and not any(_OPENER.search(log.text(n)) for n in range(_BANNER_PATIENCE)):
            facts["problem"] = _INTERRUPTION.sub("", opening.string)
        else:  # One frame is as likely to be the title of a report, or a remark on it.
            return None
    fact = _FACT.match(opening.string, opening.start()) or next_fact()
    while fact and not fact["end"]:
        facts = named_groups(fact) | facts
        if fact["stack"]:
            stacks[fact["stack"]] = take_stack(log, _frame, _STACK_PATIENCE)
        elif fact["retry"]:
            stacks.pop("Native", None)
        elif fact["problem"] is not None and not _problem(fact["problem"]):
            facts["problem"] = next(log.take(_problem_text, _BANNER_PATIENCE), "")
        fact = next_fact()
    starved = "insufficient memory" in opening[0]
    if not (any(stacks.values()) or starved or any(map(facts.get, ("signal", "problem", "internal", "siginfo")))):
        return None
    return _report(facts, stacks, starved)


def _is_of_the_thread(text: str) -> bool:
    """Whether a line is from the file's part on the thread that crashed, which the console does not get."""
    fact = _FACT.match(text)
    return bool(fact and any(fact[name] for name in _OF_THE_THREAD))


def _is_same_thread_ahead(log: Log, banner: dict[str, str]) -> bool:
    """Whether some of an hs_err file follows a banner, and agrees with it. People paste the two with words between."""
    problem, is_found = _problem(banner.get("problem", "")), False
    for index in range(_EXCERPT_PATIENCE):
        text = log.text(index)
        if not (_is_of_the_thread(text) and (fact := _FACT.match(text))):
            if not text or log.opens(text):
                break
            continue
        is_found = True
        if fact["siginfo"] and "signal" in banner and _signal_in(fact["siginfo"]) != _signal_in(banner["signal"]):
            return False
        if fact["stack"] == "Native":
            top = _frame(log.text(index + 1))
            places = {(entry.frame.library, entry.frame.offset) for entry in (problem, top) if entry}
            return len(places) < 2 or not all(library for library, _ in places)
    return is_found


def _signal_in(text: str) -> str | None:
    return signal_named(text.partition(",")[0])  # An address may look like a status of Windows.


def _problem_text(text: str) -> str | None:
    """The banner's frame, into whose line other threads may have written."""
    text = _INTERRUPTION.sub("", text).strip()
    return text if _frame(text) else None


def _problem(text: str) -> LogFrame | None:
    return _frame(_problem_text(text) or "")


def _one_stack(natives: list[LogFrame], java: list[LogFrame]) -> list[LogFrame]:
    """The walk of native frames stops early, or skips the native method, in code that has no frame pointers."""
    start = next((index for index, entry in enumerate(natives) if index and entry.frame.kind == "java"), None)
    if start is None:
        return natives + (java[1:] if java[:1] == natives[-1:] else java)
    if natives[0].frame.kind == "java" or natives[start] not in java:
        return natives
    skipped = [entry for entry in java[: java.index(natives[start])] if entry.frame.kind == "java"]
    return natives[:start] + skipped + natives[start:]


def _report(facts: dict[str, str], stacks: dict[str, list[LogFrame]], starved: bool) -> Report:
    problem = _problem(facts.get("problem", ""))
    java = [] if "other_thread" in facts else stacks.get("Java", [])  # the thread that the collector was scanning
    stack = _one_stack(stacks.get("Native") or ([problem] if problem else []), java)
    stack = _with_jdk_marked(stack[:1] + [entry for entry in stack[1:] if entry.frame != _CALL_STUB])

    siginfo = facts.get("siginfo", "")
    signal = _signal_in(facts.get("signal") or siginfo)
    code = re.search(r"si_code[:=] ?-?\d+ \((\w+)\)", siginfo)
    address = re.search(rf"(?:si_addr[:=]|address) ?({HEX})", siginfo)
    cause = windows_cause(facts.get("signal") or siginfo.partition(",")[0])
    message = _problem_text(facts.get("problem", ""))
    if starved or "internal" in facts:
        message = ": ".join(facts[name] for name in ("internal", "words") if name in facts) or None
        starved = starved or "Out of Memory" in facts["internal"]
        cause = "out-of-memory" if starved else windows_cause(facts["internal"]) or "fatal-error"
    elif signal == "SIGSEGV" and int(facts.get("free", _LAST_KILOBYTES)) < _LAST_KILOBYTES:
        cause = "stack-overflow"
    return crash(
        "hs_err" if stacks or facts.keys() & _OF_THE_THREAD else "jvm_banner",
        Stage.HANDLER,
        stack,
        process=facts.get("pid") or facts.get("internal_pid"),
        mark=hex(int(facts["pc"], 16)) if "pc" in facts else None,
        signal=signal,
        signal_code=code[1] if code else "SI_USER" if "sent" in facts else None,
        address=accessed_address(signal, address[1]) if address else None,
        cause=cause,
        message=message,
    )


def _with_jdk_marked(stack: list[LogFrame]) -> list[LogFrame]:
    """A frame has no path here. But under a method of the JDK's own, a library called `libnio.so` is the JDK's."""
    caller = next((entry.frame for entry in stack if entry.frame.kind == "java"), None)
    if not (caller and (caller.function or "").startswith(("java.", "jdk.", "sun."))):
        return stack
    return [
        LogFrame(replace(entry.frame, from_runtime=True))
        if JDK_LIBRARY.fullmatch(library_stem(entry.frame.library or ""))
        else entry
        for entry in stack
    ]


def _frame(text: str) -> LogFrame | None:
    if match := _NATIVE.fullmatch(text):
        symbol = match["symbol"] or ""
        source = _SOURCE.search(symbol)
        symbol = re.sub(r"\+0x[0-9a-f]*$", "", symbol[: source.start()] if source else symbol)
        symbol = re.sub(r"^_(Java_\w+)@\d+$", r"\1", symbol)  # as 32-bit Windows exports it
        file, line = source.groups() if source else (None, None)
        return native(symbol, match["library"], offset=match["offset"], file=file, line=line)
    if match := _JAVA.match(text):
        return LogFrame(Frame("java", method_name(match[1]), offset=int(match[2]) if match[2] else None))
    if match := _STUB.match(text):
        return LogFrame(Frame("native", match[1]))
    return None


_BANNER_CUES = ("Java Runtime Environment", ") at pc=", "), pid=", "Problematic frame")
FORMAT = Format((*_BANNER_CUES, "+0x", " frames: (J=", "siginfo:", "free space="), _OPENER, _parse)
