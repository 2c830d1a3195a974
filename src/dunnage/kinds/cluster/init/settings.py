"""What users write under `init`. The flags of `dunnage init` fill in the same model."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from dunnage.definition.models import Settings, Text


class _Server(Settings):
    url: Text = ""
    """Of an external one. Without it, the server runs in the cluster."""
    push_username: Text = ""
    push_password: Text = Field("", repr=False)
    pull_username: Text = ""
    pull_password: Text = Field("", repr=False)
    image: Text = ""
    """An archive or a reference, to run instead of the makers' image."""
    size: Text = ""
    """Of its volume."""


class RegistrySettings(_Server):
    port: Text = ""
    secret: Text = Field("", repr=False)


class GitSettings(_Server):
    pass


def _switch(value: Any) -> Any:
    """`true` is the block with nothing in it."""
    return {} if value is True else None if value is False else value


class InitSettings(Settings):
    adopt: bool = False
    """The cluster has a `zarf-state` already, so no registry is carried."""
    registry: RegistrySettings = RegistrySettings()
    git: Annotated[
        GitSettings | None,
        BeforeValidator(_switch, json_schema_input_type=GitSettings | bool | None),
    ] = None
    webhook: bool = True
    storage_class: Text = ""
    image: Text = ""
    """The kit's, as an archive or a reference. Without it, dunnage builds one."""

    def images(self) -> dict[str, str]:
        """By role, those that this mode runs. The empty text stands for the usual one."""
        wanted = {"kit": self.image}
        if not (self.registry.url or self.adopt):
            wanted["registry"] = self.registry.image
        if self.git and not self.git.url:
            wanted["git"] = self.git.image
        return wanted
