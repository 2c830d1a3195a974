"""The `providesCluster` block of a component."""

from __future__ import annotations

from typing import Any, Self

from pydantic import field_validator, model_validator

from dunnage.cluster_init.settings import InitSettings
from dunnage.definition.models import Settings, Text


class CredentialPlugin(Settings):
    command: Text
    """The program, which may be one of the package's `tools`."""
    args: tuple[Text, ...] = ()
    """Its arguments."""
    env: dict[str, Text] = {}
    """Variables to set for it."""
    api_version: Text = "client.authentication.k8s.io/v1beta1"
    """The version of the credential that it prints."""


class ProvidedCluster(Settings):
    kubeconfig: Text | None = None
    """Its text, that in base64, an object, or an absolute path. A path works on one machine
    only."""
    context: Text | None = None
    """One of that kubeconfig's, if not its current one."""
    endpoint: Text | None = None
    """In place of `kubeconfig`: the API server, with or without `https://`."""
    ca: Text | None = None
    """Its authority, as PEM or that in base64. By default, the machine's own are trusted."""
    token: Text | None = None
    """A bearer token for `endpoint`."""
    client_certificate: Text | None = None
    """In place of `token`: a certificate, with `clientKey`."""
    client_key: Text | None = None
    """The private key of `clientCertificate`."""
    exec: CredentialPlugin | None = None
    """In place of `token`: a credential plugin. A root module runs it in its own environment, so
    name the plugin's variables in that module's `passEnv`."""
    init: InitSettings | None = None
    """`true` or a block, to prepare the cluster as `dunnage init` does."""

    @field_validator("init", mode="before", json_schema_input_type=InitSettings | bool | None)
    @classmethod
    def _switch_or_block(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        if isinstance(value, str):
            raise ValueError("write true, false, or a block of settings")
        return value

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        given = self.credentials().keys()
        if ("kubeconfig" in given) == ("endpoint" in given):
            raise ValueError("give either 'kubeconfig' or 'endpoint'")
        if self.kubeconfig is not None:
            if extra := sorted(given - {"kubeconfig", "context"}):
                raise ValueError(f"'{extra[0]}' goes with 'endpoint'; a kubeconfig has its own")
        elif self.context is not None:
            raise ValueError("'context' goes with 'kubeconfig'")
        elif ("clientCertificate" in given) != ("clientKey" in given):
            raise ValueError("give both 'clientCertificate' and 'clientKey'")
        elif len(given & {"token", "exec", "clientKey"}) != 1:
            raise ValueError("with 'endpoint', give one of 'token', 'exec' and 'clientKey'")
        return self

    def credentials(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"init"}, exclude_none=True)
