"""The monitor: a small process between the supervisor and its targets.

It is a process of its own because ptrace and `wait` cannot be shared with the caller's threads, and because it must
outlive a killed supervisor just long enough to end the targets. It stops when its socket closes.
"""

from __future__ import annotations

import gc
import math
import os
import pickle
import signal
import socket
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import psutil

from bindprobe.files import temporary
from bindprobe.model.errors import BindprobeError, CannotCheck
from bindprobe.model.messages import MAX_CRASHES, Attach, Details, Ending, Examiner, Fork, Launch, Limits
from bindprobe.running.linux import processes, ptrace
from bindprobe.running.linux.capture import Capture, last_written
from bindprobe.running.linux.shared_buffer import SharedBuffer
from bindprobe.running.linux.tracer import ThreadFault
from bindprobe.running.linux.watch import Watch


class _Server:
    """The monitor's end of a fork server; running/python/target/server.py is the other."""

    def __init__(self, watch: Watch) -> None:
        self.channel, self.far_end = socket.socketpair()
        self.pid = 0
        self.words: list[int] = []
        """The id of the waiting or running fork, then its wait status, then the id of the next."""
        self._watch = watch
        watch.on_readable(self.channel.fileno(), self._read)

    def _read(self) -> None:
        data = b""
        with suppress(ConnectionError):
            data = self.channel.recv(64)
        self.words += memoryview(data).cast("I")
        if not data:
            self._watch.forget(self.channel.fileno())

    def status(self, word: int) -> int | None:
        """A word from the server once it has come, or the server's own wait status if it died first."""
        return self.words[word] if len(self.words) > word else self._watch.tracer.exits.get(self.pid)

    def close(self) -> None:
        self._watch.forget(self.channel.fileno())
        self.channel.close()


class ProcessMonitor:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._requests = connection.makefile("rb")
        self._request: Launch | Fork | Attach | None = None
        self._watch = Watch()
        self._shared = SharedBuffer()
        self._stdout, self._stderr = Capture(), Capture()
        self._server: _Server | None = None
        self._untraced: str | None = None
        self._examiners: list[Examiner] = []
        self._details: Details | None = None
        self._watch.divert_output = self._stdout.divert
        self._watch.tracer.is_fatal = self._is_fatal
        for capture in (self._stdout, self._stderr):
            self._watch.on_readable(capture.reader, capture.drain)
        self._watch.on_readable(connection.fileno(), self._receive)

    def serve(self) -> None:
        self._watch.step(0)
        if not isinstance(self._request, Attach):
            _inspection()
        while True:
            while self._request is None:
                self._watch.step(None)
            request, self._request = self._request, None
            try:
                if isinstance(request, Attach):
                    self._attach(request)
                else:
                    self._send(self._launch(request) if isinstance(request, Launch) else self._fork(request))
            except BindprobeError as error:
                self._send(error)
            except Exception:
                self._send(CannotCheck(f"bindprobe's monitor failed:\n{traceback.format_exc()}"))
            gc.collect(0)  # The threshold is set for a quick start, and would let thousands of runs' garbage pile up.

    def stop(self) -> None:
        self._watch.forget(self._connection.fileno())
        self._end_all()

    def _receive(self) -> None:
        try:
            self._request = pickle.load(self._requests)
        except (EOFError, OSError, pickle.UnpicklingError):
            sys.exit()

    def _send(self, reply: Ending | BindprobeError) -> None:
        try:
            self._connection.sendall(pickle.dumps(reply))
        except OSError:
            sys.exit()

    def _begin(self) -> None:
        self._watch.tracer.reset()
        self._stdout.clear()
        self._stderr.clear()

    def _launch(self, launch: Launch) -> Ending:
        self._end_all()
        self._begin()
        watch, tracer = self._watch, self._watch.tracer
        self._examiners, self._details = launch.examiners, None if launch.serve else launch.details
        tracer.referee, watch.ends_early = launch.referee, launch.ends_early
        # Only a JVM that bindprobe starts is sandboxed, so only there is it known that no option makes it exit instead.
        tracer.will_abort = lambda fault: bool(launch.referee and _inspection().hotspot.is_reporting(fault.pid))
        tracer.passes_breakpoints = launch.handles_breakpoints
        self._server = server = _Server(watch) if launch.serve else None
        passed = [self._shared.descriptor] if launch.job else []
        passed += [server.far_end.fileno()] if server else []

        def attach(pid: int) -> None:
            self._trace(pid, with_children=True)
            self._shared.post(launch.job, untraced=bool(self._untraced))

        root = processes.spawn(launch, [self._stdout.writer, self._stderr.writer], passed, attach)
        if server:
            server.pid = root
            server.far_end.close()
            ending = watch.until_end(root, launch.limits, lambda: 0 if server.words else tracer.exits.get(root))
            if server.words and ending.how == "exit":
                watch.spared = processes.children()
                ending.how, ending.serving = "ready", True
                return self._collect(ending)
        else:
            ending = self._until_end(root, launch)
        self._examine(ending, root)
        ending.stragglers = self._end_all()
        return self._collect(ending)

    def _until_end(self, root: int, launch: Launch) -> Ending:
        """With `keeps_going`, each crash of a child is reported on the way. The time that takes is not the case's."""
        tracer, spent, lost, crashes = self._watch.tracer, 0.0, 0.0, 0
        while True:
            limits = replace(launch.limits, seconds=launch.limits.seconds - (spent - lost))
            ending = self._watch.until_end(root, limits, lambda: tracer.exits.get(root))
            spent = ending.seconds = spent + ending.seconds
            lost = ending.seconds_lost = lost + ending.seconds_lost
            crashes += 1
            is_in_child = tracer.crash and tracer.crash.pid != root
            is_late = spent - lost > launch.limits.seconds
            if not (launch.keeps_going and is_in_child) or crashes == MAX_CRASHES or is_late:
                return ending
            self._examine(ending, root)
            self._send(replace(self._collect(ending), final=False, goes_on=True))
            self._stdout.clear()
            self._stderr.clear()
            tracer.go_on()

    def _trace(self, pid: int, *, with_children: bool) -> None:
        self._untraced = "BINDPROBE_PTRACE is 0" if os.environ.get("BINDPROBE_PTRACE") == "0" else None
        try:
            if not self._untraced:
                self._watch.tracer.attach(pid, with_children=with_children)
        except OSError as error:
            self._untraced = error.strerror

    def _attach(self, request: Attach) -> None:
        watch, root = self._watch, request.pid
        watch.tracer.reset()
        self._examiners, self._details = request.examiners, request.details
        self._trace(root, with_children=False)
        watch.is_overdue, watch.ends_early = False, None
        self._send(Ending("ready", 0.0))

        def status() -> int | None:
            if self._request or (self._untraced and not processes.is_alive(root)):
                return 0
            return watch.tracer.exits.get(root)

        ending = watch.until_end(root, Limits(math.inf, request.memory), status)
        if self._request:
            return
        family = processes.tree(root, ()) if ending.how != "exit" else []
        ending.untraced, ending.stderr = self._untraced, last_written(root, 2)
        self._examine(ending, root, ending)
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        watch.tracer.let_exit()
        watch.tracer.crash = None
        self._send(ending)

    def _fork(self, fork: Fork) -> Ending:
        server, watch = self._server, self._watch
        assert server
        # The server may have died, or been crashed by a thread of its own, since the last case.
        while not watch.tracer.crash and server.status(0) is None:
            watch.step(None)
        if watch.tracer.crash or server.pid in watch.tracer.exits:
            self._end_all()
            return Ending("ready", 0.0)
        self._begin()
        self._shared.post(fork.job, untraced=bool(self._untraced))
        root = server.words[0]
        server.channel.send(b"F" if fork.finalize else b"Q")
        ending = watch.until_end(root, fork.limits, lambda: server.status(1))
        crash = watch.tracer.crash
        self._examine(ending, root)
        ending.serving = not (crash and crash.pid in watch.spared)
        watch.tracer.let_exit()
        if server.status(1) is None:
            processes.kill(root)
        while ending.serving and server.status(1) is None:
            watch.step(None)
        ending.serving &= server.pid not in watch.tracer.exits
        del server.words[:2]
        ending.stragglers = processes.sweep(watch.spared, watch.step) if ending.serving else self._end_all()
        watch.tracer.crash = None
        return self._collect(ending)

    def _examine(self, ending: Ending, root: int, so_far: Ending | None = None) -> None:
        if ending.how == "exit":
            return
        self._send(replace(so_far or self._collect(ending), final=False))
        if fault := self._watch.tracer.crash:
            ending.examined = self._examined(fault)
        _inspection().examine(ending, root, self._watch)
        if self._details and ending.threads:
            from bindprobe.running.values.details import add_details

            add_details(ending, self._details, fault, lambda: self._send(replace(ending, final=False)))

    def _is_fatal(self, fault: ThreadFault) -> bool:
        """An examiner may have a handler of its own in the process, after which the fault comes again."""
        return any(not getattr(found, "awaits_handler", False) for found in self._examined(fault))

    def _examined(self, fault: ThreadFault) -> list[object]:
        address = fault.address if fault.code > 0 else None
        return [found for examiner in self._examiners if (found := examiner(fault.tid, address))]

    def _end_all(self) -> int:
        """End every process that is left, and count them."""
        if self._server:
            self._server.close()
        self._server, self._watch.spared = None, ()
        self._watch.tracer.let_exit()
        return processes.sweep((), self._watch.step)

    def _collect(self, ending: Ending) -> Ending:
        ending.stdout, ending.stderr = self._stdout.text(), self._stderr.text()
        ending.line, ending.records, ending.untraced = self._shared.line, self._shared.records(), self._untraced
        ending.started = self._shared.started
        return ending


def _inspection() -> ModuleType:
    """What reads stacks. It is a third of the monitor's start-up, which a fork that waits to be watched is spared."""
    from bindprobe.running.linux import inspection

    return inspection


def main(descriptor: str, scratch: str) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit())
    ptrace.adopt_orphans()
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    monitor = ProcessMonitor(connection)
    try:
        monitor.serve()
    except SystemExit:
        monitor.stop()
        temporary.remove(Path(scratch))
        os._exit(0)
