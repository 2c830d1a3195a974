"""The instances of a root module's blocks, as `count` and `for_each` make them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

from dunnage.hcl import values
from dunnage.hcl.ast import Block, Expression, HclError
from dunnage.hcl.evaluator import Names
from dunnage.hcl.functions import FUNCTIONS, Function
from dunnage.hcl.module import Argument, Declaration
from dunnage.hcl.module_scope import ModuleScope
from dunnage.hcl.parser import parse_template
from dunnage.hcl.values import GAP, UNKNOWN, Unknown
from dunnage.kinds.terraform.pack.module_graph import ModuleGraph, ModuleInstance
from dunnage.kinds.terraform.pack.patterns import PATTERN_FUNCTIONS, before_deploy
from dunnage.kinds.terraform.pack.shell.files import CodeFiles
from dunnage.kinds.terraform.pack.shell.text import COMPUTED, LATER

_MOST_INSTANCES = 1000
_SHORTEST_SECRET = 6
_NO_RESOURCES = ("var", "local", "path", "terraform", "count", "each")


def text_of(value: Any) -> str:
    """A value as text, with the mark of why each unknown part is unknown. Null is empty."""
    if value is None:
        return ""
    return values.pattern(value, lambda gap: gap.reason if gap.reason in (COMPUTED, LATER) else GAP)


@dataclass
class Evaluation:
    """What the scopes of all modules share."""

    graph: ModuleGraph
    files: CodeFiles
    fill: Callable[[str], str]
    """Gives the Zarf tokens and references in a text their values, where those are known."""
    data_http: Callable[[InstanceScope, str], Any]
    """Gives the value of a module's `data.http.NAME`."""
    secrets: set[str]
    """The values of the sensitive variables that were read."""

    @cached_property
    def nodes(self) -> dict[str, ModuleInstance]:
        return {node.key: node for node in self.graph.nodes}


class InstanceScope(ModuleScope):
    """One instance of a module. It also knows other modules' outputs, and the module's files."""

    directive_gap = Unknown((" ",))

    def __init__(self, shared: Evaluation, node: ModuleInstance, given: Names) -> None:
        self.shared, self.node = shared, node
        origin, root = node.module.origin, shared.graph.nodes[0].module
        is_called_download = origin.package and origin is not root.origin
        self.files = replace(shared.files, origins=[origin]) if is_called_download else shared.files
        own: dict[str, Function] = {"file": self._file, "templatefile": self._template}
        names = {"path": {"cwd": "."}, "terraform": UNKNOWN}
        super().__init__(root, given, names, {**PATTERN_FUNCTIONS, **_FUNCTIONS, **own})
        self._enter(node.module, given)
        self._called: dict[str, list[InstanceScope]] = {}

    @property
    def prefix(self) -> str:
        return "".join(f"module.{name}." for name in self.node.key.split(".") if name)

    def evaluate(self, expression: Expression, names: Names | None = None) -> Any:
        match expression.traversal():
            case ("module", call, output):
                return self._output(call, output)
            case ("data", "http", name):
                return self.once(f"data.http.{name}", partial(self.shared.data_http, self, name))
        value = super().evaluate(expression, names)
        return before_deploy(value, self.shared.fill) if expression.kind == "literal" else value

    def variable(self, name: str) -> Any:
        value = before_deploy(super().variable(name), self.shared.fill)
        marked = self.node.module.variables[name].settings.get("sensitive")
        if marked and marked.data() is True:
            texts = (each for each in values.leaves(value) if isinstance(each, str))
            self.shared.secrets.update(each for each in texts if len(each) >= _SHORTEST_SECRET)
        return value

    def reference(self, root: str, name: str) -> Any:
        return super().reference(root, name) if root in _NO_RESOURCES else Unknown(reason=COMPUTED)

    def called(self, name: str) -> list[InstanceScope]:
        """The instances of a module that this one calls. None before it is downloaded."""
        node = self.shared.nodes.get(f"{self.node.key}.{name}".lstrip("."))
        if name not in self._called:
            self._called[name] = []  # for a call that depends on its own outputs
            if node and node.call:
                call = node.call.declaration
                self._called[name] = [
                    InstanceScope(self.shared, node, _Arguments(self, call.settings, names))
                    for names in self.instances(call)
                ]
        return self._called[name]

    def instances(self, declared: Declaration) -> list[Names]:
        """What each instance of a block sees as `count` or `each`. Unknown means one."""
        if count := declared.settings.get("count"):
            number = values.attempt(values.to_number, self.value(count.expression))
            indexes = range(min(number, _MOST_INSTANCES)) if type(number) is int else [number]
            return [{"count": {"index": index}} for index in indexes]
        if each := declared.settings.get("for_each"):
            return self._each(each.expression, "each", {})
        return [{}]

    def nested(self, block: Block, name: str, names: Names) -> list[Any]:
        """The blocks called `name` as objects, be they written out, dynamic or an attribute."""
        listed = self.value(block.attributes[name], names) if name in block.attributes else []
        found = list(listed) if isinstance(listed, list) else [listed]
        bodies = [(each, names) for each in block.nested(name)]
        for dynamic in block.nested("dynamic"):
            if dynamic.labels == (name,) and (items := dynamic.attributes.get("for_each")):
                written = dynamic.attributes.get("iterator")
                for inner in self._each(items, str(written.value) if written else name, names):
                    bodies += ((each, inner) for each in dynamic.nested("content"))
        found += ({k: self.value(v, own) for k, v in b.attributes.items()} for b, own in bodies)
        return [each for each in found if isinstance(each, dict)]

    def _each(self, collection: Expression, name: str, names: Names) -> list[Names]:
        value = self.value(collection, names)
        pairs = values.attempt(values.entries, value)
        pairs = pairs if isinstance(pairs, list) else [(values.derived(value),) * 2]
        return [{**names, name: {"key": k, "value": v}} for k, v in islice(pairs, _MOST_INSTANCES)]

    def _output(self, call: str, name: str) -> Any:
        if f"{self.node.key}.{call}".lstrip(".") not in self.shared.nodes:
            return Unknown(reason=LATER)
        for scope in self.called(call)[:1]:
            declared = scope.node.module.declared("output").get(name)
            if declared and (written := declared.settings.get("value")):
                return scope.once(f"output.{name}", partial(scope.value, written.expression))
        return Unknown(reason=COMPUTED)

    def _file(self, path: Any) -> Any:
        file = self.files.read(self.files.locate(text_of(path)))
        return file.text if file else values.derived(path)

    def _template(self, path: Any, variables: Any) -> Any:
        text = self._file(path)
        if not (isinstance(text, str) and isinstance(variables, dict)):
            return values.derived(text, variables)
        try:
            return values.concatenate([self.evaluate(parse_template(text), variables)])
        except HclError:
            return UNKNOWN


@dataclass(frozen=True)
class _Arguments(Mapping[str, Any]):
    """The arguments of a module call. Each is evaluated only when the module reads it."""

    caller: InstanceScope
    settings: Mapping[str, Argument]
    names: Names

    def __getitem__(self, name: str) -> Any:
        return self.caller.value(self.settings[name].expression, self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.settings)

    def __len__(self) -> int:
        return len(self.settings)


def _encoded(value: Any) -> Any:
    """As JSON, which is YAML too, with gaps for what is unknown."""
    if isinstance(value, Unknown):
        return values.derived(value)
    text = json.dumps(value, default=values.pattern, sort_keys=True)
    gap = values.derived(value)
    return values.concatenate([p for each in re.split(r"\\u0000", text) for p in (gap, each)][1:])


def _coalesce(*candidates: Any) -> Any:
    """A known string wins, whatever follows it."""
    first = next((each for each in candidates if each not in (None, "")), None)
    return first if isinstance(first, str) else FUNCTIONS["coalesce"](*candidates)


def _jsonencode(value: Any) -> Any:
    return FUNCTIONS["jsonencode"](value) if values.is_known(value) else _encoded(value)


def _indent(count: int, text: str) -> str:
    return text.replace("\n", "\n" + " " * min(count, 1000))


def _length(value: Any) -> Any:
    """A list's length does not depend on its items."""
    return len(value) if type(value) is list else FUNCTIONS["length"](value)


_FUNCTIONS: dict[str, Function] = {
    "coalesce": _coalesce,
    "indent": _indent,
    "jsonencode": _jsonencode,
    "length": _length,
    "yamlencode": _encoded,
}
