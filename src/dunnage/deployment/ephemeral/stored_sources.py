"""Keeping a deploy's request with no ephemeral value, and clearing those of earlier deploys."""

from __future__ import annotations

from collections.abc import Collection

from dunnage.deployment.resolve import Resolver
from dunnage.deployment.revisions import describe_source, rewrite_sources, save_source


def keep_source(resolver: Resolver, layers: Collection[str]) -> None:
    """Store what a rollback needs. Each secret goes to the stores of the layers that read it."""
    session, contents = resolver.session, resolver.package.contents
    request, secrets = resolver.secrets.split(resolver.request, layers)
    source = describe_source(contents, request, resolver.digests, layers)
    session.keep(source.digests)
    save_source(session.ledger, session.content, resolver.source, source, contents, secrets)


def clear_earlier_sources(resolver: Resolver) -> None:
    """A value that is ephemeral now may have been stored when it was not, or by dunnage 0.1.0."""
    concealer = resolver.ephemeral
    if concealer.has_any:
        rewrite_sources(resolver.session.ledger, lambda each: concealer.request(each, learn=False))
