"""The definition's schema. Each kind adds the model of its own block."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dunnage.definition.blocks import IgnoredDrift
from dunnage.definition.blocks import Settings as Settings
from dunnage.definition.blocks import Text as Text
from dunnage.definition.blocks import matching as matching
from dunnage.definition.names import NAME_PATTERN
from dunnage.definition.pods import RunnerChoice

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
    """Where a bundled program comes from: `conda`, or `source` with `shasum`."""

    conda: Text | None = None
    """A conda-forge package to take it from, with or without a version. The command is the one with
    this name, or the package's only one. Other commands that it starts need their own entries in
    `tools`."""
    source: Text | None = None
    """A URL, or a path relative to the definition. It needs `shasum`. `{os}` and `{arch}`, here
    and in `extractPath`, become words such as `linux` and `amd64`."""
    shasum: Sha256 | dict[Platform, Sha256] | None = None
    """The SHA-256 of `source`, or one for each platform."""
    extract_path: Text | None = None
    """The file or directory to take, if `source` is an archive. The default is the file with the
    command's name, or the archive's only file. A directory must hold `NAME` or `bin/NAME`."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.conda and (self.source or self.shasum or self.extract_path):
            raise ValueError("'conda' cannot be combined with 'source', 'shasum' or 'extractPath'")
        if not self.source and (self.shasum or self.extract_path):
            raise ValueError("'shasum' and 'extractPath' describe a 'source', and there is none")
        if self.source and not self.shasum:
            raise ValueError("a 'source' needs a 'shasum': the SHA-256 of that file")
        return self


class EngineSettings(Program):
    name: Literal["opentofu", "terraform"] = "opentofu"
    """Which engine."""
    version: Text | None = None
    """A version, or a constraint on it. It is exact (`1.11.5`), a series (`1.11`) or a constraint
    (`>= 1.9, < 2`)."""


class Tool(Program):
    name: Annotated[
        Text, matching(r"\w[\w.+-]*", "a tool's name is the name of its command, with no path")
    ]
    """The name of its command."""

    @model_validator(mode="after")
    def _has_origin(self) -> Self:
        if not (self.conda or self.source):
            raise ValueError("a tool needs 'conda', or 'source' with 'shasum'")
        return self


class PolicySource(Settings):
    source: Text
    """A directory of Rego files, or one file, relative to the definition."""
    data: tuple[Text, ...] = ()
    """Directories or files of JSON and YAML, as for `conftest test --data`. Without this key,
    those in `source` and `source/data` that the rules read are taken."""


class Metadata(Settings):
    name: Name
    """Lower-case letters, digits and hyphens. It is the deployment's default name too."""
    description: Text = ""
    """What the package is for."""
    version: Annotated[
        Text, matching(r"[^/\\\x00-\x1f]*", "it becomes part of a file name, so no slashes")
    ] = ""
    """Part of the archive's name, and of its tag in a registry."""
    url: Text = ""
    """Where to read more about the package."""
    image: Text = ""
    """The address of a picture for the package."""
    uncompressed: bool = False
    """Write a `.tar`, and not a `.tar.zst`."""
    architecture: Annotated[Text, matching(r"[a-z0-9]*", "write amd64 or arm64")] = ""
    """The cluster's: `amd64` or `arm64`. The default is the builder's."""
    yolo: bool = False
    """Always deploy as `--connected`. It rules out images, repos and `only.cluster`."""
    authors: Text = ""
    """Who made the package."""
    documentation: Text = ""
    """The address of its documentation."""
    source: Text = ""
    """The address of its source code."""
    vendor: Text = ""
    """Who distributes it."""
    aggregate_checksum: Text = ""
    """Written by `create`."""
    annotations: dict[str, Text] = {}
    """Any names and texts, which are kept in the package."""
    allow_namespace_override: bool = True
    """`false` forbids `--namespace`."""


class VersionRequirement(Settings):
    version: Text
    """The oldest version of Zarf that may open the package."""
    reason: Text = ""
    """What needs that version."""


class Build(Settings):
    """Written by `create`."""

    terminal: Text = ""
    """The machine that built it. Only Zarf writes this."""
    user: Text = ""
    """The user who built it. Only Zarf writes this."""
    architecture: Text = ""
    """The architecture that it was built for."""
    timestamp: Text = ""
    """When it was built."""
    version: Text = ""
    """The version of the program that built it."""
    migrations: tuple[Text, ...] = ()
    """The rewrites of deprecated keys that have been made."""
    registry_overrides: dict[str, Text] = {}
    """What `--registry-override` gave."""
    differential: bool = False
    """It leaves out what an earlier package has."""
    differential_package_version: Text = ""
    """The version of that earlier package."""
    differential_missing: tuple[Text, ...] = ()
    """The components that Zarf left out of a differential package."""
    flavor: Text = ""
    """The flavor that it was built with."""
    signed: bool = False
    """It has a signature."""
    version_requirements: tuple[VersionRequirement, ...] = ()
    """Which versions of Zarf may open it."""
    provenance_files: tuple[Text, ...] = ()
    """The archive's entries that the checksums do not cover, such as the signature."""


class Constant(Settings):
    name: VariableName
    """Capitals, digits and underscores."""
    value: Text
    """What `###ZARF_CONST_NAME###` and `${{ constants.NAME }}` stand for."""
    description: Text = ""
    """What it is for."""
    auto_indent: bool = False
    """Indent each line of the value as its token is. Not in Terraform files."""
    pattern: Text = ""
    """A regular expression that the value must contain a match of."""


class Variable(Settings):
    name: VariableName
    """Capitals, digits and underscores. `--set` takes it in either case."""
    description: Text = ""
    """Shown by `inspect` and at the prompt."""
    default: Text | None = None
    """Used without `--set`. A variable with neither is an error where it is used."""
    prompt: bool = False
    """Ask for it on a terminal, unless `--confirm` is given."""
    sensitive: bool = False
    """Never show its value."""
    auto_indent: bool = False
    """Indent each line of the value as its token is. Not in Terraform files."""
    pattern: Text = ""
    """A regular expression that the value must contain a match of."""
    type: Literal["raw", "file"] = "raw"
    """With `file`, the value is a path, and that file's content is used."""


class Values(Settings):
    files: tuple[Text, ...] = ()
    """YAML files, merged in order and packed. `--values` files go on top."""
    json_schema: Text = Field("", alias="schema")
    """A JSON Schema file that the values must fit. It may refer only to itself. `create` checks the
    bundled values, except for `required`, and a deploy checks the merged ones."""


class OnlyCluster(Settings):
    architecture: Annotated[Text, matching(r"(amd64|arm64)?", "write amd64 or arm64")] = ""
    """Build the component only for `amd64` or for `arm64`."""
    distros: tuple[Text, ...] = ()
    """It has no effect, as in Zarf."""


class Only(Settings):
    local_os: Annotated[
        Text, matching(r"(linux|darwin|windows)?", "write linux, darwin or windows")
    ] = Field("", alias="localOS")
    """Deploy the component only from `linux`, `darwin` or `windows`."""
    cluster: OnlyCluster = Field(default_factory=OnlyCluster)
    """The clusters that the component is for."""
    flavor: Text = ""
    """Build the component only with this `--flavor`. The flavor also ends the archive's name."""


class Component(Settings):
    name: Name
    """Lower-case letters, digits and hyphens."""
    description: Text = ""
    """Shown by `inspect`, and when the component is offered."""
    required: bool = False
    """Always deploy it."""
    default: bool = False
    """Deploy it unless `--components` excludes it."""
    group: Text = ""
    """Exactly one member of a group is deployed: the one named, or else the `default` one."""
    only: Only = Field(default_factory=Only)
    """When the component is built or deployed at all. Components may share a name if only one of
    them is built."""
    state_access: tuple[Literal["registryCredentials", "gitCredentials", "agentCerts"], ...] = ()
    """The secrets of `.State` that its Go templates may read."""
    layer: Text | None = None
    """One of `layers`. The default is that of the component above, or the first layer."""
    needs: tuple[Text, ...] | None = None
    """The components to wait for. Without this key, it waits for all those above it."""
    inputs: dict[str, Any] = {}
    """Values for its Terraform variables and its templates. They may hold references."""
    moved_from: Name | None = None
    """Its earlier name, whose state it takes over."""
    ignore_drift: tuple[IgnoredDrift, ...] = ()
    """Differences that `drift` is not to report."""
    runner: RunnerChoice | None = None
    """Where its engine runs. A block of settings means a pod. Blocks are merged by key: the
    component's over the package's, and the config file's over both. The controller's pods ignore
    this key."""


class Package(Settings):
    api_version: Literal["zarf.dev/v1alpha1"] = "zarf.dev/v1alpha1"
    """The version of Zarf's schema."""
    kind: Literal["ZarfPackageConfig", "ZarfInitConfig"]
    """Says that this file is a package's definition. Zarf's init packages can only be inspected
    and mirrored."""
    metadata: Metadata
    """The package's name, version and description."""
    build: Build = Field(default_factory=Build)
    """Written by `create`."""
    platforms: tuple[Platform, ...] = ()
    """The machines that may deploy it, such as `linux/amd64`. By default, the builder's."""
    engine: EngineSettings = Field(default_factory=EngineSettings)
    """The OpenTofu or Terraform that the package bundles."""
    tools: tuple[Tool, ...] = ()
    """Programs to bundle, and to put on the PATH of engines and actions."""
    policies: tuple[Text | PolicySource, ...] = ()
    """Rego policies that each plan of the package must pass, each a path or a block. conftest is
    bundled to run them, unless `tools` has one."""
    provider_mirrors: tuple[Text, ...] = ()
    """Where `create` gets providers: directories, URLs, `conda-forge` or `registry`."""
    runner: RunnerChoice | None = None
    """The default of its components' `runner`."""
    layers: Annotated[tuple[Name, ...], Field(min_length=1)] = DEFAULT_LAYERS
    """The names of its layers, lowest first."""
    constants: tuple[Constant, ...] = ()
    """Values that are fixed when the package is built."""
    variables: tuple[Variable, ...] = ()
    """Values that are given at each deploy."""
    values: Values = Field(default_factory=Values)
    """Structured values, for charts, templates and references."""
    documentation: dict[str, Text] = {}
    """Keys and paths of files to pack, for `package inspect documentation`."""
    components: tuple[Component, ...]
    """What the package deploys, in order."""
