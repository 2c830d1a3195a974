"""The schema of zarf.dev/v1beta1. Files are checked against it, so errors name their own keys."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from dunnage.definition.blocks import Settings, Text, as_text, matching
from dunnage.definition.models import Name, Sha256, Values

Texts = tuple[Text, ...]
Filled = Annotated[Text, matching(r"(?s).+", "it is empty")]
ApplyMethod = Annotated[Literal["true", "false", "auto"], BeforeValidator(as_text)]


class _Choice(Settings):
    """A block that has exactly one of the keys in `one_of`."""

    one_of: ClassVar[tuple[str, ...]]

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        given = self.model_dump()
        if sum(bool(given[key]) for key in self.one_of) != 1:
            raise ValueError(f"it needs exactly one of {', '.join(map(repr, self.one_of))}")
        return self


class GitRef(_Choice):
    one_of = ("tag", "branch", "commit")
    tag: Text = ""
    branch: Text = ""
    commit: Text = ""


class OciRef(_Choice):
    one_of = ("tag", "digest")
    tag: Text = ""
    digest: Text = ""


class LocalPath(Settings):
    path: Filled


class Address(Settings):
    url: Filled


class HelmRepository(Address):
    name: Text = ""
    version: Filled


class GitSource(Address):
    path: Text = ""
    ref: GitRef


class OciSource(Address):
    ref: OciRef


class Repository(Address):
    ref: GitRef | None = None


class ValuesFile(LocalPath):
    enable_templating: StrictBool = False


CHART_SOURCES = ("helmRepository", "git", "local", "oci")


class Chart(Settings):
    """It needs one of `CHART_SOURCES`, which may come from an import."""

    name: Text
    helm_repository: HelmRepository | None = None
    git: GitSource | None = None
    local: LocalPath | None = None
    oci: OciSource | None = None
    namespace: Text = ""
    release_name: Text = ""
    skip_wait: StrictBool = False
    values_files: tuple[ValuesFile, ...] = ()
    values: tuple[Any, ...] = ()
    skip_schema_validation: StrictBool = False
    server_side_apply: ApplyMethod = "auto"


class Kustomize(Settings):
    files: Texts = ()
    allow_any_directory: StrictBool = False
    enable_plugins: StrictBool = False


class Manifest(Settings):
    name: Text
    namespace: Text = ""
    files: Texts = ()
    kustomize: Kustomize | None = None
    skip_wait: StrictBool = False
    server_side_apply: ApplyMethod = "auto"
    enable_templating: StrictBool = False


class File(Settings):
    source: Filled
    checksum: Sha256 | Literal[""] = ""
    destination: Filled
    executable: StrictBool = False
    symlinks: Texts = ()
    extract_path: Text = ""
    enable_templating: StrictBool = False


class Image(Settings):
    name: Filled
    source: Literal["registry", "daemon"] = "registry"


class ImageArchive(LocalPath):
    images: Texts


class ActionDefaults(Settings):
    silent: StrictBool = False
    max_total_seconds: int = 0
    retries: Annotated[int, Field(ge=0)] = 0
    dir: Text = ""
    env: Texts = ()
    shell: Any = None


class SetValue(Settings):
    key: Text = ""
    type: Literal["yaml", "json", "string"] = "string"


class Action(ActionDefaults):
    cmd: Text = ""
    set_values: tuple[SetValue, ...] = ()
    description: Text = ""
    wait: Any = None
    enable_templating: StrictBool = False


class ActionSet(Settings):
    defaults: ActionDefaults | None = None
    before: tuple[Action, ...] = ()
    on_success: tuple[Action, ...] = ()
    on_failure: tuple[Action, ...] = ()


class Actions(Settings):
    on_create: ActionSet | None = None
    on_deploy: ActionSet | None = None
    on_remove: ActionSet | None = None

    @model_validator(mode="after")
    def _creates_without_values(self) -> Self:
        own = self.on_create or ActionSet()
        for action in (*own.before, *own.on_success, *own.on_failure):
            if action.set_values or action.enable_templating:
                raise ValueError("'onCreate' cannot have 'setValues' or 'enableTemplating'")
        return self


class Import(Settings):
    local: tuple[LocalPath, ...] = ()
    remote: tuple[Address, ...] = ()


class Target(Settings):
    os: Literal["linux", "darwin", "windows"] | None = None


class Selector(Settings):
    architecture: Literal["amd64", "arm64"] | None = None
    flavor: Text = ""


class ComponentSpec(Settings):
    imports: Import | None = Field(None, alias="import")
    target: Target | None = None
    selector: Selector | None = None
    manifests: tuple[Manifest, ...] = ()
    charts: tuple[Chart, ...] = ()
    files: tuple[File, ...] = ()
    images: tuple[Image, ...] = ()
    image_archives: tuple[ImageArchive, ...] = ()
    repositories: tuple[Repository, ...] = ()
    actions: Actions | None = None
    service: Literal["registry", "seed-registry", "injector", "agent", "git-server"] | None = None
    state_access: tuple[Literal["registryCredentials", "gitCredentials", "agentCerts"], ...] = ()


class Component(ComponentSpec):
    name: Name
    description: Text = ""
    optional: StrictBool = False


class ComponentMetadata(Settings):
    name: Name
    description: Text = ""
    version: Text = ""
    annotations: dict[str, Text] = {}


class Metadata(ComponentMetadata):
    uncompressed: StrictBool = False
    architecture: Text = ""
    prevent_namespace_override: StrictBool = False


class Package(Settings):
    """Blocks that are the same in v1alpha1 are `Any` in these models, and are checked later."""

    api_version: Literal["zarf.dev/v1beta1"]
    kind: Literal["ZarfPackageConfig"]
    metadata: Metadata
    build: Any = None
    components: tuple[Component, ...]
    values: Values | None = None
    documentation: dict[str, Text] = {}


class ComponentConfig(Settings):
    api_version: Literal["zarf.dev/v1beta1"]
    kind: Literal["ZarfComponentConfig"]
    metadata: ComponentMetadata
    component: ComponentSpec
    values: Values | None = None
    publish_data: Any = None
