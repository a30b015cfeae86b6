"""The code in a script that was copied from a prompt, an issue or a web page. Each line keeps its number."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bindprobe.cases import magics
from bindprobe.cases.syntax import LineScanner, dedented, final_expression, parsed, passed_to, scanned
from bindprobe.model.errors import UsageError

_PROMPT = re.compile(r"\s*(?:>>>|In \[[\d ]*\]:)(?: |$)")
_CONTINUATION = re.compile(r"\s*\.\.\.+:?(?: |$)")
_FENCE = re.compile(r"[\s>]*(?:[-*] |\d+\. )?(?:```|~~~)")
_QUOTE = re.compile(r"> ?(?!>)|> (?=>>>)")
_STRING_OR_ODD_SPACE = re.compile(r"""(?s)('''.*?'''|\"\"\".*?\"\"\"|'[^'\n]*'|"[^"\n]*")|[\xa0\u200b\ufeff]""")
_PYTHON_LABEL = re.compile(r"(?i)\W*i?py(?:thon)?\d?(?:con|-repl|-console)?\b")


class Pasted(NamedTuple):
    text: str
    notes: tuple[str, ...]


class _Block(NamedTuple):
    start: int
    """The index of its first line in the file."""
    lines: list[str]
    tree: ast.Module | None
    is_labelled: bool


def code_in(text: str, name: str) -> Pasted | None:
    """None if the text is a script as it stands, valid or not. Raises UsageError if it is unclear what to run."""
    if parsed(text) and not _PROMPT.match(text.lstrip()):  # `In [1]: f()` is valid, as an annotation.
        return None
    lines = with_plain_spaces(text).split("\n")
    if all(_QUOTE.match(line) for line in lines if line.strip()):
        lines = [_QUOTE.sub("", line, count=1) for line in lines]
    notes: list[str] = []
    lines = _from_markdown(dedented(lines), name, notes) if _has(_FENCE, lines) else _without_prompts(lines, notes)
    code = "\n".join(lines)
    return None if code == text else Pasted(code, tuple(notes))


def with_plain_spaces(text: str) -> str:
    """Outside strings, without the no-break and zero-width spaces of a web page."""
    return _STRING_OR_ODD_SPACE.sub(lambda found: found[1] or (" " if found[0] == "\xa0" else ""), text)


def _has(mark: re.Pattern[str], lines: Sequence[str]) -> bool:
    """A mark inside a string, such as a doctest's prompt, does not count."""
    return any(mark.match(line.text) and not line.is_in_string for line in scanned(lines))


def _from_markdown(lines: list[str], name: str, notes: list[str]) -> list[str]:
    blocks = list(_blocks(lines, notes))
    labelled = [block for block in blocks if block.is_labelled]
    chosen = [block for block in labelled if block.tree] or [block for block in blocks if _does_something(block.tree)]
    if not chosen and (labelled or len(blocks) == 1) and any(map(resembles_python, (labelled or blocks)[0].lines)):
        chosen = (labelled or blocks)[:1]  # Python will say what is wrong with it.
    if not chosen:
        raise UsageError(f"{name} is Markdown, and none of its code blocks holds Python.")
    starts = ", ".join(str(block.start + 1) for block in chosen)
    imports = [each for block in chosen for each in _imports(block)]
    if len(imports) > len(set(imports)):
        raise UsageError(
            f"{name} has code blocks that repeat an import, at lines {starts}, so they seem to be separate scripts. "
            "Keep only the one that fails."
        )
    if len(chosen) > 1:
        notes.append(f"The code blocks at lines {starts} ran in order, as one script.")
    left_out = [block for block in labelled if block not in chosen]
    notes += [f"The code block at line {block.start + 1} is not valid Python, and was left out." for block in left_out]
    code = [""] * len(lines)
    for block in chosen:
        code[block.start : block.start + len(block.lines)] = block.lines
    return code


def _blocks(lines: list[str], notes: list[str]) -> Iterator[_Block]:
    """The fenced blocks that are marked as Python, or not marked at all."""
    from markdown_it import MarkdownIt

    for token in MarkdownIt().disable("html_block").parse("\n".join(lines)):
        label = token.info.strip()
        if token.type == "fence" and token.map:
            content = token.content.removesuffix("\n").split("\n")
            if not label or _PYTHON_LABEL.match(label) or _has(_PROMPT, content):
                code = _without_prompts(content, notes)
                yield _Block(token.map[0] + 1, code, parsed("\n".join(code)), bool(label))


def _does_something(tree: ast.Module | None) -> bool:
    """Output such as `[1, 2]` or `package==2.0` is valid Python too."""
    return bool(tree and any(not isinstance(statement, ast.Expr | ast.AnnAssign) for statement in tree.body))


def _imports(block: _Block) -> set[str]:
    body = block.tree.body if block.tree else []
    return {ast.unparse(each) for each in body if isinstance(each, ast.Import | ast.ImportFrom)}


def resembles_python(line: str) -> bool:
    statement = r"import \w|from [\w.]+ import |(?:async )?def \w+\(|(?:class|if|for|while|with|try)\b.*:\s*(?:#|$)"
    return bool(re.match(rf"{statement}|(?:raise|assert|print) |[A-Za-z_][\w.]*(?:\(| *= )", line))


def _without_prompts(lines: Sequence[str], notes: list[str]) -> list[str]:
    if not _has(_PROMPT, lines):
        return dedented(lines)
    starts = [number for number, line in enumerate(lines) if _PROMPT.match(line)]
    before = dedented(lines[: starts[0]])
    code = before if _does_something(parsed("\n".join(before))) else [""] * len(before)
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        entry = _entry(lines[start:end], notes, is_last=end == len(lines))
        code += entry + [""] * (end - start - len(entry))
    return code


def without_prompts(cell: Sequence[str]) -> list[str]:
    """For a notebook's cell, in which IPython accepts prompts too."""
    return _without_prompts(cell, []) if cell and _PROMPT.match(cell[0]) else dedented(cell)


def _entry(lines: Sequence[str], notes: list[str], *, is_last: bool) -> list[str]:
    """The code of one prompt. `lines` go on to the next prompt, and so include what was printed."""
    code = [_PROMPT.sub("", lines[0], count=1)]
    for line in lines[1:]:
        if continuation := _CONTINUATION.match(line):
            code.append(line[continuation.end() :])
        elif line.strip() and _is_unfinished(code, line):  # Some consoles show no prompt on such lines.
            code.append(line)
        else:
            break
    printed = "\n".join(lines[len(code) :])
    code = magics.in_place(dedented(code), notes)
    tree = parsed("\n".join(code))
    if not tree:
        return [] if re.search(r"(?:Syntax|Indentation)Error", printed) and not is_last else code
    shown = final_expression(tree)
    if shown and (printed.strip() or not isinstance(shown.value, ast.Call)):
        code = passed_to("repr", shown, code)  # The crash may be in showing the value.
    if "Traceback (most recent call last)" in printed and not is_last:  # The session went on after it.
        caught = [f"try: {code[0]}", *code[1:], "except Exception: pass"]
        return caught if parsed("\n".join(caught)) else code
    return code


def _is_unfinished(code: Sequence[str], following: str) -> bool:
    scanner = LineScanner()
    for line in code:
        scanner.feed(line)
    is_in_block = code[0].rstrip().endswith(":") and following.startswith((" ", "\t")) and code[-1].strip()
    return not code[0].startswith(("%", "!")) and bool(not scanner.is_at_statement or is_in_block)
