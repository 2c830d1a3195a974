"""A signature over zarf.yaml, which vouches for checksums.txt, and that for every other entry."""

from __future__ import annotations

import hashlib
import json
from base64 import b64decode, b64encode

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from dunnage.archive.amending import amended
from dunnage.archive.keys import PrivateKey, PublicKey, encoded, read_public
from dunnage.archive.names import BUNDLE, DEFINITION, LEGACY_SIGNATURE
from dunnage.archive.package import Contents
from dunnage.errors import DunnageError

_MEDIA_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
_HASHES: dict[str, hashes.HashAlgorithm] = {
    "SHA2_256": hashes.SHA256(),
    "SHA2_384": hashes.SHA384(),
    "SHA2_512": hashes.SHA512(),
}
_NEEDS_BUNDLES = {"version": "v0.71.0", "reason": "The package uses a Sigstore bundle"}
_DISTRUST = "Do not use this package. Check that the key is its maker's, or get a fresh copy."


def signed(definition: bytes, key: PrivateKey) -> tuple[bytes, bytes]:
    """The definition, marked as Zarf marks a signed one, and the bundle that covers it."""
    with amended(definition) as amendment:
        for document in amendment.documents:
            build = document["build"] = document.get("build") or {}
            build["signed"] = True
            files = build.get("provenanceFiles") or []
            build["provenanceFiles"] = list(dict.fromkeys([*files, BUNDLE]))
            needs = build["versionRequirements"] = build.get("versionRequirements") or []
            if all(each.get("version") != _NEEDS_BUNDLES["version"] for each in needs):
                needs.append(dict(_NEEDS_BUNDLES))
    return amendment.text, _bundle(amendment.text, key)


def check_signature(contents: Contents, key_place: str, shown_as: str) -> str:
    """Return the key's fingerprint. Entries are checked as they are read, and not here."""
    key = read_public(key_place)
    bundle = contents.provenance(BUNDLE)
    legacy = contents.provenance(LEGACY_SIGNATURE) if bundle is None else None
    if bundle is None and legacy is None:
        raise DunnageError(
            f"{shown_as} is not signed, and a key was given",
            remedy="Get a signed copy from its maker, who makes one with `dunnage sign`.",
        )
    try:
        if bundle is None:
            _verify(key, b64decode(legacy or b""), contents.definition, hashes.SHA256())
        else:
            _verify_bundle(key, bundle, contents.definition, shown_as)
    except InvalidSignature:
        raise DunnageError(
            f"the signature of {shown_as} does not match the key {key_place}",
            detail=f"Another key signed it, or its {DEFINITION} was altered afterwards.",
            remedy=_DISTRUST,
        ) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DunnageError(f"the signature of {shown_as} is damaged", remedy=_DISTRUST) from None
    return fingerprint(key)


def fingerprint(key: PublicKey) -> str:
    return f"sha256:{hashlib.sha256(encoded(key)).hexdigest()}"


def _bundle(definition: bytes, key: PrivateKey) -> bytes:
    if isinstance(key, rsa.RSAPrivateKey):
        signature = key.sign(definition, padding.PKCS1v15(), hashes.SHA256())
    else:
        # RFC 6979, so that a signed build is as reproducible as any other.
        signature = key.sign(definition, ec.ECDSA(hashes.SHA256(), deterministic_signing=True))
    hint, digest = (hashlib.sha256(x).digest() for x in (encoded(key.public_key()), definition))
    bundle = {
        "mediaType": _MEDIA_TYPE,
        "verificationMaterial": {"publicKey": {"hint": b64encode(hint).decode()}},
        "messageSignature": {
            "messageDigest": {"algorithm": "SHA2_256", "digest": b64encode(digest).decode()},
            "signature": b64encode(signature).decode(),
        },
    }
    return json.dumps(bundle, separators=(",", ":")).encode()


def _verify_bundle(key: PublicKey, bundle: bytes, definition: bytes, shown_as: str) -> None:
    data = json.loads(bundle)
    if {"certificate", "x509CertificateChain"} & set(data["verificationMaterial"]):
        raise DunnageError(
            f"{shown_as} has a keyless signature, which this version of dunnage does not support",
            remedy="Check it with `zarf package verify`. `dunnage sign --overwrite` signs it anew.",
        )
    message = data["messageSignature"]
    algorithm = _HASHES[message["messageDigest"]["algorithm"]]
    _verify(key, b64decode(message["signature"]), definition, algorithm)


def _verify(key: PublicKey, signature: bytes, data: bytes, algorithm: hashes.HashAlgorithm) -> None:
    if isinstance(key, rsa.RSAPublicKey):
        key.verify(signature, data, padding.PKCS1v15(), algorithm)
    else:
        key.verify(signature, data, ec.ECDSA(algorithm))
