"""`dunnage.lock`: the version and digest of all that a build fetched, and no addresses."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from dunnage import disk, formats
from dunnage.definition.document import dump_yaml, read_document
from dunnage.definition.models import Text
from dunnage.errors import DunnageError, Location, Problem
from dunnage.events import Emit, Warned
from dunnage.frozen import Frozen
from dunnage.sources.logins import without_secrets

LOCK_FILE = "dunnage.lock"
_HEADER = "# Written by `dunnage create`. Commit it; other content needs `create --upgrade`.\n"
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# They differ in each presigned URL of one file.
_SIGNING_PARAMETER = re.compile(r"(?i)(?<=[?&])(x-(amz|goog)-[\w-]+|expires|s[et]|sk[et])=[^&]*&?")
_PROGRAM_ROLES = ("engine", "tool", "provider", "library")
_ROLES_ONLY_IF_COMPLETE = ("chart", "values", "manifest", "import")


class Pin(Frozen):
    role: str
    """What was fetched, such as `engine`, `provider`, `module`, `image`, `file` or `chart`."""
    name: Text
    platform: str = ""
    version: Text = ""
    digest: str
    """With its scheme: `sha256:…` or `h1:…`."""
    request: Text = ""
    """A hash of the address, where the name and version do not say what was asked for."""
    variant: Text = ""
    """The flavor and architecture of the build that added it. Other builds leave it in the file."""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.role, self.name, self.version, self.platform)))

    def is_for(self, other: Pin) -> bool:
        """Whether both pins are for the same request, so that their content must be the same."""
        if (self.role, self.platform) != (other.role, other.platform):
            return False
        if self.request and other.request:
            return self.request == other.request
        # A git module's version is the commit that its ref led to, and not what was asked for.
        versions = (self.version, other.version)
        are_commits = self.role == "module" and all(map(_COMMIT.fullmatch, versions))
        return self.name == other.name and (self.version == other.version or are_commits)


def request_of(address: str, *more: str) -> str:
    """Hash an address for `Pin.request`. A new login or presigned URL does not change it."""
    public = _SIGNING_PARAMETER.sub("", without_secrets(address)).rstrip("?&")
    return "sha256:" + hashlib.sha256("\0".join((public, *more)).encode()).hexdigest()[:16]


class _LockDocument(Frozen):
    format: int
    complete: bool = False
    """It lists charts, manifests, values files and imports too."""
    fetched: tuple[Pin, ...] = ()


class LockFile:
    """The pins that a build starts from, and those that it ends with."""

    def __init__(
        self, before: tuple[Pin, ...] = (), path: Path | None = None, *, complete: bool = True
    ) -> None:
        """Without a `path`, no lock file is enforced: neither this one nor a nested package's."""
        self._before, self._path, self._complete = before, path, complete
        self._after: set[Pin] = set()
        self._nested: list[LockFile] = []
        self.variant = ""
        """The flavor and architecture of this build."""
        self.warn_instead: Emit | None = None
        """If set, other content is reported to it and packed, and the old pin stays."""

    @classmethod
    def read(cls, path: Path) -> LockFile:
        if not path.exists():
            return cls((), path)
        remedy = "Restore it from version control, or rewrite it with `create --upgrade`."
        data = read_document(path).data
        formats.refuse_newer(data, formats.LOCK_FILE, "the lock file", Location(str(path)))
        try:
            stored = _LockDocument.model_validate(data)
        except ValidationError as error:
            raise DunnageError(
                "this is not a lock file", remedy=remedy, location=Location(str(path))
            ) from error
        return cls(stored.fetched, path, complete=stored.complete)

    @classmethod
    def afresh(cls, path: Path) -> LockFile:
        """Start an empty lock, to replace a file that may be damaged but not one that is newer."""
        try:
            cls.read(path)
        except formats.NewerFormat:
            raise
        except DunnageError:
            pass
        return cls()

    def nest(self, path: Path) -> None:
        """Also enforce a nested package's lock file, for whatever this one has no pin for."""
        if self._path:
            self._nested.append(LockFile.read(path))

    def pinned(self, role: str, name: str) -> tuple[Pin, ...]:
        """Return the pins of the last build, to be preferred while the definition allows them."""
        return tuple(pin for pin in self._before if (pin.role, pin.name) == (role, name))

    @property
    def added(self) -> list[Pin]:
        return _in_order(self._after)

    def add(self, pin: Pin) -> None:
        """Record content that the definition itself fixes: by a checksum, or as a local file."""
        self._after.add(pin)

    def enforce(self, pin: Pin, *, keep_with: str = "") -> None:
        """Record a download, and refuse it if the lock file has other content for it.

        `keep_with` says how to go on with the locked content, if there is a way.
        """
        lock, locked = self._locked(pin)
        is_commit = pin.role == "module" and _COMMIT.fullmatch(pin.version)
        if not locked or any(
            old.digest == pin.digest or (is_commit and old.version == pin.version) for old in locked
        ):
            self.add(pin)
            return
        problem = Problem(
            f"the {pin} differs from the lock file",
            "\n".join([f"The lock file is {lock._path}.", _compared(locked, pin)]),
            "Its source has changed since it was locked. If you trust the new content, accept it "
            f"with `dunnage create --upgrade`. {keep_with}".strip(),
        )
        if not self.warn_instead:
            raise DunnageError.of([problem])
        self.warn_instead(Warned(problem=replace(problem, severity="warning")))
        self._after.update(locked)

    def pins_for(self, pin: Pin) -> list[Pin]:
        """Return what is locked for the same request."""
        return self._locked(pin)[1]

    def digests_for(self, pin: Pin) -> list[str]:
        """Return the digests that are locked for the same request."""
        return sorted(old.digest for old in self._locked(pin)[1])

    def _locked(self, pin: Pin) -> tuple[LockFile, list[Pin]]:
        for lock in (self, *self._nested):
            if locked := [old for old in lock._before if old.is_for(pin)]:
                return lock, locked
        return self, []

    def differences(self, path: Path) -> list[Problem]:
        """Return all that `write` would change, for `--locked`."""
        problems = []
        remedy = "If the change is wanted, run `create` without --locked and review the lock file."
        location = Location(str(path))
        before = set(map(_content, self._before))
        after = set(map(_content, self._to_write()))
        changed = set()
        for pin in _in_order(after - before):
            earlier = [
                old
                for old in _in_order(before - after)
                if (old.role, old.name) == (pin.role, pin.name)
            ]
            changed.update(earlier)
            summary = f"{pin} {'differs from' if earlier else 'is not in'} the lock file"
            problem = Problem(summary, _compared(earlier, pin), remedy, location)
            could_list = self._complete or pin.role not in _ROLES_ONLY_IF_COMPLETE
            problems.append(problem if could_list else replace(problem, severity="warning"))
        for pin in _in_order(before - after - changed):
            problems.append(Problem(f"{pin} is locked, and no longer used", "", remedy, location))
        return problems

    def write(self, path: Path) -> None:
        pins = [pin.model_dump(exclude_defaults=True) for pin in _in_order(self._to_write())]
        data = {"format": formats.LOCK_FILE, "complete": True, "fetched": pins}
        text = _HEADER + dump_yaml(data)
        # A checkout on Windows has changed the line ends, and nothing else.
        if not path.exists() or disk.decode(path.read_bytes()).replace("\r\n", "\n") != text:
            with disk.replacing(path, mode=0o644) as stream:
                stream.write(text.encode())

    def _to_write(self) -> set[Pin]:
        """This build's pins, and those that only another flavor or architecture uses."""
        variants = {_content(old): old.variant for old in self._before if old.variant}
        used = {
            pin.model_copy(update={"variant": variants.get(_content(pin), self.variant)})
            if pin.role not in _PROGRAM_ROLES
            else pin
            for pin in self._after
        }
        return used | {
            old
            for old in self._before
            if old.variant not in ("", self.variant) and not any(map(old.is_for, used))
        }


def _content(pin: Pin) -> Pin:
    return pin.model_copy(update={"request": "", "variant": ""})


def _compared(locked: Iterable[Pin], found: Pin) -> str:
    rows = [*(("locked:", old) for old in locked), ("found: ", found)]
    return "\n".join(" ".join(filter(None, (word, p.version, p.digest))) for word, p in rows)


def _in_order(pins: Iterable[Pin]) -> list[Pin]:
    return sorted(pins, key=lambda p: (p.role, p.name, p.platform, p.version, p.digest, p.request))
