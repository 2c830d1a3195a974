"""One admission request, decided without touching the cluster."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dunnage.cluster.client import Object
from dunnage.cluster.objects import dig, list_at
from dunnage.errors import DunnageError
from dunnage.webhook import argo, flux
from dunnage.webhook.cluster_settings import Site
from dunnage.webhook.names import AGENT, ARGO, FLUX, OPT_OUTS, PROBE
from dunnage.webhook.pods import admit_pod, is_patched, mark_patched

_SOURCES: dict[tuple[str, str], Callable[[Object, Object | None, Site], None]] = {
    (FLUX, "GitRepository"): flux.git_repository,
    (FLUX, "HelmRepository"): flux.helm_repository,
    (FLUX, "OCIRepository"): flux.oci_repository,
    (ARGO, "Application"): argo.application,
    (ARGO, "ApplicationSet"): argo.application_set,
    (ARGO, "AppProject"): argo.app_project,
    ("", "Secret"): argo.repository_secret,
}


@dataclass(frozen=True)
class AdmissionDecision:
    obj: Object
    """The object as it is to be stored."""
    warnings: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    """The names of the Secrets that it needs in its namespace."""


def decide(request: Object, site: Site) -> AdmissionDecision:
    """Mutate one object. The webhook's selectors have applied the policy and namespace label."""
    obj, old = copy.deepcopy(request["object"]), request.get("oldObject")
    kind = request["kind"].get("group", ""), request["kind"]["kind"]
    labels = dig(obj, "metadata", "labels") or {}
    # A selector also matches by the labels that the object had before.
    if labels.get(AGENT) in OPT_OUTS or dig(obj, "metadata", "deletionTimestamp"):
        return AdmissionDecision(obj)
    if PROBE in labels:
        mark_patched(obj)
    elif kind == ("", "Pod") and site.registry.address:
        admit_pod(obj, old, site.registry.address, debugged=bool(request.get("subResource")))
        pulls = list_at(obj, "spec", "imagePullSecrets") if old is None else []
        return AdmissionDecision(obj, secrets=_names(pulls))
    elif mutate := _SOURCES.get(kind):
        try:
            mutate(obj, old, site)
        except DunnageError as error:
            said = (f"dunnage left an address as it is: {each.summary}" for each in error.problems)
            return AdmissionDecision(obj, tuple(said))
        if is_patched(obj):
            references = [dig(obj, "spec", key) for key in ("secretRef", "certSecretRef")]
            return AdmissionDecision(obj, secrets=_names(references))
    return AdmissionDecision(obj)


def json_patch(before: Any, after: Any, path: str = "") -> Iterator[Object]:
    """Yield an RFC 6902 patch. Mutations never remove a key, so it has no `remove`."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in after.items():
            below = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key in before:
                yield from json_patch(before[key], value, below)
            else:
                yield {"op": "add", "path": below, "value": value}
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from json_patch(pair[0], pair[1], f"{path}/{index}")
    elif before != after:
        yield {"op": "replace", "path": path, "value": after}


def _names(references: list[Any]) -> tuple[str, ...]:
    return tuple(name for each in references if (name := dig(each, "name")))
