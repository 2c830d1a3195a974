"""`exec`: running a node's engine by hand, without a plan."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Unpack

from dunnage.archive.package import BuiltPackage
from dunnage.deployment.deploy_records import deployment_record, node_record, store_source
from dunnage.deployment.graph import NodeGraph
from dunnage.deployment.history import record_exec, record_refusal
from dunnage.deployment.node_records import record_outcome
from dunnage.deployment.open import open_session
from dunnage.deployment.plan_checks import checked_resolver
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.results import Plan
from dunnage.deployment.selection_checks import check_selection
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.migrate import arrange
from dunnage.errors import DunnageError, Problem, raise_errors, suggest
from dunnage.packager.nested import PackageTree
from dunnage.packager.open import open_package
from dunnage.packager.options import DeployOptions, explaining_os_errors
from dunnage.packager.request import DeployRequest
from dunnage.protocol.capabilities import HasState
from dunnage.protocol.registry import kind_named
from dunnage.protocol.steps import Applied, Step
from dunnage.runners.local import safe_problem, start_run
from dunnage.state.records import Desired, NodeRecord, now


@explaining_os_errors()
def execute(
    name: str, component: str, arguments: Sequence[str], **options: Unpack[DeployOptions]
) -> int:
    """Run a node's engine in its workspace, on this process's terminal. Return its exit code.

    With `package`, it runs that package's code, which need not be deployed yet. The inputs are
    then the recorded ones, and those that `options` give on top.
    """
    if not arguments:
        raise DunnageError(
            "there is no command for the engine",
            remedy=f"Put it after `--`, as in `dunnage exec {name} {component} -- state list`.",
        )
    settings, request = RunSettings.of(options), DeployRequest.of({**options, "name": name})
    # Recorded inputs fill the gaps, since one command by hand should not have to repeat a deploy.
    settings = replace(settings, inputs=replace(settings.inputs, reuse_inputs=True))
    with ExitStack() as stack:
        source = settings.package
        package = stack.enter_context(open_package(source, settings.opening)) if source else None
        session = stack.enter_context(
            open_session(
                name,
                "dunnage exec",
                settings,
                existing=not package,
                package=package,
                or_outside=True,
            )
        )
        resolver = _resolver(session, package, request, component) if package else None
        step = _step_of(resolver, component) if resolver else _recorded(session, component, request)
        _check_policies(session, resolver, step, arguments)
        started, (code, applied) = now(), _run(session, step, arguments)
        record = session.ledger.nodes.get(step.slot)
        if resolver and applied.done:
            record = _with_new_code(resolver, component, step.desired)
        is_news = record and not resolver and record.facts != record.facts | applied.facts
        if record and (applied.done or is_news):
            record_outcome(session, record, applied)
        if applied.done:
            record_exec(session, step.node, arguments, applied.done, started=started, code=code)
        if record:
            session.ledger.publish(record.slot)
        raise_errors(applied.problems)
        return code


def _recorded(session: Session, component: str, request: DeployRequest) -> Step:
    ledger = session.ledger
    if request.var_files and not request.from_config:
        raise DunnageError("--var-file needs --package", remedy="Add the package that is deployed.")
    [record] = ledger.load_records([ledger.node(component)])
    _check_has_engine(record.name, record.kind)
    session.steps.also_pass(request.pass_env)
    with suppress(DunnageError):  # `state rm` has to work when the cluster is gone
        session.clusters.locate(ledger, [record])
    return session.steps.recorded("apply", record)


def _resolver(
    session: Session, package: BuiltPackage, request: DeployRequest, component: str
) -> Resolver | None:
    """A resolver for that one node, or None if the package adds nothing to the node's record."""
    nodes = NodeGraph(PackageTree(package), session.ledger).nodes
    record = session.ledger.by_name().get(component)
    has_inputs = request.variables or request.values or request.var_files
    is_deployed = record and record.package.digest == package.digest and not has_inputs
    if is_deployed or (record and component not in nodes):
        return None
    if component not in nodes:
        remedy = suggest(component, nodes, noun="parts")
        raise DunnageError(f"the package has no part '{component}'", remedy=remedy)
    _check_has_engine(component, nodes[component].kind)
    request = request.model_copy(update={"parts": (component,)})
    return checked_resolver(session, package, request)


def _step_of(resolver: Resolver, component: str) -> Step:
    raise_errors(check_selection(resolver))
    resolved = resolver.resolve(node := resolver.nodes[component])
    if resolved.waiting:
        raise DunnageError(resolved.waiting[0], remedy="Deploy what it comes after first.")
    return resolver.step("apply", node, resolved)


def _check_policies(
    session: Session, resolver: Resolver | None, step: Step, arguments: Sequence[str]
) -> None:
    """Refuse a command that may change resources, since it has no plan that a policy could pass."""
    if resolver:
        session.policies.use_package(resolver)
        session.policies.keep_deployed()
    if kind_named(step.kind).changes_only_state(arguments):
        return
    names = dict.fromkeys(e.name for e in session.policies.in_force if e.covers(step.node))
    if not names:
        return
    problem = Problem(
        f"this command may change resources, and the policy {', '.join(names)} cannot check it",
        remedy="Use `dunnage deploy`, with --target, --replace or --refresh-only, or `dunnage "
        "remove`. To run it unchecked this once, add --forget-policies, and give neither --policy "
        "nor a --package with policies.",
        node=step.node,
    )
    if record := session.ledger.record:
        plan = Plan(deployment=session.name, package=record.package, nodes=())
        record_refusal(session, "exec", plan, [problem])
    raise DunnageError.of([problem])


def _run(session: Session, step: Step, arguments: Sequence[str]) -> tuple[int, Applied]:
    kind = kind_named(step.kind)
    assert isinstance(kind, HasState)
    run = start_run(session.revealer.step(step), session.emit, session.stop)
    try:
        with session.stop.on_signals(), session.clusters.provided.running(step):
            code, applied = kind.execute(run, arguments)
    except DunnageError as error:
        raise DunnageError.of(safe_problem(run, each) for each in error.problems) from error
    problems = tuple(safe_problem(run, each) for each in applied.problems)
    return code, applied.model_copy(update={"problems": problems})


def _with_new_code(resolver: Resolver, component: str, desired: Desired) -> NodeRecord:
    """The node's record with the code that has changed its state, since only that can remove it."""
    ledger, node = resolver.session.ledger, resolver.nodes[component]
    previous = node.previous
    if previous and previous.desired.fingerprint() == desired.fingerprint():
        return previous
    arrange(ledger)
    store_source(resolver)
    deployment = ledger.record or deployment_record(resolver, ())
    components = dict.fromkeys([*deployment.components, component.partition("/")[0]])
    ledger.save(deployment.model_copy(update={"components": tuple(components)}))
    update = {
        "status": previous.status if previous else "deployed",
        "targets": previous.targets if previous else (),
        "partial": ("exec",),
    }
    return node_record(resolver, node, desired, {}).model_copy(update=update)


def _check_has_engine(name: str, kind: str) -> None:
    if not isinstance(kind_named(kind), HasState):
        raise DunnageError(f"{name} has no engine to run").about(node=name)
