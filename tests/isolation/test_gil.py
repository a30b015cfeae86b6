"""A crash inside Python's C API says so if the library had called it without the GIL, and only then."""

import subprocess

import pytest

import bindprobe
from bindprobe.report import wording
from support import need, need_python, write

SOURCE = """
#include <pthread.h>
extern void *PyExc_ValueError;
void PyErr_SetString(void *, const char *), PyEval_RestoreThread(void *);
long PyObject_Size(void *);
void *raises(void *unused) { PyErr_SetString(PyExc_ValueError, "no"); return 0; }
void raises_in_a_thread(void) { pthread_t thread; pthread_create(&thread, 0, raises, 0); pthread_join(thread, 0); }
long measures_rubbish(void) { return PyObject_Size((void *)16) + 1; }
int restores_rubbish(void) { PyEval_RestoreThread((void *)16); return 0; }
int reads_null(void) { return *(volatile int *)0; }
"""


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gil")
    library = folder / "libhasty.so"
    subprocess.run([need("gcc"), "-shared", "-fPIC", write(folder / "hasty.c", SOURCE), "-o", library], check=True)

    def run(loader, function, **options):
        script = write(folder / "case.py", f"import ctypes\nctypes.{loader}({str(library)!r}).{function}()")
        outcome = bindprobe.run(script, **options)
        assert outcome.verdict == "crash"
        return outcome

    return run


@pytest.mark.parametrize("function", ["raises", "raises_in_a_thread"])
def test_a_call_without_the_gil_is_named(crash, function):
    outcome = crash("CDLL", function)
    assert outcome.message == "The library called Python's C API without holding the GIL."
    assert "without the GIL" in outcome.hints[0].text
    assert wording.cause(outcome).startswith(outcome.message) and "not found" not in wording.cause(outcome)


@pytest.mark.parametrize(
    ("loader", "function"), [("PyDLL", "measures_rubbish"), ("CDLL", "restores_rubbish"), ("CDLL", "reads_null")]
)
def test_other_crashes_are_not_put_down_to_the_gil(crash, loader, function):
    assert crash(loader, function).message is None


@pytest.mark.wide
@pytest.mark.parametrize(("python", "is_named"), [("3.15", True), ("3.14t", False)])
def test_on_later_pythons(crash, python, is_named):
    assert crash("PyDLL", "measures_rubbish", python=need_python(python)).message is None
    assert bool(crash("CDLL", "raises", python=python).message) == is_named
