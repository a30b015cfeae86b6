"""The rewrites of Java and Scala, with no JVM. The tests of `reduce` run them for real."""

import math
import textwrap

import pytest

from bindprobe.model.outcome import Outcome, Script, Verdict
from bindprobe.reduction.shrinker import Shrinker
from bindprobe.running.jvm.edits import methods, scala_unwrapping, unwrapping, variables
from bindprobe.running.jvm.edits.grammar import JAVA, SCALA
from bindprobe.running.jvm.edits.layout import laid_out
from bindprobe.running.jvm.edits.syntax import parse
from bindprobe.running.languages import language_of

java, scala = language_of("Case.java"), language_of("Case.scala")


def in_main(body, members=""):
    return f"class Case {{ {members}\nstatic void main(String[] args) {{\n{textwrap.dedent(body).strip()}\n}} }}\n"


def layout(text, grammar=JAVA):
    return laid_out(parse(text, grammar))


def rewritten(rewrites, text, grammar=JAVA):
    return [layout(each.text(), grammar) for each in rewrites(parse(layout(text, grammar), grammar))]


def failure(text, line, verdict=Verdict.ERROR):
    return Outcome(verdict, line=line, exception="java.io.IOException", script=Script("/Case.java", text))


def test_the_layout_keeps_texts_and_what_the_grammar_lacks():
    source = (
        "\ufeffimport module java.base;\r\nimport a.Unused;\r\nvoid main() { // é\r\n"
        'f("é // ;",\r\n """\r\n  a\r\n\r\n"""'
        "); /* b */ g()\r\n   .h(); }"
    )
    assert java.parse(source.encode(), "Case.java").text() == (
        'import module java.base;\nvoid main() {\n    f("é // ;", """\n  a\n\n""");\n    g().h();\n}\n'
    )


@pytest.mark.parametrize(
    ("statement", "inner"),
    [
        ("for (int i = 2; i < 9; i++) { f(i); }", "int i = 2; f(i);"),
        ('for (String s : List.of("a", "b")) f(s);', 'String s = "b"; f(s);'),
        ("try (A a = f(); B b = g(a)) { h(b); }", "A a = f(); B b = g(a); h(b); b.close(); a.close();"),
        ("try (A a = f()) { B b = g(a); return b; }", "A a = f(); B b = g(a); a.close(); return b;"),
        ("if (a) f(); else { g(); }", "g();"),
        ("switch (a) { case 1: f(); break; default: g(); }", "f();"),
        ("pool.submit(() -> f());", "f();"),
    ],
)
def test_unwrapping(statement, inner):
    assert layout(in_main(inner)) in rewritten(unwrapping.unwrappings, in_main(statement))


def test_an_inlined_method_keeps_its_names_apart():
    text = in_main("int n = g(); Db db = open(n + 1); db.use(n);", "static Db open(int n) { Db d = f(n); return d; }")
    assert rewritten(methods.inlined_methods, text)[0] == layout(
        in_main("int n = g(); int n2 = n + 1; Db db = f(n2); db.use(n);")
    )


def test_a_class_with_one_object_is_dissolved():
    store = "static class Store { final Db db; Store(Db db) { this.db = db; } void stop() { db.close(); } }"
    text = rewritten(methods.dissolved_classes, in_main("Store store = new Store(f()); store.stop();", store))[0]
    assert text == layout(in_main("Db db = f(); db2 = db; db2.close();", "static Db db2;"))


def test_an_inlined_variable_keeps_its_type_and_how_often_it_is_made():
    text = in_main("long n = 8; int[] a = {1}; Db db = f(); g(n, a); while (h()) db.use();")
    results = "".join(rewritten(variables.inlined_variables, text))
    assert "g(8L, a)" in results and "g(n, new int[] {1})" in results and "f().use" not in results


def test_scala_is_unwrapped_at_its_own_indentation():
    text = "@main def run(): Unit =\n  for n <- 1 to 3 do\n    if n > 0 then\n      f(n) // why\n    g()\n"
    expected = "@main def run(): Unit =\n  val n = 1\n  if n > 0 then\n    f(n)\n  g()\n"
    assert expected in rewritten(scala_unwrapping.unwrappings, text, SCALA)


def test_the_slice_has_what_the_failing_call_depends_on():
    text = in_main("""
        int size = 7, other = 9;
        Db db = Db.open("a");
        Cache cache = new Cache(11);
        db.limit(13);
        System.out.println(db.name());
        db.read(size);
        db.limit(17);
        """)
    found = java.reader().slice_of(failure(text, 8))
    assert {"7", '"a"', "13"} <= set(found.terms) and not {"11", "17", "name"} & set(found.terms)
    assert found.library_calls == {"open", "limit", "read"}


def test_only_values_that_reach_the_library_are_varied():
    text = in_main("int turns = 5;\nfor (int i = 0; i < turns; i++) Db.read(-4L, (Key) null);")
    values = java.reader().values_behind(failure(text, 4, Verdict.CRASH))
    variations = [[each.new for each in value.variations()] for value in values]
    assert len(variations) == 2 and variations[0][0] == "-3L" and "new Key()" in variations[1]


def test_a_statement_is_left_out_or_caught():
    text = in_main("f();\ng(1,\n  2);\nh();")
    assert java.without_statement(text, 5) == text.replace("g(1,\n  2);", "\n")
    assert java.without_statement(text, 2) is None
    others = 'if (!refusal.toString().equals("java.io.IOException")) throw refusal;'
    handler = f'catch (Exception refusal) {{ {others} System.out.println("refused: " + refusal); }}'
    assert java.catching(text, failure(text, 4)) == layout(in_main(f"f(); try {{ g(1, 2); h(); }} {handler}"))
    assert scala.without_statement("object A extends App {\n  f()\n  g()\n}\n", 2).split("\n")[1:3] == ["  ()", "  g()"]


def test_a_seed_is_added_and_never_dropped():
    text = in_main("Random a = new Random(), b = new java.util.Random(System.nanoTime());")
    seeded = java.reader().seeded(text, [], 3)
    assert "Random(3)" in seeded and "Random(4)" in seeded
    assert not java.parse(seeded, "Case.java").can_replace(seeded, text)


def test_deep_nesting_is_no_obstacle():
    text = layout(in_main("f(" + " + ".join(["a"] * 1500) + ");\nboom();"))

    class Judge:
        jobs = 1

        def judge(self, texts):
            return [outcome if "boom();" in each else None for each in texts]

    outcome = failure(text, 4, Verdict.CRASH)
    shrinker = Shrinker(text, outcome, Judge(), math.inf)
    assert shrinker.run() and shrinker.history[-1] == layout(in_main("boom();"))


def test_an_argument_that_is_only_printed_is_not_in_the_slice():
    text = in_main("run(Db.count(5), 6);", "static void run(int a, int b) { System.out.println(a); Db.read(b); }")
    terms = java.reader().slice_of(failure(text, 3)).terms
    assert "6" in terms and "5" not in terms


@pytest.mark.parametrize(
    ("after", "drops"),
    [
        ("Dict d = new Dict(1); long p = Lib.make(); Lib.free(p);", True),
        ("new Dict(1).close(); Lib.make();", True),
        ("Dict d = new Dict(1); d.close(); Lib.free(Lib.make());", False),
        ("new Dict(1).close();", False),
    ],
)
def test_what_was_closed_stays_closed(after, drops):
    before = in_main("try (Dict d = new Dict(1)) { long p = Lib.make(); Lib.free(p); }")
    assert java.reader().drops_a_release(before, in_main(after)) == drops


def test_what_scala_closed_stays_closed():
    before, after = (f"object A extends App {{\n  val d = new Dict(1)\n  {last}\n}}\n" for last in ("d.close()", "()"))
    assert scala.reader().drops_a_release(before, after) and not scala.reader().drops_a_release(before, before)
