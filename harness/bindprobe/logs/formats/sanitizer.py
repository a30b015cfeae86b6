"""The reports of ASan, UBSan and TSan, and the fatal signals that any sanitizer reports."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice

from bindprobe.logs.causes import accessed_address, signal_named
from bindprobe.logs.cursor import Log
from bindprobe.logs.formats.frames import HEX, native, numbered_frame
from bindprobe.logs.reports import Format, LogFrame, Report, Stage, crash, event_of, stack_of, story_of, take_stack

_OPENER = re.compile(
    r"(?:== ?(?P<pid>\d+) ?== ?)?ERROR: (?!Leak)\w+Sanitizer:? (?P<words>.+)"
    r"|SUMMARY: (?:HW)?AddressSanitizer: (?!\d)(?P<kind>[\w-]+) (?P<place>\S+)(?: in (?P<function>.+))?"
    r"|(?P<leak>(?:Direct|Indirect) leak of \d+ byte)"
    r"|WARNING: ThreadSanitizer: (?P<warning>.+) \(pid=(?P<warned>\d+)\)"
    r"|(?<!\S)(?P<at>(?P<file>[^\s:]+):(?P<line>\d{1,9}):\d+|<unknown>|\(\S+\+0x\w+\)): "
    r"runtime error: (?P<undefined>.+)"
)
_SECTION = re.compile(
    r"(?P<freed>freed by thread)|(?P<allocated>(?:previously )?allocated by thread)|(?P<end>SUMMARY: \w+Sanitizer)"
    r"|Thread T\d+ .*created by|Address 0x\w+ is located|0x\w+ is located"
)
_CAUSES = {
    "use-after-free": "use-after-(?:free|return|scope)|tag-mismatch",
    "double-free": "double-free",
    "invalid-free": "bad-free|attempting free|alloc-dealloc-mismatch|new-delete-type-mismatch",
    "stack-overflow": "stack-overflow",
    "buffer-underflow": "buffer-underflow",
    "buffer-overflow": "(?:buffer|container|intra-object)-overflow|negative-size-param",
    "out-of-memory": "requested allocation size|allocation-size-too-big|out.of.memory",
}
_THREAD_SECTION = re.compile(
    r"(?i)(?P<previous>previous )?(?P<access>(?:atomic )?(?:read|write)) of size \d+ at (?P<address>\w+) "
    r"by (?P<thread>main thread|thread T\d+)"
    r"|(?P<allocated>Location is heap block)|Location is global '(?P<variable>.+)'|(?P<end>SUMMARY: ThreadSanitizer)"
    r"|(?P<other>Mutex M\d+|Thread T\d+|As if synchronized)"
)
_THREAD_FRAME = re.compile(rf"#\d+ (?P<symbol>.+?) (?P<file>\S+?)(?::(?P<line>\d{{1,9}}))?(?::\d+)? \((\S+)\+({HEX})\)")
_THREAD_CAUSES = {"data race": "data-race", "heap-use-after-free": "use-after-free", "lock-order": "lock-order"}
_PATIENCE = 12


def _parse(opening: re.Match[str], log: Log) -> Report | None:
    if opening["leak"]:  # Left in the log, its stack would be read as a crash's.
        take_stack(log, numbered_frame)
        return None
    if opening["undefined"]:
        return _undefined_behaviour(opening, log)
    return _thread_warning(opening, log) if opening["warning"] else _error(opening, log)


def _undefined_behaviour(opening: re.Match[str], log: Log) -> Report:
    """By default UBSan prints no stack. A note on the memory concerned may come before one."""
    stack = []
    if ": note: " in log.text() or log.text().startswith("#0 "):
        first = islice(log.take(numbered_frame, _PATIENCE // 2), 1)
        stack = stack_of([*first, *log.take(numbered_frame)])
    message = f"{opening['at']}: {opening['undefined']}" if opening["file"] else opening["undefined"]
    return crash("ubsan", Stage.HANDLER, stack, mark=opening["at"], cause="undefined-behaviour", message=message)


def _thread_frame(text: str) -> LogFrame | None:
    """`#0 bump bugs.c:9 (bugs.so+0x1425)`, with `<null>` for what is not known."""
    if not (match := text.startswith("#") and _THREAD_FRAME.match(text)):
        return numbered_frame(text)
    symbol, file = (None if each == "<null>" else each for each in match.group("symbol", "file"))
    return native(symbol, match[4], offset=match[5], file=file, line=match["line"])


def _thread_warning(opening: re.Match[str], log: Log) -> Report:
    words = opening["warning"]
    cause = next((cause for start, cause in _THREAD_CAUSES.items() if words.startswith(start)), "thread-misuse")
    stacks, accesses, allocated = [take_stack(log, _thread_frame)], [], []
    address = None
    for section in log.take(_THREAD_SECTION.match, _PATIENCE):
        if section["end"]:
            break
        stacks.append(stack := take_stack(log, _thread_frame, 1 if section["other"] and not any(stacks) else 0))
        if section["access"]:
            address = address or section["address"]
            done = section["access"].lower().replace("write", "written").replace("atomic", "atomically")
            accesses.append(event_of(f"{done} by {section['thread'].replace('main', 'the main')}", stack))
        elif section["allocated"]:
            allocated = [event_of("allocated", stack)]
        elif section["variable"]:
            words += f" on `{section['variable']}`"
    if cause == "use-after-free":
        accesses = [replace(event, what=what) for event, what in zip(accesses, ("used", "freed"), strict=False)]
    stack = next(filter(None, stacks), [])
    return crash(
        "tsan",
        Stage.HANDLER,
        stack,
        process=opening["warned"],
        mark=" ".join([address or words, *(str(entry.frame.offset) for entry in stack[:3])]),
        cause=cause,
        message=words,
        story=(*allocated, *reversed(accesses)),
    )


def _error(opening: re.Match[str], log: Log) -> Report | None:
    words = opening["words"] or opening["kind"]
    stacks = {}
    if opening["words"]:
        first = islice(log.take(numbered_frame, _PATIENCE), 1)  # Other lines may come before the first frame only.
        stack = stack_of([*first, *log.take(numbered_frame)])
        for section in log.take(_SECTION.match, 6 * _PATIENCE):
            if section["end"]:
                break
            stacks[section.lastgroup] = take_stack(log, numbered_frame)
    else:
        summarised = numbered_frame(f"#0 0x0 in {opening['function'] or ''} {opening['place']}")
        stack = [summarised] if summarised else []
    kind = re.match(r"(SEGV|BUS|FPE|ILL|ABRT|TRAP|stack-overflow|access-violation)\b", words)
    address = re.search(rf"on unknown address ({HEX})", words)
    signal = signal_named(kind[1]) if kind else None
    cause = next((cause for cause, pattern in _CAUSES.items() if re.search(pattern, words)), None)
    if not (signal or cause or stack):
        return None
    return crash(
        "asan",
        Stage.HANDLER,
        stack,
        process=opening["pid"],
        signal=signal,
        cause=cause,
        address=accessed_address(signal, address[1]) if address else None,
        message=re.sub(r" \(?(?:at )?pc 0x.*| in thread T.*", "", words),
        story=story_of(stacks.get("allocated"), stacks.get("freed"), stack, cause),
    )


FORMAT = Format(("Sanitizer", "irect leak of ", ": runtime error: "), _OPENER, _parse)
