"""`explain`: where each setting of each component comes from."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack

from dunnage import host
from dunnage.definition.document import KeyPath
from dunnage.definition.placeholders import placeholders_in
from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.session import Session
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import choose_stores
from dunnage.deployment.stores.read import open_ledger, open_other
from dunnage.errors import DunnageError, Location, raise_errors
from dunnage.events import ignore
from dunnage.frozen import Frozen
from dunnage.packager.open import open_package
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.request import DeployRequest
from dunnage.process.environment import credentials_in
from dunnage.process.redaction import (
    MASK,
    Redactor,
    is_telling,
    without_assigned_secrets,
    without_url_credentials,
)
from dunnage.protocol.capabilities import missing_prerequisites
from dunnage.protocol.changes import NodePlan
from dunnage.protocol.explain import Explained, Setting, SettingSource
from dunnage.protocol.registry import kind_named
from dunnage.protocol.steps import Planned
from dunnage.secret_names import is_secret_setting, named_secrets
from dunnage.state.deployments import check_name
from dunnage.state.records import Output, PackageId, secret_texts
from dunnage.state.stores.base import HeldLock
from dunnage.verbs.explain.trace import Tracer, values_given

_DUMMY = 8
"""What is shorter, and secret only by its name, is too likely to be an ordinary word elsewhere."""


class Explanation(Frozen):
    """Its secrets are masked."""

    deployment: str
    package: PackageId
    nodes: tuple[Explained, ...]
    left_out: dict[str, str] = {}


@explaining_os_errors()
def explain(source: StrPath, **options: Unpack[PackageOptions]) -> Explanation:
    """Say what a deploy with these options would give each component. No engine is run."""
    settings, request = RunSettings.of(options), DeployRequest.of(options)
    with open_package(source, settings.opening) as package:
        request = request.completed(package, settings.inputs.ask_variable)
        with _scratch_session(request.name, settings) as session:
            resolver = Resolver(session, package, request)
            _use_recorded_outputs(resolver)
            lasting = host.home_folder() / "workspaces" / session.owner
            masker, layers = (
                Masker(str(session.workspaces), str(lasting)),
                values_given(settings.inputs),
            )
            nodes: dict[str, Explained] = {}
            for node in resolver.nodes.values():
                found = _explain_node(resolver, node, Tracer(resolver, node, layers), masker)
                # The parts of a component that share its variables are told of once.
                if kind_named(node.kind).templated:
                    found = _joined(nodes.get(f"{node.owner}/"), found, node.owner)
                    nodes[f"{node.owner}/"] = found
                else:
                    nodes[node.name] = found
            for each in nodes.values():
                masker.learn(each)
            return Explanation(
                deployment=request.name,
                package=resolver.id,
                nodes=tuple(map(masker.mask, nodes.values())),
                left_out=resolver.left_out,
            )


@contextmanager
def _scratch_session(name: str, settings: RunSettings) -> Iterator[Session]:
    """A session that reads the records without the lock, and unpacks only into scratch."""
    check_name(name)
    with settings.opening.scratch() as scratch:
        ledger = open_ledger(name, settings, existing=False, ambient=False)
        choose_stores(ledger, settings.stores)
        quiet = replace(settings, opening=replace(settings.opening, emit=ignore))
        yield Session(ledger, quiet, HeldLock(scratch / "lock"), open_other, scratch=scratch)


def _use_recorded_outputs(resolver: Resolver) -> None:
    for name, node in resolver.nodes.items():
        if not (record := node.previous):
            continue
        finished = record.status == "deployed"
        known = {
            k: each for k, each in record.outputs.items() if finished or each.value is not None
        }
        unknown = dict.fromkeys(set(node.part.outputs) - known.keys(), True)
        outputs = dict.fromkeys(unknown, Output()) | known
        plan = NodePlan(node=name, kind=node.kind)
        resolver.outputs.planned(name, Planned(plan=plan, outputs=outputs, unknown_outputs=unknown))
        if finished:
            resolver.scopes.applied(record)


def _explain_node(resolver: Resolver, node: Node, tracer: Tracer, masker: Masker) -> Explained:
    session, kind = resolver.session, kind_named(node.kind)
    resolved = resolver.resolve(node, with_tools=False, strict=False)
    desired, problems = resolved.desired, list(resolved.problems)
    scope = resolver.scopes.of(node)
    masker.add(*map(str, placeholders_in([desired, scope.variables, scope.values])))
    masker.add(*desired.secrets, *secret_texts(node.previous.outputs if node.previous else {}))
    masker.add_named(desired.named_secrets, secret=True)
    if desired.content and not kind.templated and not session.content.has(desired.content.digest):
        resolver.package.unpack([desired.content.digest], session.content, ignore)
    unknown = {"unknown": tracer.unknown | resolved.unknown, "unknown_keys": tracer.unknown_keys()}
    found = Explained()
    try:
        result = session.steps.run_or_raise(resolver.step("explain", node, resolved, **unknown))
        found = result.explained or found
        raise_errors(missing_prerequisites(kind, desired, os.environ))
    except DunnageError as error:
        problems += error.problems
    told = (replace(each, node=None) for each in (*problems, *found.problems))
    update = {"node": node.name, "kind": node.kind, "problems": tuple(dict.fromkeys(told))}
    return tracer.traced(found, templated=kind.templated).model_copy(update=update)


def _joined(earlier: Explained | None, later: Explained, component: str) -> Explained:
    parts = [each for each in (earlier, later) if each]
    inputs = {setting.name: setting for each in parts for setting in each.inputs}
    return Explained(
        node=component,
        kind=", ".join(dict.fromkeys(kind for each in parts for kind in each.kind.split(", "))),
        inputs=tuple(inputs[name] for name in sorted(inputs)),
        problems=tuple(dict.fromkeys(problem for each in parts for problem in each.problems)),
    )


class Masker:
    def __init__(self, scratch: str, workspaces: str) -> None:
        """Paths below `scratch` are shown as a deploy will have them."""
        self._redactor, self._rename = Redactor(), (scratch, workspaces)
        self.add = self._redactor.add
        self._keys: set[tuple[Location | None, KeyPath]] = set()
        """Keys of the definition that feed a secret. Masking by value would miss a boolean."""

    def add_named(self, data: Any, *, secret: bool) -> None:
        """Add what stands under secret-like keys, or with `secret` all that `data` holds."""
        named = named_secrets(data, secret=secret)
        self.add(*(each for each in named if len(each) >= _DUMMY and is_telling(each)))

    def learn(self, explained: Explained) -> None:
        explained.with_settings(self._learn)
        for setting in explained.environment:
            for source in setting.sources:
                self.add(*credentials_in({setting.name: str(source.value or "")}))

    def mask(self, explained: Explained) -> Explained:
        generated = tuple(
            each.model_copy(
                update={"text": self._text(each.text), "location": _bare(each.location)}
            )
            for each in explained.generated
        )
        problems = tuple(
            self._redactor.problem(replace(each, location=_bare(each.location)))
            for each in explained.problems
        )
        targets = (
            each.model_copy(update={"place": self._value(each.place)}) for each in explained.targets
        )
        backend = (masked := explained.with_settings(self._setting)).backend
        update = {
            "generated": generated,
            "problems": problems,
            "targets": tuple(targets),
            "backend": backend and backend.model_copy(update={"location": _bare(backend.location)}),
        }
        return masked.model_copy(update=update)

    def _learn(self, setting: Setting) -> Setting:
        for source in setting.sources:
            if setting.sensitive:
                self.add(source.value)
                self._keys |= {(source.location, source.key)} if source.key else set()
            self.add_named(source.value, secret=is_secret_setting(setting.name))
            for use in source.uses:
                self._learn(use)
        return setting

    def _setting(self, setting: Setting, *, secret: bool = False) -> Setting:
        secret |= setting.sensitive
        secret |= any((each.location, each.key) in self._keys for each in setting.sources)
        secret |= any(_looks_secret(setting.name, each.value) for each in setting.sources)
        sources = [self._source(each, secret=secret) for each in setting.sources]
        secret |= any(each.value == MASK for each in sources[:1])
        return Setting.of(setting.name, sources, sensitive=secret)

    def _source(self, source: SettingSource, *, secret: bool) -> SettingSource:
        written = source.written and self._text(source.written)
        # Beside a reference there may be a part of the secret itself.
        if secret and written and not re.fullmatch(r"\$\{\{[^{}]*\}\}|[\w.-]+\.[\w-]+", written):
            written = None
        update = {
            "value": MASK if secret and source.value is not None else self._value(source.value),
            "written": written,
            "location": _bare(source.location),
            "uses": tuple(self._setting(each, secret=secret) for each in source.uses),
        }
        return source.model_copy(update=update)

    def _value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self._text(key): self._value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, name) for item in value]
        if _looks_secret(name, value):
            return MASK
        return self._text(value) if isinstance(value, str) else self._redactor.data(value)

    def _text(self, text: str) -> str:
        text = without_url_credentials(text.replace(*self._rename))
        return without_assigned_secrets(self._redactor.text(text), quoted_only=True)


def _looks_secret(name: str, value: Any) -> bool:
    return isinstance(value, str) and is_telling(value) and is_secret_setting(name)


def _bare(location: Location | None) -> Location | None:
    return location and replace(location, text=None)
