"""The user's package index. uv reads its own settings but not pip's, where most people keep theirs."""

from __future__ import annotations

import configparser
import os
import re
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bindprobe.errors import CannotCheck

_UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_CONFIG_FILE")
_UV_INDEX_KEYS = {"index", "index-url", "extra-index-url", "no-index"}
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert")


def uv_settings() -> tuple[list[str], dict[str, str]]:
    """Options for `uv pip install` and variables that carry pip's settings over, unless uv has an index of its own."""
    try:
        pip = {} if _uv_has_index() else _pip_settings()
    except (OSError, ValueError, configparser.Error) as error:
        raise CannotCheck(f"Cannot read the package index settings: {error}") from error
    links = [link for link in pip.get("find-links", "").split() if "://" in link or Path(link).exists()]
    options = [word for link in links for word in ("--find-links", link)]
    if pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        options.append("--no-index")
    # Index URLs may hold passwords, so they stay out of the command line, which other users can read.
    variables = {
        "UV_DEFAULT_INDEX": pip.get("index-url"),
        "UV_INDEX": " ".join(pip.get("extra-index-url", "").split()),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if pip.get("extra-index-url") else None,  # As pip chooses.
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "SSL_CERT_FILE": pip.get("cert"),
    }
    return options, {name: value for name, value in variables.items() if value and name not in os.environ}


@dataclass(frozen=True, slots=True)
class Sources:
    indexes: list[str]
    links: list[str]
    trusted_hosts: list[str]
    certificates: str | None


def sources(default: str) -> Sources:
    """Where uv will look, given `uv_settings`, for a client that cannot ask uv."""
    options, carried = uv_settings()
    variables, table = {**os.environ, **carried}, _uv_table()
    named = [entry for entry in table.get("index", ()) if not entry.get("explicit")]
    defaults = [variables.get("UV_DEFAULT_INDEX"), variables.get("UV_INDEX_URL"), table.get("index-url")]
    defaults += [entry["url"] for entry in named if entry.get("default")]
    urls = [
        *f"{variables.get('UV_INDEX', '')} {variables.get('UV_EXTRA_INDEX_URL', '')}".split(),
        *table.get("extra-index-url", ()),
    ]
    urls += [*(entry["url"] for entry in named if not entry.get("default")), next(filter(None, defaults), default)]
    urls = [re.sub(r"^[\w-]+=", "", url) for url in urls]
    is_off = "--no-index" in options or table.get("no-index")
    links = [word for word in options if not word.startswith("--")] + table.get("find-links", [])
    return Sources(
        [] if is_off else [url if "://" in url else Path(url).absolute().as_uri() for url in urls],
        [*links, *filter(None, variables.get("UV_FIND_LINKS", "").split(","))],
        variables.get("UV_INSECURE_HOST", "").split(),
        variables.get("SSL_CERT_FILE"),
    )


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _uv_has_index() -> bool:
    return any(os.environ.get(name) for name in _UV_INDEX_VARIABLES) or bool(_uv_table())


def _uv_table() -> dict[str, Any]:
    """The nearest of uv's files that names an index."""
    projects = [folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in ("uv.toml", "pyproject.toml")]
    chosen = [Path(name) for name in [os.environ.get("UV_CONFIG_FILE")] if name]
    for path in chosen or (*projects, _config_home() / "uv/uv.toml", Path("/etc/uv/uv.toml")):
        if path.is_file():
            table = tomllib.loads(path.read_text("utf-8-sig"))
            table = table.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else table
            if _UV_INDEX_KEYS & {*table, *table.get("pip", ())}:
                return {**table, **table.get("pip", {})}
    return {}


def _pip_settings() -> dict[str, str]:
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    files = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", Path.home() / ".pip/pip.conf", _config_home() / "pip/pip.conf"]
    parser = configparser.RawConfigParser()
    parser.read([] if chosen == os.devnull else [*map(str, files), f"{sys.prefix}/pip.conf", chosen], "utf-8")
    sections = [parser[name] for name in ("global", "install") if name in parser]
    settings = {key.replace("_", "-"): value for section in sections for key, value in section.items()}
    variables = {key: os.environ.get("PIP_" + key.upper().replace("-", "_")) for key in _PIP_KEYS}
    return settings | {key: value for key, value in variables.items() if value}
