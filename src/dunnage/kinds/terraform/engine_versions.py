"""The one table of the supported versions of OpenTofu and Terraform, and of what each takes."""

from __future__ import annotations

import re
from dataclasses import dataclass

Series = tuple[int, ...]
"""A major and a minor version."""

SAVED_PLAN = "apply PLAN"
"""`apply` with a plan file, which takes other flags than a plain `apply`."""

CLOUD_PLAN = "plan in the cloud"
"""`plan` in a workspace of the `cloud` block that runs remotely."""

_ALWAYS = (0, 0)


@dataclass(frozen=True)
class Support:
    title: str
    oldest: Series
    newest: Series
    """The last series whose source was read against this table."""
    flags: dict[str, Series]
    """The first series that takes a flag, by `COMMAND FLAG`."""

    def __str__(self) -> str:
        oldest, newest = (".".join(map(str, each)) for each in (self.oldest, self.newest))
        return f"{self.title} {oldest} to {newest}"


def _var_file(since: Series, commands: str) -> dict[str, Series]:
    return {f"{command.strip()} -var-file": since for command in commands.split(",")}


_PLANNING = "plan, apply, destroy, refresh, import, console"
_LOADING_MODULES = (
    "validate, show, get, graph, taint, providers, providers lock, providers mirror, "
    "providers schema, state pull, state push, state mv, state rm, state replace-provider"
)
_OPENING_STATE = (
    "output, untaint, force-unlock, state list, state ls, state show, state move, state remove, "
    "workspace list, workspace new, workspace select, workspace delete"
)
SUPPORTED = {
    "opentofu": Support(
        "OpenTofu",
        oldest=(1, 6),
        newest=(1, 12),
        flags={
            **_var_file(_ALWAYS, _PLANNING),
            f"{CLOUD_PLAN} -out": _ALWAYS,
            "init -json": (1, 7),
            # Variables may configure the backend, state encryption and modules' sources.
            **_var_file((1, 8), f"init, {_LOADING_MODULES}, {_OPENING_STATE}"),
            **_var_file((1, 11), SAVED_PLAN),
            "apply -suppress-forget-errors": (1, 12),
        },
    ),
    "terraform": Support(
        "Terraform",
        oldest=(1, 5),
        newest=(1, 15),
        flags={
            **_var_file(_ALWAYS, _PLANNING),
            f"{CLOUD_PLAN} -out": (1, 6),
            "init -json": (1, 9),
            **_var_file((1, 10), SAVED_PLAN),
            **_var_file((1, 14), "query"),
            # A `const` variable needs its value wherever the modules are loaded.
            **_var_file((1, 15), f"init, modules, {_LOADING_MODULES}"),
        },
    ),
}


def series_of(version: str) -> Series:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def takes(engine: str, version: str, command: str, flag: str) -> bool:
    """Whether this version takes `flag` with `command`, such as `-var-file` with `state pull`."""
    since = SUPPORTED[engine].flags.get(f"{command} {flag}")
    return since is not None and series_of(version) >= since
