"""From what each thread did to whether the program is stuck, and where."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bindprobe.attaching import tasks
from bindprobe.attaching.activity import WAITS_FOR_THE_GIL, Activity, Kind, activity
from bindprobe.attaching.sampling import WatchedProcess, WatchedThread
from bindprobe.identity.runtimes import is_java_platform
from bindprobe.identity.symbols import base_name
from bindprobe.model.outcome import Frame

_LIBRARY_FILE = re.compile(r"/lib(?:64)?/python[\d.]+t?/|/(?:site|dist)-packages/|^<frozen ")
_MAX_NAMED = 4
_MAY_BE_SLOW = "A call that is only slow looks the same. Watch for longer with --time to tell."
_NOT_COUNTED = (
    "Returns could not be counted, so a loop that makes this one call again and again looks the same. Counting needs "
    "perf events: `sysctl kernel.perf_event_paranoid=2` or, in a container, `--cap-add PERFMON`."
)


@dataclass(frozen=True, slots=True)
class Seen:
    thread: WatchedThread
    activity: Activity

    @property
    def own_frame(self) -> Frame | None:
        """The innermost frame of the user's own code."""
        frames = self.thread.last.managed
        return next(
            (each for each in frames if not (is_java_platform(each) or _LIBRARY_FILE.search(each.file or ""))), None
        )

    def __str__(self) -> str:
        thread, frame = self.thread, self.own_frame or next(iter(self.thread.last.managed), None)
        who = f"thread “{thread.name}”" if thread.last.java else f"thread {thread.tid}"
        where = f" at {base_name(frame.file)}:{frame.line}" if frame and frame.file and frame.line else ""
        return f"{who} {self.activity.text}{where}"


@dataclass(frozen=True, slots=True)
class Judgement:
    cause: str | None
    """`blocked`, `spinning` or `stopped`; None if the program is not stuck."""
    summary: str
    telling: Sequence[Seen]
    """The threads that show it, the most telling first."""
    note: str | None = None

    @property
    def message(self) -> str:
        named = [str(each) for each in self.telling[:_MAX_NAMED]]
        if more := len(self.telling[_MAX_NAMED:]):
            named.append(f"and {more} more")
        return f"{self.summary}: {'; '.join(named)}."


def seen_in(processes: Sequence[WatchedProcess], parents: set[int]) -> list[Seen]:
    """`parents` are the processes whose children are among `processes`."""
    pipes = {end for process in processes for end in tasks.pipe_ends(process.pid)}
    return [
        Seen(thread, activity(thread, pipes, has_children=process.pid in parents))
        for process in processes
        for thread in process.threads.values()
    ]


def judge(threads: Sequence[Seen]) -> Judgement:
    """A process and the children that it waits for are judged as one program."""
    managed = {each.thread.pid for each in threads if each.thread.is_program_thread}
    program = [each for each in threads if each.thread.is_program_thread or each.thread.pid not in managed]
    program.sort(key=lambda each: (not each.thread.last.holds_gil, not each.thread.last.is_in_library))

    def those(kind: Kind) -> list[Seen]:
        return [each for each in program if each.activity.kind is kind]

    if len(stopped := those(Kind.STOPPED)) == len(program):
        return Judgement("stopped", "Stopped by a signal", stopped, f"`kill -CONT {stopped[0].thread.pid}` resumes it.")
    if cycle := [each for each in threads if _is_in_cycle(each, threads)]:
        return Judgement("blocked", "Deadlocked", cycle)
    if spinning := those(Kind.SPINS):
        return _spinning(spinning)
    if starving := _starved_of_the_gil(program):
        return Judgement("blocked", "Stuck, since a thread waits while it holds the GIL", starving)
    advancing, locked = those(Kind.ADVANCES), those(Kind.LOCKED)
    if len({_lock(each) for each in locked}) > 1 and not any(each.activity.text == "is at work" for each in advancing):
        return Judgement("blocked", "Stuck on several locks, as in a deadlock", locked)
    if advancing:
        note = "Its Python or Java code runs. A loop that never ends in that code would look the same."
        return Judgement(None, "Not stuck", [*advancing, *locked], note if managed else None)
    if waiting := those(Kind.WAITS):
        note = "Nothing moved. If what it waits for never comes, it will wait for ever; that cannot be seen from here."
        return Judgement(None, "Not stuck, only waiting", [*waiting, *locked], note)
    blocked = [*stopped, *locked, *sorted(those(Kind.IDLE), key=lambda each: "child" in each.activity.text)]
    helpers = [each for each in threads if each not in program and each.activity.text == "is at work"]
    if helpers and blocked[0].thread.last.is_in_library:
        summary = "Stuck in a native call, while the library's own threads are busy"
        return Judgement("spinning", summary, [*blocked, *helpers], _MAY_BE_SLOW)
    return Judgement("blocked", "Stuck, since every thread waits with no time limit and none can wake another", blocked)


def _spinning(spinning: Sequence[Seen]) -> Judgement:
    first = spinning[0]
    if "native" not in first.activity.text:
        return Judgement("spinning", "Stuck", spinning)
    note = _MAY_BE_SLOW if first.thread.has_returned is False else f"{_MAY_BE_SLOW} {_NOT_COUNTED}"
    return Judgement("spinning", "Stuck in a call that has not returned", spinning, note)


def _is_in_cycle(start: Seen, threads: Sequence[Seen]) -> bool:
    """Whether the JVM says that the thread is deadlocked, or the owners of mutexes lead back to it."""
    if (java := start.thread.last.java) and java.is_deadlocked:
        return True
    owners = {each.thread.tid: each.activity.owner for each in threads if each.activity.owner}
    chain = [start.thread.tid]
    while (owner := owners.get(chain[-1])) and owner not in chain:
        chain.append(owner)
    return owner == start.thread.tid


def _starved_of_the_gil(program: Sequence[Seen]) -> list[Seen]:
    """A thread that holds the GIL and gets nowhere, with those that need it."""
    for holder in program:
        if holder.thread.last.holds_gil and holder.activity.kind not in (Kind.ADVANCES, Kind.STOPPED):
            others = [each for each in program if each.thread.pid == holder.thread.pid and each is not holder]
            if starving := [each for each in others if each.activity == WAITS_FOR_THE_GIL]:
                return [holder, *starving]
    return []


def _lock(seen: Seen) -> tuple[int, ...]:
    """Java's monitors count as one, since the JVM itself says when they deadlock."""
    wait = seen.thread.last.task.wait
    return wait.arguments[:1] if wait and not seen.thread.last.java else ()
