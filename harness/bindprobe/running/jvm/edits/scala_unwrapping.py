"""Rewrites of Scala that put what is inside a statement in its place."""

from __future__ import annotations

from collections.abc import Iterator

from bindprobe.running.jvm.edits.names import names_in
from bindprobe.running.jvm.edits.syntax import Node, Rewrite, Source

_BLOCKS = ("block", "indented_block")


def unwrappings(source: Source) -> Iterator[Rewrite]:
    for item in source.items:
        for number, (opening, body) in enumerate(_contents(source, item)):
            code = _joined(source, item, [*opening, *_statements(source, body, item)])
            yield source.rewrite(("unwrap", item.label, number), item.becomes(code), flattens=True)


def inlined_methods(source: Source) -> Iterator[Rewrite]:
    """A method's body in place of its only call, where that is a statement or the value of a variable."""
    names = names_in(source)
    for method in source.of_kind("function_definition"):
        declaration = names.of(method)
        if not declaration or len(declaration.possible_uses) != 1 or names.may_be_called_from_outside(method):
            continue
        call = declaration.possible_uses[0].parent
        item, parameters, arguments = source.item_of(call), method["parameters"].parts, call["arguments"].parts
        if method.holds(call) or call not in (item, item.get("value")) or len(parameters) != len(arguments):
            continue
        pairs = ((parameter["name"].text, each.text) for parameter, each in zip(parameters, arguments, strict=True))
        lines = [f"val {name} = {value}" for name, value in pairs if name != value]
        lines += _statements(source, method["body"], item)
        if call is not item and lines:
            is_declared = lines[-1] == item["pattern"].text
            lines[-1:] = [] if is_declared else [source.text[item.start : call.start] + lines[-1]]
        yield source.rewrite(("inline", method.label), method.becomes(""), item.becomes(_joined(source, item, lines)))


def _contents(source: Source, item: Node) -> Iterator[tuple[list[str], Node]]:
    """Each body, after the statements that it needs."""
    match item.kind:
        case "block":
            yield [], item
        case "if_expression":
            yield from (([], each) for each in [*item.all("consequence"), *item.all("alternative")])
        case "while_expression" | "do_while_expression" | "try_expression":
            yield [], item["body"]
            yield from (([item["body"].text], each.parts[0]) for each in item.all("finally_clause") if each.parts)
        case "for_expression":
            yield [], item["body"]
            generators = [each.parts for each in item["enumerators"].parts if len(each.parts) > 1]
            yield [f"val {name.text} = {_first_of(values)}" for name, values, *_ in generators], item["body"]
        case "match_expression":
            yield from (([], each) for each in item["body"].parts)
        case "val_definition" | "var_definition":
            if not any(each.uses for each in names_in(source).within(item["pattern"])):
                yield [], item["value"]
        case "call_expression":
            yield from _arguments(item)


def _arguments(call: Node) -> Iterator[tuple[list[str], Node]]:
    """The block or function that a call is given, as by `foreach`, or a call among its arguments."""
    arguments, function = call["arguments"], call["function"]
    closure = next((each for each in arguments.parts if each.kind == "lambda_expression"), None)
    if not closure:
        inner = [arguments] if arguments.kind == "block" else arguments.all("call_expression")
        yield from (([], each) for each in inner)
        return
    name, body = closure["parameters"].text, closure.parts[-1]
    yield [], body
    if function.kind == "field_expression":
        yield [f"val {name} = {_first_of(function['value'])}"], body
    elif given := function["arguments"].parts:  # as in `Using.resource(open()) { each => ... }`
        yield [f"val {name} = {given[0].text}"], body


def _first_of(values: Node) -> str:
    if values["function"].text in ("List", "Seq", "Array", "Vector") and values["arguments"].parts:
        return values["arguments"].parts[0].text
    if values["operator"].text in ("to", "until"):
        return values["left"].text
    return f"({values.text}).head" if values.kind == "infix_expression" else f"{values.text}.head"


def _statements(source: Source, body: Node, place: Node) -> list[str]:
    """Those of `body`, with their further lines indented for `place`."""
    is_list = body.kind in _BLOCKS or body.kind == "case_clause"
    indent = source.column_of(place.start)
    statements = []
    for each in source.items_in(body) if is_list else [body]:
        line = source.text[each.start - source.column_of(each.start) : each.end]
        margin = " " * (len(line) - len(line.lstrip()))
        statements.append(each.text if '"""' in each.text else each.text.replace(f"\n{margin}", "\n" + " " * indent))
    return statements


def _joined(source: Source, place: Node, statements: list[str]) -> str:
    return f"\n{' ' * source.column_of(place.start)}".join(statements)
