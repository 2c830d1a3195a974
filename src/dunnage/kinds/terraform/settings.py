"""The `terraform` block of a component."""

from __future__ import annotations

import posixpath
import re
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from dunnage.definition.models import EngineSettings, Settings, Sha256, Text, matching
from dunnage.protocol.secret_env import FromSecret

EnvironmentName = Annotated[str, matching(r"[^=\s]+", "a name has no spaces and no '='")]


class Backend(Settings):
    type: Annotated[Text, matching(r"[a-z][a-z0-9_]*", "name a backend, such as s3")] | None = None
    """Supplies or replaces the module's backend, such as `s3`."""
    config: dict[str, Any] = {}
    """Settings to add to the backend's own."""


class WorkspaceFile(Settings):
    """A file to place in the staged copy: from beside the definition, or a bundled tool."""

    target: Text
    """Where it goes, relative to the root module. It replaces what is there, also under
    `.terraform/modules/NAME/`, and `lint` reads it in place of the original."""
    source: Text | None = None
    """A file or directory, relative to the definition."""
    tool: Text | None = None
    """In place of `source`: one of the package's `tools`."""
    executable: bool = False
    """Set its run bit."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.source is None) == (self.tool is None):
            raise ValueError("give either 'source' or 'tool'")
        if self.target.startswith(("/", "~")):
            raise ValueError("'target' is relative to the root module, so it cannot be absolute")
        return self


class GeneratedFile(Settings):
    """A file that is written into the staged copy at each deploy."""

    path: Text
    """Relative to the root module."""
    contents: Text
    """Its text, which may hold references. Values are escaped in `.tf`, `.tofu`, `.tfvars`, `.hcl`,
    `.tfbackend`, `.tftpl` and `.json` files, and are not written into their comments. Other files
    get plain text."""
    overwrite: bool = False
    """It may take the place of one of the module's own files."""

    @field_validator("path")
    @classmethod
    def _inside_the_root(cls, written: str) -> str:
        path = posixpath.normpath(written)
        if "${{" in path:
            raise ValueError("a path cannot hold a reference; those go in 'contents'")
        if path.partition("/")[0] in ("", ".", "..", "~") or "\0" in path:
            raise ValueError("name a file within the root module, such as provider.tf")
        if re.search(r"(^|/)\.terraform(/|\.lock|$)|\.tfstate|dunnage_override", path):
            raise ValueError(f"{path} belongs to the engine, or to dunnage")
        return path


class Download(Settings):
    """What the code downloads and `create` cannot work out, or an address that is to stay live."""

    url: (
        Annotated[Text, matching(r"https?://[^\s/*][^\s*]*", "give a whole HTTP or HTTPS address")]
        | None
    ) = None
    """An address to bundle. If it needs a login, that is taken from `~/.netrc`."""
    shasum: Sha256 | None = None
    """The SHA-256 of `url`. It is required where the code sends credentials with the request."""
    chart: Text | None = None
    """A Helm chart to bundle: its name in `repository`, or its own `oci://` or HTTPS address."""
    repository: Text | None = None
    """The chart's HTTPS or `oci://` repository."""
    version: Text | None = None
    """The chart's version, or a range. The default is the newest."""
    live: Text | None = None
    """What reaches the real server at deploy: an address with all below it, a resource or module
    such as `module.dns.data.http.ready`, or a script's path. `*` stands for any text."""

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if sum(map(bool, (self.url, self.chart, self.live))) != 1:
            raise ValueError("give one of 'url', 'chart' and 'live'")
        if (self.shasum and not self.url) or ((self.repository or self.version) and not self.chart):
            raise ValueError(
                "'shasum' goes with 'url', and 'repository' and 'version' with 'chart'"
            )
        if self.chart and not re.match(r"(https?|oci)://[^/]", self.repository or self.chart):
            raise ValueError("a chart needs a 'repository' that starts with https:// or oci://")
        if any("${{" in str(each) for each in self.model_dump().values()):
            raise ValueError("`create` fetches this, so it cannot hold a reference")
        return self


class Retry(Settings):
    attempts: Annotated[int, Field(ge=1, le=100)] = 3
    """How many in all."""
    delay_seconds: Annotated[float, Field(ge=0)] = 5
    """The pause before another one."""
    errors: tuple[Text, ...] = ()
    """Regular expressions for errors worth another try, besides the well-known ones. Those are lost
    connections, timeouts, throttling, and HTTP 429 and 502 to 504."""


class TerraformSettings(Settings):
    source: Text
    """The root module: a directory, or any module address that the engine accepts."""
    version: Text | None = None
    """The version constraint, when `source` is a registry address."""
    engine: EngineSettings | None = None
    """Replaces the package's `engine`."""
    include: tuple[Text, ...] = ()
    """Files, directories or globs to pack as well, relative to the definition. `**` crosses
    directories, and an entry that matches nothing is an error. With a downloaded root module, each
    file lands at the same relative path in it."""
    var_files: tuple[Text, ...] = ()
    """Variable files, relative to the root module, or else to the definition. With a reference,
    as in `env/${{ vars.ENV }}.tfvars`, every file that fits is packed, and a deploy takes one."""
    env: dict[EnvironmentName, Text | FromSecret] = {}
    """Variables to set for the engine, as text or from a Secret."""
    pass_env: tuple[Text, ...] = ()
    """Names or patterns of the shell's variables that the engine may see."""
    backend: Backend | None = None
    """Where the engine keeps the state, if dunnage's store is not to."""
    workspace: Text | None = None
    """The engine's workspace. It cannot change while resources are deployed."""
    workspace_files: tuple[WorkspaceFile, ...] = ()
    """Files to place in the root module."""
    generate: tuple[GeneratedFile, ...] = ()
    """Files to write into the root module at each deploy. They have mode 0600, and are deleted when
    their entry is."""
    keep: tuple[Text, ...] = ()
    """Globs, from the root, of files that a run writes and that are stored with the state. Code and
    state files are never kept this way."""
    downloads: tuple[Download, ...] = ()
    """`create` bundles the charts and files that the code downloads while it runs. This adds those
    that it cannot work out, and marks addresses that are to stay live."""
    retry: Retry | None = None
    """Try again after a transient error."""
