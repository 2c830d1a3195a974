"""Finding and bundling a root module's providers, with a lock file that accepts them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from dunnage.archive.manifest import Carried
from dunnage.errors import DunnageError, Interrupted, Location, Problem, raise_errors
from dunnage.hcl.ast import Expression
from dunnage.hcl.literals import quote, render
from dunnage.hcl.module import RESOURCE_BLOCKS, Argument, Module
from dunnage.kinds.terraform.pack.root import LockedProvider
from dunnage.protocol.pack import PackContext
from dunnage.sources.providers import FetchedProvider, Requirement, fetch_provider
from dunnage.sources.versions import Constraints

DEFAULT_HOSTS = {"opentofu": "registry.opentofu.org", "terraform": "registry.terraform.io"}
_BUILT_IN = "terraform.io/builtin/terraform"
_ADDRESS = re.compile(r"((?:\w[\w.-]*(?::\d+)?)/)??(\w[\w-]*/)?(\w[\w-]*)")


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
        return Requirement(address, constraints, locked.version, locked.hashes, engine=engine)
    # A lock file from the other engine holds too.
    host, _, name = address.partition("/")
    for other in DEFAULT_HOSTS.values() if host == DEFAULT_HOSTS[engine] else ():
        if locked := locks.get(f"{other}/{name}"):
            return Requirement(address, constraints, locked.version, locked.hashes, other, engine)
    return Requirement(address, constraints, engine=engine)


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


@dataclass
class Need:
    location: Location
    """Where it is first declared, or else first used."""
    constraints: dict[str, Location] = field(default_factory=dict)


class Needs:
    def __init__(self, modules: Iterable[Module], engine: str) -> None:
        self.by_address: dict[str, Need] = {}
        self.problems: list[Problem] = []
        self._host = DEFAULT_HOSTS[engine]
        for module in dict.fromkeys(modules):
            self._add(module)
        self.by_address.pop(_BUILT_IN, None)

    def _add(self, module: Module) -> None:
        addresses = {}
        for name, setting in module.settings("terraform", "required_providers").items():
            if setting.expression.kind == "object":
                entry = {
                    Argument(setting.file, key).data(): Argument(setting.file, value)
                    for key, value in setting.expression.items()
                    if key.kind in ("literal", "template")
                }
            else:
                entry = {"version": setting}
            source = entry.get("source")
            written = self._plain(source, "source") if source else name
            addresses[name] = self._address(written, (source or setting).location)
            self._need(addresses[name], setting.location, entry.get("version"))
        for name, place, version in _uses(module):
            if name not in addresses:
                addresses[name] = self._address(name, place.location)
            if version or addresses[name] not in self.by_address:
                self._need(addresses[name], place.location, version)

    def _need(self, address: str | None, location: Location, version: Argument | None) -> None:
        if address:
            need = self.by_address.setdefault(address, Need(location))
            if version and (constraint := self._plain(version, "version")):
                try:
                    need.constraints.setdefault(Constraints(constraint).text, version.location)
                except DunnageError as error:
                    self.problems += [replace(p, location=version.location) for p in error.problems]

    def _plain(self, setting: Argument, what: str) -> str | None:
        value = setting.data()
        if isinstance(value, str | int | float) and "###ZARF_" not in str(value):
            return str(value)
        summary = f"a provider's {what} has to be plain text"
        remedy = "Write it out in double quotes: providers are chosen by `create`."
        self.problems.append(Problem(summary, "", remedy, setting.location))
        return None

    def _address(self, written: str | None, location: Location) -> str | None:
        if written is None:
            return None
        if written == "terraform":
            return _BUILT_IN
        if not (found := _ADDRESS.fullmatch(written.lower())) or (found[1] and not found[2]):
            remedy = "Write NAMESPACE/TYPE or HOST/NAMESPACE/TYPE."
            summary = f"'{written}' is not the address of a provider"
            self.problems.append(Problem(summary, "", remedy, location))
            return None
        host = (found[1] or self._host).rstrip("/").removesuffix(":443")
        return f"{host}/{found[2] or 'hashicorp/'}{found[3]}"


def _uses(module: Module) -> Iterator[tuple[str, Argument, Argument | None]]:
    """Each use of a provider: its local name, its place, and any version that it asks for."""
    for file, block in module.blocks("provider"):
        version = block.attributes.get("version")
        place = Argument(file, Expression("name", "", (), block.start, block.start))
        for name in block.labels[:1]:
            yield name, place, Argument(file, version) if version else None
    for path in (*((kind,) for kind in RESOURCE_BLOCKS), ("check", "data")):
        for name, resource in module.declared(*path).items():
            place = Argument(
                resource.file, Expression("name", "", (), resource.start, resource.start)
            )
            chosen = resource.settings.get("provider")
            name = _first_name(chosen.expression) if chosen else re.split(r"[_.]", name)[0]
            if name and "#" not in name:  # a Zarf token: the code has to declare what it stands for
                yield name, place, None


def _first_name(expression: Expression) -> str:
    """`aws`, from `aws.west`, `aws.by_region[each.key]` or `"aws.west"`."""
    leaves = (each for each in expression.walk() if each.kind in ("name", "literal"))
    return next((str(leaf.value).partition(".")[0] for leaf in leaves), "")


def engine_warnings(modules: Iterable[Module], engine: Carried) -> Iterator[Problem]:
    """Only warnings, since the engines differ in which of these demands they heed."""
    for module in dict.fromkeys(modules):
        setting = module.settings("terraform").get("required_version")
        if not setting or not engine.version or not isinstance(wanted := setting.data(), str):
            continue
        with suppress(DunnageError):  # the engine says what is wrong with the constraint
            if not Constraints(wanted).allows(engine.version):
                yield Problem(
                    f"this asks for version {wanted}, and the package bundles "
                    f"{engine.name} {engine.version}",
                    remedy="Set `engine.version`, or the deploy is likely to stop here.",
                    location=setting.location,
                    severity="warning",
                )
