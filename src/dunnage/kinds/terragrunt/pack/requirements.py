"""What a tree's own files ask of the engine and of Terragrunt, and the engine that meets it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from dunnage.definition.models import EngineSettings
from dunnage.errors import DunnageError, Location, Problem
from dunnage.hcl.values import known_string
from dunnage.kinds.terragrunt.config.unit import UnitConfig
from dunnage.kinds.terragrunt.settings import TerragruntSettings
from dunnage.protocol.pack import LintContext
from dunnage.sources.versions import Constraints

_KEY = "terragrunt"
_ENGINE_COMMAND = re.compile(r"(?:open)?(tofu|terraform)(?:[-_]?v?\d[\d.]*)?(?:\.exe)?")
_PATH_VARIABLES = ("TG_TF_PATH", "TERRAGRUNT_TFPATH")
_ONLY_BEFORE_1 = ("skip", "retryable_errors", "retry_max_attempts", "retry_sleep_interval_sec")


def engine_named(binary: str) -> str | None:
    """The engine that a `terraform_binary` stands for. None for another program."""
    found = _ENGINE_COMMAND.fullmatch(PurePosixPath(binary).name)
    return {"tofu": "opentofu", "terraform": "terraform"}[found[1]] if found else None


class Requirements:
    def __init__(
        self,
        running: Sequence[UnitConfig],
        units: Sequence[UnitConfig],
        settings: TerragruntSettings,
        context: LintContext,
    ) -> None:
        """Terragrunt parses all `units`, but only those that are `running` need an engine."""
        self._running, self._context = running, context
        self.problems: list[Problem] = []
        self.terragrunt_versions = self._constraints("terragrunt_version_constraint")
        self.engine_versions = self._constraints("terraform_version_constraint")
        self.old_attributes = {
            key: place
            for unit in units
            for key, (_, place) in unit.requirements.items()
            if key in _ONLY_BEFORE_1
        }
        """Those that Terragrunt 1.0 no longer takes."""
        self.engine = self._engine(settings)

    def engine_problems(self, version: str) -> Iterator[Problem]:
        for text, place in self.engine_versions.items():
            if not Constraints(text).allows(version):
                yield Problem(
                    f"the tree asks for an engine {text}, and the package's is {version}",
                    remedy=f"Give `{_KEY}.engine` a `version` that fits, or change the constraint.",
                    location=place,
                )

    def _written(self, key: str) -> Iterator[tuple[UnitConfig, Any, Location]]:
        for unit in self._running:
            if (found := unit.requirements.get(key)) and found[0] not in (None, ""):
                yield unit, *found

    def _constraints(self, key: str) -> dict[str, Location]:
        found: dict[str, Location] = {}
        for _, value, place in self._written(key):
            try:
                if text := known_string(value):
                    found.setdefault(Constraints(text).text, place)
            except DunnageError as error:
                self.problems += error.about(location=place).problems
        return found

    def _engine(self, settings: TerragruntSettings) -> EngineSettings:
        """The definition's, with what it leaves open taken from the tree."""
        engine = settings.engine or self._context.definition.package.engine
        named = self._named_engines(settings)
        name = engine.name if engine.model_fields_set else next(iter(named), engine.name)
        for other, place in (each for each in named.items() if each[0] != name):
            remedy = f"Set `{_KEY}.engine.name` to {other}, or change this."
            if len(named) > 1:
                remedy = "Give the units of each engine a component of their own."
            summary = f"this asks for the engine {other}, and the component has {name}"
            self.problems.append(Problem(summary, "", remedy, place))
        if engine.version and re.fullmatch(r"v?\d+\.\d+\.\d+\S*", engine.version):
            self.problems += self.engine_problems(engine.version)
        fitting = None if engine.source else ", ".join(self.engine_versions) or None
        return engine.model_copy(update={"name": name, "version": engine.version or fitting})

    def _named_engines(self, settings: TerragruntSettings) -> dict[str, Location]:
        binaries = [
            (settings.env[name], self._context.locate(_KEY, "env", name), False)
            for name in _PATH_VARIABLES
            if name in settings.env
        ] or [
            (value, place, _is_in_tree(value, unit))
            for unit, value, place in self._written("terraform_binary")
        ]
        named: dict[str, Location] = {}
        for value, place, is_wrapper in binaries:
            if not isinstance(value, str):
                summary = "the engine that this names is not known until Terragrunt runs"
            elif is_wrapper or not (name := engine_named(value)):
                summary = f"this has Terragrunt run {PurePosixPath(value).name} as its engine"
            else:
                named.setdefault(name, place)
                continue
            detail = "dunnage runs the bundled OpenTofu or Terraform itself, and no wrapper."
            remedy = "Name `tofu` or `terraform`. A hook can do what else that program does."
            self.problems.append(Problem(summary, detail, remedy, place))
        return named


def _is_in_tree(binary: Any, unit: UnitConfig) -> bool:
    return isinstance(binary, str) and binary.startswith((".", *unit.notes.anchors))
