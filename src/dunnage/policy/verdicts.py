"""Checking a plan against one policy, and naming the rule and resource of each finding."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from dunnage.definition.policies import Policy
from dunnage.errors import DunnageError, Problem
from dunnage.policy import ignored_values
from dunnage.policy.conftest import Conftest, Message
from dunnage.policy.files import location_of
from dunnage.policy.rego import Input, Modules
from dunnage.process.redaction import Redactor, without_url_credentials
from dunnage.protocol.native import NativeForm

_MOST_TO_TRACE = 2000
_MOST_NAMED = 10


class Document(NamedTuple):
    """One input for conftest."""

    content: Any
    node: str | None = None
    address: str = ""
    """What to call it, with no secret."""
    resources: Sequence[str] = ()
    """Likewise, the address of each resource change in a Terraform plan."""


class Checker:
    def __init__(self, conftest: Conftest, policy: Policy) -> None:
        self._conftest, self._policy, self._modules = conftest, policy, Modules(policy.files)

    def has_rules_for(self, kind: Input) -> bool:
        return any(kind in each.inputs for each in self._modules.checks)

    def check(
        self, whole: BaseModel, forms: Sequence[tuple[str, NativeForm]], only: str | None = None
    ) -> list[Problem]:
        """Return denials and warnings. With `only`, other parts count just for the whole plan."""
        documents = [(form.format, each) for node, form in forms for each in _documents(node, form)]
        combined = [{"path": each.node, "contents": each.content} for _, each in documents]
        inputs: dict[Input, list[Document]] = {"combined": [Document(combined)]}
        if self.has_rules_for("whole-plan"):
            inputs["whole-plan"] = [Document(whole.model_dump(mode="json"))]
        for kind, each in documents:
            if only in (None, each.node):
                inputs.setdefault(kind, []).append(each)
        try:
            found = [p for kind, each in inputs.items() for p in self._findings(kind, each)]
        except DunnageError as error:
            raise type(error).of(map(_redactor(forms).problem, error.problems)) from None
        redactor = _redactor(forms if found else ())
        return [self._problem(*each, redactor) for each in found]

    def _problem(
        self, kind: Input, document: Document, message: Message, redactor: Redactor
    ) -> Problem:
        policy, text = self._policy, without_url_credentials(redactor.text(message.text))
        rules = [e for e in self._modules.checks if e.name == message.rule and kind in e.inputs]
        whose = "the operator's" if policy.scope is None else "the package's"
        verb = "denies" if message.denies else "warns of"
        return Problem(
            f"{message.rule} {verb} {document.address or 'the plan'}: {text}",
            detail=f"The rule is in {whose} policy {policy.name}.",
            # conftest does not say which of several definitions has fired.
            location=location_of(policy, rules[0]) if len(rules) == 1 else None,
            severity="error" if message.denies else "warning",
            node=document.node,
        )

    def _findings(
        self, kind: Input, documents: Sequence[Document]
    ) -> Iterator[tuple[Input, Document, Message]]:
        if not self.has_rules_for(kind):
            return
        running = (e for e in self._modules.checks if kind in e.inputs and not e.is_helper)
        files = self._modules.for_input(kind)
        files[ignored_values.FILE] = ignored_values.module_for(running)
        messages = self._conftest.evaluate(self._policy, files, [e.content for e in documents])
        for index, document in enumerate(documents):
            own = [each for each in messages if each.document == index]
            causes = self._causes(files, document, own) if document.resources else {}
            for each in own:
                yield kind, document._replace(address=causes.get(each, document.address)), each

    def _causes(
        self, files: Mapping[str, str], document: Document, messages: Sequence[Message]
    ) -> dict[Message, str]:
        """For a message that names no resource, find those that cause it when planned alone."""
        plan, changes = document.content, document.content["resource_changes"]
        vague = [m for m in messages if not any(each["address"] in m.text for each in changes)]
        if not vague or len(changes) > _MOST_TO_TRACE:
            return {}
        modules = [plan.get("planned_values", {}).get("root_module", {})]
        for module in modules:
            modules += module.get("child_modules", ())
        values = {r["address"]: r for module in modules for r in module.get("resources", ())}

        def plan_of(alone: list[Any]) -> Any:
            resources = [values[each["address"]] for each in alone if each["address"] in values]
            planned = {"root_module": {"resources": resources}}
            return {"resource_changes": alone, "planned_values": planned}

        plans = [*(plan_of([each]) for each in changes), plan_of([])]
        again = self._conftest.evaluate(self._policy, files, plans)
        causes = {}
        for message in vague:
            indexes = [each.document for each in again if each[1:] == message[1:]]
            if len(changes) not in indexes:  # or else it is about something that is missing
                names = [document.resources[each] for each in indexes]
                more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
                causes[message] = ", ".join(names[:_MOST_NAMED] + more)
        return causes


def _documents(node: str, form: NativeForm) -> Iterator[Document]:
    if form.format == "terraform-plan":
        if form.real:
            addresses = [each["address"] for each in form.masked.get("resource_changes") or ()]
            yield Document(form.real, node, resources=addresses)
        return
    for each, masked in zip(form.real, form.masked, strict=True):
        # What dunnage adds is not the author's to change, and `helm template` would not print it.
        if each["after"] is not None and each["role"] != "generated":
            yield Document(each["after"], node, masked["address"])


def _redactor(forms: Sequence[tuple[str, NativeForm]]) -> Redactor:
    return Redactor(secret for _, form in forms for secret in form.secrets())
