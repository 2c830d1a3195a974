"""The store in an S3 bucket. A key is one object, and every change is a conditional request."""

from __future__ import annotations

import re
import secrets
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

from dunnage import formats
from dunnage.errors import DunnageError
from dunnage.state.stores.base import Stored, version_of
from dunnage.state.stores.locks import Leases, StoredLock
from dunnage.state.stores.remote import ObjectHead, RemoteStore, check_format, format_of
from dunnage.state.stores.retry import Raced
from dunnage.state.stores.s3_client import CONNECTIONS, Bucket, NoSuchKey, open_bucket
from dunnage.state.stores.s3_conditions import Conditions, probe

if TYPE_CHECKING:
    from dunnage.cluster.client import Cluster

_LOCKS = "locks/"
_RESERVED_BYTES = 16
"""The size of the object that reserves a key. Its content is random, and so is its ETag."""
_AWS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")
_probed: dict[Bucket, Conditions] = {}


class S3Store(RemoteStore):
    def __init__(
        self, bucket: str, prefix: str, *, region: str = "", profile: str = "", endpoint: str = ""
    ) -> None:
        super().__init__()
        folders = [each for each in prefix.split("/") if each]
        self.label = "s3://" + "/".join((bucket, *folders))
        if not re.fullmatch(r"[\w.-]{3,255}", bucket, re.ASCII) or {".", ".."} & set(folders):
            raise DunnageError(
                f"the store {self.label} does not name a bucket and a prefix",
                remedy="Write s3://BUCKET/PREFIX.",
            )
        self._name, self._prefix = bucket, "".join(f"{each}/" for each in folders)
        self._settings = {"region": region, "profile": profile, "endpoint": endpoint}
        self.aws_profile = profile

    @property
    def address(self) -> str:
        given = {name: value for name, value in self._settings.items() if value}
        return f"{self.label}?{urlencode(given, safe='/:')}" if given else self.label

    @property
    def identity(self) -> str:
        """The bucket's name, with the server unless it is AWS, where names are unique."""
        server = urlsplit(self._bucket.endpoint)
        name = server.hostname or ""
        port = f":{server.port}" if server.port not in (None, 80, 443) else ""
        return self.label if name.endswith(_AWS) else f"{self.label}?server={name}{port}"

    @cached_property
    def _bucket(self) -> Bucket:
        return open_bucket(self._name, **self._settings)

    def get_many_raw(self, keys: Sequence[str]) -> list[Stored | None]:
        """Read in parallel until one fails. `get_raw` then retries, or reports the error."""
        found: dict[str, Stored | None] = {}
        given_up = threading.Event()

        def try_once(key: str) -> None:
            try:
                if not given_up.is_set():
                    found[key] = self._read(key)
            except DunnageError:
                given_up.set()

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            try:
                list(pool.map(try_once, keys))
            finally:
                given_up.set()  # an interrupt waits only for the requests that are under way
        return [found[key] if key in found else self.get_raw(key) for key in keys]

    def may_keep_versions(self) -> bool:
        """Whether the bucket has ever had versioning, or will not say."""
        with suppress(DunnageError):
            return "Status" in self._bucket.call("get_bucket_versioning")
        return True

    def _answered(self) -> bool:
        return self._bucket.answered

    def _leases(self) -> Leases:
        return _S3Leases(self)

    def _tidy(self, prefix: str) -> None:
        """Do nothing: an object is written whole or not at all."""

    def _head(self, key: str) -> ObjectHead:
        self._conditions()  # also tells why, where the answer to a HEAD has no body
        found = self._find("head_object", key)
        if found is None or "deleted" in found["notes"]:
            return ObjectHead(tag=found["ETag"] if found else None)
        if "sha256" in (notes := found["notes"]):
            return ObjectHead(notes["sha256"], notes.get("write", ""), found["ETag"])
        data, tag = self._fetch(key)  # another tool copied it here, without the metadata
        return ObjectHead(None if data is None else version_of(data), tag=tag)

    def _read(self, key: str) -> Stored | None:
        data, _ = self._fetch(key)
        return None if data is None else Stored(data, version_of(data))

    def _fetch(self, key: str) -> tuple[bytes | None, str | None]:
        found = self._find("get_object", key)
        if found is None or "deleted" in found["notes"]:
            return None, found["ETag"] if found else None
        if (digest := found["notes"].get("sha256")) and digest != version_of(found["Body"]):
            raise DunnageError(
                f"{key} in the store {self.label} is damaged",
                detail="Its content does not match the digest that was stored with it.",
                remedy="Bring back an earlier version of the object, or delete it and restore a "
                "backup with `dunnage state restore`.",
            )
        return found["Body"], found["ETag"]

    def _find(self, operation: str, key: str) -> dict[str, Any] | None:
        try:
            found = self._bucket.call(operation, Key=self._prefix + key)
        except NoSuchKey:
            return None
        notes = {name.lower(): value for name, value in found.get("Metadata", {}).items()}
        check_format(notes.get("format", str(formats.STORE)), f"{key} in the store {self.label}")
        return found | {"notes": notes}

    def _write(self, key: str, data: bytes, write: str, over: ObjectHead) -> None:
        self._put(key, data, over.tag, sha256=version_of(data), write=write)

    def _reserve(self, key: str, over: ObjectHead) -> ObjectHead:
        filler = secrets.token_hex(_RESERVED_BYTES // 2).encode()
        return ObjectHead(tag=self._put(key, filler, over.tag, deleted="true"))

    def _drop_reserved(self) -> None:
        for key, size in self._objects("deployments"):
            if size == _RESERVED_BYTES and (head := self._head(key)).tag and not head.version:
                self._remove(key, head)

    def _put(self, key: str, data: bytes, tag: str | None, **notes: str) -> str:
        spelt = self._conditions().put
        try:
            return self._bucket.put(
                self._prefix + key,
                data,
                Metadata={"format": format_of(data), **notes},
                **({"IfMatch": spelt(tag)} if tag else {"IfNoneMatch": "*"}),
            )
        except NoSuchKey as error:
            raise Raced(f"{key} in the store {self.label}") from error

    def _remove(self, key: str, head: ObjectHead) -> None:
        if (spelt := self._conditions().delete) and head.tag:
            with suppress(NoSuchKey):
                self._bucket.call("delete_object", Key=self._prefix + key, IfMatch=spelt(head.tag))
        else:  # a plain delete could take another's write with it, so a marker stays instead
            self._put(key, b"", head.tag, deleted="true")

    def _list(self, prefix: str) -> list[str]:
        return [
            key
            for key, size in self._objects(prefix)
            if size not in (0, _RESERVED_BYTES) or self._fetch(key)[0] is not None
        ]

    def _objects(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Each key with its size, also if it only marks a deleted or reserved key."""
        more = {"Prefix": self._prefix + (prefix and f"{prefix}/")}
        while True:
            page = self._bucket.call("list_objects_v2", **more)
            for each in page.get("Contents", ()):
                key = each["Key"].removeprefix(self._prefix)
                if not key or key.startswith(_LOCKS) or key.endswith("/"):  # a console's directory
                    continue
                yield key, each["Size"]
            if not page.get("IsTruncated"):
                return
            more["ContinuationToken"] = page["NextContinuationToken"]

    def _conditions(self) -> Conditions:
        """Probe the server before the first write, since some ignore or misread conditions."""
        if self._bucket not in _probed:
            found = probe(self._bucket, f"{self._prefix}{_LOCKS}.probe-{secrets.token_hex(8)}")
            if isinstance(found, str):
                raise DunnageError(
                    f"the server of the store {self.label} does not honour conditional writes",
                    detail=f"The server is {self._bucket.endpoint}. {found} dunnage relies on "
                    "these conditions of PutObject, so that two runs cannot overwrite each other.",
                    remedy="Upgrade the server, or use a kubernetes:// store or a directory.",
                )
            _probed[self._bucket] = found
        return _probed[self._bucket]


class _S3Leases:
    def __init__(self, store: S3Store) -> None:
        self._store = store

    def read(self, deployment: str) -> tuple[bytes | None, str | None]:
        return self._store._fetch(_LOCKS + deployment)

    def write(self, deployment: str, lock: StoredLock, tag: str | None) -> None:
        self._store._write(
            _LOCKS + deployment, lock.model_dump_json().encode(), "", ObjectHead(tag=tag)
        )

    def remove(self, deployment: str, tag: str) -> None:
        self._store._remove(_LOCKS + deployment, ObjectHead(tag=tag))

    def cluster(self) -> tuple[str, Cluster] | None:
        """Return the current cluster if its UID is known, since a bucket has none of its own."""
        from dunnage.cluster.connect import connect, locate

        with suppress(DunnageError):
            target = locate((), None)
            if target.identity != target.server:
                return target.identity, connect(target)
        return None
