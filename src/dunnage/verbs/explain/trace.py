"""Following a setting back through the definition: to variables, values files and outputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dunnage.archive.manifest import location_key
from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.document import Document, KeyPath
from dunnage.definition.references import Reference, split_text, texts_with_references
from dunnage.definition.resolve import ReferenceResolver, as_text
from dunnage.definition.value_types import without_loss
from dunnage.definition.values import read_values_file
from dunnage.deployment.ephemeral.trace import as_variable
from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.deployment.settings import InputFlags
from dunnage.errors import DunnageError, Location
from dunnage.protocol.explain import Explained, Setting, SettingSource
from dunnage.protocol.registry import kind_named

_ABSENT = object()
Layer = tuple[str, Document]


def values_given(inputs: InputFlags) -> list[Layer]:
    """The values from the command line, with the highest precedence first."""
    files = [("--values", read_values_file(Path(file))) for file in inputs.values]
    layers = [("--set-values", Document("", dict(inputs.set_values), {})), *reversed(files)]
    return [(flag, replace(each, data=without_loss(each.data))) for flag, each in layers]


class Tracer:
    def __init__(self, resolver: Resolver, node: Node, layers: Sequence[Layer]) -> None:
        self._resolver, self._node, self._layers = resolver, node, layers
        self._definition = node.tree.package.definition
        self._written = self._definition.document.data["components"][node.index]
        scope = resolver.scopes.of(node)
        self._given = resolver.scopes.given(node.tree, node.component, node.part.stage, scope)
        self._scope = self._given.resolver.scope
        self._setters = resolver.scopes.setters(node)[::-1]
        wanted = node.part.variables
        self.unknown = {n: why for n, why in scope.unknown.items() if wanted is None or n in wanted}

    def unknown_keys(self) -> dict[str, str]:
        kind = self._node.kind
        unknown: dict[str, str] = {}
        places = (at for _, at in kind_named(kind).references(self._node.part.settings))
        for top in (("inputs",), *places):
            for path, text in texts_with_references(part_at(self._written, top, _ABSENT), top):
                is_replaced = path[0] == "inputs" and path[1] in self._node.file_inputs
                if not is_replaced and (reason := self._resolve(text)[1]):
                    unknown |= {location_key(path[: n + 1]): reason for n in range(len(path))}
        for need in self._node.part.needs:
            name = f"{self._node.owner}/{need}"
            if any(each.unknown for each in self._resolver.outputs.all_of(name).values()):
                unknown[f"needs.{need}"] = (
                    f"the outputs of {name} are not known until it is applied"
                )
        return unknown

    def traced(self, explained: Explained, *, templated: bool) -> Explained:
        from_files = self._node.file_inputs

        def trace(setting: Setting) -> Setting:
            sources: list[SettingSource] = []
            sensitive = setting.sensitive
            for source in setting.sources:
                if source.key[:1] == ("inputs",) and (given := from_files.get(str(source.key[1]))):
                    origin = {"origin": "--var-file", "location": given.location, "key": ()}
                    sources.append(source.model_copy(update=origin))
                    continue
                if source.variable is None:
                    sources.append(self._of_key(source) if source.key else source)
                    continue
                variable = self._variable(source.variable)
                behind = [*self._offered(variable.name)] if templated else []
                behind += variable.sources
                sensitive |= variable.sensitive
                if templated and (offered := self._given.variables.get(variable.name)):
                    sensitive |= offered.sensitive
                elif behind and source.value is not None and not templated:  # as it was converted
                    behind[0] = behind[0].model_copy(update={"value": source.value})
                sources += behind
            # Masking by value would miss a boolean.
            sensitive |= any(use.sensitive and _is_whole(s) for s in sources for use in s.uses)
            return Setting.of(setting.name, sources, sensitive=sensitive)

        return explained.with_settings(trace)

    def _resolve(self, text: str) -> tuple[Any, str | None, bool]:
        """Its value, or why it has none, and whether it is secret."""
        references = ReferenceResolver(self._scope, lambda _: Location(""))
        value = references.resolve(text, ())
        reasons = [*references.waiting, *(problem.summary for problem in references.problems)]
        return value, next(iter(reasons), None), bool(references.secrets)

    def _of_key(self, source: SettingSource) -> SettingSource:
        written = part_at(self._written, source.key, _ABSENT)
        texts = [text for _, text in texts_with_references(written)]
        references = {p: None for t in texts for p in split_text(t) if isinstance(p, Reference)}
        waiting = next(filter(None, (self._resolve(text)[1] for text in texts)), None)
        update = {
            "location": self._definition.locate_in(self._node.component, *source.key),
            "value": None if waiting else source.value,
            "waiting": waiting,
            "written": as_text(written) if references else None,
            "uses": tuple(map(self._reference, references)),
        }
        return source.model_copy(update=update)

    def _reference(self, reference: Reference) -> Setting:
        value, waiting, sensitive = self._resolve(f"${{{{ {reference} }}}}")
        first = reference.path[0] if reference.path else ""
        if reference.root == "vars":
            variable = self._variable(str(first))
            return variable.model_copy(update={"name": f"vars.{first}"})
        sources = [SettingSource(origin="the record")]
        if waiting:
            sources = [SettingSource(origin=reference.root)]
        elif reference.root == "values":
            sources = list(self._values(reference.path)) or sources
        elif reference.root == "constants":
            names = [each.name for each in self._definition.package.constants]
            location = self._definition.locate("constants", names.index(str(first)))
            sources = [SettingSource(origin="constants", location=location)]
        elif reference.root == "deployment":
            sources = [SettingSource(origin="the deployment's name")]
        sources[0] = sources[0].model_copy(update={"value": value, "waiting": waiting})
        return Setting.of(reference.text, sources, sensitive=sensitive)

    def _variable(self, name: str) -> Setting:
        resolver, tree = self._resolver, self._node.tree
        declared = self._definition.package.variables
        index = next((n for n, each in enumerate(declared) if each.name == name), None)
        sources = []
        for setter in self._setters:
            if name in setter.part.sets:
                recorded = setter.previous.variables.get(name) if setter.previous else None
                sources.append(SettingSource(origin=setter.name, value=recorded and recorded.value))
        if tree.outer and tree.holder:
            outer = resolver.scopes.of(self._node, tree.outer)
            given = resolver.scopes.given(tree.outer, tree.holder, self._node.part.stage, outer)
            for source in reversed(tree.inherited_from(name)):
                if inherited := outer.variables.get(source):
                    origin = f"the outer package's {source}"
                    sources.append(SettingSource(origin=origin, value=inherited.value))
            if name in given.variables or name in given.unknown:
                keys = [key for key in tree.holder.inputs if as_variable(key) == name]
                place = tree.outer.package.definition.locate_in(tree.holder, "inputs", *keys[:1])
                value = given.variables[name].value if name in given.variables else None
                origin = f"the inputs of {tree.prefix.rstrip('/')}"
                sources.append(SettingSource(origin=origin, value=value, location=place))
        elif name in resolver.request.variables:
            sources.append(
                SettingSource(origin=f"--set {name}", value=resolver.request.variables[name])
            )
        if index is not None and (default := declared[index].default) is not None:
            place = self._definition.locate("variables", index, "default")
            sources.append(
                SettingSource(origin=f"the default of {name}", value=default, location=place)
            )
        settled, waiting = self._scope.variables.get(name), self._scope.unknown.get(name)
        if sources:  # a file's content, where that gives its path
            update = {"value": settled and settled.value, "waiting": waiting}
            sources[0] = sources[0].model_copy(update=update)
        secret = index is not None and declared[index].sensitive
        return Setting.of(name, sources, sensitive=secret or bool(settled and settled.sensitive))

    def _offered(self, name: str) -> Iterator[SettingSource]:
        """What a templated kind sees before the variable: its siblings' outputs, then inputs."""
        resolver, node = self._resolver, self._node
        for sibling in reversed(resolver.graph.feeding(node.tree, node.component, node.part.stage)):
            for key, found in resolver.outputs.all_of(sibling.name).items():
                if as_variable(key) == name:
                    waiting = self._given.unknown.get(name) if found.unknown else None
                    yield SettingSource(
                        origin=f"the output {key}", value=found.value, waiting=waiting
                    )
        for key, value in reversed(self._given.inputs.items()):
            if as_variable(key) == name:
                text = "" if value is None else as_text(value)
                yield self._of_key(SettingSource(origin="inputs", value=text, key=("inputs", key)))

    def _values(self, path: KeyPath) -> Iterator[SettingSource]:
        tree = self._node.tree
        layers = [
            (n.name, Document("", n.previous.values, {})) for n in self._setters if n.previous
        ]
        if not tree.outer:
            layers += self._layers
        elif tree.nesting:
            given = Document("", tree.nesting.values, {})
            layers.append((f"the values of {tree.prefix.rstrip('/')}", given))
        for origin, document in layers:
            if (value := part_at(document.data, path, _ABSENT)) is not _ABSENT:
                place = document.locate(*path) if document.name else None
                yield SettingSource(origin=origin, value=value, location=place)
        if (value := part_at(tree.package.values(), path, _ABSENT)) is not _ABSENT:
            place = self._definition.locate("values", "files")
            yield SettingSource(origin="values.files", value=value, location=place)


def _is_whole(source: SettingSource) -> bool:
    with suppress(DunnageError):  # as JSON, a structure's references may not read
        return len(split_text(source.written or "")) == 1
    return False
