"""Validation of init's settings that needs no cluster. No message repeats a secret."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from dunnage.cluster_init.settings import InitSettings, ServerSettings
from dunnage.definition.image_names import parse_image
from dunnage.errors import DunnageError, Location, Problem

Locate = Callable[..., Location | None]
"""Takes the path of a key below `init`, and gives its line or its flag."""
_Found = Iterator[tuple[tuple[str, ...], str, str]]

_FORMS = {
    "registry.url": (
        r"(https://)?([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[a-z0-9._-]+)*/?",
        "Write HOST[:PORT][/PATH], and give the login by itself. For HTTP, add --plain-http.",
    ),
    "git.url": (
        r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?",
        "Write http[s]://HOST[:PORT][/PATH], and give the login by itself.",
    ),
    "port": (r"[1-9]\d{0,4}", "Write a NodePort, which is usually from 30000 to 32767."),
    "size": (r"\d+(\.\d+)?([kMGTP]|[KMGTP]i)", "Write a quantity such as 20Gi."),
    "pushUsername": (r"[^:\r\n]+", "Leave out colons and line breaks."),
    "pullUsername": (r"[^:\r\n]+", "Leave out colons and line breaks."),
}
_ARCHIVE = re.compile(r"([./~]|[A-Za-z]:\\).*|.*\.(tar|tgz|tar\.gz|tar\.zst)")


def is_archive(image: str) -> bool:
    return bool(_ARCHIVE.fullmatch(image))


def image_key(role: str) -> tuple[str, ...]:
    return ("image",) if role == "kit" else (role, "image")


def problems_of(settings: InitSettings, locate: Locate, *, resolved: bool = False) -> list[Problem]:
    """Validate the settings. Values with references are checked only once `resolved`."""
    found = [*_of_server("registry", settings.registry, resolved), *_of_images(settings)]
    if settings.git:
        found += _of_server("git", settings.git, resolved)
    return [Problem(text, remedy=cure, location=locate(*path)) for path, text, cure in found]


def shared_login(role: str, key: str) -> tuple[str, str]:
    """The summary and the remedy for a `pullUsername` or `pullPassword` that is the push user's."""
    return (
        f"init's {role}.{key} is the push user's too, and every namespace gets the pull login",
        "Give the pull login a read-only user with a password of its own, or leave it out.",
    )


def _of_server(role: str, server: ServerSettings, resolved: bool) -> _Found:
    given: dict[str, Any] = {key: text for key, text in server.model_dump().items() if text}
    for key, text in given.items():
        pattern, remedy = _FORMS.get(f"{role}.{key}") or _FORMS.get(key) or ("", "")
        if pattern and (resolved or "${{" not in text) and not re.fullmatch(pattern, text):
            yield (role, key), f"init's {role}.{key} is not valid", remedy
    if server.pull_password and server.pull_password == server.push_password:
        yield (role, "pullPassword"), *shared_login(role, "pullPassword")
    if not server.url:
        if server.pull_username and server.pull_username == server.push_username:
            summary = f"the {role}'s push user and pull user have the same name"
            yield (role, "pullUsername"), summary, "Give the pull user another."
        return
    for key in sorted(given.keys() & {"image", "size", "port", "secret"}):
        summary = (
            f"init's {role}.{key} is for a server in the cluster, and {role}.url names another"
        )
        yield (role, key), summary, "Leave out one of them."
    logins = [("pushUsername", "pushPassword"), ("pullUsername", "pullPassword")]
    for pair in logins:
        needed = not given.keys().isdisjoint(pair) or (role, pair) == ("git", logins[0])
        if needed and (lacking := [f"{role}.{key}" for key in pair if key not in given]):
            remedy = "Give both the user's name and the password."
            yield (role, "url"), f"init's {role}.url needs {' and '.join(lacking)}", remedy


def _of_images(settings: InitSettings) -> _Found:
    for role, image in settings.images().items():
        if "${{" in image:
            summary = "an image of init cannot be a reference, since `create` has to bundle it"
            yield image_key(role), summary, "Write its name, or use a package template."
        elif image and not is_archive(image):
            try:
                parse_image(image)
            except DunnageError as error:
                remedy = f"{error.problems[0].remedy} For a file, start with ./"
                yield image_key(role), error.problems[0].summary, remedy
