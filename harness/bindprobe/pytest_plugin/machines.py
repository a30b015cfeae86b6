"""Keeping a campaign going when one of xdist's machines has gone, whatever it was doing then."""

from __future__ import annotations

from functools import partial
from typing import Any

import pytest
from execnet import HostNotFound, XSpec


def replace_if_gone(config: pytest.Config) -> None:
    """xdist starts the new worker on the same machine, and would end the run if that does not answer."""
    if _has_campaign(config):
        controller: Any = config.pluginmanager.get_plugin("dsession")
        controller._clone_node = partial(_replace_worker, controller)


def _has_campaign(config: pytest.Config) -> bool:
    """The controller collects nothing, and a machine can go before any worker has."""
    paths = [config.invocation_params.dir / argument.partition("::")[0] for argument in config.args]
    return any(path.name.endswith("campaign.toml") or any(path.rglob("*campaign.toml")) for path in paths)


def _replace_worker(controller: Any, node: Any) -> Any:
    try:
        return type(controller)._clone_node(controller, node)
    except (OSError, EOFError, HostNotFound):
        node.gateway.spec = XSpec("execmodel=main_thread_only//popen")
        return type(controller)._clone_node(controller, node)
