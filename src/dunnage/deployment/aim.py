"""The flags that aim one plan or deploy. A rollback does not repeat them."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any

from dunnage.errors import DunnageError
from dunnage.frozen import Frozen


class Aim(Frozen):
    """`packager/options.py` describes the flags under the same names."""

    with_dependencies: bool = False
    with_dependents: bool = False
    changed: bool = False
    targets: tuple[str, ...] = ()
    replace: tuple[str, ...] = ()
    refresh_only: bool = False
    unchanged: tuple[str, ...] = ()
    """The nodes that `changed` was found to leave out."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Aim:
        aim = cls(**{name: options[name] for name in cls.model_fields if options.get(name)})
        for is_given, flags in (
            (aim.refresh_only and aim.replace, "--refresh-only and --replace"),
            (aim.refresh_only and aim.changed, "--refresh-only and --changed"),
            (aim.targets and aim.changed, "--target and --changed"),
        ):
            if is_given:
                raise DunnageError(f"{flags} contradict each other", remedy="Give one of them.")
        return aim

    def check_same(self, saved: Aim) -> None:
        """Refuse flags that a saved plan was not made with. They need not be repeated."""
        if self.flags() and self.flags() != saved.flags():
            raise DunnageError(
                f"the saved plan was not made with {shlex.join(self.flags())}",
                remedy="Nothing was changed. Leave that out, or give it to `dunnage plan --out`.",
            )

    def flags(self) -> list[str]:
        """The arguments as they are typed."""
        switches = ("with_dependencies", "with_dependents", "changed", "refresh_only")
        return [
            *(f"--{name.replace('_', '-')}" for name in switches if getattr(self, name)),
            *(word for each in self.targets for word in ("--target", each)),
            *(word for each in self.replace for word in ("--replace", each)),
        ]
