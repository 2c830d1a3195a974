"""Replacing the logins of init's registry and Gitea, so that every pull works meanwhile.

A server has one password for each user, so the cluster passes through temporary logins. At each
stage the server accepts the login that is being withdrawn, and the one that replaces it:

| Stage | `zarf-state` has | The server accepts  |
| 0     | the old logins   | old and temporary   |
| 1     | temporary ones   | temporary and new   |
| 2     | the new ones     | at last, only those |

The stage and the new logins are kept beside the state, in the same Secret and write, so the
same command resumes after any interruption.
"""

from __future__ import annotations

from typing import Protocol

from dunnage.cluster.client import Cluster
from dunnage.cluster.zarf.state import ZarfState
from dunnage.cluster_init.pull_secrets import distribute
from dunnage.cluster_init.zarf_state import Logins, read_draft, write_state
from dunnage.events import Emit, Note
from dunnage.process.stop import Stop

# The webhook writes pull Secrets from a state that it reads again every 3 seconds, and a pull that
# has read its Secret needs a moment to log in.
_WEBHOOK_SECONDS, _PULL_SECONDS = 4, 3


class Server(Protocol):
    """A server whose logins can overlap. Each method is safe to repeat."""

    def add_temporary(self, state: ZarfState) -> Logins:
        """Accept temporary logins beside the state's, and return them."""

    def add(self, state: ZarfState, logins: Logins) -> None:
        """Accept `logins` beside the state's temporary ones, and no longer the old ones."""

    def keep_only(self, state: ZarfState) -> None:
        """Accept only the state's logins."""


def rotate(
    cluster: Cluster, role: str, server: Server, logins: Logins, emit: Emit, stop: Stop
) -> None:
    """Give the `registry` or `git` these logins, or finish the rotation that was begun."""
    draft = read_draft(cluster)
    if role not in draft.rotations:
        draft.rotations[role] = {"stage": 0, "logins": logins}
        write_state(cluster, draft)
    while rotation := (draft := read_draft(cluster)).rotations.get(role):
        stop.check()
        state, stage = draft.state(cluster), rotation["stage"]
        emit(Note(text=f"replacing the {role} logins, step {stage + 1} of 3"))
        if stage:
            distribute(cluster, state, role)
            stop.sleep(_WEBHOOK_SECONDS)
            distribute(cluster, state, role)
            stop.sleep(_PULL_SECONDS)
        if stage == 0:
            draft.section(role).update(server.add_temporary(state))
        elif stage == 1:
            server.add(state, rotation["logins"])
            draft.section(role).update(rotation["logins"])
        else:
            server.keep_only(state)
            del draft.rotations[role]
        rotation["stage"] += 1
        write_state(cluster, draft)
