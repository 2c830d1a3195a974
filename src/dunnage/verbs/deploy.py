"""`plan` and `deploy`."""

from __future__ import annotations

from pathlib import Path
from typing import Unpack

from dunnage.archive.package import BuiltPackage
from dunnage.cluster.names import record_key
from dunnage.definition.variables import ask_for_variables, settle_variables
from dunnage.deployment import plan_files
from dunnage.deployment.apply import Applier
from dunnage.deployment.approval import Approval, Approve, Show
from dunnage.deployment.consumers import check_no_users
from dunnage.deployment.deployment_key import key_to_remember
from dunnage.deployment.earlier_inputs import with_recorded_inputs
from dunnage.deployment.ephemeral.stored_sources import clear_earlier_sources, keep_source
from dunnage.deployment.execute import conclude, not_run
from dunnage.deployment.open import open_session
from dunnage.deployment.plan import ExecutablePlan, make_plan
from dunnage.deployment.plan_checks import check_deploy, check_same_package
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Plan, Result
from dunnage.deployment.session import Session
from dunnage.deployment.stores.pivot import make_way, settle
from dunnage.deployment.token_checks import check_module_tokens, check_tokens
from dunnage.deployment.unfinished import pending_at_start
from dunnage.errors import DunnageError
from dunnage.packager.locate import spare_inputs
from dunnage.packager.open import open_package, package_name
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.request import DeployRequest
from dunnage.state.records import DeploymentRecord, RevisionVerb
from dunnage.verbs.remove import destroy_all, propose_removal


@explaining_os_errors()
def plan(
    source: StrPath,
    *,
    out: StrPath | None = None,
    destroy: bool = False,
    **options: Unpack[PackageOptions],
) -> Plan:
    """Plan every selected component, and change nothing. `out` saves the plan for `deploy`."""
    request = DeployRequest.of(options)
    if destroy:
        if out:
            raise DunnageError(
                "a plan to destroy cannot be saved", remedy="`dunnage remove` shows it, and asks."
            )
        return _plan_removal(source, request, options)
    if out:
        spare_inputs(out, source, options)
    with open_package(source, options) as package:
        name = _deployment_name(request, package)
        with open_session(name, "dunnage plan", options, package=package) as session:
            resolver = checked_resolver(session, package, request, options)
            proposal = make_plan(resolver)
            if out:
                plan_files.save_plan(Path(out), resolver, proposal)
            return proposal.plan


@explaining_os_errors()
def deploy(
    source: StrPath,
    *,
    confirm: bool = False,
    allow_destroy: bool = False,
    plan_file: StrPath | None = None,
    show: Show | None = None,
    approve: Approve | None = None,
    **options: Unpack[PackageOptions],
) -> Result:
    """Plan, get approval, and apply. Raises `Incomplete` if it stops midway."""
    request = DeployRequest.of(options)
    approval = Approval(
        confirm, allow_destroy, show, approve, options.get("ignore_untracked", False)
    )
    saved = plan_files.read_plan(Path(plan_file)) if plan_file else None
    with open_package(source, options) as package:
        if saved:
            plan_files.check_package(saved, package.digest)
            plan_files.check_request(saved, _with_typed_values(request, package))
            options["retarget"] = saved.retarget or options.get("retarget", False)
            options["layer_stores"] = {**saved.layer_stores, **options.get("layer_stores", {})}
            options["runner"] = options.get("runner") or saved.runner
            if options.get("move_in") is None:
                options["move_in"] = saved.move_in
            pass_env = tuple(dict.fromkeys([*saved.request.pass_env, *request.pass_env]))
            request = saved.request.model_copy(update={"pass_env": pass_env})
        name = _deployment_name(request, package)
        with open_session(name, "dunnage deploy", options, package=package) as session:
            if saved:
                resolver = Resolver(session, package, request)
                resolver.prepare()
                plan_files.check_fresh(saved, resolver)
            else:
                resolver = checked_resolver(session, package, request, options)
            return execute_plan(resolver, approval, saved=saved.proposal if saved else None)


def execute_plan(
    resolver: Resolver,
    approval: Approval,
    *,
    verb: RevisionVerb = "deploy",
    saved: ExecutablePlan | None = None,
    made: ExecutablePlan | None = None,
) -> Result:
    """`made` is a plan that this session has made already, or found to be still true."""
    session, before = resolver.session, resolver.session.ledger.record
    proposal = saved or made or make_plan(resolver)
    if saved:  # a user may have come since
        check_no_users(session, [session.ledger.nodes[slot] for slot in saved.removals])
    approval.of_whole(proposal.plan)
    layers = dict.fromkeys(node.layer for node in resolver.nodes.values())
    keep_source(resolver, layers)
    record = DeploymentRecord(
        name=session.name,
        package=resolver.id,
        components=tuple(resolver.layout.top.components),
        set_by_layer=(before.set_by_layer if before else {})
        | dict.fromkeys(layers, tuple(sorted(resolver.request.variables))),
        verified_by=key_to_remember(resolver.package, before),
        history=before.history if before else (),
        pending=pending_at_start(before, resolver.nodes.values(), resolver.request.layers),
    )
    session.begin(record, verb, resolver.source)
    clear_earlier_sources(resolver)
    make_way(session, proposal.nodes)
    results = Applier(resolver, proposal, approval, saved=bool(saved)).apply_all()
    # What is dropped goes last, once nothing uses it any more.
    if all(each.ok for each in results):
        for outlived in resolver.outlived:
            session.forget(outlived.slot)
        results += destroy_all(session, proposal.removals)
    else:
        results += map(not_run, proposal.removals.values())
    try:
        result = conclude(session, proposal.plan, results)
    finally:
        settle(session)
    session.free_unused_content()
    return result


def checked_resolver(
    session: Session, package: BuiltPackage, request: DeployRequest, options: PackageOptions
) -> Resolver:
    """A resolver that is ready to plan, of a request that holds no mistake which can be seen."""
    if options.get("reuse_inputs") and options.get("reset_inputs"):
        raise DunnageError(
            "--reuse-inputs and --reset-inputs contradict each other", remedy="Give one of them."
        )
    if not options.get("replace_package"):
        check_same_package(session.ledger, package)
    if options.get("reuse_inputs"):
        request = with_recorded_inputs(session.ledger, package, request)
    resolver = Resolver(session, package, completed(request, package, options))
    check_deploy(resolver, options)
    check_module_tokens(resolver)
    resolver.prepare()
    check_tokens(resolver, options)
    return resolver


def _deployment_name(request: DeployRequest, package: BuiltPackage) -> str:
    """As in Zarf, each namespace has a deployment of its own."""
    return request.name or record_key(package.definition.package.metadata.name, request.namespace)


def completed(
    request: DeployRequest, package: BuiltPackage, options: PackageOptions
) -> DeployRequest:
    variables = request.variables
    if ask := options.get("ask_variable"):
        variables = variables | ask_for_variables(package.definition, variables, ask)
    name = _deployment_name(request, package)
    settled = settle_variables(package.definition, variables)
    here = {"name": name, "variables": variables, "settled": settled, "folder": str(Path.cwd())}
    return _with_typed_values(request, package).model_copy(update=here)


def _with_typed_values(request: DeployRequest, package: BuiltPackage) -> DeployRequest:
    if not request.values:
        return request
    from dunnage.packager.typed_values import typed_values

    return request.model_copy(update={"values": typed_values(request.values, package)})


def _plan_removal(source: StrPath, request: DeployRequest, options: PackageOptions) -> Plan:
    name = request.name
    if not name:
        is_a_name = not Path(source).exists() and not {"/", "."} & set(str(source))
        name = str(source) if is_a_name else package_name(source, options)
    with open_session(name, "dunnage plan", options, existing=True) as session:
        return propose_removal(session, request.components, request.layers, request.pass_env).plan
