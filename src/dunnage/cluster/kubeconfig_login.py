"""Who a kubeconfig's user is to the server: its token or certificate, and whom it impersonates."""

from __future__ import annotations

import base64
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from dunnage.cluster.credential_plugin import Issued, plugin_for
from dunnage.cluster.kubeconfig_entries import Selection, UserEntry, read_named_file, unusable
from dunnage.errors import DunnageError

_TOKEN_FILE_SECONDS = 50  # well within the time that a kubelet leaves between renewal and expiry
_REPLACED_PROVIDERS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


class Login:
    """A user's credentials, in kubectl's order: those in the file win over a plugin's."""

    def __init__(self, chosen: Selection, read: Callable[[str], dict[str, Any]]) -> None:
        """`read` reads a kubeconfig file."""
        self._user = user = chosen.user
        self._issued = Issued(user.token, user.certificate(), 0)
        self.basic = basic(user.username, user.password) if user.username else ""
        has_token = user.token or user.token_file or self.basic
        self._plugin, self._oidc = None, None
        if user.exec and not (has_token or self._issued.certificate):
            self._plugin = plugin_for(user.exec, chosen.cluster)
        if provider := user.auth_provider:
            if provider.name != "oidc":
                plugin = _REPLACED_PROVIDERS.get(provider.name, "a credential plugin")
                raise DunnageError(
                    f"the kubeconfig uses the auth-provider '{provider.name}', which kubectl and "
                    "Helm do not have",
                    remedy=f"Get a kubeconfig that runs {plugin} under `exec`.",
                )
            if not has_token:
                from dunnage.cluster.oidc import OidcLogin

                self._oidc = OidcLogin(chosen.user_file, chosen.user_name, read)

    def current(self) -> Issued:
        if self._plugin:
            return self._plugin.current()
        if self._oidc:
            return Issued(self._oidc.token(), self._issued.certificate)
        if self._user.token_file and self._issued.expires < time.time():
            until = time.time() + _TOKEN_FILE_SECONDS
            self._issued = Issued(self._token_in_file(), self._issued.certificate, until)
        return self._issued

    def _token_in_file(self) -> str:
        """Read the token file. While it is missing or empty, the last token stays in use."""
        try:
            if token := read_named_file(self._user.token_file).strip():
                return token
            raise unusable(f"The token file {self._user.token_file} is empty.")
        except DunnageError:
            if self._issued.token:
                return self._issued.token
            raise

    def forget(self, refused: Issued) -> None:
        if self._plugin:
            self._plugin.forget(refused)


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def impersonation(user: UserEntry) -> Iterator[tuple[str, str]]:
    """Yield the headers. Each group, and each extra value, needs a header of its own."""
    if user.as_user:
        yield "Impersonate-User", user.as_user
    if user.as_uid:
        yield "Impersonate-Uid", user.as_uid
    yield from (("Impersonate-Group", group) for group in user.as_groups)
    for key, values in user.as_user_extra.items():
        name = "Impersonate-Extra-" + quote(key, safe="!#$&'*+^`|")
        yield from ((name, value) for value in values or ())


def checked(name: str, value: str) -> tuple[str, str]:
    """Refuse a header that HTTP cannot carry. The library's own error would quote it."""
    if any(character < " " and character != "\t" for character in value):
        raise unusable(f"Its user's {name} header would hold a line break or control character.")
    return name, value
