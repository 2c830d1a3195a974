"""Checks for what works on this machine and would fail in a pod. They run before any change."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from dunnage.archive.manifest import BASE_ENTRY
from dunnage.cluster.client import ApiError, Cluster
from dunnage.cluster.objects import dig
from dunnage.crd import names
from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.process.retry import poll
from dunnage.process.stop import Stop
from dunnage.protocol.kind import Stage
from dunnage.state.deployments import is_recorded
from dunnage.state.ledger import Ledger
from dunnage.state.placement.model import CLUSTER_STORE
from dunnage.state.stores.base import Store
from dunnage.verbs.state.move import check_outlives

_LEASE_SECONDS = 20
"""A controller that was just upgraded may need this long to take over the Lease."""
_ENV_FROM = "Put each in a Secret of the Package's namespace, and add --env-from NAME=SECRET/KEY."
_DEPLOY_FIRST = "Deploy once with that flag and without --managed, and then hand it over."
_UNSUPPORTED = {
    "pass_env": ("--pass-env", _ENV_FROM),
    "layers": ("--layer", "Choose with --components. A Package is one whole deployment."),
    "with_dependencies": ("--with-dependencies", "Name the parts with --components."),
    "with_dependents": ("--with-dependents", "Name the parts with --components."),
    "changed": ("--changed", "Leave it out. The controller checks everything."),
    "targets": ("--target", "Use `dunnage exec` for a single resource."),
    "replace": ("--replace", "Use `dunnage exec` for a single resource."),
    "refresh_only": ("--refresh-only", "Use `dunnage exec NAME COMPONENT -- refresh`."),
    "layer_stores": ("--store LAYER=…", "A Package keeps all its state in its own namespace."),
    "base": ("--base", "Hand over the whole package. Only what the registry lacks is sent."),
    "take_ownership": ("--take-ownership", _DEPLOY_FIRST),
    "force_conflicts": ("--force-conflicts", _DEPLOY_FIRST),
    "retarget": ("--retarget", _DEPLOY_FIRST),
    "ignore_untracked": ("--ignore-untracked", "Such a plan waits for `dunnage approve`."),
    "runner": ("--runner", "Leave it out. The whole package runs in one pod."),
}


def check_flags(options: Mapping[str, Any]) -> None:
    """Refuse the keywords of `hand_over` that a Package cannot express."""
    raise_errors(
        Problem(f"{flag} does not go with --managed", remedy=remedy)
        for key, (flag, remedy) in _UNSUPPORTED.items()
        if options.get(key)
    )


def check_controller_knows(cluster: Cluster, ability: str, stop: Stop) -> None:
    """Refuse a controller that would deploy without something. `ability` annotates its Lease.

    The CRD does not tell, since it can be newer than the controller's image.
    """
    for _ in poll(_LEASE_SECONDS, stop):
        lease = None
        with suppress(ApiError):  # not everyone who may write a Package may read it
            lease = cluster.get(
                "coordination.k8s.io/v1", "Lease", names.CONTROLLER, names.NAMESPACE
            )
        holder = dig(lease, "spec", "holderIdentity")
        if not holder or holder == dig(lease, "metadata", "annotations", ability):
            return
    raise outdated_controller()


def outdated_controller() -> DunnageError:
    return DunnageError(
        "the cluster's controller is too old for this Package",
        remedy="Upgrade it with `dunnage init --controller`, from this dunnage and its kit image.",
    )


def check_movable(ledger: Ledger, target: Store) -> None:
    check_outlives(ledger, target)
    if layers := sorted(ledger.placement.chosen):
        raise DunnageError(
            f"{ledger.name} keeps {', '.join(layers)} in a store of its own, where a pod cannot go",
            remedy=f"Bring it back with `dunnage deploy PKG --store {layers[0]}="
            f"{ledger.store.label}`, or make each layer a deployment of its own.",
        )


def check_fit(resolver: Resolver, target: Store, env: Collection[str]) -> None:
    """Refuse a package that a pod cannot deploy. `env` names the pod's environment variables."""
    problems = list(_of_package(resolver))
    for node in resolver.nodes.values():
        try:
            desired = resolver.resolve(node, with_tools=False).desired
        except DunnageError as error:
            problems += error.about(node=node.owner).problems
            continue
        problems += _of_node(node, env)
        problems += (
            Problem(
                f"it uses the deployment {other}, whose records are not in {target.label}",
                remedy=f"Hand that over first, or run `dunnage state move {other} --to "
                f"{target.label}`. A Package reads no other namespace's state.",
                node=node.owner,
            )
            for other in sorted({each.deployment for each in desired.taken if each.deployment})
            if not is_recorded(target, other)
        )
    raise_errors(problems)


def _of_package(resolver: Resolver) -> Iterator[Problem]:
    package = resolver.package
    manifest, architecture = package.manifest, package.definition.package.build.architecture
    if BASE_ENTRY in package.contents.checksums:
        yield Problem("a pod cannot deploy a differential package", remedy=_UNSUPPORTED["base"][1])
    if manifest.carried() and f"linux/{architecture}" not in manifest.platforms:
        yield Problem(
            f"the package has no programs for linux/{architecture}, which its pods are",
            remedy=f"Add linux/{architecture} to 'platforms' in its definition.",
        )


def _of_node(node: Node, env: Collection[str]) -> Iterator[Problem]:
    part, definition = node.part, node.tree.package.definition
    place = definition.locate("components", node.index, node.kind)
    patterns = part.settings.get("passEnv", ()) if isinstance(part.settings, dict) else ()
    # Whoever has given the pod one of a pattern's variables has thought of that pattern.
    unmet = [each for each in patterns if not any(fnmatchcase(name, each) for name in env)]
    if here := sorted(name for name in os.environ if any(fnmatchcase(name, p) for p in unmet)):
        yield Problem(
            f"its passEnv takes {', '.join(here)} from this machine, and a pod has none of them",
            remedy=f"{_ENV_FROM} If the pod needs none, unset them for this command.",
            location=definition.locate("components", node.index, node.kind, "passEnv"),
            node=node.owner,
        )
    if part.provides_cluster:
        yield Problem(
            f"it provides a cluster, so its records would move to that one's {CLUSTER_STORE}",
            remedy="Deploy the cluster from the command line, and hand over what runs on it as a "
            "package of its own.",
            location=place,
            node=node.owner,
        )
    for target in (each["target"] for each in (part.settings if part.stage == Stage.FILES else ())):
        if target.startswith("/") and not target.startswith("/tmp/"):
            yield Problem(
                f"it writes {target}, and a pod's file system is read-only and its own",
                remedy="Give the file a relative target, or leave the component out.",
                location=place,
                node=node.owner,
            )
