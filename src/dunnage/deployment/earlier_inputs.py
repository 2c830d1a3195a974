"""The inputs that the last deploy gave: reusing them, and stopping an upgrade that omits one."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dunnage.archive.package import BuiltPackage
from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.values import merge_values
from dunnage.deployment.aim import Aim
from dunnage.deployment.ephemeral.trace import as_variable
from dunnage.deployment.graph import NodeGraph
from dunnage.deployment.input_readers import Readers
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.revisions import load_revision, recorded_request
from dunnage.deployment.selection import Selection
from dunnage.deployment.var_file_inputs import file_inputs_by_name, lost_file_inputs
from dunnage.errors import DunnageError
from dunnage.packager.nested import PackageTree
from dunnage.packager.request import DeployRequest
from dunnage.packager.var_files import VarFile
from dunnage.process.redaction import MASK, Redactor, without_url_secrets
from dunnage.protocol.changes import AttributeChange, NodePlan, spell
from dunnage.secret_names import is_secret_name
from dunnage.state.leaves import from_leaves, leaves_of
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord

_ABSENT = object()


def reusing(earlier: DeployRequest, request: DeployRequest) -> DeployRequest:
    """`request`, with the inputs of `earlier` that it does not give itself."""
    # A file that gave a variable was named from the directory of that deploy.
    paths = {name: each.path for name, each in (earlier.settled or {}).items() if each.path}
    variables = {name: paths.get(name, text) for name, text in earlier.variables.items()}
    omitted = dict(_omitted_values(earlier, request))
    kept = {spell(path): earlier.value_files.get(spell(path), "") for path in omitted}
    update = {
        "variables": variables | request.variables,
        "values": merge_values(from_leaves(omitted.items()), request.values),
        "value_files": {path: file for path, file in kept.items() if file} | request.value_files,
        "var_files": (*_omitted_var_files(earlier, request), *request.var_files),
        "namespace": request.namespace or earlier.namespace,
        "pass_env": tuple(dict.fromkeys([*_passed_variables(earlier), *request.pass_env])),
    }
    return request.model_copy(update=update)


def with_recorded_inputs(
    ledger: Ledger, package: BuiltPackage, request: DeployRequest, aim: Aim | None = None
) -> DeployRequest:
    """For `--reuse-inputs`. Where components were deployed with different ones, the latest win."""
    graph = NodeGraph(PackageTree(package, request.connected), ledger)
    owners = Selection(graph, request, aim or Aim()).owners
    unselected = graph.top.components.keys() - owners
    in_layers = [
        r for r in ledger.nodes.values() if not request.layers or r.layer in request.layers
    ]
    selected = [each for each in in_layers if each.component not in unselected]
    ledger.load(each.slot for each in selected)
    for key in _latest_first(ledger, selected or in_layers):
        request = reusing(_request_of(ledger, key), request)
    return request


def check_none_omitted(resolver: Resolver, readers: Readers) -> None:
    """Stop if a selected component would lose an input that it was last deployed with."""
    declared = {each.name for each in resolver.package.definition.package.variables}
    omitted: dict[str, None] = {}
    for key, components in _sources_of_selected(resolver).items():
        earlier = _request_of(resolver.session.ledger, key)

        def matters(name: str, components: Collection[str] = components) -> bool:
            if any(readers.reads_variable(each, name) for each in components):
                return True
            # A script that the package does not hold may read it from its environment.
            return name in declared and not any(readers.of_variable(name))

        flags = list(omitted_flags(earlier, resolver.request, resolver.package))
        reads_values = any(map(readers.reads_values, components))
        for flag, name in flags:
            if flag == "--var-file":
                files = (each for each in earlier.var_files if each.flag == name)
                if any(lost_file_inputs(resolver.nodes.values(), each) for each in files):
                    omitted[f"{flag} {name}"] = None
            elif matters(name) if flag == "--set" else reads_values or "values" not in flag:
                omitted[f"{flag} {name}"] = None
    refuse_omitted(omitted)


def omitted_flags(
    earlier: DeployRequest, request: DeployRequest, package: BuiltPackage
) -> Iterator[tuple[str, str]]:
    """Each flag of `earlier` that `request` lacks and that changes a value, with its subject.

    What a deployment file gave, and this one does not, was deleted from it on purpose.
    """
    deleted = earlier.from_config if request.from_config else ()
    found = _omitted_flags(earlier, request, package)
    return ((flag, subject) for flag, subject in found if f"{flag} {subject}" not in deleted)


def _omitted_flags(
    earlier: DeployRequest, request: DeployRequest, package: BuiltPackage
) -> Iterator[tuple[str, str]]:
    before, after = _variables_of(earlier), _variables_of(request)
    for name in sorted(earlier.variables.keys() - request.variables.keys()):
        if before.get(name) != after.get(name, ""):
            yield "--set", name
    merged = merge_values(package.values(), request.values)
    for path, value in _omitted_values(earlier, request):
        if part_at(merged, path, _ABSENT) != value:
            file = earlier.value_files.get(spell(path))
            yield ("--values", file) if file else ("--set-values", spell(path))
    yield from (("--var-file", each.flag) for each in _omitted_var_files(earlier, request))
    if earlier.namespace and not request.namespace:
        yield "--namespace", earlier.namespace
    for entry in _passed_variables(earlier):
        if entry not in request.pass_env and entry.rpartition(":")[2] not in request.variables:
            yield "--pass-env", entry


def refuse_omitted(flags: Collection[str]) -> None:
    if flags:
        raise DunnageError(
            "this deploy omits inputs that the last one gave, so their values would change",
            detail="\n".join(flags),
            remedy="Give them again, add --reuse-inputs to keep their values, or add "
            "--reset-inputs to go back to the defaults. Nothing was changed.",
        )


def changed_inputs(resolver: Resolver, plans: Collection[NodePlan]) -> tuple[AttributeChange, ...]:
    """The variables and values that differ from the last deploy's, with secrets masked."""
    session, changes = resolver.session, dict[str, AttributeChange]()
    now = _inputs_of(resolver.request, resolver.package.values())
    now |= file_inputs_by_name(resolver.graph, resolver.request)
    for key in _sources_of_selected(resolver):
        if (earlier := recorded_request(session.ledger, key)) is None:
            continue
        defaults = resolver.package.values()
        with suppress(DunnageError):  # only the machine that deployed it has the old package
            defaults = load_revision(session.ledger, session.content, key)[0].values()
        before = _inputs_of(earlier, defaults) | file_inputs_by_name(resolver.graph, earlier)
        differing = [name for name in before | now if before.get(name) != now.get(name)]
        ephemeral = resolver.ephemeral.input_names(earlier, defaults)
        differing = [name for name in differing if name not in ephemeral]
        secrets = _secrets_of(resolver, earlier, defaults) if differing else Redactor()
        for name in differing:
            sides = [before.get(name), now.get(name)]
            hidden = _is_hidden(sides, secrets, plans)
            old, new = (MASK if hidden and each is not None else each for each in sides)
            change = AttributeChange(path=name, before=old, after=new, sensitive=hidden)
            changes.setdefault(name, change)
    return tuple(changes[name] for name in sorted(changes))


def _secrets_of(
    resolver: Resolver, earlier: DeployRequest, defaults: Mapping[str, Any]
) -> Redactor:
    pod = resolver.session.settings.pod
    secrets = Redactor(pod.secrets if pod else ())
    nodes = resolver.graph.nodes.values()
    marked = {name for node in nodes for name in node.part.secret_variables}
    for request in (earlier, resolver.request):
        for name, each in (request.settled or {}).items():
            if each.sensitive or each.path or name in marked or is_secret_name(name):
                secrets.add(each.value)
        for file in request.var_files:
            secrets.add_named(file.values)
            secrets.add(*(v for name, v in file.values.items() if as_variable(name) in marked))
        secrets.add_named([defaults, resolver.package.values(), request.values])
    for node in resolver.nodes.values():
        current = resolver.resolve(node, with_tools=False, strict=False).desired
        for desired in (current, *([node.previous.desired] if node.previous else ())):
            secrets.add(*desired.secrets)
            secrets.add_named(desired.inputs)
            secrets.add(*(v for name, v in desired.inputs.items() if name.upper() in marked))
    return secrets


def _is_hidden(sides: list[Any], secrets: Redactor, plans: Collection[NodePlan]) -> bool:
    texts = [each for each in sides if isinstance(each, str | list)]
    if secrets.reveals(sides) or without_url_secrets(str(texts)) != str(texts):
        return True
    # Text that the plan shows nowhere may be what it masks, such as a key of a Secret.
    attributes = [a for plan in plans for change in plan.changes for a in change.attributes]
    if not any(each.sensitive for each in attributes):
        return False
    shown = json.dumps([(each.before, each.after) for each in attributes], default=str)
    return any(json.dumps(each).strip('"') not in shown for each in texts)


def _sources_of_selected(resolver: Resolver) -> dict[str, set[str]]:
    """The deploys that last made the selected components, latest first, with those components.

    A component that is new counts as made by the latest deploy of its layer.
    """
    ledger, found = resolver.session.ledger, dict[str, set[str]]()
    by_layer: dict[str, list[NodeRecord]] = {}
    for record in ledger.nodes.values():
        by_layer.setdefault(record.layer, []).append(record)
    latest = {layer: _latest_first(ledger, records)[:1] for layer, records in by_layer.items()}
    deployed = {node.name.partition("/")[0] for node in resolver.nodes.values() if node.previous}
    for node in resolver.nodes.values():
        component = node.name.partition("/")[0]
        keys = [node.previous.source] if node.previous else []
        for key in keys if component in deployed else latest.get(node.layer, ()):
            found.setdefault(key, set()).add(component)
    return {key: found[key] for key in _latest_first(ledger, ledger.nodes.values()) if key in found}


def _latest_first(ledger: Ledger, records: Collection[NodeRecord]) -> list[str]:
    numbers = {each.source: each.number for each in ledger.history}
    keys = {record.source for record in records if record.source}
    return sorted(keys, key=lambda key: (-numbers.get(key, 0), key))


def _request_of(ledger: Ledger, key: str) -> DeployRequest:
    """The inputs of a deploy. If another layer's store has them, infer them from the records."""
    if request := recorded_request(ledger, key):
        return request
    names = ledger.record.set_by_layer if ledger.record else {}
    records = [each for each in ledger.nodes.values() if each.source == key and not each.kept_in]
    settled = {name: v for each in records for name, v in each.desired.variables.items()}
    given = {name for each in records for name in names.get(each.layer, ())} & settled.keys()
    return DeployRequest(
        variables={name: settled[name].value for name in given},
        settled={name: settled[name] for name in given},
    )


def _omitted_values(
    earlier: DeployRequest, request: DeployRequest
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The values that `request` omits, except keys deleted from a file that it gives again."""
    files = set(request.value_files.values())
    for path, value in leaves_of(earlier.values):
        is_replaced = any(
            not isinstance(found := part_at(request.values, path[:n], _ABSENT), dict)
            and found is not _ABSENT
            for n in range(1, len(path))
        )
        is_given = is_replaced or part_at(request.values, path, _ABSENT) is not _ABSENT
        if not is_given and earlier.value_files.get(spell(path)) not in files:
            yield path, value


def _omitted_var_files(earlier: DeployRequest, request: DeployRequest) -> list[VarFile]:
    """The files that `request` does not give again, wherever it was started."""
    given = {(each.scope, Path(each.file).name) for each in request.var_files}
    return [each for each in earlier.var_files if (each.scope, Path(each.file).name) not in given]


def _passed_variables(request: DeployRequest) -> list[str]:
    return [each for each in request.pass_env if each.rpartition(":")[2].startswith("TF_VAR_")]


def _variables_of(request: DeployRequest) -> dict[str, str]:
    settled = {name: each.value for name, each in (request.settled or {}).items()}
    return request.variables | settled


def _inputs_of(request: DeployRequest, defaults: Mapping[str, Any]) -> dict[str, Any]:
    values = leaves_of(merge_values(defaults, request.values))
    return {
        **{f"vars.{name}": text for name, text in _variables_of(request).items()},
        **{spell(("values", *path)): value for path, value in values},
    }
