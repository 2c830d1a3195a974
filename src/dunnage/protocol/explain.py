"""Where a part's settings come from. A kind marks what is secret, and `explain` masks it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from dunnage.errors import Location, Problem
from dunnage.frozen import Frozen
from dunnage.state.records import Target


class SettingSource(Frozen):
    """One place that offers a setting a value."""

    origin: str
    """Such as `inputs`, `varFiles`, `passEnv`, `--set` or `default`."""
    value: Any = None
    location: Location | None = None
    waiting: str | None = None
    """Why it has no value yet."""
    written: str | None = None
    """As its author wrote it, where that is a reference or an expression."""
    uses: tuple[Setting, ...] = ()
    """Each reference in it."""
    key: tuple[str | int, ...] = ()
    """Its key in the component, from which `explain` fills in the four fields above."""
    variable: str | None = None
    """A Zarf variable, which `explain` replaces with that variable's own sources."""


class Setting(Frozen):
    name: str
    source: SettingSource | None = None
    """The one that wins. None if nothing gives it a value."""
    overrode: tuple[SettingSource, ...] = ()
    sensitive: bool = False

    @classmethod
    def of(cls, name: str, sources: Sequence[SettingSource], *, sensitive: bool = False) -> Setting:
        """`sources` start with the strongest."""
        winner = sources[0] if sources else None
        return cls(name=name, source=winner, overrode=tuple(sources[1:]), sensitive=sensitive)

    @property
    def sources(self) -> tuple[SettingSource, ...]:
        return (self.source, *self.overrode) if self.source else ()


class ExplainedFile(Frozen):
    path: str
    text: str = ""
    location: Location | None = None
    waiting: str | None = None


class Configured(Frozen):
    """A provider block, or the backend."""

    name: str
    location: Location | None = None
    note: str = ""
    settings: tuple[Setting, ...] = ()


class Explained(Frozen):
    node: str = ""
    kind: str = ""
    inputs: tuple[Setting, ...] = ()
    environment: tuple[Setting, ...] = ()
    withheld: tuple[str, ...] = ()
    """Cloud settings that this shell has, and that the engine will not see."""
    generated: tuple[ExplainedFile, ...] = ()
    providers: tuple[Configured, ...] = ()
    backend: Configured | None = None
    targets: tuple[Target, ...] = ()
    problems: tuple[Problem, ...] = ()
    """What a plan would stop at, or warn of."""

    def with_settings(self, change: Callable[[Setting], Setting]) -> Explained:
        def block(old: Configured) -> Configured:
            return old.model_copy(update={"settings": tuple(map(change, old.settings))})

        update = {
            "inputs": tuple(map(change, self.inputs)),
            "environment": tuple(map(change, self.environment)),
            "providers": tuple(map(block, self.providers)),
            "backend": self.backend and block(self.backend),
        }
        return self.model_copy(update=update)
