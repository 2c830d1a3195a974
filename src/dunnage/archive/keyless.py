"""Checking a keyless signature offline: cosign compares its certificate with a trusted root."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Self

from dunnage import disk, host, limits
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen

_BUNDLE_KEYS = ("mediaType", "verificationMaterial", "messageSignature")


class KeylessSigner(Frozen):
    """Who must have signed a package, by the certificate in its signature. Give it as `key`."""

    identity: str = ""
    """The certificate's email address or URI."""
    identity_regexp: str = ""
    issuer: str = ""
    """The OIDC issuer that vouched for that identity."""
    issuer_regexp: str = ""
    trusted_root: str | Path = ""
    """The file of a Sigstore trusted root, or its JSON text."""
    insecure_ignore_tlog: bool = False
    """Accept a signature that has no proof from a transparency log."""
    use_signed_timestamps: bool = False
    """Require a timestamp authority's timestamp. One that the signature has is always checked."""

    def __str__(self) -> str:
        issuer = self.issuer or self.issuer_regexp
        return f"{self.identity or self.identity_regexp} from {issuer}"

    @classmethod
    def remembered_in(cls, text: str) -> Self | None:
        """Read what a deployment remembers, which is this as JSON or else a PEM public key."""
        return cls.model_validate_json(text) if text.startswith("{") else None

    def complete(self) -> Self:
        """Check the settings, and return them with the trusted root's text in place of its file."""
        for flag, given in (
            ("--certificate-identity", (self.identity, self.identity_regexp)),
            ("--certificate-oidc-issuer", (self.issuer, self.issuer_regexp)),
        ):
            if sum(map(bool, given)) != 1:
                raise DunnageError(
                    f"checking a keyless signature needs one of {flag} and {flag}-regexp",
                    remedy="Give exactly one. The package's author can tell you its value.",
                )
        if not (root := str(self.trusted_root)):
            raise DunnageError(
                "checking a keyless signature needs --trusted-root",
                detail="dunnage holds no copy of Sigstore's public root, and does not fetch one.",
                remedy="Where there is a network, write the file with `dunnage tools trusted-root "
                "create --with-default-services --out FILE`.",
            )
        is_text = root.lstrip().startswith("{")
        place = "the trusted root" if is_text else root
        try:
            data = limits.load_json(
                root if is_text else disk.read_text(host.typed_path(root)), place
            )
        except ValueError:
            data = None
        if not isinstance(data, dict) or "trustedroot" not in str(data.get("mediaType")):
            raise DunnageError(
                f"{place} is not a Sigstore trusted root",
                remedy="Name the JSON file that `dunnage tools trusted-root create` writes.",
            )
        text = json.dumps(data, sort_keys=True, separators=(",", ":"))
        return self.model_copy(update={"trusted_root": text})

    def check(self, bundle: bytes | None, definition: bytes, shown_as: str) -> None:
        """Refuse a bundle that this signer did not make for `definition`. Call `complete` first."""
        from dunnage.archive import cosign

        if (kept := _keyless_part(bundle)) is None:
            raise DunnageError(
                f"{shown_as} has no keyless signature, and one by {self} is required",
                remedy="If its author signs with a key, give that with --key.",
            )
        stamps = kept["verificationMaterial"].get("timestampVerificationData")
        flags = {
            "certificate-identity": self.identity,
            "certificate-identity-regexp": self.identity_regexp,
            "certificate-oidc-issuer": self.issuer,
            "certificate-oidc-issuer-regexp": self.issuer_regexp,
            "insecure-ignore-tlog": self.insecure_ignore_tlog and "true",
            "use-signed-timestamps": (self.use_signed_timestamps or bool(stamps)) and "true",
        }
        # As in Zarf, a certificate needs no entry in a certificate transparency log.
        arguments = [
            "verify-blob",
            "--bundle=bundle",
            "--trusted-root=root",
            "--insecure-ignore-sct",
        ]
        arguments += ["--offline", "--rekor-url=", *(f"--{k}={v}" for k, v in flags.items() if v)]
        files = {"bundle": json.dumps(kept).encode(), "root": str(self.trusted_root).encode()}
        cosign.run(
            [*arguments, "blob"],
            files | {"blob": definition},
            None,
            f"the signature of {shown_as} is not a valid one by {self}",
            "Do not use this package. Check the identity, the issuer and the trusted root with its "
            "author, or get a fresh copy.",
        )


def has_certificate(material: Any) -> bool:
    """Whether a bundle's `verificationMaterial` is that of a keyless signature."""
    return isinstance(material, dict) and bool(
        {"certificate", "x509CertificateChain"} & material.keys()
    )


def _keyless_part(bundle: bytes | None) -> dict[str, Any] | None:
    """Only the keys of a Sigstore bundle.

    Given any other, cosign would read the file in its older format, which may name its own key.
    """
    try:
        data = limits.load_json(bundle or b"", "the signature")
        kept = {key: data[key] for key in _BUNDLE_KEYS}
    except (ValueError, KeyError, TypeError):
        return None
    return kept if has_certificate(kept["verificationMaterial"]) else None
