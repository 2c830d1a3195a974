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
    darwin: Text = ""
    windows: Text = ""


class Defaults(Settings):
    mute: bool = False
    max_total_seconds: int = 0
    max_retries: int = 0
    dir: Text = ""
    env: tuple[EnvEntry, ...] = ()
    shell: Shell = Shell()


class SetVariable(Settings):
    name: VariableName
    sensitive: bool = False
    auto_indent: bool = False
    pattern: Text = ""
    type: Literal["raw", "file"] = "raw"


class SetValue(Settings):
    key: Annotated[Text, matching(r"\.|(\.[^.]+)+", "write a path such as .database.host")]
    type: Literal["string", "json", "yaml"] = "string"
    value: Any = None
    """In Zarf's schema, though the command's output is always what is set."""


class ClusterWait(Settings):
    kind: Text
    name: Text = ""
    namespace: Text = ""
    condition: Text = ""


class NetworkWait(Settings):
    protocol: Text
    address: Text
    code: int = 0


class Wait(Settings):
    cluster: ClusterWait | None = None
    network: NetworkWait | None = None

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
    target: Annotated[Text, matching(r".+", "write a path")]
    executable: bool = False


class Action(Settings):
    cmd: Text = ""
    wait: Wait | None = None
    description: Text = ""
    template: bool = False
    set_variables: tuple[SetVariable, ...] = ()
    set_values: tuple[SetValue, ...] = ()
    mute: bool | None = None
    max_total_seconds: int | None = None
    max_retries: int | None = None
    dir: Text | None = None
    env: tuple[EnvEntry, ...] = ()
    shell: Shell | None = None
    ssh: Ssh | None = None
    upload: tuple[Upload, ...] = ()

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
            return self.description or f"wait for {self.wait}"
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
