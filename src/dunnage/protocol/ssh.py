"""Connecting a part to another host. Host keys seen on first use are kept in its record."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.actions.hosts import Host, settled
from dunnage.events import Note
from dunnage.process.ssh import Connection, Hop, reach
from dunnage.protocol.steps import Run
from dunnage.state.ledger import Ledger
from dunnage.state.records import HOST_KEYS


@contextmanager
def connect(
    run: Run, ssh: Any, facts: dict[str, Any], *, wait: bool = True
) -> Iterator[Connection]:
    """Connect to the host of a resolved `Ssh` block. Record `facts`, which gets its host keys."""
    block = settled(ssh)
    hosts = [block, block.jump] if block.jump else [block]
    # One private address may be a different machine behind each jump host.
    names = [
        HOST_KEYS + _identity(block, block.jump),
        *(HOST_KEYS + _identity(h) for h in hosts[1:]),
    ]
    run.redactor.add(*(each.key for each in hosts if each.key))
    known = remembered_keys(run) | facts
    facts |= {name: known[name] for name in names if name in known}
    context = run.step.desired.context
    hops = [
        Hop(
            host=each.host,
            port=int(each.port),
            user=each.user,
            key=each.key,
            key_file=each.key_path(Path(context.folder) if context else None),
            host_keys=each.given_keys() or tuple(known.get(name, ())),
            remembered=each.host_keys is None and name in known,
        )
        for each, name in zip(hosts, names, strict=True)
    ]
    with tempfile.TemporaryDirectory(dir=disk.private_folder(run.step.places.workspace)) as folder:
        connection = reach(
            hops,
            Path(folder),
            ambient=run.ambient,
            seconds=block.wait_seconds if wait else 0,
            stop=run.stop,
            note=lambda text: run.emit(Note(node=run.step.node, text=text)),
        )
        for name, before, after in zip(names, hops, connection.hops, strict=True):
            facts[name] = list(after.host_keys)
            if not (before.host_keys or after.known_hosts.vouches):
                text = f"first contact with {after}: its host key is checked from now on"
                run.emit(Note(node=run.step.node, text=text))
        yield connection


def remembered_keys(run: Run) -> dict[str, Any]:
    """The host keys that any part of the deployment has seen, as facts. The latest record wins."""
    step = run.step
    nodes = Ledger(run.store, step.deployment).nodes if run.records is None else run.records
    records = sorted((r for r in nodes.copy().values() if r.facts), key=lambda r: r.updated)
    # A removal's plan holds them too, since the part that saw them may be gone by this one's turn.
    sources = [*(each.facts for each in records), step.planned.facts if step.planned else {}]
    return {
        name: keys for each in sources for name, keys in each.items() if name.startswith(HOST_KEYS)
    }


def _identity(host: Host, jump: Host | None = None) -> str:
    name = f"[{host.host.lower()}]:{host.port} {host.machine}".strip()
    return f"{name} through [{jump.host.lower()}]:{jump.port}" if jump else name
