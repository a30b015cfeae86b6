"""What an allocation is called: its frames, and a name by which it is found again.

The name is `FUNCTION/ALLOCATOR@KEY`, as in `decode/PyList_New@3f9a61c2e4b7`. The key stands for the native stack, so it
holds for any script on the same build. On another build, the two words find the allocations that are most like it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from bindprobe.checks.oom.plan import Place, Site
from bindprobe.identity.runtimes import is_runtime
from bindprobe.identity.symbols import library_stem
from bindprobe.model.errors import UsageError
from bindprobe.model.outcome import FailedAllocation, Frame

_NAME = re.compile(r"([^\s/@#]+)(?:/([^\s/@#]+))?(?:@([0-9a-f]{12})(?:#([1-9]\d{0,3}))?)?")
_LONGEST_WORD = 80
_GLIBC_ALIAS = re.compile(r"__+(?!cxa_)(?:libc_)?([a-z]\w*?)(?:_chk)?")


@dataclass(frozen=True, slots=True)
class Choice:
    function: str
    """The library's innermost or, if that has no name, the library itself."""
    allocator: str | None = None
    key: int = 0
    visit: int = 1

    @classmethod
    def parse(cls, text: str) -> Choice:
        if not (found := _NAME.fullmatch(text)):
            raise UsageError(
                f"{text!r} names no allocation. Give a function's name, or the whole name from a finding's command, "
                "such as decode/PyList_New@3f9a61c2e4b7."
            )
        return cls(found[1], found[2], int(found[3] or "0", 16), int(found[4] or 1))

    @classmethod
    def of(cls, site: Site) -> Choice:
        frame = caller_of(site)
        function = _word(frame.function or library_stem(frame.library or ""))
        return cls(function, _word(allocator_of(site)), site.key, site.visit)

    def __str__(self) -> str:
        text = self.function + (f"/{self.allocator}" if self.allocator else "")
        return text + (f"@{self.key:012x}" if self.key else "") + (f"#{self.visit}" if self.visit > 1 else "")

    def nearest(self, sites: Sequence[Site]) -> list[Site]:
        """The sites with both words, or else with the function. Where a build has lost the function, any may be it."""
        in_function = [site for site in sites if self.function in _functions_of(site)]
        spellings = {self.allocator, _public_name(self.allocator or "")}
        alike = [site for site in in_function if Choice.of(site).allocator in spellings]
        if not self.key:
            return alike if self.allocator else in_function
        return alike or in_function or list(sites)


def _word(name: str) -> str:
    return re.sub(r"[^\w:.~+-]+", "", re.sub(r"(?<=\w)<.*>", "", name))[-_LONGEST_WORD:].lstrip("-") or "unknown"


def _functions_of(site: Site) -> set[str]:
    """One build inlines what another calls."""
    inlined = frames_of(site.own_places[:1])
    return {Choice.of(site).function, *(_word(frame.function) for frame in inlined if frame.function)}


@lru_cache(maxsize=4096)
def frames_of(places: tuple[Place, ...]) -> tuple[Frame, ...]:
    from bindprobe.running.linux.native_stacks import frames_at  # A search that finds nothing is spared it.

    return tuple(frame for path, offset in places if path for frame in frames_at(path, offset))


def own_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Without the runtimes' frames, among which is what a library has compiled in of C++'s and Rust's."""
    return [frame for frame in frames if frame.kind == "native" and frame.library and not is_runtime(frame)]


def caller_of(site: Site) -> Frame:
    frames = frames_of(site.own_places)
    return next(iter(own_frames(frames) or frames), Frame("native"))


def allocator_of(site: Site) -> str:
    """The function that the library called. Python's plain allocators end in a jump to malloc, and leave no frame."""
    frames, caller = frames_of(site.places), caller_of(site)
    inner = frames[: frames.index(caller)] if caller in frames else ()
    for frame in reversed(inner):
        if frame.function:
            return _public_name(frame.function) if library_stem(frame.library or "") == "c" else frame.function
    return site.function


def _public_name(function: str) -> str:
    """glibc has several names for one function, such as `__strdup` for `strdup`."""
    alias = _GLIBC_ALIAS.fullmatch(function)
    return alias[1] if alias else function


def described(site: Site) -> FailedAllocation:
    name = str(Choice.of(site))
    return FailedAllocation(name, site.size, allocator_of(site), caller_of(site), site.line, frames_of(site.places))
