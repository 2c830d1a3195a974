"""`documentation.tar`: the files that a definition's `documentation` names."""

from __future__ import annotations

import posixpath
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping

from dunnage.archive.content_store import Blob, ContentStore, chunks_of
from dunnage.definition.definition import Definition
from dunnage.errors import Problem

DOCUMENTATION_ENTRY = "documentation.tar"


def file_names(documentation: Mapping[str, str]) -> dict[str, str]:
    """Return the packed name of each file by key. The key is added where names would collide."""
    names = {key: posixpath.basename(path) for key, path in documentation.items()}
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{key}-{name}" for key, name in names.items()}


def check_documentation(definition: Definition) -> Iterator[Problem]:
    documentation = definition.package.documentation
    for key, name in file_names(documentation).items():
        place = definition.locate("documentation", key)
        if not (definition.folder / documentation[key]).is_file():
            summary = f"the documentation file {documentation[key]} does not exist"
            yield Problem(summary, "", "The path starts from the definition's directory.", place)
        elif "/" in name:
            summary = f"the key '{key}' becomes part of a file name, so it cannot hold a slash"
            yield Problem(summary, "", "Rename it.", place)


def pack_documentation(definition: Definition, content: ContentStore) -> Blob:
    documentation = definition.package.documentation
    with tempfile.TemporaryFile() as stream:
        with tarfile.open(fileobj=stream, mode="w") as tar:
            for key, name in sorted(file_names(documentation).items(), key=lambda each: each[1]):
                path = definition.folder / documentation[key]
                header = tarfile.TarInfo(name)
                header.size, header.mode = path.stat().st_size, 0o600
                with path.open("rb") as file:
                    tar.addfile(header, file)
        stream.seek(0)
        return content.add(chunks_of(stream))
