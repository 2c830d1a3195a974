"""Downloading modules with the engine's own `get`, and caching those that are pinned.

The engine never sees the user's root here. It gets a stand-in that only calls the wanted
modules, so that Zarf tokens, backends and unset variables cannot get in its way.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from dunnage.archive.content_store import Blob, blob_of, chunks_of
from dunnage.archive.tarball import pack_folder, unpack_folder
from dunnage.disk import exists, real
from dunnage.errors import DunnageError, Location, Problem
from dunnage.events import Note
from dunnage.hcl.literals import quote
from dunnage.hcl.module_address import package_of, redact
from dunnage.kinds.terraform.pack.module_graph import Download, read_installed
from dunnage.kinds.terraform.pack.sbom import module_ingredient
from dunnage.process.capture import capture
from dunnage.protocol.pack import PackContext
from dunnage.sources.bundles import Bundle, Key, recall, remember
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import Pin, request_of
from dunnage.sources.logins import moving_login
from dunnage.sources.versions import Constraints

# Credentials and proxies reach the engine. What would redirect it, or git, does not.
_WITHHELD = re.compile(
    r"TF_(CLI_ARGS|LOG|VAR_).*|TF_(DATA_DIR|WORKSPACE|ENCRYPTION|PLUGIN_CACHE_DIR)"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR)"
)
_CHECKSUM = re.compile(r"[?&]checksum=(?!file:)")
_COMMIT = re.compile(r"[?&]ref=([0-9a-f]{40}|[0-9a-f]{64})(?:&|$)")


@dataclass(frozen=True)
class ModuleRequest:
    key: str
    """The names of the calls that lead to it, joined with dots. The root module's is empty."""
    source: str
    constraint: str
    location: Location


class EngineProgram(Protocol):
    @property
    def name(self) -> str: ...

    def program(self) -> Path: ...


class Downloads:
    def __init__(self, context: PackContext, engine: EngineProgram, name: str = "") -> None:
        """`name` tells the pins of one root from another's, where a component has several."""
        self._context, self._engine = context, engine
        self._name = f"{context.component.name}/{name}".rstrip("/")
        self._by_key: dict[str, Download] = {}
        self._addresses: dict[str, str] = {}
        self._packages: dict[tuple[str, str], Path] = {}

    def fetch(self, wanted: Sequence[ModuleRequest]) -> list[Download]:
        """One run gets them all, and with them what they call, for when that is asked for."""
        self._addresses |= {each.key: each.source for each in wanted}
        missing = [each for each in wanted if not (self._has(each) or self._read_cached(each))]
        for each in missing:
            text = f"Downloading the module {redact(each.source)}"
            self._context.fetcher.emit(Note(text=text, node=self._context.component.name))
        if len(missing) > 1:
            self._get([self._pinned(each) for each in missing])
            missing = [each for each in missing if each.key not in self._by_key]
        # Alone, each gets an explanation that is about it only.
        if problems := [problem for each in missing if (problem := self._get_one(each))]:
            raise DunnageError.of(problems)
        return [self._by_key[each.key] for each in wanted]

    def forget(self, key: str) -> None:
        """Drop what came along for `key`, as the engine may have read its call differently."""
        below = (known for known in self._by_key if f"{known}.".startswith(f"{key}.") or not key)
        for known in list(below):
            del self._by_key[known]

    def pin(self, key: str, download: Download, digest: str) -> None:
        commit = download.commit or _commit_of(download.package)
        self._context.downloaded.append(module_ingredient(download, digest, commit))
        version = download.version or commit
        address, engine = self._addresses[key], self._engine.name
        lock, is_local = self._context.fetcher.lock, address.startswith("/")
        pin = Pin(
            role="module",
            name=self._pin_name(key),
            version=version,
            digest=digest,
            request=request_of("" if is_local else address, download.version),
        )
        if is_local or commit_in(address) or _CHECKSUM.search(address):
            lock.add(pin)
        else:
            lock.enforce(pin)
        keep_module(address, engine, replace(download, commit=commit), pin, self._context.fetcher)

    def _pin_name(self, key: str) -> str:
        return f"{self._name}/{key}".rstrip("/")

    def _pinned(self, wanted: ModuleRequest) -> ModuleRequest:
        """A registry module keeps the version of the last build while its constraint allows it."""
        pins = self._context.fetcher.lock.pinned("module", self._pin_name(wanted.key))
        try:
            version = Constraints(wanted.constraint).newest(pin.version for pin in pins)
        except DunnageError:
            return wanted  # the engine says what is wrong with the constraint
        return replace(wanted, constraint=version) if version and "." in version else wanted

    def _has(self, wanted: ModuleRequest) -> bool:
        known, pinned = self._by_key.get(wanted.key), self._pinned(wanted)
        if known and (pinned is wanted or known.version in ("", pinned.constraint)):
            return True
        self.forget(wanted.key)
        return False

    def _read_cached(self, wanted: ModuleRequest) -> bool:
        """Take from the cache what the lock pins, if a download could give nothing else."""
        scratch, fetcher = self._context.scratch, self._context.fetcher
        pinned = self._pinned(wanted)
        version = commit_in(wanted.source) if pinned is wanted else pinned.constraint
        for pin in fetcher.lock.pinned("module", self._pin_name(wanted.key)):
            if pin.version == version and (
                kept := kept_module(wanted.source, self._engine.name, pin, scratch, fetcher)
            ):
                self._by_key[wanted.key] = kept
                return True
        return False

    def _get_one(self, wanted: ModuleRequest) -> Problem | None:
        pinned = self._pinned(wanted)
        said = self._get([pinned])
        # The pin may be of another module that had this name. An outage must not move it, though.
        if wanted.key not in self._by_key and pinned != wanted and "version constraint" in said:
            said = self._get([wanted])
        if wanted.key in self._by_key:
            return None
        return Problem(
            f"cannot download the module {redact(wanted.source)} {wanted.constraint}".strip(),
            _explanation(said),
            "Check the address and version, and that this machine can reach it and log in to it.",
            wanted.location,
        )

    def _get(self, wanted: Sequence[ModuleRequest]) -> str:
        """Returns what the engine complained of.

        Its exit code is no guide: a module that is whole may be unfit for the stand-in to call.
        """
        folder = real(Path(tempfile.mkdtemp(dir=self._context.scratch, prefix="get-")))
        blocks, env, with_login = [], _environment(folder), {}
        for index, each in enumerate(wanted):
            source = each.source
            if source.startswith("git::"):  # the engine would give it to git as an argument
                source, env = moving_login(source, env)
            if source != each.source:
                with_login[f"m{index}"] = each.source
            version = f"  version = {quote(each.constraint)}\n" if each.constraint else ""
            blocks.append(f'module "m{index}" {{\n  source = {quote(source)}\n{version}}}\n')
        (folder / "main.tf").write_text("".join(blocks), encoding="utf-8")
        done = capture([self._engine.program(), "get", "-no-color"], env=env, cwd=folder)
        sources = {f"m{index}": each.source for index, each in enumerate(wanted)}
        printed, found = done.stdout.decode(errors="replace"), {}
        for key, download in read_installed(folder, printed, sources).items():
            first, _, rest = key.partition(".")
            as_called = replace(download, source=with_login.get(key, download.source))
            found[f"{wanted[int(first[1:])].key}.{rest}".strip(".")] = as_called
        self._keep(found)
        return done.stderr.replace(f"{folder}/", "")

    def _keep(self, found: dict[str, Download]) -> None:
        # The engine fetches a package once, and its copies for later calls lack the dot files.
        for key in sorted(found, key=lambda key: -sum(1 for _ in found[key].package.rglob(".*"))):
            download = found[key]
            name = (package_of(download.source), download.version)
            package = self._packages.setdefault(name, download.package)
            self._by_key[key] = replace(download, package=package)


def _environment(scratch: Path) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}
    if not exists(env.get("TF_CLI_CONFIG_FILE", "")):
        env.pop("TF_CLI_CONFIG_FILE", None)
    return env | {"CHECKPOINT_DISABLE": "1", "GIT_TERMINAL_PROMPT": "0", "TMPDIR": str(scratch)}


def _commit_of(package: Path) -> str:
    if not (package / ".git").exists() or not (git := shutil.which("git")):
        return ""
    arguments = [git, f"--git-dir={package / '.git'}", "rev-parse", "HEAD"]
    done = capture(arguments, env=_environment(package.parent))
    return done.stdout.decode().strip() if done.code == 0 else ""


def _explanation(said: str) -> str:
    """The engine's error, without its references to the temporary root module."""
    said = re.sub(
        r"(?m)^ +(on main\.tf line \d+.*|\d+: .*)\n", "", said[max(said.find("Error"), 0) :]
    )
    said = re.sub(r'\s+"m\d+"|\s+\((from\s+)?main\.tf:\d+\)', "", said)
    return redact("\n".join(line.rstrip() for line in said.splitlines() if line.strip()))


def commit_in(address: str) -> str:
    """The commit that an address names in full, if any. A tag or a branch may move."""
    return found[1] if (found := _COMMIT.search(address)) else ""


def keep_module(address: str, engine: str, download: Download, pin: Pin, fetcher: Fetcher) -> None:
    """`address` is as the code writes it. A module that cannot be kept is downloaded again."""
    fixed = download.version or (download.commit and download.commit == commit_in(address))
    if not fixed or redact(download.source) != download.source:
        return
    if recall(_key(address, engine, pin), fetcher):
        return
    with suppress(OSError, DunnageError), tempfile.TemporaryDirectory(dir=fetcher.scratch) as name:
        copy, ignore = Path(name, "module"), shutil.ignore_patterns(".git")
        shutil.copytree(download.package, copy, symlinks=True, ignore=ignore)
        if tar := pack_folder(copy, "module", fetcher.content):
            about = [download.source, download.version, download.subfolder, download.commit]
            files = {"tar": tar, "about": fetcher.content.add_bytes(json.dumps(about).encode())}
            remember(_key(address, engine, pin), Bundle(files=files), fetcher)


def kept_module(
    address: str, engine: str, pin: Pin, scratch: Path, fetcher: Fetcher
) -> Download | None:
    bundle = recall(_key(address, engine, pin), fetcher)
    if not bundle or not all(_is_whole(blob, fetcher) for blob in bundle.files.values()):
        return None
    tar, about = (fetcher.content.path(bundle.files[name].digest) for name in ("tar", "about"))
    source, version, subfolder, commit = json.loads(about.read_bytes())
    package = real(Path(tempfile.mkdtemp(dir=scratch, prefix="kept-")))
    unpack_folder(tar, package)
    return Download(source, version, package, subfolder, commit)


def _key(address: str, engine: str, pin: Pin) -> Key:
    """Each engine reads an address with no host as one in its own registry."""
    return ("module", address, engine, pin.version, pin.digest)


def _is_whole(blob: Blob, fetcher: Fetcher) -> bool:
    """A damaged one is deleted, so that the next download replaces it."""
    path = fetcher.content.path(blob.digest)
    with path.open("rb") as stream:
        whole = blob_of(chunks_of(stream)) == blob
    if not whole:
        path.unlink(missing_ok=True)
    return whole
