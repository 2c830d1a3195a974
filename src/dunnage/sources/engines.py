"""Finds OpenTofu or Terraform on PATH or in its official releases, if no source is given."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dunnage import disk, host, limits
from dunnage.archive.content_store import Blob
from dunnage.errors import DunnageError
from dunnage.events import Note
from dunnage.process.capture import capture
from dunnage.sources import downloads, local
from dunnage.sources.bundles import Bundle, cached, recall, remember
from dunnage.sources.extract import unpack
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.gpg import signature_fault
from dunnage.sources.http import shown
from dunnage.sources.installed import Installed, search_path
from dunnage.sources.lock import Pin
from dunnage.sources.versions import Constraints, summarise


@dataclass(frozen=True)
class EnginePublisher:
    title: str
    command: str
    go_package: bytes
    releases: str
    folder_prefix: str
    index: str
    variable: str
    key_url: str
    fingerprint: str
    """Of the key that signs its releases. A key is trusted by this, wherever it came from."""
    signature_suffix: str


PUBLISHERS = {
    "opentofu": EnginePublisher(
        title="OpenTofu",
        command="tofu",
        go_package=b"github.com/opentofu/opentofu/internal/command",
        releases="https://github.com/opentofu/opentofu/releases/download",
        folder_prefix="v",
        index="https://get.opentofu.org/tofu/api.json",
        variable="DUNNAGE_OPENTOFU_RELEASES",
        key_url="https://get.opentofu.org/opentofu.asc",
        fingerprint="E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80",
        signature_suffix=".gpgsig",  # its .sig is cosign's
    ),
    "terraform": EnginePublisher(
        title="Terraform",
        command="terraform",
        go_package=b"github.com/hashicorp/terraform/internal/command",
        releases="https://releases.hashicorp.com/terraform",
        folder_prefix="",
        index="https://releases.hashicorp.com/terraform/index.json",
        variable="DUNNAGE_TERRAFORM_RELEASES",
        key_url="https://www.hashicorp.com/.well-known/pgp-key.txt",
        fingerprint="C874011F0AB405110D02105534365D9472D7468F",
        signature_suffix=".sig",
    ),
}


def reported_version(program: Path, publisher: EnginePublisher) -> str | None:
    """Ask `program` for its version. Returns None if it is not this engine."""
    env = {"PATH": os.environ.get("PATH", os.defpath), "CHECKPOINT_DISABLE": "1"}
    # Not -json, which calls both engines "terraform". The directory has no configuration to read.
    answer = capture([program, "version"], env=env, cwd=Path("/")).stdout.decode(errors="replace")
    match = re.search(rf"^{publisher.title} v(\d\S*)", answer, re.MULTILINE)
    return match[1] if match else None


def find_engine(
    name: str, versions: Constraints, choices: Constraints, *, platform: str, fetcher: Fetcher
) -> Bundle:
    """`choices` narrows `versions`, where no pin decides."""
    publisher = PUBLISHERS[name]
    pins = fetcher.lock.pinned("engine", name)
    pinned = versions.newest(pin.version for pin in pins)
    for pin in pins:
        if (pin.version, pin.platform) == (pinned, platform) and (
            known := recall(("engine", str(pin), pin.digest), fetcher)
        ):
            return known
    on_path = fetcher.once(("on PATH", name), lambda: _search_path(publisher))
    installed = on_path.by_version
    version = pinned or next(filter(choices.allows, installed), None) or versions.exact
    try:
        version = version or fetcher.once(
            ("newest release", name, choices.text), lambda: _newest_release(publisher, choices)
        )
        if version in installed and platform == host.this_platform():
            blob = local.keep(installed[version], fetcher)
            fetcher.emit(Note(text=f"Using {publisher.title} {version} from {installed[version]}"))
        else:
            locked = {
                pin.digest for pin in pins if (pin.version, pin.platform) == (version, platform)
            }
            blob = _download_release(publisher, version, platform, locked, fetcher)
    except DunnageError as error:
        upgrade = " dunnage.lock chose this version, and `create --upgrade` chooses again."
        raise DunnageError(
            f"cannot get {publisher.title} {version or f'({choices})'} for {platform}",
            detail="\n".join(
                [
                    *on_path.describe(publisher.command),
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


def _search_path(publisher: EnginePublisher) -> Installed:
    version_of = partial(reported_version, publisher=publisher)
    return search_path(publisher.command, publisher.title, publisher.go_package, version_of)


def _mirror(publisher: EnginePublisher) -> str | None:
    if not (place := os.environ.get(publisher.variable)):
        return None
    if place.lower().startswith("http:"):
        raise DunnageError(f"{publisher.variable} must use HTTPS")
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
    publisher: EnginePublisher, version: str, platform: str, locked: set[str], fetcher: Fetcher
) -> Blob:
    """Download a release. Its maker's signature must vouch for it, unless `locked` does."""
    folder = f"{_mirror(publisher) or publisher.releases}/{publisher.folder_prefix}{version}"
    filename = f"{publisher.command}_{version}_{platform.replace('/', '_')}.zip"
    checksums = f"{folder}/{publisher.command}_{version}_SHA256SUMS"
    member, key = executable_name(publisher.command, platform), _own_key(publisher)

    def fetch() -> Bundle:
        listing = downloads.read_document(checksums)
        if not locked:
            _check_signature(publisher, checksums, listing, key, fetcher)
        if not (digest := downloads.listed_checksum(listing, filename)):
            raise DunnageError(f"The release's checksums do not list {filename}.")
        blob = downloads.download(f"{folder}/{filename}", sha256=digest, fetcher=fetcher)
        if member not in (files := unpack(blob, label=filename, fetcher=fetcher).files):
            raise DunnageError(f"{filename} does not hold {member}.")
        if locked and f"sha256:{files[member].digest}" not in locked:
            _check_signature(publisher, checksums, listing, key, fetcher)
        return Bundle(files={member: files[member]})

    return cached(("release", folder, filename, key, sorted(locked)), fetch, fetcher).files[member]


def _own_key(publisher: EnginePublisher) -> str:
    """Return the public key that the user trusts in place of the maker's, if any."""
    named = os.environ.get(f"{publisher.variable}_KEY")
    return disk.read_text(host.typed_path(named)) if named else ""


def _makers_key(publisher: EnginePublisher) -> str:
    """Download the maker's public key, from the top of the mirror if it is there."""
    name = publisher.key_url.rpartition("/")[2]
    if mirror := _mirror(publisher):
        with suppress(DunnageError):
            return disk.decode(downloads.read_document(f"{mirror}/{name}"))
    try:
        return disk.decode(downloads.read_document(publisher.key_url))
    except DunnageError as error:
        raise DunnageError(
            f"The key that signs the releases is missing. A mirror may hold it as {name}.",
            detail=error.problems[0].summary,
        ) from error


def _check_signature(
    publisher: EnginePublisher, url: str, listing: bytes, own_key: str, fetcher: Fetcher
) -> None:
    try:
        signature = downloads.read_document(url + publisher.signature_suffix)
    except DunnageError as error:
        raise DunnageError(
            "The release's signature is missing. A mirror must hold it beside the checksums.",
            detail=error.problems[0].summary,
        ) from error
    key = own_key or fetcher.once(publisher.key_url, lambda: _makers_key(publisher))
    signer = "" if own_key else publisher.fingerprint
    if fault := signature_fault(listing, signature, [key], fetcher, fingerprint=signer):
        raise DunnageError(
            f"The signature of {shown(url)} is not valid. Do not use this release.",
            detail=f"{fault}\nFor builds of your own, name their public key's file in "
            f"{publisher.variable}_KEY.",
        )
