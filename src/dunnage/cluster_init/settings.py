"""What users write under `init`. The flags of `dunnage init` fill in the same model."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dunnage.definition.models import Settings, Text


class ServerSettings(Settings):
    url: Text = ""
    """The address of an external one. Without it, the server runs in the cluster."""
    push_username: Text = ""
    """The user who pushes to it."""
    push_password: Text = Field("", repr=False)
    """That user's password. In the cluster, the default is random."""
    pull_username: Text = ""
    """The read-only user, whose login every namespace gets. For an external server, the default
    is to read with no login."""
    pull_password: Text = Field("", repr=False)
    """That user's password."""
    image: Text = ""
    """An archive or a reference, to run instead of the official image."""
    size: Text = ""
    """The size of its volume. The default is 20Gi for the registry and 10Gi for Gitea. An existing
    volume keeps its size."""

    def secrets(self) -> list[str]:
        return [self.push_password, self.pull_password]


class RegistrySettings(ServerSettings):
    port: Text = ""
    """Its NodePort. The default is 31999."""
    secret: Text = Field("", repr=False)
    """Signs its upload addresses. The default is random."""

    def secrets(self) -> list[str]:
        return [*super().secrets(), self.secret]


def _block_or_boolean(value: Any) -> Any:
    """Read `true` as an empty block, and `false` as none."""
    return {} if value is True else None if value is False else value


class InitSettings(Settings):
    adopt: bool = False
    """The cluster has a `zarf-state` already, so no registry is bundled."""
    registry: RegistrySettings = RegistrySettings()
    """The registry that packages push their images to."""
    git: Annotated[
        ServerSettings | None,
        BeforeValidator(_block_or_boolean, json_schema_input_type=ServerSettings | bool | None),
    ] = None
    """A git server for packages' `repos`. `true` installs Gitea."""
    webhook: bool = True
    """`false` installs no admission webhook, and removes dunnage's."""
    controller: bool = False
    """Install the controller too."""
    mutation_policy: Literal["all", "labeled"] | None = None
    """What the webhook rewrites. The default is `all`."""
    update_credentials: bool = False
    """An external server's login may differ from the recorded one, which it then replaces."""
    storage_class: Text = ""
    """For new volumes, and for `###ZARF_STORAGE_CLASS###`. The default is the cluster's."""
    image: Text = ""
    """The kit image, as an archive or a reference. Without it, dunnage builds one."""

    def secrets(self) -> list[str]:
        return list(
            filter(None, self.registry.secrets() + (self.git.secrets() if self.git else []))
        )

    def images(self) -> dict[str, str]:
        """Return the images that these settings run, by role. Empty text means the default."""
        wanted = {"kit": self.image}
        if not (self.registry.url or self.adopt):
            wanted["registry"] = self.registry.image
        if self.git and not self.git.url:
            wanted["git"] = self.git.image
        return wanted
