"""The names of images, completed as Docker completes them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dunnage import limits
from dunnage.errors import DunnageError

DOCKER_HUB = "docker.io"
_LONGEST = 1024
_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_HOST = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]{{1,5}})?")
_SEGMENT = re.compile(r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


@dataclass(frozen=True)
class ImageName:
    host: str
    path: str
    tag: str = ""
    digest: str = ""

    @property
    def repository(self) -> str:
        return f"{self.host}/{self.path}"

    @property
    def version(self) -> str:
        """What a registry is asked for. A digest overrules a tag."""
        return self.digest or self.tag

    def __str__(self) -> str:
        return self.repository + (self.tag and f":{self.tag}") + (self.digest and f"@{self.digest}")


def parse_image(text: str) -> ImageName:
    """`nginx` is `docker.io/library/nginx:latest`. A leading `oci://` is dropped."""
    if len(text) > _LONGEST:
        raise limits.over_limit("the name of an image", f"has more than {_LONGEST:,} characters")
    rest, pinned, digest = text.removeprefix("oci://").partition("@")
    if pinned and "/" in digest:  # what stands before the @ may be a password
        raise _not_an_image(f"…@{text.rpartition('@')[2]}", "Give credentials by `docker login`.")
    if "://" in rest:
        raise _not_an_image(rest, "Leave out the scheme.")
    host, slash, path = rest.partition("/")
    if not slash or not (set(host) & set(".:") or host == "localhost" or host != host.lower()):
        host, path = DOCKER_HUB, rest
    path, tagged, tag = path.partition(":")
    if host in (DOCKER_HUB, "index.docker.io"):
        host, path = DOCKER_HUB, path if "/" in path else f"library/{path}"
    if not _HOST.fullmatch(host):
        raise _not_an_image(text, "Start it with the registry's host, and its port if it has one.")
    if not all(map(_SEGMENT.fullmatch, path.split("/"))):
        raise _not_an_image(text, "Its path takes lower-case letters, digits, and . _ - between.")
    if tagged and not _TAG.fullmatch(tag):
        raise _not_an_image(text, "A tag is up to 128 letters, digits, dots, _ and hyphens.")
    if pinned and not _DIGEST.fullmatch(digest):
        raise _not_an_image(text, "A digest is sha256: and 64 hexadecimal digits.")
    return ImageName(host, path, tag or ("" if pinned else "latest"), digest)


def _not_an_image(text: str, remedy: str) -> DunnageError:
    return DunnageError(f"'{text}' is not the name of an image", remedy=remedy)


def images_listed(definition: Mapping[str, Any]) -> tuple[str, ...]:
    """The images that a definition's components list, each once."""
    components = definition["components"]
    holders = [each for c in components for each in (c, *(c.get("imageArchives") or ()))]
    return tuple(dict.fromkeys(image for each in holders for image in each.get("images") or ()))


def images_lacking(needed: Iterable[str], listed: Iterable[str]) -> list[str]:
    """Those of `needed` that are not among `listed`, however each is spelled."""

    def full(text: str) -> str:
        try:
            name = parse_image(text)
        except DunnageError:
            return text
        return f"{name.repository}@{name.digest}" if name.digest else str(name)

    held = set(map(full, listed))
    return sorted(each for each in set(needed) if full(each) not in held)
