"""Changes to a case that `diagnose` and `bisect` make: leaving a statement out, and catching an exception."""

from __future__ import annotations

import re

from bindprobe.model.outcome import Outcome
from bindprobe.running.jvm.edits import dependence, layout
from bindprobe.running.jvm.edits.syntax import Source, Splice, parse

_STEADY_WORDS = re.compile(r"[A-Za-z_ \[\]]{0,40}")


def without_statement(source: Source, line: int) -> str | None:
    """With every other line where it was. None if there is no statement at `line`."""
    item = source.item_at(line)
    if not item or item.kind in source.grammar.methods | source.grammar.classes or item.text == "()":
        return None
    nothing = "" if source.is_java or item.kind == "import_declaration" else "()"
    return source.changed([item.becomes(nothing + "\n" * item.text.count("\n"))])


def catching(source: Source, error: Outcome) -> str | None:
    """With a handler around the statements of `main`, from the one that raised `error` on.

    It takes only that exception. Any other, as from a missing library, must not look like the fix.
    """
    running = dependence.running_items(source, error)
    tops = (each for item in running for each in (item, *item.ancestors()) if source.is_item(each))
    first = next((each for each in tops if each.parent.parent["name"].text == "main"), None)
    if not first:
        return None
    last = source.items_in(first.parent)[-1]
    code = source.text[first.start : last.end]
    kind = "Throwable" if (error.exception or "").endswith("Error") else "Exception"
    start = _start_of(error)
    if source.is_java:
        others = f'if (!refusal.toString().startsWith("{start}")) throw refusal;'
        handled = f'try {{ {code} }} catch ({kind} refusal) {{ {others} System.out.println("refused: " + refusal); }}'
    else:
        margin = "\n" + " " * source.column_of(first.start)
        code = code if '"""' in code else code.replace("\n", "\n  ")
        handler = f'case refusal: {kind} if refusal.toString.startsWith("{start}") => println("refused: " + refusal)'
        handled = f"try {{{margin}  {code}{margin}}} catch {{ {handler} }}"
    return layout.laid_out(parse(source.changed([Splice(first.start, last.end, handled)]), source.grammar))


def _start_of(error: Outcome) -> str:
    """How the exception prints, up to any number or path. The bad release may lack its class, so it stays text."""
    name = error.exception or ""
    words = _STEADY_WORDS.match(error.message or "")
    if not (words and words[0].strip()) or name == "java.lang.NullPointerException":  # Each JDK words that its own way.
        return name
    return f"{name}: {words[0].rstrip()}"
