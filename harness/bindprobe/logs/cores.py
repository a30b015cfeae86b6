"""Core files of Python processes. pystack reads them in a process of its own, since a damaged one can crash it."""

from __future__ import annotations

import pickle
import subprocess
import sys
from pathlib import Path

from bindprobe.identity.runtimes import native_frame
from bindprobe.identity.symbols import base_name
from bindprobe.logs.causes import MEMORY_SIGNALS
from bindprobe.logs.formats.frames import below_handler
from bindprobe.logs.reports import LogFrame, Report, Stage, crash
from bindprobe.model.errors import CannotCheck
from bindprobe.running.session import SOURCE_ROOT
from bindprobe.shortening import start_of

_SECONDS = 120
_THREAD_ID = slice(32, 36)  # `pr_pid` in a 64-bit `struct elf_prstatus`
_START = "import sys; sys.path.append(sys.argv[1]); from bindprobe.logs.cores import main; main(sys.argv[2])"


def is_core(start: bytes) -> bool:
    return start.startswith(b"\x7fELF") and start[16:18] in (b"\x04\0", b"\0\x04")


def read_core(path: Path) -> Report:
    if sys.platform != "linux":
        raise CannotCheck("Core files are read with pystack, which needs Linux.")
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _START, SOURCE_ROOT, path], capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise CannotCheck(f"pystack did not read this core file within {_SECONDS} s.") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it crashed"
        raise CannotCheck(
            f"pystack could not read this core file: {start_of(said, 500)}\nIt must be whole, be of a Python process, "
            "and be read where that interpreter and its libraries are. Otherwise, triage gdb's backtrace of it."
        )
    report: Report = pickle.loads(done.stdout)
    return report


def main(path: str) -> None:
    import signal

    from pystack.engine import CoreFileAnalyzer, NativeReportingMode, get_process_threads_for_core

    from bindprobe.running.linux.stacks import merged
    from bindprobe.running.verdicts import code_name

    core = CoreFileAnalyzer(path)
    files = [core.extract_executable(), *(each.path for each in core.extract_maps()[:1] if each.path)]
    executable = next((file for file in files if file.is_file() and file.read_bytes().startswith(b"\x7fELF")), None)
    if executable is None:
        sys.exit(f"its program, {files[0]}, is not here.")
    failure = CoreFileAnalyzer(path, executable).extract_failure_info()
    threads = list(get_process_threads_for_core(path, executable, native_mode=NativeReportingMode.ALL))
    faulting = _faulting_thread(path)
    thread = next((each for each in threads if each.tid == faulting), threads[0])
    starts = core.extract_module_load_points()
    native = []
    for frame in reversed(thread.native_frames):
        library, file = base_name(frame.library).strip("?"), None if frame.path == "???" else frame.path
        offset = frame.address - starts[library] if library in starts else None
        native.append(native_frame(frame.symbol, frame.library.strip("?"), file, frame.linenumber or None, offset))
    name = signal.Signals(failure["si_signo"]).name if failure.get("si_signo") else None
    code = code_name(name or "", failure.get("si_code"))
    address = failure.get("failed_addr") if name in MEMORY_SIGNALS and failure.get("si_code", 0) > 0 else None
    stack = [LogFrame(frame) for frame in merged(native, thread)]
    if name in MEMORY_SIGNALS and address is None:  # raised again by a handler
        stack = below_handler(stack)
    report = crash("core", Stage.DEBUGGER, stack, signal=name, signal_code=code, fault_address=address)
    sys.stdout.buffer.write(pickle.dumps(report))


def _faulting_thread(path: str) -> int | None:
    """The thread that faulted has the first status note. pystack does not say which that is."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.segments import NoteSegment

    with open(path, "rb") as file:
        for segment in ELFFile(file).iter_segments("PT_NOTE"):
            assert isinstance(segment, NoteSegment)
            for note in segment.iter_notes():
                if note["n_type"] == "NT_PRSTATUS":
                    return int.from_bytes(note["n_descdata"][_THREAD_ID], sys.byteorder)
    return None
