"""The extra rules for what is not packed from a directory of Terraform or Terragrunt code."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from dunnage.disk import is_file, real
from dunnage.sources.credential_files import PLAN, STATE, STATE_OR_PLAN, secret_in, state_by_name
from dunnage.sources.git_ignored import GitIgnored
from dunnage.sources.lock import LOCK_FILE
from dunnage.sources.walker import Walker

GIT_IGNORED = "git ignores it"
PROVIDER_LOCK = ".terraform.lock.hcl"

_BY_NAME = {
    r"\.terraform|\.terragrunt-cache|crash(\.\d+)?\.log": "it is the engine's working data",
    r"zarf-(package|init)-.*\.tar(\.zst)?(\.part\d+)?|\.partial-.*": "it is a built package",
    re.escape(LOCK_FILE): "only `create` reads it",
    # `init` would ask for the modules and providers that these name.
    r".*\.(tftest|tofutest|tfquery)\.(hcl|json)": "it is a test or a query",
}
_NAMES = [(re.compile(pattern, re.DOTALL), reason) for pattern, reason in _BY_NAME.items()]


class Exclusions(Walker):
    """The walker for Terraform and Terragrunt code."""

    def __init__(
        self,
        root: Path,
        definition: Path | None = None,
        own: Iterable[Path] = (),
        named: Iterable[Path] = (),
        *,
        ask_git: bool = False,
    ) -> None:
        super().__init__(root, definition, own, named)
        self._git = GitIgnored(root, definition or root) if ask_git else None
        self.listed: set[Path] = set()
        """What the component's own block lists. Git has no say in or below these."""

    def reason(self, path: Path) -> str | None:
        return super().reason(path) or (GIT_IGNORED if self.git_ignored(path) else None)

    def reason_without_git(self, path: Path) -> str | None:
        return super().reason(path)

    def git_ignored(self, path: Path) -> Path | None:
        """Return the ignored file or directory, if only git keeps `path` out."""
        # The lock file holds no secret, and it decides the providers' versions.
        if self._git is None or path.name == PROVIDER_LOCK:
            return None
        top = self._git.covering(path)
        if top is None and path.is_symlink() and is_file(path) and self._git.covering(real(path)):
            top = path
        if top is None or self.reason_without_git(path):
            return None
        way = (path, *path.parents)
        if any(self.is_unignored(each) for each in way[: way.index(top) + 1]):
            return None
        return top if self.listed.isdisjoint(way) else None

    def _secret_in(self, file: Path) -> str | None:
        """Logins are removed from the copy of a module's directory, so they are no obstacle."""
        return secret_in(file)

    def _never_packed(self, path: Path) -> str | None:
        by_name = (reason for pattern, reason in _NAMES if pattern.fullmatch(path.name))
        if reason := super()._never_packed(path) or state_by_name(path.name) or next(by_name, None):
            return reason
        return found if (found := secret_in(path)) in (STATE, PLAN, STATE_OR_PLAN) else None
