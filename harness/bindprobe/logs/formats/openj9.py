"""The crash reports of OpenJ9 and IBM's JVM: what goes to the console, and the javacore file."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from bindprobe.logs.causes import accessed_address, signal_named, signal_numbered, windows_cause
from bindprobe.logs.cursor import Log
from bindprobe.logs.formats.frames import HEX, native
from bindprobe.logs.java import dotted, java_frame
from bindprobe.logs.reports import MAX_FRAMES, Format, LogFrame, Report, Stage, crash
from bindprobe.model.outcome import Frame

# With its tag, which would otherwise pass for a logger's prefix.
_EVENT = r'(?:(?:JVMDUMP\d{3}I )?Processing dump event|(?:1TISIGINFO )?Dump Event) "(?P<event>gpf|abort|traceassert)"'
_TYPE = r"Type=(?P<Type>[A-Z][\w ]{3,30}?) vmState=0x"
_ASSERTION = r"\*\* ASSERTION FAILED \*\* at (?P<assertion>\S+:\d+: .*)"
_OPENER = re.compile(
    rf"{_TYPE}|{_EVENT}|{_ASSERTION}|(?:Windows_ExceptionCode|J9Generic_Signal_Number)=|1XHEXCP(?:CODE|MODULE) "
    r"|(?<!\S)Module=(?:/|\w:\\)\S|-{5,} Stack Backtrace -{5,}"
)
# The console has `Name=value`, several to a line, and a javacore has `TAG Name: value`.
_FACTS = tuple(
    map(
        re.compile,
        (
            _TYPE,
            _EVENT,
            _ASSERTION,
            r"\bSignal_Number(?:=|: )(?P<number>[0-9a-fA-F]{8})\b",
            r"\bSignal_Code(?:=|: )(?P<code>[0-9a-fA-F]{8})\b",
            r"\bWindows_ExceptionCode(?:=|: )(?P<status>[0-9a-fA-F]{8})\b",
            r"\bInaccessible(?:Read|Write)?Address(?:=|: )(?P<address>[0-9A-F]{8,16})\b",
            r"\b(?:[RE]IP|PC|NIP|IAR|psw)(?:=|: )(?P<pc>[0-9A-F]{8,16})\b",
            r"(?:(?<!\S)Module=|1XHEXCPMODULE Module: )(?P<module>.+?)(?= Module_base|$)",
            r"\bModule_base_address(?:=|: )(?P<base>[0-9A-F]{8,16})\b",
            r"\bOffset_in_DLL(?:=|: )(?P<offset>[0-9A-Fa-f]{8,16})\b",
            r"(?:(?<!\S)Symbol=|1XHEXCPMODULE Symbol: )(?P<symbol>\S+)",
            r"(?:Compiled_method=|1XHEXCPMODULE Compiled method: )(?P<method>[^\s(]+)\(",
            r"\b(?:java)?core\.\d{8}\.\d{6}\.(?P<pid>\d+)\.\d{4}\.",
        ),
    )
)
_ONCE_IN_A_REPORT = frozenset({"Type", "assertion", "number", "status", "module"})
_TAG = re.compile(r"(?<!\S)(?:\d(?:SECTION|(?:TI|XH|CI|ST|XM|XE|LK|MEM|INTERNAL)[A-Z]*\d?)|NULL)(?= |$)")
_ON_THE_CONSOLE = re.compile(r"JVMDUMP\d{3}[IWE] |\w=[0-9A-F]{8}|\(f: |-{5,} Stack Backtrace|\bTarget=\d")
_FRAME = re.compile(
    rf"(?:(?<!\S)(?P<symbol>\S+)\+{HEX} )?\((?:(?P<file>[^\s():]+):(?P<line>\d{{1,9}}), )?"
    rf"(?P<at>{HEX})(?: \[(?P<library>.+?)\+(?P<offset>{HEX})\])?\)$"
)
_JAVA = re.compile(r"4XESTACKTRACE at (?P<method>[^\s(]+)(?P<place>\(.*)")
_SIGNAL_CODES = {1: "SEGV_MAPERR", 2: "SEGV_ACCERR", 0x80: "SI_KERNEL"}
_PATIENCE = 40


@dataclass(slots=True)
class _Dump:
    """What has been read of one crash. The console's text may be followed by the javacore."""

    facts: dict[str, str] = field(default_factory=dict)
    on_console: list[LogFrame] = field(default_factory=list)
    in_javacore: list[LogFrame] = field(default_factory=list)
    java: list[LogFrame] = field(default_factory=list)
    seen: set[tuple[str, bool]] = field(default_factory=set)
    threads: int = 0
    """How many threads of the javacore have begun. The first is the one that crashed."""

    def accepts(self, text: str) -> bool:
        is_tagged, facts = bool(_TAG.search(text)), _facts_in(text)
        if self.threads and ("1XMTHDINFO" in text or '3XMTHREADINFO "' in text):
            return False
        if "Stack Backtrace" in text and self.on_console:
            return False
        if is_tagged and "event" in facts and ("event", True) in self.seen:
            return False
        for name in facts.keys() & _ONCE_IN_A_REPORT:
            if (name, is_tagged) in self.seen or self.facts.get(name, facts[name]).lower() != facts[name].lower():
                return False
        if "Type" in facts and self.facts:  # the console's first line
            return False
        return bool(facts or is_tagged or _FRAME.search(text) or _ON_THE_CONSOLE.search(text))

    def add(self, text: str) -> None:
        is_tagged, facts = bool(_TAG.search(text)), _facts_in(text)
        self.facts = facts | self.facts
        self.seen |= {(name, is_tagged) for name in facts}
        self.threads += '3XMTHREADINFO "' in text
        stack = self.in_javacore if is_tagged else self.on_console
        if len(stack) + len(self.java) >= MAX_FRAMES:
            return
        if (java := _JAVA.search(text)) and (frame := java_frame(f"at {dotted(java['method'])}{java['place']}")):
            self.java.append(LogFrame(frame))
        elif match := _FRAME.search(text):
            symbol, library, at, offset, file, line = match.group("symbol", "library", "at", "offset", "file", "line")
            library = None if library == "<unknown>" else library
            stack.append(native(symbol, library, address=at, offset=library and offset, file=file, line=line))


def _facts_in(text: str) -> dict[str, str]:
    return {name: value for fact in _FACTS if (found := fact.search(text)) for name, value in found.groupdict().items()}


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    dump = _Dump()
    dump.add(opening.string)
    for text in log.take(lambda text: text if dump.accepts(text) else None, _PATIENCE):
        dump.add(text)
    facts, stack = dump.facts, _stack(dump)
    signal = (
        signal_named(facts.get("status", ""))
        or signal_named(facts.get("Type", ""))
        or signal_numbered(int(facts.get("number", "0"), 16))
        or ("SIGABRT" if facts.get("event") == "abort" else None)
    )
    if not (signal or dump.on_console or facts.keys() & {"event", "assertion", "base"}):
        return None
    return crash(
        "openj9",
        Stage.HANDLER,
        stack,
        process=facts.get("pid"),
        mark=facts.get("pc") or facts.get("pid"),
        signal=signal,
        signal_code=_SIGNAL_CODES.get(int(facts.get("code", "0"), 16)) if signal == "SIGSEGV" else None,
        address=accessed_address(signal, facts.get("address")),
        cause="fatal-error" if "assertion" in facts else windows_cause(facts.get("status", "")),
        message=f"Internal Error {facts['assertion']}" if "assertion" in facts else None,
    )


def _stack(dump: _Dump) -> list[LogFrame]:
    """The frames from the fault outwards. A backtrace may begin with those of the handler that prints it."""
    stack, top = max(dump.on_console, dump.in_javacore, key=len), _faulting_frame(dump.facts)
    if top:
        start = next((index for index, entry in enumerate(stack) if _is_same_place(top, entry)), None)
        stack = [top, *stack] if start is None else stack[start:]
    if top and top.frame.kind == "java":  # The JIT's code, beneath which no unwinder sees.
        return dump.java or [top]
    return stack + dump.java


def _is_same_place(top: LogFrame, entry: LogFrame) -> bool:
    if top.address and top.address == entry.address:
        return True
    is_same_name = top.frame.function and top.frame.function == entry.frame.function
    return bool(is_same_name or (top.frame.offset and top.frame.offset == entry.frame.offset))


def _faulting_frame(facts: dict[str, str]) -> LogFrame | None:
    if "method" in facts:
        return LogFrame(Frame("java", dotted(facts["method"])))
    if "module" not in facts:
        return None
    offset = facts.get("offset")
    if not offset and "pc" in facts and "base" in facts:
        offset = hex(max(int(facts["pc"], 16) - int(facts["base"], 16), 0))
    return native(facts.get("symbol"), facts["module"], address=facts.get("pc"), offset=offset)


_CUES = ("vmState=0x", 'vent "', "ASSERTION FAILED", "J9Generic_Signal", "1XHEXCP", "Module=")
FORMAT = Format((*_CUES, "Stack Backtrace"), _OPENER, _parse)
