"""The process that watches the target for `attach`, and prints the outcome."""

from __future__ import annotations

import json
import os
import select
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import psutil

from bindprobe.attaching import permission, tasks
from bindprobe.attaching.activity import Kind, waits_for_a_process
from bindprobe.attaching.judging import Seen, judge, seen_in
from bindprobe.attaching.sampling import WatchedProcess
from bindprobe.identity.fingerprint import signed
from bindprobe.model.errors import BindprobeError
from bindprobe.model.outcome import Outcome, Script, Thread, Verdict
from bindprobe.running.launching import read_script
from bindprobe.running.linux.time_limit import TimeLimit, threads_in
from bindprobe.running.verdicts import too_busy
from bindprobe.shortening import start_of

_SAMPLES = 6
_MAX_PROCESSES = 16
_COUNTER_SECONDS = 0.01


def main(pid: str, seconds: str) -> None:
    json.dump(asdict(observe(int(pid), float(seconds))), sys.stdout)


def observe(pid: int, seconds: float) -> Outcome:
    command = shlex.join(tasks.read(f"{pid}/cmdline").split("\0")[:-1])
    outcome = Outcome(Verdict.OK, f"process {pid} ({start_of(command, 120)})", runs=1, failures=0)
    ended = replace(outcome, message="It ended while it was watched, so it is not stuck. How it ended is not known.")
    if not (tids := tasks.living_threads(pid)):
        return ended
    if reason := permission.refusal(tids[0]):
        return Outcome(Verdict.UNCHECKED, outcome.source, message=f"Cannot attach to process {pid}. {reason}")
    root = WatchedProcess(pid)
    if not root.sample():
        return ended
    processes, parents = _with_children(root)
    start = time.monotonic()
    limit, samples, has_lost_child = TimeLimit(seconds), 1, False
    # On a busy machine, a call that is about to return looks stuck for longer.
    while samples < _SAMPLES or (_looks_stuck(processes, parents) and not _has_had_its_time(processes, limit)):
        _pause(processes, limit, until=start + seconds * samples / (_SAMPLES - 1))
        samples += 1
        living = [process for process in processes if process.sample()]
        has_lost_child |= len(living) < len(processes)
        if root not in (processes := living):
            return ended
    seconds = time.monotonic() - start
    if limit.is_starved and _looks_stuck(processes, parents):
        return Outcome(Verdict.UNCHECKED, outcome.source, message=too_busy(seconds, limit.lost))
    notes = [note for process in processes for note in process.notes]
    if has_lost_child:
        notes.append("A child process ended meanwhile.")
    notes.append(f"From {samples} samples over {seconds:.1f} s. The process was left as it was found.")
    return _judged(replace(outcome, seconds=round(seconds, 4), notes=tuple(notes)), processes, parents)


def _looks_stuck(processes: Sequence[WatchedProcess], parents: set[int]) -> bool:
    for process in processes:
        process.read_counters()
    return bool(judge(seen_in(processes, parents)).cause)


def _has_had_its_time(processes: Sequence[WatchedProcess], limit: TimeLimit) -> bool:
    is_over = limit.is_over(lambda: threads_in(process.pid for process in processes))
    return is_over or not limit.is_starved


def _pause(processes: Sequence[WatchedProcess], limit: TimeLimit, until: float) -> None:
    """Leaves if nobody waits for the outcome any more."""
    reader = select.poll()
    reader.register(sys.stdout, select.POLLERR)
    while True:
        if reader.poll(_COUNTER_SECONDS * 1000):
            sys.exit(1)
        for process in processes:
            process.read_counters()
        limit.keep_up(lambda: threads_in(process.pid for process in processes))
        if time.monotonic() >= until:
            return


def _with_children(root: WatchedProcess) -> tuple[list[WatchedProcess], set[int]]:
    """The process, then the children of each one that waits for a child; and the ids of those that do."""
    processes, parents = [root], set()
    for parent in processes:
        threads = [each for each in parent.threads.values() if each.is_program_thread] or parent.threads.values()
        if not any(waits_for_a_process(thread.last) for thread in threads):
            continue
        children = []
        with suppress(psutil.Error):
            children = [child.pid for child in psutil.Process(parent.pid).children() if tasks.living_threads(child.pid)]
        is_whole = bool(children)
        for pid in children:
            reason = f"Only {_MAX_PROCESSES} processes are." if len(processes) >= _MAX_PROCESSES else None
            if reason := "It is bindprobe's." if pid == os.getpid() else reason or permission.refusal(pid):
                root.notes[f"A child of process {parent.pid} was not examined. {reason}"] = None
                is_whole = False
            elif (child := WatchedProcess(pid)).sample():
                processes.append(child)
        if is_whole:
            parents.add(parent.pid)
    return processes, parents


def _judged(outcome: Outcome, processes: Sequence[WatchedProcess], parents: set[int]) -> Outcome:
    threads = seen_in(processes, parents)
    judgement = judge(threads)
    first, root = judgement.telling[0], processes[0]
    notes = [judgement.note] if judgement.note else []
    if first.thread.pid != root.pid:
        notes.append(f"Thread {first.thread.tid} is in the child process {first.thread.pid}.")
    if not any(each.thread.last.managed for each in threads) and not root.is_jvm:
        notes.append("No Python or Java frames could be read, so only native frames are shown.")
    if root.is_jvm and not judgement.cause and not any(each.thread.last.managed for each in threads):
        message = "Without Java frames, the program's threads cannot be told from the JVM's own, which always move."
        return replace(
            outcome, verdict=Verdict.UNCHECKED, message=message, threads=tuple(map(_thread, threads)), runs=0
        )
    rest = sorted((each for each in threads if each not in judgement.telling), key=lambda each: not each.own_frame)
    outcome = replace(
        outcome,
        message=judgement.message,
        frames=first.thread.last.frames,
        threads=tuple(map(_thread, [*judgement.telling, *rest])),
        notes=(*notes, *outcome.notes),
    )
    if frame := first.own_frame:
        outcome = replace(outcome, line=frame.line, script=_script(first.thread.pid, frame.file or ""))
    if not judgement.cause:
        return outcome
    rerun = f"bindprobe attach {root.pid}"
    hang = replace(outcome, verdict=Verdict.HANG, cause=judgement.cause, failures=1, rerun=rerun)
    if judgement.cause == "blocked":
        # A case's script is left out of its signature, since it may be rewritten. Here it is where the program waits.
        return replace(signed(replace(hang, script=None)), script=hang.script)
    return signed(hang)


def _thread(seen: Seen) -> Thread:
    thread, is_running = seen.thread, seen.activity.kind is Kind.SPINS or seen.activity.text == "is at work"
    state = "stopped" if seen.activity.kind is Kind.STOPPED else "running" if is_running else "blocked"
    return Thread(thread.tid, thread.name, state, thread.last.holds_gil, thread.last.frames)


def _script(pid: int, file: str) -> Script | None:
    path = Path(tasks.path_in(pid, file))
    with suppress(BindprobeError, OSError):
        return Script(file, read_script(path)[0].text) if path.is_file() else None
    return None
