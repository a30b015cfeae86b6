"""Functions that take NumPy arrays."""

import ast
import random

import numpy as np
import pytest

from bindprobe.fuzzing.target import array_hints
from bindprobe.fuzzing.target.array_calls import Mending
from bindprobe.fuzzing.target.arrays import Array, ArrayMaker
from bindprobe.fuzzing.target.parameters import Parameter, overloads, read_stub
from fuzz.fuzzed import fuzz, titles
from support import write

N = None


@pytest.mark.parametrize(
    ("parameter", "dtypes", "shape"),
    [
        ("points: numpy.ndarray[numpy.float32]", ("float32",), None),
        ("points: numpy.ndarray[numpy.float64[m, 3], flags.writeable]", ("float64",), (N, 3)),
        ('points: typing.Annotated[numpy.typing.NDArray[numpy.int32], "[3, 1]"]', ("int32",), (3, 1)),
        ("points: typing.Annotated[numpy.typing.ArrayLike, numpy.uint32]", ("uint32",), None),
        ("points: ndarray[dtype=float32, shape=(*, 2), order='C', device='cpu']", ("float32",), (N, 2)),
        ("points: numpy.ndarray[dtype=uint8, shape=(*)]", ("uint8",), (N,)),
        ("const float[:, ::1] points", ("float32",), (N, N)),
        ("points: 'unsigned int[:]'", ("uint32",), (N,)),
    ],
)
def test_a_signature_gives_dtype_and_shape(parameter, dtypes, shape):
    thing = type("Native", (), {"__doc__": f"area({parameter}, scale: float = 1.0) -> float"})()
    ((points, scale),) = overloads("area", thing, [])
    assert (points.name, points.is_required, scale.is_required) == ("points", True, False)
    assert array_hints.in_signature(points.hint) == (dtypes, shape)
    assert array_hints.in_signature(scale.hint) is None


@pytest.mark.parametrize(
    ("annotation", "shape"),
    [
        ("Annotated[NDArray[numpy.float32], dict(shape=(None, 2))]", (N, 2)),
        ("Annotated[ArrayLike, dict(dtype='float32', shape=(None,))]", (N,)),
        ("np.ndarray[tuple[int, Literal[3]], np.dtype[np.float32]]", (N, 3)),
        ("np.ndarray[tuple[int, ...], np.dtype[np.float32]]", None),
    ],
)
def test_a_stub_gives_dtype_and_shape(annotation, shape):
    ((_, (points,)),) = read_stub(ast.parse(f"def area(points: {annotation}): ..."))
    assert array_hints.in_signature(points.hint) == (("float32",), shape)


@pytest.mark.parametrize(
    ("message", "dtypes", "shape"),
    [
        ("Buffer dtype mismatch, expected 'float' but got 'double'", ("float32",), None),
        ("Buffer dtype mismatch, expected 'const unsigned char' but got 'long'", ("uint8",), None),
        ("Buffer has wrong number of dimensions (expected 2, got 1)", (), (N, N)),
        ("array has incorrect number of dimensions: 1; expected 2", (), (N, N)),
        ("dimensionality mismatch: from=1, to=3", (), (N, N, N)),
        ("type mismatch: from=int64, to=float32", ("float32",), None),
        ("weights must be one-dimensional!", (), (N,)),
        ("x must be a 2D array of float64, not 1D", ("float64",), (N, N)),
        ("Expected shape (n, 2), got (3, 4)", (), (N, 2)),
        ("points must be an Nx3 array", (), (N, 3)),
        ("The second dimension of points is not 2!", (), (N, 2)),
        ("x and y must have the same length", (), None),
    ],
)
def test_an_error_says_what_was_wanted(message, dtypes, shape):
    assert array_hints.in_error(message) == (dtypes, shape)


def test_odd_arrays_include_every_layout():
    maker, usual = ArrayMaker(random.Random(1), 3), Array("float32", (3, 2), (1.0, 2.0, 3.0, 4.0, 5.0, 6.0))
    arrays = [eval(maker.odd(usual), {"numpy": np}) for _ in range(300)]
    same = [each for each in arrays if each.tolist() == [[1, 2], [3, 4], [5, 6]]]
    assert {(0, 2), (3, 0), ()} <= {each.shape for each in arrays}
    assert {(16, 8), (16, 4), (-8, 4), (4, 12)} <= {each.strides for each in same}
    assert any(each.flags.c_contiguous and not each.flags.writeable for each in same)


MESH = """
import ctypes
def _view(array, dtype, name, rank):
    if type(array).__name__ != "ndarray":
        raise TypeError(f"Argument has incorrect type (expected numpy.ndarray, got {type(array).__name__})")
    if array.ndim != rank:
        raise ValueError(f"Buffer has wrong number of dimensions (expected {rank}, got {array.ndim})")
    if array.dtype != dtype:
        raise ValueError(f"Buffer dtype mismatch, expected '{name}' but got '{array.dtype}'")
def split(p, q, r):
    _view(p, "float32", "float", 2), _view(q, "uint16", "unsigned short", 1), _view(r, "float64", "double", 1)
    if p.shape[1] != 7: raise ValueError("p must have shape (n, 7)")
    if not len(q) or q[-1] != len(p) or len(r) != len(p): raise ValueError("The sizes do not agree")
    if r.strides[0] < 0: ctypes.string_at(8)
"""


def test_each_error_is_used_to_mend_the_call():
    library, returned = {}, 0
    exec(MESH, library)
    for seed in range(20):
        mending = Mending(random.Random(seed), (("", ("literal", "[1]")),) * 3, "")
        while not mending.is_stuck:
            try:
                library["split"](*(eval(source, {"numpy": np}) for _, (_, source) in mending.arguments))
            except (TypeError, ValueError) as error:
                mending.message = str(error)
                mending.arguments = mending.mended([Parameter(name, "") for name in "pqr"]) or mending.arguments
            else:
                returned += 1
                break
    assert returned >= 5  # A search starts afresh when it is stuck.


@pytest.mark.wide
@pytest.mark.slow
def test_errors_lead_to_a_call_that_returns_and_then_to_the_fault_behind_it(tmp_path):
    write(tmp_path / "lib/mesh.py", MESH)
    _, document = fuzz("mesh", tmp_path / "lib", tmp_path / "corpus", 200)
    assert titles(document) == ["SIGSEGV in mesh.split"]
    assert "::-1]" in document["outcomes"][0]["script"]["text"]
