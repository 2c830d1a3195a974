"""Recording where a node's inputs came from, for those that no `outputs` reference names.

These are variables and values that actions set, `type: file` variables, and the outputs that
reach a node from its own component. `staleness.py` compares them with what is there now.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from dunnage.definition.consumed_outputs import ConsumedOutput, part_at
from dunnage.definition.resolve import Scope, has_unknown
from dunnage.definition.variables import VariableValue
from dunnage.deployment.ephemeral.trace import as_variable
from dunnage.deployment.graph import Node, NodeGraph, holders
from dunnage.deployment.outputs import Outputs
from dunnage.deployment.session import Session
from dunnage.deployment.variables import Scopes
from dunnage.packager.nested import PackageTree
from dunnage.protocol.kind import Stage
from dunnage.protocol.registry import kind_named
from dunnage.sources.elf import mapped
from dunnage.state.digests import input_digest
from dunnage.state.leaves import leaves_of
from dunnage.state.placement.layer_stores import summarise
from dunnage.state.records import digest_of

_VALUES_REFERENCE = re.compile(r"\$\{\{\s*values\b")


class InputOrigins:
    def __init__(
        self, session: Session, graph: NodeGraph, scopes: Scopes, outputs: Outputs
    ) -> None:
        self._session, self._graph, self._scopes, self._outputs = session, graph, scopes, outputs

    def of(self, node: Node) -> Iterator[ConsumedOutput]:
        for need in node.part.needs:
            yield from self._outputs_of(self._graph.nodes[f"{node.owner}/{need}"])
        templated = kind_named(node.kind).templated
        for tree, component in holders(node):
            is_own, scope = tree is node.tree, self._scopes.of(node, tree)
            stage = node.part.stage if is_own else Stage.PACKAGE
            siblings = self._graph.feeding(tree, component, stage)
            # What the component's inputs and outputs offer hides a variable of the same name.
            hidden = {as_variable(name) for name in component.inputs}
            for sibling in siblings if templated or not is_own else ():
                for taken in self._outputs_of(sibling):
                    hidden.add(name := as_variable(str(taken.path[0])))
                    if self._reads(node, name):
                        yield taken
            referred = tree.links.variables.get(component.name, ())
            setters = self._setters_before(node, tree)
            for name, variable in scope.variables.items():
                origin = self._origin_of(name, variable, setters)
                by_name = is_own and name not in hidden
                if origin and (name in referred or (by_name and self._reads(node, name))):
                    yield origin
            if (templated and is_own) or _VALUES_REFERENCE.search(repr(component)):
                yield from self._values_from(node, setters, scope)

    def _outputs_of(self, producer: Node) -> Iterator[ConsumedOutput]:
        for key, found in self._outputs.all_of(producer.name).items():
            if not has_unknown(found.unknown):
                reference = f"the output {key}"
                yield ConsumedOutput(
                    input=key,
                    reference=reference,
                    node=producer.name,
                    slot=producer.slot,
                    path=(key,),
                    digest=input_digest(found.value, reference, secret=found.sensitive),
                )

    def _setters_before(self, node: Node, tree: PackageTree) -> list[Node]:
        if tree is node.tree:
            return self._scopes.setters(node)
        return [n for n in self._graph.setters if n.tree is tree and n.position < node.position]

    def _origin_of(
        self, name: str, variable: VariableValue, setters: list[Node]
    ) -> ConsumedOutput | None:
        def taken(**place: object) -> ConsumedOutput:
            reference = f"vars.{name}"
            digest = input_digest(variable.value, reference, secret=variable.sensitive)
            fields = {"input": name, "reference": reference, "digest": digest}
            return ConsumedOutput.model_validate(fields | place)

        for setter in (each for each in reversed(setters) if name in each.part.sets):
            record = self._session.ledger.nodes.get(setter.slot)
            if record and name in record.variables:
                if record.variables[name].value != variable.value:
                    break
                return taken(origin="variable", node=setter.name, slot=setter.slot, path=(name,))
        if variable.path:
            return taken(origin="file", node="", slot="", path=(variable.path,))
        return None

    def _values_from(
        self, node: Node, setters: list[Node], scope: Scope
    ) -> Iterator[ConsumedOutput]:
        ledger = self._session.ledger
        for setter in setters if not scope.unknown_values else ():
            if not (record := ledger.nodes.get(setter.slot)) or not record.values:
                continue
            if (home := ledger.home_of(setter.slot)) and setter.layer != node.layer:
                record = summarise(record, home, "")  # all that another layer is given
            for path, value in leaves_of(record.values):
                if part_at(scope.values, path, None) == value:
                    reference = ".".join(("values", *path))
                    yield ConsumedOutput(
                        origin="values",
                        input=reference,
                        reference=reference,
                        node=setter.name,
                        slot=setter.slot,
                        path=path,
                        digest=digest_of(value),
                    )

    def _reads(self, node: Node, name: str) -> bool:
        """Whether a node reads a variable. A template gets all, and reads those that it names."""
        if node.part.variables is not None:
            return name in node.part.variables
        spellings = (f"ZARF_VAR_{name}", f"TF_VAR_{name.lower()}", ".Variables")
        if any(each in repr(node.part.settings) for each in spellings):
            return True
        tar, content = node.tree.package.component_tar(node.component.name), self._session.content
        if tar is None:
            return False
        return not content.has(tar.digest) or any(
            _holds(content.path(tar.digest), each) for each in spellings
        )


@lru_cache(maxsize=1024)
def _holds(blob: Path, text: str) -> bool:
    with mapped(blob) as data:
        return data.find(text.encode()) >= 0
