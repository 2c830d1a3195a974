"""What is never packed, and why."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage import disk
from dunnage.archive import faults, foreign
from dunnage.errors import DunnageError, Location
from dunnage.kinds.terraform.pack.paths import is_file
from dunnage.sources.lock import LOCK_FILE

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".dunnageignore"
STATE = "it is state"
_PLAN = "it is a saved plan"

_BY_NAME = {
    r"\.git": "it is git's own data",
    r"\.terraform|\.terragrunt-cache|crash(\.\d+)?\.log": "it is the engine's working data",
    r".*\.tfstate([.~-].*)?(?<!\.tf)(?<!\.tofu)(?<!\.tf\.json)(?<!\.sh)": STATE,
    r"(.*\.)?tfplan": _PLAN,
    r"zarf-(package|init)-.*\.tar(\.zst)?(\.part\d+)?|\.partial-.*": "it is a built package",
    f"{re.escape(LOCK_FILE)}|{re.escape(IGNORE_FILE)}": "it only steers `create`",
    # `init` would ask for the modules and providers that these name.
    r".*\.(tftest|tofutest|tfquery)\.(hcl|json)": "it is a test or a query",
}
_NAMES = [(re.compile(pattern, re.DOTALL), reason) for pattern, reason in _BY_NAME.items()]
_HEAD = 4096


class Exclusions:
    """Without a `definition` folder, as for a downloaded module, no ignore file counts."""

    def __init__(self, root: Path, definition: Path | None = None, own: Iterable[Path] = ()):
        self._root, self._definition = root, definition
        self._own = {path.resolve() for path in own}
        self._patterns: dict[Path, GitIgnoreSpec | None] = {}
        self._reasons: dict[Path, str | None] = {}

    def reason(self, path: Path) -> str | None:
        """Why `path` stays out of the package, or None. Its folders must not be links."""
        if path not in self._reasons:
            self._reasons[path] = self._find_reason(path)
        return self._reasons[path]

    def _find_reason(self, path: Path) -> str | None:
        if (self._definition or self._root).is_relative_to(path):
            return None
        if inherited := self.reason(path.parent):
            return inherited
        # A downloaded root lies within the scratch folder, and is not excluded with it.
        if not self._root.is_relative_to(path):
            if path in self._own:
                return "it is dunnage's own data"
            if reason := reason_by_name(path.name) or _reason_by_content(path):
                return reason
        if self._is_ignored(path):
            return f"{IGNORE_FILE} lists it"
        if path.is_symlink() and (target := Path(os.path.realpath(path))).is_file():
            return self.reason(target)
        return None

    def _is_ignored(self, path: Path) -> bool:
        if self._definition is None:
            return False
        top = Path(os.path.commonpath([self._definition, self._root, path]))
        folders = [folder for folder in path.parents if folder.is_relative_to(top)]
        if self._definition not in folders:
            folders.append(self._definition)
        for folder in folders:  # the nearest file that has an opinion decides
            if patterns := self._patterns_in(folder):
                name = os.path.relpath(path, folder) + ("/" if path.is_dir() else "")
                if (verdict := patterns.check_file(name).include) is not None:
                    return verdict
        return False

    def _patterns_in(self, folder: Path) -> GitIgnoreSpec | None:
        if folder not in self._patterns:
            file = folder / IGNORE_FILE
            self._patterns[folder] = self._read(file) if is_file(file) else None
        return self._patterns[folder]

    def _read(self, file: Path) -> GitIgnoreSpec:
        from pathspec import GitIgnoreSpec

        name = os.path.relpath(file, self._definition)
        lines = disk.read_text(file, shown_as=name).splitlines()
        for number, line in enumerate(lines, 1):
            try:
                GitIgnoreSpec.from_lines([line])
            except (ValueError, re.error) as error:
                raise DunnageError(
                    "this is not a valid pattern",
                    remedy="Write it as you would in a .gitignore file.",
                    location=Location(name, number, line),
                ) from error
        return GitIgnoreSpec.from_lines(lines)


def reason_by_name(name: str) -> str | None:
    return next((reason for pattern, reason in _NAMES if pattern.fullmatch(name)), None)


def _reason_by_content(path: Path) -> str | None:
    """`state pull > copy` and `plan -out=x` write secrets under any name."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as stream:
            head = stream.read(_HEAD)
        if head.startswith(b"PK\x03\x04"):
            with path.open("rb") as stream, foreign.open_zip(stream) as archive:
                return _PLAN if "tfplan" in archive.namelist() else None
    except (OSError, ValueError, faults.Malformed, *foreign.DAMAGE):
        return None  # whoever copies it says what is wrong
    if not head.lstrip().startswith(b"{"):
        return None
    keys = set(re.findall(rb'"(\w+)"\s*:', head))
    if re.search(rb'"kind":\s*"DunnagePlan"', head):
        return _PLAN
    if keys >= {b"serial", b"lineage"}:
        return STATE
    if keys >= {b"format_version", b"terraform_version"} or keys >= {b"meta", b"encrypted_data"}:
        return "it is state or a plan"
    return None
