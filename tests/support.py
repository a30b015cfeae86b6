"""What tests of every part share: the real command, real programs, and scripts on disk."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from bindprobe.environments.spec import Environment

ROOT = Path(__file__).parent.parent
BINDPROBE = [sys.executable, "-m", "bindprobe"]
MXNET = Environment(requirements=("mxnet==1.9.1", "numpy<1.24"), python="3.11")


def missing(reason):
    """Skip the test for want of something on this machine, except in CI, which must provide everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(program):
    """The path of a system program that the test cannot do without."""
    return shutil.which(program) or missing(f"{program} is not installed")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
    return path


def cli(*arguments, env=None, **options):
    """Run the real command."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    variables |= {"COLUMNS": "160", **(env or {})}
    command = [*BINDPROBE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=variables, timeout=900, **options)


def cli_json(command, *arguments, **options):
    """The exit code and the JSON document of the real command."""
    done = cli(command, "--json", *arguments, **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)
