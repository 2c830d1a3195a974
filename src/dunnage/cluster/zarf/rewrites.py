"""The names of images and repositories in the cluster's servers. Zarf's agent expects the same."""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass, replace

from dunnage.definition.image_names import ImageName, parse_image
from dunnage.errors import DunnageError

_SCHEME = re.compile(r"[a-z]+://")
_REPOSITORY = re.compile(r"[\w.-]*", re.ASCII)
_REF = re.compile(r"\+?[\w./+-]+", re.ASCII)


def rewrite_image(registry_address: str, image: str) -> str:
    """Return the name under which a pod pulls the image."""
    name = parse_image(image)
    if registry_address.startswith(name.host):
        return image
    return str(pushed_names(registry_address, name)[0])


def pushed_names(registry_address: str, name: ImageName) -> list[ImageName]:
    """Return the names to push: one unique to the image's origin, then the plain tag."""
    host, _, prefix = registry_address.rstrip("/").partition("/")
    if name.host == host:
        return [replace(name, tag="") if name.digest else name]
    path = f"{prefix}/{name.path}" if prefix else name.path
    if name.digest:
        return [ImageName(host, path, digest=name.digest)]
    tags = (f"{name.tag}-zarf-{_crc(name.repository)}", name.tag)
    return [ImageName(host, path, tag) for tag in tags]


def rewrite_git_url(server: str, push_user: str, url: str) -> str:
    parsed = parse_git_url(url)
    return f"{server.rstrip('/')}/{push_user}/{parsed.name_on_server}{parsed.suffix}"


@dataclass(frozen=True)
class GitUrl:
    scheme: str
    """The scheme, with its `://`."""
    parent: str
    """The user if there is one, the host, and the path up to the repository's own name."""
    name: str
    suffix: str
    """`.git`, or nothing."""
    written_ref: str = ""

    @property
    def ref(self) -> str:
        return self.written_ref.removeprefix("+")

    @property
    def remote(self) -> str:
        return f"{self.scheme}{self.parent}/{self.name}{self.suffix}"

    @property
    def folder(self) -> str:
        """The clone's directory in a component's tar, where each ref has a clone of its own."""
        return f"{self.name}-{_crc(str(self))}"

    @property
    def name_on_server(self) -> str:
        return f"{self.name}-{_crc(f'{self.parent}/{self.name}')}"

    def __str__(self) -> str:
        return self.remote + (self.written_ref and f"@{self.written_ref}")


def parse_git_url(url: str) -> GitUrl:
    """Parse `SCHEME://HOST/PATH[.git][@REF]`."""
    if scheme := _SCHEME.match(url):
        rest = url[scheme.end() :]
        place, _, ref = rest.rpartition("@")
        # An @ before the first slash ends a user's name.
        if _REF.fullmatch(ref) and (parsed := _split(scheme[0], place)):
            return replace(parsed, written_ref=ref)
        if parsed := _split(scheme[0], rest):
            return parsed
    raise DunnageError(
        f"'{re.sub(r'(?<=://)[^/]*@', '', url)}' is not the URL of a repository",
        remedy="Write https://HOST/PATH or ssh://USER@HOST/PATH, and then @TAG, @COMMIT or "
        "@refs/heads/BRANCH for less than all of it.",
    )


def _split(scheme: str, place: str) -> GitUrl | None:
    parent, _, last = place.removesuffix("/").rpartition("/")
    if not parent or not last or not _REPOSITORY.fullmatch(last):
        return None
    name = last.removesuffix(".git") or last
    return GitUrl(scheme, parent, name, last[len(name) :])


def _crc(text: str) -> int:
    return zlib.crc32(text.encode())
