"""The proxy's certificate, under a throwaway CA that can vouch for the listed hosts alone."""

from __future__ import annotations

import os
import ssl
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_CLOCK_SKEW, _LIFE = timedelta(days=1), timedelta(days=30)
_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)
_PEM = serialization.Encoding.PEM


def issue(hosts: Collection[str]) -> tuple[str, ssl.SSLContext]:
    """Return the CA's certificate, and a server's context for the hosts.

    The CA's key signs that one certificate and is dropped. Neither key is written to a file.
    """
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer, now = _subject(f"dunnage downloads {os.urandom(4).hex()}"), datetime.now(UTC)

    def draft(subject: x509.Name, own: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        public, signer = own.public_key(), authority_key.public_key()
        period = now - _CLOCK_SKEW, now + _LIFE
        return (
            x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), *period)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer), False)
        )

    names = [_name(host) for host in sorted(hosts)]
    authority = (
        draft(issuer, authority_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(**{use: use == "key_cert_sign" for use in _USES}), True)
        .add_extension(_constraints(names), critical=True)
    )
    server = (
        draft(_subject("dunnage download proxy"), key)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    certificate = server.sign(authority_key, hashes.SHA256()).public_bytes(_PEM)
    private = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with _piped(certificate) as certificate_file, _piped(private) as key_file:
        context.load_cert_chain(certificate_file, key_file)
    return authority.sign(authority_key, hashes.SHA256()).public_bytes(_PEM).decode(), context


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _constraints(names: list[x509.GeneralName]) -> x509.NameConstraints:
    """Permit these names. A type of name that a constraint leaves out would be unrestricted."""
    domains = [each for each in names if isinstance(each, x509.DNSName)]
    addresses = [str(each.value) for each in names if isinstance(each, x509.IPAddress)]
    networks = [x509.IPAddress(ip_network(each)) for each in addresses or ["0.0.0.0"]]
    return x509.NameConstraints([*(domains or [x509.DNSName("invalid")]), *networks], None)


def _subject(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


@contextmanager
def _piped(data: bytes) -> Iterator[str]:
    """Yield a path that reads as `data` from memory, since `ssl` loads only from paths."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as stream:
            stream.write(data)
        yield f"/dev/fd/{reading}"
