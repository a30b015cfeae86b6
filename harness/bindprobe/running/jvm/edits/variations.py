"""Java cases that differ from a failing one in a single value, and a way to see that the failing call still runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from bindprobe.model.outcome import Outcome
from bindprobe.running.edits.reader import VISITS_MARK, Value, Variation, neighbours, plainer_texts
from bindprobe.running.jvm.edits import dependence
from bindprobe.running.jvm.edits.names import is_written, names_in
from bindprobe.running.jvm.edits.syntax import Node, Source
from bindprobe.running.jvm.edits.unwrapping import in_place_of

# Their arguments say how often, how long or from where, and so move time and memory, whatever the library is given.
_NOT_INPUTS = re.compile(r"sleep|print\w*|\w*Random|setSeed|load|loadLibrary|forName|getDeclared\w+|createTemp\w+")
_EXTREME = re.compile(r"(?:Integer|Long|Short|Byte|Float|Double)\.(?:M(?:AX|IN)_VALUE|NaN|\w+_INFINITY)")
_INTEGERS = ("decimal_integer_literal", "hex_integer_literal", "binary_integer_literal")
_ORDINARY = ("1", '"a"', "new byte[1]")
_COUNTER = f"""
class BindprobeVisits {{
    static final long[] COUNTS = new long[2];
    static void visit(int place) {{
        long count = ++COUNTS[place];
        if (count < 64 || count % (Long.highestOneBit(count) >> 3) == 0)
            System.err.println("\\n{VISITS_MARK} " + COUNTS[0] + " " + COUNTS[1]);
    }}
}}
"""


@dataclass(frozen=True, slots=True)
class _JavaValue(Value):
    source: Source
    node: Node

    @property
    def number(self) -> int | float | None:
        digits = self.node.text.replace("_", "").replace(" ", "")
        kind = (self.node.get("operand") or self.node).kind
        if kind in _INTEGERS:
            return int(digits.rstrip("lL"), 0)
        return float(digits.rstrip("fFdD")) if kind == "decimal_floating_point_literal" else None

    def variations(self) -> Iterator[Variation]:
        return map(self.replaced_by, dict.fromkeys(self._siblings()))

    def replaced_by(self, code: str) -> Variation:
        """A number keeps the suffix that gives its type."""
        old, number = self.node.text, self.number
        suffix = old[-1] if number is not None and old[-1] in ("lL" if isinstance(number, int) else "fF") else ""
        text = self.source.changed([self.node.becomes(code + suffix)])
        return Variation(text, self.source.line_of(self.node.start), old, code + suffix, -old.count("\n"))

    def _siblings(self) -> Iterator[str]:
        code, kind = self.node.text, self.node.kind
        if (number := self.number) is not None:
            yield from map(repr, neighbours(number))
        elif kind in ("true", "false"):
            yield "true" if kind == "false" else "false"
        elif kind == "string_literal":
            yield from (f'"{each}"' for each in plainer_texts(code[1:-1]))
        elif _EXTREME.fullmatch(code):
            yield from (f"{code} - 1" if "MAX" in code else f"{code} + 1", "1") if "_VALUE" in code else ("1",)
        else:  # null: an ordinary value, or an object that is made from ordinary ones
            yield from (*_ORDINARY[1:], "new int[1]")
            if stated := self.node.get("type"):
                lists = (each for length in range(3) for each in product(_ORDINARY, repeat=length))
                yield from (f"new {stated.text}({', '.join(each)})" for each in lists)


def values_behind(source: Source, outcome: Outcome) -> list[Value]:
    """Those that look unusual first. There are none unless a call of a library failed, on its own judgement."""
    found, nodes = dependence.slice_of(source, outcome)
    if found.is_own_verdict or not found.library_calls:
        return []
    steering = _steering(source)
    values = [_JavaValue(source, node) for node in nodes if _is_value(node) and node not in steering]
    values.sort(key=lambda each: (not _is_unusual(each), abs(source.line_of(each.node.start) - (outcome.line or 0))))
    return list(values)


def _is_value(node: Node) -> bool:
    if _is_wrapped_literal(node.parent):
        return False
    is_literal = node.kind.endswith("_literal") and node.kind not in ("class_literal", "character_literal")
    is_extreme = node.kind == "field_access" and bool(_EXTREME.fullmatch(node.text))
    is_plain = is_literal and not node.kind.startswith(("octal", "hex_floating"))
    return is_plain or is_extreme or node.kind in ("true", "false") or _is_wrapped_literal(node)


def _is_wrapped_literal(node: Node) -> bool:
    """`-1`, or `(Type) null`."""
    if node.kind == "cast_expression":
        return node["value"].kind == "null_literal"
    is_negative = node.kind == "unary_expression" and node["operator"].text == "-"
    return is_negative and node["operand"].kind in (*_INTEGERS, "decimal_floating_point_literal")


def _is_unusual(value: _JavaValue) -> bool:
    if (number := value.number) is not None:
        return not 0 < number < 100
    return value.node.text == '""' or value.node.kind in ("null_literal", "cast_expression", "field_access")


def _steering(source: Source) -> set[Node]:
    """Whatever decides which statements run, and how often, with the values of the variables that it reads."""
    names = names_in(source)
    waiting = [node for node in source.nodes if node.field in ("condition", "init", "update")]
    for call in source.of_kind("method_invocation", "object_creation_expression"):
        if _NOT_INPUTS.fullmatch((call.get("name") or call["type"]).text):
            is_print = call["name"].text.startswith("print")
            waiting += (each for each in call["arguments"].parts if not (is_print and each.children))
    found: set[Node] = set()
    while waiting:
        for node in set(waiting.pop().walk()) - found:
            found.add(node)
            for variable in filter(names.is_variable, names.targets.get(node, ())):
                waiting += [*variable.node.all("value"), *(use.parent for use in variable.uses if is_written(use))]
    return found


def counting_visits(source: Source, line: int) -> str:
    """The case, made to report how often it starts the statement at `line`, and how often it ends it."""
    statement = source.item_at(line)
    assert statement
    while len(inner := [*statement.all("body"), *statement.all("consequence")]) == 1 and inner[0].kind != "block":
        statement = inner[0]  # the statement of a loop or a condition that has no braces
    start, end = "BindprobeVisits.visit(0);", "BindprobeVisits.visit(1);"
    # What follows a `return` never runs. If it ends otherwise than by returning, the run does not pass.
    code = start + end + statement.text if statement.kind == "return_statement" else start + statement.text + end
    return source.changed([in_place_of(source, statement, code)]) + _COUNTER
