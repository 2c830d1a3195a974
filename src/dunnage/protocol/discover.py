"""What a kind finds in an existing tree, for `new` to write a definition from."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dunnage.errors import Location, Problem

_SAMPLES = re.compile(r"(?i)_?(examples?|samples?|tests?|(test[-_]?)?fixtures?|testdata|e2e)")
_ENVIRONMENT = re.compile(r"(?i)(non-?|pre-?)?(prod|production|prd|dev|development|stag\w+|qa|uat)")
_FOREIGN = ("node_modules", "__pycache__", "site-packages")


@dataclass(frozen=True)
class MissingInput:
    """A required input that nothing supplies."""

    name: str
    type: str = "string"
    description: str = ""
    sensitive: bool = False


@dataclass(frozen=True)
class EngineSign:
    name: str
    reason: str
    version: str | None = None


@dataclass(frozen=True)
class DraftEntry:
    """An item of a list in the definition."""

    text: str
    """As one line of YAML."""
    comment: str
    is_active: bool = False
    """If not, it is written as a comment too."""


@dataclass
class ComponentDraft:
    """One component that `new` will write."""

    folder: Path
    may_be_module: bool = False
    """Nothing shows that it is run by itself. Beside another kind's drafts, it is left out."""
    description: str = ""
    wanted: list[MissingInput] = field(default_factory=list)
    defaulted: set[str] = field(default_factory=set)
    """Inputs whose default a Zarf variable of the same name would replace."""
    engine: EngineSign | None = None
    programs: dict[str, Location] = field(default_factory=dict)
    pass_env: dict[str, str] = field(default_factory=dict)
    """Each name or pattern, with what needs it."""
    needs: dict[Path, Location] = field(default_factory=dict)
    """Directories within other components."""
    states: dict[Path, str] = field(default_factory=dict)
    """Local state files, each with the name of its part of the component."""
    downloads: list[DraftEntry] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)


@dataclass
class Discovered:
    drafts: list[ComponentDraft] = field(default_factory=list)
    claimed: set[Path] = field(default_factory=set)
    """Directories that its drafts use, and that no other kind may make a component of."""
    passed_over: dict[Path, str] = field(default_factory=dict)
    """Directories with code that nothing uses, each with why it is no component."""
    problems: list[Problem] = field(default_factory=list)


@dataclass
class Converted:
    """A definition that was translated from another tool's file."""

    source: Path
    name: str
    files: dict[Path, str]
    """The text of each file to write. The definition is the first."""
    components: dict[str, str]
    """The source of each."""
    variables: list[str]
    notes: list[str]
    """All that was left out or works differently, each with what to do."""


def folders_below(top: Path) -> Iterator[Path]:
    """`top` too, and nothing hidden."""
    for parent, names, _ in os.walk(top):
        names[:] = sorted(name for name in names if name[0] != "." and name not in _FOREIGN)
        yield Path(parent)


def is_sample(folder: Path, top: Path) -> bool:
    """Whether it lies among examples or tests. Beside `prod`, `test` is an environment."""
    for each in (folder, *folder.parents)[: len(folder.relative_to(top).parts)]:
        if _SAMPLES.fullmatch(each.name):
            beside = (path.name for path in each.parent.iterdir())
            if each.name.lower() != "test" or not any(map(_ENVIRONMENT.fullmatch, beside)):
                return True
    return False
