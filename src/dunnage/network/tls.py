"""Which certificates are trusted, and how strictly they are checked, as in Go's `crypto/x509`."""

from __future__ import annotations

import base64
import os
import re
import ssl
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from dunnage.errors import DunnageError

# Python's own defaults are fixed when it is built, so those of conda or a kit miss the system's.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_SYSTEM_DIRECTORIES = ("/etc/ssl/certs", "/etc/pki/tls/certs")
_ADDED_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", *_ADDED_BUNDLES)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END ", re.ASCII)
_WHOLE_CERTIFICATE = re.compile(
    r"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[A-Za-z0-9+/=\s]+-----END \1-----", re.ASCII
)


def trusted() -> ssl.SSLContext:
    """Return the context that trusts this machine's CAs. It is shared, so do not change it."""
    return _trusted(tuple(map(os.environ.get, _VARIABLES)))


@lru_cache(maxsize=4)
def _trusted(_cache_key: tuple[str | None, ...]) -> ssl.SSLContext:
    return new_context()


def new_context(authorities: str | None = None, *, verify: bool = True) -> ssl.SSLContext:
    """Build a client's context, to which the caller may add.

    `authorities` is PEM text that replaces this machine's CAs. If it holds no certificate,
    `ValueError` is raised.
    """
    # Not `create_default_context`: from Python 3.13 it refuses a CA without `keyUsage`.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Any trusted certificate may end a chain, also an intermediate CA or the server's own.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authorities is None:
        _trust_this_machine(context)
    elif not _trust(context, authorities):
        raise ValueError("there is no PEM certificate in it")
    return context


def read_bundle(path: str, setting: str) -> str:
    """Read the file of CA certificates that `setting` names."""
    try:
        text = Path(path).read_text("latin-1")
        if not text or _CERTIFICATE.search(text):  # an empty file is how to ask for none
            return text
        reason: str | None = "there is no PEM certificate in it"
    except OSError as error:
        reason = error.strerror
    raise DunnageError(
        f"cannot read certificates from {path}: {reason}",
        remedy=f"Set {setting} to a PEM file, or unset it.",
    )


def is_untrusted(error: BaseException | None) -> bool:
    """Whether a certificate that could not be verified is among the causes of `error`."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def machine_bundle(environment: Mapping[str, str]) -> str:
    """Read the system's bundle, or the one that SSL_CERT_FILE puts in its place."""
    bundle = environment.get("SSL_CERT_FILE")
    return read_bundle(bundle, "SSL_CERT_FILE") if bundle else _system_bundle()


def machine_certificates(environment: Mapping[str, str]) -> str:
    """Read that bundle and the system's directories, or those of SSL_CERT_DIR."""
    texts, directories = [machine_bundle(environment)], environment.get("SSL_CERT_DIR")
    for directory in directories.split(os.pathsep) if directories else _SYSTEM_DIRECTORIES:
        texts += _files_in(directory)
    return "\n".join(texts)


def certificates_in(text: str) -> str:
    """Return each PEM certificate of the text once, and nothing else, such as a private key."""
    return "".join(dict.fromkeys(f"{found[0]}\n" for found in _WHOLE_CERTIFICATE.finditer(text)))


def _trust_this_machine(context: ssl.SSLContext) -> None:
    texts = [machine_certificates(os.environ)]
    texts += [read_bundle(path, name) for name in _ADDED_BUNDLES if (path := os.environ.get(name))]
    _trust(context, "\n".join(texts))
    if sys.platform == "win32":
        context.load_default_certs()


def _system_bundle() -> str:
    """Read the first bundle that exists. A machine with none gets Mozilla's."""
    for path in _SYSTEM_BUNDLES:
        with suppress(OSError):
            return Path(path).read_text("latin-1")
    import certifi

    return certifi.contents()


def _files_in(directory: str) -> Iterator[str]:
    """Read every file, whatever its name. OpenSSL would find only those named by their hash."""
    with suppress(OSError):
        for entry in list(os.scandir(directory)):
            with suppress(OSError):
                if entry.is_file():
                    yield Path(entry).read_text("latin-1")


def _trust(context: ssl.SSLContext, pem: str) -> int:
    """Add each certificate once, pass over damaged ones, and return how many were added."""
    added = 0
    for body in dict.fromkeys("".join(found.split()) for found in _CERTIFICATE.findall(pem)):
        with suppress(ValueError, ssl.SSLError):
            context.load_verify_locations(cadata=base64.b64decode(body))
            added += 1
    return added
