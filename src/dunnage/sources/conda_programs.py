"""One command out of a conda package, with the shared libraries that it loads.

conda-forge links programs to `../lib` relative to themselves, so they survive a move as long as
the layout is kept. Paths that conda would write into files on installing do not survive it.
"""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dunnage.archive.content_store import Blob
from dunnage.errors import DunnageError, Problem, suggest
from dunnage.sources import conda, elf
from dunnage.sources.bundles import Bundle, is_pinned, recall, remember
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import Pin
from dunnage.sources.versions import Constraints, summarise

if TYPE_CHECKING:
    from rattler import RepoDataRecord

_LIBRARY = "library"
_COMMAND = re.compile(r"bin/[^/]+|(?:Library/bin/|Scripts/)?[^/]+\.exe")
_DATA = re.compile(r"(libexec|etc|ssl|share(?!/(man|doc|info|locale|licenses|.*completion)))/.+")
_WINDOWS_RUNTIME = re.compile(r"__|ucrt|vc\d*|vs\d+")


def fetch_from_conda(
    spec: str,
    role: str,
    name: str,
    command: str,
    platform: str,
    fetcher: Fetcher,
    versions: Constraints | None = None,
    choices: Constraints | None = None,
    *,
    needs_data: bool = True,
) -> Bundle:
    """Where no pin decides, a version among `choices` is preferred to any other.

    Without `needs_data`, it is no fault that the program will not find its data files.
    """
    request = ("conda program", conda.channel(), spec, role, name, str(versions))
    pins = fetcher.lock.pinned(role, name)
    for pin in reversed(pins):
        known = recall((*request, platform, pin.version), fetcher)
        if known and is_pinned(known, fetcher):
            return known
    package = conda.package_name(spec)
    builds = conda.search(spec, platform=platform, fetcher=fetcher)
    builds = [build for build in builds if not versions or versions.allows(str(build.version))]
    # A pin from any platform decides, so that all of them get the same version.
    pinned = [build for build in builds if str(build.version) in {pin.version for pin in pins}]
    if not builds:
        offered = conda.search(package, platform=platform, fetcher=fetcher)
        wanted = f"{spec} ({versions})" if versions else spec
        raise DunnageError(
            f"{conda.channel_name()} has no {wanted} for {platform}",
            detail=f"It has {summarise(str(build.version) for build in offered)} of {package}.",
            remedy="Check the package's name and version, or give 'source' and 'shasum' instead.",
        )

    def solve(allowed: Sequence[str]) -> list[RepoDataRecord]:
        preferred: dict[str, RepoDataRecord] = {}
        for record in conda.search(
            spec, platform=platform, fetcher=fetcher, with_dependencies=True
        ):
            own = record.name.normalized == package
            known = pins if own else fetcher.lock.pinned(_LIBRARY, record.name.normalized)
            if record.sha256 and f"sha256:{record.sha256.hex()}" in {pin.digest for pin in known}:
                preferred.setdefault(record.name.normalized, record)
        specs = [spec, f"{package} " + "|".join(f"=={each}" for each in dict.fromkeys(allowed))]
        records = conda.solve(
            specs, preferred=list(preferred.values()), platform=platform, fetcher=fetcher
        )
        return sorted(records, key=lambda r: (r.name.normalized != package, r.name.normalized))

    chosen = [build for build in builds if choices and choices.allows(str(build.version))]
    candidates = [str(build.version) for build in pinned or chosen or builds]
    version = fetcher.once(request, lambda: str(solve(candidates)[0].version))
    own, *dependencies = solve([version])
    program = _Program(own, dependencies, command, fetcher)
    bundle = program.gather(platform, needs_data).model_copy(
        update={
            "version": version,
            "pins": (
                _pin(own, role, name, platform),
                *(_pin(each, _LIBRARY, each.name.normalized, platform) for each in program.used),
            ),
        }
    )
    return remember((*request, platform, version), bundle, fetcher)


def _pin(record: RepoDataRecord, role: str, name: str, platform: str) -> Pin:
    digest = f"sha256:{conda.digest_of(record)}"
    return Pin(role=role, name=name, platform=platform, version=str(record.version), digest=digest)


class _Program:
    def __init__(
        self,
        own: RepoDataRecord,
        dependencies: Sequence[RepoDataRecord],
        command: str,
        fetcher: Fetcher,
    ) -> None:
        self._own = own
        self._dependencies = dependencies
        self._command = command
        self._fetcher = fetcher
        self._package = conda.contents(own, fetcher)
        self._files: dict[str, Blob] = {}
        self._fixed_paths: set[str] = set()
        self.used: list[RepoDataRecord] = []
        """The dependencies that supplied a library."""

    def gather(self, platform: str, needs_data: bool) -> Bundle:
        real = self._find_command()
        if needs_data:
            self._refuse_if_immovable(real, platform)
        self._add(real, self._package)
        for name in filter(_DATA.fullmatch, self._package.flattened()):
            self._add(name, self._package)
        executable = f"bin/{self._command}" + (".exe" if real.endswith(".exe") else "")
        links = {} if real == executable else {executable: posixpath.relpath(real, "bin")}
        return Bundle(
            files=self._files, links=links, executable=executable, warnings=self._warnings()
        )

    def _find_command(self) -> str:
        commands = {
            posixpath.basename(name).removesuffix(".exe"): target
            for name in (*self._package.files, *self._package.links)
            if _COMMAND.fullmatch(name) and (target := self._package.follow(name))
        }
        if self._command in commands:
            return commands[self._command]
        if len(commands) == 1:
            return commands.popitem()[1]
        if self._own.subdir == "noarch":
            raise self._immovable("It is not a native program, and needs an interpreter.")
        raise DunnageError(
            f"the conda package {self._own.name.normalized} has no command '{self._command}'",
            remedy=suggest(self._command, commands, noun="commands in it"),
        )

    def _refuse_if_immovable(self, real: str, platform: str) -> None:
        path = self._fetcher.content.path(self._package.files[real].digest)
        needs = [each for each in self._own.depends if not _WINDOWS_RUNTIME.match(each)]
        if not elf.inspect(path):
            if needs or self._placeholder(real, self._package):
                raise self._immovable("It is a script, and needs a conda environment around it.")
        elif platform.startswith("windows") and needs:
            raise self._immovable("It needs other packages, whose DLLs dunnage cannot trace.")
        for fixed in sorted(self._paths_built_into(real, self._package)):
            if any(f"{name}/".startswith(f"{fixed}/") for name in self._package.files):
                raise self._immovable(f"It looks for its own {fixed} at a fixed path.")

    def _add(self, name: str, package: Bundle) -> None:
        if name in self._files or not (real := package.follow(name)):
            return
        blob = self._files[name] = package.files[real]
        if binary := elf.inspect(self._fetcher.content.path(blob.digest)):
            self._fixed_paths |= self._paths_built_into(real, package)
            for library in binary.libraries:
                self._add_library(f"lib/{posixpath.basename(library)}")

    def _add_library(self, name: str) -> None:
        # Dependencies are downloaded only now: most Go programs list some and load none.
        for record in (self._own, *self._dependencies):
            package = conda.contents(record, self._fetcher)
            if package.follow(name):
                if record is not self._own and record not in self.used:
                    self.used.append(record)
                self._add(name, package)
                return
        raise self._immovable(f"It loads {name}, which none of its dependencies holds.")

    def _placeholder(self, name: str, package: Bundle) -> str:
        """Return the placeholder for the install prefix in one file, if it has one."""
        if not (listing := package.files.get("info/paths.json")):
            return ""
        entries = json.loads(self._fetcher.content.path(listing.digest).read_bytes())["paths"]
        return next((e.get("prefix_placeholder") or "" for e in entries if e["_path"] == name), "")

    def _paths_built_into(self, name: str, package: Bundle) -> set[str]:
        if not (placeholder := self._placeholder(name, package)):
            return set()
        pattern = re.escape(placeholder.encode()) + rb"/([\w./+-]+)"
        with elf.mapped(self._fetcher.content.path(package.files[name].digest)) as data:
            found = {posixpath.normpath(path.decode()) for path in re.findall(pattern, data)}
        return set(filter(_DATA.fullmatch, found))

    def _warnings(self) -> tuple[Problem, ...]:
        if not self._fixed_paths:
            return ()
        problem = Problem(
            f"{self._command} looks for data at fixed paths, which will not exist after the move",
            f"They are {', '.join(sorted(self._fixed_paths))}, in a conda environment.",
            "Test the features that you use. If one fails, use 'source' for a standalone build.",
            severity="warning",
        )
        return (problem,)

    def _immovable(self, reason: str) -> DunnageError:
        return DunnageError(
            f"{self._command} from the conda package {self._own.name.normalized} would not work "
            "on another machine",
            detail=reason,
            remedy="Give 'source' and 'shasum' for a standalone build of it instead.",
        )
