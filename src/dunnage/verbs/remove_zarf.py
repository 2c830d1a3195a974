"""Removing a package that only Zarf has deployed.

Its Secret is read into node records, which are removed like any others. They lie in a store of
their own and never outlast the command: the Secret stays the one account of what is left.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from dunnage import host
from dunnage.archive.assemble import Assembly
from dunnage.archive.manifest import Packed
from dunnage.archive.zarf_versions import NEEDS_DUNNAGE
from dunnage.cluster.connect import NoKubeconfig, connect
from dunnage.cluster.target import ClusterTarget
from dunnage.cluster.zarf.package_secret import PackageRecord, read_package
from dunnage.definition.built_definition import built_document, parse_foreign
from dunnage.definition.definition import Definition
from dunnage.definition.document import dump_yaml
from dunnage.deployment.approval import Approval
from dunnage.deployment.clusters.select import describe, named_cluster
from dunnage.deployment.destroy import Destroyer, plan_removal
from dunnage.deployment.history import begin_revision, end_revision
from dunnage.deployment.node_records import forget_node
from dunnage.deployment.open import open_session
from dunnage.deployment.results import Result
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings, StoreFlags
from dunnage.deployment.stores.locate import find_store
from dunnage.deployment.zarf_secret import INSTALLED
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.protocol.capabilities import AdoptsFromZarf
from dunnage.protocol.kind import ExpandContext
from dunnage.protocol.registry import block_models, kinds
from dunnage.state.deployments import check_name
from dunnage.state.records import Context, DeploymentRecord, Desired, NodeRecord, PackageId, now
from dunnage.verbs.remove import remove


@explaining_os_errors()
def remove_any(name: str, **arguments: Any) -> Result:
    """Like `remove`, but a name that the store does not have is looked for in the cluster."""
    settings = RunSettings.of(cast(Options, arguments))
    check_name(name)
    try:
        find_store(name, settings, existing=True)
    except DunnageError as unknown:
        target, record = _find(name, settings, unknown)
    else:
        return remove(name, **arguments)
    choice = [arguments.pop(key, ()) for key in ("components", "layers", "pass_env")]
    asking = {key: arguments.pop(key, None) for key in ("show", "approve")}
    approval = Approval(arguments.pop("confirm", False), **asking)
    apart = replace(settings, stores=StoreFlags(host.home_folder() / "adopted"), layers=())
    with open_session(name, "dunnage package remove", apart) as session:
        _discard(session)  # what a command that was killed has left
        try:
            deployment = _adopt(session, target, record)
            executable = plan_removal(session, *choice)
            approval.of_plan(executable.plan)
            begin_revision(session, deployment, "remove")
            return end_revision(
                session, executable.plan, Destroyer(session, executable).destroy_all()
            )
        finally:
            _discard(session)
            session.pins.free_unused(session.ledger)


def _find(
    name: str, settings: RunSettings, unknown: DunnageError
) -> tuple[ClusterTarget, PackageRecord]:
    try:
        target = named_cluster(settings.cluster)
        record = read_package(connect(target), name)
    except DunnageError as error:
        if isinstance(error, NoKubeconfig) and not settings.cluster.kubeconfig:
            raise unknown from None
        raise DunnageError.of([*unknown.problems, *error.problems]) from None
    if record is None:
        problem, also = unknown.problems[0], f"Nor does the cluster {describe(target)} know it."
        raise DunnageError.of([replace(problem, detail=f"{problem.detail} {also}")])
    if NEEDS_DUNNAGE in (record["data"].get("build", {}).get("versionRequirements") or ()):
        raise DunnageError(
            f"dunnage deployed {name}, but from another store",
            detail="The cluster's record does not hold its Terraform state or its inputs.",
            remedy="Remove it on the machine that deployed it, or name that store with --store.",
        )
    return target, record


def _adopt(session: Session, target: ClusterTarget, record: PackageRecord) -> DeploymentRecord:
    ledger, data = session.ledger, record["data"]
    written = Assembly("", dump_yaml(data).encode(), {}, session.content)
    blob = session.pins.add(written.definition)
    definition, deployed = _for_removal(session.name, data), record["deployedComponents"]
    version = definition.package.metadata.version
    package = PackageId(name=record["name"], version=version, digest=f"sha256:{blob.digest}")
    access = {each.name: each.state_access for each in definition.package.components}
    for entry in deployed or [{"name": record["name"], INSTALLED: []}]:
        component = entry["name"]
        context = Context(
            package=record["name"],
            component=component,
            definition=blob,
            folder=str(Path.cwd()),
            cluster=target,
            namespace=record.get("namespaceOverride", ""),
            state_access=access.get(component, ()),
        )
        blocks = definition.blocks.get(component, {})
        expanding = ExpandContext(component, Packed(), written)
        parts = [
            (key, each)
            for key, kind in _adopting_kinds().items()
            for each in kind.adopted_parts(blocks.get(key), entry, expanding)
        ]
        for key, adopted in sorted(parts, key=lambda each: each[1].part.stage):
            part, tools = adopted.part, tuple(map(session.pins.add_helper, adopted.tools))
            node = NodeRecord(
                name=f"{component}/{part.name}",
                slot=ledger.free_slot(f"{component}/{part.name}"),
                component=component,
                owner=component,
                kind=key,
                layer=definition.package.layers[0],
                position=len(ledger.nodes),
                needs=tuple(ledger.nodes)[-1:],
                status="failed" if entry.get("status") == "Failed" else "deployed",
                updated=now(),
                package=package,
                desired=Desired(settings=part.settings, context=context, tools=tools),
                handles_failure=part.handles_failure,
                facts=adopted.facts,
            )
            session.pins.pin(node.digests())
            ledger.save_node(node)
    names = tuple(each["name"] for each in deployed)
    deployment = DeploymentRecord(name=session.name, package=package, components=names)
    ledger.save(deployment)
    return deployment


def _for_removal(name: str, data: dict[str, Any]) -> Definition:
    """A definition with only what a removal reads, so that no other key can make it fail."""
    components = [
        {
            "name": each["name"],
            "stateAccess": each.get("stateAccess"),
            **{key: kind.removal_block(each.get(key)) for key, kind in _adopting_kinds().items()},
        }
        for each in data["components"]
    ]
    metadata = {"name": name, "version": data["metadata"].get("version")}
    outline = {"kind": "ZarfPackageConfig", "metadata": metadata, "components": components}
    document = built_document(dump_yaml(outline), f"the Secret zarf-package-{name}")
    return parse_foreign(document, blocks=block_models())


def _adopting_kinds() -> dict[str, AdoptsFromZarf]:
    return {key: kind for key, kind in kinds().items() if isinstance(kind, AdoptsFromZarf)}


def _discard(session: Session) -> None:
    for slot in list(session.ledger.nodes):
        forget_node(session.ledger, session.workspaces, slot)
    if session.ledger.record:
        session.ledger.delete()
