"""The `downloads` that `dunnage new` drafts for existing code."""

from __future__ import annotations

from collections.abc import Iterator

from dunnage.kinds.terraform.pack.downloads.decide import (
    PROBE,
    Decision,
    Listed,
    bundling_entry,
    live_entry,
)
from dunnage.kinds.terraform.pack.downloads.find import Code, Finder
from dunnage.protocol.discover import DraftEntry


def draft_downloads(code: Code) -> Iterator[DraftEntry]:
    decision = Decision(Listed(), secrets := set[str]())
    for need in Finder(code, secrets).find():
        decision.add(need)
    for need, why in decision.undecided:
        if why == PROBE:
            yield DraftEntry(live_entry(need), f"{need.location}: {why}", is_active=True)
        else:
            yield DraftEntry(bundling_entry(need), f"{need.location}: {why} Choose this,")
            yield DraftEntry(live_entry(need), "or this.")
    for found in (*decision.charts, *decision.files):
        yield DraftEntry(bundling_entry(found), f"{found.location}: `create` finds this by itself.")
