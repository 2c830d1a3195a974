"""`init`: prepare a cluster to receive images and repositories, with no package."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Unpack

from pydantic import ValidationError

from dunnage import host
from dunnage.cluster import connect
from dunnage.cluster.client import Cluster
from dunnage.cluster_init.checks import Locate, image_key, problems_of
from dunnage.cluster_init.images import StoredImage
from dunnage.cluster_init.settings import InitSettings
from dunnage.cluster_init.tasks import Setup, survey
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.results import NodeResult, Plan, Result
from dunnage.errors import DunnageError, Location, Problem, raise_errors
from dunnage.events import ignore
from dunnage.kinds.provides_cluster.init_images import obtain
from dunnage.packager.options import BuildOptions, explaining_os_errors, tmpdir_of
from dunnage.process.redaction import Redactor
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.cluster_registry import Reach
from dunnage.protocol.pack import Fetching
from dunnage.sources.fetcher import Fetcher
from dunnage.state.records import PackageId
from dunnage.version import __version__

_NODE = "init"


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
    """`settings` has the keys of an `init` block. `origins` says where each dotted key was set."""

    def locate(*path: str) -> Location | None:
        origin = (origins or {}).get(".".join(path))
        return Location(origin) if origin else None

    wanted, redactor = _read(settings or {}, locate), Redactor()
    raise_errors(problems_of(wanted, locate, resolved=True))
    kubeconfig, emit = options.get("kubeconfig"), options.get("on_event", ignore)
    target = connect.locate([os.fspath(kubeconfig)] if kubeconfig else [], options.get("context"))
    cluster, parent = connect.connect(target), tmpdir_of(options)
    fetching = Fetching(
        options.get("plain_http", False),
        options.get("insecure_skip_tls_verify", False),
        registry_overrides=options.get("registry_overrides") or {},
    )
    retries = options.get("retries")
    attempts = 3 if retries is None else max(retries, 1)
    with tempfile.TemporaryDirectory(dir=parent, prefix="dunnage-") as scratch:
        fetcher = Fetcher(cache=host.cache_folder(), scratch=Path(scratch).resolve(), emit=emit)
        architecture = options.get("architecture") or _architecture(cluster)
        setup = Setup(
            cluster=cluster,
            settings=wanted,
            locate=locate,
            image=_images(wanted, architecture, fetching, fetcher, locate),
            content=fetcher.content,
            emit=emit,
            stop=fetcher.stop,
            redactor=redactor,
            reach=Reach(fetching.plain_http, fetching.insecure_skip_tls_verify, attempts, parent),
            timeout=options.get("timeout") or 900,
            keeps=frozenset(role for role, given in wanted.images().items() if not given),
        )
        try:
            return _carry_out(setup, Approval(confirm, show=show, approve=approve))
        except DunnageError as error:
            raise type(error).of(map(redactor.problem, error.problems)) from None


def _carry_out(setup: Setup, approval: Approval) -> Result:
    tasks, target = survey(setup), setup.cluster.target
    changes = tuple(change for task in tasks for change in task.shown(setup.redactor))
    notes = tuple(task.note for task in tasks if task.note)
    plan = Plan(
        deployment=_NODE,
        package=PackageId(name="dunnage", version=__version__, digest=""),
        cluster=f"{target.context} ({target.server})",
        nodes=(NodePlan(node=_NODE, kind="init", layer="cluster", changes=changes, notes=notes),),
    )
    approval.of_whole(plan)
    for task in tasks:
        if task.changes:
            task.carry_out()
    outcome = NodeResult(node=_NODE, status="applied" if changes else "unchanged", done=changes)
    return Result(plan=plan, nodes=(outcome,))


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
    """That of most of its Linux nodes."""
    nodes = (node["status"].get("nodeInfo", {}) for node in cluster.list("v1", "Node"))
    found = [each["architecture"] for each in nodes if each.get("operatingSystem") == "linux"]
    return max(sorted(found), key=found.count, default=host.architecture())


def _images(
    settings: InitSettings, architecture: str, fetching: Fetching, fetcher: Fetcher, locate: Locate
) -> Callable[[str], StoredImage]:
    @cache
    def image(role: str) -> StoredImage:
        given = settings.images().get(role, "")
        try:
            return obtain(role, given, Path(), architecture, fetching, fetcher)
        except DunnageError as error:
            raise error.about(location=locate(*image_key(role)) if given else None) from error

    return image
