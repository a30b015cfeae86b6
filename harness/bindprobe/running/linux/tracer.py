"""Following every thread of a process tree, to tell a fatal signal from one that the program deals with.

Exit codes cannot do this: some libraries catch SIGSEGV and exit, and a JVM takes it in normal work. So a signal that
has a handler is delivered, and its thread is followed from system call to system call. It was a crash if the thread
exits, execs, aborts or dies before it leaves the handler, or if the handler returns to an instruction that keeps
faulting. routine_faults.py spares a process that faults all the time most of that following.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from bindprobe.running.linux import ptrace
from bindprobe.running.linux.ptrace import Registers, Request
from bindprobe.running.linux.routine_faults import RoutineFaults
from bindprobe.running.linux.routine_faults import ThreadFault as ThreadFault
from bindprobe.running.linux.signals import Dispositions
from bindprobe.running.linux.time_limit import TimeLimit

_FAULTS = frozenset(signal.Signals[f"SIG{name}"] for name in ("SEGV", "BUS", "FPE", "ILL", "ABRT", "TRAP", "SYS"))
_JOB_CONTROL = frozenset({signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU})
_SI_KERNEL = 0x80  # the code of the signal that a breakpoint instruction raises
_MAX_RETRIES = 20
_BRIEF_HANDLER = 8  # stops: a handler that repairs something makes few system calls, one that reports makes many
_STOPS_BETWEEN_QUESTIONS = 64
_EVENTS_AT_ONCE = 256
_FREEZE_SECONDS = 2.0
_NEXT_FAULT_SECONDS = 0.0001  # Routine faults come in runs, and to wait this long awake is quicker than to be woken.


@dataclass(slots=True)
class _Handling:
    """A thread that was sent into its handler."""

    fault: ThreadFault
    phase: Literal["entering", "inside", "retrying"] = "entering"
    frame: int = 0
    """The stack pointer on entry, where the kernel's signal frame lies."""
    mark: int = 0
    """The first word of that frame."""
    stops: int = 0
    retries: int = 0
    will_abort: bool = False

    def is_inside(self, tid: int, sp: int) -> bool:
        # A handler may leave by longjmp, and may run on a stack of its own, above or below the thread's.
        nearer = self.frame - sp < abs(self.fault.registers.sp - sp)
        returning = self.frame + 8  # the return address is popped before the `sigreturn` call
        try:
            return sp <= returning and nearer and ptrace.word_at(tid, self.frame) == self.mark
        except ProcessLookupError:
            raise
        except OSError:  # The handler's stack has been unmapped.
            return False


class Tracer:
    """Reaps and resumes all children and tracees of this process, so there can be only one, on one thread."""

    def __init__(self) -> None:
        self.crash: ThreadFault | None = None
        """The first fatal signal. Its thread is left stopped."""
        self.exits: dict[int, int] = {}
        """Wait statuses of the threads and processes that have ended."""
        self.peak_memory = 0
        self.is_fatal: Callable[[ThreadFault], bool] = lambda _: False
        """Whether a fault counts as a crash whatever its handler would do."""
        self.will_abort: Callable[[ThreadFault], bool] = lambda _: False
        """Whether the handler that is running is sure to end in `abort`, so that it need not be followed there."""
        self.referee: Callable[[int], None] | None = None
        """Called with a thread that a seccomp filter has stopped at a system call, before the call goes on."""
        self.passes_breakpoints = False
        """Whether a breakpoint that has a handler is routine. Following the handler would cost ten times as much."""
        self.before_reaping: Callable[[int], None] | None = None
        """Called with a thread that has ended, while /proc still knows it."""
        self.events = 0
        self._threads: set[int] = set()
        self._held: dict[int, Callable[[], None]] = {}
        """The threads that are left stopped, and how to let each go on."""
        self._crashes: list[ThreadFault] = []
        """Those that came while another was being examined."""
        self._dying: set[int] = set()
        """Processes whose crash has been reported, and which were then let go."""
        self._handling: dict[int, _Handling] = {}
        self._routine, self._dispositions = RoutineFaults(), Dispositions()
        self._exiting: set[int] = set()
        """Those of the held threads that were stopped on their way out. No signal can end one."""
        self._with_children = False
        self._freezing = False
        self._awake_until = 0.0
        self._can_wait_awake = len(os.sched_getaffinity(0)) > 1

    def attach(self, pid: int, *, with_children: bool) -> None:
        """Raises OSError where ptrace is denied. Children are reaped all the same."""
        if pid not in self._threads:
            ptrace.seize(pid, with_children=with_children)
        self._threads.add(pid)
        self._with_children = with_children

    def reset(self) -> None:
        """Forget the last case."""
        self.crash, self.peak_memory = None, 0
        self.exits.clear()
        self._crashes.clear()
        self._dying.clear()

    def pump(self) -> bool:
        """Deal with waiting events, and say whether more may be waiting."""
        for _ in range(_EVENTS_AT_ONCE):
            try:
                self._note_end()
                tid, status, usage = os.wait4(-1, os.WNOHANG | ptrace.WAIT_ALL)
            except ChildProcessError:
                return False
            if not tid:
                return time.monotonic() < self._awake_until
            self.events += 1
            if os.WIFSTOPPED(status):
                self._threads.add(tid)
                with suppress(ProcessLookupError, FileNotFoundError):  # killed while it was stopped
                    self._on_stop(tid, os.WSTOPSIG(status), status >> 16)
            else:
                self.peak_memory = max(self.peak_memory, usage.ru_maxrss * 1024)
                self._on_end(tid, status)
        return True

    def _note_end(self) -> None:
        if self.before_reaping:
            with suppress(OSError):
                event = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT | ptrace.WAIT_ALL)
                if event and event.si_code != os.CLD_TRAPPED:
                    self.before_reaping(event.si_pid)

    def being_handled(self) -> list[ThreadFault]:
        """The faults whose handlers are running now. One that is seen twice, some time apart, is stuck."""
        faults = [each.fault for each in self._handling.values() if each.phase == "inside"]
        held_before = set(self._held)
        stopped = self.freeze(self._routine.threads.keys() - held_before)
        noted = [fault for tid in stopped if (fault := self._routine.being_handled(tid))]
        for tid in self._held.keys() - held_before - self._exiting:
            with suppress(ProcessLookupError, FileNotFoundError):
                self._held.pop(tid)()
        return noted + faults

    def is_exiting(self, tid: int) -> bool:
        """Whether a crash was seen only as its process ended, when the other threads have gone."""
        return tid in self._exiting

    def let_exit(self) -> None:
        """Call this when a case is killed."""
        while self._exiting:
            with suppress(ProcessLookupError, KeyError):
                self._held.pop(self._exiting.pop())()

    def freeze(self, tids: set[int]) -> set[int]:
        """Stop threads for good, so that their stacks can be read, and return those that did stop."""
        self._freezing = True
        for tid in (tids & self._threads) - self._held.keys():
            with suppress(OSError):
                ptrace.request(Request.INTERRUPT, tid)
        limit = TimeLimit(_FREEZE_SECONDS)
        while (running := (tids & self._threads) - self._held.keys()) and not limit.is_over(running.copy):
            if not self.pump():
                time.sleep(0.0002)
        self._freezing = False
        return tids & self._held.keys()

    def go_on(self) -> None:
        """Let the process that has crashed die as it would have, and all others run. Another crash may be waiting."""
        assert self.crash
        self._dying.add(self.crash.pid)
        self._crashes = [each for each in self._crashes if each.pid not in self._dying]
        self.crash = self._crashes.pop(0) if self._crashes else None
        waiting = {each.tid for each in (self.crash, *self._crashes) if each}
        for tid in self._held.keys() - waiting:
            with suppress(ProcessLookupError, FileNotFoundError):
                self._held.pop(tid)()

    def _on_end(self, tid: int, status: int) -> None:
        self._threads.discard(tid)
        self._held.pop(tid, None)
        self.exits[tid] = status
        self._exiting.discard(tid)
        self._dispositions.forget(tid)
        self._routine.forget(tid)
        handling = self._handling.pop(tid, None)
        if handling and handling.phase == "inside" and status and handling.stops > _BRIEF_HANDLER:
            self._report(handling.fault)

    def _on_stop(self, tid: int, number: int, event: int) -> None:
        if event in ptrace.EVENTS_OF_BIRTH:
            self._threads.add(ptrace.newborn(tid))
        if event == ptrace.EVENT_EXIT:
            self._on_exit(tid)
        elif self._freezing:
            self._held[tid] = partial(self._on_stop, tid, number, event)
        elif event == ptrace.EVENT_STOP and number in _JOB_CONTROL:
            ptrace.request(Request.LISTEN, tid)
        elif event:
            if event == ptrace.EVENT_SECCOMP and self.referee:
                self.referee(tid)
            self._resume(tid)
        elif number == ptrace.SYSCALL_STOP:
            self._on_syscall(tid)
        elif number in _FAULTS and not self._is_routine(tid, number):
            self._on_fault(tid, number)
        else:
            self._resume(tid, number)

    def _is_routine(self, tid: int, number: int) -> bool:
        if number != signal.SIGTRAP or not self.passes_breakpoints:
            return False
        return ptrace.signal_details(tid)[0] == _SI_KERNEL and self._dispositions.of(tid, number)[2]

    def _on_exit(self, tid: int) -> None:
        """Only a thread that has had a routine fault stops here, and those that it has started since."""
        self._held.pop(tid, None)
        if (
            tid in self._routine.threads
            and ptrace.registers(tid).may_end_process
            and (fault := self._routine.being_handled(tid))
        ):
            self._exiting.add(tid)
            return self._crashed(fault, partial(self._resume, tid))
        self._threads.discard(tid)  # A process's first thread lingers until the others end, and cannot be stopped.
        self._routine.threads.pop(tid, None)
        return self._resume(tid)

    def _resume(self, tid: int, number: int = 0) -> None:
        handling = self._handling.get(tid)
        if not handling or handling.will_abort:
            how = Request.CONT
        else:
            how = Request.SYSCALL if handling.phase == "inside" else Request.SINGLESTEP
        ptrace.request(how, tid, data=number)

    def _on_syscall(self, tid: int) -> None:
        registers = ptrace.registers(tid)
        if handling := self._handling.get(tid):
            handling.stops += 1
            fault = handling.fault
            if (registers.pc, registers.sp) == (fault.registers.pc, fault.registers.sp) and fault.code > 0:
                handling.phase = "retrying"
            elif not handling.is_inside(tid, registers.sp):
                del self._handling[tid]
            elif registers.is_exiting or (registers.is_replacing_program and fault.signal != signal.SIGSYS):
                return self._crashed(self._routine.origin_of(fault), partial(_carry_on, tid, registers, 0))
            elif handling.stops % _STOPS_BETWEEN_QUESTIONS == 0:
                handling.will_abort = self.will_abort(fault)
        return self._resume(tid)

    def _on_fault(self, tid: int, number: int) -> None:
        registers = ptrace.registers(tid)
        handling = self._handling.get(tid)
        if handling and handling.phase != "inside" and number == signal.SIGTRAP:
            return self._on_step(tid, handling, registers)
        if handling and handling.phase == "inside" and not handling.is_inside(tid, registers.sp):
            del self._handling[tid]
            handling = None

        pid, ignored, caught = self._dispositions.of(tid, number)
        fault = handling.fault if handling else ThreadFault(pid, tid, number, *ptrace.signal_details(tid), registers)
        if not (ignored or caught):
            return self._crashed(self._routine.origin_of(fault), partial(_carry_on, tid, registers, number))
        if (handling and handling.retries >= _MAX_RETRIES) or self.is_fatal(fault):
            return self._crashed(fault, partial(os.kill, pid, signal.SIGKILL))
        if caught and not handling and self._can_go_unfollowed(fault):
            return self._resume(tid, number)
        if caught and not (handling and handling.phase == "inside"):
            self._handling[tid] = _Handling(fault, retries=handling.retries + 1 if handling else 0)
        return self._resume(tid, number)

    def _can_go_unfollowed(self, fault: ThreadFault) -> bool:
        is_first = fault.tid not in self._routine.threads
        is_routine = self._routine.note(fault)
        if is_first and fault.tid in self._routine.threads:
            ptrace.stop_at_exit(fault.tid, with_children=self._with_children)
        if is_routine and self._can_wait_awake:
            self._awake_until = time.monotonic() + _NEXT_FAULT_SECONDS
        return is_routine

    def _on_step(self, tid: int, handling: _Handling, registers: Registers) -> None:
        if handling.phase == "entering":
            handling.phase, handling.frame, handling.mark = "inside", registers.sp, ptrace.word_at(tid, registers.sp)
        else:  # the instruction that faulted has now run
            del self._handling[tid]
        self._resume(tid)

    def _crashed(self, fault: ThreadFault, let_die: Callable[[], None]) -> None:
        self._handling.pop(fault.tid, None)
        if fault.pid in self._dying:
            let_die()
        else:
            self._held[fault.tid] = let_die
            self._report(fault)

    def _report(self, fault: ThreadFault) -> None:
        if self.crash:
            self._crashes.append(fault)
        elif fault.pid not in self._dying:
            self.crash = fault


def _carry_on(tid: int, registers: Registers, number: int) -> None:
    """With the registers that the thread was stopped with, since those of the fault are put in to read its stack."""
    ptrace.set_registers(tid, registers)
    ptrace.request(Request.CONT, tid, data=number)
