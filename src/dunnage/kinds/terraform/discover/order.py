"""Which root modules read the state of which, through `terraform_remote_state`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dunnage.errors import Location
from dunnage.hcl.ast import Expression
from dunnage.hcl.values import GAP
from dunnage.kinds.terraform.pack.module_graph import ModuleGraph
from dunnage.kinds.terraform.pack.patterns import PatternScope

_NAMING = ("key", "prefix", "path", "address", "secret_suffix", "schema_name", "name")
_HOLDING = ("bucket", "container_name", "storage_account_name", "organization", "namespace")


@dataclass(frozen=True)
class StatePlace:
    backend: str
    settings: Mapping[str, str]
    """A local one's `path` is absolute."""

    def may_be(self, other: StatePlace) -> bool:
        shared = self.settings.keys() & other.settings.keys()
        return (
            self.backend == other.backend
            and any(self.settings[key].strip(GAP) for key in shared.intersection(_NAMING))
            and all(
                _fits(self.settings[key], other.settings[key])
                for key in shared.intersection((*_NAMING, *_HOLDING))
            )
        )


def own_state(graph: ModuleGraph) -> StatePlace:
    root = graph.nodes[0]
    backend, settings = "local", dict[str, Expression]()
    for _, terraform in root.module.blocks("terraform"):
        for block in (each for each in terraform.blocks if each.type in ("backend", "cloud")):
            backend = "".join(block.labels[:1]) or "cloud"
            settings = {k: v for inner in block.walk() for k, v in inner.attributes.items()}
    return _place(backend, settings, root.scope, root.module.folder)


def states_read(graph: ModuleGraph) -> Iterator[tuple[StatePlace, Location]]:
    for node in graph.nodes:
        for name, data in node.module.declared("data").items():
            if name.startswith("terraform_remote_state.") and "backend" in data.settings:
                backend = node.scope.text(data.settings["backend"].expression)
                config = data.settings.get("config")
                settings = {
                    node.scope.text(key): value
                    for each in (config.expression.walk() if config else ())
                    for key, value in each.items()
                }
                place = _place(backend, settings, node.scope, graph.nodes[0].module.folder)
                yield place, Location(data.location.file, data.location.line)


def _place(
    backend: str, settings: Mapping[str, Expression], scope: PatternScope, root: Path
) -> StatePlace:
    texts = {key: scope.text(value) for key, value in settings.items()}
    if backend == "local":
        texts = {"path": os.path.normpath(root / texts.get("path", "terraform.tfstate"))}
    return StatePlace("remote" if backend == "cloud" else backend, texts)


def _fits(one: str, other: str) -> bool:
    return any(
        re.fullmatch(".*".join(map(re.escape, re.split(f"{GAP}+", pattern))), text, re.DOTALL)
        for pattern, text in ((one, other), (other, one))
    )
