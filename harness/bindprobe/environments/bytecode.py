"""Compiling a new environment's Python files, so that no case spends its time limit on that, or needs to write there.

Compiling takes many times longer than installing, and the environments of a bisection differ in one small package.
So the bytecode of the packages that they share is linked from an environment that has it already.
"""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from bindprobe.environments import cache
from bindprobe.environments.tools import run_tool


def compile_packages(folder: Path) -> None:
    """Packages' own tests are left out. In the scientific ones they are half of the code, and cases do not run them."""
    others = [entry.path for entry in cache.entries()]
    for packages in folder.glob("lib/*/site-packages"):
        alike = [other / packages.relative_to(folder) for other in others]
        for release in packages.glob("*.dist-info"):
            holders = [each for each in alike if (each / release.name).is_dir()]
            _link_bytecode(release, holders)
        tests = re.escape(str(packages)) + ".*/tests/"
        options = ["-qq", "-j0", "--invalidation-mode=timestamp", "-x", tests]  # It skips what is up to date.
        with suppress(subprocess.CalledProcessError):  # Many a wheel has a template or a file for Python 2.
            run_tool([str(folder / "bin/python"), "-I", "-S", "-m", "compileall", *options, str(packages)])


def _link_bytecode(release: Path, holders: list[Path]) -> None:
    """Only where both have the very same source file, as they do when uv has linked it from its own cache."""
    packages = release.parent
    tag = "cpython-" + re.sub(r"\D", "", packages.parent.name)
    files = metadata.Distribution.at(release).files if holders else None
    for source in (each for each in files or () if each.suffix == ".py"):
        compiled = source.parent / "__pycache__" / f"{source.stem}.{tag}.pyc"
        for holder in holders:
            with suppress(OSError):
                if (holder / compiled).exists() and (holder / source).samefile(packages / source):
                    (packages / compiled).parent.mkdir(exist_ok=True)
                    os.link(holder / compiled, packages / compiled)
                    break
