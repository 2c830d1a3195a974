"""A step's code and programs on their way to a pod: blobs in the cluster's registry, by digest."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Collection
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field

from dunnage.archive.content_store import Blob, ContentStore
from dunnage.cluster.client import Cluster
from dunnage.cluster.pods.spec import COPIED_PROGRAMS
from dunnage.cluster.zarf.state import CONTENT_REPOSITORY, ZarfState
from dunnage.events import Emit, Transfer, ignore
from dunnage.frozen import Frozen
from dunnage.oci.compressed_layers import LayerMaker
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.credentials import Login
from dunnage.oci.errors import Denied
from dunnage.oci.manifests import Descriptor
from dunnage.oci.options import RegistryOptions
from dunnage.oci.programs_image import ARCHITECTURES, OWN_LAYER, make_image, take_copies
from dunnage.oci.push import ManifestUpload, Pusher
from dunnage.oci.registry import Repository
from dunnage.process.stop import Stop
from dunnage.protocol.cluster_registry import (
    client_certificate,
    open_registry,
    require_pull_access,
    trust_of,
)
from dunnage.protocol.steps import Step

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
    programs: str = Field("", exclude=True)
    """The image that holds the large ones, as the node pulls it."""


class BlobPusher:
    """Pushes steps' blobs to one cluster's registry, each once in a command."""

    def __init__(self, cluster: Cluster, state: ZarfState, options: RegistryOptions) -> None:
        self._cluster, self._state, self._options = cluster, state, options
        self._there: set[Blob] = set()
        self._images: dict[frozenset[Blob], str] = {}
        self._pushing = threading.Lock()
        self._source = self._find_source()

    def push_for(self, step: Step, emit: Emit, stop: Stop) -> BlobSource:
        content = ContentStore(step.places.content)
        digests = step.desired.digests()
        digests.update(blob.digest for each in step.inherited for blob in each.files.values())
        if step.previous:  # state that moves to another backend is read with the earlier code
            digests.update(filter(content.has, step.previous.digests()))
        blobs = [Blob(digest=each, size=content.path(each).stat().st_size) for each in digests]
        carried = (*step.desired.packed.carried, *step.desired.tools)
        architecture = next((each.platform.partition("/")[2] for each in carried), "")
        is_cached = architecture in ARCHITECTURES
        large = frozenset(each for each in blobs if is_cached and each.size >= OWN_LAYER)
        with self._pushing:
            if unseen := set(blobs) - large - self._there:
                self._push(unseen, content, emit, stop)
                self._there |= unseen
            if large and large not in self._images:
                self._images[large] = self._push_image(large, architecture, step, emit, stop)
        update = {"blobs": tuple(blobs), "programs": self._images.get(large, "")}
        return self._source.model_copy(update=update)

    def _push_image(
        self, blobs: Collection[Blob], architecture: str, step: Step, emit: Emit, stop: Stop
    ) -> str:
        path, registry = self._source.repository, self._state.registry.address.partition("/")[0]
        with (
            self._connection(stop) as connection,
            tempfile.TemporaryDirectory(dir=step.places.tmpdir, prefix="dunnage-") as folder,
        ):
            scratch, content = ContentStore(Path(folder)), ContentStore(step.places.content)
            repository = Repository(connection, path, for_push=True)
            image = make_image(
                blobs, architecture, LayerMaker(repository, scratch, lambda _: content)
            )
            with suppress(Denied):  # which is how some registries say that it is absent
                emit = ignore if repository.digest_of(image.digest) else emit
            upload = ManifestUpload("the pods' programs", path, (image.digest,), image)
            Pusher(connection, scratch, emit, registry).push([upload], _PUSHING, lambda _: None)
        return f"{registry}/{path}@{image.digest}"

    def _connection(self, stop: Stop) -> AbstractContextManager[RegistryConnection]:
        require_pull_access(
            self._cluster, self._state, self._source.repository, stop, self._options
        )
        return open_registry(self._cluster, self._state, stop, self._options)

    def _push(self, blobs: set[Blob], content: ContentStore, emit: Emit, stop: Stop) -> None:
        with self._connection(stop) as connection:
            repository = Repository(connection, self._source.repository)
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

    def _find_source(self) -> BlobSource:
        registry = self._state.registry
        address = urlsplit(f"//{registry.address}")
        behind_service = self._state.addresses_for_pods()
        by_number, by_name = behind_service or [address.netloc] * 2
        return BlobSource(
            host=by_name if registry.mtls else by_number,
            repository=f"{address.path}/{CONTENT_REPOSITORY}".lstrip("/"),
            scheme="https" if registry.mtls else "http" if registry.internal else "",
            plain_http=self._options.plain_http or bool(behind_service),
            insecure=self._options.insecure_skip_tls_verify,
            username=registry.pull_username,
            password=registry.pull_password,
            certificate=client_certificate(self._cluster) if registry.mtls else None,
        )


def fetch(source: BlobSource, content: ContentStore, stop: Stop) -> None:
    take_copies(Path(COPIED_PROGRAMS), content)
    remedy = "Correct the pull login in the cluster's zarf-state."
    connection = RegistryConnection(
        source.host,
        RegistryOptions(source.plain_http, source.insecure, login_remedy=remedy),
        stop,
        scheme=source.scheme,
        tls=trust_of(source.certificate, None) if source.certificate is not None else None,
        login=Login(source.username, source.password) if source.password else None,
    )
    with closing(connection):
        repository = Repository(connection, source.repository)
        for blob in (each for each in source.blobs if not content.has(each.digest)):
            repository.fetch_into(_described(blob), content, lambda _: None)


def _described(blob: Blob) -> Descriptor:
    return Descriptor.of("application/octet-stream", blob)
