"""Finding every provider configuration of a staged root module, and where each will act."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dunnage.errors import Location, Problem
from dunnage.hcl.ast import Block, Expression
from dunnage.hcl.module import RESOURCE_BLOCKS, Module, ModuleOrigin, SourceFile, load_module
from dunnage.hcl.module_scope import ModuleScope
from dunnage.hcl.values import UNKNOWN, Unknown, entries, is_known
from dunnage.kinds.terraform.guard import aws, azure, google, kubernetes, openstack
from dunnage.kinds.terraform.guard.configuration import (
    Configuration,
    Place,
    SettingValue,
    read_text,
    root_values,
    staged_scope,
)
from dunnage.kinds.terraform.pack.module_graph import MODULE_LIST
from dunnage.process.redaction import without_url_credentials
from dunnage.secret_names import is_secret_name
from dunnage.sources.ignore_file import Exclusions
from dunnage.state.records import Target

_CLOUDS: dict[str, tuple[str, Callable[[Configuration], Place]]] = {
    **dict.fromkeys(("aws", "awscc"), ("aws", aws.place_of)),
    **dict.fromkeys(("azurerm", "azapi", "azuread"), ("azure", azure.place_of)),
    **dict.fromkeys(("google", "google-beta"), ("google", google.place_of)),
    **dict.fromkeys(("kubernetes", "helm"), ("kubernetes", kubernetes.place_of)),
    "openstack": ("openstack", openstack.place_of),
}
_LOCKED = re.compile(r'^provider "[^"]*/([\w-]+)" \{\s*version\s*=\s*"(\d+)', re.MULTILINE)
_Blocks = list[tuple[SourceFile, Block]]


@dataclass(frozen=True)
class Targets:
    targets: tuple[Target, ...] = ()
    problems: tuple[Problem, ...] = ()
    secrets: tuple[Any, ...] = ()
    """The values of the root module's sensitive variables."""
    unconfigured: Callable[[str], Target | None] = lambda provider: None
    """Where a provider that the code no longer names would go to destroy what it made."""
    configurations: tuple[Configuration, ...] = ()
    """Of every provider, with its settings in the clear."""


def read_targets(
    folder: Path,
    variables: Mapping[str, Any],
    environment: Mapping[str, str],
    *,
    locate: Callable[[str, int], Location | None] = Location,
    engine: str = "opentofu",
    flags: Sequence[str] = (),
) -> Targets:
    """Work out each provider's target, without calling a cloud or running anything.

    `variables` rank above the engine's `flags`, its tfvars files and `TF_VAR_`, which are
    read here. `locate` finds a line of a file, named from `folder`, in the user's own files.
    """
    reader = _ProviderReader(folder, environment, locate, engine)
    root = reader.load(folder)
    given = root_values(root, environment, flags) | dict(variables)
    scope = staged_scope(root, given, environment)
    reader.visit(root, scope, (), {}, {})
    targets = tuple(filter(None, map(_target, reader.found.values())))
    problems = [*reader.warnings, *(p for each in reader.found.values() for p in each.problems)]
    secrets = (
        value if is_known(value := scope.variable(name)) else given.get(name, value)
        for name, variable in root.variables.items()
        if "sensitive" in variable.settings and variable.settings["sensitive"].data() is True
    )
    return Targets(
        targets,
        tuple(dict.fromkeys(problems)),
        tuple(each for each in secrets if not isinstance(each, Unknown)),
        lambda provider: _target(reader.configuration(provider, provider)),
        tuple(reader.found.values()),
    )


def _target(config: Configuration) -> Target | None:
    if config.type not in _CLOUDS:
        return None
    cloud, place_of = _CLOUDS[config.type]
    place = {name: told for name, told in place_of(config).items() if told}
    # This tells a record that has no endpoint from one whose release did not look everywhere.
    usual = {"endpoint": "the default"} if cloud == "aws" else {}
    return Target(
        provider=config.address,
        cloud=cloud,
        place={name: without_url_credentials(t.text) for name, t in place.items() if t.known},
        computed=tuple(name for name, told in place.items() if not told.known),
        sources=usual | {name: told.source for name, told in place.items()},
    )


@dataclass
class _ProviderReader:
    root: Path
    environment: Mapping[str, str]
    locate: Callable[[str, int], Location | None]
    engine: str

    def __post_init__(self) -> None:
        self.found: dict[str, Configuration] = {}
        self.warnings: list[Problem] = []
        self._modules: dict[Path, Module] = {}
        self._versions = dict(_LOCKED.findall(read_text(self.root / ".terraform.lock.hcl")))
        self._installed: dict[str, str] = {}
        with suppress(ValueError, LookupError, TypeError):
            listed = json.loads(read_text(self.root / MODULE_LIST))["Modules"]
            self._installed = {each["Key"]: each["Dir"] for each in listed}

    def load(self, folder: Path) -> Module:
        """A file that does not parse counts as empty, and the engine says what is wrong."""
        if folder not in self._modules:
            origin = ModuleOrigin(self.root, Exclusions(folder))
            self._modules[folder] = load_module(folder, origin, self.engine)
        return self._modules[folder]

    def configuration(self, address: str, provider_type: str) -> Configuration:
        major = int(self._versions.get(provider_type, 0)) or None
        return Configuration(address, provider_type, self.root, self.environment, {}, major)

    def visit(
        self,
        module: Module,
        scope: ModuleScope,
        path: tuple[str, ...],
        inherited: Mapping[str, str],
        passed: Mapping[str, str],
    ) -> None:
        """`inherited` and `passed` give, for a name here, the address of its configuration."""
        types, addresses = _provider_types(module), {**inherited, **passed}
        for name, blocks in _provider_blocks(module).items():
            empty = all(not (b.blocks or b.attributes.keys() - {"alias"}) for _, b in blocks)
            if empty and name in passed:
                continue  # the old way to say that the caller passes one
            local = name.partition(".")[0]
            address = addresses[name] = "".join(f"module.{each}." for each in path) + name
            self._configure(address, types.get(local, local), blocks, scope)
            if path:
                self._warn_of_own_block(address, name, blocks[0])
        for name in _providers_used(module):
            if name not in addresses and "." not in name:
                self.found.setdefault(name, self.configuration(name, types.get(name, name)))
        for name, call in sorted(module.declared("module").items()):
            source = call.settings["source"].data() if "source" in call.settings else None
            if listed := self._installed.get(".".join((*path, name))):
                folder = self.root / listed
            elif isinstance(source, str) and source.startswith(("./", "../")):
                folder = module.folder / source
            else:
                continue
            child = self.load(Path(os.path.normpath(folder)))
            mapping = call.settings.get("providers")
            handed = {}
            for inner, outer in mapping.expression.items() if mapping else ():
                outside = _provider_name(outer)
                if outside not in addresses and "." not in outside:
                    config = self.configuration(outside, types.get(outside, outside))
                    self.found.setdefault(outside, config)
                handed[_provider_name(inner)] = addresses.get(outside, outside)
            defaults = {key: each for key, each in addresses.items() if "." not in key}
            if len(path) < 32:  # the engine refuses a module that calls itself
                self.visit(child, scope.child(child, call), (*path, name), defaults, handed)

    def _configure(self, address: str, kind: str, blocks: _Blocks, scope: ModuleScope) -> None:
        instances: dict[str, dict[str, Any]] = {address: {}}
        repeated = blocks[0][1].attributes.get("for_each")
        if repeated and isinstance(members := scope.value(repeated), dict | list):
            pairs = entries(members)
            instances = {f'{address}["{k}"]': {"each": {"key": k, "value": v}} for k, v in pairs}
        for instance, names in instances.items():
            config = self.found[instance] = self.configuration(instance, kind)
            for file, block in blocks:
                settings = dict(self._settings(file, block, scope, names))
                # An override file replaces a nested block whole.
                replaced = {name.partition(".")[0] for name in settings}
                kept = config.settings.items()
                config.settings = {n: t for n, t in kept if n.partition(".")[0] not in replaced}
                config.settings |= settings

    def _settings(
        self, file: SourceFile, block: Block, scope: ModuleScope, names: Mapping[str, Any]
    ) -> Iterator[tuple[str, SettingValue]]:
        for name, expression in block.attributes.items():
            location = self._locate(file, expression.start)
            value = scope.value(expression, names)
            yield name, SettingValue(value, str(location), location)
            # JSON writes a nested block as an object, or as a list of them.
            for each in value if isinstance(value, list) else [value]:
                for key, inner in each.items() if isinstance(each, dict) else ():
                    yield f"{name}.{key}", SettingValue(inner, str(location), location)
        for nested in block.blocks:
            name, bodies = nested.type, [(nested, names)]
            if name == "dynamic" and nested.labels and "for_each" in nested.attributes:
                name, members = nested.labels[0], scope.value(nested.attributes["for_each"], names)
                if not isinstance(members, dict | list):
                    location = self._locate(file, nested.start)
                    yield name, SettingValue(UNKNOWN, str(location), location)
                    continue
                bodies = [
                    (content, {**names, name: {"key": key, "value": value}})
                    for key, value in entries(members)
                    for content in nested.nested("content")
                ]
            for body, known in bodies:
                for key, told in self._settings(file, body, scope, known):
                    yield f"{name}.{key}", told

    def _locate(self, file: SourceFile, offset: int) -> Location:
        found = file.locate(offset)
        names = re.findall(r"[\w-]+", line := found.text or "")
        if file.is_json or re.search(r"\{.*=", line) or any(map(is_secret_name, names)):
            found = replace(found, text=None)  # it may hold a credential
        return replace(self.locate(found.file, found.line or 1) or found, text=found.text)

    def _warn_of_own_block(self, address: str, name: str, first: tuple[SourceFile, Block]) -> None:
        self.warnings.append(
            Problem(
                f"{address.removesuffix(f'.{name}')} has its own provider block for {name}",
                "It takes nothing from the root module's block, so it may act in another account.",
                "Remove the block, and pass the root module's provider to the module.",
                self._locate(first[0], first[1].start),
                "warning",
            )
        )


def _provider_blocks(module: Module) -> dict[str, _Blocks]:
    """By `NAME` or `NAME.ALIAS`, each followed by what override files say of it."""
    found: dict[str, _Blocks] = {}
    for file, block in module.blocks("provider"):
        alias = block.attributes.get("alias")
        name = ".".join([*block.labels[:1], *([_provider_name(alias)] if alias else [])])
        found.setdefault(name, []).append((file, block))
    return found


def _provider_types(module: Module) -> dict[str, str]:
    types = {}
    for name, setting in module.settings("terraform", "required_providers").items():
        for key, value in setting.expression.items():
            if key.value == "source":
                types[name] = _provider_name(value).rpartition("/")[2].lower()
    return types


def _providers_used(module: Module) -> Iterator[str]:
    for kind in RESOURCE_BLOCKS:
        for name, resource in module.declared(kind).items():
            chosen = resource.settings.get("provider")
            yield _provider_name(chosen.expression) if chosen else re.split(r"[_.]", name)[0]


def _provider_name(expression: Expression) -> str:
    """From `aws.west`, `aws.west[each.key]` or `"aws.west"`."""
    if expression.kind == "literal":
        return str(expression.value)
    if names := expression.traversal():
        return ".".join(names)
    return _provider_name(expression.parts[0]) if expression.parts else ""
