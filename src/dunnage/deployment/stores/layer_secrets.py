"""Keeping secrets apart between layers with their own stores: only one that names it gets it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from dunnage.definition.document import KeyPath
from dunnage.definition.placeholders import Placeholder, holds_placeholder
from dunnage.definition.references import Reference
from dunnage.definition.selection import check_layers
from dunnage.definition.values import merge_values
from dunnage.definition.variables import VariableValue
from dunnage.deployment.ephemeral.trace import as_variable, overlap, references_in
from dunnage.deployment.graph import Node, NodeGraph
from dunnage.deployment.nested_variables import exporter_of, inherited_names
from dunnage.deployment.outputs import split_reference
from dunnage.deployment.session import Session
from dunnage.deployment.var_file_inputs import secret_entries
from dunnage.deployment.variable_mentions import Mentions, mentions_in_files, mentions_in_settings
from dunnage.errors import DunnageError
from dunnage.packager.request import DeployRequest
from dunnage.packager.var_files import VarFile
from dunnage.secret_names import is_secret_name, named_secrets
from dunnage.state.digests import input_digest
from dunnage.state.leaves import from_leaves, leaves_of, only_leaves
from dunnage.state.placement.layer_stores import SET_VALUES, SET_VARIABLE


class LayerReads:
    """What each layer of a package is seen to read. Files are searched only on demand."""

    def __init__(self, session: Session, graph: NodeGraph) -> None:
        self._session, self._graph, self._top = session, graph, graph.top
        self.layer_of = {name.partition("/")[0]: node.layer for name, node in graph.nodes.items()}
        self.layers = list(dict.fromkeys(self.layer_of.values()))
        written = graph.top.package.definition.document.data["components"]
        self.written = {each["name"]: each for each in written if each["name"] in self.layer_of}
        placement = session.ledger.placement
        has_stores = placement.chosen or (graph.providers and placement.move_in)
        self.are_apart = bool(has_stores and self.layers[1:])
        self.of = cache(self._of)

    def referring_to(self, name: str) -> list[str]:
        """The layers that take a variable by a reference, or as a root module's variable."""
        return list(dict.fromkeys(self.layer_of[c] for c in self.written if name in self._named(c)))

    def reading_variable(self, name: str) -> list[str]:
        return [layer for layer in self.layers if self.of(layer).has_variable(name)]

    def reading_value(self, path: KeyPath) -> list[str]:
        return [n for n in self.layers if any(overlap(path, each) for each in self.of(n).values)]

    def _named(self, component: str) -> set[str]:
        parts = (node.part.variables or () for node in self._graph.own[component])
        inner = self._top.inner(self._top.components[component])
        inherited = inherited_names(inner) if inner else ()
        return set(self._top.links.variables.get(component, ())).union(inherited, *parts)

    def _of(self, layer: str) -> Mentions:
        found = Mentions()
        for component in (name for name in self.written if self.layer_of[name] == layer):
            written = self.written[component]
            paths = (each.path for each in references_in(written) if each.root == "values")
            found |= Mentions(frozenset(self._named(component)), values=frozenset(paths))
            if any(node.part.variables is None for node in self._graph.own[component]):
                found |= mentions_in_settings(written)
                with suppress(DunnageError):  # an earlier revision lacks what its deploy left out
                    found |= mentions_in_files(self._top, component, self._session)
        return found


def open_layers(session: Session, graph: NodeGraph, owners: Collection[str]) -> bool:
    """Load the records that these components need. Return whether `graph` is now outdated."""
    ledger, reads = session.ledger, LayerReads(session, graph)
    height = graph.top.package.definition.package.layers.index
    lowest_first = sorted(graph.nodes.values(), key=lambda node: height(node.layer))
    ledger.layers = {node.slot: node.layer for node in lowest_first}
    ledger.will_provide = bool(graph.providers)
    known = {*ledger.layers.values(), *(each.layer for each in ledger.nodes.values())}
    check_layers(list(session.settings.stores.layer_stores), known)
    needed = [node.slot for node in graph.nodes.values() if node.owner in owners]
    needed += (each.slot for each in graph.dropped if each.owner in owners)
    # What is shared lies in the main store, where a layer that lives there could read it.
    in_main = {layer for layer in reads.layers if not ledger.placement.address_of(layer)}
    for layer, components, used, key in _crossings(graph, reads):
        if layer in in_main or not in_main:
            ledger.shares[used.slot] = tuple(sorted({*ledger.shares.get(used.slot, ()), key}))
        if used.previous and _lacks(used, key) and not set(components).isdisjoint(owners):
            needed.append(used.slot)
    return ledger.load(dict.fromkeys(needed))


def _lacks(node: Node, key: str) -> bool:
    """Whether the summary of a node leaves out what `key` names."""
    withheld = node.previous.withheld if node.previous else ()
    if not key.startswith(SET_VALUES):
        return key in withheld
    paths = (each.split(".")[1:] for each in withheld if each.startswith(SET_VALUES))
    return any(overlap(tuple(each), tuple(filter(None, key.split(".")[1:]))) for each in paths)


def _crossings(graph: NodeGraph, reads: LayerReads) -> Iterator[tuple[str, list[str], Node, str]]:
    """A layer and its components, with a node of another layer and what they take from it."""
    for component, written in reads.written.items():
        for reference in (each for each in references_in(written) if each.root == "outputs"):
            inner, layer = exporter_of(graph.top, reference), reads.layer_of[component]
            for node in (each for each in graph.setters if each.tree is inner):
                if node.layer != layer and reference.path[1] in node.part.sets:
                    yield layer, [component], node, f"{SET_VARIABLE}{reference.path[1]}"
            with suppress(DunnageError):  # it is reported elsewhere
                name, rest = split_reference(reference, reference.path, graph.nodes)
                if graph.nodes[name].layer != layer:
                    yield layer, [component], graph.nodes[name], str(rest[0])
    for node in (each for each in graph.setters if each.tree is graph.top and reads.are_apart):
        for layer in (each for each in reads.layers if each != node.layer):
            components = [name for name, its in reads.layer_of.items() if its == layer]
            keys = [SET_VARIABLE + n for n in node.part.sets if reads.of(layer).has_variable(n)]
            for path in reads.of(layer).values if node.part.sets_values else ():
                keys.append(SET_VALUES + ".".join(map(str, path)))
            yield from ((layer, components, node, key) for key in keys)


class LayerSecrets:
    """Keeps other layers' secrets out of a template's record, which is offered every input."""

    def __init__(self, session: Session, graph: NodeGraph, request: DeployRequest) -> None:
        self._graph, self._top, self._ledger = graph, graph.top, session.ledger
        self._reads = reads = LayerReads(session, graph)
        self.are_apart = reads.are_apart
        self._readers: dict[str, list[str]] = {}
        """For each secret variable, the layers that are seen to read it."""
        self._secret_values: list[KeyPath] = []
        self.unread: set[str] = set()
        """Those that were given and that nothing is seen to read. A script still may."""
        if not reads.are_apart:
            return
        declared = {each.name: each for each in graph.top.package.definition.package.variables}
        secret = {name for name, each in declared.items() if each.sensitive}
        secret |= request.variables.keys() - declared.keys()
        for node in (each for each in graph.nodes.values() if each.tree is graph.top):
            secret |= node.part.secret_variables & set(node.part.variables or ())
            for reference in _secret_references(node):
                if reference.root == "vars":
                    secret.add(str(reference.path[0]))
                elif reference.root == "values":
                    self._secret_values.append(reference.path)
        for name in secret:
            if layers := reads.referring_to(name) or reads.reading_variable(name):
                self._readers[name] = layers
            elif request.variables.get(name):
                self.unread.add(name)
        for name in filter(is_secret_name, request.variables.keys() - secret):
            if layers := reads.reading_variable(name):
                self._readers[name] = layers

    def hidden_from(self, node: Node, variables: Mapping[str, VariableValue]) -> dict[str, str]:
        """The variables that only other layers read, each with the reason."""
        if not self._reads.are_apart:
            return {}
        if node.tree is not self._top:
            return self._inherited_from_others(node)
        readers = dict(self._readers)
        for setter in (each for each in self._graph.setters if each.tree is self._top):
            for name in (each for each in setter.part.sets if each in variables):
                if name in readers or variables[name].sensitive or is_secret_name(name):
                    layers = [*readers.get(name, ()), *self._reads.reading_variable(name)]
                    readers[name] = [setter.layer, *layers]
        return {
            name: f"{name} is a secret of the layer {layers[0]}: to use it here too, add the "
            f"input '{name}: ${{{{ vars.{name} }}}}'"
            for name, layers in readers.items()
            if node.layer not in layers
        }

    def _inherited_from_others(self, node: Node) -> dict[str, str]:
        """The secrets that a nested package inherits, and that only other layers read."""
        return {
            name: f"{name} is a secret of the layer {layers[0]}, and is not declared here"
            for name, layers in self._readers.items()
            if node.tree.inherited_as(name) == name and node.layer not in layers
        }

    def values_for(self, node: Node, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values without the secrets, and other layers' results, that its layer never reads."""
        if node.tree is not self._top or not self._reads.are_apart:
            return dict(values)
        secret = set(self._secrets_in(values))
        for setter in (each for each in self._graph.setters if each.layer != node.layer):
            if setter.tree is self._top and (record := self._ledger.nodes.get(setter.slot)):
                secret.update(path for path, _ in leaves_of(record.values))
        return only_leaves(
            values, lambda path: path not in secret or node.layer in self._reads.reading_value(path)
        )

    def split(
        self, request: DeployRequest, layers: Collection[str]
    ) -> tuple[DeployRequest, dict[str, DeployRequest]]:
        """The request without its secrets, and those that each of these layers reads."""
        names, paths = self._given_secrets(request)
        settled, shares = request.settled or {}, {}
        files = self._secrets_in_files(request)
        for layer in layers:
            own = [name for name in names if layer in self._readers[name]]
            own_paths = {path for path in paths if layer in self._reads.reading_value(path)}
            own_files = tuple(f.only([n for n in of if layer in of[n]]) for f, of in files)
            if own or own_paths or any(each.values for each in own_files):
                shares[layer] = DeployRequest(
                    variables={n: request.variables[n] for n in own if n in request.variables},
                    settled={name: settled[name] for name in own if name in settled},
                    values=only_leaves(request.values, own_paths.__contains__),
                    var_files=own_files,
                )
        rest = {
            name: each.model_copy(update={"value": str(Placeholder("variable", (name,), name))})
            for name, each in settled.items()
            if name in names
        }
        update = {
            "variables": {n: text for n, text in request.variables.items() if n not in names},
            "settled": request.settled and settled | rest,
            "values": only_leaves(request.values, lambda path: path not in paths),
            "var_files": tuple(file.only(file.values.keys() - secret) for file, secret in files),
        }
        return request.model_copy(update=update), shares

    def for_digest(self, request: DeployRequest) -> DeployRequest:
        """The request to hash for the main store. Its secrets enter only by a slow digest."""
        names, paths = self._given_secrets(request)
        in_files = [
            f.only(secret).values for f, secret in self._secrets_in_files(request) if secret
        ]
        if not (names or paths or in_files):
            return request
        rest = self.split(request, ())[0]
        settled = {name: each.value for name, each in (request.settled or {}).items()}
        given = [(request.variables.get(name), settled.get(name)) for name in sorted(names)]
        values = only_leaves(request.values, paths.__contains__)
        digest = input_digest([given, values, *in_files], self._ledger.name, secret=True)
        return rest.model_copy(update={"values": merge_values(rest.values, {"": digest})})

    def _secrets_in_files(
        self, request: DeployRequest
    ) -> list[tuple[VarFile, dict[str, set[str]]]]:
        return [
            (f, secret_entries(self._graph, f) if self.are_apart else {}) for f in request.var_files
        ]

    def _given_secrets(self, request: DeployRequest) -> tuple[set[str], set[KeyPath]]:
        if not self._reads.are_apart:
            return set(), set()
        settled = request.settled or {}
        names = {
            n for n in self._readers.keys() & settled.keys() if not holds_placeholder(settled[n])
        }
        return names, set(self._secrets_in(request.values))

    def _secrets_in(self, values: Mapping[str, Any]) -> Iterator[KeyPath]:
        for path, value in leaves_of(values):
            feeds_secret = any(overlap(path, each) for each in self._secret_values)
            if feeds_secret or any(named_secrets(from_leaves([(path, value)]))):
                yield path


def _secret_references(node: Node) -> Iterator[Reference]:
    """The references in the inputs that the node treats as secrets."""
    for name, written in node.component.inputs.items():
        if as_variable(name) in node.part.secret_variables:
            yield from references_in(written)
