"""Finds OpenTofu or Terraform on PATH or in its official releases, if no source is given."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from dunnage import host, limits
from dunnage.archive.content_store import Blob
from dunnage.errors import DunnageError
from dunnage.events import Note
from dunnage.process.capture import capture
from dunnage.sources import downloads, elf, local
from dunnage.sources.bundles import Bundle, cached, recall, remember
from dunnage.sources.extract import unpack
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.http import shown
from dunnage.sources.lock import Pin
from dunnage.sources.versions import Constraints, summarise


@dataclass(frozen=True)
class EnginePublisher:
    title: str
    command: str
    go_package: bytes
    """Named inside the real program, and not inside a version manager's stand-in for it."""
    releases: str
    folder_prefix: str
    index: str
    variable: str


PUBLISHERS = {
    "opentofu": EnginePublisher(
        title="OpenTofu",
        command="tofu",
        go_package=b"github.com/opentofu/opentofu/internal/command",
        releases="https://github.com/opentofu/opentofu/releases/download",
        folder_prefix="v",
        index="https://get.opentofu.org/tofu/api.json",
        variable="DUNNAGE_OPENTOFU_RELEASES",
    ),
    "terraform": EnginePublisher(
        title="Terraform",
        command="terraform",
        go_package=b"github.com/hashicorp/terraform/internal/command",
        releases="https://releases.hashicorp.com/terraform",
        folder_prefix="",
        index="https://releases.hashicorp.com/terraform/index.json",
        variable="DUNNAGE_TERRAFORM_RELEASES",
    ),
}


def reported_version(program: Path, publisher: EnginePublisher) -> str | None:
    """Ask `program` for its version. Returns None if it is not this engine."""
    env = {"PATH": os.environ.get("PATH", os.defpath), "CHECKPOINT_DISABLE": "1"}
    # Not -json, which calls both engines "terraform". The directory has no configuration to read.
    answer = capture([program, "version"], env=env, cwd=Path("/")).stdout.decode(errors="replace")
    match = re.search(rf"^{publisher.title} v(\d\S*)", answer, re.MULTILINE)
    return match[1] if match else None


def find_engine(name: str, versions: Constraints, *, platform: str, fetcher: Fetcher) -> Bundle:
    publisher = PUBLISHERS[name]
    pins = fetcher.lock.pinned("engine", name)
    pinned = versions.newest(pin.version for pin in pins)
    for pin in pins:
        if (pin.version, pin.platform) == (pinned, platform) and (
            known := recall(("engine", str(pin), pin.digest), fetcher)
        ):
            return known
    installed, passed_over = fetcher.once(("on PATH", name), lambda: _search_path(publisher))
    version = pinned or next(filter(versions.allows, installed), None) or versions.exact
    try:
        version = version or fetcher.once(
            ("newest release", name, versions.text), lambda: _newest_release(publisher, versions)
        )
        if version in installed and platform == host.this_platform():
            blob = local.keep(installed[version], fetcher)
            fetcher.emit(Note(text=f"Using {publisher.title} {version} from {installed[version]}"))
        else:
            blob = _download_release(publisher, version, platform, fetcher)
    except DunnageError as error:
        seen = [f"{path} is version {each}." for each, path in installed.items()]
        upgrade = " dunnage.lock chose this version, and `create --upgrade` chooses again."
        raise DunnageError(
            f"cannot get {publisher.title} {version or f'({versions})'} for {platform}",
            detail="\n".join(
                [
                    *([*seen, *passed_over] or [f"There is no {publisher.command} on PATH."]),
                    *filter(None, (error.problems[0].summary, error.problems[0].detail)),
                ]
            ),
            remedy=f"Put it on PATH, add 'conda: {name}' to the engine, or set "
            f"{publisher.variable} to a mirror."
            + (upgrade if pinned and not versions.exact else ""),
        ) from error
    executable = f"bin/{executable_name(publisher.command, platform)}"
    pin = Pin(
        role="engine", name=name, platform=platform, version=version, digest=f"sha256:{blob.digest}"
    )
    bundle = Bundle(files={executable: blob}, executable=executable, version=version, pins=(pin,))
    return remember(("engine", str(pin), pin.digest), bundle, fetcher)


def executable_name(command: str, platform: str) -> str:
    return f"{command}.exe" if platform.startswith("windows/") else command


def _search_path(publisher: EnginePublisher) -> tuple[dict[str, Path], list[str]]:
    """Return the engines on PATH by version, and why any others were skipped."""
    installed: dict[str, Path] = {}
    passed_over = []
    folders = (Path(folder) for folder in os.get_exec_path() if Path(folder).is_absolute())
    for path in dict.fromkeys(folder / publisher.command for folder in folders):
        if not (os.access(path, os.R_OK | os.X_OK) and path.is_file()):
            continue
        if objection := why_not_portable(path, publisher.title, publisher.go_package):
            passed_over.append(f"{path} {objection}.")
        elif version := reported_version(path, publisher):
            installed.setdefault(version, path)
        else:
            passed_over.append(f"{path} does not report a version of {publisher.title}.")
    return installed, passed_over


def why_not_portable(path: Path, title: str, go_package: bytes) -> str | None:
    # Decided without running it: a version manager's shim may start a download.
    if not (binary := elf.inspect(path)):
        return "is a script, which would not work on another machine"
    with elf.mapped(path) as data:
        if data.find(go_package) < 0:
            return f"is a shim or another program, not {title} itself"
    if not host.this_platform().startswith(binary.platform):
        return f"is built for {binary.platform}"
    if binary.libraries:
        return f"needs {', '.join(binary.libraries)}, which another machine may lack"
    return None


def _mirror(publisher: EnginePublisher) -> str | None:
    if not (place := os.environ.get(publisher.variable)):
        return None
    if place.lower().startswith("http:"):
        raise DunnageError(
            f"{publisher.variable} must use HTTPS, because it supplies the checksums too"
        )
    return downloads.as_url(place, Path.cwd()).rstrip("/")


def _newest_release(publisher: EnginePublisher, versions: Constraints) -> str:
    mirror = _mirror(publisher)
    url = f"{mirror}/{publisher.index.rpartition('/')[2]}" if mirror else publisher.index
    try:
        # Terraform's index maps versions to details, and OpenTofu's lists objects with an id.
        listed = limits.load_json(downloads.read_document(url), "the list of releases")["versions"]
        offered = [each if isinstance(each, str) else str(each["id"]) for each in listed]
    except (ValueError, KeyError, TypeError) as error:
        raise DunnageError(f"{shown(url)} is not an index of releases") from error
    # Builds such as 1.5.0+ent are other editions.
    if version := versions.newest(each for each in offered if "+" not in each):
        return version
    raise DunnageError(f"No release matches. There are {summarise(offered)}.")


def _download_release(
    publisher: EnginePublisher, version: str, platform: str, fetcher: Fetcher
) -> Blob:
    folder = f"{_mirror(publisher) or publisher.releases}/{publisher.folder_prefix}{version}"
    filename = f"{publisher.command}_{version}_{platform.replace('/', '_')}.zip"
    member = executable_name(publisher.command, platform)

    def fetch() -> Bundle:
        listing = downloads.read_document(f"{folder}/{publisher.command}_{version}_SHA256SUMS")
        if not (digest := downloads.listed_checksum(listing, filename)):
            raise DunnageError(f"The release's checksums do not list {filename}.")
        blob = downloads.download(f"{folder}/{filename}", sha256=digest, fetcher=fetcher)
        if member not in (files := unpack(blob, label=filename, fetcher=fetcher).files):
            raise DunnageError(f"{filename} does not hold {member}.")
        return Bundle(files={member: files[member]})

    return cached(("release", folder, filename), fetch, fetcher).files[member]
