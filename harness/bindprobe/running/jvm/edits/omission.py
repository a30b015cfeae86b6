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
    is_the_same = _test_for(error)
    if not (first and is_the_same):
        return None
    last = source.items_in(first.parent)[-1]
    code = source.text[first.start : last.end]
    kind = "Throwable" if (error.exception or "").endswith("Error") else "Exception"
    if source.is_java:
        others = f"if (!refusal.toString().{is_the_same}) throw refusal;"
        handled = f'try {{ {code} }} catch ({kind} refusal) {{ {others} System.out.println("refused: " + refusal); }}'
    else:
        margin = "\n" + " " * source.column_of(first.start)
        code = code if '"""' in code else code.replace("\n", "\n  ")
        handler = f'case refusal: {kind} if refusal.toString.{is_the_same} => println("refused: " + refusal)'
        handled = f"try {{{margin}  {code}{margin}}} catch {{ {handler} }}"
    return layout.laid_out(parse(source.changed([Splice(first.start, last.end, handled)]), source.grammar))


def _test_for(error: Outcome) -> str | None:
    """A call that checks how the exception prints, up to any number or path. None if that leaves no word to go by.

    The bad release may lack its class, so it stays text.
    """
    if error.exception == "java.lang.NullPointerException":  # Each JDK words that its own way.
        return f'startsWith("{error.exception}")'
    if not error.message:
        return f'equals("{error.exception}")'
    words = _STEADY_WORDS.findall(error.message)[0].rstrip()
    return f'startsWith("{error.exception}: {words}")' if words else None
