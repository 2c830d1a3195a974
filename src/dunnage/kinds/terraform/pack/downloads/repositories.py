"""Recording all that Helm requests for a chart, from an HTTP repository or an OCI registry.

The index or the list of tags is cut down to the bundled versions, so a range resolves the same way
at every deploy.
"""

from __future__ import annotations

import json
import os
import re
import ssl
import sys
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from dunnage import disk, limits
from dunnage.archive.content_store import Blob
from dunnage.cluster.documents import load_documents
from dunnage.cluster.objects import dig
from dunnage.definition.image_names import DOCKER_HUB, parse_image
from dunnage.errors import DunnageError
from dunnage.kinds.helm.chart_dependencies import read_yaml
from dunnage.kinds.terraform.downloads import plain_address
from dunnage.kinds.terraform.pack.downloads.chart_versions import matching_version
from dunnage.kinds.terraform.pack.downloads.needs import ChartNeed
from dunnage.kinds.terraform.pack.downloads.record import Answer, Recording
from dunnage.network.tls import new_context
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.credentials import Login
from dunnage.oci.registry import Repository
from dunnage.protocol.pinning import overridden
from dunnage.sources.lock import request_of
from dunnage.sources.netrc import netrc_authorization
from dunnage.sources.versions import Version, summarise

_JSON = {"content-type": "application/json"}
_CHART_LAYERS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
_LOGIN = "Log in with `helm repo add`, or put a login for this server in ~/.netrc."


class ChartRecorder:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._context = recording, recording.context
        self._entries: dict[str, dict[str, dict[str, Any]]] = {}
        """By an index's address, a chart's name and its version: the entry to serve."""
        self._tags: dict[str, set[str]] = {}

    def record(self, need: ChartNeed) -> tuple[str, Blob]:
        """Return the version that was chosen, if one was, and the chart's archive."""
        request = request_of(need.address, need.chart, need.version)
        pin = self._recording.pin("chart", need.name, request)
        locked = [each.version for each in self._context.fetcher.lock.pins_for(pin)]
        if need.chart:
            version, archive = self._from_index(need, locked)
        elif need.address.startswith("oci://"):
            version, archive = self._from_registry(need, locked)
        else:
            version, archive = "", self._archive(need, need.address, need.address)
        found = self._recording.pin("chart", need.name, request, archive.digest, version)
        self._context.fetcher.lock.enforce(found)
        return version, archive

    def _from_index(self, need: ChartNeed, locked: Collection[str]) -> tuple[str, Blob]:
        base, mark, query = need.address.partition("?")
        url = f"{base.rstrip('/')}/index.yaml{mark}{query}"
        index = self._get(need, url).body
        entries = self._context.fetcher.once(
            ("index", index.digest), partial(self._index, index, url)
        )
        listed = entries[need.chart] if isinstance(entries.get(need.chart), list) else []
        by_version = {
            str(each.get("version")): each
            for each in reversed(listed)
            if isinstance(each, dict) and isinstance(each.get("urls"), list) and each["urls"]
        }
        version = _choose(need, by_version, locked)
        written = str(by_version[version]["urls"][0])
        # A presigned address expires, and is a secret. Helm gives a relative one the index's query.
        served = plain_address(written) if "://" in written else written.partition("?")[0]
        fetched, asked = (
            (written, served) if "://" in written else (urljoin(url, served) + mark + query,) * 2
        )
        if fetched.startswith("oci://"):
            archive = self._from_registry(replace(need, address=fetched, version=version), ())[1]
        else:
            archive = self._archive(need, fetched, asked)
        own = self._entries.setdefault(f"{plain_address(url)}?{query}", {})
        entry = {"apiVersion": "v2", "name": need.chart, "version": version, "urls": [served]}
        own.setdefault(need.chart, {})[version] = entry | {"digest": archive.digest}
        cut = {name: [each[key] for key in sorted(each)] for name, each in own.items()}
        text = json.dumps({"apiVersion": "v1", "entries": cut}, sort_keys=True)
        self._add(need, url, text.encode(), {"content-type": "application/yaml"})
        return version, archive

    def _index(self, blob: Blob, url: str) -> dict[str, Any]:
        name = plain_address(url)
        data = limits.read_file(
            self._context.fetcher.content.path(blob.digest), limits.MAX_TEXT, name
        )
        if data.startswith(b"\x1f\x8b"):
            data = limits.gunzip(data, limits.MAX_TEXT, name)
        documents = load_documents(disk.decode(data), name, unquoted=str)
        if not (documents and isinstance(entries := dig(documents[0], "entries"), dict)):
            raise DunnageError(
                f"{name} is not a Helm repository's index", remedy="Check the address."
            )
        return entries

    def _archive(self, need: ChartNeed, url: str, asked: str) -> Blob:
        """`asked` is the address by which Helm will ask for what is at `url`."""
        archive = self._get(need, url).body
        self._add(need, asked, archive, {"content-type": "application/gzip"})
        if need.verify:
            signature = self._get(need, f"{url}.prov").body
            self._add(need, f"{asked}.prov", signature, {"content-type": "text/plain"})
        return archive

    def _add(self, need: ChartNeed, url: str, body: Blob | bytes, headers: dict[str, str]) -> None:
        self._recording.add(url, body, headers, for_provider=need.is_for_provider)

    def _get(self, need: ChartNeed, url: str) -> Answer:
        """The login is the code's own, or else that of `helm repo add`, or else from .netrc."""
        added, login = _added_repository(need.address), need.login
        if not login and added.get("username"):
            login = Login(str(added["username"]), str(added.get("password", "")))
        is_same_host = urlsplit(url)[:2] == urlsplit(need.address)[:2]
        if login and (is_same_host or need.passes_login or added.get("pass_credentials_all")):
            headers = {"Authorization": login.basic}
        else:
            headers = netrc_authorization(url)
        return self._recording.fetch(url, headers, _certificates(need, added), _LOGIN)

    def _from_registry(self, need: ChartNeed, locked: Collection[str]) -> tuple[str, Blob]:
        fetching, content = self._context.fetching, self._context.fetcher.content
        name = parse_image(need.address.replace("+", "_"))
        tag = name.tag if ":" in need.address.partition("@")[0].rpartition("/")[2] else ""
        source = overridden(name, fetching.registry_overrides)
        login = need.login if source.host == name.host else None
        stop = self._context.fetcher.stop
        with closing(RegistryConnection(source.host, fetching, stop, login=login)) as connection:
            repository, version = Repository(connection, source.path), tag or need.version
            if not (name.digest or Version.parse(version.replace("_", "+"))):
                tags = self._context.fetcher.once(("tags", source.repository), repository.tags)
                exact = (each for each in tags if re.fullmatch(r"\d+\.\d+\.\d+([-_].+)?", each))
                version = _choose(need, [each.replace("_", "+") for each in exact], locked)
            tag = version.replace("+", "_")
            key = ("manifest", source.repository, name.digest or tag)
            manifest = self._context.fetcher.once(key, partial(repository.manifest, key[2]))
            for blob in (each for each in manifest.blobs() if not content.has(each.hex)):
                repository.fetch_into(blob, content, lambda _: None)
        layers = [each for each in manifest.blobs() if each.media_type in _CHART_LAYERS]
        if not layers:
            raise DunnageError(f"{need.shown} is not a Helm chart", remedy="Check its name.")
        api = f"https://{'registry-1.docker.io' if name.host == DOCKER_HUB else name.host}/v2/"
        add, own, digest = partial(self._add, need), f"{api}{name.path}", manifest.descriptor.digest
        add(api, b"{}", _JSON | {"docker-distribution-api-version": "registry/2.0"})
        described = {
            "content-type": manifest.descriptor.media_type,
            "docker-content-digest": digest,
        }
        for each in filter(None, (tag, digest)):
            add(f"{own}/manifests/{each}", manifest.data, described)
        for blob in manifest.blobs():
            headers = {
                "content-type": "application/octet-stream",
                "docker-content-digest": blob.digest,
            }
            add(f"{own}/blobs/{blob.digest}", Blob(digest=blob.hex, size=blob.size), headers)
        self._tags.setdefault(own, set()).update(filter(None, [tag]))
        listing = json.dumps({"name": name.path, "tags": sorted(self._tags[own])})
        add(f"{own}/tags/list", listing.encode(), _JSON)
        return tag.replace("_", "+"), Blob(digest=layers[0].hex, size=layers[0].size)


def _choose(need: ChartNeed, offered: Collection[str], locked: Collection[str]) -> str:
    """A range keeps the version that the lock file has for it."""
    kept = matching_version(need.version, [each for each in locked if each in offered])
    if version := kept or matching_version(need.version, offered):
        return version
    raise DunnageError(
        f"{need.shown} has no chart {need.name} {need.version}".strip(),
        detail=f"It has {summarise(offered)}." if offered else "",
        remedy="Check the chart's name and version.",
    )


def _added_repository(address: str) -> dict[str, Any]:
    """What `helm repo add` has stored for a repository."""
    usual = "Library/Preferences" if sys.platform == "darwin" else ".config"
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / usual)
    folder = Path(os.environ.get("HELM_CONFIG_HOME") or settings / "helm")
    file = Path(os.environ.get("HELM_REPOSITORY_CONFIG") or folder / "repositories.yaml")
    listed = [each for each in dig(read_yaml(file), "repositories") or () if isinstance(each, dict)]
    own = (
        each for each in listed if f"{address}/".startswith(f"{str(each.get('url')).rstrip('/')}/")
    )
    return max(own, key=lambda each: len(each["url"]), default={})


def _certificates(need: ChartNeed, added: dict[str, Any]) -> ssl.SSLContext | None:
    pair = need.client_certificate or (added.get("certFile"), added.get("keyFile"))
    skips = added.get("insecure_skip_tls_verify")
    if not (all(pair) or added.get("caFile") or skips):
        return None
    context = new_context(verify=not skips)
    try:
        if added.get("caFile"):
            context.load_verify_locations(added["caFile"])
        if pair[0] and pair[1]:
            context.load_cert_chain(pair[0], pair[1], password="")
    except OSError as error:
        summary = f"cannot use the certificates for {need.shown}: {error.strerror}"
        raise DunnageError(summary, remedy="Each must be a readable PEM file.") from error
    return context
