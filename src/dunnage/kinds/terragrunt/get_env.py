"""Keeping the download proxy's variables from `get_env`, whose values may end up in the state.

Terragrunt must have them, since its hooks inherit its environment.
"""

from __future__ import annotations

import re
from pathlib import Path

from dunnage import disk
from dunnage.kinds.terraform.proxy.environment import network_settings
from dunnage.kinds.terraform.proxy.serving import OWN_PREFIX

_GET_ENV = re.compile(rb'(\bget_env\(\s*")(\w+)"')
# With no proxy, the prefix is empty.
_PREFIX = f'${{get_env("{OWN_PREFIX}", "")}}'.encode()


def redirect_get_env(top: Path) -> None:
    """Edit the staged tree, so that `get_env("HTTPS_PROXY")` and the like give the user's value."""

    def redirected(call: re.Match[bytes]) -> bytes:
        is_replaced = network_settings({call[2].decode(): ""})
        return call[1] + _PREFIX + call[2] + b'"' if is_replaced else call[0]

    for file in top.rglob("*.hcl"):
        if ".terragrunt-cache" in file.relative_to(top).parts or not file.is_file():
            continue
        if (edited := _GET_ENV.sub(redirected, data := file.read_bytes())) != data:
            mode = file.stat().st_mode & 0o777
            with disk.replacing(file, mode=mode, durable=False) as stream:  # it may be a hard link
                stream.write(edited)
