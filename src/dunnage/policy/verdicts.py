"""Checking a plan against one policy, and naming the rule and resource of each finding."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from dunnage.definition.policies import Policy
from dunnage.errors import DunnageError, Problem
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
            raise type(error).of(_masked(error.problems, forms)) from None
        return [_problem(self._policy, self._modules, *e) for e in _masked_texts(found, forms)]

    def _findings(
        self, kind: Input, documents: Sequence[Document]
    ) -> Iterator[tuple[Input, Document, Message]]:
        if not self.has_rules_for(kind):
            return
        files = self._modules.for_input(kind)
        messages = self._conftest.evaluate(self._policy, files, [e.content for e in documents])
        for index, document in enumerate(documents):
            own = [each for each in messages if each.document == index]
            causes = self._causes(files, document.content, own) if kind == "terraform-plan" else {}
            for each in own:
                yield kind, document._replace(address=causes.get(each, document.address)), each

    def _causes(
        self, files: Mapping[str, str], plan: Any, messages: Sequence[Message]
    ) -> dict[Message, str]:
        """For a message that names no resource, find those that cause it when planned alone."""
        changes = plan.get("resource_changes") or []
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
                names = [changes[each]["address"] for each in indexes]
                more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
                causes[message] = ", ".join(names[:_MOST_NAMED] + more)
        return causes


def _documents(node: str, form: NativeForm) -> Iterator[Document]:
    if form.format == "terraform-plan":
        yield from [Document(form.real, node)] if form.real else []
        return
    for each in form.real:
        # What dunnage adds is not the author's to change, and `helm template` would not print it.
        if each["after"] is not None and each["role"] != "generated":
            yield Document(each["after"], node, each["address"])


def _redactor(forms: Sequence[tuple[str, NativeForm]]) -> Redactor:
    return Redactor(secret for _, form in forms for secret in form.secrets())


def _masked(problems: Sequence[Problem], forms: Sequence[tuple[str, NativeForm]]) -> list[Problem]:
    return list(map(_redactor(forms).problem, problems))


def _masked_texts(
    found: Sequence[tuple[Input, Document, Message]], forms: Sequence[tuple[str, NativeForm]]
) -> Iterator[tuple[Input, Document, Message]]:
    mask = _redactor(forms if found else ()).text
    for kind, document, message in found:
        text = without_url_credentials(mask(message.text))
        yield kind, document._replace(address=mask(document.address)), message._replace(text=text)


def _problem(
    policy: Policy, modules: Modules, kind: Input, document: Document, message: Message
) -> Problem:
    rules = [each for each in modules.checks if each.name == message.rule and kind in each.inputs]
    whose = "the operator's" if policy.scope is None else "the package's"
    verb = "denies" if message.denies else "warns of"
    return Problem(
        f"{message.rule} {verb} {document.address or 'the plan'}: {message.text}",
        detail=f"The rule is in {whose} policy {policy.name}.",
        # conftest does not say which of several definitions has fired.
        location=location_of(policy, rules[0]) if len(rules) == 1 else None,
        severity="error" if message.denies else "warning",
        node=document.node,
    )
