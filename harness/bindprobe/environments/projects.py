"""What a source folder says of the package that is built from it."""

from __future__ import annotations

import os
import tomllib
from contextlib import suppress
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from bindprobe.environments.distributions import Distribution

BUILD_FILES = ("pyproject.toml", "setup.py")


class _DirectUrl(msgspec.Struct):
    url: str
    dir_info: dict[str, bool] | None = None


def is_from_an_index(dist_info: Path) -> bool:
    """A conda package has a `direct_url.json` too, which names the folder in which its packagers built it."""
    with suppress(OSError):
        if (dist_info / "INSTALLER").read_bytes().strip() == b"conda":
            return True
    return not os.path.exists(dist_info / "direct_url.json")


def source_of(dist_info: Path) -> tuple[Path, bool] | None:
    """The folder that a distribution was installed from, if any, and whether in editable mode."""
    if is_from_an_index(dist_info):
        return None
    with suppress(OSError, msgspec.DecodeError):
        origin = msgspec.json.decode((dist_info / "direct_url.json").read_bytes(), type=_DirectUrl)
        if origin.dir_info is not None:
            return Path(unquote(urlsplit(origin.url).path)).resolve(), origin.dir_info.get("editable", False)
    return None


def name_and_version(folder: Path) -> tuple[str | None, str | None]:
    """As far as they are known without running the project's code."""
    name = version = None
    with suppress(OSError, ValueError, KeyError, AttributeError):
        project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
        name, version = project.get("name"), project.get("version")
    for file in (*folder.glob("*.egg-info/PKG-INFO"), *folder.glob("*/*.egg-info/PKG-INFO"), folder / "PKG-INFO"):
        with suppress(OSError):
            metadata = BytesHeaderParser().parsebytes(file.read_bytes())
            name, version = name or metadata["Name"], version or metadata["Version"]
    return name and str(name), version and str(version)


def modules_of(distribution: Distribution) -> set[str]:
    """The top-level names that it installs."""
    site = distribution.folder.parent
    inside = [Path(file).relative_to(site) for file in distribution.files if Path(file).is_relative_to(site)]
    names = {path.parts[0].partition(".")[0] for path in inside if path.suffix in (".py", ".so")}
    names |= set(distribution.text("top_level.txt").split())
    return {name for name in names if name.isidentifier() and not name.startswith("__editable__")}
