"""Git-ignored files that a module needs. They stop `create`, so that none is dropped in silence."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from dunnage.errors import Location, Problem
from dunnage.kinds.terraform.pack import command_paths
from dunnage.kinds.terraform.pack.referenced_files import FileReferences
from dunnage.sources.ignore_file import Exclusions

CODE = re.compile(r"[^.].*\.(tf|tofu)(\.json)?")
AUTOMATIC_VALUES = re.compile(r"(terraform|.*\.auto)\.tfvars(\.json)?")
# Editors, interpreters and desktops leave these everywhere, and no code depends on them.
_LITTER = re.compile(
    r"\.DS_Store|Thumbs\.db|__pycache__|\.(mypy|pytest|ruff)_cache|\.idea|\.vscode|.*(\.sw[op]|~)"
)


class Omissions:
    """Sorts `left_out`, the git-ignored paths that choosing the files came upon."""

    def __init__(self, exclusions: Exclusions, left_out: Iterable[Path]) -> None:
        self._exclusions = exclusions
        self.left_out = sorted({path for path in left_out if not _LITTER.fullmatch(path.name)})
        self._needed: dict[Path, tuple[str, Location | None]] = {}

    def check_engine(self, modules: Iterable[Path], roots: Iterable[Path], place: Location) -> None:
        """The engine reads the code of every module, and the automatic values of a root module."""
        modules, roots = set(modules), set(roots)
        for path in self.left_out:
            is_code = path.parent in modules and CODE.fullmatch(path.name)
            if is_code or (path.parent in roots and AUTOMATIC_VALUES.fullmatch(path.name)):
                self._needed.setdefault(path, ("the engine reads it", place))

    def check_mentions(self, mentions: FileReferences) -> None:
        read = {path: mention.location for path, mention in mentions.read.items()}
        self.check_paths(read, written=mentions.written)

    def check_paths(self, read: Mapping[Path, Location], written: Iterable[Path] = ()) -> None:
        """`read` are the files and directories that the code names."""
        for path, location in read.items():
            if (top := self._exclusions.git_ignored(path)) and not _LITTER.fullmatch(top.name):
                self._needed.setdefault(top, ("the code reads it", location))
        for path in set(self.left_out).difference(written):
            if folder := next((each for each in path.parents if each in read), None):
                self._needed.setdefault(path, ("the code reads its directory", read[folder]))

    def check_texts(self, texts: Mapping[Location, str], written: Iterable[Path] = ()) -> None:
        """For values and settings whose paths are not followed, a file's name has to tell."""
        files = [path for path in set(self.left_out).difference(written) if path.is_file()]
        for location, text in texts.items() if files else ():
            code = "\n".join(line for _, line in command_paths.code_lines(text))
            names = set(re.findall(r"""["'/= ]([^"'/=\s]+)(?=["'])""", code))
            for path in (each for each in files if each.name in names):
                self._needed.setdefault(path, ("the code names it", location))

    def problems(self) -> Iterator[Problem]:
        detail = "Without it, a deploy would not do what the engine does in this directory."
        for path, (why, location) in sorted(self._needed.items()):
            fault = f"is not packed because git ignores it, but {why}"
            yield self._exclusions.undecided(path, fault, detail, location)

    def note(self) -> str | None:
        """What is left out, for `create` to say."""
        names = [self._exclusions.show(path) for path in self.left_out]
        more = f" and {len(names) - 5} more" if names[5:] else ""
        return f"Leaving out what git ignores: {', '.join(names[:5])}{more}" if names else None
