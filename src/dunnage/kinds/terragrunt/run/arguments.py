"""Dividing the arguments of Terragrunt's `apply` between a plan and the applying of that plan."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dunnage.errors import DunnageError

_VARIABLES = ("var", "var-file")
_PLANNING_WITH_VALUE = ("target", "target-file", "exclude", "exclude-file", "replace", "invoke")
_PLANNING = (*_PLANNING_WITH_VALUE, "refresh", "refresh-only", "destroy")
_APPLYING = ("backup", "state-out", "suppress-forget-errors")
_OURS = ("auto-approve", "input", "json")
_WITH_VALUE = (
    *(*_VARIABLES, *_PLANNING_WITH_VALUE),
    *("parallelism", "lock-timeout", "state", "state-out", "backup", "out", "backend-config"),
)
SUPERSEDED = ("TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply", "TF_CLI_ARGS_destroy")
"""The engine must not read these, since it runs other commands than Terragrunt asked for."""


@dataclass(frozen=True)
class Arguments:
    flags: tuple[str, ...] = ()
    """Each as `-name` or `-name=value`."""

    @classmethod
    def of_call(cls, arguments: Sequence[str], env: Mapping[str, str]) -> Arguments:
        """Those that the engine would get, also from its variable for that command."""
        command, *given = arguments
        try:
            ambient = shlex.split(env.get(f"TF_CLI_ARGS_{command}", ""))
        except ValueError as error:
            raise DunnageError(
                f"TF_CLI_ARGS_{command} cannot be split into arguments: {error}",
                remedy="Correct its quotes.",
            ) from error
        return cls(tuple(joined([*ambient, *given])))

    @property
    def variables(self) -> list[str]:
        return [each for each in self.flags if _name(each) in _VARIABLES]

    @property
    def for_plan(self) -> list[str]:
        """Without the variables, like `for_saved_plan`."""
        return self._without(*_APPLYING)

    @property
    def for_saved_plan(self) -> list[str]:
        return self._without(*_PLANNING)

    def values_of(self, name: str) -> list[str]:
        return [each.partition("=")[2] for each in self.flags if _name(each) == name]

    def _without(self, *names: str) -> list[str]:
        return [each for each in self.flags if _name(each) not in (*names, *_VARIABLES, *_OURS)]


def joined(arguments: Sequence[str]) -> Iterator[str]:
    """The flags, each in one word with its value. Other words, such as a plan file, are dropped."""
    remaining = iter(arguments)
    for word in remaining:
        if word.startswith("-"):
            flag = f"-{word.lstrip('-')}"
            yield f"{flag}={next(remaining, '')}" if flag[1:] in _WITH_VALUE else flag


def _name(flag: str) -> str:
    return flag[1:].partition("=")[0]
