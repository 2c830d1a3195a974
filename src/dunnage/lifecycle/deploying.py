"""`plan` and `deploy`."""

from __future__ import annotations

from pathlib import Path
from typing import Unpack

from dunnage.archive.package import BuiltPackage
from dunnage.cluster.names import record_key
from dunnage.definition.variables import ask_for_variables, settle_variables
from dunnage.errors import DunnageError
from dunnage.lifecycle import saved_plans
from dunnage.lifecycle.applying import Applier
from dunnage.lifecycle.approval import Approval, Approve, Show
from dunnage.lifecycle.earlier_inputs import with_recorded_inputs
from dunnage.lifecycle.ephemeral.stored_sources import clear_earlier_sources, keep_source
from dunnage.lifecycle.handling.deployment_key import key_to_remember
from dunnage.lifecycle.handling.locating import spare_inputs
from dunnage.lifecycle.handling.packages import open_package, package_name
from dunnage.lifecycle.keeping.placement import make_way, settle
from dunnage.lifecycle.opening import open_session
from dunnage.lifecycle.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.lifecycle.outcomes import conclude, not_run
from dunnage.lifecycle.plan_checks import check_deploy, check_same_package
from dunnage.lifecycle.planning import Proposal, propose
from dunnage.lifecycle.plans import Plan, Result
from dunnage.lifecycle.removing import destroy_all, propose_removal
from dunnage.lifecycle.request import Request
from dunnage.lifecycle.rollout import Rollout
from dunnage.lifecycle.session import Session
from dunnage.lifecycle.token_checks import check_module_tokens, check_tokens
from dunnage.lifecycle.unfinished import pending_at_start
from dunnage.lifecycle.users import check_no_users
from dunnage.state.records import DeploymentRecord, RevisionVerb


@explaining_os_errors()
def plan(
    source: StrPath,
    *,
    out: StrPath | None = None,
    destroy: bool = False,
    **options: Unpack[PackageOptions],
) -> Plan:
    """Plan every selected component, and change nothing. `out` saves the plan for `deploy`."""
    request = Request.of(options)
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
            rollout = checked_rollout(session, package, request, options)
            proposal = propose(rollout)
            if out:
                saved_plans.save_plan(Path(out), rollout, proposal)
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
    request = Request.of(options)
    approval = Approval(
        confirm, allow_destroy, show, approve, options.get("ignore_untracked", False)
    )
    saved = saved_plans.read_plan(Path(plan_file)) if plan_file else None
    with open_package(source, options) as package:
        if saved:
            saved_plans.check_package(saved, package.digest)
            saved_plans.check_request(saved, _with_typed_values(request, package))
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
                rollout = Rollout(session, package, request)
                rollout.prepare()
                saved_plans.check_fresh(saved, rollout)
            else:
                rollout = checked_rollout(session, package, request, options)
            return roll_out(rollout, approval, saved=saved.proposal if saved else None)


def roll_out(
    rollout: Rollout,
    approval: Approval,
    *,
    verb: RevisionVerb = "deploy",
    saved: Proposal | None = None,
    made: Proposal | None = None,
) -> Result:
    """`made` is a plan that this session has made already, or found to be still true."""
    session, before = rollout.session, rollout.session.ledger.record
    proposal = saved or made or propose(rollout)
    if saved:  # a user may have come since
        check_no_users(session, [session.ledger.nodes[slot] for slot in saved.removals])
    approval.of_whole(proposal.plan)
    layers = dict.fromkeys(node.layer for node in rollout.nodes.values())
    keep_source(rollout, layers)
    record = DeploymentRecord(
        name=session.name,
        package=rollout.id,
        components=tuple(rollout.layout.top.components),
        set_by_layer=(before.set_by_layer if before else {})
        | dict.fromkeys(layers, tuple(sorted(rollout.request.variables))),
        verified_by=key_to_remember(rollout.package, before),
        history=before.history if before else (),
        pending=pending_at_start(before, rollout.nodes.values(), rollout.request.layers),
    )
    session.begin(record, verb, rollout.source)
    clear_earlier_sources(rollout)
    make_way(session, proposal.nodes)
    results = Applier(rollout, proposal, approval, saved=bool(saved)).apply_all()
    # What is dropped goes last, once nothing uses it any more.
    if all(each.ok for each in results):
        for outlived in rollout.outlived:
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


def checked_rollout(
    session: Session, package: BuiltPackage, request: Request, options: PackageOptions
) -> Rollout:
    """A rollout that is ready to plan, of a request that holds no mistake which can be seen."""
    if options.get("reuse_inputs") and options.get("reset_inputs"):
        raise DunnageError(
            "--reuse-inputs and --reset-inputs contradict each other", remedy="Give one of them."
        )
    if not options.get("replace_package"):
        check_same_package(session.ledger, package)
    if options.get("reuse_inputs"):
        request = with_recorded_inputs(session.ledger, package, request)
    rollout = Rollout(session, package, completed(request, package, options))
    check_deploy(rollout, options)
    check_module_tokens(rollout)
    rollout.prepare()
    check_tokens(rollout, options)
    return rollout


def _deployment_name(request: Request, package: BuiltPackage) -> str:
    """As in Zarf, each namespace has a deployment of its own."""
    return request.name or record_key(package.definition.package.metadata.name, request.namespace)


def completed(request: Request, package: BuiltPackage, options: PackageOptions) -> Request:
    variables = request.variables
    if ask := options.get("ask_variable"):
        variables = variables | ask_for_variables(package.definition, variables, ask)
    name = _deployment_name(request, package)
    settled = settle_variables(package.definition, variables)
    here = {"name": name, "variables": variables, "settled": settled, "folder": str(Path.cwd())}
    return _with_typed_values(request, package).model_copy(update=here)


def _with_typed_values(request: Request, package: BuiltPackage) -> Request:
    if not request.values:
        return request
    from dunnage.lifecycle.authoring.values import typed_values

    return request.model_copy(update={"values": typed_values(request.values, package)})


def _plan_removal(source: StrPath, request: Request, options: PackageOptions) -> Plan:
    name = request.name
    if not name:
        is_a_name = not Path(source).exists() and not {"/", "."} & set(str(source))
        name = str(source) if is_a_name else package_name(source, options)
    with open_session(name, "dunnage plan", options, existing=True) as session:
        return propose_removal(session, request.components, request.layers, request.pass_env).plan
