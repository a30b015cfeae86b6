"""The user's own Python line behind a command that ran as it was given, and so has no script."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from bindprobe.cases.places import is_users
from bindprobe.cases.scripts import read_script
from bindprobe.model.case import Case
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Outcome, Script

_NOT_FOLLOWED = "A command's lines are not followed. To see which of them allocated the block, name a script instead."


def in_own_source(outcome: Outcome, case: Case) -> Outcome:
    """The innermost of the user's lines becomes the outcome's `line`. A console script's only starts a package."""
    own = next((each for each in outcome.frames if is_users(each) and (each.file or "").endswith(".py")), None)
    if outcome.script or not (own and own.file and own.line):
        return outcome
    path = Path(case.cwd or "", own.file)
    try:
        text = read_script(path)[0].text if os.path.isfile(path) else None
    except UsageError:
        text = None
    if text is None:
        return outcome
    story = tuple(replace(each, line=own.line) if each.frames == outcome.frames else each for each in outcome.story)
    outcome = replace(outcome, script=Script(own.file, text), line=own.line, story=story)
    return outcome.with_notes(_NOT_FOLLOWED) if any(each.what == "allocated" for each in story) else outcome
