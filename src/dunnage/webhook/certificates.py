"""A server's certificate, under an authority whose key is thrown away at once."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from dunnage.webhook.names import NAME, NAMESPACE

HOST = f"{NAME}.{NAMESPACE}.svc"
_LIFE, _RENEWED_WITHIN = timedelta(days=5 * 365), timedelta(days=365)
_CLOCK_SKEW = timedelta(days=1)
_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)
_PEM = serialization.Encoding.PEM
_Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


def is_due(files: Mapping[str, bytes], now: datetime) -> bool:
    """Whether the certificate is missing, damaged, or about to expire."""
    try:
        certificate = x509.load_pem_x509_certificate(files["tls.crt"])
        key = serialization.load_pem_private_key(files["tls.key"], None)
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(files["ca.crt"]))
    except (KeyError, ValueError, TypeError, InvalidSignature):
        return True
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return key.public_key() != certificate.public_key() or not start <= now < end - _RENEWED_WITHIN


def issue(
    now: datetime, host: str = HOST, *others: str, life: timedelta = _LIFE, use_rsa: bool = False
) -> dict[str, bytes]:
    """Issue a certificate for these hosts, as the files of a Secret of type kubernetes.io/tls."""
    authority_key, key = _new_key(use_rsa), _new_key(use_rsa)
    issuer = _name(f"dunnage authority {now:%Y-%m-%d}")

    def draft(subject: x509.Name, own: _Key) -> x509.CertificateBuilder:
        public, signer = own.public_key(), authority_key.public_key()
        period = now - _CLOCK_SKEW, now + life
        return (
            x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), *period)
            .add_extension(x509.BasicConstraints(own is authority_key, None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer), False)
        )

    signs_certificates = x509.KeyUsage(**{use: use == "key_cert_sign" for use in _USES})
    authority = draft(issuer, authority_key).add_extension(signs_certificates, critical=True)
    server = (
        draft(_name(host), key)
        .add_extension(
            x509.SubjectAlternativeName(map(_alternative, (host, *others))), critical=False
        )
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    private = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return {
        "ca.crt": authority.sign(authority_key, hashes.SHA256()).public_bytes(_PEM),
        "tls.crt": server.sign(authority_key, hashes.SHA256()).public_bytes(_PEM),
        "tls.key": key.private_bytes(_PEM, *private),
    }


def joined(*bundles: bytes) -> bytes:
    """Join CA bundles, without duplicates."""
    found: list[bytes] = []
    for bundle in bundles:
        with suppress(ValueError):
            found += (each.public_bytes(_PEM) for each in x509.load_pem_x509_certificates(bundle))
    return b"".join(dict.fromkeys(found))


def _new_key(use_rsa: bool) -> _Key:
    if use_rsa:
        return rsa.generate_private_key(65537, 2048)
    return ec.generate_private_key(ec.SECP256R1())


def _alternative(host: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ip_address(host))
    return x509.DNSName(host)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])
