"""The report: one page that needs no network, on which all text from users and targets is escaped."""

from __future__ import annotations

from pathlib import Path

import jinja2
from markupsafe import Markup

from bindprobe.files import write_text
from bindprobe.outcome import Outcome
from bindprobe.report import excerpts, plot, wording
from bindprobe.report.document import Document, status

PAGE = "index.html"


def write(document: Document, folder: Path) -> Path:
    write_text(folder / PAGE, render(document))
    return folder / PAGE


def render(document: Document) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(wording=wording, excerpts=excerpts, plot=plot, status=status)
    templates.tests["web_address"] = lambda text: str(text).lower().startswith(("https://", "http://"))
    return templates.get_template("page.html").render(document=document, groups=_groups(document))


def _visible(value: object) -> object:
    return wording.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _groups(document: Document) -> list[list[tuple[int, Outcome]]]:
    """Numbered outcomes by source, with the sources that need attention first."""
    groups: dict[str | None, list[tuple[int, Outcome]]] = {}
    for number, outcome in enumerate(document.outcomes, 1):
        groups.setdefault(outcome.source, []).append((number, outcome))
    return sorted(groups.values(), key=lambda group: all(status(outcome) == "passed" for _, outcome in group))
