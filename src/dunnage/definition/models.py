"""The definition's schema. Each kind adds the model of its own block."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from dunnage.definition.blocks import IgnoredDrift
from dunnage.definition.blocks import Settings as Settings
from dunnage.definition.blocks import Text as Text
from dunnage.definition.blocks import matching as matching
from dunnage.definition.pods import RunnerChoice
from dunnage.definition.reserved import NAME_PATTERN

DEFAULT_LAYERS = ("infra", "platform", "app")


Name = Annotated[Text, matching(NAME_PATTERN, "use lower-case letters, digits and hyphens")]
VariableName = Annotated[Text, matching(r"[A-Z0-9_]+", "use capitals, digits and underscores")]
Platform = Annotated[
    Text,
    matching(
        r"(linux|darwin|windows)/(amd64|arm64)",
        "write OS/ARCH, from linux, darwin or windows and amd64 or arm64",
    ),
]
Sha256 = Annotated[
    Text,
    AfterValidator(lambda value: value.lower().removeprefix("sha256:")),
    matching(r"[0-9a-f]{64}", "a SHA-256 checksum is 64 hexadecimal digits"),
]


class Program(Settings):
    """Where a carried program comes from: `conda`, or `source` with `shasum`."""

    conda: Text | None = None
    source: Text | None = None
    shasum: Sha256 | dict[Platform, Sha256] | None = None
    extract_path: Text | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.conda and (self.source or self.shasum or self.extract_path):
            raise ValueError("'conda' cannot be combined with 'source', 'shasum' or 'extractPath'")
        if not self.source and (self.shasum or self.extract_path):
            raise ValueError("'shasum' and 'extractPath' describe a 'source', and there is none")
        if self.source and not self.shasum:
            raise ValueError("a 'source' needs a 'shasum': the SHA-256 of that file")
        return self


class Engine(Program):
    name: Literal["opentofu", "terraform"] = "opentofu"
    version: Text | None = None


class Tool(Program):
    name: Annotated[
        Text, matching(r"\w[\w.+-]*", "a tool's name is the name of its command, with no folder")
    ]

    @model_validator(mode="after")
    def _has_origin(self) -> Self:
        if not (self.conda or self.source):
            raise ValueError("a tool needs 'conda', or 'source' with 'shasum'")
        return self


class Metadata(Settings):
    name: Name
    description: Text = ""
    version: Annotated[
        Text, matching(r"[^/\\\x00-\x1f]*", "it becomes part of a file name, so no slashes")
    ] = ""
    url: Text = ""
    image: Text = ""
    uncompressed: bool = False
    architecture: Annotated[Text, matching(r"[a-z0-9]*", "write amd64 or arm64")] = ""
    yolo: bool = False
    authors: Text = ""
    documentation: Text = ""
    source: Text = ""
    vendor: Text = ""
    aggregate_checksum: Text = ""
    annotations: dict[str, Text] = {}
    allow_namespace_override: bool = True


class VersionRequirement(Settings):
    version: Text
    reason: Text = ""


class Build(Settings):
    """Written by `create`."""

    terminal: Text = ""
    user: Text = ""
    architecture: Text = ""
    timestamp: Text = ""
    version: Text = ""
    migrations: tuple[Text, ...] = ()
    registry_overrides: dict[str, Text] = {}
    differential: bool = False
    differential_package_version: Text = ""
    differential_missing: tuple[Text, ...] = ()
    flavor: Text = ""
    signed: bool = False
    version_requirements: tuple[VersionRequirement, ...] = ()
    provenance_files: tuple[Text, ...] = ()


class Constant(Settings):
    name: VariableName
    value: Text
    description: Text = ""
    auto_indent: bool = False
    pattern: Text = ""


class Variable(Settings):
    name: VariableName
    description: Text = ""
    default: Text | None = None
    prompt: bool = False
    sensitive: bool = False
    auto_indent: bool = False
    pattern: Text = ""
    type: Literal["raw", "file"] = "raw"


class Values(Settings):
    files: tuple[Text, ...] = ()
    json_schema: Text = Field("", alias="schema")


class OnlyCluster(Settings):
    architecture: Annotated[Text, matching(r"(amd64|arm64)?", "write amd64 or arm64")] = ""
    distros: tuple[Text, ...] = ()


class Only(Settings):
    local_os: Annotated[
        Text, matching(r"(linux|darwin|windows)?", "write linux, darwin or windows")
    ] = Field("", alias="localOS")
    cluster: OnlyCluster = Field(default_factory=OnlyCluster)
    flavor: Text = ""


class Component(Settings):
    name: Name
    description: Text = ""
    required: bool = False
    default: bool = False
    group: Text = ""
    only: Only = Field(default_factory=Only)
    state_access: tuple[Literal["registryCredentials", "gitCredentials", "agentCerts"], ...] = ()
    layer: Text | None = None
    needs: tuple[Text, ...] | None = None
    inputs: dict[str, Any] = {}
    moved_from: Name | None = None
    ignore_drift: tuple[IgnoredDrift, ...] = ()
    runner: RunnerChoice | None = None


class Package(Settings):
    api_version: Literal["zarf.dev/v1alpha1"] = "zarf.dev/v1alpha1"
    kind: Literal["ZarfPackageConfig"]
    metadata: Metadata
    build: Build = Field(default_factory=Build)
    platforms: tuple[Platform, ...] = ()
    engine: Engine = Field(default_factory=Engine)
    tools: tuple[Tool, ...] = ()
    provider_mirrors: tuple[Text, ...] = ()
    runner: RunnerChoice | None = None
    layers: Annotated[tuple[Name, ...], Field(min_length=1)] = DEFAULT_LAYERS
    constants: tuple[Constant, ...] = ()
    variables: tuple[Variable, ...] = ()
    values: Values = Field(default_factory=Values)
    documentation: dict[str, Text] = {}
    components: tuple[Component, ...]
