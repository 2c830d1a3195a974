"""What passes between layers that are kept apart: outputs that are used, and no other secret."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

from dunnage.definition.references import Reference, split_text, texts_with_references
from dunnage.definition.selection import check_layers
from dunnage.errors import DunnageError
from dunnage.lifecycle.nodes import Layout, Node
from dunnage.lifecycle.options import Options
from dunnage.lifecycle.outputs import split_reference
from dunnage.lifecycle.request import Request
from dunnage.state.ledger import Ledger


def open_layers(ledger: Ledger, layout: Layout, owners: Collection[str], options: Options) -> bool:
    """Load what these components need. Return whether the layout now has outdated records."""
    height = layout.top.package.definition.package.layers.index
    lowest_first = sorted(layout.nodes.values(), key=lambda node: height(node.layer))
    ledger.layers = {node.slot: node.layer for node in lowest_first}
    ledger.will_provide = bool(layout.providers)
    known = {*ledger.layers.values(), *(each.layer for each in ledger.nodes.values())}
    check_layers(list(options.get("layer_stores", {})), known)
    needed = [node.slot for node in layout.nodes.values() if node.owner in owners]
    needed += (each.slot for each in layout.dropped if each.owner in owners)
    for component, used, key in _crossings(layout):
        ledger.shares[used.slot] = tuple(sorted({*ledger.shares.get(used.slot, ()), key}))
        if component in owners and used.previous and key in used.previous.withheld:
            needed.append(used.slot)
    return ledger.load(dict.fromkeys(needed))


def _crossings(layout: Layout) -> Iterator[tuple[str, Node, str]]:
    """Each component, with a node of another layer and the output that it takes from it."""
    layers = {name.partition("/")[0]: node.layer for name, node in layout.nodes.items()}
    for written in layout.top.package.definition.document.data["components"]:
        for _, text in texts_with_references(written):
            with suppress(DunnageError):  # it is the user's own text, or is reported elsewhere
                for piece in split_text(text):
                    if isinstance(piece, Reference) and piece.root == "outputs":
                        name, rest = split_reference(piece, piece.path, layout.nodes)
                        if layout.nodes[name].layer != layers.get(written["name"]):
                            yield written["name"], layout.nodes[name], str(rest[0])


class LayerSecrets:
    """A template may read any variable, so its record would hold those of every layer."""

    def __init__(self, ledger: Ledger, layout: Layout, request: Request) -> None:
        self._top, placement = layout.top, ledger.placement
        declared = layout.top.package.definition.package.variables
        secret = {each.name for each in declared if each.sensitive}
        secret |= request.variables.keys() - {each.name for each in declared}
        self._readers: dict[str, list[str]] = {}
        """For each secret variable, the layers that are seen to read it."""
        if placement.chosen or (layout.providers and placement.move_in):
            for node in layout.nodes.values():
                for name in secret & self._read_by(node):
                    self._readers.setdefault(name, []).append(node.layer)

    def hidden_from(self, node: Node) -> dict[str, str]:
        """The variables that only other layers read, each with the reason."""
        return {
            name: f"{name} is a secret of the layer {layers[0]}: to use it here too, add the "
            f"input '{name}: ${{{{ vars.{name} }}}}'"
            for name, layers in self._readers.items()
            if node.layer not in layers and node.member is self._top
        }

    def to_keep(self, request: Request, layers: Collection[str]) -> Request:
        """As it is kept for a rollback of these layers."""
        hidden = {name for name, its in self._readers.items() if set(its).isdisjoint(layers)}
        variables = {name: "" if name in hidden else v for name, v in request.variables.items()}
        settled = request.settled and {
            name: each.model_copy(update={"value": ""}) if name in hidden else each
            for name, each in request.settled.items()
        }
        return request.model_copy(update={"variables": variables, "settled": settled})

    def _read_by(self, node: Node) -> set[str]:
        named = self._top.links.variables.get(node.name.partition("/")[0], ())
        return {*named, *((node.part.variables or ()) if node.member is self._top else ())}
