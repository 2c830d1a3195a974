"""The engine's `-target`, `-replace` and `-refresh-only`, and refusing one that hits nothing."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from dunnage.errors import Problem, suggest
from dunnage.process.redaction import Redactor
from dunnage.protocol.aim import ResourceAim
from dunnage.protocol.changes import Change


def aim_flags(aim: ResourceAim | None, replaced: Collection[str] = ()) -> list[str]:
    """`replaced` are the addresses that an earlier attempt of this apply has made anew."""
    if aim is None:
        return []
    return [
        *(f"-target={each}" for each in aim.targets),
        *(f"-replace={each}" for each in aim.replace if each not in replaced),
        *["-refresh-only"] * aim.refresh_only,
    ]


def as_refreshed(drift: Change) -> Change:
    """Turn what happened outside into what `-refresh-only` does about it, to the state alone."""
    if drift.action == "delete":
        return drift.model_copy(update={"action": "forget", "reason": "it no longer exists"})
    reason = drift.reason or "the state takes its real values"
    return drift.model_copy(update={"action": "refresh", "reason": reason})


def missed(
    aim: ResourceAim, existing: Collection[str], changes: Collection[Change], redactor: Redactor
) -> Iterator[Problem]:
    """Report the addresses that match nothing. The engines would say that all is up to date."""
    known = {*existing, *(each.address for each in changes)}
    for target in map(redactor.text, aim.targets):
        if not any(_contains(target, each) for each in known):
            remedy = suggest(target, known, noun="resources")
            yield Problem(f"--target {target} matches no resource", remedy=remedy)
    made = {each.address for each in changes if each.action in ("replace", "create")}
    for address in (each for each in map(redactor.text, aim.replace) if each not in made):
        if instances := sorted(each for each in known - {address} if _contains(address, each)):
            remedy = f"Name each instance, such as {instances[0]}."
        elif address in known:
            remedy = "It is outside --target, no longer in the code, or a data source."
        else:
            remedy = suggest(address, known, noun="resources")
        yield Problem(f"--replace {address} would replace nothing", remedy=remedy)


def _contains(target: str, address: str) -> bool:
    """A module or a resource without an index stands for all of its instances."""
    return re.match(rf"{re.escape(target)}($|[.\[])", address) is not None
