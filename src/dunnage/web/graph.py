"""Laying out the dependency graph: a row for each component, joined by lines as in `git log`.

A component's line runs down a lane of its own, and branches off to each one that comes after it.
No two lines share a lane at once, so each can be followed however many there are. A component
whose own tool orders its parts, as Terragrunt does its units, has a row for each part.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import count

from dunnage.definition.graph import find_cycle
from dunnage.protocol.capabilities import Surveys
from dunnage.protocol.registry import built_in_has
from dunnage.verbs.report.verdicts import TONES, Verdict

_ROW = 28
"""A row's height in pixels, as in page.css."""
_LANE, _MARGIN, _BEND, _COLOURS, _MOST_PARTS = 16, 18, 10, 5, 3


@dataclass(frozen=True)
class Vertex:
    node: str
    kind: str
    layer: str
    needs: tuple[str, ...]
    state: Verdict
    unchecked: bool = False
    """It could have a drift verdict and has none, so its row must not be green."""

    @property
    def component(self) -> str:
        return self.node.partition("/")[0]


@dataclass
class Box:
    """One row of the graph."""

    name: str
    vertices: list[Vertex] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    """Boxes, without those that another of them already comes after."""
    downstream: list[str] = field(default_factory=list)
    """All that comes after it, however indirectly."""
    heading: str = ""
    """Its layer, if that starts here. The heading takes a row of its own."""
    row: int = 0
    lane: int = 0

    @property
    def x(self) -> int:
        return _MARGIN + self.lane * _LANE

    @property
    def y(self) -> int:
        return self.row * _ROW + _ROW // 2

    @property
    def worst(self) -> Vertex:
        return min(self.vertices, key=_gravity)

    @property
    def parts(self) -> list[Vertex]:
        """Those that the row has room for, the worst first."""
        return sorted(self.vertices, key=_gravity)[:_MOST_PARTS]

    def label(self, vertex: Vertex) -> str:
        return vertex.node.removeprefix(self.name)[1:] or vertex.kind


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    path: str
    colour: int


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    arrows: list[Arrow]
    width: int
    height: int

    @cached_property
    def box_of(self) -> dict[str, Box]:
        """By the name of a node, or of the box itself."""
        by_node = {each.node: box for box in self.boxes for each in box.vertices}
        return by_node | {box.name: box for box in self.boxes}


def draw(vertices: Sequence[Vertex]) -> Drawing:
    boxes = _boxes_in_order(vertices)
    rows, layer = count(), ""
    for box in boxes.values():
        if box.vertices[0].layer != layer:
            box.heading = layer = box.vertices[0].layer
            next(rows)
        box.row = next(rows)
    _choose_lanes(boxes)
    arrows = [
        Arrow(need, box.name, _path(boxes[need], box), boxes[need].lane % _COLOURS)
        for box in boxes.values()
        for need in box.needs
    ]
    width = max((box.x for box in boxes.values()), default=0) + _MARGIN
    return Drawing(list(boxes.values()), arrows, width, next(rows) * _ROW)


def _gravity(vertex: Vertex) -> float:
    gravity = TONES.index(vertex.state.tone)
    return min(gravity, TONES.index("good") - 0.5) if vertex.unchecked else gravity


def _boxes_in_order(vertices: Sequence[Vertex]) -> dict[str, Box]:
    split = {each.component for each in vertices if built_in_has(each.kind, Surveys)}
    owners = {e.node: e.node if e.component in split else e.component for e in vertices}
    boxes: dict[str, Box] = {}
    for vertex in vertices:
        boxes.setdefault(owners[vertex.node], Box(owners[vertex.node])).vertices.append(vertex)
    needs = {
        name: sorted({owners[n] for v in box.vertices for n in v.needs if n in owners} - {name})
        for name, box in boxes.items()
    }
    while cycle := find_cycle(needs):  # records of different versions may disagree
        needs[cycle[0]].remove(cycle[1])
    ordered = {name: boxes[name] for name in _after_their_needs(boxes, needs)}
    earlier: dict[str, set[str]] = {}
    for name, box in ordered.items():
        implied = set[str]().union(*(earlier[need] for need in needs[name]))
        box.needs = [need for need in needs[name] if need not in implied]
        earlier[name] = implied.union(needs[name])
        for above in earlier[name]:
            boxes[above].downstream.append(name)
    return ordered


def _after_their_needs(boxes: Mapping[str, Box], needs: Mapping[str, list[str]]) -> Iterator[str]:
    """As far as their needs allow, by layer and then in the order that they were given."""
    layers = list(dict.fromkeys(box.vertices[0].layer for box in boxes.values()))
    places = {
        name: (layers.index(box.vertices[0].layer), index, name)
        for index, (name, box) in enumerate(boxes.items())
    }
    sorter, ready = TopologicalSorter(needs), list[tuple[int, int, str]]()
    sorter.prepare()
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, places[name])
        yield (name := heapq.heappop(ready)[2])
        sorter.done(name)


def _choose_lanes(boxes: Mapping[str, Box]) -> None:
    """A box continues the lane of a line that ends at it, or else takes the first free one."""
    last_row = {need: box.row for box in boxes.values() for need in box.needs}
    taken_until: dict[int, int] = {}
    for name, box in boxes.items():
        ending = [boxes[need].lane for need in box.needs if last_row[need] == box.row]
        free = (lane for lane in count() if taken_until.get(lane, -1) < box.row)
        box.lane = min(ending) if ending else next(free)
        taken_until[box.lane] = last_row.get(name, box.row)


def _path(source: Box, target: Box) -> str:
    if source.lane == target.lane:
        return f"M{source.x} {source.y}V{target.y}"
    turned = source.x + (_BEND if target.lane > source.lane else -_BEND)
    bend = f"Q{source.x} {target.y} {turned} {target.y}"
    return f"M{source.x} {source.y}V{target.y - _BEND}{bend}H{target.x}"
