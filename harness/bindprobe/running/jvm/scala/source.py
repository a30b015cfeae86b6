"""What a Scala file declares and mentions, as far as can be told before it is compiled."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import Script

_NOT_CODE = re.compile(r'''//.*|/\*|"""(?s:.*?)"{3,}|"(?:\\.|[^"\\\n])*"|'(?:\\u\w{4}|\\.|[^'\\\n])\'''')
_COMMENT_MARK = re.compile(r"/\*|\*/")
_DEFINITION = re.compile(
    r"""\bpackage[ \t]+(?!object\b)(?P<package>[\w.`]+)(?P<opener>\s*\{|[ \t]*:)?
      | \b(?P<kind>object|class|trait|enum|def|val|type)\s+(?P<name>[\w$]+) | [{}]""",
    re.VERBOSE,
)
_MAIN_FUNCTION = re.compile(r"@(?:scala\.)?main(?:\s+@[\w.]+(?:\([^()]*\))?)*\s+def\s+([\w$]+)")
_MAIN_METHOD = re.compile(r"\bdef\s+main\s*\(")
_ENTRY_POINT = re.compile(r"\bdef\s+main\s*\(\s*[\w$]+\s*:\s*(?:scala\.)?Array\b")
_PARENT = re.compile(r"object\s+[\w$]+\s+extends\s+((?:\n\s*with\b|[^{:\n])+)")
_APP = re.compile(r"(?:^|\bwith\s+|,\s*)(?:scala\.)?App\s*(?:$|,|;|with\b)")


class _Definition(NamedTuple):
    package: str
    kind: str
    name: str
    start: int


@dataclass(slots=True)
class _Scope:
    """What one `package` clause holds: a block in braces, an indented one after a colon, or else all that follows."""

    name: str = ""
    opener: str = ""
    indent: int = 0
    margin: int | None = None
    """The indent of its first definition."""


def code_of(text: str) -> str:
    """The text with its comments and literals blanked, and all else where it was."""
    pieces, position = [], 0
    while match := _NOT_CODE.search(text, position):
        end = _end_of_comment(text, match.start()) if match[0] == "/*" else match.end()
        pieces += [text[position : match.start()], re.sub(r"[^\n]", " ", text[match.start() : end])]
        position = end
    return "".join([*pieces, text[position:]])


def _end_of_comment(text: str, start: int) -> int:
    """Scala's comments nest."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(text)


def package_of(code: str) -> str:
    """The package of the file as a whole, which is that of whatever stands outside its `package NAME {…}` blocks."""
    clauses = (match for match in _DEFINITION.finditer(code) if match["package"])
    return _dotted(clause["package"] for clause in takewhile(lambda clause: not clause["opener"], clauses))


def declarations(code: str) -> set[tuple[str, str]]:
    """The package and the name of each top-level definition."""
    return {(each.package, each.name) for each in _top_level(code)}


def _top_level(code: str) -> Iterator[_Definition]:
    """Definitions in no braces but a package's and, since Scala 3 needs none, indented no more than its first."""
    scopes = [_Scope()]
    depth = 0
    for match in _DEFINITION.finditer(code):
        if match[0] == "{":
            depth += 1
        elif match[0] == "}" and depth:
            depth -= 1
        elif match[0] == "}":
            while len(scopes) > 1 and scopes.pop().opener != "{":
                pass
        elif not depth:
            before = code[code.rfind("\n", 0, match.start()) + 1 : match.start()]
            indent = len(before) - len(before.lstrip())
            while scopes[-1].opener == ":" and indent <= scopes[-1].indent:
                scopes.pop()
            if match["package"]:
                scopes.append(_Scope(match["package"], (match["opener"] or "").strip(), indent))
                continue
            scope = scopes[-1]
            scope.margin = indent if scope.margin is None else scope.margin
            if indent <= scope.margin or (match["kind"] == "object" and code[: match.start()].rstrip().endswith("}")):
                yield _Definition(_dotted(each.name for each in scopes), match["kind"], match["name"], match.start())


def _dotted(names: Iterable[str]) -> str:
    return ".".join(filter(None, names)).replace("`", "")


def file_name(script: Script) -> str:
    """The name under which it is compiled. Stacks show it, and Scala 3 names a class after it."""
    name = Path(script.path).name
    return name if re.fullmatch(r"\w+\.scala", name, re.ASCII) else "Case.scala"


def main_class(script: Script) -> str:
    """A `@main` function, or else the first object that defines `main`, extends `App`, or may inherit a `main`."""
    code = code_of(script.text)
    definitions = list(_top_level(code))
    ends = [definition.start for definition in definitions[1:]] + [len(code)]
    objects = {
        definition: code[definition.start : end]
        for definition, end in zip(definitions, ends, strict=False)
        if definition.kind == "object"
    }
    parents = {each: parent[1] for each, body in objects.items() if (parent := _PARENT.match(body))}
    candidates = [
        *_main_functions(code, definitions),
        *(each for each, body in objects.items() if _ENTRY_POINT.search(body) or _APP.search(parents.get(each, ""))),
        *(each for each, body in objects.items() if _MAIN_METHOD.search(body)),
        *(each for each, parent in parents.items() if re.search(r"App\b", parent)),
        *(parents if _MAIN_METHOD.search(code) else ()),
    ]
    if not candidates:
        raise UsageError(
            f"{script.path} has nothing to run: no object with a `main` method or that extends `App`, and no `@main`."
        )
    return _dotted([candidates[0].package, candidates[0].name])


def _main_functions(code: str, definitions: Sequence[_Definition]) -> Iterator[_Definition]:
    """The class of a `@main` function is in the package itself, even if the function is in an object."""
    for function in _MAIN_FUNCTION.finditer(code):
        around = [each for each in definitions if each.start < function.end()]
        yield _Definition(around[-1].package if around else "", "def", function[1], function.start())
