"""A campaign.toml as tests: one seeded shard of a search each, which xdist can send anywhere."""

from __future__ import annotations

import json
import os
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pytest

from bindprobe.files import decoded, read_bytes
from bindprobe.files.temporary import TemporaryFolder
from bindprobe.model.case import Case
from bindprobe.model.environment import Environment
from bindprobe.model.errors import BindprobeError
from bindprobe.model.results import status
from bindprobe.pytest_plugin import deaths
from bindprobe.pytest_plugin.attachments import attach
from bindprobe.pytest_plugin.manifests import SelfSupervised
from bindprobe.report import plain
from bindprobe.reproducers import manifest

MAX_SHARDS = 10_000


class Campaign(msgspec.Struct, forbid_unknown_fields=True):
    suite: str = ""
    target: str = ""
    skip: tuple[str, ...] = ()
    module: str = ""
    examples: tuple[str, ...] = ()
    tests: str | tuple[str, ...] = ()
    samples: str | tuple[str, ...] = ()
    shards: Annotated[int, msgspec.Meta(ge=1, le=MAX_SHARDS)] = 1
    seed: int = 1
    time: float = 60.0
    programs: int | None = None
    corpus: str = "corpus"
    requirements: tuple[str, ...] = msgspec.field(default=(), name="with")
    override: tuple[str, ...] = ()
    python: str | None = None
    maven: tuple[str, ...] = ()
    jdk: str | None = None
    env: dict[str, str] = {}
    uncontained: bool = False
    coverage: bool = True

    def __post_init__(self) -> None:
        if bool(self.suite) == bool(self.module):
            raise ValueError("Give either `module` or `suite`")


def load(path: Path) -> Campaign:
    return msgspec.convert(tomllib.loads(decoded(read_bytes(path, manifest.MAX_BYTES))[0]), Campaign)


class CampaignFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            campaign = load(self.path)
        except (ValueError, BindprobeError, msgspec.ValidationError) as error:
            raise self.CollectError(f"{self.path}: {error}") from error
        for seed in range(campaign.seed, campaign.seed + campaign.shards):
            yield _Shard.from_parent(self, name=f"seed {seed}", campaign=campaign, seed=seed)


class _Shard(SelfSupervised):
    def __init__(self, *, campaign: Campaign, seed: int, **node: Any) -> None:
        super().__init__(**node)
        self._campaign, self._seed = campaign, seed

    def runtest(self) -> None:
        """The search works on a copy of the corpus. What it adds goes back in the report, to the controller."""
        from bindprobe.fuzzing.modules import pool
        from bindprobe.fuzzing.request import fuzz
        from bindprobe.pytest_plugin import pools

        asked, corpus = self._campaign, self.path.parent / self._campaign.corpus
        with TemporaryFolder() as scratch:
            if corpus.is_dir():
                shutil.copytree(corpus, scratch, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
            before = set(os.listdir(scratch))
            pool_file = pool.file_in(scratch, asked.module)
            try:
                given = pools.fetch(self) if asked.module else []
                pool.merge_into(pool_file, given)
                environment = Environment(
                    asked.requirements, asked.override, asked.python, maven=asked.maven, jdk=asked.jdk
                )
                outcomes = fuzz(
                    Case(environment=environment, variables=asked.env),
                    module=asked.module,
                    suite=asked.suite,
                    target=str(self.path.parent / asked.target) if asked.target.endswith(".py") else asked.target,
                    skip=asked.skip,
                    seconds=asked.time,
                    programs=asked.programs,
                    seed=self._seed,
                    corpus=scratch,
                    examples=self._beside(asked.examples if asked.module else ()),
                    tests=self._beside(asked.tests),
                    samples=self._beside(asked.samples),
                    sandboxed=not asked.uncontained,
                    coverage=asked.coverage,
                ).outcomes
            except BindprobeError as error:
                raise pytest.fail.Exception(str(error), pytrace=False) from None
            known = {program.text for program in given}
            added = pool.as_text(program for program in pool.load(pool_file) if program.text not in known)
            findings = {
                name: {file.name: file.read_text("utf-8") for file in Path(scratch, name).iterdir()}
                for name in sorted(set(os.listdir(scratch)) - before)
                if not name.startswith(".")
            }
        told = deaths.attached(*outcomes)["bindprobe_outcomes"].replace(
            json.dumps(str(scratch))[1:-1], json.dumps(os.path.relpath(corpus))[1:-1]
        )
        attach(self, {"bindprobe_outcomes": told, "bindprobe_findings": json.dumps(findings), "bindprobe_pool": added})
        if failures := [plain.details(outcome) for outcome in outcomes if status(outcome) != "passed"]:
            pytest.fail("\n\n".join(failures).replace(str(scratch), os.path.relpath(corpus)), pytrace=False)

    def _beside(self, names: str | tuple[str, ...]) -> list[Path]:
        return [self.path.parent / name for name in ([names] if isinstance(names, str) else names)]

    def reportinfo(self) -> tuple[Any, None, str]:
        return self.path, None, f"{self._campaign.module or self._campaign.suite}, {self.name}"
