"""Examining a case that has crashed, hung or outgrown its memory, before its processes are killed."""

from __future__ import annotations

import signal
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import psutil

from bindprobe.identity.blame import suspects
from bindprobe.identity.runtimes import is_java_platform, is_runtime
from bindprobe.model.messages import Ending
from bindprobe.model.outcome import Outcome, Thread
from bindprobe.running import sanitizers
from bindprobe.running.jvm import hotspot
from bindprobe.running.linux import maps, processes, ptrace, stray_maps
from bindprobe.running.linux.capture import last_written
from bindprobe.running.linux.stacks import MAX_BYSTANDERS, threads_of
from bindprobe.running.linux.tracer import ThreadFault
from bindprobe.running.linux.waits import Wait, is_deadlocked, is_waiting_for_process, wait_of
from bindprobe.running.linux.watch import Watch
from bindprobe.running.python import gil

_MAX_PROCESSES = 16
_CLOCK_SLACK = 2


def examine(ending: Ending, root: int, watch: Watch) -> None:
    """Add stacks to an ending. The threads that were looked at stay stopped."""
    if fault := watch.tracer.crash:
        _examine_crash(ending, fault, root, watch)
    elif ending.how in ("timeout", "memory"):
        _examine_living(ending, root, watch)


def _examine_crash(ending: Ending, fault: ThreadFault, root: int, watch: Watch) -> None:
    assert ending.signal
    space = maps.mappings(fault.tid)
    if runtime := sanitizers.runtime_among(each.path for each in space):
        ending.sanitizer_runtime, ending.diverted_stderr = runtime, last_written(fault.tid, 2)
    java, report = _java_stacks(fault, space, ending, watch) if hotspot.is_jvm(space) else ({}, None)
    ending.jdk = hotspot.version_of(each.path for each in space)
    tids: set[int] = set()
    child = None
    with suppress(psutil.Error):
        process = psutil.Process(fault.pid)
        tids.update(processes.threads(process))
        child = None if fault.pid == root else process.name()
    at_work = [tid for tid in sorted(tids - {fault.tid, fault.pid}) if not (java or _is_idle(tid))]
    ending.thread_count = len(tids)
    stopped = watch.tracer.freeze(tids | ({root} if processes.is_alive(root) else set()))
    if runtime:
        stray_maps.remove(fault.tid)
    overflowed = fault.signal == signal.SIGSEGV and maps.is_stack_overflow(space, fault.registers.sp, fault.address)
    ending.signal = replace(ending.signal, overflowed_stack=overflowed and fault.code > 0, child=child, report=report)

    # Rewind past any handler, and past a call through a bad pointer, from which nothing can be unwound.
    with suppress(OSError):
        in_code = maps.holding(space, fault.registers.pc, "x")
        ptrace.set_registers(fault.tid, fault.registers if in_code else fault.registers.before_call(fault.tid))
    first = [fault.tid, *(tids & {fault.pid} - {fault.tid})]
    found = threads_of([*first, *at_work[:MAX_BYSTANDERS]], stopped, and_python=len(tids) > 1 and not java)
    if gil.is_free_threaded(each.path for each in space):
        found = [replace(each, holds_gil=None) for each in found]
    ending.in_library = [] if java else _in_same_library(found[0], found[1:])
    ending.threads = [each for each in found if each.id in first or each.id in ending.in_library]
    if java:  # The first thread only starts the JVM. The case's own code runs on the one that it started.
        ending.threads = [
            hotspot.with_java(ending.threads[0], java),
            *(Thread(tid, frames=tuple(java[tid])) for tid in sorted(java)[:1]),
        ]
    if child:
        ending.threads = [replace(each, child_process=fault.pid) for each in ending.threads]
        ending.threads += threads_of([root], stopped)


def _is_idle(tid: int) -> bool:
    """As a pool's threads are between tasks. There may be hundreds, so their stacks are not read."""
    wait = wait_of(tid)
    return bool(wait and wait.on == "lock")


def _in_same_library(crashed: Thread, others: Sequence[Thread]) -> list[int]:
    """If the crash is wholly inside the runtimes, as in `free`, any library that Python had called will do."""
    libraries = _libraries_entered(crashed)
    return [
        thread.id
        for thread in others
        if thread.id and (libraries & _libraries_entered(thread) if libraries else _is_in_library(thread))
    ]


def _libraries_entered(thread: Thread) -> set[str | None]:
    return {frame.library for frame in suspects(thread.frames)}


def _java_stacks(
    fault: ThreadFault, space: tuple[maps.Mapping, ...], ending: Ending, watch: Watch
) -> tuple[hotspot.Stacks, Outcome | None]:
    """A thread dump has lines, and can be had after an abort too. The error file is there when the JVM cannot pause."""
    report = hotspot.take_error_file(fault.pid, since=time.time() - ending.seconds - _CLOCK_SLACK)
    in_error_file = [frame for frame in report.frames if frame.kind == "java"] if report else []
    is_in_jvm = report and any(
        frame.library == "libjvm.so" for frame in takewhile(lambda each: each.kind == "native", report.frames)
    )
    can_pause = hotspot.can_pause(space, fault.registers.pc) and not (is_in_jvm or watch.tracer.is_exiting(fault.tid))
    dump = _thread_dump(fault.pid, watch) if can_pause else {}
    return dump or {fault.tid: in_error_file}, report


def _thread_dump(pid: int, watch: Watch) -> hotspot.Stacks:
    if watch.tracer.referee:  # The sandbox forbids the socket in /tmp through which a JVM answers.
        return hotspot.printed_thread_dump(pid, watch.wait, watch.divert_output())
    return hotspot.thread_dump(pid, watch.wait)


def _examine_living(ending: Ending, root: int, watch: Watch) -> None:
    family = processes.tree(root, watch.spared)
    busy = watch.busy_threads if ending.how == "timeout" else _hungry_threads(family)
    members = {process.pid: processes.threads(process) for process in family}
    pids = sorted(members, key=lambda pid: pid != root and not set(members[pid]) & set(busy[:1]))
    pids, unexamined = pids[:_MAX_PROCESSES], pids[_MAX_PROCESSES:]
    jvms = [pid for pid in pids if hotspot.is_jvm(maps.mappings(pid))]
    java = {tid: frames for pid in jvms for tid, frames in _thread_dump(pid, watch).items()}
    ending.jdk = hotspot.version_of(each.path for pid in jvms[-1:] for each in maps.mappings(pid))
    waits = {tid: wait_of(tid) for pid in pids for tid in members[pid]}
    below = {process.pid: _descendants(process) for process in family if process.pid in pids}
    stopped = watch.tracer.freeze({tid for pid in pids for tid in members[pid]})
    found = [
        replace(thread, child_process=None if pid == root else pid)
        for pid in pids
        if members[pid]
        for thread in threads_of(members[pid], stopped)
    ]
    if java:  # Of a JVM's many threads, those that run nothing of the case's say nothing.
        idle = {tid for pid in jvms for tid in members[pid]} - set(busy)
        found = [hotspot.with_java(thread, java) for thread in found]
        found = [each for each in found if each.id not in idle or _runs_own_code(each)] or found

    def suspicion(thread: Thread) -> tuple[bool, ...]:
        # In a deadlock, the thread that blocks while it holds the GIL is the one that stops the others.
        return (
            thread.id in busy,
            bool(thread.holds_gil),
            _is_in_library(thread),
            thread.id == root,
            thread.id == thread.child_process,
            thread.id in busy[:1],
        )

    if found:
        awaited = _awaited_child(root, found, waits, below, busy) if ending.how == "timeout" else None
        candidates = [thread for thread in found if awaited in (None, thread.child_process)]
        failing = max(candidates, key=suspicion)
        if awaited:
            ending.spinning = failing.id in busy
        ending.threads = [
            replace(thread, state="running" if thread.id in busy else "blocked")
            for thread in sorted(found, key=lambda thread: (thread is not failing, thread.id != root))
        ]
        if unexamined:  # Their first threads stand for them.
            ending.threads += [Thread(pid, state="not examined", child_process=pid) for pid in unexamined]


def _descendants(process: psutil.Process) -> set[int]:
    with suppress(psutil.Error):
        return {child.pid for child in process.children(recursive=True)}
    return set()


def _awaited_child(
    pid: int,
    threads: Sequence[Thread],
    waits: Mapping[int, Wait | None],
    below: Mapping[int, set[int]],
    busy: Collection[int],
) -> int | None:
    """The descendant that holds a process up, if one does. The process's other threads may be busy and healthy."""
    by_process: dict[int, list[Thread]] = {}
    for thread in threads:
        if thread.child_process and thread.child_process in below.get(pid, ()):
            by_process.setdefault(thread.child_process, []).append(thread)
    main = next((thread for thread in threads if thread.id == pid), None)
    if not (by_process and main) or pid in busy or _is_in_library(main):
        return None

    def trouble(child: int) -> tuple[bool, bool, bool, bool]:
        own = by_process[child]
        return (
            is_deadlocked(waits.get(thread.id or 0) for thread in own),
            any(thread.id in busy for thread in own),
            any(map(_is_in_library, own)),
            any(thread.id == child and not _is_between_tasks(thread) for thread in own),
        )

    wait = waits.get(pid)
    worst = max(by_process, key=trouble)
    if wait and wait.child and wait.child in by_process:
        worst = wait.child
    elif not any(trouble(worst)) or not (trouble(worst)[0] or is_waiting_for_process(wait, _python_files(main))):
        return None
    return _awaited_child(worst, threads, waits, below, busy) or worst


def _python_files(thread: Thread) -> list[str]:
    return [frame.file or "" for frame in thread.frames if frame.kind == "python"]


def _is_between_tasks(thread: Thread) -> bool:
    """Whether it waits in `multiprocessing` itself, as a pool's idle worker does."""
    return is_waiting_for_process(None, _python_files(thread)[:1])


def _runs_own_code(thread: Thread) -> bool:
    return any(not (is_runtime(frame) or is_java_platform(frame)) for frame in thread.frames)


def _is_in_library(thread: Thread) -> bool:
    """Whether Python called native code that has not returned, as opposed to waiting for a thread or a process."""
    native = list(takewhile(lambda frame: frame.kind == "native", thread.frames))
    return len(native) < len(thread.frames) and bool(suspects(native))


def _hungry_threads(family: list[psutil.Process]) -> list[int]:
    with suppress(psutil.Error, ValueError):
        tids = processes.threads(max(family, key=lambda process: process.memory_info().rss))
        return [tid for tid in tids if processes.state(tid) == psutil.STATUS_RUNNING]
    return []
