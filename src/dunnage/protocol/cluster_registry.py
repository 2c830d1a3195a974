"""A connection to the registry of a `zarf-state`, with its push login if it has one."""

from __future__ import annotations

import base64
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dunnage import disk
from dunnage.cluster.client import Cluster
from dunnage.cluster.port_forward import registry_address
from dunnage.cluster.zarf.state import NAMESPACE, ZarfState, pull_login_remedy
from dunnage.errors import DunnageError
from dunnage.oci.connection import RegistryAccess, RegistryConnection
from dunnage.oci.credentials import Login
from dunnage.oci.errors import Denied
from dunnage.oci.registry import Repository
from dunnage.process.stop import Stop
from dunnage.protocol.steps import Run

_CLIENT_CERTIFICATE = "zarf-registry-client-tls"


@dataclass(frozen=True)
class Reach:
    """What the command line says about reaching a registry."""

    plain_http: bool = False
    insecure: bool = False
    attempts: int = 3
    tmpdir: Path | None = None
    login_remedy: str = (
        "Correct the push login in the cluster's zarf-state, with "
        "`zarf tools update-creds registry`."
    )

    @classmethod
    def of(cls, run: Run) -> Reach:
        given = run.context
        attempts = max(given.retries, 1)
        return cls(
            given.plain_http, given.insecure_skip_tls_verify, attempts, run.step.places.tmpdir
        )


@contextmanager
def open_registry(
    cluster: Cluster, state: ZarfState, stop: Stop, reach: Reach, *, anonymous: bool = False
) -> Iterator[RegistryConnection]:
    registry = state.registry
    login = (registry.push_username, registry.push_password)
    if state.pull_only:
        login = (registry.pull_username, registry.pull_password)
    # What is on the nodes' loopback, where plain HTTP will do, has another address for a pod.
    behind_service = bool(cluster.target.pod_namespace and state.addresses_for_pods())
    access = RegistryAccess(
        plain_http=reach.plain_http or behind_service,
        insecure=reach.insecure,
        scheme="https" if registry.mtls else "http" if registry.internal else "",
        tls=trust_of(client_certificate(cluster), reach.tmpdir) if registry.mtls else None,
        login=Login(*login) if any(login) else None,
        anonymous=anonymous,
        login_remedy=reach.login_remedy,
    )
    with (
        registry_address(cluster, state) as address,
        closing(RegistryConnection(address.partition("/")[0], access, stop)) as connection,
    ):
        yield connection


def require_pull_access(
    cluster: Cluster, state: ZarfState, repository: str, stop: Stop, reach: Reach
) -> None:
    """Refuse a registry that needs a login to pull, if the state has none to give to pods."""
    registry = state.registry
    if registry.pull_password or not registry.push_password:
        return
    try:
        with open_registry(cluster, state, stop, reach, anonymous=True) as connection:
            Repository(connection, repository).digest_of("latest")
    except Denied:
        raise DunnageError(
            f"pods need a pull login for the registry {registry.address}",
            detail="It refuses to be read with no login, and namespaces never get the push login.",
            remedy=pull_login_remedy("registry"),
        ) from None


def client_certificate(cluster: Cluster) -> dict[str, str]:
    """The data of its Secret."""
    found = cluster.get("v1", "Secret", _CLIENT_CERTIFICATE, NAMESPACE) or {}
    return dict(found.get("data") or {})


def trust_of(certificate: dict[str, str], tmpdir: Path | None) -> ssl.SSLContext:
    try:
        pem = {key: base64.b64decode(value) for key, value in certificate.items()}
        context = ssl.create_default_context(cadata=pem["ca.crt"].decode())
        # OpenSSL reads a key only from a file. This one is for its owner alone, and brief.
        with tempfile.NamedTemporaryFile(dir=tmpdir and disk.private_folder(tmpdir)) as file:
            file.write(pem["tls.crt"] + b"\n" + pem["tls.key"])
            file.flush()
            context.load_cert_chain(file.name, password="")
    except (KeyError, ValueError, ssl.SSLError):
        raise DunnageError(
            f"the Secret {NAMESPACE}/{_CLIENT_CERTIFICATE} is missing or damaged",
            remedy="Run `zarf init` again, which makes the registry's certificates.",
        ) from None
    return context
