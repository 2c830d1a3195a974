"""Changing what Helm sees of a stored manifest, in a way that can be undone.

A document that is replaced stays in the text as a comment, which Helm ignores. So the true manifest
can be read back even if dunnage is killed before it restores it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence

from dunnage.cluster.documents import Object, dump_documents, load_objects

_MARK = "---\n# dunnage: this stands in for "
_DOCUMENT_START = re.compile(r"(?m)^(?=---(?:\s|$))")


def with_stand_ins(
    manifest: str, replace: Callable[[list[Object]], list[Object]], added: Sequence[Object] = ()
) -> str:
    """Put `replace(objects)` in place of each document's objects, and add more objects."""
    documents = []
    for text in filter(None, _DOCUMENT_START.split(without_stand_ins(manifest))):
        objects = load_objects(text, "Helm's manifest")
        replaced = replace(objects)
        documents.append(text if replaced == objects else _stand_in(text, replaced))
    shown = "".join(documents)
    return shown + "\n" * (not shown.endswith("\n")) + _stand_in("", added) if added else shown


def without_stand_ins(manifest: str) -> str:
    if _MARK not in manifest:
        return manifest
    return "".join(
        json.loads(text.removeprefix(_MARK).partition("\n")[0]) if text.startswith(_MARK) else text
        for text in _DOCUMENT_START.split(manifest)
    )


def _stand_in(original: str, objects: Sequence[Object]) -> str:
    bodies = [dump_documents([each]) for each in objects] or [""]
    originals = [original, *[""] * (len(bodies) - 1)]
    return "".join(
        f"{_MARK}{json.dumps(text)}\n{body}" for text, body in zip(originals, bodies, strict=True)
    )
