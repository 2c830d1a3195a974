"""The two ways to a value that need more than the session: its package, or another deployment."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from dunnage.deployment.session import Session
from dunnage.packager.options import Options
from dunnage.state.records import NodeRecord, Output

_OF_THIS_DEPLOYMENT = ("package", "layers", "layer_stores", "move_in", "retarget", "cluster_gone")


def attach_lookups(
    session: Session, open_other: Callable[[str, Options], AbstractContextManager[Session]]
) -> None:
    def resolve_again(record: NodeRecord) -> None:
        from dunnage.deployment.resolve import Resolver
        from dunnage.deployment.revisions import recall

        package, request = recall(session.ledger, session.content, record.source)
        resolver = Resolver(
            session, package, request.model_copy(update={"layers": (record.layer,)})
        )
        for node in resolver.layout.nodes.values():
            if node.previous:
                resolver.outputs.applied(node.name, node.previous.outputs)
                resolver.scopes.applied(node.previous)
        if own := resolver.nodes.get(record.name):
            resolver.resolve(own, with_tools=False, strict=False)

    def read_other(name: str, slot: str) -> dict[str, Output]:
        options = session.options.copy()
        for key in _OF_THIS_DEPLOYMENT:
            options.pop(key, None)  # type: ignore[misc]
        if ask := options.get("ask_variable"):
            options["ask_variable"] = lambda each: session.scheduler.in_turn(lambda: ask(each))
        with open_other(name, options) as other:
            outputs = other.ephemeral.read_outputs(slot)
            session.ephemeral.mask(*other.ephemeral.masks)
            return outputs

    session.ephemeral.resolve_again, session.ephemeral.read_other = resolve_again, read_other
