"""Post-rendering: Zarf's labels, and its agent's work where the cluster has none."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import (
    HOOK,
    annotation,
    dig,
    group_kind,
    label,
    mapping_at,
    name_of,
    pod_of,
)
from dunnage.cluster.zarf.state import ZarfState
from dunnage.kinds.helm.live import unless_forbidden
from dunnage.state.records import Context
from dunnage.webhook import names
from dunnage.webhook.pods import is_patched, rewrite_pod

AGENT = names.AGENT
_REWRITTEN_SOURCES = {
    names.FLUX: ("GitRepository", "OCIRepository", "HelmRepository"),
    names.ARGO: ("Application", "ApplicationSet", "AppProject"),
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
        if self.registry and pod and not is_patched(pod):
            asked = label(pod, AGENT) or agent_label_of(obj)
            if asked == "mutate" or not (self.only_labelled or asked in names.OPT_OUTS):
                rewrite_pod(pod, self.registry)


def choose_edits(context: Context, cluster: Cluster, state: ZarfState | None) -> Edits:
    labels = {"zarf.dev/package": context.package}
    if context.namespace:
        labels["zarf.dev/namespace-override"] = context.namespace
    if state is None:
        return Edits(labels)
    if context.connected:
        either = (names.CONFIGURATION, names.ZARF_CONFIGURATION)
        hide = state.has_agent or any(_has_webhook(cluster, name, unseen=True) for name in either)
        return Edits(labels, hide_from_agent=hide)
    if _has_webhook(cluster, names.ZARF_CONFIGURATION, unseen=state.has_agent):
        return Edits(labels)
    # Also beside dunnage's own webhook, so that these pods start while it is down.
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


def _has_webhook(cluster: Cluster, name: str, *, unseen: bool) -> bool:
    """`unseen` is the answer for someone who may not look."""
    read = partial(cluster.get, *names.CONFIGURATION_KIND, name)
    return unless_forbidden(lambda: read() is not None, unseen)


def _is_rewritten_source(obj: Object) -> bool:
    group, kind = group_kind(obj)
    if (group, kind) == ("", "Secret"):
        return label(obj, names.ARGO_SECRET_LABEL) in names.ARGO_SECRET_TYPES
    return kind in _REWRITTEN_SOURCES.get(group, ())
