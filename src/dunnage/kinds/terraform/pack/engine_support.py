"""Holding the engine that a package bundles to the supported versions.

An older one is refused. A newer one is taken only where the definition rules out all others.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from dunnage.archive.manifest import Carried
from dunnage.definition.models import EngineSettings
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.terraform.engine_versions import SUPPORTED, series_of
from dunnage.sources.bundles import warn
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.tools import fetch_engine, requested_versions


def fetch_supported(engine: EngineSettings, platform: str, base: Path, fetcher: Fetcher) -> Carried:
    check_requested_version(engine)
    support = SUPPORTED[engine.name]
    asks_for_newer = requested_versions(engine).lowest[:2] > support.newest
    (major, oldest), (_, newest) = support.oldest, support.newest
    within = "" if asks_for_newer else f">= {major}.{oldest}, < {major}.{newest + 1}"
    carried = fetch_engine(engine, platform=platform, base=base, fetcher=fetcher, within=within)
    series, name = series_of(carried.version), f"{support.title} {carried.version}"
    if series < support.oldest:
        raise _too_old(engine, name)
    if series > support.newest:
        problem = Problem(f"{name} is newer than any supported version", f"Those are {support}.")
        if not asks_for_newer:
            remedy = (
                "Choose a supported one with the engine's `version`. To use this one anyway, "
                f'write `version: "{carried.version}"`.'
            )
            raise DunnageError.of([replace(problem, remedy=remedy)])
        warn(replace(problem, severity="warning"), fetcher)
    return carried


def check_requested_version(engine: EngineSettings) -> None:
    """Refuse a `version` that only engines older than the supported ones could meet."""
    support = SUPPORTED[engine.name]
    if requested_versions(engine).ends_before((*support.oldest, 0)):
        raise _too_old(engine, f"{support.title} {engine.version}")


def _too_old(engine: EngineSettings, name: str) -> DunnageError:
    return DunnageError(
        f"{name} is too old",
        detail=f"dunnage supports {SUPPORTED[engine.name]}.",
        remedy="Choose one of those with the engine's `version` or `source`. If dunnage.lock "
        "chose this one, run `create --upgrade`.",
    )
