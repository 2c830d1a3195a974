"""A second registration of the webhook, for certain images in namespaces that the first skips."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping

from dunnage.cluster.client import Object, new_object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.objects import dig, list_at
from dunnage.webhook import names, registration

ANY_NAMESPACE = ""
_CONTAINERS = (
    "(object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : []))"
)


def is_skipped(namespace: str, label: str | None, policy: str) -> bool:
    """Whether the first registration may skip a namespace that has this `zarf.dev/agent` label."""
    if namespace in (ANY_NAMESPACE, *registration.EXEMPT):
        return True
    return label != "mutate" if policy == "labeled" else label in names.OPT_OUTS


def configuration(name: str, first: Object, images: Mapping[str, Collection[str]]) -> Object:
    """Build hooks for pods that run nothing but the `images` of their namespace.

    They never block a pod, since the namespace may hold what the webhook itself depends on.
    """
    client = dig(list_at(first, "webhooks")[0], "clientConfig")
    hooks = [
        registration.lenient_pod_hook(f"pods-{index}", namespace)
        | {
            "clientConfig": client,
            "matchConditions": [
                {
                    "name": "bundled-images",
                    "expression": f"{_CONTAINERS}.all(c, c.image in {json.dumps(sorted(own))})",
                }
            ],
        }
        for index, (namespace, own) in enumerate(sorted(images.items()))
    ]
    return new_object(*names.CONFIGURATION_KIND, name, "", MANAGED_BY_DUNNAGE) | {"webhooks": hooks}
