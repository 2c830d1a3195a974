"""What a kind of content has to do. The built-in ones have no other door."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dunnage.archive.manifest import Packed
from dunnage.errors import DunnageError, Problem
from dunnage.kinds.packing import LintContext, Linted, PackContext
from dunnage.kinds.steps import Adoption, Applied, Planned, Run
from dunnage.state.records import Desired


@dataclass(frozen=True)
class Part:
    """One node that a component's block expands to."""

    settings: Any
    """Plain data. References under the kind's `referring` keys are resolved for each step."""
    packed: Packed
    name: str = ""
    """Below the component's name. The part with none goes by the component's own."""
    needs: tuple[str, ...] = ()
    """Other parts of the same block."""
    variables: frozenset[str] | None = None
    """The Zarf variables that it may read, if not all."""
    outputs: tuple[str, ...] = ()


class Kind(ABC):
    key: ClassVar[str]
    """The component's key that holds its block."""
    settings: ClassVar[Any]
    """The block's model."""
    referring: ClassVar[tuple[str, ...]] = ()
    """The block's keys that may hold references."""
    zarf_knows: ClassVar[bool] = False
    """Zarf would skip a block that it does not know, so it is made to refuse the package."""

    @abstractmethod
    def lint(self, settings: Any, context: LintContext) -> Linted:
        """Find every problem that takes no network to find."""

    @abstractmethod
    def pack(self, settings: Any, context: PackContext) -> Packed: ...

    @abstractmethod
    def expand(self, settings: Any, packed: Packed) -> Sequence[Part]: ...

    def check(self, desired: Desired, ambient: Mapping[str, str]) -> Sequence[Problem]:
        """Find what is missing before anything runs. A value that is not known yet is None."""
        return ()

    @abstractmethod
    def plan(self, run: Run) -> Planned:
        """Plan to apply, or under the verb `plan-destroy` to remove. Change no target."""

    @abstractmethod
    def apply(self, run: Run) -> Applied:
        """Carry out `run.step.planned`, and nothing else."""

    @abstractmethod
    def destroy(self, run: Run) -> Applied: ...

    def state_version(self, run: Run) -> str:
        """Text that changes whenever the state that a plan rests on does."""
        return ""

    def execute(self, run: Run, arguments: Sequence[str]) -> tuple[int, Applied]:
        """Run the node's engine on the user's terminal. Return its exit code."""
        raise DunnageError(f"{run.step.node} has no engine to run")

    def adopt_state(self, adoption: Adoption) -> Applied | None:
        """Take the file as the node's state. None if it is not this kind's."""
        return None
