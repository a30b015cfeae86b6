"""The few Linux calls that Python's `os` lacks: ptrace and prctl."""

from __future__ import annotations

import ctypes
import os
import struct
from dataclasses import dataclass
from enum import IntEnum

WAIT_ALL = 0x40000000
"""The flag that makes `wait` report threads as well as processes."""
SYSCALL_STOP = 0x85
EVENTS_OF_BIRTH = (1, 2, 3)
EVENT_EXIT = 6
EVENT_SECCOMP = 7
EVENT_STOP = 128
NT_PRSTATUS, NT_FPREGSET = 1, 2

_SYSGOOD, _FORK, _VFORK, _CLONE, _EXIT, _SECCOMP, _EXITKILL = 1, 2, 4, 8, 0x40, 0x80, 0x100000
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_PTRACER = 1, 36, 0x59616D61
_STEPS = 8

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.restype = ctypes.c_long
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


class Request(IntEnum):
    PEEKDATA = 2
    CONT = 7
    SINGLESTEP = 9
    DETACH = 17
    SYSCALL = 24
    SETOPTIONS = 0x4200
    GETEVENTMSG = 0x4201
    GETSIGINFO = 0x4202
    GETREGSET = 0x4204
    SETREGSET = 0x4205
    SEIZE = 0x4206
    INTERRUPT = 0x4207
    LISTEN = 0x4208
    GET_SYSCALL_INFO = 0x420E


@dataclass(frozen=True, slots=True)
class _Layout:
    """Where an architecture keeps its registers, and its numbers for the two forms of `exit`, `kill` and `exec`."""

    count: int
    pc: int
    sp: int
    syscall: int
    exits: tuple[int, int]
    kills: tuple[int, int]
    execs: tuple[int, int]
    link: int | None = None


_LAYOUTS = {
    "x86_64": _Layout(27, 16, 19, 15, (60, 231), (62, 234), (59, 322)),
    "aarch64": _Layout(34, 32, 31, 8, (93, 94), (129, 131), (221, 281), link=30),
}
_layout = _LAYOUTS.get(os.uname().machine, _LAYOUTS["x86_64"])
_REGISTERS = struct.Struct(f"{_layout.count}Q")
# The instruction that makes a system call, `munmap`'s number, and the registers for that and for its two arguments.
_MUNMAP = {"x86_64": (b"\x0f\x05", 11, (10, 14, 13)), "aarch64": (b"\x01\x00\x00\xd4", 215, (8, 0, 1))}


@dataclass(frozen=True, slots=True)
class Registers:
    values: tuple[int, ...]

    @property
    def pc(self) -> int:
        return self.values[_layout.pc]

    @property
    def sp(self) -> int:
        return self.values[_layout.sp]

    @property
    def is_exiting(self) -> bool:
        """At a system-call stop, whether the call ends the thread or its process."""
        return self.values[_layout.syscall] in _layout.exits

    @property
    def is_replacing_program(self) -> bool:
        """At a system-call stop, whether the call is an `exec`."""
        return self.values[_layout.syscall] in _layout.execs

    @property
    def may_end_process(self) -> bool:
        """At the stop before a thread's end, whether its last call can have ended all the others too."""
        return self.values[_layout.syscall] in (_layout.exits[1], *_layout.kills)

    def before_call(self, tid: int) -> Registers:
        """For a thread that has just called a bad address, the registers of the call instruction."""
        values = list(self.values)
        if _layout.link is None:
            values[_layout.pc], values[_layout.sp] = word_at(tid, self.sp) - 1, self.sp + 8
        else:
            values[_layout.pc] = values[_layout.link] - 4
        return Registers(tuple(value % 2**64 for value in values))


def request(what: Request, tid: int, address: int = 0, data: int = 0) -> int:
    ctypes.set_errno(0)
    result: int = _libc.ptrace(what, tid, address, data)
    if error := result == -1 and ctypes.get_errno():
        raise OSError(error, os.strerror(error))
    return result


def seize(pid: int, *, with_children: bool) -> None:
    """Trace a process and its threads. They are killed if the tracer dies."""
    if os.uname().machine not in _LAYOUTS:
        raise OSError(0, f"the registers of {os.uname().machine} are not known")
    request(Request.SEIZE, pid, data=_options(with_children))


def stop_at_exit(tid: int, *, with_children: bool) -> None:
    """Have a stopped thread stop once more as it ends, while its registers and memory are still there."""
    request(Request.SETOPTIONS, tid, data=_options(with_children) | _EXIT)


def _options(with_children: bool) -> int:
    return _SYSGOOD | _CLONE | _EXITKILL | (_FORK | _VFORK | _SECCOMP if with_children else 0)


def allow_tracer(pid: int) -> None:
    """Where Yama is on, only an ancestor may trace this process, unless it names another."""
    _libc.prctl(_PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)


def word_at(tid: int, address: int) -> int:
    return request(Request.PEEKDATA, tid, address) % 2**64


def newborn(tid: int) -> int:
    """At a fork or clone event, the id of the new thread."""
    message = ctypes.c_ulong()
    request(Request.GETEVENTMSG, tid, data=ctypes.addressof(message))
    return message.value


def signal_details(tid: int) -> tuple[int, int]:
    """The code and the fault address of the signal that stopped a thread."""
    info = ctypes.create_string_buffer(128)
    request(Request.GETSIGINFO, tid, data=ctypes.addressof(info))
    code, address = struct.unpack_from("8xiQ", info)
    return code, address


def registers(tid: int) -> Registers:
    values = (ctypes.c_uint64 * _layout.count)()
    _transfer(Request.GETREGSET, tid, values)
    return Registers(_REGISTERS.unpack(values))  # several times as fast as `tuple`


def register_set(tid: int, kind: int) -> bytes:
    """Such as the floating-point registers, as the kernel lays them out."""
    room = ctypes.create_string_buffer(1024)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(room), ctypes.sizeof(room))
    request(Request.GETREGSET, tid, kind, ctypes.addressof(vector))
    return room.raw[: vector[1]]


def is_stopped(tid: int) -> bool:
    """Whether this process traces a thread, and has it stopped."""
    try:
        registers(tid)
    except OSError:
        return False
    return True


def set_registers(tid: int, wanted: Registers) -> None:
    _transfer(Request.SETREGSET, tid, (ctypes.c_uint64 * _layout.count)(*wanted.values))


def unmap(tid: int, start: int, length: int) -> None:
    """Have a thread call `munmap`, if it is stopped at a signal that it has just sent itself. The signal is lost."""
    instruction, number, places = _MUNMAP[os.uname().machine]
    before = registers(tid)
    call = before.pc - len(instruction)
    if before.is_exiting or not word_at(tid, call).to_bytes(8, "little").startswith(instruction):
        return
    changes = {_layout.syscall: 2**64 - 1, _layout.pc: call} | dict(zip(places, (number, start, length), strict=True))
    set_registers(tid, Registers(tuple(changes.get(index, value) for index, value in enumerate(before.values))))
    for _ in range(_STEPS):  # Another signal may come first. The thread's death is left for the tracer to see.
        request(Request.SINGLESTEP, tid)
        event = os.waitid(os.P_PID, tid, os.WEXITED | os.WSTOPPED | os.WNOWAIT | WAIT_ALL)
        if not event or event.si_code != os.CLD_TRAPPED:
            return
        os.waitpid(tid, WAIT_ALL)
        if registers(tid).pc != call:
            break
    set_registers(tid, before)


def _transfer(what: Request, tid: int, values: ctypes.Array[ctypes.c_uint64]) -> None:
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(values), ctypes.sizeof(values))
    request(what, tid, NT_PRSTATUS, ctypes.addressof(vector))


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies, so that a daemon cannot slip away."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def die_with_parent(parent: int) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(9), 0, 0, 0)
    if os.getppid() != parent:  # It has died already.
        os._exit(1)
