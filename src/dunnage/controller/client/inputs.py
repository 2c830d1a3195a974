"""Checking the variables and values of `deploy --managed`, and finding the secret ones."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from dunnage.archive.package import BuiltPackage
from dunnage.controller.client.input_secrets import Inputs, InputSecrets
from dunnage.definition.placeholders import as_placeholder, holds_placeholder
from dunnage.definition.values import merge_values
from dunnage.definition.variables import declarations
from dunnage.deployment.earlier_inputs import (
    omitted_flags,
    refuse_omitted,
    reusing,
    with_recorded_inputs,
)
from dunnage.deployment.input_readers import Readers
from dunnage.deployment.nested_variables import plainly_inherited
from dunnage.deployment.plan_checks import check_deploy, check_same_package
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.session import Session
from dunnage.deployment.token_checks import check_module_tokens
from dunnage.errors import DunnageError
from dunnage.packager.request import DeployRequest
from dunnage.process.redaction import Redactor, without_url_secrets
from dunnage.secret_names import is_secret_name
from dunnage.state.leaves import from_leaves, leaves_of


def checked_inputs(
    session: Session,
    package: BuiltPackage,
    request: DeployRequest,
    stored: InputSecrets,
    env: Collection[str],
    scratch: Path,
) -> tuple[Resolver, Inputs]:
    """Refuse what a deploy refuses. An existing Package, not the records, has the last inputs.

    `env` has the names of the environment variables that the pod is given.
    """
    inputs = session.settings.inputs
    if not session.settings.skip.replace_package:
        check_same_package(session.ledger, package)
    request = request.model_copy(update={"pass_env": tuple(env)})
    earlier = None if inputs.reset_inputs else stored.previous_request(package, scratch)
    if inputs.reuse_inputs and earlier:
        request = reusing(earlier, request)
    elif inputs.reuse_inputs:
        request = with_recorded_inputs(session.ledger, package, request)
        _check_passed(request, env)
    request = request.completed(package, inputs.ask_variable)
    resolver = Resolver(session, package, request)
    if resolver.ephemeral.has_any or holds_placeholder(request):
        request = _with_ephemeral_values(resolver, request, required=not earlier)
        request = request.completed(package)
        resolver = Resolver(session, package, request)
    check_deploy(resolver, compare_inputs=not earlier)
    check_module_tokens(resolver)
    if earlier:
        _check_none_omitted(earlier, request, resolver)
    return resolver, _split(resolver, request)


def _with_ephemeral_values(
    resolver: Resolver, request: DeployRequest, *, required: bool
) -> DeployRequest:
    """Add the ephemeral values from the environment. With `required`, add all that records need.

    A pod can ask nobody, so the Secret must hold them, and never a placeholder.
    """
    known, wanted = resolver.session.ephemeral, resolver.request
    variables, values = dict(request.variables), {}
    for name, text in wanted.variables.items():
        placeholder = as_placeholder(request.variables.get(name, text))
        if placeholder and (required or known.is_available(placeholder)):
            variables[name] = known.given_text(placeholder)
    given = dict(leaves_of(request.values))
    for path, value in leaves_of(wanted.values):
        placeholder = as_placeholder(given.get(path, value))
        if placeholder and (required or known.is_available(placeholder)):
            values[path] = known.given_text(placeholder)
    merged = merge_values(request.values, from_leaves(values.items()))
    return request.model_copy(update={"variables": variables, "values": merged})


def _check_passed(request: DeployRequest, env: Collection[str]) -> None:
    for entry in request.pass_env:
        if (name := entry.rpartition(":")[2]) not in env:
            raise DunnageError(
                f"the last deploy took {name} from this machine's environment, and a pod cannot",
                remedy=f"Put it in a Secret, and add --env-from {name}=SECRET/KEY.",
            )


def _check_none_omitted(earlier: DeployRequest, request: DeployRequest, resolver: Resolver) -> None:
    package, readers = resolver.package, Readers(resolver)
    declared = {each.name for each in package.definition.package.variables}
    refuse_omitted(
        {
            f"{flag} {name}": None
            for flag, name in omitted_flags(earlier, request, package)
            if flag != "--set" or name in declared or any(readers.of_variable(name))
        }
    )


def _split(resolver: Resolver, request: DeployRequest) -> Inputs:
    """Separate the variables. Only a declared one that nothing marks as secret goes in the spec."""
    secrets, ephemeral = _secret_values(resolver), resolver.ephemeral.variables
    definition = resolver.package.definition
    sensitive = dict.fromkeys(plainly_inherited(resolver.graph.top), False)
    sensitive |= {name: v.sensitive for name, _, v in declarations(definition, request.variables)}
    public = {
        name
        for name, is_sensitive in sensitive.items()
        if not (is_sensitive or name in ephemeral or is_secret_name(name.rpartition(".")[2]))
    }
    redactor = Redactor(secrets)
    plain, hidden = dict[str, str](), dict[str, str]()
    for name, settled in (request.settled or {}).items():
        if settled.path:  # even by default, since a pod has none of this machine's files
            hidden[name] = settled.value
        elif (text := request.variables.get(name)) is not None:
            holds_secret = text in secrets or redactor.reveals(text)
            has_login = without_url_secrets(text) != text
            is_plain = name in public and not (holds_secret or has_login)
            (plain if is_plain else hidden)[name] = text
    return Inputs(request, plain, hidden, frozenset(public - hidden.keys()))


def _secret_values(resolver: Resolver) -> list[object]:
    """The values that reach a sensitive Terraform variable, or that a node masks anyway."""
    found: list[object] = []
    for node in resolver.nodes.values():
        desired = resolver.resolve(node, with_tools=False, strict=False).desired
        given = {name: each.value for name, each in desired.variables.items()} | desired.inputs
        marked = node.part.secret_variables
        found += [*desired.secrets, *(v for name, v in given.items() if name.upper() in marked)]
    return found
