"""Module addresses: which are directories, and how to show the others without their credentials."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

_REGISTRY = re.compile(r"([^/]+[.:][^/]+/)?[\w-]+/[\w-]+/[a-z0-9]+(//.*)?")
_REMOTE = re.compile(r"\w+::|\w+://|[\w.-]+@[\w.-]+:|[\w-]+(\.[\w-]+)+(:\d+)?/")
_ARCHIVE = re.compile(r".+\.(zip|tgz|tbz2|txz|tzst|tar(\.\w+)?)(//.*)?")
_SUBFOLDER = re.compile(r"(?<![:/])//([^?]*)")
# A password may hold a slash, so what follows a colon is a port only if it is all digits.
_USER = re.compile(r"(\w+)://([^\s\"'/]*|[^\s\"'/:]*:(?!\d+/)[^\s\"']*)@")
_QUERY = re.compile(r"\?([\w.-]+=[^\s\"']*)")
_PUBLIC_PARAMETERS = ("ref", "depth", "archive", "checksum", "version", "region", "tag", "digest")


def is_relative(source: str) -> bool:
    """Whether the engine reads this module where it lies, instead of downloading it."""
    return source.startswith(("./", "../", ".\\", "..\\"))


def clean_relative(source: str) -> str:
    """A relative source as the engine spells it in its list of modules."""
    clean = posixpath.normpath(source.replace("\\", "/"))
    return clean if clean.startswith("../") else f"./{clean}"


def root_address(source: str, version: str | None, folder: Path) -> str | None:
    """What to download for a component's `source`, or None when it names a directory."""
    if (folder / source).is_dir():
        return None
    if _ARCHIVE.fullmatch(source) and (folder / source.partition("//")[0]).is_file():
        return f"{folder}/{source}" if not source.startswith("/") else source
    if is_relative(source) or source.startswith("/"):
        return None
    if _REMOTE.match(source):
        return source
    # `live/prod/vpc` has a registry address's shape, and may be a mistyped directory.
    mistyped = version is None and (folder / source.partition("/")[0]).is_dir()
    return source if _REGISTRY.fullmatch(source) and not mistyped else None


def package_of(address: str) -> str:
    """The address without its `//subfolder`."""
    return _SUBFOLDER.sub("", address, count=1)


def subfolder_of(address: str) -> str:
    found = _SUBFOLDER.search(address.partition("?")[0])
    return found[1] if found else ""


def logins_in(text: str) -> list[str]:
    """What `redact` removes before the @ of each address, such as `user:password`."""
    return [found[2] for found in _USER.finditer(text) if not _is_login_name(found)]


def _is_login_name(user: re.Match[str]) -> bool:
    return user[1] == "ssh" and ":" not in user[2]


def redact(text: str) -> str:
    """`text` with every address in it stripped of passwords, tokens and keys."""

    def without_user(found: re.Match[str]) -> str:
        return found[0] if _is_login_name(found) else f"{found[1]}://"

    def public_query(found: re.Match[str]) -> str:
        kept = [p for p in found[1].split("&") if p.partition("=")[0] in _PUBLIC_PARAMETERS]
        return "?" + "&".join(kept) if kept else ""

    return _QUERY.sub(public_query, _USER.sub(without_user, text))
