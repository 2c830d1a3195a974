"""A step's code and programs on their way to a pod: blobs in the cluster's registry, by digest."""

from __future__ import annotations

import threading
from contextlib import closing
from urllib.parse import urlsplit

from pydantic import Field

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.cluster.client import Cluster
from dunnage.cluster.zarf.state import ZarfState
from dunnage.events import Emit, Transfer
from dunnage.frozen import Frozen
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.credentials import Login
from dunnage.oci.manifests import Descriptor
from dunnage.oci.options import RegistryOptions
from dunnage.oci.registry import Repository
from dunnage.process.stop import Stop
from dunnage.protocol.cluster_registry import (
    client_certificate,
    open_registry,
    require_pull_access,
    trust_of,
)
from dunnage.protocol.steps import Step

_REPOSITORY = "dunnage/content"
_PUSHING = "pushing code and programs for the pods"


class BlobSource(Frozen):
    """The registry as a pod reaches it, and what to take from there."""

    host: str
    repository: str
    scheme: str = ""
    plain_http: bool = False
    insecure: bool = False
    username: str = ""
    password: str = Field("", repr=False)
    certificate: dict[str, str] | None = Field(None, repr=False)
    blobs: tuple[Blob, ...] = ()


class BlobPusher:
    """For one command and one cluster."""

    def __init__(self, cluster: Cluster, state: ZarfState, reach: RegistryOptions) -> None:
        self._cluster, self._state, self._reach = cluster, state, reach
        self._there: set[Blob] = set()
        self._pushing = threading.Lock()
        self._depot = self._find_depot()

    def ship(self, step: Step, emit: Emit, stop: Stop) -> BlobSource:
        content = ContentStore(step.places.content)
        digests = step.desired.digests()
        digests.update(blob.digest for each in step.inherited for blob in each.files.values())
        if step.previous:  # state that moves to another backend is read with the earlier code
            digests.update(filter(content.has, step.previous.digests()))
        blobs = [Blob(digest=each, size=content.path(each).stat().st_size) for each in digests]
        with self._pushing:
            if unseen := set(blobs) - self._there:
                self._push(unseen, content, emit, stop)
                self._there |= unseen
        return self._depot.model_copy(update={"blobs": tuple(blobs)})

    def _push(self, blobs: set[Blob], content: ContentStore, emit: Emit, stop: Stop) -> None:
        require_pull_access(self._cluster, self._state, self._depot.repository, stop, self._reach)
        with open_registry(self._cluster, self._state, stop, self._reach) as connection:
            repository = Repository(connection, self._depot.repository)
            lacking = [each for each in blobs if not repository.has_blob(_described(each))]
            done, total = 0, sum(each.size for each in lacking)

            def progress(sent: int) -> None:
                emit(Transfer(label=_PUSHING, done=done + sent, total=total))

            try:
                for blob in lacking:
                    repository.upload(_described(blob), content.path(blob.digest), progress)
                    done += blob.size
            finally:
                if lacking:
                    emit(Transfer(label=_PUSHING, done=done, total=total, finished=True))

    def _find_depot(self) -> BlobSource:
        registry = self._state.registry
        address = urlsplit(f"//{registry.address}")
        behind_service = self._state.addresses_for_pods()
        by_number, by_name = behind_service or [address.netloc] * 2
        return BlobSource(
            host=by_name if registry.mtls else by_number,
            repository=f"{address.path}/{_REPOSITORY}".lstrip("/"),
            scheme="https" if registry.mtls else "http" if registry.internal else "",
            plain_http=self._reach.plain_http or bool(behind_service),
            insecure=self._reach.insecure_skip_tls_verify,
            username=registry.pull_username,
            password=registry.pull_password,
            certificate=client_certificate(self._cluster) if registry.mtls else None,
        )


def fetch(depot: BlobSource, content: ContentStore, stop: Stop) -> None:
    remedy = "Correct the pull login in the cluster's zarf-state."
    connection = RegistryConnection(
        depot.host,
        RegistryOptions(depot.plain_http, depot.insecure, login_remedy=remedy),
        stop,
        scheme=depot.scheme,
        tls=trust_of(depot.certificate, None) if depot.certificate is not None else None,
        login=Login(depot.username, depot.password) if depot.password else None,
    )
    with closing(connection):
        repository = Repository(connection, depot.repository)
        for blob in (each for each in depot.blobs if not content.has(each.digest)):
            repository.fetch_into(_described(blob), content, lambda _: None)


def _described(blob: Blob) -> Descriptor:
    return Descriptor.of("application/octet-stream", blob)
