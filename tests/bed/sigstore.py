"""A certificate authority and a transparency log, which make keyless signatures with no network."""

import hashlib
import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from dunnage.archive.keys import encoded

ISSUER = "https://login.example.org"
_ISSUER_OID = x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.1")
_DAY = timedelta(days=1)


def _text(data):
    return b64encode(data).decode()


def _sign(key, data):
    return key.sign(data, ec.ECDSA(hashes.SHA256()))


def _canonical(data):
    return json.dumps(data, sort_keys=True, separators=(",", ":")).encode()


class Sigstore:
    def __init__(self):
        self._key, self._log = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self._log_id = hashlib.sha256(encoded(self._log.public_key())).digest()
        self._now = datetime.now(UTC).replace(microsecond=0)
        self._name = x509.Name.from_rfc4514_string("CN=test,O=test")
        extensions = [x509.BasicConstraints(ca=True, path_length=None)]
        self._root = self._issue(self._name, self._key, self._now + _DAY, extensions)

    def trusted_root(self):
        valid = {"validFor": {"start": (self._now - 3 * _DAY).strftime("%Y-%m-%dT%H:%M:%SZ")}}
        chain = {"certificates": [{"rawBytes": _text(self._root.public_bytes(Encoding.DER))}]}
        key = {"rawBytes": _text(encoded(self._log.public_key()))} | valid
        log = {
            "baseUrl": "https://log.invalid",
            "hashAlgorithm": "SHA2_256",
            "publicKey": key | {"keyDetails": "PKIX_ECDSA_P256_SHA_256"},
            "logId": {"keyId": _text(self._log_id)},
        }
        return json.dumps(
            {
                "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
                "certificateAuthorities": [
                    {"uri": "https://ca.invalid", "certChain": chain} | valid
                ],
                "tlogs": [log],
            }
        )

    def bundle(self, data, email, *, logged=True):
        """A logged signature's certificate has expired since, as real ones have."""
        key, digest = ec.generate_private_key(ec.SECP256R1()), hashlib.sha256(data).digest()
        extensions = [
            x509.SubjectAlternativeName([x509.RFC822Name(email)]),
            x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CODE_SIGNING]),
            x509.UnrecognizedExtension(_ISSUER_OID, ISSUER.encode()),
        ]
        end = self._now + (-_DAY / 2 if logged else _DAY)
        certificate, signature = self._issue(x509.Name([]), key, end, extensions), _sign(key, data)
        material = {"certificate": {"rawBytes": _text(certificate.public_bytes(Encoding.DER))}}
        if logged:
            material["tlogEntries"] = [self._entry(digest, signature, certificate)]
        stated = {"algorithm": "SHA2_256", "digest": _text(digest)}
        return _canonical(
            {
                "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
                "verificationMaterial": material,
                "messageSignature": {"messageDigest": stated, "signature": _text(signature)},
            }
        )

    def _issue(self, subject, key, end, extensions):
        start, serial = self._now - 2 * _DAY, x509.random_serial_number()
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), serial, start, end)
        for each in extensions:
            is_critical = not isinstance(each, x509.UnrecognizedExtension)
            builder = builder.add_extension(each, critical=is_critical)
        return builder.sign(self._key, hashes.SHA256())

    def _entry(self, digest, signature, certificate):
        """The only entry of the log, so its own hash is the tree's."""
        signer = {"content": _text(certificate.public_bytes(Encoding.PEM))}
        spec = {
            "data": {"hash": {"algorithm": "sha256", "value": digest.hex()}},
            "signature": {"content": _text(signature), "publicKey": signer},
        }
        body = _canonical({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": spec})
        when, top = int((self._now - _DAY).timestamp()), hashlib.sha256(b"\0" + body).digest()
        promise = {"body": _text(body), "integratedTime": when, "logID": self._log_id.hex()}
        promised = _sign(self._log, _canonical(promise | {"logIndex": 0}))
        note = f"log.invalid - 1\n1\n{_text(top)}\n"
        note += f"\n— log.invalid {_text(self._log_id[:4] + _sign(self._log, note.encode()))}\n"
        return {
            "logId": {"keyId": _text(self._log_id)},
            "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
            "integratedTime": str(when),
            "inclusionPromise": {"signedEntryTimestamp": _text(promised)},
            "inclusionProof": {
                "rootHash": _text(top),
                "treeSize": "1",
                "checkpoint": {"envelope": note},
            },
            "canonicalizedBody": _text(body),
        }
