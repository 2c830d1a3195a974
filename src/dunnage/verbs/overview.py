"""Everything that is deployed: what the store records, and what Zarf left in the cluster."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError
from dunnage.packager.options import Options
from dunnage.verbs.list import deployments
from dunnage.verbs.status import DeploymentStatus, status


def overview(
    name: str | None = None,
    *,
    components: Sequence[str] = (),
    layers: Sequence[str] = (),
    troubled: bool = False,
    with_zarf: bool = True,
    **options: Unpack[Options],
) -> list[DeploymentStatus]:
    """One deployment, or all that have something to show under the filters."""
    if name is not None:
        found = status(name, ambient=with_zarf, **options)
        return [found.only(components=components, layers=layers, troubled=troubled)]
    if components:
        raise DunnageError("--components needs a deployment", remedy="Name one.")
    shown = []
    for each in [
        *deployments(ambient=with_zarf, **options),
        *(_deployed_by_zarf(RunSettings.of(options)) if with_zarf else ()),
    ]:
        present = [layer for layer in layers if any(node.layer == layer for node in each.nodes)]
        each = each.only(layers=present, troubled=troubled)
        is_calm = each.status == "deployed" and not (each.managed and each.managed.is_troubled)
        is_calm = is_calm and not (each.refusal or each.problems)
        may_match = present or not layers or not each.is_readable
        if may_match and (not troubled or each.nodes or not is_calm):
            shown.append(each)
    return shown


def _deployed_by_zarf(settings: RunSettings) -> list[DeploymentStatus]:
    named = settings.cluster.is_named or os.environ.get("KUBECONFIG")
    if not (named or Path("~/.kube/config").expanduser().exists()):
        return []  # before the Kubernetes client is imported, which is slow
    from dunnage.verbs.package_list import deployed_by_zarf

    return deployed_by_zarf(settings)
