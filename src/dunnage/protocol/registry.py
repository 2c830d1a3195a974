"""The kinds that this installation has. Each is imported when it is first used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, TypeVar

from dunnage.archive.manifest import PluginId
from dunnage.definition.models import Component
from dunnage.definition.references import Referring
from dunnage.errors import DunnageError, Problem
from dunnage.protocol.kind import Kind
from dunnage.protocol.plugins import Plugin, check_usable, installed_plugins, version_problem

T = TypeVar("T")

_BUILT_IN = {
    "preflight": "dunnage.kinds.actions.kind:PreflightKind",
    "actions": "dunnage.kinds.actions.kind:ActionsKind",
    "files": "dunnage.kinds.files.kind:FilesKind",
    "terraform": "dunnage.kinds.terraform.kind:TerraformKind",
    "terragrunt": "dunnage.kinds.terragrunt.kind:TerragruntKind",
    "providesCluster": "dunnage.kinds.provides_cluster.kind:ClusterKind",
    "package": "dunnage.kinds.package.kind:PackageKind",
    "images": "dunnage.kinds.images.kind:ImagesKind",
    "imageArchives": "dunnage.kinds.images.kind:ImageArchivesKind",
    "repos": "dunnage.kinds.repos.kind:ReposKind",
    "charts": "dunnage.kinds.helm.kind:ChartsKind",
    "manifests": "dunnage.kinds.helm.kind:ManifestsKind",
    "dataInjections": "dunnage.kinds.data_injections.kind:DataInjectionsKind",
    "healthChecks": "dunnage.kinds.health_checks.kind:HealthKind",
}
_TAKEN = {*_BUILT_IN, "import", *(field.alias for field in Component.model_fields.values())}


def plugin_behind(key: str) -> Plugin | None:
    """The plugin that adds this key. A plugin cannot take over a built-in key."""
    return None if key in _TAKEN else installed_plugins().get(key)


@cache
def kind_named(key: str) -> Kind:
    if plugin := plugin_behind(key):
        return _load(plugin)
    if key not in _BUILT_IN:
        raise DunnageError(
            f"this version of dunnage has no kind '{key}'",
            remedy="Use the version that deployed it, or a later one.",
        )
    kind: Kind = resolve_name(_BUILT_IN[key])()
    return kind


def _load(plugin: Plugin) -> Kind:
    check_usable(plugin)
    try:
        kind = resolve_name(plugin.target)()
        if not (isinstance(kind, Kind) and kind.key == plugin.key and kind.settings):
            raise TypeError(f"{plugin.target} is not a Kind with the key '{plugin.key}'")
    except (Exception, SystemExit) as error:
        raise DunnageError(
            f"the plugin {plugin}, which adds '{plugin.key}', cannot be loaded",
            detail=f"{type(error).__name__}: {error}",
            remedy="Install it again with its dependencies, or tell its author.",
        ) from error
    return kind


def kinds() -> Mapping[str, Kind]:
    """All built-in kinds, by key. A plugin is only ever loaded by name."""
    return {key: kind_named(key) for key in _BUILT_IN}


def built_in_has(key: str, capability: type) -> bool:
    """Whether `key` names a built-in kind with this capability. No plugin is loaded to tell."""
    return key in _BUILT_IN and isinstance(kind_named(key), capability)


def lacking_plugins(needed: Mapping[str, PluginId | None]) -> dict[str, Problem]:
    """Why each plugin that a package or a record names cannot be used here, by kind."""
    found = {}
    for key, plugin in needed.items():
        if plugin and (problem := version_problem(key, plugin)):
            found[key] = problem
        elif plugin:
            try:
                kind_named(key)
            except DunnageError as error:
                found[key] = error.problems[0]
    return found


class _PerKind(Mapping[str, T]):
    """One attribute of each kind, by the kind's key. Listing the keys imports nothing."""

    built_in = tuple(_BUILT_IN)
    lacking = staticmethod(lacking_plugins)

    def __init__(self, take: Callable[[Kind], T]) -> None:
        self._take = take

    def __contains__(self, key: object) -> bool:
        return key in _BUILT_IN or (isinstance(key, str) and plugin_behind(key) is not None)

    def __getitem__(self, key: str) -> T:
        if key not in self:
            raise KeyError(key)
        return self._take(kind_named(key))

    def __iter__(self) -> Iterator[str]:
        yield from _BUILT_IN
        yield from filter(plugin_behind, installed_plugins())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def block_models() -> Mapping[str, Any]:
    return _PerKind(lambda kind: kind.settings)


def described_blocks(keys: Iterable[str]) -> dict[str, tuple[Any, str]]:
    """Each kind's model, with the first paragraph of its class's docstring."""
    found = {key: kind_named(key) for key in keys}
    return {
        key: (kind.settings, " ".join((kind.__doc__ or "").partition("\n\n")[0].split()))
        for key, kind in found.items()
    }


def referring_keys() -> Mapping[str, Referring]:
    return _PerKind(lambda kind: Referring(kind.referring, kind.own_outputs, kind.text_elsewhere))
