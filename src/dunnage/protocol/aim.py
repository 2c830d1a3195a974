"""Limiting one part's plan to some of its resources, or to its state."""

from __future__ import annotations

from dunnage.frozen import Frozen


class ResourceAim(Frozen):
    """What `--target`, `--replace` and `--refresh-only` ask of one part."""

    targets: tuple[str, ...] = ()
    replace: tuple[str, ...] = ()
    refresh_only: bool = False

    @property
    def limits(self) -> tuple[str, ...]:
        """The flags that keep the plan from doing all that the code asks for."""
        targets = (f"--target {each}" for each in self.targets)
        return (*targets, *["--refresh-only"] * self.refresh_only)
