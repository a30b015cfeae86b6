"""Running an installer, a compiler or git so that it cannot outlive bindprobe."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from bindprobe.environments import cache
from bindprobe.files import space
from bindprobe.model.errors import CannotCheck

TIME_LIMIT = 1800

# The tool gets a process group of its own, in which a watcher reads a pipe that only bindprobe holds. A line means that
# the tool has finished. If the pipe closes without one, as at a SIGKILL, compilers get a moment to remove their files.
_WATCHER = 'trap "" TERM; read -r _ <&3 || { kill -TERM 0; sleep 0.2; }; kill -KILL 0'
_TETHER = f'exec 3<&0 </dev/null; ({_WATCHER}) >/dev/null 2>&1 & exec "$@" 3<&-'


def run_tethered(
    command: Sequence[str | Path], variables: Mapping[str, str], *, stderr: int = subprocess.STDOUT
) -> subprocess.CompletedProcess[bytes]:
    """Run a tool to its end. Raises CannotCheck if it cannot start or takes too long, and DiskFull."""
    name = Path(command[0]).name
    watched, held = os.pipe()
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", _TETHER, "sh", *command],
            env=variables,
            stdin=watched,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
            timeout=TIME_LIMIT,
            check=False,
        )
        os.write(held, b"\n")
    except subprocess.TimeoutExpired as error:
        raise CannotCheck(f"{name} did not finish in {TIME_LIMIT // 60} minutes.") from error
    except OSError as error:
        raise CannotCheck(f"{name} could not be started through /bin/sh: {error.strerror}.") from error
    finally:
        os.close(watched)
        os.close(held)
    if done.returncode:
        said = (done.stdout if done.stderr is None else done.stderr).decode(errors="replace")
        space.heed_tool(said, Path(os.environ.get("TMPDIR") or tempfile.gettempdir()), cache.root())
    return done


def run_tool(command: Sequence[str], variables: Mapping[str, str] | None = None, *, inherit: bool = True) -> str:
    """The tool's output, both streams together. Raises CalledProcessError, holding that output, if it fails.

    It gets `variables` on top of this process's or, without `inherit`, in their place.
    """
    done = run_tethered(command, {**(os.environ if inherit else {}), **(variables or {})})
    output = done.stdout.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    if done.returncode:
        raise subprocess.CalledProcessError(done.returncode, command, output)
    return output
