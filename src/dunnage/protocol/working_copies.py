"""The capability of a kind whose tool needs clear copies of what an encrypted store holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    from dunnage.archive.content_store import ContentStore
    from dunnage.state.stores.base import Store


@dataclass(frozen=True)
class WorkingCopies:
    """A part's workspace, and the encrypted store that has its state."""

    workspace: Path
    content: ContentStore
    store: Store
    key: Callable[[str], str]
    """Gives the key in the store of one of the part's items."""


@runtime_checkable
class HasWorkingCopies(Protocol):
    def wipe_working_copies(self, copies: WorkingCopies) -> None:
        """Delete the copies that the next run can make again. Unsaved state must stay."""
