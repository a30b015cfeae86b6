"""What gdb's and lldb's transcripts share: several backtraces, of which one is the crash."""

from __future__ import annotations

from dataclasses import dataclass, field

from bindprobe.identity.runtimes import SIGNAL_TRAMPOLINE
from bindprobe.logs.formats.jvm_handler import is_handler
from bindprobe.logs.reports import MAX_FRAMES, LogFrame, cut_short

_ABORTING = frozenset({"abort", "raise", "__GI_abort"})
_HANDLING = frozenset({SIGNAL_TRAMPOLINE, "_sigtramp"})
_MAX_BACKTRACES = 2000


@dataclass(slots=True)
class Backtrace:
    thread: str | None
    first: int
    last: int = -1
    stack: list[LogFrame] = field(default_factory=list)
    handler_calls: list[str] = field(default_factory=list)
    """The frames of a JVM's crash handler as they were printed, with their arguments."""


class Transcript:
    def __init__(self) -> None:
        self.backtraces: list[Backtrace] = []
        self._thread: str | None = None
        self._is_new = True

    def start_thread(self, thread: str | None) -> None:
        self._thread, self._is_new = thread, True

    def add(self, number: int, entry: LogFrame, printed: str = "") -> None:
        if self._is_new or number <= self.backtraces[-1].last:
            del self.backtraces[_MAX_BACKTRACES:]
            self.backtraces.append(Backtrace(self._thread if self._is_new else None, number))
        self._is_new, latest = False, self.backtraces[-1]
        latest.last = number
        if len(latest.stack) < MAX_FRAMES:
            latest.stack.append(entry)
            latest.handler_calls += [printed] if is_handler(entry.frame) else []
        else:
            latest.stack[-1:] = cut_short(latest.stack[-1:])

    def is_another_crash(self, number: int, entry: LogFrame) -> bool:
        """Whether this frame starts a backtrace that can belong to none of the threads so far."""
        tops = [each.stack[0] for each in self.backtraces if each.first == 0]
        return number == 0 and not self._is_new and bool(tops) and entry not in tops

    def crashed(self, thread: str | None) -> Backtrace | None:
        """The fullest backtrace of the thread that stopped. A debugger prints its first frame alone, too."""

        def fit(each: Backtrace) -> tuple[bool, bool, bool, bool, bool, int]:
            # Threads that fault later wait in the handler, while the first goes on to abort.
            functions = {entry.frame.function for entry in each.stack[:12]}
            is_current = each.thread in (None, thread)
            return (
                is_current,
                not (thread or functions.isdisjoint(_ABORTING)),
                not (thread or functions.isdisjoint(_HANDLING)),
                each.thread in (None, thread or "1"),
                each.first == 0,
                len(each.stack),
            )

        return max(self.backtraces, key=fit, default=None)
