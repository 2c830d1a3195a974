"""Choosing and bundling a Terragrunt that dunnage can drive and that the tree accepts."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dunnage import host
from dunnage.archive.manifest import Carried
from dunnage.definition.models import Tool
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note
from dunnage.kinds.terragrunt.pack.project import KEY, Project
from dunnage.kinds.terragrunt.versions import (
    FIRST_UNSUPPORTED,
    GO_PACKAGE,
    RELEASES,
    Release,
    identify,
)
from dunnage.protocol.pack import PackContext
from dunnage.sources.bundles import carry
from dunnage.sources.conda_programs import fetch_from_conda
from dunnage.sources.installed import why_not_portable
from dunnage.sources.tools import fetch_tool
from dunnage.sources.versions import Constraints

NAME = "terragrunt"
_CHOOSE = f"Choose another with `{KEY}.binary`, such as {{conda: terragrunt=%s}}."


class BundledTerragrunt:
    def __init__(self, project: Project, context: PackContext) -> None:
        self._project, self._context = project, context
        self._tool = self._stated() or self._on_path()
        self.carried = [self._fetch(platform) for platform in context.platforms]
        self.problems = [p for each in self.carried for p in self._misfits(self.release_of(each))]

    def for_this_machine(self) -> Carried | None:
        """None if the definition gives a file only for other platforms."""
        here, tool = host.this_platform(), self._tool
        is_given = here in self._context.platforms or not tool or tool.conda
        return self._fetch(here) if is_given else None

    def path_of(self, carried: Carried) -> Path:
        return (
            self._context.fetcher.content.folder(carried.files, carried.links) / carried.executable
        )

    def release_of(self, carried: Carried) -> Release:
        try:
            return identify(self.path_of(carried), carried.version)
        except DunnageError as error:
            raise error.about(location=self._context.locate(KEY, "binary")) from error

    def _stated(self) -> Tool | None:
        binary, tools = self._project.settings.binary, self._context.definition.package.tools
        if binary and (binary.conda or binary.source):
            return Tool.model_validate(binary.model_dump(by_alias=True) | {"name": NAME})
        return next((each for each in tools if each.name == NAME), None)

    def _on_path(self) -> Tool | None:
        fetcher = self._context.fetcher
        # A version in the lock means that it came from conda-forge, and it goes on doing so.
        from_conda = any(pin.version for pin in fetcher.lock.pinned("tool", NAME))
        if from_conda or self._context.platforms != (host.this_platform(),):
            return None
        for path, release in fetcher.once(("on PATH", NAME), lambda: list(_installed())):
            if not any(self._misfits(release)):
                return fetcher.once(("on PATH", NAME, path), lambda: self._as_tool(path))  # noqa: B023
        return None

    def _as_tool(self, path: Path) -> Tool:
        self._context.fetcher.emit(Note(text=f"Using Terragrunt from {path}"))
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        return Tool(name=NAME, source=str(path), shasum=digest)

    def _fetch(self, platform: str) -> Carried:
        fetcher, folder = self._context.fetcher, self._context.definition.folder
        try:
            if self._tool:
                return fetch_tool(self._tool, platform=platform, base=folder, fetcher=fetcher)
            versions = self._fitting_versions()
            bundle = fetcher.once(
                ("tool", NAME, versions.text, platform),
                lambda: fetch_from_conda(NAME, "tool", NAME, NAME, platform, fetcher, versions),
            )
            return carry(bundle, role="tool", name=NAME, platform=platform, fetcher=fetcher)
        except DunnageError as error:
            raise error.about(location=self._context.locate(KEY, "binary")) from error

    def _fitting_versions(self) -> Constraints:
        wanted = self._project.requirements
        later = (each.first for each in RELEASES if not each.has_skip)
        end = next(later) if wanted.old_attributes else FIRST_UNSUPPORTED
        bounds = (">= {}.{}".format(*RELEASES[0].first), "< {}.{}".format(*end))
        return Constraints(", ".join([*bounds, *wanted.terragrunt_versions]))

    def _misfits(self, release: Release) -> Iterator[Problem]:
        """What in the tree this release cannot run. A warning is about what it may not."""
        wanted, title = self._project.requirements, release.version or release.series
        for key, place in () if release.has_skip else wanted.old_attributes.items():
            series = [each.series for each in RELEASES if each.has_skip][-1]
            yield Problem(f"Terragrunt {title} no longer has `{key}`", "", _CHOOSE % series, place)
        for member in () if release.has_stacks else self._project.tree.members[:1]:
            summary, remedy = f"Terragrunt {title} has no stacks", _CHOOSE % "1.0"
            yield Problem(summary, "", remedy, member.source.location)
        for text, place in wanted.terragrunt_versions.items():
            fits = {Constraints(text).allows(each) for each in _possible_versions(release)}
            summary = f"the tree asks for Terragrunt {text}, and the package's is {title}"
            problem = Problem(summary, "", _CHOOSE % "VERSION", place)
            if fits == {True, False}:
                detail = "This build does not state its exact version, so it may not fit."
                yield replace(problem, detail=detail, severity="warning")
            elif fits == {False}:
                yield problem


def _possible_versions(release: Release) -> list[str]:
    if release.version:
        return [release.version.partition("-")[0]]  # Terragrunt ignores a prerelease's label
    major, first = release.first
    end = next((each.first for each in RELEASES if each.first > release.first), FIRST_UNSUPPORTED)
    minors = range(first, end[1] if end[0] == major else 100)
    return [f"{major}.{minor}.{patch}" for minor in minors for patch in range(30)]


def _installed() -> Iterator[tuple[Path, Release]]:
    for path in (Path(folder, NAME) for folder in os.get_exec_path()):
        is_program = path.is_absolute() and path.is_file() and os.access(path, os.R_OK | os.X_OK)
        if is_program and not why_not_portable(path, "Terragrunt", GO_PACKAGE):
            try:
                yield path, identify(path)
            except DunnageError:
                continue  # it is unsupported, and nothing asked for this one
