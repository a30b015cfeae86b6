"""A diagnosis as a bug report to paste. It holds nothing of the machine but its platform and versions."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from bindprobe.diagnosis.inquiry import Dossier
from bindprobe.outcome import Outcome
from bindprobe.report import excerpts, wording
from bindprobe.report.markdown import block, code

_MAX_STACK = 30
_SHORTEST_SECRET = 8
_PRIVATE_FOLDER = re.compile(r"(?<![\w.:/~-])/(?:home|Users|root|tmp|var/tmp|mnt|srv|work|opt)/(?:[^\s'\"`/]+/)*")


def render(dossier: Dossier) -> str:
    text = "\n\n".join(_parts(dossier)) + "\n"
    return _anonymous(text, dossier.case.script, dossier.case.variables)


def title(dossier: Dossier) -> str:
    return wording.bug_title(dossier.best) if dossier.best.verdict.is_finding else "No bug was found"


def _parts(dossier: Dossier) -> Iterator[str]:
    outcome = dossier.best
    yield f"# {code(title(dossier))}"
    if outcome.script:
        yield block(outcome.script.text.rstrip("\n"), "java" if outcome.script.path.endswith(".java") else "python")
    versions = ", ".join(f"{name} {version}" for name, version in dossier.versions.items())
    is_silent = dossier.method.mode == "guard" and outcome.verdict.is_finding
    facts = {
        "Result": code(wording.observed(outcome)),
        "Seen": is_silent and "with `bindprobe run --guard`, which makes misused memory fault",
        "Message": outcome.message and code(outcome.message),
        "Culprit": outcome.culprit and code(wording.blamed(outcome.culprit)),
        "Known bug": outcome.known_bug and code(wording.known_bug(outcome.known_bug)),
        "Releases": dossier.timeline and " ".join(dossier.timeline.conclusions()),
        "Versions": code(versions or outcome.environment or ""),
        "Platform": code(f"{platform.system()} {platform.machine()}, {' '.join(platform.libc_ver())}"),
        "Variables that were set": dossier.case.variables and code(", ".join(dossier.case.variables)),
    }
    yield "\n".join(f"- **{label}:** {value}" for label, value in facts.items() if value)
    yield from _memory(dossier.guarded or outcome)
    for heading, frames in excerpts.stacks(outcome)[:3]:
        yield f"## {heading if heading.startswith('Stack') else code(heading)}"
        yield block("\n".join(list(excerpts.stack_lines(frames))[:_MAX_STACK]))
    yield "## What was tried"
    yield "\n".join(f"- {step.name}, {step.state}: {code(step.result)}" for step in dossier.steps)


def _memory(outcome: Outcome) -> Iterator[str]:
    steps = [(wording.event_title(event), event.line, event.frames) for event in outcome.story]
    steps += [(f"Leaked: {wording.leak_title(leak)}", leak.line, leak.frames) for leak in outcome.leaks[:3]]
    if steps:
        yield "## Memory"
    for heading, line, frames in steps:
        yield " ".join(code(words) for words in (heading, excerpts.line_text(outcome, line)) if words)
        if frames:
            yield block("\n".join(list(excerpts.stack_lines(frames))[: _MAX_STACK // 3]))


def _anonymous(text: str, script: Path | None, variables: Mapping[str, str]) -> str:
    folders = [os.path.abspath(script.parent) if script else "", os.getcwd(), os.path.expanduser("~")]
    for folder in sorted(folders, key=len, reverse=True):
        if len(folder) > 1:
            text = re.sub(rf"(?<![\w.-]){re.escape(folder)}(/|(?![\w.-]))", lambda end: "" if end[1] else ".", text)
    text = _PRIVATE_FOLDER.sub(".../", text)
    for name, value in sorted({**os.environ, **variables}.items(), key=lambda pair: -len(pair[1])):
        if len(value) >= _SHORTEST_SECRET and not re.fullmatch(r"[a-z.]+|[\d.]+|/(?:usr/)?bin/.*", value):
            text = text.replace(value, f"${name}")
    return text
