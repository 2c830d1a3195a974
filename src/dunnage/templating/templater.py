"""Zarf's two ways of filling in a text: `###ZARF_…###` tokens, and Go templates."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dunnage.definition.built_definition import built_document
from dunnage.definition.go_fields import package_for_templates
from dunnage.definition.resolve import NotKnownYet
from dunnage.definition.values import merge_values
from dunnage.definition.variables import VariableValue
from dunnage.errors import Problem
from dunnage.events import Warned
from dunnage.protocol.steps import Run
from dunnage.sources.builtin_tools import missing_helper
from dunnage.state.records import digest_of
from dunnage.templating import go_templates
from dunnage.templating.formats import Fill
from dunnage.templating.go_syntax import as_text_in, printed_as_is
from dunnage.templating.token import CONSTANT, TOKEN, VARIABLE, Token, edited, paste

if TYPE_CHECKING:
    from dunnage.cluster.zarf.state import ZarfState

_ALL_VARIABLES = re.compile(r"\.Variables\b(?!\.\w)")


def with_unix_lines(text: str) -> str:
    """Zarf's replacer ends every line of a file with LF, the last one too."""
    return (text if text.endswith("\n") or not text else text + "\n").replace("\r\n", "\n")


class Templater:
    """Fills in one step's tokens and templates. The same pass never expands a value again."""

    def __init__(self, run: Run, extra_built_ins: Mapping[str, str] | None = None) -> None:
        """Built-ins have names such as `ZARF_REGISTRY`."""
        self._run, self._step = run, run.step
        self._extra = {name.strip("#"): value for name, value in (extra_built_ins or {}).items()}
        self.variables = dict(run.step.desired.variables)
        self._unknown, self._values = dict(run.step.unknown), run.step.desired.values
        self._later = f"{secrets.token_hex(8).upper()}_"
        """Marks a template's own tokens, so that none that a value brings is filled in."""

    def learn(self, variables: Mapping[str, VariableValue], values: Mapping[str, Any]) -> None:
        """Take in what an action of this step has set, or what a file that it places holds."""
        self.variables.update(variables)
        self._unknown = {name: why for name, why in self._unknown.items() if name not in variables}
        self._values = merge_values(self._values, values)

    def variable(self, name: str) -> str | None:
        found = self._variable(name.upper())
        return found.value if found else None

    def values(self) -> dict[str, Any]:
        if self._step.unknown_values:
            raise NotKnownYet(self._step.unknown_values)
        return self._values

    def built_ins(self) -> dict[str, str]:
        return {**(self._state.built_ins() if self._state else {}), **self._extra}

    def replace(
        self, text: str, fill: Fill = paste, *, template: bool = False, but: Container[str] = ()
    ) -> str:
        """`fill` knows the text's format. A token that names nothing stays, as do those in `but`.

        With `template`, the result is for `render`, and what that gives is for `finish`.
        """
        tokens = [each for each in self._tokens(text) if text[each.start : each.end] not in but]
        if not (tokens and template):
            return fill(text, tokens) if tokens else text
        written, is_printed = as_text_in(text), printed_as_is(text)

        def in_template(token: Token) -> str:
            # A template is not YAML until it is rendered, so only then is a token's place known.
            if fill is not paste and is_printed(token.start):
                return text[token.start : token.end].replace("ZARF_", f"ZARF_{self._later}", 1)
            return written(token.start, token.pasted)

        return edited(text, ((each.start, each.end, in_template(each)) for each in tokens))

    def finish(self, rendered: str, fill: Fill) -> str:
        """Fill in the tokens that `replace` left for after rendering."""
        tokens = list(self._tokens(rendered, self._later))
        return fill(rendered, tokens) if tokens else rendered

    def _tokens(self, text: str, mark: str = "") -> Iterator[Token]:
        last_end = 0
        for found in TOKEN.finditer(text):
            # Zarf measures the indent in bytes, from the line's start or from the token before.
            before = text[last_end : found.start()].rpartition("\n")[2]
            last_end = found.end()
            name = found[1].replace(mark, "", 1)
            if mark in found[1] and (named := self._named(name)) is not None:
                indent = len(before.encode(errors="surrogateescape")) if named.auto_indent else None
                yield Token(*found.span(), named.value, self._is_text(name, named), indent)

    def _is_text(self, name: str, named: VariableValue) -> bool:
        context = self._step.desired.context
        strings = context.string_variables if context else ()
        return named.sensitive or name.removeprefix(VARIABLE) in strings

    def render(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Render Go templates. The keys name the files in errors."""
        templates = "\n".join(text for text in texts.values() if "{{" in text)
        if not templates:
            return dict(texts)
        self.require_known(templates)
        if (helm := self._run.tools().get("helm")) is None:
            raise missing_helper("helm")
        data, tmpdir = self._data(templates), self._step.places.tmpdir
        return go_templates.render(texts, data, helm=helm, tmpdir=tmpdir)

    def require_known(self, template: str) -> None:
        """Raise `NotKnownYet` if the Go template may read something that has no value yet."""
        reads_all = _ALL_VARIABLES.search(template)
        for name, reason in self._unknown.items():
            if name in self.variables:  # a template gets a file's path
                continue
            if reads_all or re.search(rf"\.Variables\.{re.escape(name)}\b", template):
                raise NotKnownYet(reason)
        if ".Values" in template:
            self.values()

    def _data(self, templates: str) -> dict[str, Any]:
        context, constants = self._run.context, self._step.desired.constants
        data: dict[str, Any] = {
            "Values": self._values,
            "Variables": {name: each.path or each.value for name, each in self.variables.items()},
            "Constants": {name: each.value for name, each in constants.items()},
        }
        if "Pkg" in templates:
            data["Pkg"] = package_for_templates(self._run.definition_text())
        if "State" in templates and self._state:
            data["State"] = self._state.for_templates(context.state_access)
        return data

    def _named(self, name: str) -> VariableValue | None:
        if name.startswith(VARIABLE):
            return self._variable(name.removeprefix(VARIABLE))
        if name.startswith(CONSTANT):
            return self._step.desired.constants.get(name.removeprefix(CONSTANT))
        if name == "ZARF_DATA_INJECTION_MARKER":
            return VariableValue(value=self._marker)
        if name not in self._extra and self._state:
            self._state.check_token(name)
        value = self._extra[name] if name in self._extra else self.built_ins().get(name)
        return None if value is None else VariableValue(value=value, sensitive="_AUTH_" in name)

    def _variable(self, name: str) -> VariableValue | None:
        if name in self._unknown:
            raise NotKnownYet(self._unknown[name])
        found = self.variables.get(name)
        if found and found.path and not (found.value or os.path.lexists(found.path)):
            summary = f"the file of {name} does not exist, so its token is left empty"
            self._run.emit(Warned(problem=Problem(summary, severity="warning")))
        return found

    @cached_property
    def _marker(self) -> str:
        return injection_marker(self._run)

    @cached_property
    def _state(self) -> ZarfState | None:
        if not (address := self._run.context.registry_url):
            return self._cluster_state()
        from dunnage.cluster.zarf.state import with_registry

        return with_registry(self._cluster_state(), address)

    def _cluster_state(self) -> ZarfState | None:
        target = self._run.context.cluster
        if target is None:
            return None
        from dunnage.cluster.connect import connect
        from dunnage.cluster.zarf.state import ZarfState, load_state

        if not target.initialised:
            return ZarfState() if self._run.context.as_zarf else None  # its built-ins are empty
        if state := load_state(connect(target)):
            self._run.redactor.add(*state.secrets())
        return state


def injection_marker(run: Run) -> str:
    """The name of the file that tells a pod that its data has arrived.

    Zarf puts the time in it, which replaces the pods at every deploy.

    This changes only with what the component's charts are made from, so the pods that name it
    are still exactly those of this version.
    """
    step, desired, context = run.step, run.step.desired, run.context
    if reason := next(iter(step.unknown.values()), step.unknown_values):
        raise NotKnownYet(reason)
    text = run.definition_text()
    components = built_document(text, "zarf.yaml").data["components"]
    made_from = [
        desired.content and desired.content.digest,
        [each for each in components if each["name"] == context.component],
        {name: each.value for name, each in desired.variables.items()},
        {name: each.value for name, each in desired.constants.items()},
        desired.values,
    ]
    return f".zarf-injection-{int(digest_of(made_from), 16) % 10**10:010}"
