"""Uploading bundled Git LFS files by the batch API, so that a deploy needs no git-lfs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from dunnage import limits
from dunnage.errors import DunnageError
from dunnage.network.tls import new_context
from dunnage.process.stop import Stop
from dunnage.sources import http

_MEDIA_TYPE = "application/vnd.git-lfs+json"
_PER_REQUEST = 100
_NOT_SERVED = (404, 501)


def lfs_files(packed: Path) -> list[Path]:
    """The files of a packed repository, each named by its SHA-256."""
    found = packed.glob("lfs/objects/*/*/*")
    return sorted(each for each in found if re.fullmatch(r"[0-9a-f]{64}", each.name))


@dataclass(frozen=True)
class LfsServer:
    repository: str
    """Its URL, as this machine reaches it."""
    address: str
    """The server's own address. It differs from that in `repository` if there is a tunnel."""
    login: tuple[str, str] = field(repr=False)
    insecure: bool
    stop: Stop

    def lacking(self, files: Sequence[Path]) -> list[Path] | None:
        """None if the server has no such repository, or does not serve LFS."""
        with self._client() as client:
            answers = self._ask(client, "download", files)
        if answers is None:
            return None
        return [each for each in files if "download" not in answers.get(each.name, {})]

    def upload(self, files: Sequence[Path]) -> bool:
        """Send those that it lacks. False if it has no such repository, or does not serve LFS."""
        with self._client() as client:
            for file in files:  # one at a time, since permission for an upload expires
                if (answers := self._ask(client, "upload", [file])) is None:
                    return False
                actions = answers.get(file.name, {})
                if "upload" in actions:
                    with file.open("rb") as stream:
                        self._follow(client, "PUT", actions["upload"], content=stream)
                if "upload" in actions and "verify" in actions:
                    self._follow(client, "POST", actions["verify"], json=_described(file))
        return True

    def _ask(
        self, client: httpx.Client, operation: str, files: Sequence[Path]
    ) -> dict[str, dict[str, Any]] | None:
        """The actions that the server offers for each file."""
        url = f"{self.repository.removesuffix('.git')}.git/info/lfs/objects/batch"
        headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE}
        found = {}
        for start in range(0, len(files), _PER_REQUEST):
            self.stop.check()
            objects = list(map(_described, files[start : start + _PER_REQUEST]))
            body = {"operation": operation, "transfers": ["basic"], "objects": objects}
            answer = client.post(url, json=body, headers=headers, auth=self.login)
            if answer.status_code in _NOT_SERVED:
                return None
            for each in limits.load_json(answer.raise_for_status().content, url)["objects"]:
                if operation == "upload" and each.get("error"):
                    raise ValueError(each["error"]["message"])
                found[each["oid"]] = each.get("actions") or {}
        return found

    def _follow(
        self, client: httpx.Client, method: str, action: dict[str, Any], **body: Any
    ) -> None:
        """The login goes only to the git server. Another host gets what the server gave for it."""
        own, url = httpx.URL(self.repository), httpx.URL(action["href"])
        if _origin(url) == _origin(httpx.URL(self.address)):
            url = url.copy_with(scheme=own.scheme, host=own.host, port=own.port)
        kind = _MEDIA_TYPE if "json" in body else "application/octet-stream"
        headers = httpx.Headers({"Accept": _MEDIA_TYPE, "Content-Type": kind})
        headers.update(action.get("header") or {})
        headers.pop("Transfer-Encoding", None)  # the length is known
        if _origin(url) == _origin(own) and "Authorization" not in headers:
            body["auth"] = self.login
        client.request(method, url, headers=headers, **body).raise_for_status()

    @contextmanager
    def _client(self) -> Iterator[httpx.Client]:
        try:
            with http.client(verify=new_context(verify=False) if self.insecure else None) as client:
                yield client
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError) as error:
            raise DunnageError(
                f"the git server failed on the Git LFS files of {self.repository}",
                detail=http.without_credentials(str(error).partition("\n")[0]),
                remedy="Check its LFS settings and free space, and deploy again.",
            ) from None


def _described(file: Path) -> dict[str, Any]:
    return {"oid": file.name, "size": file.stat().st_size}


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
