"""The kinds that this installation has."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

from dunnage.errors import DunnageError
from dunnage.kinds.kind import Kind

_BUILT_IN = [
    "dunnage.kinds.actions.kind:PreflightKind",
    "dunnage.kinds.actions.kind:ActionsKind",
    "dunnage.kinds.files.kind:FilesKind",
    "dunnage.kinds.terraform.kind:TerraformKind",
    "dunnage.kinds.terragrunt.kind:TerragruntKind",
    "dunnage.kinds.package.kind:PackageKind",
    "dunnage.kinds.images.kind:ImagesKind",
    "dunnage.kinds.images.kind:ImageArchivesKind",
    "dunnage.kinds.repos.kind:ReposKind",
    "dunnage.kinds.helm.kind:ChartsKind",
    "dunnage.kinds.helm.kind:ManifestsKind",
    "dunnage.kinds.data_injections.kind:DataInjectionsKind",
    "dunnage.kinds.health.kind:HealthKind",
]


@cache
def kinds() -> Mapping[str, Kind]:
    loaded: list[Kind] = []
    for entry in _BUILT_IN:
        module, name = entry.split(":")
        loaded.append(getattr(import_module(module), name)())
    return {kind.key: kind for kind in loaded}


def kind_named(key: str) -> Kind:
    if key not in kinds():
        raise DunnageError(
            f"this version of dunnage has no kind '{key}'",
            remedy="Use the version that deployed it, or a later one.",
        )
    return kinds()[key]


def block_models() -> dict[str, Any]:
    return {key: kind.settings for key, kind in kinds().items()}


def referring_keys() -> dict[str, tuple[str, ...]]:
    return {key: kind.referring for key, kind in kinds().items()}
