"""Keeping a deploy's request with no ephemeral value, and clearing those of earlier deploys."""

from __future__ import annotations

from collections.abc import Collection

from dunnage.lifecycle.recall import describe_source, rewrite_sources, save_source
from dunnage.lifecycle.rollout import Rollout


def keep_source(rollout: Rollout, layers: Collection[str]) -> None:
    """Store what a rollback needs. Each secret goes to the stores of the layers that read it."""
    session, contents = rollout.session, rollout.package.contents
    request, secrets = rollout.secrets.split(rollout.request, layers)
    source = describe_source(contents, request, rollout.digests, layers)
    session.keep(source.digests)
    save_source(session.ledger, session.content, rollout.source, source, contents, secrets)


def clear_earlier_sources(rollout: Rollout) -> None:
    """A value that is ephemeral now may have been stored when it was not, or by dunnage 0.1.0."""
    concealer = rollout.ephemeral
    if concealer.has_any:
        rewrite_sources(rollout.session.ledger, lambda each: concealer.request(each, learn=False))
