"""NumPy arrays as source text. The items are a plain list, so they are mutated and shrunk like any other literal."""

from __future__ import annotations

import functools
import importlib
import itertools
import operator
import random
from typing import Any, NamedTuple, Sequence

from .array_hints import ArrayHint
from .literals import source_for

_DTYPES = ["float64"] * 5 + ["float32", "float32", "int64", "int64", "int32", "uint8", "uint32", "bool_"]
_RARE_DTYPES = [*_DTYPES, "int8", "int16", "uint16", "uint64", "float16", "complex128", "object_"]
_MAX_LISTED, _MAX_RANK, _MAX_LENGTH = 200, 4, 1024
_LAYOUTS = (
    "numpy.repeat({array}, 2, -1)[..., ::2]",  # strided
    "numpy.repeat({array}, 2, 0)[::2]",
    "{backwards}[::-1]",
    "{array}[..., ::-1]",
    "numpy.asfortranarray({array})",
    "numpy.broadcast_to({array}, {shape})",  # read-only
    "numpy.broadcast_to({array}[:1], {shape})",  # with a stride of 0
)


class LazyNumpy:
    """Stands for the module in programs, so that a search which makes no array never imports it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("numpy"), name)


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    items: tuple[Any, ...]
    """Row after row. They are repeated if there are too few."""

    @property
    def source(self) -> str:
        size = _size(self.shape)
        if not (size and self.items):
            return f"numpy.zeros({self.shape}, numpy.{self.dtype})"
        if size > _MAX_LISTED:
            return f"numpy.resize({Array(self.dtype, (len(self.items),), self.items).source}, {self.shape})"
        return f"numpy.array({source_for(self._nested())}, numpy.{self.dtype})"

    def _nested(self) -> Any:
        rows: list[Any] = list(itertools.islice(itertools.cycle(self.items), _size(self.shape)))
        for length in reversed(self.shape):
            rows = [rows[start : start + length] for start in range(0, len(rows), length)]
        return rows[0]

    def fits(self, hint: ArrayHint) -> bool:
        if hint.dtypes and self.dtype not in hint.dtypes:
            return False
        if hint.shape is None:
            return True
        return len(hint.shape) == len(self.shape) and all(a in (None, b) for a, b in zip(hint.shape, self.shape))


@functools.lru_cache(maxsize=2_000)
def array_in(source: str) -> Array | None:
    """The array that this text makes, whoever wrote or mutated it. None unless it is a modest one of numbers."""
    if not source.startswith("numpy."):
        return None
    try:
        made = eval(source, {"numpy": LazyNumpy()})
        dtype = {"bool": "bool_"}.get(made.dtype.name, made.dtype.name)
        if made.dtype.kind in "biufc" and 0 < made.ndim <= _MAX_RANK and max(made.shape) <= _MAX_LENGTH:
            return Array(dtype, made.shape, tuple(made.flat[:_MAX_LISTED].tolist()))
    except Exception:
        pass
    return None


class ArrayMaker:
    """Makes those of one call. `length` is what most of their lengths, and many of their integers, agree on."""

    def __init__(self, draw: random.Random, length: int | None = None) -> None:
        self._draw = draw
        self.length = draw.choice((2, 3, 3, 4, 4, 4, 6)) if length is None else length
        self._width = draw.choice((2, 2, 3, 3, self.length, 1, 4))

    def made(self, hint: ArrayHint) -> Array:
        draw = self._draw
        dtype = draw.choice(hint.dtypes or _DTYPES)
        wanted = hint.shape or (None,) * draw.choice((1, 1, 1, 2, 2) if "int" in dtype else (1, 1, 1, 2, 2, 2, 3))
        free = [self.length if draw.random() < 0.9 else self._width, *[self._width] * _MAX_RANK]
        shape = tuple(min(size or other, _MAX_LENGTH) for size, other in zip(wanted[:_MAX_RANK], free))
        return self.filled(dtype, shape, may_resize=wanted == (None,))

    def filled(self, dtype: str, shape: tuple[int, ...], *, may_resize: bool = False) -> Array:
        """Integers mostly make sense as indices into the other arrays, or as the bounds or sizes of their parts."""
        draw, length, count = self._draw, self.length, min(_size(shape), _MAX_LISTED)
        roll = draw.random()
        items: Sequence[Any]
        if dtype == "bool_":
            items = [draw.random() < 0.5 for _ in range(count)]
        elif "int" not in dtype:
            items = [place + 1.0 if roll < 0.3 else draw.randrange(40) / 4 for place in range(count)]
        elif may_resize and roll < 0.5:
            cut = draw.randint(1, max(1, length - 1))
            parts = [length], [length], [cut, length], [0, length], [0, cut, length], [cut, max(0, length - cut)]
            items = draw.choice(parts)
            shape = (len(items),)
        else:
            items = [
                place % max(1, length) if roll > 0.75 else draw.randrange(max(1, length)) for place in range(count)
            ]
        return Array(dtype, shape, tuple(items))

    def integer(self) -> int:
        return self._draw.choice((self.length, self.length, self.length - 1, self._width, 1))

    def resized(self, array: Array, old_length: int) -> Array:
        """For a call that had agreed on another length."""
        shape = tuple(self.length if size == old_length else size for size in array.shape[:1]) + array.shape[1:]
        if "int" in array.dtype and old_length in array.items:
            items = (self.length if each == old_length else min(each, self.length) for each in array.items)
            return Array(array.dtype, shape, tuple(items))
        return self.filled(array.dtype, shape)

    def odd(self, array: Array) -> str:
        """The source of one that differs in one of the ways that bindings forget to check."""
        draw, shape = self._draw, array.shape
        roll = draw.random()
        if roll < 0.35:
            rows = _size(shape[1:]) or 1
            backwards = [array.items[start : start + rows] for start in range(0, len(array.items), rows)][::-1]
            reverse = array._replace(items=tuple(itertools.chain(*backwards)))
            return draw.choice(_LAYOUTS).format(array=array.source, backwards=reverse.source, shape=shape)
        if roll < 0.65:
            axis = draw.randrange(len(shape))
            size = draw.choice((0, 0, 1, max(0, shape[axis] - 1), shape[axis] + 1, 300))
            other = (*shape[:axis], size, *shape[axis + 1 :])
            return array._replace(shape=other if _size(other) <= _MAX_LENGTH**2 else (0,)).source
        if roll < 0.75:
            return array._replace(shape=draw.choice(((), shape[1:], (*shape, 1), (_size(shape),), (0,)))).source
        if roll < 0.85 or not array.items:
            return self.filled(draw.choice(_RARE_DTYPES), shape).source
        items = list(array.items)
        items[draw.randrange(len(items))] = draw.choice(self._extremes(array.dtype))
        return array._replace(items=tuple(items)).source

    def _extremes(self, dtype: str) -> Sequence[float]:
        if "int" not in dtype:
            return float("nan"), float("inf"), -1.0, 0.0, 1e30
        values = 2 ** int(dtype.partition("int")[2])
        bounds = (values - 1,) if dtype.startswith("u") else (-1, values // 2 - 1, -values // 2)
        return (0, self.length, self.length + 1, *bounds)


def _size(shape: Sequence[int]) -> int:
    return functools.reduce(operator.mul, shape, 1)
