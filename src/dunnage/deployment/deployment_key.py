"""The public key that a deployment remembers, and the packages that may be deployed over it."""

from __future__ import annotations

from dataclasses import replace

from dunnage.archive.names import BUNDLE
from dunnage.archive.package import BuiltPackage
from dunnage.deployment.settings import RunSettings
from dunnage.errors import DunnageError, Problem
from dunnage.events import Note
from dunnage.packager.verify_signature import is_signed
from dunnage.state.records import DeploymentRecord

_IN_A_PACKAGE = "In a Package resource, these are spec.source.verify and spec.source.skipVerify."


def check_deployment_key(
    package: BuiltPackage, record: DeploymentRecord | None, settings: RunSettings
) -> None:
    """Refuse a package that is signed and unverified, or that the remembered key did not sign.

    Call it once the records are read, and before any of the package runs.
    """
    checked, emit = package.verification, settings.emit
    remembered = record.verified_by if record else None
    if record and remembered and checked.key != remembered:
        if settings.keep_key or not (checked.key or checked.skipped):
            _check_remembered(package, record.name, remembered, settings)
            package.verification = replace(checked, key=remembered)
            emit(Note(text=f"The signature matches the key that {record.name} remembers"))
        elif checked.key:
            emit(Note(text=f"The given key replaces the one that {record.name} remembers"))
        else:
            summary = f"{checked.source} was not checked against the key of {record.name}"
            remedy = "The deployment still remembers that key for later packages."
            settings.warn(Problem(summary, remedy=remedy))
    elif not (checked.key or checked.skipped) and is_signed(package.contents):
        _check_without_key(package, record, settings)


def key_to_remember(package: BuiltPackage, before: DeploymentRecord | None) -> str | None:
    """The `verified_by` of the record after `package` is deployed. Only a key replaces a key."""
    checked, remembered = package.verification, before.verified_by if before else ""
    is_unchanged = before is not None and before.package.digest == package.digest
    return checked.key or (remembered if is_unchanged else remembered or "")


def _check_remembered(package: BuiltPackage, name: str, key: str, settings: RunSettings) -> None:
    from dunnage.archive import keys, signatures
    from dunnage.archive.keyless import KeylessSigner

    contents, source = package.contents, package.verification.source
    if signer := KeylessSigner.remembered_in(key):
        try:
            signer.check(contents.provenance(BUNDLE), contents.definition, source)
        except DunnageError as error:
            raise DunnageError(
                f"{name} was deployed from a package signed by {signer}, and {source} cannot be "
                "verified as one",
                detail=f"{error.problems[0].summary}\n{error.problems[0].detail}".strip(),
                remedy="Get a package from that signer. If the signer or the trusted root has "
                "changed, give the new flags. --verify never skips the check for one command.",
            ) from error
        return
    public_key = keys.parse_public(key, f"the key of {name}")
    if not is_signed(package.contents):
        fault = f"{source} is not signed"
    elif not signatures.is_signed_by(package.contents, public_key, source):
        fault = f"the signature of {source} does not match it"
    else:
        return
    raise DunnageError(
        f"{name} was deployed from a package verified with a key, and {fault}",
        detail=f"The deployment remembers the key {signatures.fingerprint(public_key)}.",
        remedy=_remedy(
            "Get a package signed with that key. If the key has changed, give the new one with "
            "--key. --verify never skips the check for one command.",
            settings,
        ),
    )


def _check_without_key(
    package: BuiltPackage, record: DeploymentRecord | None, settings: RunSettings
) -> None:
    from dunnage.archive.signatures import check_unaltered

    source = package.verification.source
    check_unaltered(package.contents, source)
    # Zarf only warns. So does a deployment that runs this very package and has no verdict on it.
    as_zarf = settings.acts_as_zarf(package)
    is_running = record and record.verified_by is None and record.package.digest == package.digest
    remedy = "Give its author's public key with --key, or skip the check with --verify never."
    remedy += " A keyless signature needs --certificate-identity in place of a key."
    if not (as_zarf or is_running):
        raise DunnageError(
            f"{source} is signed, and no key was given to check it",
            remedy=_remedy(remedy, settings),
        )
    summary = "the package is signed, and its signature was not checked"
    settings.warn(Problem(summary, remedy=_remedy(remedy, settings)))


def _remedy(for_flags: str, settings: RunSettings) -> str:
    return f"{for_flags} {_IN_A_PACKAGE}" if settings.pod else for_flags
