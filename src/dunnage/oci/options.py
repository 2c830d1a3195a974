"""The options for reaching a registry, shared by every command that pulls or pushes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class RegistryOptions:
    plain_http: bool = False
    """Allow HTTP if the registry offers no TLS. That is always allowed on loopback."""
    insecure_skip_tls_verify: bool = False
    attempts: int = 3
    """How often a push to the cluster's registry is tried."""
    tmpdir: Path | None = None
    """Where a client certificate is written while OpenSSL loads it."""
    login_remedy: str = ""
    """What to tell the user if the login is refused, in place of the usual advice."""
    registry_overrides: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Maps the prefix of an image name to the prefix to pull it from."""
