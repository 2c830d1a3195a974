"""Refusing a backend whose remote execution cannot save a plan."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase

from dunnage.errors import Location, Problem

_FORCE_LOCAL = "TF_FORCE_LOCAL_BACKEND"


def remote_execution_problems(
    backend_type: str | None,
    env: Mapping[str, object],
    pass_env: Collection[str],
    location: Location | None,
    key: str = "terraform",
    *,
    saves_cloud_plans: bool = True,
) -> Iterator[Problem]:
    """The execution mode is set on the server, so only the engine's own switch rules it out."""
    is_forced = env.get(_FORCE_LOCAL) or any(fnmatchcase(_FORCE_LOCAL, each) for each in pass_env)
    names = {"remote": '`backend "remote"`'}
    if not saves_cloud_plans:
        names["cloud"] = "this engine's `cloud` block"
    if backend_type in names and not is_forced:
        yield Problem(
            f"{names[backend_type]} cannot save a plan under remote execution",
            "dunnage applies only the saved plan that it showed.",
            f'To keep only the state there, add `{_FORCE_LOCAL}: "1"` to `{key}.env`. The '
            "workspace's own variables are not used then. Or use `cloud` with an engine from 1.6.",
            location,
        )
