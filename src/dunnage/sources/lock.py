"""`dunnage.lock`: the version and digest of all that a build fetched, and no addresses."""

from __future__ import annotations

from pathlib import Path

from pydantic import ValidationError

from dunnage import disk, versioning
from dunnage.definition.document import dump_yaml, read_document
from dunnage.definition.models import Text
from dunnage.errors import DunnageError, Location, Problem
from dunnage.frozen import Frozen

LOCK_FILE = "dunnage.lock"
_HEADER = "# Written by `dunnage create`. Commit it; `create --locked` refuses to differ from it.\n"


class Pin(Frozen):
    role: str
    """`engine`, `tool`, `provider` or `module`."""
    name: Text
    platform: str = ""
    version: Text = ""
    digest: str
    """With its scheme: `sha256:…` or `h1:…`."""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.role, self.name, self.version, self.platform)))


class _LockFile(Frozen):
    format: int
    fetched: tuple[Pin, ...] = ()


class Lock:
    """The pins that a build starts from, and those that it ends with."""

    def __init__(self, before: tuple[Pin, ...] = ()) -> None:
        self._before = before
        self._after: set[Pin] = set()

    @classmethod
    def read(cls, path: Path) -> Lock:
        if not path.exists():
            return cls()
        remedy = "Restore it from version control, or write it afresh with `create --upgrade`."
        data = read_document(path).data
        versioning.refuse_newer(data, versioning.LOCK_FILE, "the lock file", Location(str(path)))
        try:
            stored = _LockFile.model_validate(data)
        except ValidationError as error:
            raise DunnageError(
                "this is not a lock file", remedy=remedy, location=Location(str(path))
            ) from error
        return cls(stored.fetched)

    @classmethod
    def afresh(cls, path: Path) -> Lock:
        """To replace the file, which may be damaged, but not a later dunnage's."""
        try:
            cls.read(path)
        except versioning.NewerFormat:
            raise
        except DunnageError:
            pass
        return cls()

    def pinned(self, role: str, name: str) -> tuple[Pin, ...]:
        """What the last build used. Prefer it while the definition still allows it."""
        return tuple(pin for pin in self._before if (pin.role, pin.name) == (role, name))

    def add(self, pin: Pin) -> None:
        self._after.add(pin)

    def differences(self, path: Path) -> list[Problem]:
        problems = []
        remedy = "If the change is wanted, run `create` without --locked and review the lock file."
        location = Location(str(path))
        changed = set()
        for pin in _in_order(self._after - set(self._before)):
            earlier = [old for old in self.pinned(pin.role, pin.name) if old not in self._after]
            changed.update(earlier)
            detail = "\n".join(
                [f"locked: {old.version} {old.digest}" for old in earlier]
                + [f"found:  {pin.version} {pin.digest}"]
            )
            verdict = "differs from" if earlier else "is not in"
            problems.append(Problem(f"{pin} {verdict} the lock file", detail, remedy, location))
        for pin in _in_order(set(self._before) - self._after - changed):
            problems.append(Problem(f"{pin} is locked, and no longer used", "", remedy, location))
        return problems

    def write(self, path: Path) -> None:
        pins = [pin.model_dump(exclude_defaults=True) for pin in _in_order(self._after)]
        text = _HEADER + dump_yaml({"format": versioning.LOCK_FILE, "fetched": pins})
        # A checkout on Windows has changed the line ends, and nothing else.
        if not path.exists() or disk.decode(path.read_bytes()).replace("\r\n", "\n") != text:
            with disk.replacing(path, mode=0o644) as stream:
                stream.write(text.encode())


def _in_order(pins: set[Pin]) -> list[Pin]:
    return sorted(pins, key=lambda pin: (pin.role, pin.name, pin.platform, pin.version, pin.digest))
