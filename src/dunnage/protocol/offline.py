"""Two capabilities that need no deployment: rendering a block, and mirroring what it holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

if TYPE_CHECKING:
    from dunnage.cluster.client import Cluster
    from dunnage.cluster.zarf.state import ZarfState
    from dunnage.protocol.steps import Run


@dataclass(frozen=True)
class Rendering:
    """A chart, or one file of a manifest, with its variables and values filled in."""

    type: Literal["chart", "manifest"]
    name: str
    """That of its entry in the definition."""
    source: str
    """The file's name in the package, or for a chart `name` again."""
    text: str
    objects: Sequence[dict[str, Any]]
    values: dict[str, Any] | None = None
    """What a chart is given, without its own defaults."""
    images: frozenset[str] = frozenset()
    possible_images: frozenset[str] = frozenset()
    """Other texts that look like the names of images, such as an operator's arguments."""


@dataclass(frozen=True)
class MappedValue:
    """A part of the package's values that a chart takes, and what the chart says about it."""

    path: tuple[str, ...]
    default: Any
    schema: dict[str, Any] = field(default_factory=dict)
    excluded: Sequence[tuple[str, ...]] = ()


@runtime_checkable
class Renders(Protocol):
    """A kind whose block becomes Kubernetes objects. `run` has the packed files, and no cluster."""

    def render(self, settings: Any, run: Run, kube_version: str | None) -> Iterable[Rendering]:
        """Render each entry of the block."""

    def mapped_values(self, settings: Any, run: Run) -> Iterable[MappedValue]:
        """The package's values that the block takes."""


@dataclass(frozen=True)
class Servers:
    """A registry and a git server to push to."""

    state: ZarfState
    cluster: Cluster | None = None
    """Needed only for a server that is reached through a port-forward."""
    checksum_tags: bool = True
    """An image also gets the `-zarf-` tag that the webhook gives to pods."""


@runtime_checkable
class Mirrors(Protocol):
    def mirror(self, run: Run, servers: Servers) -> Sequence[str]:
        """Push all that the step's part holds, and return its names on the server."""
