"""Cython's frames, shown as their author wrote them."""

from dataclasses import replace

import pytest

import bindprobe
from bindprobe.diagnosis.hints import advise
from bindprobe.identity.cython import source_of, written_name
from bindprobe.model.outcome import Frame, Listing, Outcome, Variable, Verdict
from bindprobe.report import excerpts
from bindprobe.report.headlines import headline
from support import need_python, write

GENERATED = [
    "static PyObject *__pyx_f_6shapes_3Foo_foo(struct __pyx_obj_6shapes_Bar *__pyx_v_bar) {",
    '  /* "shapes.pyx":12',
    " *     cdef foo(self, Bar bar):",
    " *         cdef int total = 2",
    " *         total += bar.bar()             # <<<<<<<<<<<<<<",
    " *         return total",
    "*/",
    "  __pyx_t_1 = ((struct __pyx_vtabstruct_6shapes_Bar *)__pyx_v_bar->__pyx_vtab)->bar(__pyx_v_bar);",
    "}",
    "static void __pyx_tp_dealloc_6shapes_Foo(PyObject *o) {",
    "  __pyx_pw_6shapes_3Foo_3__dealloc__(o);",
    "}",
]
FOO = Frame("native", "__pyx_f_6shapes_3Foo_foo", "shapes.so", "shapes.c", 8)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__pyx_f_3pkg_4util_read_all", "pkg.util.read_all"),
        ("__pyx_pf_3pkg_4util_first", "pkg.util.first"),
        ("__pyx_pf_3pkg_4util_4read_all", "pkg.util.read_all"),
        ("__pyx_pw_3pkg_4util_5crc32_2", "pkg.util.crc32_2"),
        ("__pyx_pf_3pkg_4util_3Foo___init__", "pkg.util.Foo.__init__"),
        ("__pyx_pf_3pkg_4util_3Foo_4__eq__", "pkg.util.Foo.__eq__"),
        ("__pyx_pf_3pkg_4util_3Foo_4html___get__", "pkg.util.Foo.html.__get__"),
        ("__pyx_setprop_3pkg_4util_3Foo_inner_html", "pkg.util.Foo.inner_html.__set__"),
        ("__pyx_fuse_0_1__pyx_pw_3pkg_4util_53add", "pkg.util.add"),
        ("__pyx_mp_ass_subscript_3pkg_4util_Foo", "pkg.util.Foo.mp_ass_subscript"),
        ("__pyx_pymod_exec_util", "__pyx_pymod_exec_util"),
        ("__pyx_f_99cut", "__pyx_f_99cut"),
    ],
)
def test_a_function_has_the_name_that_it_was_written_with(symbol, name):
    assert written_name(symbol, "util.cpython-311-x86_64-linux-gnu.so") == name


def test_only_a_line_inside_the_frames_own_function_is_traced_back():
    source = source_of(FOO, GENERATED)
    assert (source.path, source.start, source.line) == ("shapes.pyx", 10, 12)
    assert source_of(replace(FOO, line=11), GENERATED) is None
    assert source_of(replace(FOO, function="__pyx_tp_dealloc_6shapes_Foo", line=11), GENERATED) is None


@pytest.mark.parametrize("value", ["0x959cc0 <NoneType>", "0x7f10 <shapes.Bar>"])
def test_a_crash_in_a_helper_is_shown_at_the_authors_line(value):
    helper = Frame("native", "__Pyx_PyObject_GetAttrStr", "shapes.so", "shapes.c", 900)
    variables = Variable("__pyx_v_bar", value), Variable("__pyx_t_1", "0")
    own = replace(FOO, source_text=GENERATED[7], variables=variables, cython_source=source_of(FOO, GENERATED))
    listing = Listing("shapes.c", 900, ("return tp->tp_getattro(obj, attr_name);",))
    crash = Outcome(Verdict.CRASH, "case.py", frames=(helper, own), culprit=helper, culprit_source=listing)
    assert headline(crash) == "case.py crashes in shapes.Foo.foo"
    assert list(excerpts.value_lines(crash, 3))[2:] == [
        ">   12 |         total += bar.bar()",
        "    13 |         return total",
        "shapes.Foo.foo  shapes.pyx:12 as shapes.c:8 shapes.so",
        f"    bar = {value}",
    ]
    assert any(hint.text.startswith("`bar` is None") for hint in advise(crash).hints) is ("None" in value)


@pytest.mark.downloads
@pytest.mark.wide
def test_a_real_wheel_that_ships_its_c(tmp_path):
    code = "from selectolax.lexbor import LexborHTMLParser\nLexborHTMLParser('').root.parent.attributes"
    case = write(tmp_path / "case.py", code)
    outcome = bindprobe.run(case, requirements="selectolax==0.3.29", python=need_python("3.11"))
    source = next(frame.cython_source for frame in outcome.frames if frame.cython_source)
    assert source.path == "selectolax/lexbor/node.pxi"
    assert source.lines[source.line - source.start].strip() == "key = lxb_dom_attr_local_name_noi(attr, &str_len)"
