"""Recipients: the public keys and KMS keys to which a store is encrypted."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pyrage

from dunnage import disk, host
from dunnage.errors import DunnageError
from dunnage.secret_names import is_private_key
from dunnage.state.encryption import kms
from dunnage.state.encryption.identities import key_lines

_FORMS = (
    "Give an age public key (age1…), an SSH public key (ssh-ed25519 or ssh-rsa), the ARN of an "
    "AWS KMS key or alias, or a file with one of those on each line."
)


def read_recipients(given: Iterable[str]) -> set[str]:
    """Check what a user gave, and return each recipient in its one spelling."""
    found = set()
    for each in given:
        _refuse_private(each)
        is_file = disk.is_file(path := host.typed_path(each))
        _refuse_private(text := disk.read_text(path) if is_file else each)
        if not (lines := key_lines(text)):
            raise DunnageError(f"{each!r} holds no recipient", remedy=_FORMS)
        for number, line in enumerate(lines, 1):
            recipient = " ".join(line.split()[:2])  # an SSH key ends with a comment
            try:
                if not kms.is_arn(recipient):
                    age_recipient(recipient)
            except pyrage.RecipientError:
                what = f"entry {number} of {each}" if is_file else repr(each)
                raise DunnageError(f"{what} is not a recipient", remedy=_FORMS) from None
            found.add(recipient.lower() if recipient.startswith("AGE1") else recipient)
    return found


def age_recipient(text: str) -> Any:
    family = pyrage.ssh if text.startswith("ssh-") else pyrage.x25519
    return family.Recipient.from_str(text)


def _refuse_private(text: str) -> None:
    if is_private_key(text):
        raise DunnageError(
            "a private key was given as a recipient",
            remedy="Give its public key, which `age-keygen -y FILE` prints.",
        )
