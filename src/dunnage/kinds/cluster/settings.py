"""The `providesCluster` block of a component."""

from __future__ import annotations

from typing import Any, Self

from pydantic import field_validator, model_validator

from dunnage.definition.models import Settings, Text
from dunnage.kinds.cluster.init.settings import InitSettings


class CredentialPlugin(Settings):
    command: Text
    args: tuple[Text, ...] = ()
    env: dict[str, Text] = {}
    api_version: Text = "client.authentication.k8s.io/v1beta1"


class ProvidedCluster(Settings):
    kubeconfig: Text | None = None
    context: Text | None = None
    endpoint: Text | None = None
    ca: Text | None = None
    token: Text | None = None
    client_certificate: Text | None = None
    client_key: Text | None = None
    exec: CredentialPlugin | None = None
    init: InitSettings | None = None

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
