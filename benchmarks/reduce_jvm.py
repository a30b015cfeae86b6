"""`reduce` on real bugs of JVM bindings, each in a program of about 100 lines, beside cold compiles and picire."""

from __future__ import annotations

import os
import shlex
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.choices import chosen
from benchmarks.timing import BINDPROBE, Ratio, seconds_of
from bindprobe import Environment
from bindprobe.environments import jdk, maven
from bindprobe.environments.python import interpreter

PROGRAMS = Path(__file__).with_name("programs")
SQLITE = "org.xerial:sqlite-jdbc:3.39.2.1"
CASES = {  # the JDK, the artifact and the main class
    "Bookkeeping.java": ("8", SQLITE, "Bookkeeping"),
    "RangeScan.java": ("17", "org.rocksdb:rocksdbjni:6.25.3", "shop.index.RangeScan"),
    "Archive.java": ("25", "com.github.luben:zstd-jni:1.5.7-2", "Archive"),
    "Accounts.scala": ("17", SQLITE, None),
}


def _test_for(name: str, main: str, environment: Environment, folder: Path) -> Path:
    """A script that compiles and runs a file, and succeeds if the JVM dies."""
    tools = shlex.quote(str(jdk.find(environment.jdk) / "bin"))
    jars = shlex.quote(os.pathsep.join([".", *maven.classpath(environment)]))
    test = folder / "still-dies.sh"
    test.write_text(
        f"#!/bin/sh\nwork=$(mktemp -d -p {shlex.quote(str(folder))})\n"
        f'cp "$1" "$work/{name}" && cd "$work" || exit 1\n'
        f"{tools}/javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -d . -cp {jars} {name} >/dev/null 2>&1 &&\n"
        f'timeout 20 {tools}/java -XX:-UsePerfData -Djava.io.tmpdir="$work" -cp {jars} {main} >/dev/null 2>&1\n'
        'status=$?; rm -rf "$work"; [ $status -gt 128 ]\n'
    )
    test.chmod(0o755)
    return test


def measure() -> Iterator[Ratio]:
    picire = interpreter(Environment(("picire==21.8", "setuptools<80"))).with_name("picire")
    for name in chosen(CASES):
        version, artifact, main = CASES[name]
        environment, program = Environment(maven=(artifact,), jdk=version), PROGRAMS / name
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            seconds_of([BINDPROBE, "run", program, *environment.flags()], None)  # to fetch the jars
            short = folder / f"Short{program.suffix}"
            ours = seconds_of([BINDPROBE, "reduce", program, "-o", short, *environment.flags()])
            lines = short.read_text().count("\n")
            yield Ratio(f"{name}, to a minute", ours, 60, at_most=1 if main else None)
            if not main:
                yield Ratio(f"{name}, to the whole", lines, program.read_text().count("\n"), "lines", at_most=0.3)
                continue
            test = _test_for(name, main, environment, folder)
            plain = statistics.median(seconds_of([test, program], None) for _ in range(3))
            yield Ratio(f"{name}, to javac and java once", ours, plain, at_most=60)
            peer = seconds_of([picire, "--input", program, "--test", test, "--out", folder / "picire", "--parallel"])
            yield Ratio(f"{name}, to picire", ours, peer, at_most=0.25)
            theirs = (folder / "picire" / name).read_text().count("\n")
            yield Ratio(f"{name}, to picire's result", lines, theirs, "lines", at_most=1)
