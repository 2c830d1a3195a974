"""Argo CD's sources. Each function changes the object that it is given."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from dunnage.cluster.client import Object
from dunnage.cluster.objects import dig, list_at
from dunnage.errors import DunnageError, Problem
from dunnage.webhook.cluster_settings import OCI, Site
from dunnage.webhook.pods import mark_patched


def application(obj: Object, old: Object | None, site: Site) -> None:
    _rewrite_sources(obj, [dig(obj, "spec", "source"), *list_at(obj, "spec", "sources")], site)


def application_set(obj: Object, old: Object | None, site: Site) -> None:
    """Rewrite the generators, not the template: each Application is admitted in turn."""
    _rewrite_sources(obj, _git_generators(obj.get("spec")), site)


def app_project(obj: Object, old: Object | None, site: Site) -> None:
    allowed = list_at(obj, "spec", "sourceRepos")
    for index, url in enumerate(allowed):
        if _has_server(url, site):
            mark_patched(obj)
            with suppress(DunnageError):  # patterns are usual here
                allowed[index] = _rewritten(url, site)


def repository_secret(obj: Object, old: Object | None, site: Site) -> None:
    url = base64.b64decode(dig(obj, "data", "url") or "").decode(errors="replace")
    if not _has_server(url, site):
        return
    is_oci = url.startswith(OCI)
    server = site.registry if is_oci else site.git
    texts = {"url": _rewritten(url, site)}
    texts |= {"username": server.pull_username, "password": server.pull_password}
    if is_oci and site.plain_http:
        texts["insecureOCIForceHttp"] = "true"
    obj["data"] |= {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    if is_oci and site.client_tls:
        obj["data"]["tlsClientCertData"] = site.client_tls.get("tls.crt", "")
        obj["data"]["tlsClientCertKey"] = site.client_tls.get("tls.key", "")
    mark_patched(obj)


def _git_generators(holder: Any) -> Iterator[Any]:
    for generator in list_at(holder, "generators"):
        yield dig(generator, "git")
        for combining in ("matrix", "merge"):
            yield from _git_generators(dig(generator, combining))


def _rewrite_sources(obj: Object, sources: Iterable[Any], site: Site) -> None:
    """Rewrite each source's address. One that fails does not hold up the others."""
    problems: list[Problem] = []
    for source in sources:
        if _has_server(dig(source, "repoURL"), site):
            try:
                source["repoURL"] = _rewritten(source["repoURL"], site)
                mark_patched(obj)
            except DunnageError as error:
                problems += error.problems
    if problems:
        raise DunnageError.of(problems)


def _has_server(url: Any, site: Site) -> bool:
    if not (url and isinstance(url, str)):
        return False
    return bool((site.registry if url.startswith(OCI) else site.git).address)


def _rewritten(url: str, site: Site) -> str:
    if "*" in url or "{{" in url:
        raise DunnageError("it is a pattern, and names no one repository")
    return site.oci_url(url) if url.startswith(OCI) else site.git_url(url)
