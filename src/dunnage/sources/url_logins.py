"""Removing logins and secret parameters from one address, in any form that a download takes."""

from __future__ import annotations

import re

from dunnage.process.redaction import without_url_secrets
from dunnage.secret_names import is_secret_name

# Over HTTP a lone user name is a token, however short it is.
_HTTP_LOGIN = re.compile(r"^((?:\w+::)?https?://)(?:[^/]*|[^/:]*:(?!\d+/)[^?]*)@")


def without_secrets(address: str) -> str:
    """The address without its login and its secret parameters. It need not have a scheme."""
    place, _, query = without_url_secrets(_HTTP_LOGIN.sub(r"\1", address)).partition("?")
    kept = [each for each in query.split("&") if not is_secret_name(each.partition("=")[0])]
    return f"{place}?{'&'.join(kept)}" if any(kept) else place
