"""The cluster and user that a kubeconfig's context names, checked as kubectl checks them."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core.core_schema import ValidationInfo

from dunnage.errors import DunnageError, Location, suggest

CHECK_IT = "Check it with `kubectl config view --minify`."
_POD_FILES = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def _beside_its_file(path: str, info: ValidationInfo) -> str:
    return path and str(Path(info.context or "", path))


def _program(command: str, info: ValidationInfo) -> str:
    return _beside_its_file(command, info) if {"/", os.sep} & set(command) else command


def _decoded(text: str) -> str:
    return base64.b64decode(text).decode("latin-1")


_File = Annotated[str, AfterValidator(_beside_its_file)]
_Base64 = Annotated[str, AfterValidator(_decoded)]


class _Entry(BaseModel):
    """Part of a kubeconfig. As in kubectl, unknown keys and nulls are passed over."""

    model_config = ConfigDict(frozen=True, alias_generator=lambda name: name.replace("_", "-"))

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data

    def __repr_args__(self) -> tuple[()]:
        return ()  # its fields are secret


class _Named(_Entry):
    name: str = ""
    value: str = ""
    extension: Any = None


class ClusterEntry(_Entry):
    server: str = ""
    certificate_authority: _File = ""
    certificate_authority_data: _Base64 = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[_Named, ...] = ()

    def authorities(self) -> str:
        """Return the CA certificates in PEM, or nothing if this machine's are to be used."""
        file = self.certificate_authority
        return self.certificate_authority_data or (file and read_named_file(file))


class ExecEntry(_Entry):
    command: Annotated[str, Field(min_length=1), AfterValidator(_program)]
    api_version: str = Field(alias="apiVersion")
    args: tuple[str, ...] = ()
    env: tuple[_Named, ...] = ()
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = Field(
        "", alias="interactiveMode"
    )


class AuthProviderEntry(_Entry):
    name: str
    config: dict[str, str | None] = {}


class UserEntry(_Entry):
    client_certificate: _File = ""
    client_certificate_data: _Base64 = ""
    client_key: _File = ""
    client_key_data: _Base64 = ""
    token: str = ""
    token_file: _File = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    exec: ExecEntry | None = None
    auth_provider: AuthProviderEntry | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...] | None] = {}

    def certificate(self) -> str:
        """Return the client certificate and its key in PEM, or nothing."""
        if not (self.client_certificate or self.client_certificate_data):
            return ""
        if not (self.client_key or self.client_key_data):
            raise unusable("Its user has a client certificate, and no client-key.")
        certificate = self.client_certificate_data or read_named_file(self.client_certificate)
        return f"{certificate}\n{self.client_key_data or read_named_file(self.client_key)}"


class _ContextEntry(_Entry):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class Selection:
    """One context, with the entries that it names."""

    context: str
    namespace: str
    cluster: ClusterEntry
    user: UserEntry
    user_name: str = ""
    user_file: str = ""


def select(files: Mapping[str, dict[str, Any]], context: str) -> Selection:
    """Merge the files as kubectl does: the first to set a name, or the current context, wins."""
    current = (data.get("current-context") for data in files.values())
    context = context or str(next(filter(None, current), ""))
    if context not in (known := _entries(files, "context")):
        raise DunnageError(
            f"the kubeconfig has no context '{context}'"
            if context
            else "the kubeconfig has no current context",
            remedy=suggest(context, known, noun="contexts"),
        )
    names = _read(_ContextEntry, "context", *known[context])
    cluster_file, data = _entries(files, "cluster").get(names.cluster, ("", {}))
    cluster = _read(ClusterEntry, "cluster", cluster_file, data)
    user_file, data = _entries(files, "user").get(names.user, ("", {}))
    user = _read(UserEntry, "user", user_file, data)
    if fault := _fault(cluster, user):
        raise unusable(fault)
    return Selection(context, names.namespace or "default", cluster, user, names.user, user_file)


def of_this_pod(context: str) -> Selection:
    """Describe this pod's service account as a kubeconfig would."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{each}", "") for each in ("HOST", "PORT"))
    if not (host and port):
        raise unusable("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both set.")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(_POD_FILES / "ca.crt")}
    return Selection(
        context,
        read_named_file(str(_POD_FILES / "namespace")).strip(),
        ClusterEntry.model_validate(cluster),
        UserEntry.model_validate({"tokenFile": str(_POD_FILES / "token")}),
    )


def unusable(why: str, location: Location | None = None) -> DunnageError:
    return DunnageError(
        "the kubeconfig cannot be used", detail=why, remedy=CHECK_IT, location=location
    )


def read_named_file(path: str) -> str:
    try:
        return Path(path).read_text("latin-1")
    except OSError as error:
        raise unusable(f"Cannot read {path}: {error.strerror}.") from error


def _entries(files: Mapping[str, dict[str, Any]], kind: str) -> dict[str, tuple[str, Any]]:
    """Return the file and the content of each cluster, user or context, by its name."""
    found: dict[str, tuple[str, Any]] = {}
    for path, data in files.items():
        listed = data.get(f"{kind}s") or []
        if not (isinstance(listed, list) and all(isinstance(each, dict) for each in listed)):
            raise unusable(f"'{kind}s' is not a list of entries with a name.", Location(path))
        for each in listed:
            found.setdefault(str(each.get("name") or ""), (path, each.get(kind) or {}))
    return found


Entry = TypeVar("Entry", bound=_Entry)


def _read(model: type[Entry], kind: str, path: str, data: Any) -> Entry:
    try:
        return model.model_validate(data, context=Path(path).absolute().parent)
    except ValidationError as error:  # its own text would quote the values
        faults = (f"{'.'.join(map(str, (kind, *e['loc'])))}: {e['msg']}" for e in error.errors())
        raise unusable("\n".join(faults), Location(path)) from None


def _fault(cluster: ClusterEntry, user: UserEntry) -> str:
    """Name a combination that kubectl refuses, since it leaves the identity or trust unclear."""
    has_authority = cluster.certificate_authority or cluster.certificate_authority_data
    if not cluster.server:
        return "Its cluster has no server."
    if has_authority and cluster.insecure_skip_tls_verify:
        return "Its cluster has both a certificate authority and insecure-skip-tls-verify."
    if (user.token or user.token_file) and (user.username or user.password):
        return "Its user has both a token and a password."
    if user.exec and user.auth_provider:
        return "Its user has both exec and auth-provider."
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        return "Its user has as-uid, as-groups or as-user-extra, which need `as` too."
    return ""
