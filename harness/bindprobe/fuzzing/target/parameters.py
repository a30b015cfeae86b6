"""What a callable takes, from its signature, its stub or its docstring."""

from __future__ import annotations

import ast
import inspect
import re
from contextlib import suppress
from typing import Iterator, NamedTuple, Sequence

from .array_hints import mentions_an_array

_MAX_OVERLOADS = 12
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|->|.""", re.DOTALL)
_PARAMETER = re.compile(
    r"(?P<stars>\*{0,2})(?P<c_type>(?:[\w.]+(?:\[[^\]]*\])? +(?=\w))*)(?P<name>\w+)\s*"
    r"(?::(?P<annotation>(?:\[[^\]]*\]|[^=\[]|\[(?![^\]]*\]))*))?(?P<default>=.*)?",
    re.DOTALL,
)
"""An annotation may hold a `=` in brackets, as nanobind's `ndarray[dtype=float32]` does."""
_SAYS_NOTHING = re.compile(r"\((self, )?(/, )?\*args, \*\*|\(\.\.\.")
_QUOTED = re.compile(r"""(?<!\w)['"]([^'"\n\\]{1,60})['"]""")


class Parameter(NamedTuple):
    name: str
    hint: str
    """Whatever is said of its type."""
    is_required: bool = True
    is_keyword_only: bool = False


def read_stub(node: ast.AST, owner: str = "") -> Iterator[tuple[str, list[Parameter]]]:
    """Each `Class.function` or `function` of a parsed `.pyi` file, with its parameters."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            parameters = list(_stub_parameters(child.args))
            if not (child.args.vararg and child.args.kwarg) or any(each.name for each in parameters):
                yield f"{owner}.{child.name}" if owner else child.name, parameters
        elif isinstance(child, ast.ClassDef):
            yield from read_stub(child, child.name)
        elif isinstance(child, ast.If):  # such as a test of the version
            yield from read_stub(child, owner)


def _stub_parameters(arguments: ast.arguments) -> Iterator[Parameter]:
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    for place, (each, default) in enumerate(zip(positional, defaults)):
        if place or each.arg not in ("self", "cls"):
            yield Parameter(each.arg, _stub_hint(each, default), default is None)
    if arguments.vararg:
        yield from [Parameter("", _stub_hint(arguments.vararg, None), is_required=False)] * 2
    for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults):
        yield Parameter(each.arg, _stub_hint(each, default), default is None, is_keyword_only=True)


def _stub_hint(parameter: ast.arg, default: ast.expr | None) -> str:
    """The names and literals in its annotation, and the type of its default."""
    words = []
    for node in ast.walk(parameter):
        if isinstance(node, ast.Name):
            words.append(node.id)
        elif isinstance(node, ast.Attribute):
            words.append(node.attr)
        elif isinstance(node, ast.Constant):
            words.append(repr(node.value))
    if isinstance(default, ast.Constant):
        words.append(_kind_of(repr(default.value)))
    if mentions_an_array(" ".join(words)):
        words += filter(None, map(_shape_in, ast.walk(parameter)))
    return " ".join(words)


def _shape_in(node: ast.AST) -> str:
    """As `(n, 2,)`, if it is `shape=(None, 2)` or `tuple[int, Literal[2]]`."""
    if isinstance(node, ast.keyword) and node.arg == "shape":
        sizes = node.value
    elif isinstance(node, ast.Subscript) and getattr(node.value, "id", "").lower() == "tuple":
        inside = (each for each in ast.walk(node.slice) if isinstance(each, ast.expr))  # Python 3.8 wraps it.
        sizes = next(inside, node)
    else:
        return ""
    shape = ""
    for size in sizes.elts if isinstance(sizes, ast.Tuple) else [sizes]:
        constants = [each.value for each in ast.walk(size) if isinstance(each, ast.Constant)]
        if ... in constants:
            return ""
        shape += f"{constants[0]}, " if constants and type(constants[0]) is int else "n, "
    return f"({shape.strip()})"


def overloads(name: str, thing: object, stubs: Sequence[list[Parameter]]) -> list[list[Parameter]]:
    """From the stubs, the signature and the docstring. None at all if nothing is known."""
    initialiser = getattr(thing, "__init__", None) if isinstance(thing, type) else None
    doc = f"{doc_of(thing)}\n{doc_of(initialiser)}"
    texts = []
    with suppress(Exception):
        texts.append(str(inspect.signature(thing)))  # type: ignore[arg-type]
    if not ((stubs or texts) and inspect.isfunction(initialiser or thing)):
        start = rf"^\s*(?:\d+\. |def )?(?:\w+\.)*(?:{re.escape(name)}|__init__)"
        texts += re.findall(start + r"(\(.*(?:\n +\S.*){0,8})", doc, re.MULTILINE)
    found = [*stubs, *(list(_parsed(text)) for text in texts[:_MAX_OVERLOADS] if not _SAYS_NOTHING.match(text))]
    return [
        [each._replace(hint=f"{each.hint} {_described(each.name, doc)}") for each in parameters]
        for parameters in found[:_MAX_OVERLOADS]
    ]


def doc_of(thing: object) -> str:
    with suppress(Exception):
        return thing.__doc__[:20_000] if isinstance(thing.__doc__, str) else ""
    return ""


def quoted(text: str) -> list[str]:
    return list(dict.fromkeys(_QUOTED.findall(text)))[:40]


def _described(name: str, doc: str) -> str:
    found = re.search(rf"^\s*(?::type )?{name}(?: ?:| \()(.*)|:param (\S+) {name}:", doc, re.MULTILINE)
    return (found[1] or found[2] or "")[:80] if found else ""


def _parsed(text: str) -> Iterator[Parameter]:
    """Docstrings give signatures that are not Python, such as `(int size[, step])`."""
    is_keyword_only = is_optional = False
    for place, piece in enumerate(_pieces(re.sub(r"\[\s*,", ", ?", text).replace("([", "(?"))):
        is_optional |= piece.startswith("?")
        is_keyword_only |= piece == "*"
        found = _PARAMETER.match(piece.lstrip("? "))
        if not found or found["stars"] == "**" or (place == 0 and found["name"] in ("self", "cls")):
            continue
        default = found["default"] or ""
        hint = f"{found['annotation'] or ''} {_kind_of(default[1:].strip())}"
        if mentions_an_array(found["c_type"]):
            hint = found["c_type"] + hint
        if found["stars"]:
            yield from (Parameter("", hint, False), Parameter("", hint, False))
            is_keyword_only = True
        else:
            yield Parameter(found["name"], hint, not (default or is_optional), is_keyword_only)


def _kind_of(default: str) -> str:
    kinds = {"bool": "True|False", "float": r"-?\d+\.\d*", "int": r"-?\d+", "str": "['\"].*"}
    return next((f"{kind} {default}" for kind, pattern in kinds.items() if re.fullmatch(pattern, default)), "")


def _pieces(text: str) -> Iterator[str]:
    depth, piece = 0, ""
    for token in _TOKEN.findall(text[1:]):
        if depth <= 0 and token in ",)":
            yield piece.strip()
            if token == ")":
                return
            piece = ""
        else:
            depth = max(0, depth + (token in "([{<") - (token in ")]}>"))
            piece += token
