"""Listing the sources that revisions can be deployed from again, without opening any."""

from __future__ import annotations

from dunnage.state.ledger import Ledger


def kept_sources(ledger: Ledger) -> list[str]:
    names = ledger.store.children(f"deployments/{ledger.name}/sources")
    return [name.removesuffix(".json") for name in names]
