"""What a registry holds before a push, and whether it will take the rest."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from dunnage.errors import DunnageError, Interrupted, Problem
from dunnage.oci.connection import RegistryConnection
from dunnage.oci.errors import CannotPush, Denied, UnknownRepository
from dunnage.oci.registry import Repository
from dunnage.oci.transfers import together
from dunnage.sources import http


class Destination:
    """A registry that images are to be pushed to. Call `digest_of` for each, and then `check`.

    No answer to a read settles whether a push will work. Quay, Docker Hub and Artifactory deny a
    repository that a push would create, as they do to a wrong login. GHCR calls it unknown, as ECR
    and Google's registry do one that must be created first. Only opening an upload tells.
    """

    def __init__(self, connection: RegistryConnection) -> None:
        self._connection = connection
        self._denied: set[str] = set()
        self._absent: dict[str, str] = {}
        """For each repository, one tag or digest that it lacks."""

    def digest_of(self, path: str, version: str) -> str | None:
        """Return the digest that a tag or digest refers to, or None if it seems to be absent."""
        for for_push in (True, False):  # a read-only login may be refused the push scope
            with suppress(Denied):
                if not (found := Repository(self._connection, path, for_push).digest_of(version)):
                    self._absent[path] = version
                return found
        self._denied.add(path)
        return None

    def check(self, *, repositories: bool) -> None:
        """Raise if a denial was real, and with `repositories`, if one must be created first."""
        doubtful = sorted(self._denied.union(self._absent if repositories else ()))
        failures = dict(zip(doubtful, together(self._failure, doubtful), strict=True))
        if refused := {path: each for path, each in failures.items() if each}:
            first = next(iter(refused.values()))
            summary = f"{self._connection.host} takes no push to {', '.join(refused)}"
            detail = f"{first.summary}\n{first.detail}".strip()
            raise CannotPush.of([replace(first, summary=summary, detail=detail)])

    def _failure(self, path: str) -> Problem | None:
        repository = Repository(self._connection, path, for_push=True)
        try:
            if path in self._denied or self._is_unknown(repository):
                repository.check_push()
        except Interrupted:
            raise
        except DunnageError as error:
            return error.problems[0]
        return None

    def _is_unknown(self, repository: Repository) -> bool:
        """Ask with GET, since the answer to a HEAD has no body that says what is missing."""
        try:
            repository.manifest(self._absent[repository.path])
        except (http.NotFound, Denied) as error:
            return isinstance(error, UnknownRepository | Denied)
        return False
