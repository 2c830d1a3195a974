"""Post-rendering: Zarf's labels, and its agent's work where the cluster has none."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dunnage.cluster.client import ApiError
from dunnage.cluster.rewrites import rewrite_image
from dunnage.kinds.helm.documents import Object
from dunnage.kinds.helm.objects import (
    HOOK,
    annotation,
    dig,
    group_kind,
    image_fields,
    label,
    mapping_at,
    name_of,
    pod_of,
)
from dunnage.state.records import Context

if TYPE_CHECKING:
    from dunnage.cluster.client import Cluster
    from dunnage.cluster.zarf_state import ZarfState

AGENT = "zarf.dev/agent"
_REWRITTEN_SOURCES = {
    "source.toolkit.fluxcd.io": ("GitRepository", "OCIRepository", "HelmRepository"),
    "argoproj.io": ("Application", "ApplicationSet", "AppProject"),
}


@dataclass(frozen=True)
class Edits:
    labels: dict[str, str]
    hide_from_agent: bool = False
    registry: str = ""
    """Where pods are sent for their images, if that is for us to do."""
    only_labelled: bool = False

    def apply(self, obj: Object, agent_label_of: Callable[[Object], str | None]) -> None:
        """`agent_label_of` tells what the object's namespace asks of the agent."""
        if not annotation(obj, HOOK):
            mapping_at(obj, "metadata", "labels").update(self.labels)
            if isinstance(labels := dig(obj, "spec", "template", "metadata", "labels"), dict):
                labels.update(self.labels)
        pod = pod_of(obj)
        if self.hide_from_agent and (pod or _is_rewritten_source(obj)):
            mapping_at(pod or obj, "metadata", "labels")[AGENT] = "ignore"
        if self.registry and pod and label(pod, "zarf-agent") != "patched":
            wish = label(pod, AGENT) or agent_label_of(obj)
            if wish == "mutate" or not (self.only_labelled or wish in ("ignore", "skip")):
                self._rewrite(pod)

    def _rewrite(self, pod: Object) -> None:
        for user, holder, key in image_fields(pod):
            note = "zarf.dev/" + f"original-{user}"[:63].rstrip("-")
            mapping_at(pod, "metadata", "annotations")[note] = holder[key]
            holder[key] = rewrite_image(self.registry, holder[key])
        pod["spec"]["imagePullSecrets"] = [{"name": "private-registry"}]
        # An agent that is installed later must not rewrite it again.
        mapping_at(pod, "metadata", "labels")["zarf-agent"] = "patched"


def choose_edits(context: Context, cluster: Cluster, state: ZarfState | None) -> Edits:
    labels = {"zarf.dev/package": context.package}
    if context.namespace:
        labels["zarf.dev/namespace-override"] = context.namespace
    if state is None:
        return Edits(labels)
    if context.connected:
        return Edits(labels, hide_from_agent=state.has_agent or _has_webhook(cluster, state))
    if _has_webhook(cluster, state):
        return Edits(labels)
    only_labelled = state.agent_mutation_policy == "labeled"
    return Edits(labels, registry=state.registry.address, only_labelled=only_labelled)


def connect_strings(objects: Iterable[Object]) -> dict[str, dict[str, str]]:
    return {
        str(name): {
            "description": str(annotation(each, "zarf.dev/connect-description") or ""),
            "url": str(annotation(each, "zarf.dev/connect-url") or ""),
        }
        for each in objects
        if each["kind"] == "Service" and name_of(each)
        if (name := label(each, "zarf.dev/connect-name"))
    }


def _has_webhook(cluster: Cluster, state: ZarfState) -> bool:
    try:
        kind = "MutatingWebhookConfiguration"
        return cluster.get("admissionregistration.k8s.io/v1", kind, "zarf") is not None
    except ApiError as error:
        if error.status != 403:
            raise
        return state.has_agent


def _is_rewritten_source(obj: Object) -> bool:
    group, kind = group_kind(obj)
    if (group, kind) == ("", "Secret"):
        return bool(label(obj, "argocd.argoproj.io/secret-type") == "repository")
    return kind in _REWRITTEN_SOURCES.get(group, ())
