"""The backward slice of a failure: the statements that were running, and those that they depend on.

It is read from the text alone, so it is an estimate. A call whose result is dropped is taken to change the objects that
it names, and one whose result is kept to change nothing.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial

from bindprobe.model.outcome import Outcome, Verdict
from bindprobe.running.edits.reader import Slice
from bindprobe.running.jvm.edits.names import Declaration, is_written, names_in, receiver_of
from bindprobe.running.jvm.edits.syntax import Node, Source

_PRINT = re.compile(r"(?:System\.(?:out|err)\.|Console\.(?:err\.)?|IO\.)?print(?:ln|f)?\(|(?i:log|logger)\.")
_SETTING = re.compile(r"System\.(?:load|loadLibrary|setProperty|gc)\(|Class\.forName\(")
_OWN_VERDICT = re.compile(r"(?:throw|assert|require)\b|(?:System|sys)\.exit\(")
_THREADS = re.compile(
    r"\bnew Thread\b|\bextends Thread\b|\bThread\.(?:of|startVirtual)|\bExecutors\.|\bThreadPoolExecutor\b"
    r"|\b(?:Completable)?Future\b|\bForkJoinPool\b|\.parallel(?:Stream)?\(|\bnew Timer\b"
)
_IMMUTABLE = re.compile(r"(?i:int|long|short|byte|char|float|double|boolean)|String")
_PLAIN_CLASS = re.compile(
    r"System|Math|Objects?|Arrays?|Collections|Thread|Random|Optional|String\w*|Integer|Long|Double|Float"
    r"|(?:Array|Linked|Tree|Enum|Concurrent)?(?:Hash)?(?:List|Map|Set|Deque|Queue)|\w*(?:Exception|Error)"
    r"|IO|Seq|Vector|Files|Paths?|Atomic\w+|ByteArray\w+Stream"
)
_PLAIN_METHOD = re.compile(r"print(?:ln|f)?|toString|equals|hashCode|getBytes|length|size|iterator|assert|require")


def uses_threads(source: Source) -> bool:
    return bool(_THREADS.search(source.text))


def is_print(node: Node) -> bool:
    return bool(_PRINT.match(node.text))


def running_items(source: Source, outcome: Outcome, *more_lines: int | None) -> list[Node]:
    """`source` is the script that gave `outcome`."""
    path = outcome.script.path if outcome.script else None
    frames = [*outcome.frames, *(frame for thread in outcome.threads for frame in thread.frames)]
    lines = [outcome.line, *more_lines, *(frame.line for frame in frames if frame.file == path)]
    return list(dict.fromkeys(filter(None, map(source.item_at, filter(None, lines)))))


def slice_of(source: Source, outcome: Outcome) -> tuple[Slice, list[Node]]:
    """With the nodes that it is made of."""
    failing, running = source.item_at(outcome.line), running_items(source, outcome)
    heads = source.head_of(failing) if failing else []
    is_own_verdict = any(each.is_named and _OWN_VERDICT.match(each.label) for each in heads)
    follows_flow = is_own_verdict or outcome.verdict in (Verdict.HANG, Verdict.OUT_OF_MEMORY)
    idle = set(_idle_arguments(source))
    kept = needed_items(source, running, follows_flow=follows_flow, ignored=idle) if running else set(source.items)
    nodes = [node for item in source.items if item in kept for node in source.head_of(item) if node not in idle]
    calls = frozenset(_library_calls(source, nodes))
    return Slice(terms_of(source, nodes), calls, is_own_verdict), nodes


def _idle_arguments(source: Source) -> Iterator[Node]:
    """The nodes of each argument that one of the script's own methods at most prints."""
    names = names_in(source)
    for method in (each for each in names.declarations if each.node.kind in source.grammar.methods):
        for index, parameter in enumerate(method.node["parameters"].parts if method.node.get("body") else ()):
            if (declared := names.of(parameter)) and all(map(partial(_is_only_printed, source), declared.uses)):
                for use in method.uses:
                    for argument in use.parent["arguments"].parts[index : index + 1]:
                        yield from argument.walk()


def _is_only_printed(source: Source, name: Node) -> bool:
    item = source.item_of(name)
    return is_print(item) and sum(each.kind in source.grammar.calls for each in item.walk()) == 1


def terms_of(source: Source, nodes: Iterable[Node]) -> Counter[str]:
    """Literals, operators, and the outside methods, fields and classes that are used. Printed text does not count."""
    names = names_in(source)
    terms: Counter[str] = Counter()
    for node in nodes:
        if node.kind in source.grammar.literals:
            terms[node.text] += not (node.text.startswith('"') and is_print(source.item_of(node)))
        elif node.field == "operator" or node.kind in ("++", "--", "break", "continue", "throw"):
            terms[node.text] += not is_print(source.item_of(node))
        elif node in names.targets and not names.targets[node] and not _is_in_print_call(source, node):
            terms[node.text] += node.kind == "identifier" or node.parent.kind in source.grammar.creations
    return +terms


def _is_in_print_call(source: Source, name: Node) -> bool:
    return is_print(item := source.item_of(name)) and name.start < item.start + item.text.index("(")


def _library_calls(source: Source, nodes: Iterable[Node]) -> Iterator[str]:
    names = names_in(source)
    for node in nodes:
        if node.kind == "resource":
            yield "close"
        elif node.kind in source.grammar.creations:
            name = next((each for each in node.walk() if each.kind == "type_identifier"), None)
            if name and not (names.is_own(name) or _PLAIN_CLASS.fullmatch(name.text)):
                yield name.text
        elif node.kind in source.grammar.calls:
            name = node.get("name") or node["function"].get("field") or node["function"]
            is_native = any(map(_is_native, names.targets.get(name, ())))
            if is_native or not (names.is_own(name) or _is_plain(source, name)):
                yield name.text


def _is_native(method: Declaration) -> bool:
    """Through JNI, or through an interface by which JNA maps a library."""
    is_mapped = method.node.parent.kind == "interface_body" and not method.node.get("body")
    return is_mapped or method.node.has_modifier("native")


def _is_plain(source: Source, method: Node) -> bool:
    """Whether it is called on one of the JDK's everyday classes or, if the class is not known, has an everyday name."""
    receiver = receiver_of(method)
    if receiver and receiver.kind == "identifier":
        variables = names_in(source).targets.get(receiver)
        stated = variables[0].type if variables else receiver
        if stated and stated.text != "var":
            return bool(_PLAIN_CLASS.fullmatch(stated.text.partition("<")[0]))
    return bool(_PLAIN_METHOD.fullmatch(method.text))


def needed_items(
    source: Source,
    running: Collection[Node],
    *,
    follows_flow: bool = True,
    follows_changes: bool = True,
    ignored: Collection[Node] = (),
) -> set[Node]:
    """With `follows_flow`, what led to the running items counts too, and not only the values that they use."""
    slicer = _Slicer(source, running, follows_changes)
    waiting = [*running, *(slicer.entered if follows_flow else ()), *slicer.settings()]
    kept: set[Node] = set()
    while waiting:
        if (item := waiting.pop()) not in kept and item not in slicer.never_reached and item is not source.root:
            kept.add(item)
            waiting += slicer.needs_of(item, ignored)
    return kept


def after_failure(source: Source, running: Collection[Node]) -> Iterator[list[Node]]:
    """For each block that was running, the statements that follow the last one that was."""
    entered = {each for item in running for each in (item, *item.ancestors())}
    for block in source.nodes:
        is_script = block.kind == "template_body" and "extends App" in block.parent.label
        if block in entered and (block.kind in source.grammar.blocks or is_script):
            items = source.items_in(block)
            definitions = source.grammar.methods | source.grammar.classes
            places = [place for place, each in enumerate(items, 1) if each in entered and each.kind not in definitions]
            if places and (rest := [each for each in items[places[-1] :] if each.kind not in definitions]):
                yield rest


class _Slicer:
    def __init__(self, source: Source, running: Collection[Node], follows_changes: bool) -> None:
        self._source, self._names, self._follows_changes = source, names_in(source), follows_changes
        self.entered = {each for item in running for each in item.ancestors() if source.is_item(each)}
        later = () if uses_threads(source) else after_failure(source, running)
        skipped = (item for rest in later for item in rest if not item.around(source.grammar.loops))
        self.never_reached = {node for item in skipped for node in item.walk()}
        self._static_calls: dict[str, list[Node]] = defaultdict(list)
        for item in filter(self._may_change, source.items):
            first = next((each for each in item.walk() if not each.children), item)
            if first in self._names.targets and not self._names.targets[first]:
                self._static_calls[first.text].append(item)

    def settings(self) -> Iterator[Node]:
        """What no name leads to."""
        for item in self._source.items:
            if item.kind.startswith(("import", "package")) or _SETTING.match(item.label):
                yield item

    def needs_of(self, item: Node, ignored: Collection[Node]) -> Iterator[Node]:
        source, grammar = self._source, self._source.grammar
        if (outer := source.item_of(item.parent)) not in self.entered:
            yield outer
        for node in (each for each in source.head_of(item) if each not in ignored):
            if source.is_list(node):
                yield from (each for each in source.items_in(node) if self._comes_with(item, each))
            for declaration in self._names.targets.get(node, ()):
                yield source.item_of(declaration.name)
                yield from self._changers(declaration)
            if node in self._names.targets and self._follows_changes and node.text not in ("System", "Thread"):
                yield from self._static_calls.get(node.text, ())
        if item.kind in grammar.methods and item not in self.entered and (method := self._names.of(item)):
            yield from map(source.item_of, method.uses)

    def _comes_with(self, item: Node, inner: Node) -> bool:
        """Whether whatever needs `item` needs this item within it too."""
        grammar = self._source.grammar
        if inner.parent.kind in grammar.bodies:
            is_called = inner.kind in grammar.methods and self._names.may_be_called_from_outside(inner)
            return is_called or inner.kind not in grammar.methods | grammar.classes | grammar.variables
        if inner.parent.kind == "switch_block":
            return True
        if item in self.entered:
            return False
        if (method := inner.around(grammar.methods)) and method not in self.entered:
            return True
        is_value = not self._source.is_java and inner is self._source.items_in(inner.parent)[-1]
        is_callback = inner.parent.parent.kind == "lambda_expression"
        has_jump = any(each.kind in grammar.jumps for each in inner.walk())
        return is_callback or is_value or has_jump

    def _changers(self, declaration: Declaration) -> Iterator[Node]:
        if not self._names.is_variable(declaration):
            return
        is_mutable = self._follows_changes and not (declaration.type and _IMMUTABLE.fullmatch(declaration.type.text))
        for use in declaration.possible_uses:
            item = self._source.item_of(use)
            if is_written(use) or (is_mutable and self._may_change(item)):
                yield item

    def _may_change(self, item: Node) -> bool:
        grammar = self._source.grammar
        return item.kind not in grammar.variables | grammar.methods | grammar.classes and not is_print(item)
