"""Finding the paths of the machine that made a saved plan, where another one is to apply it."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Iterator, Sequence

from dunnage.protocol.steps import Planned


def holds_path(planned: Planned, paths: Sequence[str]) -> bool:
    """Whether applying it could lead to any of these paths."""
    spellings = {each.encode() for path in paths for each in (path, json.dumps(path)[1:-1])}
    return any(each in data for data in _contents(planned) for each in spellings)


def places_with_path(planned: Planned, paths: Sequence[str]) -> list[str]:
    """The resources, attributes and outputs of the shown plan that hold any of these paths."""
    plan = planned.plan
    places = {f"output {each.path}": [each.before, each.after] for each in plan.outputs}
    for change in plan.changes:
        places[change.address] = [change.address]
        places |= {f"{change.address}: {a.path}": [a.before, a.after] for a in change.attributes}
    return [
        place
        for place, values in places.items()
        if any(path in str(value) for value in values for path in paths)
    ]


def _contents(planned: Planned) -> Iterator[bytes]:
    yield planned.model_dump_json(exclude={"artifact", "products"}).encode()
    for name, (_, data) in planned.products.items():
        yield from (name.encode(), data)
    yield planned.artifact
    if zipfile.is_zipfile(stream := io.BytesIO(planned.artifact)):  # as an engine's plan file is
        with zipfile.ZipFile(stream) as archive:
            yield from map(archive.read, archive.namelist())
