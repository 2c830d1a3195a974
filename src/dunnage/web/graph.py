"""Laying out the dependency graph: a band for each layer, and a box for each component.

A component whose own tool orders its parts, as Terragrunt does its units, has a box for each part.

The drawing has a fixed width and grows downward, so that it reads and prints at any size. Boxes
stand on a grid and arrows run between its cells, so no arrow passes behind a box.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import dist

from dunnage.protocol.capabilities import Surveys
from dunnage.protocol.registry import built_in_has
from dunnage.verbs.report.verdicts import TONES, Verdict

_COLUMNS, _TALLEST_STACK, _MOST_LINES = 5, 3, 6
_LEFT, _WIDTH, _GAP, _ROW_GAP = 104, 188, 32, 26
_HEAD, _LINE, _CORNER = 32, 19, 7

Point = tuple[float, float]


@dataclass(frozen=True)
class Vertex:
    node: str
    kind: str
    layer: str
    needs: tuple[str, ...]
    state: Verdict

    @property
    def component(self) -> str:
        return self.node.partition("/")[0]

    @property
    def part(self) -> str:
        return self.node.partition("/")[2] or self.kind


@dataclass
class Box:
    name: str
    vertices: list[Vertex] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    """Components, without those that another of them already comes after."""
    downstream: list[str] = field(default_factory=list)
    """All that comes after it, however indirectly."""
    column: int = 0
    y: int = 0
    floor: int = 0
    """Where the tallest box of its row ends."""
    width = _WIDTH

    @property
    def x(self) -> int:
        return _LEFT + self.column * (_WIDTH + _GAP)

    @property
    def height(self) -> int:
        return _HEAD + _LINE * min(len(self.vertices), _MOST_LINES) + 4

    @property
    def worst(self) -> Vertex:
        return min(self.vertices, key=_gravity)

    @property
    def lines(self) -> list[Vertex]:
        """In their order. If they do not all fit, the worst do."""
        if len(self.vertices) <= _MOST_LINES:
            return self.vertices
        kept = sorted(self.vertices, key=_gravity)[: _MOST_LINES - 1]
        return [each for each in self.vertices if each in kept]

    def label(self, vertex: Vertex) -> str:
        return vertex.kind if vertex.node == self.name else vertex.part

    def baseline(self, line: int) -> int:
        return self.y + _HEAD + _LINE * line + 10


@dataclass(frozen=True)
class Band:
    layer: str
    y: int
    height: int


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    path: str


@dataclass(frozen=True)
class Drawing:
    bands: list[Band]
    boxes: list[Box]
    arrows: list[Arrow]
    height: int
    width = _LEFT + _COLUMNS * (_WIDTH + _GAP) - _GAP // 2

    @cached_property
    def box_of(self) -> dict[str, Box]:
        """By the name of a node, or of the box itself."""
        by_node = {each.node: box for box in self.boxes for each in box.vertices}
        return by_node | {box.name: box for box in self.boxes}


def draw(vertices: Sequence[Vertex]) -> Drawing:
    boxes = _boxes_in_order(vertices)
    layers: dict[str, list[Box]] = {}
    for box in boxes.values():
        layers.setdefault(box.vertices[0].layer, []).append(box)
    bands, y = [], 0
    for layer, members in layers.items():
        top, y = y, y + _ROW_GAP // 2 + 4
        for row in _rows(_ranks(members)):
            floor = y + max(box.height for box in row)
            for box in row:
                box.y, box.floor = y, floor
            y = floor + _ROW_GAP
        y -= _ROW_GAP // 2 - 4
        bands.append(Band(layer, top, y - top))
    arrows = [
        Arrow(need, box.name, _rounded(_route(boxes[need], box)))
        for box in boxes.values()
        for need in box.needs
    ]
    return Drawing(bands, sorted(boxes.values(), key=lambda b: (b.y, b.x)), arrows, y)


def _gravity(vertex: Vertex) -> int:
    return TONES.index(vertex.state.tone)


def _boxes_in_order(vertices: Sequence[Vertex]) -> dict[str, Box]:
    boxes: dict[str, Box] = {}
    split = {each.component for each in vertices if built_in_has(each.kind, Surveys)}
    owners = {e.node: e.node if e.component in split else e.component for e in vertices}
    for vertex in vertices:
        boxes.setdefault(owners[vertex.node], Box(owners[vertex.node])).vertices.append(vertex)
    needs = {
        name: {owners[n] for each in box.vertices for n in each.needs if n in owners} - {name}
        for name, box in boxes.items()
    }
    while True:
        try:
            order = list(TopologicalSorter({k: sorted(v) for k, v in needs.items()}).static_order())
            break
        except CycleError as error:  # records of different versions may disagree
            first, second = error.args[1][:2]
            needs[second].remove(first)
    earlier: dict[str, set[str]] = {}
    for name in order:
        implied = set[str]().union(*(earlier[need] for need in needs[name]))
        boxes[name].needs = sorted(needs[name] - implied)
        earlier[name] = implied | needs[name]
    for name in boxes:
        for above in earlier[name]:
            boxes[above].downstream.append(name)
    depth: dict[str, int] = {}
    for name in order:
        depth[name] = max((depth[need] + 1 for need in needs[name]), default=0)
    return {name: boxes[name] for name in sorted(boxes, key=depth.__getitem__)}


def _ranks(boxes: Sequence[Box]) -> list[list[Box]]:
    """Each rank comes after those before it."""
    depth: dict[str, int] = {}
    ranks: dict[int, list[Box]] = {}
    for box in boxes:
        depth[box.name] = max((depth[need] + 1 for need in box.needs if need in depth), default=0)
        ranks.setdefault(depth[box.name], []).append(box)
    return list(ranks.values())


def _rows(ranks: Sequence[list[Box]]) -> Iterator[list[Box]]:
    """Small ranks stand side by side as columns. A large one fills rows of its own."""
    stacks: list[list[Box]] = []
    for rank in ranks:
        wide = len(rank) > _TALLEST_STACK or len(ranks) == 1
        if wide or len(stacks) == _COLUMNS:
            yield from _side_by_side(stacks)
            stacks = []
        if wide:
            yield from _side_by_side([rank[column::_COLUMNS] for column in range(_COLUMNS)])
        else:
            stacks.append(rank)
    yield from _side_by_side(stacks)


def _side_by_side(stacks: Sequence[list[Box]]) -> Iterator[list[Box]]:
    for column, stack in enumerate(stacks):
        for box in stack:
            box.column = column
    for row in range(max(map(len, stacks), default=0)):
        yield [stack[row] for stack in stacks if row < len(stack)]


def _route(source: Box, target: Box) -> list[Point]:
    lane = source.column * 2 - 4  # keeps the arrows of neighbours apart
    aisle = target.x - _GAP / 2 + lane - 2
    if target.column == source.column + 1 and source.vertices[0].layer == target.vertices[0].layer:
        out, into = source.y + _HEAD / 2, target.y + _HEAD / 2
        return [(source.x + _WIDTH, out), (aisle, out), (aisle, into), (target.x - 1, into)]
    out, into = source.x + _WIDTH / 2, target.x + _WIDTH / 2
    below, above = source.floor + _ROW_GAP / 2 + lane - 2, target.y - _ROW_GAP / 2
    start, end = (out, source.y + source.height), (into, target.y - 1)
    if 0 < target.y - source.floor < 2 * _ROW_GAP:
        return [start, (out, below), (into, below), end]
    return [start, (out, below), (aisle, below), (aisle, above), (into, above), end]


def _rounded(points: Sequence[Point]) -> str:
    def toward(corner: Point, other: Point) -> str:
        share = min(_CORNER / (dist(corner, other) or 1), 0.5)
        return " ".join(f"{a + (b - a) * share:g}" for a, b in zip(corner, other, strict=True))

    bends = (
        f"L{toward(corner, before)}Q{corner[0]:g} {corner[1]:g} {toward(corner, after)}"
        for before, corner, after in zip(points, points[1:], points[2:], strict=False)
    )
    return f"M{points[0][0]:g} {points[0][1]:g}{''.join(bends)}L{points[-1][0]:g} {points[-1][1]:g}"
