"""Giving git a login through its environment.

Git hands a remote's whole URL to `git-remote-https` as an argument, which anyone can read.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from dunnage.process.redaction import without_url_credentials

# This is how git itself passes `-c` to its children: each setting in single quotes.
_SETTINGS = "GIT_CONFIG_PARAMETERS"
_HELPER = r'!f() {{ printf "username=%s\npassword=%s\n" "${0}_USER" "${0}_PASSWORD"; }}; f'
_WITH_LOGIN = re.compile(r"(?:git::)?(https?://([^/]*)@.*)", re.DOTALL)


def with_login(env: Mapping[str, str], url: str, username: str, password: str) -> dict[str, str]:
    """For this server alone, and with no other helper, which would store the password."""
    parts = urlsplit(url)
    scope = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    if f"'credential.{scope}.helper='" in env.get(_SETTINGS, ""):
        scope += parts.path.partition("//")[0]  # each repository may have its own token
    key = f"credential.{scope}.helper"
    name = f"DUNNAGE_GIT_{sum(each.startswith('DUNNAGE_GIT_') for each in env)}"
    settings = (each.replace("'", r"'\''") for each in (f"{key}=", f"{key}={_HELPER.format(name)}"))
    joined = " ".join([env.get(_SETTINGS, ""), *(f"'{each}'" for each in settings)]).strip()
    return {**env, _SETTINGS: joined, f"{name}_USER": username, f"{name}_PASSWORD": password}


def moving_login(address: str, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The address without its password, and an environment in which git still has it."""
    bare, found = without_url_credentials(address), _WITH_LOGIN.fullmatch(address)
    if bare == address or not found:
        return address, dict(env)
    username, _, password = found[2].partition(":")
    return bare, with_login(env, bare.removeprefix("git::"), unquote(username), unquote(password))
