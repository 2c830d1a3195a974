"""Everything that is deployed: what the store records, and what Zarf left in the cluster."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from dunnage.errors import DunnageError
from dunnage.events import Note, ignore
from dunnage.lifecycle.options import Options
from dunnage.lifecycle.status import DeploymentStatus, deployments, status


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
    store = options.get("store")
    if name is not None:
        try:
            found = status(name, store=store)
        except DunnageError:
            others = _zarfs([], options) if with_zarf else []
            if not (named := [each for each in others if each.name == name]):
                raise
            found = named[0]
        return [found.only(components=components, layers=layers, troubled=troubled)]
    if components:
        raise DunnageError("--components needs a deployment", remedy="Name one.")
    ours = deployments(store=store)
    shown = []
    for each in [*ours, *(_zarfs(ours, options) if with_zarf else ())]:
        present = [layer for layer in layers if any(node.layer == layer for node in each.nodes)]
        each = each.only(layers=present, troubled=troubled)
        if (present or not layers) and (not troubled or each.nodes or each.status != "deployed"):
            shown.append(each)
    return shown


def _zarfs(ours: Sequence[DeploymentStatus], options: Options) -> list[DeploymentStatus]:
    named = options.get("kubeconfig") or options.get("context")
    if not (named or os.environ.get("KUBECONFIG") or Path("~/.kube/config").expanduser().exists()):
        return []
    from dunnage.lifecycle.zarf_status import deployed_by_zarf

    try:
        return deployed_by_zarf(ours, options)
    except DunnageError as error:
        if named:
            raise
        text = f"Packages that Zarf deployed are left out: {error.problems[0].summary}"
        options.get("on_event", ignore)(Note(text=text))
        return []
