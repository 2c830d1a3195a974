"""`init`: prepare a cluster to receive images and repositories, with no package."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Unpack

from pydantic import ValidationError

from dunnage import host
from dunnage.cluster import connect
from dunnage.cluster.client import Cluster
from dunnage.cluster_init.fetch_images import fetch_image
from dunnage.cluster_init.images import StoredImage
from dunnage.cluster_init.settings import InitSettings, Locate, image_key, problems_of
from dunnage.cluster_init.tasks import Setup, survey
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.clusters.select import describe, named_cluster
from dunnage.deployment.results import NodeResult, Plan, Result
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError, Location, Problem, raise_errors
from dunnage.oci.options import RegistryOptions
from dunnage.packager.options import BuildOptions, explaining_os_errors
from dunnage.process.redaction import Redactor
from dunnage.protocol.changes import Change, NodePlan
from dunnage.sources.fetcher import Fetcher
from dunnage.state.records import PackageId
from dunnage.version import __version__


@explaining_os_errors()
def init(
    settings: Mapping[str, Any] | None = None,
    *,
    confirm: bool = False,
    show: Show | None = None,
    approve: Approve | None = None,
    origins: Mapping[str, str] | None = None,
    **options: Unpack[BuildOptions],
) -> Result:
    """Initialise a cluster. `settings` is an `init` block, and `origins` locates its keys."""

    def locate(*path: str) -> Location | None:
        origin = (origins or {}).get(".".join(path))
        return Location(origin) if origin else None

    wanted, redactor = _read(settings or {}, locate), Redactor()
    raise_errors(problems_of(wanted, locate, resolved=True))
    flags = RunSettings.of(options)
    cluster, opening, retries = (
        connect.connect(named_cluster(flags.cluster)),
        flags.opening,
        flags.steps.retries,
    )
    attempts = 3 if retries is None else max(retries, 1)
    with opening.scratch() as scratch:
        fetcher = opening.fetcher(scratch)
        architecture = opening.architecture or _architecture(cluster)
        setup = Setup(
            cluster=cluster,
            settings=wanted,
            locate=locate,
            image=_images(wanted, architecture, opening.registry, fetcher, locate),
            content=fetcher.content,
            emit=flags.emit,
            stop=fetcher.stop,
            redactor=redactor,
            reach=replace(flags.registry(), attempts=attempts),
            timeout=flags.steps.timeout or 900,
            keeps=frozenset(role for role, given in wanted.images().items() if not given),
        )
        try:
            tasks = survey(setup)
            changes = [change for task in tasks for change in task.shown(redactor)]
            notes = [task.note for task in tasks if task.note]
            approval = Approval(confirm, show=show, approve=approve)
            result = approve_setup("init", cluster, changes, approval, notes)
            for task in (each for each in tasks if each.changes):
                task.carry_out()
            return result
        except DunnageError as error:
            raise type(error).of(map(redactor.problem, error.problems)) from None


def approve_setup(
    name: str,
    cluster: Cluster,
    changes: Sequence[Change],
    approval: Approval,
    notes: Sequence[str] = (),
) -> Result:
    """Get approval for changes to what dunnage installs. Return the result of making them all."""
    node = NodePlan(
        node=name, kind="init", layer="cluster", changes=tuple(changes), notes=tuple(notes)
    )
    package = PackageId(name="dunnage", version=__version__, digest="")
    plan = Plan(deployment=name, package=package, cluster=describe(cluster.target), nodes=(node,))
    approval.of_plan(plan)
    done = NodeResult(node=name, status="applied" if changes else "unchanged", done=node.changes)
    return Result(plan=plan, nodes=(done,))


def _read(settings: Mapping[str, Any], locate: Locate) -> InitSettings:
    try:
        return InitSettings.model_validate(dict(settings))
    except ValidationError as error:
        paths = {tuple(map(str, each["loc"])): each["msg"] for each in error.errors()}
        raise DunnageError.of(
            Problem(f"init's {'.'.join(path)} is not valid", why, location=locate(*path))
            for path, why in paths.items()
        ) from None


def _architecture(cluster: Cluster) -> str:
    """The architecture of most of the cluster's Linux nodes."""
    nodes = (node["status"].get("nodeInfo", {}) for node in cluster.list("v1", "Node"))
    found = [each["architecture"] for each in nodes if each.get("operatingSystem") == "linux"]
    return max(sorted(found), key=found.count, default=host.architecture())


def _images(
    settings: InitSettings,
    architecture: str,
    fetching: RegistryOptions,
    fetcher: Fetcher,
    locate: Locate,
) -> Callable[[str], StoredImage]:
    @cache
    def image(role: str) -> StoredImage:
        given = settings.images().get(role, "")
        try:
            return fetch_image(role, given, Path(), architecture, fetching, fetcher)
        except DunnageError as error:
            raise error.about(location=locate(*image_key(role)) if given else None) from error

    return image
