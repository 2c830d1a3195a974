"""Signs zarf.yaml and checks its signature, which covers every entry through the checksums."""

from __future__ import annotations

import hashlib
import json
from base64 import b64decode, b64encode

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from dunnage.archive import cosign
from dunnage.archive.keyless import KeylessSigner, has_certificate
from dunnage.archive.keys import KmsKey, PrivateKey, PublicKey, as_pem, encoded, read_public
from dunnage.archive.names import BUNDLE, DEFINITION, LEGACY_SIGNATURE, SIGNATURES
from dunnage.archive.package import Contents
from dunnage.archive.rewrite import amended
from dunnage.errors import DunnageError
from dunnage.process.redaction import without_url_secrets

_MEDIA_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
_HASHES: dict[str, hashes.HashAlgorithm] = {
    "SHA2_256": hashes.SHA256(),
    "SHA2_384": hashes.SHA384(),
    "SHA2_512": hashes.SHA512(),
}
_NEEDS_BUNDLES = {"version": "v0.71.0", "reason": "The package uses a Sigstore bundle"}
_DISTRUST = "Do not use this package. Check that the key is its author's, or get a fresh copy."


def signed(definition: bytes, key: PrivateKey | KmsKey) -> dict[str, bytes]:
    """Return two entries: the definition, marked as signed as Zarf does, and its bundle."""
    with amended(definition) as amendment:
        for document in amendment.documents:
            build = document["build"] = document.get("build") or {}
            build["signed"] = True
            files = build.get("provenanceFiles") or []
            build["provenanceFiles"] = list(dict.fromkeys([*files, BUNDLE]))
            needs = build["versionRequirements"] = build.get("versionRequirements") or []
            if all(each.get("version") != _NEEDS_BUNDLES["version"] for each in needs):
                needs.append(dict(_NEEDS_BUNDLES))
    text = amendment.text
    bundle = _kms_bundle(text, key) if isinstance(key, KmsKey) else _bundle(text, key)
    return {DEFINITION: text, BUNDLE: bundle}


def check_signature(contents: Contents, signer: str | KeylessSigner, shown_as: str) -> str:
    """Check the signature. Entries are checked as they are read.

    Returns what a deployment remembers: the key as PEM, or the keyless signer as JSON.
    """
    key = signer.complete() if isinstance(signer, KeylessSigner) else read_public(signer)
    if all(contents.provenance(name) is None for name in SIGNATURES):
        raise DunnageError(
            f"{shown_as} is not signed, and a key was given",
            remedy="Get a signed copy from its author, who makes one with `dunnage sign`.",
        )
    if isinstance(key, KeylessSigner):
        key.check(contents.provenance(BUNDLE), contents.definition, shown_as)
        return key.model_dump_json()
    if not is_signed_by(contents, key, shown_as):
        place = without_url_secrets(str(signer))
        raise DunnageError(
            f"the signature of {shown_as} does not match the key {place}",
            detail=f"Another key signed it, or its {DEFINITION} was altered afterwards.",
            remedy=_DISTRUST,
        )
    return as_pem(key)


def is_signed_by(contents: Contents, key: PublicKey, shown_as: str) -> bool:
    """Whether the package's signature matches `key`. A damaged signature is an error."""
    try:
        if (bundle := contents.provenance(BUNDLE)) is not None:
            _verify_bundle(key, bundle, contents.definition, shown_as)
        else:
            legacy = b64decode(contents.provenance(LEGACY_SIGNATURE) or b"")
            _verify(key, legacy, contents.definition, hashes.SHA256())
    except InvalidSignature:
        return False
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DunnageError(f"the signature of {shown_as} is damaged", remedy=_DISTRUST) from None
    return True


def check_unaltered(contents: Contents, shown_as: str) -> None:
    """Refuse a definition that differs from the digest in its own bundle. This needs no key."""
    try:
        stated = json.loads(contents.provenance(BUNDLE) or b"")["messageSignature"]["messageDigest"]
        hasher, digest = hashes.Hash(_HASHES[stated["algorithm"]]), b64decode(stated["digest"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return  # other forms of signature state no digest
    hasher.update(contents.definition)
    if hasher.finalize() != digest:
        raise DunnageError(
            f"the {DEFINITION} of {shown_as} was altered after it was signed",
            remedy="Get a fresh copy, and check it with --key. If you altered it yourself, "
            "continue with --verify never.",
        )


def fingerprint(key: PublicKey) -> str:
    return f"sha256:{hashlib.sha256(encoded(key)).hexdigest()}"


def _kms_bundle(definition: bytes, key: KmsKey) -> bytes:
    bundle = cosign.bundle_from(key.address, definition)
    try:
        _verify_bundle(key.public, bundle, definition, "the package")
    except (InvalidSignature, ValueError, KeyError, TypeError):
        raise DunnageError(
            f"the signature that {key.address} made does not match its public key",
            remedy="Use a key for ECDSA, or for RSA with PKCS #1 v1.5.",
        ) from None
    return bundle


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
    if has_certificate(data["verificationMaterial"]):
        raise DunnageError(
            f"{shown_as} has a keyless signature, which no key can check",
            remedy="Give --certificate-identity, --certificate-oidc-issuer and --trusted-root.",
        )
    message = data["messageSignature"]
    algorithm = _HASHES[message["messageDigest"]["algorithm"]]
    _verify(key, b64decode(message["signature"]), definition, algorithm)


def _verify(key: PublicKey, signature: bytes, data: bytes, algorithm: hashes.HashAlgorithm) -> None:
    if isinstance(key, rsa.RSAPublicKey):
        key.verify(signature, data, padding.PKCS1v15(), algorithm)
    else:
        key.verify(signature, data, ec.ECDSA(algorithm))
