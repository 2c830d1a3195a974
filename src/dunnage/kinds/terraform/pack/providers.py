"""Bundling a root module's providers, and the lock file that lets the engine accept them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from dunnage.archive.manifest import Carried
from dunnage.errors import DunnageError, Interrupted, Problem, raise_errors
from dunnage.hcl.literals import quote, render
from dunnage.kinds.terraform.pack.requirements import DEFAULT_HOSTS, Need, Needs
from dunnage.kinds.terraform.pack.root import LockedProvider
from dunnage.protocol.pack import PackContext
from dunnage.sources.providers import FetchedProvider, Requirement, fetch_provider


@dataclass(frozen=True)
class BundledProviders:
    carried: tuple[Carried, ...]
    lock_file: str
    """Empty when the root module needs no provider."""


def bundle_providers(
    needs: Needs, locks: Mapping[str, LockedProvider], engine: str, context: PackContext
) -> BundledProviders:
    carried: list[Carried] = []
    blocks, problems = [], []
    for address, need in sorted(needs.by_address.items()):
        try:
            builds = _fetch(_requirement(address, need, locks, engine), context)
        except Interrupted:
            raise
        except DunnageError as error:
            problems += [_located(problem, need) for problem in error.problems]
            continue
        carried += [build.carried for build in builds]
        blocks.append(
            f"provider {quote(address)} {{\n"
            f"  version = {quote(builds[0].carried.version)}\n"
            f"  hashes  = {render(sorted({build.h1 for build in builds}))}\n"
            "}\n"
        )
    raise_errors(problems)
    header = "# Written by `dunnage create`, for the providers that this package carries.\n"
    return BundledProviders(tuple(carried), "\n".join([header, *blocks]) if blocks else "")


def _requirement(
    address: str, need: Need, locks: Mapping[str, LockedProvider], engine: str
) -> Requirement:
    constraints = ", ".join(need.constraints)
    if locked := locks.get(address):
        return Requirement(address, constraints, locked.version, locked.hashes)
    # A lock file from the other engine still says which version was tested, but of other builds.
    host, _, name = address.partition("/")
    for other in DEFAULT_HOSTS.values() if host == DEFAULT_HOSTS[engine] else ():
        if locked := locks.get(f"{other}/{name}"):
            return Requirement(address, constraints, locked.version)
    return Requirement(address, constraints)


def _fetch(requirement: Requirement, context: PackContext) -> list[FetchedProvider]:
    mirrors, fetcher = context.provider_mirrors, context.fetcher
    return [
        fetch_provider(requirement, platform=platform, mirrors=mirrors, fetcher=fetcher)
        for platform in context.platforms
    ]


def _located(problem: Problem, need: Need) -> Problem:
    asked = [f"{place} asks for {constraint}" for constraint, place in need.constraints.items()]
    detail = "\n".join(filter(None, [problem.detail, *(asked if len(asked) > 1 else ())]))
    place = next(iter(need.constraints.values()), need.location)
    return replace(problem, detail=detail, location=problem.location or place)
