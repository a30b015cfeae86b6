"""The pytest plugin. Without a flag, a marker or a reproducer to collect, only this module is loaded."""

from __future__ import annotations

import sys
from collections.abc import Generator
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

_MARKER = (
    "bindprobe(timeout=None, memory=None, guard=False, leaks=False, expect=None): run this test in a supervised "
    "process; `expect` is a verdict, such as 'crash', that makes it pass."
)
_FLAGS = ("", "_isolation", "_timeout", "_memory", "_guard", "_leaks")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("bindprobe", "crashes in native code").addoption
    add("--bindprobe", action="store_true", help="Let a crash, a hang or a memory blow-up fail only its own test.")
    add(
        "--bindprobe-isolation", choices=["shared", "each"], help="One process until it dies (default), or a fork each."
    )
    add("--bindprobe-timeout", type=float, metavar="S", help="When a test counts as hung. Default: 300.")
    add("--bindprobe-memory", metavar="SIZE", help="The memory limit, such as 2GB. Default: 3/4 of what is free.")
    add("--bindprobe-guard", action="store_true", help="Make a use after free or an overflow fail its test.")
    add("--bindprobe-leaks", action="store_true", help="Call each test again and again, and fail it if it leaks.")
    add(
        "--bindprobe-current",
        action="store_true",
        help="Of reproducers, run the `ok` expectations, in this environment.",
    )
    add("--bindprobe-report", type=Path, metavar="DIR", help="Write DIR/index.html.")


def is_asked_for(options: object) -> bool:
    values = (getattr(options, f"bindprobe{flag}", None) for flag in _FLAGS)
    return any(value is not None and value is not False for value in values)


def _load(name: str) -> Any:
    """pytest would rewrite the assertions in all of a plugin's package, which takes longer than importing it."""
    finders = sys.meta_path[:]
    sys.meta_path[:] = [finder for finder in finders if type(finder).__name__ != "AssertionRewritingHook"]
    try:
        return import_module(f"{__name__}.{name}")
    finally:
        sys.meta_path[:] = [*finders, *(finder for finder in sys.meta_path if finder not in finders)]


def _plugin(config: pytest.Config, name: str, kind: str) -> Any:
    if not config.pluginmanager.has_plugin(f"bindprobe-{name}"):
        config.pluginmanager.register(getattr(_load(name), kind)(config), f"bindprobe-{name}")
    return config.pluginmanager.get_plugin(f"bindprobe-{name}")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    options = early_config.known_args_namespace
    if not is_asked_for(options) or early_config.pluginmanager.has_plugin("bindprobe-driver") or options.help:
        return (yield)
    _load("startup").begin(early_config)
    early_config.pluginmanager.set_blocked("faulthandler")
    with _plugin(early_config, "scouting", "Scouting").conftests():
        return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER)
    if config.getoption("bindprobe_report"):
        _plugin(config, "results", "Results")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name != "reproducer.toml" and not file_path.name.endswith("campaign.toml"):
        return None
    module = _load("reproducers" if file_path.name == "reproducer.toml" else "campaigns")
    collector: pytest.Collector = module.File.from_parent(parent, path=file_path)
    return collector


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    config = session.config
    is_wanted = is_asked_for(config.option) or any(item.get_closest_marker("bindprobe") for item in session.items)
    if not (is_wanted and getattr(session, "items", None)) or config.pluginmanager.has_plugin("bindprobe-driver"):
        return (yield)
    with _load("supervision").supervising(session):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    report = yield
    if call.when == "call":  # Extra attributes of a report, as JSON text, reach xdist's controller from any machine.
        vars(report).update(vars(item).pop("bindprobe_attachments", {}))
    return report


@pytest.hookimpl(optionalhook=True)
def pytest_handlecrashitem(crashitem: str, report: pytest.TestReport, sched: Any) -> None:
    if "campaign.toml::" in crashitem:
        _plugin(sched.config, "results", "Results").reschedule(crashitem, report, sched)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any, error: object) -> None:
    if error and not node.gateway.spec.popen:
        _load("machines").replace_if_gone(node.config)


class _Findings:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "bindprobe_findings") and not hasattr(self._config, "workerinput"):
            _plugin(self._config, "results", "Results").keep_findings(report)


def pytest_sessionstart(session: pytest.Session) -> None:
    session.config.pluginmanager.register(_Findings(session.config))
