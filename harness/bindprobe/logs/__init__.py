"""Crash logs: a small parser for each format, in `formats/`, and a reader that turns a whole log into Outcomes."""

# Programs written for version 0.1.0 import a parser as `bindprobe.logs.gdb`.
__path__.append(f"{__path__[0]}/formats")
