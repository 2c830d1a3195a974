"""`tools gen-pki`: a certificate for a server, under an authority whose key is thrown away."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dunnage import disk
from dunnage.errors import DunnageError
from dunnage.packager.options import explaining_os_errors
from dunnage.webhook import certificates

_FILES = {"tls.ca": ("ca.crt", 0o644), "tls.crt": ("tls.crt", 0o644), "tls.key": ("tls.key", 0o600)}


@explaining_os_errors()
def generate_pki(hosts: Sequence[str], seconds: float, folder: Path) -> list[Path]:
    """Write the files that Zarf does. As there, the key is RSA and loopback is covered too."""
    try:
        files = certificates.issue(
            datetime.now(UTC),
            *dict.fromkeys((*hosts, "127.0.0.1", "::1")),
            life=timedelta(seconds=seconds),
            use_rsa=True,
        )
    except (ValueError, OverflowError) as error:
        raise DunnageError(
            f"cannot make a certificate for {', '.join(hosts)}",
            detail=str(error),
            remedy="Give names in ASCII, the first of at most 64 characters, and a real duration.",
        ) from error
    for name, (source, mode) in _FILES.items():
        with disk.replacing(folder / name, mode=mode) as file:
            file.write(files[source])
    return [folder / name for name in _FILES]
