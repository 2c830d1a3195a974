"""Removing a package that only Zarf has deployed.

Its Secret is read into node records, which are removed like any others. They lie in a store of
their own and never outlast the command: the Secret stays the one account of what is left.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
from dunnage.deployment.execute import conclude
from dunnage.deployment.open import open_session
from dunnage.deployment.results import Result
from dunnage.deployment.session import Session, now
from dunnage.deployment.stores.locate import find_store
from dunnage.deployment.zarf_secret import INSTALLED
from dunnage.errors import DunnageError
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.protocol.kind import ExpandContext, Part, Stage
from dunnage.protocol.registry import block_models, kind_named
from dunnage.state.deployments import check_name
from dunnage.state.records import Context, DeploymentRecord, Desired, NodeRecord, PackageId
from dunnage.verbs.remove import destroy_all, propose_removal, remove


@explaining_os_errors()
def remove_any(name: str, **arguments: Any) -> Result:
    """Like `remove`, but a name that the store does not have is looked for in the cluster."""
    options = cast(Options, arguments)
    check_name(name)
    try:
        find_store(name, options, existing=True)
    except DunnageError as unknown:
        target, record = _find(name, options, unknown)
    else:
        return remove(name, **arguments)
    choice = [arguments.pop(key, ()) for key in ("components", "layers", "pass_env")]
    asking = {key: arguments.pop(key, None) for key in ("show", "approve")}
    approval = Approval(arguments.pop("confirm", False), **asking)
    apart: Options = {**options, "store": host.home_folder() / "adopted"}
    with open_session(name, "dunnage package remove", apart) as session:
        _discard(session)  # what a command that was killed has left
        try:
            deployment = _adopt(session, target, record)
            proposal = propose_removal(session, *choice)
            approval.of_whole(proposal.plan)
            session.begin(deployment, "remove")
            return conclude(session, proposal.plan, destroy_all(session, proposal.removals))
        finally:
            _discard(session)
            session.free_unused_content()


def _find(
    name: str, options: Options, unknown: DunnageError
) -> tuple[ClusterTarget, PackageRecord]:
    try:
        target = named_cluster(options)
        record = read_package(connect(target), name)
    except DunnageError as error:
        if isinstance(error, NoKubeconfig) and not options.get("kubeconfig"):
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
    blob = session.add(written.definition)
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
        parts = _parts(entry, definition, ExpandContext(component, Packed(), written))
        for kind, part, helpers in sorted(parts, key=lambda each: each[1].stage):
            tools = tuple(map(session.helper, helpers))
            node = NodeRecord(
                name=f"{component}/{part.name}",
                slot=ledger.free_slot(f"{component}/{part.name}"),
                component=component,
                owner=component,
                kind=kind,
                layer=definition.package.layers[0],
                position=len(ledger.nodes),
                needs=tuple(ledger.nodes)[-1:],
                status="failed" if entry.get("status") == "Failed" else "deployed",
                updated=now(),
                package=package,
                desired=Desired(settings=part.settings, context=context, tools=tools),
                handles_failure=part.handles_failure,
                facts=part.settings if kind == "charts" else {},
            )
            session.keep(node.digests())
            ledger.save_node(node)
    names = tuple(each["name"] for each in deployed)
    deployment = DeploymentRecord(name=session.name, package=package, components=names)
    ledger.save(deployment)
    return deployment


def _for_removal(name: str, data: dict[str, Any]) -> Definition:
    """Only what removal reads, so that nothing else in the definition can stand in its way."""
    components = [
        {
            "name": each["name"],
            "stateAccess": each.get("stateAccess"),
            "actions": {"onRemove": each.get("actions", {}).get("onRemove")},
        }
        for each in data["components"]
    ]
    metadata = {"name": name, "version": data["metadata"].get("version")}
    outline = {"kind": "ZarfPackageConfig", "metadata": metadata, "components": components}
    document = built_document(dump_yaml(outline), f"the Secret zarf-package-{name}")
    return parse_foreign(document, blocks=block_models())


def _parts(
    entry: dict[str, Any], definition: Definition, context: ExpandContext
) -> Iterator[tuple[str, Part, Sequence[str]]]:
    """Each with its kind and the programs that it needs."""
    if block := definition.blocks.get(entry["name"], {}).get("actions"):
        actions = kind_named("actions")
        for part in actions.expand(block, context):
            yield actions.key, part, sorted(actions.tools(block))
    for chart in entry[INSTALLED]:
        name = f"release:{chart['chartName']}@{chart['namespace']}"
        yield "charts", Part({INSTALLED: [chart]}, Packed(), Stage.CHARTS, name), ["helm"]
    if not entry[INSTALLED]:  # it still has to be struck from the Secret
        yield "charts", Part({}, Packed(), Stage.CHARTS, "record"), []


def _discard(session: Session) -> None:
    for slot in list(session.ledger.nodes):
        session.forget(slot)
    if session.ledger.record:
        session.ledger.delete()
