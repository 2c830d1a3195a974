"""Reading what `show -json` says of a plan."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from dunnage.definition.document import KeyPath
from dunnage.definition.resolve import has_unknown
from dunnage.kinds.terraform.check_results import failed_among
from dunnage.process.redaction import Redactor
from dunnage.protocol.changes import Action, AttributeChange, Change, Versions, attribute_changes
from dunnage.state.drift import FailedCheck
from dunnage.state.records import Output, digest_of

DISPOSABLE = ("null_resource", "terraform_data")
_ACTIONS: dict[tuple[str, ...], tuple[Action, ...]] = {
    ("create",): ("create",),
    ("read",): ("read",),
    ("update",): ("update",),
    ("delete",): ("delete",),
    ("forget",): ("forget",),
    ("delete", "create"): ("replace",),
    ("create", "delete"): ("replace",),
    # With `lifecycle { destroy = false }`, a replacement leaves the old object behind.
    ("forget", "create"): ("forget", "create"),
    ("create", "forget"): ("create", "forget"),
}
_REASONS = {
    "replace_because_tainted": "an earlier attempt to create it failed",
    "replace_by_triggers": "replace_triggered_by asks for it",
    "delete_because_no_resource_config": "it is no longer in the code",
    "delete_because_no_module": "its module is no longer in the code",
    "delete_because_count_index": "its index is beyond count",
    "delete_because_each_key": "its key is no longer in for_each",
    "delete_because_wrong_repetition": "it has gained or lost count or for_each",
    "delete_because_enabled_false": "it is no longer enabled",
    "delete_because_no_move_target": "it was moved to an address that is not in the code",
}


class PlanFile:
    def __init__(self, data: dict[str, Any]) -> None:
        self.variables = {
            name: each.get("value") for name, each in data.get("variables", {}).items()
        }
        self._data = data
        self._outputs: dict[str, Any] = data.get("output_changes") or {}
        self._resources = _with_actions(data.get("resource_changes"))
        self._invocations: list[dict[str, Any]] = data.get("action_invocations") or []

    def effect(self) -> str:
        resources = [(each["address"], each["change"]) for each, _ in self._resources]
        return digest_of([resources, self._outputs, *self._invocations])

    def changes(self, redactor: Redactor) -> tuple[Change, ...]:
        return (
            *(_change(each, action, redactor) for each, action in self._resources),
            *(_invocation(each, redactor) for each in self._invocations),
        )

    def failed_checks(self, redactor: Redactor) -> tuple[FailedCheck, ...]:
        results = (
            (
                each["address"]["to_display"],
                each["status"],
                [problem["message"] for problem in each.get("problems") or ()],
            )
            for check in self._data.get("checks") or ()
            if check["address"]["kind"] == "check"
            for each in check.get("instances") or ()
        )
        return failed_among(results, redactor)

    def refreshed(self, redactor: Redactor) -> list[Change]:
        """How the objects differ from the state, whether or not the code cares."""
        drifted = _with_actions(self._data.get("resource_drift"))
        return [_change(each, action, redactor) for each, action in drifted]

    def in_the_clear(self, address: str) -> tuple[AttributeChange, ...]:
        """What changes in a resource or in `output.NAME`, unmasked. Never to be shown or kept."""
        keys = ("before", "after", "after_unknown")
        for each, _ in self._resources:
            if each["address"] == address:
                return attribute_changes(Versions(*map(each["change"].get, keys)), Redactor())
        output = self._outputs.get(address.removeprefix("output."), {})
        return attribute_changes(Versions(*({"value": output.get(k)} for k in keys)), Redactor())

    def is_tainted(self, address: str) -> bool:
        return any(
            each["address"] == address and each.get("action_reason") == "replace_because_tainted"
            for each, _ in self._resources
        )

    def configured(self, address: str) -> set[str]:
        """The attributes and blocks of a resource that its code sets."""
        module = self._data.get("configuration", {}).get("root_module", {})
        *path, kind, name = re.sub(r'\[(\d+|"(\\.|[^"\\])*")\]', "", address).split(".")
        for call in path[1::2]:
            module = module.get("module_calls", {}).get(call, {}).get("module", {})
        for resource in module.get("resources", ()):
            if resource["address"] == f"{kind}.{name}":
                return set(resource.get("expressions", ()))
        return set()

    def archive_paths(self) -> list[str]:
        """The `output_path` of each `archive_file` data source, which may be anywhere on disk."""
        modules = [self._data.get("prior_state", {}).get("values", {}).get("root_module", {})]
        for module in modules:
            modules += module.get("child_modules", ())
        return [
            each["values"]["output_path"]
            for module in modules
            for each in module.get("resources", ())
            if (each["mode"], each["type"]) == ("data", "archive_file")
        ]

    def outputs(self) -> dict[str, Output]:
        return {
            name: Output(
                value=each.get("after"), sensitive=has_unknown(each.get("after_sensitive"))
            )
            for name, each in self._outputs.items()
            if each["actions"] != ["delete"]
        }

    def unknown_outputs(self) -> dict[str, Any]:
        masks = {name: each.get("after_unknown") for name, each in self._outputs.items()}
        return {name: mask for name, mask in masks.items() if has_unknown(mask)}

    def output_changes(
        self, outputs: Mapping[str, Output], redactor: Redactor
    ) -> tuple[AttributeChange, ...]:
        """`outputs` says which are sensitive, which may be more than the engine knows."""
        changes = self._outputs.items()
        hidden = {
            name: has_unknown(each.get("before_sensitive")) or outputs.get(name, Output()).sensitive
            for name, each in changes
        }
        before, after, unknown = (
            {name: each.get(key) for name, each in changes}
            for key in ("before", "after", "after_unknown")
        )
        return attribute_changes(Versions(before, after, unknown, hidden, hidden), redactor)


def _with_actions(resources: list[dict[str, Any]] | None) -> list[tuple[dict[str, Any], Action]]:
    return [(each, action) for each in resources or () for action in _actions_of(each)]


def _actions_of(resource: dict[str, Any]) -> tuple[Action, ...]:
    actions = tuple(resource["change"]["actions"])
    # OpenTofu 1.11 lists each ephemeral resource that it opens, though nothing of one lasts.
    if resource["mode"] == "ephemeral" or (resource["mode"], actions) == ("data", ("delete",)):
        return ()
    if actions != ("no-op",):
        return _ACTIONS.get(actions, ("unknown",))
    if resource["change"].get("importing"):
        return ("import",)
    return ("move",) if resource.get("previous_address") else ()


def _change(resource: dict[str, Any], action: Action, redactor: Redactor) -> Change:
    change = resource["change"]
    versions = Versions(
        *(change.get(key) for key in ("before", "after", "after_unknown")),
        *(change.get(key) for key in ("before_sensitive", "after_sensitive")),
    )
    attributes: tuple[AttributeChange, ...] = ()
    if action in ("create", "update", "replace", "unknown"):
        forcing = [tuple(path) for path in change.get("replace_paths") or ()]
        attributes = _attributes(versions, redactor, forcing)
    reasons = [_REASONS.get(resource.get("action_reason", ""))]
    if action == "unknown":
        planned = ", ".join(change["actions"])
        reasons.insert(0, f"the engine plans '{planned}', which may destroy it")
    if action == "forget" and "create" in change["actions"]:
        reasons.append("the old object stays, outside the state")
    if moved := resource.get("previous_address"):
        reasons.append(f"moved from {moved}")
    if importing := change.get("importing"):
        source = f"from the id {importing['id']}" if importing.get("id") else ""
        reasons.append(source if action == "import" else f"imported first {source}".strip())
    if resource.get("deposed"):
        reasons.append("left over from a replacement")
    return Change(
        address=redactor.text(resource["address"]),
        type=resource["type"],
        action=action,
        attributes=attributes,
        reason=redactor.text("; ".join(filter(None, reasons))),
        disposable=resource["type"] in DISPOSABLE,
    )


def _invocation(invocation: dict[str, Any], redactor: Redactor) -> Change:
    """A call of one of Terraform's `action` blocks."""
    config, unknown, sensitive = (
        invocation.get(f"config_{key}") for key in ("values", "unknown", "sensitive")
    )
    reason = ""
    if trigger := invocation.get("lifecycle_action_trigger"):
        event = re.sub(r"\B(?=[A-Z])", "_", trigger["action_trigger_event"]).lower()
        reason = f"{event} of {trigger['triggering_resource_address']}"
    return Change(
        address=redactor.text(invocation["address"]),
        type=invocation["type"],
        action="run",
        attributes=_attributes(Versions(None, config, unknown, False, sensitive), redactor),
        reason=redactor.text(reason),
    )


def _attributes(
    versions: Versions, redactor: Redactor, forcing: Collection[KeyPath] = ()
) -> tuple[AttributeChange, ...]:
    # A provider may echo a secret in an attribute that is not marked. terraform_data does.
    echoes = Redactor(each for each in versions.secrets() if _is_informative(each))
    changes = attribute_changes(versions, redactor.followed_by(echoes), forcing)
    return tuple(_without(echoes, each) for each in changes)


def _is_informative(secret: Any) -> bool:
    return isinstance(secret, dict | list) or (isinstance(secret, str) and len(secret) >= 4)


def _without(secrets: Redactor, attribute: AttributeChange) -> AttributeChange:
    values = [attribute.before, attribute.after]
    if not secrets.reveals(values):
        return attribute
    before, after = secrets.data(values)
    return attribute.model_copy(update={"before": before, "after": after, "sensitive": True})
