"""Flux's sources. Each function changes the object that it is given."""

from __future__ import annotations

from dataclasses import replace

from dunnage.cluster.client import Object
from dunnage.cluster.objects import dig
from dunnage.cluster.zarf.rewrites import pushed_names
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError
from dunnage.webhook.cluster_settings import Site
from dunnage.webhook.names import CLIENT_TLS_SECRET, GIT_SECRET, REGISTRY_SECRET
from dunnage.webhook.pods import is_patched, mark_patched


def git_repository(obj: Object, old: Object | None, site: Site) -> None:
    if site.git.address:
        obj["spec"] |= {"url": site.git_url(_url(obj)), "secretRef": {"name": GIT_SECRET}}
        mark_patched(obj)


def helm_repository(obj: Object, old: Object | None, site: Site) -> None:
    if str(dig(obj, "spec", "type")).lower() != "oci":
        raise DunnageError("the cluster's registry can stand in only for one of type oci")
    if site.registry.address:
        _point_at_registry(obj, site.oci_url(_url(obj), folder=True), site)


def oci_repository(obj: Object, old: Object | None, site: Site) -> None:
    if not site.registry.address:
        return
    url = _url(obj)
    if not (site.in_registry(url) or dig(obj, "spec", "ref", "digest")):
        _choose_tag(obj, old, site)
    _point_at_registry(obj, site.oci_url(url), site)


def _choose_tag(obj: Object, old: Object | None, site: Site) -> None:
    """Rewrite the tag. A chart keeps its plain one, which Flux compares with its version."""
    ref = dig(obj, "spec", "ref") or {}
    if ref.get("semver"):
        return
    name = parse_image(_url(obj).rstrip("/"))
    suffix = pushed_names(site.registry_for_pods, replace(name, tag=""))[0].tag
    # A patch may put the address back and leave the tag as it was rewritten.
    plain = str(ref.get("tag") or "latest").removesuffix(suffix)
    own = pushed_names(site.registry_for_pods, replace(name, tag=plain))[0]
    is_chart = site.is_chart(own)
    if is_chart is None:  # a registry that is down must not change the object
        is_chart = dig(old, "spec", "ref", "tag") == plain and is_patched(old)
    obj["spec"]["ref"] = ref | {"tag": plain if is_chart else own.tag}


def _point_at_registry(obj: Object, url: str, site: Site) -> None:
    obj["spec"] |= {"url": url, "secretRef": {"name": REGISTRY_SECRET}}
    if site.plain_http:
        obj["spec"]["insecure"] = True
    if site.registry.mtls:
        obj["spec"]["certSecretRef"] = {"name": CLIENT_TLS_SECRET}
    mark_patched(obj)


def _url(obj: Object) -> str:
    url = dig(obj, "spec", "url")
    if not (url and isinstance(url, str)):
        raise DunnageError("it has no spec.url")
    return url
