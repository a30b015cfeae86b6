"""Windows' record of a crash: an Application Error event as text or XML, and Error Reporting's problem signature."""

from __future__ import annotations

import re
from collections.abc import Callable

from bindprobe.logs.causes import signal_named, windows_cause
from bindprobe.logs.cursor import Log, named_groups
from bindprobe.logs.formats.frames import native
from bindprobe.logs.reports import Format, Report, Stage, crash

_OPENER = re.compile(
    r"""(?P<xml><Provider\ Name=["']+Application\ Error["'] | <Data\ Name=["']+AppName["']
          | <Data>[^<]{1,260}\.exe</Data>)
      | Faulting\ (?:application|module)(?:\ name:)?\ [^,]{1,260},\ version
      | (?P<signature>Event\ Name:\ (?:APPCRASH|BEX\w*|MoAppCrash|MoBEX)\b | Fault\ Module\ Name:)
      | (?<![^\s:\uff1a])[^\s:\uff1a]{1,260}\.exe[,\uff0c\u3001]
          \ ?[^:\uff1a,]{2,20}[:\uff1a]\ ?[\d.]+[,\uff0c\u3001]""",  # in any language
    re.VERBOSE,
)
_NUMBER = r"(?:0x)*(?P<{}>[0-9a-f]{{1,16}})\b"
_LABELS = (
    r"(?:Faulting module(?: name:)?|Fault Module Name:|Name=\W+ModuleName\W+) ?(?P<module>[^,<>:]{1,260}?)"
    r"(?=,|<| Fault |$)",
    r"(?:Exception code:?|Name=\W+ExceptionCode\W+) ?" + _NUMBER.format("code"),
    r"(?:Fault offset:?|Exception Offset:|Name=\W+FaultingOffset\W+) ?" + _NUMBER.format("offset"),
    r"(?:process id:?|Name=\W+ProcessId\W+) ?" + _NUMBER.format("pid"),
)
_LABELLED = tuple(re.compile(pattern, re.IGNORECASE) for pattern in _LABELS)
# A translated event has other labels, in the same order.
_TRANSLATED = re.compile(
    r"0x\w{8} [^:\uff1a]{1,60}[:\uff1a] ?(?P<module>[^,\uff0c\u3001]{1,260})[,\uff0c\u3001].{1,100}?0x\w{8} "
    + " ".join(rf"[^:\uff1a]{{1,60}}[:\uff1a] ?{_NUMBER.format(name)}" for name in ("code", "offset"))
    + rf"(?: [^:\uff1a]{{1,60}}[:\uff1a] ?{_NUMBER.format('pid')})?",
    re.IGNORECASE,
)
_DATA = re.compile(r"<Data>([^<]*)</Data>")
_PARAMETER = re.compile(r"\bP(\d): (\S+)")
_NO_MODULE = re.compile(r"unknown|StackHash")
_MAX_LINES = 40
_END_OF_XML = re.compile("</Event(?:Data)?>")
_END_OF_TEXT = re.compile(r"(?i)Faulting module path|P9:|Locale ID|Event Xml")


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    text = _record(opening, log, _END_OF_XML if opening["xml"] else _END_OF_TEXT)
    facts = next((facts for read in _READERS if "code" in (facts := read(text))), None)
    if not facts:
        return None
    code, module = facts["code"].lower(), facts.get("module", "unknown").removesuffix("_unloaded")
    stack = [] if _NO_MODULE.match(module) else [native(None, module, offset=facts.get("offset"))]
    signal, cause = signal_named(code), windows_cause(code)
    notes = ("Its module had been unloaded.",) if facts.get("module", "").endswith("_unloaded") else ()
    return crash(
        "windows_event",
        Stage.SUMMARY,
        stack,
        process=str(int(facts["pid"], 16)) if "pid" in facts else None,
        mark=f"{code} {int(facts.get('offset', '0'), 16):x}",
        signal=signal,
        cause=cause,
        message=None if signal or cause else f"Exception code 0x{code}",
        notes=notes,
    )


def _record(opening: re.Match[str], log: Log, end: re.Pattern[str]) -> str:
    """The record's lines as one, since a paste may have them wrapped or run together."""
    lines = [opening.string[opening.start() :]]
    while len(lines) < _MAX_LINES and not end.search(lines[-1]) and (text := log.text()):
        is_complete = any("code" in read(" ".join(lines)) for read in _READERS) if log.opens(text) else None
        if is_complete or (is_complete is False and not _OPENER.search(text)):  # another report starts
            break
        lines.append(text)
        log.advance()
    return " ".join(lines)


def _by_label(text: str) -> dict[str, str]:
    matches = filter(None, (pattern.search(text) for pattern in _LABELLED))
    return {name: value for match in matches for name, value in named_groups(match).items()}


def _by_order(text: str) -> dict[str, str]:
    match = _TRANSLATED.search(text)
    return named_groups(match) if match else {}


def _from_nameless_data(text: str) -> dict[str, str]:
    """Before Windows 11, the XML's values have no names."""
    values = dict(enumerate(_DATA.findall(text)))
    return _checked(module=values.get(3), code=values.get(6), offset=values.get(7), pid=values.get(8))


def _from_parameters(text: str) -> dict[str, str]:
    values = dict(_PARAMETER.findall(text))
    code, offset = ("8", "7") if "BEX" in text[:30] else ("7", "8")
    return _checked(module=values.get("4"), code=values.get(code), offset=values.get(offset))


def _checked(module: str | None, **numbers: str | None) -> dict[str, str]:
    found = {name: value for name, value in numbers.items() if value and re.fullmatch(r"[0-9a-fA-F]{1,16}", value)}
    return found | {"module": module} if module and len(found.get("code", "")) == 8 else {}


_READERS: tuple[Callable[[str], dict[str, str]], ...] = (_by_label, _by_order, _from_nameless_data, _from_parameters)
_CUES = (
    "Application Error",
    "AppName",
    ".exe<",
    ".exe,",
    ".exe\uff0c",
    ".exe\u3001",
    "Faulting ",
    "Event Name:",
    "Fault Module",
)
FORMAT = Format(_CUES, _OPENER, _parse, is_sentence=True)
