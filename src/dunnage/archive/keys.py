"""Signing keys in cosign's format: a PEM public key, and a password-encrypted private key."""

from __future__ import annotations

import json
import os
import re
from base64 import b64decode, b64encode, encodebytes
from collections.abc import Callable
from dataclasses import dataclass

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from dunnage import disk, host, limits
from dunnage.archive import cosign
from dunnage.errors import DunnageError

PublicKey = ec.EllipticCurvePublicKey | rsa.RSAPublicKey
PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

_LABEL = "ENCRYPTED SIGSTORE PRIVATE KEY"
_SEALED = re.compile(r"-----BEGIN ENCRYPTED (?:SIGSTORE|COSIGN) PRIVATE KEY-----([^-]+)-----END ")
_COST = {"N": 1 << 16, "r": 8, "p": 1}
# The only ones that cosign accepts. A key file must not choose how much memory we take.
_COSTS = [_COST | {"N": 1 << bits} for bits in (15, 16, 17)]
_MAKE_ONE = "`dunnage tools gen-key` makes a pair."


@dataclass(frozen=True)
class KmsKey:
    """A private key that stays in a KMS, which cosign asks to sign."""

    address: str
    public: PublicKey


def generate(password: str) -> tuple[bytes, bytes]:
    """Generate a key pair, and return the content of cosign.key and of cosign.pub."""
    key, salt = ec.generate_private_key(ec.SECP256R1()), os.urandom(32)
    plain = key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    sealed = _box(password, salt, _COST["N"]).encrypt(plain)
    envelope = {
        "kdf": {"name": "scrypt", "params": _COST, "salt": b64encode(salt).decode()},
        "cipher": {"name": "nacl/secretbox", "nonce": b64encode(sealed.nonce).decode()},
        "ciphertext": b64encode(sealed.ciphertext).decode(),
    }
    body = encodebytes(json.dumps(envelope, separators=(",", ":")).encode()).decode()
    private = f"-----BEGIN {_LABEL}-----\n{body}-----END {_LABEL}-----\n"
    return private.encode(), encoded(key.public_key(), serialization.Encoding.PEM)


def encoded(key: PublicKey, encoding: serialization.Encoding = serialization.Encoding.DER) -> bytes:
    return key.public_bytes(encoding, serialization.PublicFormat.SubjectPublicKeyInfo)


def read_public(place: str) -> PublicKey:
    if place.startswith("https://"):  # over plain HTTP, anyone on the way could swap the key
        from dunnage.sources import http

        data = http.get(place, lambda response: response.read())
        return parse_public(data.decode(errors="replace"), http.shown(place))
    text = cosign.public_key_of(place) if cosign.in_a_kms(place) else _read(place)
    return parse_public(text, place)


def as_pem(key: PublicKey) -> str:
    return encoded(key, serialization.Encoding.PEM).decode()


def parse_public(text: str, place: str) -> PublicKey:
    """Parse a PEM public key. `place` says where the text came from, for messages."""
    if "PRIVATE KEY-----" in text:
        raise DunnageError(
            f"{place} is a private key", remedy="Check with the public one, such as cosign.pub."
        )
    try:
        key = serialization.load_pem_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm) as error:
        raise DunnageError(
            f"{place} is not a public key", remedy="Name the PEM file that the signer gave you."
        ) from error
    if not isinstance(key, PublicKey):
        raise DunnageError(f"{place} is neither an ECDSA nor an RSA key", remedy=_MAKE_ONE)
    return key


def password_from(given: str | Callable[[], str] | None) -> str | None:
    """Return the password: the given text, or else COSIGN_PASSWORD, or else by asking."""
    if isinstance(given, str):
        return given
    ambient = os.environ.get("COSIGN_PASSWORD")
    return given() if given and ambient is None else ambient


def read_private(place: str, password: str | Callable[[], str] | None) -> PrivateKey | KmsKey:
    if cosign.in_a_kms(place):
        return KmsKey(place, read_public(place))
    if not (found := _SEALED.search(_read(place))):
        raise DunnageError(
            f"{place} is not a private key in cosign's format",
            remedy=f"{_MAKE_ONE} `cosign import-key-pair` converts a key that you have.",
        )
    try:
        envelope = limits.load_json(b64decode(found[1]), "the key")
        cost, salt = envelope["kdf"]["params"], b64decode(envelope["kdf"]["salt"])
        nonce, sealed = b64decode(envelope["cipher"]["nonce"]), b64decode(envelope["ciphertext"])
        if cost not in _COSTS or len(nonce) != SecretBox.NONCE_SIZE:
            raise ValueError("not cosign's parameters")
        plain = _box(password_from(password) or "", salt, cost["N"]).decrypt(sealed, nonce)
        key = serialization.load_der_private_key(plain, None)
    except CryptoError:
        raise DunnageError(
            f"the password does not open {place}",
            remedy="Type it when asked, or set COSIGN_PASSWORD. --signing-key-pass wins over both.",
        ) from None
    except (ValueError, KeyError, TypeError, UnsupportedAlgorithm):
        raise DunnageError(f"{place} is damaged", remedy="Restore it from a copy.") from None
    if isinstance(key, rsa.RSAPrivateKey) or (
        isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1)
    ):
        return key
    raise DunnageError(f"{place} is neither an ECDSA P-256 nor an RSA key", remedy=_MAKE_ONE)


def _box(password: str, salt: bytes, cost: int) -> SecretBox:
    stretcher = Scrypt(salt, SecretBox.KEY_SIZE, cost, _COST["r"], _COST["p"])
    return SecretBox(stretcher.derive(password.encode(errors="surrogateescape")))


def _read(place: str) -> str:
    if "-----BEGIN" in place:
        raise DunnageError(
            "a key's text was given in place of its file", remedy="Name a file, or env://VARIABLE."
        )
    scheme, has_scheme, name = place.partition("://")
    if not has_scheme:
        return disk.read_text(host.typed_path(place))
    if scheme != "env":
        raise DunnageError(
            f"this version of dunnage does not support keys at {scheme}://",
            remedy="Name a file, env://VARIABLE, or a key in a KMS, such as awskms:///alias/NAME.",
        )
    if not (text := os.environ.get(name)):
        raise DunnageError(f"{name} is not set", remedy="Set it to the key's PEM text.")
    return text
