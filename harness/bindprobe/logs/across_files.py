"""Which reports in different files are of one death. A JVM's crash leaves an hs_err file, a banner and Maven's log."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from bindprobe.identity.symbols import base_name
from bindprobe.logs.reports import Report

SAME_CRASH = "The same crash is told more fully in"
_BOOTER = re.compile(r"(?m)^(?:Command Line|java_command): .*?(surefirebooter[\w-]+)")


def booters_in(text: str) -> frozenset[str]:
    """The jars, one for each fork, with which an hs_err file says that surefire started its JVM."""
    return frozenset(_BOOTER.findall(text))


def fuller_reports(reports: Sequence[Report], booters: Mapping[str | None, frozenset[str]]) -> dict[int, int]:
    """For each report that repeats one in another file, the index of that one. `booters` are those of each file."""
    deaths_in = Counter(each.outcome.source for each in reports)
    offers: dict[object, list[int]] = defaultdict(list)
    for index, report in enumerate(reports):
        source, log_format = report.outcome.source, report.outcome.log_format
        if log_format == "hs_err":
            offers[report.process, report.mark].append(index)
            for booter in booters.get(source, ()) if deaths_in[source] == 1 else ():
                offers[booter].append(index)
        elif log_format != "surefire":
            offers[base_name(source or "")].append(index)

    sharing = Counter(each.dump_file for each in reports)  # Forks that follow one another write to one file.
    fuller = {}
    for index, report in enumerate(reports):
        wanted: list[object] = []
        if report.outcome.log_format == "jvm_banner" and report.process and report.mark:
            wanted = [(report.process, report.mark)]
        elif report.outcome.log_format == "surefire":
            wanted = [report.mark, *([report.dump_file] if sharing[report.dump_file] == 1 else [])]
        found = next((offers[key][0] for key in wanted if len(offers.get(key, ())) == 1), None)
        if found is not None and reports[found].outcome.source != report.outcome.source:
            fuller[index] = found
    return {index: fuller.get(found, found) for index, found in fuller.items()}
