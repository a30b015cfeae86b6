"""Arguments, as source text: ordinary ones for each kind of parameter, and those that break bindings.

None is in any format. Content comes from the library's own dictionary, and from examples: see data.py.
"""

from __future__ import annotations

import functools
import re

FILE = "file.bin"
ORDINARY = {
    "int": ["0", "1", "1", "2", "3", "8", "100"],
    "float": ["0.5", "1.0", "2.5"],
    "bool": ["True", "False"],
    "str": ["'a'", "'a'", "'b'", "'ab cd'", "'1'", "'utf-8'"],
    "bytes": ["b'a'", "b'abcdefgh' * 4", "bytearray(64)", "array.array('d', [1, 2, 3])", "memoryview(bytearray(16))"],
    "file": [
        repr(FILE), repr(FILE), "io.BytesIO()", "io.BytesIO()", "io.StringIO()", "io.BytesIO(b'a')", "io.StringIO('a')",
        f"pathlib.Path({FILE!r})",
    ],
    "list": [
        "[1, 2, 3]", "['a', 'b']", "[0.5, 1.5]", "(1, 2)", "[('a', 1), ('b', 2)]", "[[1, 2], [3, 4]]", "[b'a']", "[0]",
    ],
    "dict": ["{'a': 1}", "{'a': 'b', 'c': 'd'}", "{'a': [1, 2]}", "{0: 1}", "{}"],
    "callable": ["lambda *a, **k: None", "lambda *a, **k: 1", "lambda *a, **k: 'a'", "lambda *a, **k: a[0]", "int"],
}  # fmt: skip
HOSTILE = {
    "int": [
        "-1", "-1", "0", "-2", "255", "65536", "2**31 - 1", "2**31", "-2**31", "2**32", "2**40", "-2**40",
        "2**62", "2**63 - 1",
        "-2**63", "2**64 - 1", "10**30",
    ],
    "float": ["float('nan')", "float('inf')", "-1.0", "0.0", "1e308"],
    "bool": ["None", "2"],
    "str": ["''", "''", "'\\x00'", "'a' * 5000", "'\\udc80'", "'\\U0001f600é'", "'%s%n'", "'[' * 5000"],
    "bytes": ["b''", "b'\\xff' * 9", "bytearray()", "bytes(5000)", "memoryview(bytes(16))[::2]"],
    "file": ["''", "'.'", "'absent/file'", "-1"],
    "list": [
        "[]", "()", "[None]", "[None, None]", "[[]]", "[()]", "['']", "[-1]", "[2**62]", "[1, 'a']", "[[1], [1, 2]]",
        "[object()]", "iter([1])", "[0] * 5000", "range(5000)",
    ],
    "dict": ["{}", "{None: None}", "{'a': None}", "{1: object()}"],
    "callable": ["lambda *a, **k: 1 / 0", "lambda *a, **k: object()", "lambda: 0"],
}  # fmt: skip
WRONG = ["object()", "object", "...", "slice(None)", "slice(5, 0, -1)", "slice(1, 2)", "set()", "1j"]
MUTABLE = ("io.", "bytearray(")
"""How the values start that a callee may change."""
KINDS = [*ORDINARY, "int", "int", "str", "str", "list"]
MODULES = ("array", "copy", "gc", "io", "pathlib", "pickle", "threading")
"""All that an invented program may use beside the library."""
DATA_MODULES = (
    "array", "collections", "copy", "datetime", "decimal", "fractions", "io", "ipaddress", "json", "math", "operator",
    "pathlib", "re", "string", "struct", "uuid", "weakref", "zoneinfo",
)  # fmt: skip
"""The standard modules that a program from a test or a docstring may use. They only make values."""
BUILTINS = (
    "abs", "bool", "bytearray", "bytes", "complex", "dict", "float", "frozenset", "hash", "int", "iter", "len", "list",
    "max", "memoryview", "min", "next", "object", "repr", "reversed", "set", "slice", "sorted", "str", "sum", "tuple",
)  # fmt: skip
"""Likewise for one from a test."""
_WORDS = {
    "int": "int integer supportsint supportsindex size index idx count length len n i num offset "
    "width height level pos start stop end axis",
    "float": "float double real number supportsfloat x y scale",
    "bool": "bool boolean flag",
    "str": "str string unicode text name key query pattern encoding mode s",
    "bytes": "bytes buffer bytearray data buf memoryview",
    "file": "file path filename fname where sink source stream fp io pathlike binaryio dest read write reader writer",
    "list": "list sequence iterable tuple array values items seq shape",
    "dict": "dict mapping map options metadata",
    "callable": "callable callback function func fn hook default handler predicate factory cb visitor",
}
_KIND_OF = {word: kind for kind, words in _WORDS.items() for word in words.split()}


@functools.lru_cache(maxsize=20_000)
def kinds_in(text: str) -> list[str]:
    return [_KIND_OF[word] for word in re.findall(r"[a-z]+", text.lower()) if word in _KIND_OF]


@functools.lru_cache(maxsize=20_000)
def names_in(text: str) -> list[str]:
    """Words that could be the names of classes."""
    return re.findall(r"[A-Za-z]\w+", text)
