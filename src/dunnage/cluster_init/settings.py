"""What users write under `init`, or give `dunnage init` as flags, and its validation."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dunnage.definition.image_names import parse_image
from dunnage.definition.models import Settings, Text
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


class ServerSettings(Settings):
    url: Text = ""
    """The address of an external one. Without it, the server runs in the cluster."""
    push_username: Text = ""
    """The user who pushes to it."""
    push_password: Text = Field("", repr=False)
    """That user's password. In the cluster, the default is random."""
    pull_username: Text = ""
    """The read-only user, whose login every namespace gets. For an external server, the default
    is to read with no login."""
    pull_password: Text = Field("", repr=False)
    """That user's password."""
    image: Text = ""
    """An archive or a reference, to run instead of the official image."""
    size: Text = ""
    """The size of its volume. The default is 20Gi for the registry and 10Gi for Gitea. An existing
    volume keeps its size."""

    def secrets(self) -> list[str]:
        return [self.push_password, self.pull_password]


class RegistrySettings(ServerSettings):
    port: Text = ""
    """Its NodePort. The default is 31999."""
    secret: Text = Field("", repr=False)
    """Signs its upload addresses. The default is random."""

    def secrets(self) -> list[str]:
        return [*super().secrets(), self.secret]


def _block_or_boolean(value: Any) -> Any:
    """Read `true` as an empty block, and `false` as none."""
    return {} if value is True else None if value is False else value


class InitSettings(Settings):
    adopt: bool = False
    """The cluster has a `zarf-state` already, so no registry is bundled."""
    registry: RegistrySettings = RegistrySettings()
    """The registry that packages push their images to."""
    git: Annotated[
        ServerSettings | None,
        BeforeValidator(_block_or_boolean, json_schema_input_type=ServerSettings | bool | None),
    ] = None
    """A git server for packages' `repos`. `true` installs Gitea."""
    webhook: bool = True
    """`false` installs no admission webhook, and removes dunnage's."""
    controller: bool = False
    """Install the controller too."""
    mutation_policy: Literal["all", "labeled"] | None = None
    """What the webhook rewrites. The default is `all`."""
    update_credentials: bool = False
    """An external server's login may differ from the recorded one, which it then replaces."""
    storage_class: Text = ""
    """For new volumes, and for `###ZARF_STORAGE_CLASS###`. The default is the cluster's."""
    image: Text = ""
    """The kit image, as an archive or a reference. Without it, dunnage builds one."""

    def secrets(self) -> list[str]:
        return list(
            filter(None, self.registry.secrets() + (self.git.secrets() if self.git else []))
        )

    def images(self) -> dict[str, str]:
        """Return the images that these settings run, by role. Empty text means the default."""
        wanted = {"kit": self.image}
        if not (self.registry.url or self.adopt):
            wanted["registry"] = self.registry.image
        if self.git and not self.git.url:
            wanted["git"] = self.git.image
        return wanted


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
