"""Zarf's schema for `charts` and `manifests`, and where their files lie in a component."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from dunnage.definition.models import Settings, Text, VariableName, matching

_KEYS = r"(\.[a-zA-Z0-9_-]+)+"
_EntryName = Annotated[Text, matching(r"[^/\\]{1,40}", "use 1 to 40 characters, and no slashes")]
_ValuePath = Annotated[Text, matching(rf"\.|{_KEYS}", "write a path such as .image.tag, or a dot")]
_ApplyMethod = Annotated[Text, matching(r"true|false|auto|", "write true, false or auto")]


class ChartVariable(Settings):
    name: VariableName
    """The variable to take."""
    description: Text = ""
    """What it is for."""
    path: Text
    """Where it goes in the chart's values, such as `image.tag`."""


class ChartValue(Settings):
    source_path: _ValuePath
    """A path in the package's values, such as `.db`."""
    target_path: _ValuePath
    """Where that goes in the chart's values."""
    exclude_paths: tuple[Annotated[Text, matching(_KEYS, "write a path such as .a.b")], ...] = ()
    """Paths below `sourcePath` to leave out."""

    @model_validator(mode="after")
    def _excludes_its_own(self) -> Self:
        for path in self.exclude_paths:
            if not path.startswith(self.source_path.rstrip(".") + "."):
                raise ValueError(f"'{path}' is not below the sourcePath '{self.source_path}'")
        return self


class PatchTarget(Settings):
    group: Text = ""
    """The API group. This and the next four keys are regular expressions for the whole value."""
    version: Text = ""
    """The API version, without its group."""
    kind: Text = ""
    """Such as `Deployment`."""
    name: Text = ""
    """The object's name."""
    namespace: Text = ""
    """An object that names none is in the release's."""
    label_selector: Text = ""
    """Such as `app=web,tier!=cache`."""
    annotation_selector: Text = ""
    """Like `labelSelector`, for annotations."""


class PatchOptions(Settings):
    allow_name_change: bool = False
    """Let a strategic merge patch change the name."""
    allow_kind_change: bool = False
    """Let a strategic merge patch change the kind."""


class Patch(Settings):
    patch: Text = ""
    """The text of a strategic merge patch, or of a list of JSON 6902 operations. Tokens in it are
    replaced. `$patch: delete` leaves an object out."""
    path: Text = ""
    """In place of `patch`: a file or a URL that holds it."""
    target: PatchTarget | None = None
    """The objects to patch. Without it, a strategic merge patch applies to the one it names."""
    options: PatchOptions = PatchOptions()
    """What else the patch may change."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.patch) == bool(self.path):
            raise ValueError("a patch needs either 'patch' or 'path', and not both")
        return self


class Chart(Settings):
    name: _EntryName
    """Up to 40 characters, and unique in the component."""
    version: Annotated[Text, matching(r"[^/\\]*", "it is part of a file name, so no slashes")] = ""
    """Required with `url`. For git it is the tag, unless the URL has a ref."""
    url: Text = ""
    """A Helm repository, `oci://…`, or a git URL that ends in `.git` or `.git@REF`."""
    repo_name: Text = ""
    """The chart's name in the repository, if it is not `name`."""
    git_path: Text = ""
    """The chart's directory in the git repository."""
    local_path: Text = ""
    """In place of `url`: a chart's directory or `.tgz`. Its dependencies are fetched into a copy of
    the directory."""
    namespace: Annotated[Text, matching(r".+", "a chart needs a namespace")]
    """The release's namespace. It is created if it is missing."""
    release_name: Text = ""
    """The default is `name`."""
    no_wait: bool = False
    """Do not wait for the objects to be ready. This is implied when the component has
    `dataInjections`."""
    values_files: tuple[Text, ...] = ()
    """Paths or URLs. `###ZARF_VAR_X###` and the other tokens in them are replaced. A URL may end in
    `@SHA256`."""
    templated_values_files: tuple[Text, ...] = ()
    """Like `valuesFiles`, and then rendered as Go templates."""
    variables: tuple[ChartVariable, ...] = ()
    """Variables to put in the chart's values, as text. A token inside a value is not replaced, and
    the plan fails if the chart's own files use the same token."""
    values: tuple[ChartValue, ...] = ()
    """Parts of the package's values to copy to the chart's. A template prints a large integer in
    full, except under a secret-like key, where it needs `int64`."""
    schema_validation: bool = True
    """`false` skips the chart's `values.schema.json`."""
    server_side_apply: _ApplyMethod = "auto"
    """`true`, `false` or `auto`: server-side for a new release, and otherwise as before."""
    patches: tuple[Patch, ...] = Field(default=(), exclude_if=lambda patches: not patches)
    """Changes to what the chart renders, its hooks and `crds` included, in kustomize's forms. They
    apply in order, and one that matches nothing fails the plan. Zarf does not have this key."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.url) == bool(self.local_path):
            raise ValueError("a chart needs either 'url' or 'localPath', and not both")
        if self.url and not (self.version or re.search(r"(\.git/?@|@sha256:).", self.url)):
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

    def patch_entry(self, index: int) -> str:
        return f"patches/chart-{self.name}-{index}.yaml"

    @property
    def _stem(self) -> str:
        return f"{self.name}-{self.version}" if self.version else self.name


class Manifest(Settings):
    name: _EntryName
    """Up to 40 characters. With the package's and the component's, it names the release."""
    namespace: Text = ""
    """For objects that name none. The default is `default`."""
    files: tuple[Text, ...] = ()
    """Paths or URLs. Tokens in them are replaced."""
    kustomize_allow_any_directory: bool = False
    """Let a kustomization read files outside its directory."""
    kustomizations: tuple[Text, ...] = ()
    """Directories or URLs, which are built at `create`."""
    enable_kustomize_plugins: bool = False
    """Let a kustomization run plugins."""
    no_wait: bool = False
    """Do not wait for the objects to be ready. This is implied when the component has
    `dataInjections`."""
    server_side_apply: _ApplyMethod = "auto"
    """`true`, `false` or `auto`: server-side for a new release, and otherwise as before."""
    template: bool = False
    """Render `files` as Go templates."""
    patches: tuple[Patch, ...] = Field(default=(), exclude_if=lambda patches: not patches)
    """Changes to its objects, as for a chart."""

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if not (self.files or self.kustomizations):
            raise ValueError("a manifest needs 'files' or 'kustomizations'")
        return self

    def file_entry(self, index: int) -> str:
        return f"manifests/{self.name}-{index}.yaml"

    def kustomization_entry(self, index: int) -> str:
        return f"manifests/kustomization-{self.name}-{index}.yaml"

    def patch_entry(self, index: int) -> str:
        return f"patches/manifest-{self.name}-{index}.yaml"

    def packed_files(self) -> Iterator[tuple[str, str, bool]]:
        """Each file's path in the tar, its name as written, and whether it is a Go template."""
        for index, name in enumerate(self.files):
            yield self.file_entry(index), name, self.template
        for index, name in enumerate(self.kustomizations):
            yield self.kustomization_entry(index), name, False

    def chart_name(self, package: str, component: str) -> str:
        return f"raw-{package}-{component}-{self.name}"

    def release(self, package: str, component: str) -> str:
        name = self.chart_name(package, component).encode()
        return f"zarf-{hashlib.sha1(name, usedforsecurity=False).hexdigest()}"
