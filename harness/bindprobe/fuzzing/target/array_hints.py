"""What a signature, a docstring or an error message says of the array that a parameter takes."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple, Optional, Tuple

Shape = Tuple[Optional[int], ...]
"""None is a dimension of any length."""

_NAMES_OF_DTYPES = {
    "float64": "double float64_t f64 float_t", "float32": "single float32_t f32", "float16": "half",
    "complex128": "complex complex128_t", "complex64": "complex64_t", "bool_": "bool boolean npy_bool",
    "int64": "long int64_t i64 intp intp_t ssize_t py_ssize_t int_t integer integers", "int32": "intc int32_t i32",
    "int16": "short int16_t i16", "int8": "char int8_t i8",
    "uint64": "uint64_t u64 size_t uintp", "uint32": "uint32_t u32", "uint16": "uint16_t u16", "uint8": "uint8_t u8",
}  # fmt: skip
_DTYPE_OF = {name: dtype for dtype, names in _NAMES_OF_DTYPES.items() for name in (dtype, *names.split())}
_IN_C = {"float": "float32", "int": "int32"}
_IN_PYTHON = {"float": "float64", "floats": "float64", "int": "int64", "ints": "int64"}
_TYPE_CODES = {"d": "float64", "f": "float32", "i": "int32", "l": "int64", "D": "complex128", "F": "complex64"}
_RANKS = {"one": 1, "two": 2, "three": 3, "four": 4}

_MEMORY_VIEW = re.compile(r"\w ?\[(\s*::?\s*1?\s*(?:,\s*::?\s*1?\s*)*)\]")
_ARRAY = re.compile(r"ndarray|array[-_ ]?like|numpy[. ]array|\d-?d array|rank-\d array|array,? (?:of )?shape", re.I)
_ARRAY_IN_AN_ERROR = re.compile(
    r"ndarray|numpy[. ]array|PyArray|dtype|dimension|\bndim\b|contiguous|\bshape\b|\b[1-4]-?d\b|'astype'", re.I
)
_NOT_AN_ARRAY = re.compile(
    r"bytes-like|buffer (?:interface|protocol)|has no attribute|incorrect type|cannot be converted|must be an? .*array"
    r"|expected .*array|must be numpy",
    re.I,
)
_SIZE = r"(?:-?\w+|\*|\?|:)"
_SHAPE = re.compile(rf"(?<![a-z])\(\s*(\*|(?:{_SIZE}\s*,\s*)+{_SIZE}?)\s*\)|\[({_SIZE}(?:, *{_SIZE})*)\]", re.I)
_PRODUCT = re.compile(r"\b([a-z\d])\s?(?:x|-by-| by )\s?(\d|[nmk])\b", re.I)
_RANK = re.compile(
    r"\b([1-4]|one|two|three|four)[- ]?(?:d\b|dim)"
    r"|(?:ndim|rank|dimensions)\W+(?:(?:must|should) be |expected )?([1-4])\b",
    re.I,
)
_WIDTH = re.compile(r"\b(\d+) columns|(?:second|last|trailing) (?:dimension|axis)\D*(\d+)|shape\[-?1\]\D*(\d+)", re.I)
# Only the part of a message that says what was wanted is read.
_WHAT_WAS_GIVEN = re.compile(
    r"\b(?:got|found|given|received|but (?:is|was|has)|instead of)\b.*?(?=expected|$)|, not\b.*|\bfrom[= ].*?\bto\b"
    r"|(?<=dimensions:) \d+;|'[\w.]+' object",
    re.I,
)


class ArrayHint(NamedTuple):
    dtypes: tuple[str, ...] = ()
    shape: Shape | None = None


def mentions_an_array(hint: str) -> bool:
    return bool(_ARRAY.search(hint) or _MEMORY_VIEW.search(hint))


@functools.lru_cache(maxsize=20_000)
def in_signature(hint: str) -> ArrayHint | None:
    """None unless it is that of an array."""
    if view := _MEMORY_VIEW.search(hint):
        return ArrayHint(_dtypes(hint, _IN_C), (None,) * (view[1].count(",") + 1))
    if not _ARRAY.search(hint):
        return None
    exact = _dtypes(hint, {})  # An `int` may be that of a stub's shape.
    return ArrayHint(exact or _dtypes(hint, _IN_PYTHON), _shape(hint))


@functools.lru_cache(maxsize=20_000)
def is_about_arrays(message: str) -> bool:
    return bool(_ARRAY_IN_AN_ERROR.search(message))


def asks_for_an_array(message: str) -> bool:
    """Whether the call was given something else in the place of one."""
    return bool(_NOT_AN_ARRAY.search(message)) and "ndarray' object" not in message


@functools.lru_cache(maxsize=2_000)
def in_error(message: str) -> ArrayHint:
    """The dtype and the shape that it asks for, if any."""
    wanted = _WHAT_WAS_GIVEN.sub(" ", message)
    if rank := re.search(r"dimensionality mismatch\W+([1-4])", wanted):
        return ArrayHint(shape=(None,) * int(rank[1]))
    is_of_dtype = re.search(r"type|array|must be", wanted)
    return ArrayHint(
        _dtypes(wanted, _IN_C if "Buffer" in wanted else _IN_PYTHON) if is_of_dtype else (), _shape(wanted)
    )


def _dtypes(text: str, dialect: dict[str, str]) -> tuple[str, ...]:
    """`float` and `int` are narrower in C than in Python."""
    if (typecode := re.search(r"array\('(\w)'\)", text)) and typecode[1] in _TYPE_CODES:
        return (_TYPE_CODES[typecode[1]],)
    text = text.lower().replace("double complex", "complex128").replace("float complex", "complex64")
    found = []
    for unsigned, word in re.findall(r"(unsigned )?(?:long (?=long))?(\w+)", text):
        if dtype := _DTYPE_OF.get(word) or dialect.get(word):
            found.append(f"u{dtype}" if unsigned and dtype.startswith("int") else dtype)
    return tuple(dict.fromkeys(found))


def _shape(text: str) -> Shape | None:
    if width := _WIDTH.search(text):
        return None, int(width[1] or width[2] or width[3])
    for found in _SHAPE.finditer(text):
        sizes = re.findall(_SIZE, found[1] or found[2])
        if not any(each.lower() in _DTYPE_OF or each in _IN_PYTHON or each == "Any" for each in sizes):
            return tuple(map(_length, sizes))
    if product := _PRODUCT.search(text):
        return _length(product[1]), _length(product[2])
    if rank := _RANK.search(text):
        word = (rank[1] or rank[2]).lower()
        return (None,) * (_RANKS.get(word) or int(word))
    return None


def _length(size: str) -> int | None:
    return int(size) if size.isdecimal() else None
