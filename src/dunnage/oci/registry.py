"""The distribution API: manifests and blobs, in both directions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

from dunnage.archive.content_store import ChecksumMismatch, ContentStore, chunks_of
from dunnage.errors import DunnageError, Interrupted
from dunnage.oci.auth import Scopes
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.errors import Denied
from dunnage.oci.manifests import LARGEST_MANIFEST, MANIFEST_TYPES, Descriptor, OciManifest
from dunnage.process.retry import Transient
from dunnage.process.stop import Stop
from dunnage.sources import http

Progress = Callable[[int], None]
"""Told how many bytes of one blob have been moved. An upload that starts again counts from 0."""

_ACCEPT = {"Accept": ", ".join(MANIFEST_TYPES)}
_CREATE_IT = "Create the repository or its project first: this registry does not do that on a push."


@dataclass(frozen=True)
class Repository:
    connection: RegistryConnection
    path: str
    for_push: bool = False
    """Read manifests with the push scope, without which some registries hide a new repository."""

    def manifest(self, version: str) -> OciManifest:
        """Fetch a manifest by tag or by digest."""

        def fetch() -> OciManifest:
            data = b""
            place = f"{self.path}/manifests/{version}"
            with self.connection.request("GET", place, self._read, headers=_ACCEPT) as response:
                for chunk in response.iter_bytes():
                    if len(data := data + chunk) > LARGEST_MANIFEST:
                        raise DunnageError(f"{self.connection.host} sends too large a manifest")
            return OciManifest(data)

        manifest = self.connection.retrying(fetch)
        if version.startswith("sha256:") and manifest.descriptor.digest != version:
            raise self.damaged(version, manifest.descriptor.digest)
        return manifest

    def digest_of(self, version: str) -> str | None:
        """Return the digest that a tag or a digest refers to, or None if it is absent."""
        try:
            found = self._head(f"manifests/{version}", self._read).get("Docker-Content-Digest")
            return str(found or self.manifest(version).descriptor.digest)
        except http.NotFound:
            return None

    def tags(self) -> list[str]:
        """List the tags, from all pages."""

        def page(place: str) -> tuple[list[str], str]:
            response = self._exchange("GET", place, self._pull)
            try:
                listed = [str(each) for each in response.json()["tags"] or ()]
            except (ValueError, LookupError, TypeError):
                raise DunnageError(f"{self.connection.host} sends no list of tags") from None
            return listed, response.links.get("next", {}).get("url", "")

        found, place, seen = list[str](), f"{self.path}/tags/list", {""}
        while place not in seen:
            seen.add(place)
            listed, place = self.connection.retrying(partial(page, place))
            found += listed
        return found

    def fetch_into(self, blob: Descriptor, content: ContentStore, progress: Progress) -> None:
        """Download a blob into `content`, and check its digest."""
        try:
            content.add(self.download(blob, progress), expected=blob.hex)
        except ChecksumMismatch as error:
            raise self.damaged(blob.digest, f"sha256:{error.found}") from error

    def download(self, blob: Descriptor, progress: Progress) -> Iterator[bytes]:
        """Stream a blob, and resume it where a broken connection left off."""
        done, pauses = 0, iter(http.RETRY_PAUSES)
        while done < blob.size:
            before = done
            try:
                for chunk in self._read_from(done, blob):
                    self.connection.stop.check()
                    done += len(chunk)
                    if done > blob.size:
                        raise self.damaged(blob.digest, f"more than its {blob.size} bytes")
                    progress(done)
                    yield chunk
                return
            except Transient as error:
                if done > before:
                    pauses = iter(http.RETRY_PAUSES)
                if (pause := next(pauses, None)) is None:
                    raise
                self.connection.stop.sleep(max(pause, error.retry_after))

    def has_blob(self, blob: Descriptor) -> bool:
        """Whether an upload can be skipped. If the login is wrong, the upload will say so."""
        try:
            self._head(f"blobs/{blob.digest}", self._push)
        except (http.NotFound, Denied):
            return False
        return True

    def upload(self, blob: Descriptor, file: Path, progress: Progress, *, mount: str = "") -> None:
        """Upload a blob, or mount it from the repository `mount` if that has it."""

        def send() -> None:
            if (place := self._begin_upload(blob, mount)) is None:
                return
            # The registry's own query is opaque, so it is added to and not encoded afresh.
            query = b"&".join(filter(None, (place.query, f"digest={blob.digest}".encode())))
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(blob.size)}
            body = _Body(file, progress, self.connection.stop)
            self._exchange("PUT", place.copy_with(query=query), self._push, headers, body)

        self.connection.retrying(send)

    def check_push(self) -> None:
        """Raise if the registry would refuse an upload, by opening one and cancelling it."""
        place = self.connection.retrying(lambda: self._open_upload("", self._push))
        if place:
            with suppress(DunnageError):  # an upload that is left open expires
                self._exchange("DELETE", place, self._push)

    def put_manifest(self, manifest: OciManifest, version: str) -> None:
        place = f"{self.path}/manifests/{version}"
        headers = {"Content-Type": manifest.descriptor.media_type}
        self.connection.retrying(
            lambda: self._exchange("PUT", place, self._push, headers, manifest.data)
        )

    def damaged(self, expected: str, found: str) -> DunnageError:
        return DunnageError(
            f"{self.connection.host}/{self.path} sent something other than what was asked for",
            detail=f"expected: {expected}\nfound:    {found}",
            remedy="The registry, or a proxy before it, holds a damaged copy. Push it there again.",
        )

    @property
    def _pull(self) -> Scopes:
        return (f"repository:{self.path}:pull",)

    @property
    def _push(self) -> Scopes:
        return (f"repository:{self.path}:pull,push",)

    @property
    def _read(self) -> Scopes:
        return self._push if self.for_push else self._pull

    def _read_from(self, offset: int, blob: Descriptor) -> Iterator[bytes]:
        headers = {"Accept-Encoding": "identity"} | (
            {"Range": f"bytes={offset}-"} if offset else {}
        )
        place = f"{self.path}/blobs/{blob.digest}"
        with self.connection.request("GET", place, self._pull, headers=headers) as response:
            seen = 0 if response.status_code == 206 else offset  # a server may ignore Range
            for chunk in response.iter_raw():
                yield chunk[seen:]
                seen = max(0, seen - len(chunk))

    def _begin_upload(self, blob: Descriptor, mount: str) -> httpx.URL | None:
        """Return the URL to send the blob to, or None if it has been mounted."""
        if mount:
            scopes = (*self._push, f"repository:{mount}:pull")
            try:
                return self._open_upload(f"?mount={blob.digest}&from={mount}", scopes)
            except Interrupted:
                raise
            except DunnageError:
                pass  # registries refuse a mount in every way, even by hanging up
        return self._open_upload("", self._push)

    def _open_upload(self, mount_query: str, scopes: Scopes) -> httpx.URL | None:
        try:
            response = self._exchange("POST", f"{self.path}/blobs/uploads/{mount_query}", scopes)
        except http.NotFound as error:
            raise DunnageError(
                f"{self.connection.host} has no repository {self.path}",
                detail=error.problems[0].detail,
                remedy=_CREATE_IT,
            ) from None
        if mount_query and response.status_code == 201:
            return None
        if "Location" not in response.headers:
            raise DunnageError(
                f"{self.connection.host} did not say where to upload to",
                remedy="Check that it is an OCI registry, and that it accepts pushes.",
            )
        return response.url.join(response.headers["Location"])

    def _head(self, item: str, scopes: Scopes) -> httpx.Headers:
        place = f"{self.path}/{item}"
        return self.connection.retrying(
            lambda: self._exchange("HEAD", place, scopes, _ACCEPT).headers
        )

    def _exchange(
        self,
        method: str,
        place: str | httpx.URL,
        scopes: Scopes,
        headers: dict[str, str] | None = None,
        body: bytes | _Body | None = None,
    ) -> httpx.Response:
        with self.connection.request(method, place, scopes, headers=headers, body=body) as response:
            response.read()  # which frees the connection for the next request
            return response


@dataclass(frozen=True)
class _Body:
    """An upload's body. Unlike a generator, it can be sent again after a challenge or redirect."""

    file: Path
    progress: Progress
    stop: Stop

    def __iter__(self) -> Iterator[bytes]:
        with self.file.open("rb") as stream:
            for chunk in chunks_of(stream):
                self.stop.check()
                yield chunk
                self.progress(stream.tell())
