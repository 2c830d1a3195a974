"""Logins for downloads: giving git one through its environment, and taking one out of a URL.

Git hands a remote's whole URL to `git-remote-https` as an argument, which anyone can read.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote, urlsplit

from dunnage.process.redaction import without_url_credentials, without_url_secrets
from dunnage.secret_names import is_secret_name

# This is how git itself passes `-c` to its children: each setting in single quotes.
_SETTINGS = "GIT_CONFIG_PARAMETERS"
_ANSWER = r'printf "username=%s\npassword=%s\n" "$NAME_USER" "$NAME_PASSWORD"'
_FOR_A_SERVER = f"!f() {{ {_ANSWER}; }}; f"
# Git applies a setting to every path below its URL, so the helper looks at the path that is asked.
_FOR_A_REPOSITORY = (
    '!f() { while IFS= read -r line; do line="${line%/}"; line="${line%/info/lfs}"; '
    f'if [ "${{line%.git}}" = "path=$NAME_PATH" ]; then {_ANSWER}; fi; done; }}; f'
)
_WITH_LOGIN = re.compile(r"(?:git::)?(https?://([^/]*)@.*)", re.DOTALL)
# After `//`, `.git` or Azure's `_git/NAME` comes a directory. Otherwise it comes after OWNER/NAME.
_KUSTOMIZE_REPOSITORY = re.compile(r".*?/_git/[^/]+|.+?(?=//)|.+?\.git(?=/|$)|(/[^/]+){1,2}")
# Over HTTP a lone user name is a token, however short it is.
_HTTP_LOGIN = re.compile(r"^((?:\w+::)?https?://)(?:[^/]*|[^/:]*:(?!\d+/)[^?]*)@")
_WORD = re.compile(r"[^\s\"',\[\]{}]+")
_MARKS = frozenset("@?")


def with_login(env: Mapping[str, str], url: str, username: str, password: str) -> dict[str, str]:
    """Return an environment in which git logs in to every repository of the server at `url`."""
    return _with_helper(env, [_server(url)], _FOR_A_SERVER, USER=username, PASSWORD=password)


def moving_login(
    address: str, env: Mapping[str, str], *, kustomize: bool = False
) -> tuple[str, dict[str, str]]:
    """The address without its password, and an environment in which git still has it.

    Git gives the login to that repository alone. `kustomize` reads the address as that tool does.
    """
    bare, found = without_url_credentials(address), _WITH_LOGIN.fullmatch(address)
    if bare == address or not found:
        return address, dict(env)
    username, _, password = found[2].partition(":")
    url = bare.removeprefix("git::")
    path = urlsplit(url).path
    if kustomize and (repository := _KUSTOMIZE_REPOSITORY.match(path)):
        path = repository[0]
    path = path.partition("//")[0].rstrip("/").removesuffix(".git")
    # A server may redirect from one of these spellings to the other.
    scopes = (
        [f"{_server(url)}{path}{suffix}" for suffix in ("", ".git")] if path else [_server(url)]
    )
    values = {"USER": username, "PASSWORD": password, "PATH": path.lstrip("/")}
    helper = _FOR_A_REPOSITORY if path else _FOR_A_SERVER
    return bare, _with_helper(env, scopes, helper, **{k: unquote(v) for k, v in values.items()})


def _server(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _with_helper(
    env: Mapping[str, str], scopes: Sequence[str], helper: str, **values: str
) -> dict[str, str]:
    """Add a credential helper. An empty one first drops the user's, which would store it."""
    name = f"DUNNAGE_GIT_{sum(each.startswith('DUNNAGE_GIT_') for each in env)}"
    wanted = ("helper=", f"helper={helper.replace('NAME', name)}", "useHttpPath=true")
    settings = (f"credential.{scope}.{each}" for scope in scopes for each in wanted)
    quoted = ("'" + each.replace("'", r"'\''") + "'" for each in settings)
    joined = " ".join([env.get(_SETTINGS, ""), *quoted]).strip()
    return {**env, _SETTINGS: joined, **{f"{name}_{key}": text for key, text in values.items()}}


def without_secrets(address: str) -> str:
    """The address without its login and its secret parameters. It need not have a scheme."""
    address = without_url_secrets(_HTTP_LOGIN.sub(r"\1", address))
    place, _, query = address.partition("?")
    given = query.split("&")
    kept = [each for each in given if "=" not in each or not is_secret_name(each.split("=")[0])]
    if kept == given:
        return address
    return f"{place}?{'&'.join(kept)}" if kept else place


def without_secrets_in(line: str) -> str:
    """A line of a definition, with `without_secrets` applied to each word."""
    return _WORD.sub(lambda word: without_secrets(word[0]), line) if _MARKS & set(line) else line
