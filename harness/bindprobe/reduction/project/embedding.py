"""Scripts that have a small file's content in them, and no longer need the file. Only a run can tell which work."""

from __future__ import annotations

import ast
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from bindprobe.reduction.project.bundle import Bundle
from bindprobe.reduction.project.gathering import with_preamble
from bindprobe.running.edits.tree import Edit
from bindprobe.running.python.edits import syntax

_PATH_FUNCTIONS = re.compile(
    r"join(?:path)?|dirname|(?:abs|real|norm|fs)path|Path|resolve|absolute|with_name|str|[ir]?glob|iterdir|listdir"
    r"|sorted|list|next|iter|get|getenv|files|encode|fsencode|expanduser"
)
_PATH_NODES = (ast.Call, ast.BinOp, ast.Subscript, ast.JoinedStr)
_VALUE_NODES = (ast.Call, ast.ListComp, ast.GeneratorExp)
_ZEROS = re.compile(rb"(\0{16,})")


def literal(content: bytes) -> str:
    parts = [part for part in _ZEROS.split(content) if part] or [b""]
    return " + ".join(f"bytes({len(part)})" if _ZEROS.fullmatch(part) else repr(part) for part in parts)


def weight(content: bytes) -> int:
    """How many of its bytes `literal` has to spell out."""
    return len(_ZEROS.sub(b"bytes()", content))


def with_plain_path(bundle: Bundle, name: str) -> Iterator[Bundle]:
    """The file's path in the place of an expression that works one out."""
    path = bundle.from_cwd(name)
    paths = [repr(path if "/" in path or name in bundle.data else f"./{path}")]
    paths += [f"{found[1]}({path!r})"] if (found := re.search(r"\b((?:pathlib\.)?Path)\(", bundle.text)) else []
    tree = syntax.parse(bundle.text)
    nodes = [node for node in ast.walk(tree) if isinstance(node, _PATH_NODES) and _is_about_paths(node)]
    for text in _replacing(tree, nodes, [*paths, *(f"[{each}]" for each in paths)]):
        if len(text) < len(bundle.text) or text.count("argv") < bundle.text.count("argv"):
            yield replace(bundle, text=text)


def with_value(bundle: Bundle, name: str) -> Iterator[Bundle]:
    """The file's content in the place of an expression that reads it. The file is left empty, for what opens it."""
    tree = syntax.parse(bundle.text)
    nodes: list[ast.AST] = [
        node for node in ast.walk(tree) if isinstance(node, _VALUE_NODES) and not _is_about_paths(node)
    ]
    nodes += [node.iter for node in ast.walk(tree) if isinstance(node, ast.For | ast.comprehension)]
    for text in _replacing(tree, nodes, list(_values(bundle.files[name]))):
        yield replace(bundle.with_file(name, b""), text=text)


def writing_its_data(bundle: Bundle) -> Bundle:
    """For files that must be files. They go to a new folder, where they cannot replace the user's own."""
    names = {name: os.path.normpath(name) for name in bundle.files}
    folders = {names[name] if name.endswith("/") else os.path.dirname(name) for name in names} - {""}
    lines = ["import os, pathlib, tempfile", "os.chdir(tempfile.mkdtemp())"]
    lines += [
        f"os.makedirs({each!r})" for each in sorted(folders) if not any(f.startswith(f"{each}/") for f in folders)
    ]
    lines += [f"pathlib.Path({name!r}).write_bytes({literal(bundle.files[name])})" for name in bundle.data]
    text = "".join(line for line in bundle.text.splitlines(True) if line not in ("import os\n", "import pathlib\n"))
    return replace(bundle, text=with_preamble(text, lines), files={})


def _values(content: bytes) -> Iterator[str]:
    with suppress(ValueError, RecursionError):
        value = repr(json.loads(content))
        ast.literal_eval(value)  # NaN has no literal.
        yield value
        yield f"[{value}]"
    with suppress(UnicodeDecodeError):
        text = content.decode()
        yield from map(repr, [text, text.splitlines(keepends=True)])
    yield literal(content)


def _is_about_paths(node: ast.AST) -> bool:
    calls = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
    return all(_PATH_FUNCTIONS.fullmatch(getattr(each, "attr", None) or getattr(each, "id", "")) for each in calls)


def _replacing(tree: ast.Module, nodes: Sequence[ast.AST], sources: Sequence[str]) -> Iterator[str]:
    """Each text in which one of the nodes, the outermost first, has given way to one of the expressions."""
    chosen = set(nodes)
    for parent, field, node in list(syntax.places(tree)):
        if node in chosen and not isinstance(parent, ast.Expr) and not isinstance(getattr(node, "ctx", 0), ast.Store):
            for source in dict.fromkeys(sources):
                new = ast.parse(source, mode="eval").body
                undoing = Edit((), (syntax.in_place_of(parent, field, node, new),)).apply()
                text = syntax.text_of(tree)
                undoing.apply()
                if syntax.compiles(text):
                    yield text
