"""Zarf's schema for `charts` and `manifests`, and where their files lie in a component."""

from __future__ import annotations

import hashlib
import re
from typing import Annotated, Self

from pydantic import model_validator

from dunnage.definition.models import Settings, Text, VariableName, matching

_KEYS = r"(\.[a-zA-Z0-9_-]+)+"
_EntryName = Annotated[Text, matching(r"[^/\\]{1,40}", "use 1 to 40 characters, and no slashes")]
_ValuePath = Annotated[Text, matching(rf"\.|{_KEYS}", "write a path such as .image.tag, or a dot")]
_ApplyMethod = Annotated[Text, matching(r"true|false|auto|", "write true, false or auto")]


class ChartVariable(Settings):
    name: VariableName
    description: Text = ""
    path: Text


class ChartValue(Settings):
    source_path: _ValuePath
    target_path: _ValuePath
    exclude_paths: tuple[Annotated[Text, matching(_KEYS, "write a path such as .a.b")], ...] = ()

    @model_validator(mode="after")
    def _excludes_its_own(self) -> Self:
        for path in self.exclude_paths:
            if not path.startswith(self.source_path.rstrip(".") + "."):
                raise ValueError(f"'{path}' is not below the sourcePath '{self.source_path}'")
        return self


class Chart(Settings):
    name: _EntryName
    version: Annotated[Text, matching(r"[^/\\]*", "it is part of a file name, so no slashes")] = ""
    url: Text = ""
    repo_name: Text = ""
    git_path: Text = ""
    local_path: Text = ""
    namespace: Annotated[Text, matching(r".+", "a chart needs a namespace")]
    release_name: Text = ""
    no_wait: bool = False
    values_files: tuple[Text, ...] = ()
    templated_values_files: tuple[Text, ...] = ()
    variables: tuple[ChartVariable, ...] = ()
    values: tuple[ChartValue, ...] = ()
    schema_validation: bool = True
    server_side_apply: _ApplyMethod = "auto"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.url) == bool(self.local_path):
            raise ValueError("a chart needs either 'url' or 'localPath', and not both")
        if self.url and not self.version:
            raise ValueError("a chart with a 'url' needs a 'version'")
        if not re.fullmatch(r"[a-z]([a-z0-9-]{0,51}[a-z0-9])?", self.release):
            raise ValueError(
                f"'{self.release}' cannot name a release: give a 'releaseName' of at most 53 "
                "lower-case letters, digits and hyphens that starts with a letter"
            )
        return self

    @property
    def release(self) -> str:
        return self.release_name or self.name

    @property
    def archive_entry(self) -> str:
        return f"charts/{self._stem}.tgz"

    @property
    def all_values_files(self) -> tuple[str, ...]:
        return self.values_files + self.templated_values_files

    def values_entry(self, index: int) -> str:
        return f"values/{self._stem}-{index}"

    @property
    def _stem(self) -> str:
        return f"{self.name}-{self.version}" if self.version else self.name


class Manifest(Settings):
    name: _EntryName
    namespace: Text = ""
    files: tuple[Text, ...] = ()
    kustomize_allow_any_directory: bool = False
    kustomizations: tuple[Text, ...] = ()
    enable_kustomize_plugins: bool = False
    no_wait: bool = False
    server_side_apply: _ApplyMethod = "auto"
    template: bool = False

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if not (self.files or self.kustomizations):
            raise ValueError("a manifest needs 'files' or 'kustomizations'")
        return self

    def file_entry(self, index: int) -> str:
        return f"manifests/{self.name}-{index}.yaml"

    def kustomization_entry(self, index: int) -> str:
        return f"manifests/kustomization-{self.name}-{index}.yaml"

    def chart_name(self, package: str, component: str) -> str:
        return f"raw-{package}-{component}-{self.name}"

    def release(self, package: str, component: str) -> str:
        name = self.chart_name(package, component).encode()
        return f"zarf-{hashlib.sha1(name, usedforsecurity=False).hexdigest()}"
