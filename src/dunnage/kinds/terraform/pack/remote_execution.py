"""Refusing a backend that would run the plan on a server, such as HCP Terraform."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase

from dunnage.errors import Location, Problem

_FORCE_LOCAL = "TF_FORCE_LOCAL_BACKEND"
_NAMES = {"remote": '`backend "remote"`', "cloud": "the `cloud` block"}


def remote_execution_problems(
    backend_type: str | None,
    env: Mapping[str, object],
    pass_env: Collection[str],
    location: Location | None,
    key: str = "terraform",
) -> Iterator[Problem]:
    """The execution mode is set on the server, so only the engine's own switch rules it out."""
    is_forced = env.get(_FORCE_LOCAL) or any(fnmatchcase(_FORCE_LOCAL, each) for each in pass_env)
    if backend_type in _NAMES and not is_forced:
        yield Problem(
            f"{_NAMES[backend_type]} uses remote execution, which cannot save a plan here",
            "dunnage applies the saved plan that it showed, with the bundled engine and providers.",
            f'To keep only the state there, add `{_FORCE_LOCAL}: "1"` to `{key}.env`. The '
            "workspace's own variables are not used then. Or use another backend.",
            location,
        )
