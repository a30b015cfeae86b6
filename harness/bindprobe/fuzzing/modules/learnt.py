"""What the forks have learnt, and its file in the corpus, from which the next search goes on."""

from __future__ import annotations

import json
import marshal
from pathlib import Path
from typing import Any, Literal

import msgspec

from bindprobe.files import decoded, read_bytes, write_text
from bindprobe.fuzzing.modules import first_format
from bindprobe.fuzzing.modules.crashes import CrashedProgram
from bindprobe.fuzzing.target.knowledge import CALLED, RETURNED
from bindprobe.fuzzing.target.steps import Arguments, Avoided, Code, Recipe
from bindprobe.model.errors import UsageError
from bindprobe.model.results import ApiReach

_MAX_BYTES = 256 * 2**20
_TABLES_OF_A_FORK = "recipes", "accepted_arguments", "near_misses", "error_messages", "outputs", "reached"


class Learnt(msgspec.Struct):
    """Its first six tables are described in target/knowledge.py. A field's `name` is its key in the file."""

    format: Literal[2] = 2
    recipes: dict[str, list[Recipe]] = {}
    accepted_arguments: dict[str, list[Arguments]] = msgspec.field(default_factory=dict, name="good")
    near_misses: dict[str, list[Arguments]] = msgspec.field(default_factory=dict, name="near")
    error_messages: dict[str, list[str]] = msgspec.field(default_factory=dict, name="said")
    outputs: dict[str, list[str]] = {}
    reached: dict[str, int] = {}
    listed: dict[str, int] = {}
    """Its keys are the members that count as the API."""
    waiting: list[CrashedProgram] = []
    """Crashes that there has been no time to examine."""

    def save(self, file: Path) -> None:
        write_text(file, json.dumps(msgspec.to_builtins(self)))

    def for_a_fork(self, avoided: set[Avoided]) -> bytes:
        return marshal.dumps({name: getattr(self, name) for name in _TABLES_OF_A_FORK} | {"avoided": avoided}, 4)

    def update(self, table: str, key: str, value: Any) -> None:
        getattr(self, table)[key] = max(value, self.reached.get(key, 0)) if table == "reached" else value

    def reach(self) -> ApiReach:
        levels = [self.reached.get(key, 0) for key in self.listed]
        return ApiReach(len(levels), sum(level >= CALLED for level in levels), levels.count(RETURNED))

    def drop_recipes_with(self, unwanted: Code) -> None:
        """Whichever variables it has there."""

        def text_pieces(pieces: Code) -> list[str]:
            return [piece for piece in pieces if isinstance(piece, str)]

        def is_sound(recipe: Recipe) -> bool:
            return all(text_pieces(fields[0]) != text_pieces(unwanted) for fields in recipe[0])

        sound = {key: list(filter(is_sound, recipes)) for key, recipes in self.recipes.items()}
        self.recipes = {key: recipes for key, recipes in sound.items() if recipes}


def load(file: Path) -> Learnt:
    if not file.exists():
        return Learnt()
    try:
        saved = json.loads(decoded(read_bytes(file, _MAX_BYTES))[0])
        if isinstance(saved, dict) and saved.get("format") == 2:
            return msgspec.convert(saved, Learnt)
        return Learnt(**first_format.migrated(saved))
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"{file} is damaged: {error}. Delete it; no finding is lost with it.") from error
