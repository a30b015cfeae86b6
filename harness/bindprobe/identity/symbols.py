"""One spelling for a function or a library, whichever tool printed it."""

from __future__ import annotations

import re
from functools import lru_cache

from bindprobe.shortening import CUT, unmarked

_MAX_NESTING = 100
_LONG_NAME = 80
_MAX_SYMBOL = 8192
_NAMELESS = re.compile(r"\?*|<?(?:unknown|unavailable|redacted|null)>?|\(unknown\)|0x[0-9a-fA-F]+|_+lldb_unnamed_sym.*")
_MANGLED = re.compile(r"_?_[ZR][0-9A-Za-z]|\?[^?]|\?\?[^?]")
_LEGACY_RUST = re.compile(r"_?_ZN(.+17h[0-9a-f]{16})E")
_RUST_ESCAPES = {"SP": "@", "BP": "*", "RF": "&", "LT": "<", "GT": ">", "LP": "(", "RP": ")", "C": ","}
_DECORATION = re.compile(
    r"""@@?[A-Za-z_][\w.]*$                 # symbol version, or @plt
      | \ ?\[clone\ [^\]]{0,80}\] | \ \(\.[\w.]{1,80}\)$
      | \.(?:cold|isra|part|constprop|lto_priv|localalias|llvm|__uniq)\b(?:\.\d+)*
      | \[abi:\w+\] | \[[0-9a-f]{8,16}\] | ::h[0-9a-f]{16}\b
      | ^(?:non-virtual|virtual|covariant\ return)\ thunk\ to\ | ^__GI_(?:_(?=__))?""",
    re.VERBOSE,
)
_LLVM_LAMBDA = re.compile(r"'lambda(\d{0,4})'")
_TOKEN = re.compile(
    r"""\(anonymous\ namespace\) | `anonymous\ namespace' | ->
      | \boperator\b\ ?(?:\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?|[-+*/%^&|~!=,]+|[\w:]+(?:\ [\w:]+)*[*&]*(?:\[\])?)
        (?:\ (?=<))?
      | [\w~$.]+ | .""",
    re.VERBOSE | re.DOTALL,
)
_IMPL = re.compile(r"<impl (?:[^<>]|<[^<>]*>)*")
_RUST_MODULES = re.compile(r"\b(?:[a-z_]\w*::)+(?=[A-Z])")
_PARENTHESES = {"(": 1, ")": -1}
_BRACKETS = {"<": 1, "[": 1, ">": -1, "]": -1}
_QUALIFIERS = frozenset({"const", "volatile", "noexcept", "__ptr64", "&", " "})
_BUILD_MARKS = re.compile(
    r"""\.(?:cpython|pypy|cp\d|abi3|graalpy).* | \.(?:so|dylib|jnilib|dll|pyd|exe|tmp)\b.* | \ \(deleted\)
      | [-_]?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12} | -[0-9a-f]{8,}\b | [-_]?\d{5,}
      | (?<=tmp)\w{6,8}\b | [-.]\d+(?:\.\d+)+""",
    re.VERBOSE,
)


@lru_cache(maxsize=4096)
def function_name(symbol: str) -> str | None:
    """The qualified name in a mangled or demangled symbol, with its template arguments and nothing else."""
    whole = unmarked(symbol).strip()
    name = _name_in(whole[:_MAX_SYMBOL])
    if not name:
        return None
    kept, is_cut, _ = symbol.partition(CUT)
    if not is_cut and len(whole) > _MAX_SYMBOL:
        kept, is_cut = whole[:_MAX_SYMBOL], CUT
    # A cut in the arguments leaves the name whole.
    is_whole = not is_cut or (_name_in(kept.strip()) == name and "(" in kept and name.count("<") == name.count(">"))
    return name if is_whole else name + CUT


def _name_in(symbol: str) -> str | None:
    if _NAMELESS.fullmatch(symbol):
        return None
    if symbol.startswith(("-[", "+[")) or symbol == "<signal handler called>":
        return symbol
    name = _DECORATION.sub("", _demangled(symbol))
    # LLVM counts lambdas '', '0', '1', where GNU tools count 1, 2, 3.
    name = _LLVM_LAMBDA.sub(lambda match: f"{{lambda#{int(match[1] or -1) + 2}}}", name)
    return _bare(name) or None


def abridged(name: str) -> str:
    """A long name without its template arguments and the parameters of its lambdas, the innermost first."""
    if len(name) > _LONG_NAME and "<impl " in name:  # Rust's, whose type tells more than the modules around it
        name = _IMPL.sub(lambda impl: _RUST_MODULES.sub("", impl[0]), name)
    for pattern, folded in ((r"(?<=[\w:])<[^<>]*>", "⟨…⟩"), (r"\((?!anonymous )[^()]+\)", "⟦…⟧")):
        for _ in range(_MAX_NESTING):
            if len(name) <= _LONG_NAME or (shorter := re.sub(pattern, folded, name)) == name:
                break
            name = shorter
    return name.translate(str.maketrans("⟨⟩⟦⟧", "<>()"))


def base_name(path: str) -> str:
    """The last part of a POSIX or Windows path."""
    return path.replace("\\", "/").rpartition("/")[2]


def from_crate(path: str) -> str:
    """A Rust file from its crate's folder on, without those of the build machine: `regex-1.9.0/src/lib.rs`."""
    parts = re.split(r"[/\\]", path.lstrip("/"))
    source = max((index for index, part in enumerate(parts) if part == "src"), default=len(parts) - 1)
    return "/".join(parts[max(source - 1, 0) :])


@lru_cache(maxsize=1024)
def library_stem(library: str) -> str:
    """A library's name without what differs between copies: version, ABI tag, hash, random digits, `lib`, suffix."""
    return _BUILD_MARKS.sub("", base_name(library).lower()).removeprefix("lib")


def _demangled(symbol: str) -> str:
    if not _MANGLED.match(symbol):
        return symbol
    if rust := _LEGACY_RUST.match(symbol):
        return _legacy_rust(rust[1])
    import pycxxfilt

    mangled = symbol if symbol.startswith("?") else _DECORATION.sub("", symbol)
    try:
        return pycxxfilt.demangle(re.sub("^__", "_", mangled)) or symbol  # macOS adds an underscore.
    except ValueError:  # cut short by whatever printed it
        return symbol


def _legacy_rust(path: str) -> str:
    """Rust's older scheme looks like C++ but has escapes of its own, which LLVM's demanglers reject."""
    parts = []
    while length := re.match(r"\d{1,4}", path):
        end = length.end() + int(length[0])
        parts.append(re.sub(r"^_(?=\$)", "", path[length.end() : end]))
        path = path[end:]
    return re.sub(
        r"\$(?:u([2-7][0-9a-f])|([A-Z]{1,2}))\$",
        lambda match: chr(int(match[1], 16)) if match[1] else _RUST_ESCAPES.get(match[2], match[0]),
        "::".join(parts).replace("..", "::"),
    )


def _bare(declaration: str) -> str:
    """Drop the return type, every argument list outside template brackets, and the qualifiers after one."""
    name: list[str] = []
    templates = parentheses = 0
    after_arguments = after_space = False
    for token in _TOKEN.findall(declaration):
        if parentheses:
            parentheses += _PARENTHESES.get(token, 0)
            after_arguments = True
        elif templates:
            templates += _BRACKETS.get(token, 0)
            name.append(token)
        elif token == "(":
            parentheses = 1
        elif after_arguments and token in _QUALIFIERS:
            continue
        elif token == " ":
            after_space = True
        else:
            if after_space or (after_arguments and name == ["decltype"]):
                name.clear()
            after_arguments = after_space = False
            templates = 1 if token in ("<", "[") else 0
            name.append(token)
    return "".join(name).lstrip("*&").removeprefix("::")
