"""The environment of child processes: only what a component names, so nothing picks its target."""

from __future__ import annotations

import fnmatch
import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from dunnage.secret_names import is_secret_name
from dunnage.system import native

_ALWAYS = (
    *("PATH", "HOME", "SSH_AUTH_SOCK", "LANG", "LANGUAGE", "LC_*", "TZ"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY"),
    *("http_proxy", "https_proxy", "no_proxy", "all_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "*_CA_CERTS*", "GIT_SSL_CAINFO"),
    "AWS_EC2_METADATA_DISABLED",  # it can only narrow what the engine reaches
)
_OF_THIS_MACHINE = ("PATH", "HOME", "SSH_AUTH_SOCK", "TMPDIR")
_CLOUD = (
    *("AWS_*", "ARM_*", "AZURE_*", "GOOGLE_*", "GCLOUD_*", "CLOUDSDK_*", "OS_*", "OCI_*"),
    *("KUBECONFIG", "KUBE_*", "VAULT_*", "VSPHERE_*"),
)
# A Unix socket's path may have 104 bytes on macOS, and providers add about 20 to this path.
_LONGEST_TMPDIR = 70


def _matching(ambient: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    matches = _any_of(tuple(patterns)).match
    return {name: value for name, value in ambient.items() if matches(name)}


@lru_cache(maxsize=256)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def pod_grace_seconds() -> int:
    """Return how long this pod may run after SIGTERM, or 0 outside dunnage's pods."""
    given = os.environ.get("DUNNAGE_GRACE_SECONDS", "")
    return int(given) if given.isdecimal() else 0


def in_pod() -> bool:
    """Whether this process runs in one of dunnage's pods, whose files are lost when it ends."""
    return pod_grace_seconds() > 0


def closed_environment(ambient: Mapping[str, str], passed: Iterable[str]) -> dict[str, str]:
    return _matching(ambient, (*_ALWAYS, *passed))


def passed_on(ambient: Mapping[str, str], passed: Iterable[str]) -> dict[str, str]:
    """Select variables for a child on another machine, leaving out this machine's paths."""
    return {k: v for k, v in _matching(ambient, passed).items() if k not in _OF_THIS_MACHINE}


def withheld(ambient: Mapping[str, str], seen: Mapping[str, str]) -> tuple[str, ...]:
    """List the clouds' settings and inputs that are set here, but are missing from `seen`."""
    return tuple(sorted(_matching(ambient, (*_CLOUD, "TF_VAR_*")).keys() - seen.keys()))


def is_connection_setting(name: str) -> bool:
    """Whether a variable only says how to reach a target, as a login, a proxy or a CA does."""
    return bool(_any_of((*_ALWAYS, *_CLOUD)).match(name))


def credentials_in(environment: Mapping[str, object]) -> list[str]:
    """List the values whose names look secret. A short one is a flag or a dummy."""
    return [
        value
        for name, value in environment.items()
        if isinstance(value, str) and is_secret_name(name)
        if len(value) >= 8 and not Path(value).is_absolute()
    ]


def backend_credentials(config: Mapping[str, object]) -> list[str]:
    """List a backend's secrets. `key` is only the state's path, which may be shown."""
    return credentials_in({**config, "key": None})


def short_path_to(tmpdir: Path) -> Path:
    """Return `tmpdir`, or a link to it that is short enough for a provider's socket."""
    if len(os.fsencode(tmpdir)) <= _LONGEST_TMPDIR:
        return tmpdir
    return plain_link_to(tmpdir)


def plain_link_to(folder: Path) -> Path:
    """Return a short, stable link to the directory, or the directory if that fails."""
    key = hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]
    link = Path(f"/tmp/dunnage-{native.user_id()}-{key}")
    try:
        link.symlink_to(folder)
    except OSError:
        ours = link.is_symlink() and link.lstat().st_uid == native.user_id()
        return link if ours and link.readlink() == folder else folder
    return link
