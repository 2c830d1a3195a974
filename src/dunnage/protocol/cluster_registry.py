"""A connection to the registry of a `zarf-state`, with its push login if it has one."""

from __future__ import annotations

import base64
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from dunnage import disk
from dunnage.cluster.client import Cluster
from dunnage.cluster.port_forward import registry_address
from dunnage.cluster.zarf.state import NAMESPACE, ZarfState, pull_login_remedy
from dunnage.errors import DunnageError
from dunnage.network import tls
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.credentials import Login
from dunnage.oci.errors import Denied
from dunnage.oci.options import RegistryOptions
from dunnage.oci.registry import Repository
from dunnage.process.stop import Stop
from dunnage.protocol.steps import Run

_CLIENT_CERTIFICATE = "zarf-registry-client-tls"
_LOGIN_REMEDY = "Correct the cluster's push login, with `dunnage tools update-creds registry`."


def registry_options(run: Run) -> RegistryOptions:
    """Return the options that the command which started `run` gave for registries."""
    given, tmpdir = run.context, run.step.places.tmpdir
    attempts = max(given.retries, 1)
    return RegistryOptions(given.plain_http, given.insecure_skip_tls_verify, attempts, tmpdir)


@contextmanager
def open_registry(
    cluster: Cluster | None,
    state: ZarfState,
    stop: Stop,
    options: RegistryOptions,
    *,
    anonymous: bool = False,
) -> Iterator[RegistryConnection]:
    registry = state.registry
    login = state.registry_login()
    # What is on the nodes' loopback, where plain HTTP will do, has another address for a pod.
    behind_service = bool(cluster and cluster.target.pod_namespace and state.addresses_for_pods())
    options = replace(
        options,
        plain_http=options.plain_http or behind_service,
        login_remedy=options.login_remedy or _LOGIN_REMEDY,
    )
    connect = partial(
        RegistryConnection,
        scheme="https" if registry.mtls else "http" if registry.internal else "",
        tls=trust_of(client_certificate(cluster), options.tmpdir)
        if cluster and registry.mtls
        else None,
        login=Login(*login) if any(login) else None,
        anonymous=anonymous,
    )
    with (
        registry_address(cluster, state) as address,
        closing(connect(address.partition("/")[0], options, stop)) as connection,
    ):
        yield connection


def require_pull_access(
    cluster: Cluster, state: ZarfState, repository: str, stop: Stop, options: RegistryOptions
) -> None:
    """Refuse a registry that needs a login to pull, if the state has none to give to pods."""
    registry = state.registry
    if registry.pull_password or not registry.push_password:
        return
    try:
        with open_registry(cluster, state, stop, options, anonymous=True) as connection:
            Repository(connection, repository).digest_of("latest")
    except Denied:
        raise DunnageError(
            f"pods need a pull login for the registry {registry.address}",
            detail="It refuses to be read with no login, and namespaces never get the push login.",
            remedy=pull_login_remedy("registry"),
        ) from None


def client_certificate(cluster: Cluster) -> dict[str, str]:
    """The data of the Secret that holds the registry's client certificate."""
    found = cluster.get("v1", "Secret", _CLIENT_CERTIFICATE, NAMESPACE) or {}
    return dict(found.get("data") or {})


def trust_of(certificate: dict[str, str], tmpdir: Path | None) -> ssl.SSLContext:
    try:
        pem = {key: base64.b64decode(value) for key, value in certificate.items()}
        context = tls.new_context(pem["ca.crt"].decode())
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
