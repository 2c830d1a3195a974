"""One action, as Zarf's schema has it, with `ssh` and `upload` added."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from dunnage.actions.hosts import Ssh
from dunnage.definition.models import Settings, Text, VariableName, matching

_LONGEST_LABEL = 60

EnvEntry = Annotated[Text, matching(r"(?s)[^=]+=.*", "write NAME=value")]


class Shell(Settings):
    linux: Text = ""
    """The shell on Linux."""
    darwin: Text = ""
    """The shell on macOS."""
    windows: Text = ""
    """The shell on Windows. It is kept for Zarf."""


class Defaults(Settings):
    mute: bool = False
    """Show no output, even on failure."""
    max_total_seconds: int = 0
    """No attempt starts after this long, and none lasts longer. 0 sets no limit. At the limit the
    command gets SIGTERM, and SIGKILL ten seconds later."""
    max_retries: int = 0
    """Further attempts after a failure. There is no pause between them."""
    dir: Text = ""
    """The working directory. It is relative to the definition at `create`, and otherwise to the
    directory in which you deploy."""
    env: tuple[EnvEntry, ...] = ()
    """Entries of `NAME=value`."""
    shell: Shell = Shell()
    """Another shell than `sh`."""


class SetVariable(Settings):
    name: VariableName
    """The variable that gets the trimmed standard output."""
    sensitive: bool = False
    """Never show its value."""
    auto_indent: bool = False
    """Indent each line of the value as its token is."""
    pattern: Text = ""
    """A regular expression that the output must contain a match of. A mismatch fails the
    attempt."""
    type: Literal["raw", "file"] = "raw"
    """With `file`, the output is a path, and that file's content is used."""


class SetValue(Settings):
    key: Annotated[Text, matching(r"\.|(\.[^.]+)+", "write a path such as .database.host")]
    """Where in the values the output goes, such as `.db.host`."""
    type: Literal["string", "json", "yaml"] = "string"
    """How the output is read."""
    value: Any = None
    """In Zarf's schema, though the command's output is always what is set."""


class ClusterWait(Settings):
    kind: Text
    """The kind of object, such as `deployment`."""
    name: Text = ""
    """Its name, or a label selector."""
    namespace: Text = ""
    """Where it is."""
    condition: Text = ""
    """Such as `Ready`, `{.status.phase}=Running` or `delete`. By default, that it exists. A
    JSONPath may have fields, indexes, wildcards and filters, but no slices or unions."""


class NetworkWait(Settings):
    protocol: Text
    """`tcp`, `http` or `https`."""
    address: Text
    """A host and a port, and for HTTP a path too."""
    code: int = 0
    """The HTTP status to wait for. 0 stands for 200."""


class Wait(Settings):
    cluster: ClusterWait | None = None
    """Wait for an object in the cluster."""
    network: NetworkWait | None = None
    """Wait for an address to answer."""

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.cluster is None) == (self.network is None):
            raise ValueError("give it either 'cluster' or 'network'")
        return self

    def texts(self) -> dict[str, str]:
        """The fields that variables and templates fill in."""
        target = self.cluster or self.network or ()
        return {name: value for name, value in target if isinstance(value, str)}

    def filled(self, texts: dict[str, str]) -> Wait:
        key = "cluster" if self.cluster else "network"
        return self.model_copy(update={key: getattr(self, key).model_copy(update=texts)})

    def __str__(self) -> str:
        if self.network:
            return f"{self.network.protocol}://{self.network.address}"
        texts = self.texts()
        place = texts["namespace"] and f" in {texts['namespace']}"
        state = texts["condition"] and f" to be {texts['condition']}"
        return f"{texts['kind']} {texts['name']}".strip() + place + state


class Upload(Settings):
    source: Annotated[Text, matching(r".+", "write a path")]
    """A file or directory, relative to the definition. It is bundled in the package. Tokens in it
    are not replaced."""
    target: Annotated[Text, matching(r".+", "write a path")]
    """Where it goes, from the remote home directory. A file keeps its name if this ends in `/`. A
    directory's content is copied over what is there, and missing directories are created."""
    executable: bool = False
    """Give it mode 0700 in place of 0600."""


class Action(Settings):
    cmd: Text = ""
    """A command for the shell. It gets no input and no terminal."""
    wait: Wait | None = None
    """In place of `cmd`: what to wait for. It ignores `defaults` and retries. `$ZARF_VAR_NAME` and
    `${ZARF_VAR_NAME}` are filled in."""
    description: Text = ""
    """Names it in plans, progress and errors."""
    template: bool = False
    """Render `cmd` or `wait` as a Go template. Not in `onCreate`."""
    set_variables: tuple[SetVariable, ...] = ()
    """Variables that get its output. Only in `onDeploy` and `preflight`."""
    set_values: tuple[SetValue, ...] = ()
    """Values that get its output."""
    mute: bool | None = None
    """Show no output, even on failure."""
    max_total_seconds: int | None = None
    """No attempt starts after this long, and none lasts longer. At the limit the command gets
    SIGTERM, and SIGKILL ten seconds later."""
    max_retries: int | None = None
    """Further attempts after a failure. There is no pause between them."""
    dir: Text | None = None
    """The working directory. It is relative to the definition at `create`, and otherwise to the
    directory in which you deploy."""
    env: tuple[EnvEntry, ...] = ()
    """Entries of `NAME=value`, which are added to those of `defaults`. They override the shell's
    environment, and the package's variables override them."""
    shell: Shell | None = None
    """Another shell than `sh`."""
    ssh: Ssh | None = None
    """Run it on this host. The block may hold references. They are resolved before the list of
    actions starts. `dir` is relative to the remote home directory, and neither it nor `shell` is
    taken from `defaults`."""
    upload: tuple[Upload, ...] = ()
    """Files to copy to the `ssh` host first."""

    @model_validator(mode="after")
    def _one_job(self) -> Self:
        if self.cmd and self.wait:
            raise ValueError("an action has 'cmd' or 'wait', not both")
        if self.ssh and self.wait:
            raise ValueError("a 'wait' runs on this machine, so it takes no 'ssh'")
        if self.upload and not self.ssh:
            raise ValueError("'upload' needs 'ssh', which says where to")
        return self

    @property
    def label(self) -> str:
        if self.description or self.wait:
            return self.description.strip() or f"wait for {self.wait}"
        if self.ssh and not self.cmd.strip():
            targets = ", ".join(each.target for each in self.upload)
            return f"upload {targets}" if targets else "wait for ssh"
        first, more, _ = self.cmd.strip().partition("\n")
        return first[:_LONGEST_LABEL] + ("…" if more or len(first) > _LONGEST_LABEL else "")

    def texts(self) -> dict[str, str]:
        return self.wait.texts() if self.wait else {"cmd": self.cmd}

    def over(self, defaults: Defaults) -> Defaults:
        own = {name: getattr(self, name) for name in Defaults.model_fields}
        given = {name: value for name, value in own.items() if value is not None}
        return defaults.model_copy(update=given | {"env": (*defaults.env, *self.env)})
