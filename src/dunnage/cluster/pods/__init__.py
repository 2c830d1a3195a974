"""The one way in which dunnage makes pods. A name's module is imported when it is first used."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dunnage.cluster.pods.diagnose import Ending as Ending
    from dunnage.cluster.pods.diagnose import has_ended as has_ended
    from dunnage.cluster.pods.diagnose import how_it_ended as how_it_ended
    from dunnage.cluster.pods.diagnose import why_stuck as why_stuck
    from dunnage.cluster.pods.logs import follow as follow
    from dunnage.cluster.pods.manifest import pod_manifest as pod_manifest
    from dunnage.cluster.pods.namespace import kit_image as kit_image
    from dunnage.cluster.pods.namespace import prepare as prepare
    from dunnage.cluster.pods.namespace import registry_secret as registry_secret
    from dunnage.cluster.pods.namespace import runner_rbac as runner_rbac
    from dunnage.cluster.pods.run import create as create
    from dunnage.cluster.pods.run import remove as remove
    from dunnage.cluster.pods.run import start as start
    from dunnage.cluster.pods.run import wait_for_earlier as wait_for_earlier
    from dunnage.cluster.pods.run import wait_for_end as wait_for_end
    from dunnage.cluster.pods.run import wait_for_start as wait_for_start
    from dunnage.cluster.pods.settings import PodSettings as PodSettings
    from dunnage.cluster.pods.settings import PodTuning as PodTuning
    from dunnage.cluster.pods.settings import SecretKeyRef as SecretKeyRef
    from dunnage.cluster.pods.spec import PodOrder as PodOrder
    from dunnage.cluster.pods.spec import selector as selector

_MODULES = {
    "diagnose": ("Ending", "has_ended", "how_it_ended", "why_stuck"),
    "logs": ("follow",),
    "manifest": ("pod_manifest",),
    "spec": ("PodOrder", "selector"),
    "run": ("create", "remove", "start", "wait_for_earlier", "wait_for_end", "wait_for_start"),
    "settings": ("PodSettings", "PodTuning", "SecretKeyRef"),
    "namespace": ("kit_image", "prepare", "registry_secret", "runner_rbac"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
