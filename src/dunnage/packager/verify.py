"""`dunnage verify`: checks a package's signature and the checksum of every entry."""

from __future__ import annotations

from typing import Unpack

from dunnage.archive import keys, signatures
from dunnage.archive.keyless import KeylessSigner
from dunnage.frozen import Frozen
from dunnage.packager.open import identify, open_package
from dunnage.packager.options import PackageOptions, StrPath, explaining_os_errors
from dunnage.packager.settings import OpenSettings
from dunnage.state.records import PackageId


class Verified(Frozen):
    package: PackageId
    key: str
    """The SHA-256 of the public key, in DER. Of a keyless signature, its identity and issuer."""
    entries: int


@explaining_os_errors()
def verify(source: StrPath, **options: Unpack[PackageOptions]) -> Verified:
    """Check the signature against `key`, and then every entry."""
    options["verification"] = "always"
    settings = OpenSettings.of(options)
    with open_package(source, settings, to_read=True) as package:
        package.contents.verify(settings.emit)
        checked = package.verification.key
        if signer := KeylessSigner.remembered_in(checked):
            key = str(signer)
        else:
            key = signatures.fingerprint(keys.parse_public(checked, "the key"))
        return Verified(package=identify(package), key=key, entries=len(package.contents.checksums))
