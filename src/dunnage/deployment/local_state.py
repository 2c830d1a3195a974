"""Refusing a first deploy that would ignore a local state file, and create everything again."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from dunnage.deployment.graph import Node
from dunnage.deployment.resolve import Resolver
from dunnage.errors import Problem
from dunnage.protocol.registry import kind_named
from dunnage.state.deployments import node_key


def ignored_states(resolver: Resolver) -> Iterator[Problem]:
    """Those that `create` saw beside the code, and those in the working folder."""
    ledger = resolver.session.ledger
    stateful = [n for n in resolver.layout.nodes.values() if kind_named(n.kind).keeps_journal]
    for node in (each for each in resolver.nodes.values() if not each.previous):
        files = _files_of(node, alone=len(stateful) == 1)
        prefix = node_key(ledger.name, node.slot, "").rstrip("/")
        if not files or ledger.store_of(node.slot).keys(prefix):  # one has been imported
            continue
        commands = [
            f"`{shlex.join(['dunnage', 'state', 'import', ledger.name, node.name, file])}`"
            for file in files
        ]
        detail = "Without it, this first deploy would create everything again."
        if not all(map(os.path.exists, files)):
            detail += " The path is from the definition's folder, where the package was created."
        yield Problem(
            f"the deploy would ignore the existing state in {', '.join(files)}",
            detail,
            f"To adopt what exists, run {' or '.join(commands)}. "
            "For a separate copy of it all, deploy with --ignore-local-state.",
            node=node.name,
        )


def _files_of(node: Node, *, alone: bool) -> list[str]:
    member = node.member
    noted = member.package.manifest.local_states.get(node.name.removeprefix(member.prefix), ())
    if member.outer:
        return list(noted)
    if source := member.package.built_from:
        return [os.path.relpath(source / each) for each in noted]
    here = kind_named(node.kind).local_states(node.part, Path.cwd(), alone=alone)
    return [os.path.relpath(each) for each in here] or list(noted)
