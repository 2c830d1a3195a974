"""`dunnage tools gen-key`: creates a key pair in cosign's format."""

from __future__ import annotations

from pathlib import Path

from dunnage import disk
from dunnage.archive import keys
from dunnage.errors import DunnageError
from dunnage.packager.options import Password, StrPath, explaining_os_errors


@explaining_os_errors()
def generate_key(
    folder: StrPath = ".", *, password: Password = None, overwrite: bool = False
) -> tuple[Path, Path]:
    """Write cosign.key and cosign.pub, and return their paths."""
    private, public = Path(folder, "cosign.key"), Path(folder, "cosign.pub")
    for path in (private, public):
        if path.exists() and not overwrite:
            remedy = (
                "Move it away, or replace it with --overwrite. A lost key cannot be made again."
            )
            raise DunnageError(f"{path} exists already", remedy=remedy)
    if (text := keys.password_from(password)) is None:
        raise DunnageError(
            "the new key needs a password, and there is no terminal to ask on",
            remedy="Set COSIGN_PASSWORD. It may be empty.",
        )
    sealed, published = keys.generate(text)
    disk.write_private(private, sealed)
    with disk.replacing(public, mode=0o644) as stream:
        stream.write(published)
    return private, public
