"""The key with which a Package's pod opens the store of its namespace, if that is encrypted."""

from __future__ import annotations

from contextlib import AbstractContextManager

from dunnage.controller.job.secrets import Absent, Secrets
from dunnage.errors import DunnageError
from dunnage.process.redaction import Redactor
from dunnage.secret_names import is_private_key
from dunnage.state.encryption import identities


def using_identity(secrets: Secrets, redactor: Redactor) -> AbstractContextManager[None]:
    """Use the identity in the namespace's Secret, if it has one. No child process sees it."""
    try:
        text = secrets.text(identities.POD_SECRET, identities.POD_SECRET_KEY, "an encrypted store")
    except Absent:
        return identities.using(None)
    if not is_private_key(text):  # it would be taken for a path
        raise DunnageError(
            f"the Secret {identities.POD_SECRET} does not hold a private key",
            remedy=f"Put an age identity under its key `{identities.POD_SECRET_KEY}`.",
        )
    redactor.add(*identities.key_lines(text))
    return identities.using(text)
