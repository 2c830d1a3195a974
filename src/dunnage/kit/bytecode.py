"""Byte code from the kit's own Python, so that it starts quickly from a read-only directory."""

from __future__ import annotations

import json
import posixpath
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dunnage.archive.content_store import Blob
from dunnage.errors import DunnageError
from dunnage.process.capture import capture
from dunnage.sources.bundles import Bundle, cached
from dunnage.sources.fetcher import Fetcher

# Generated classes that load on demand, and that dunnage never asks for.
_NEVER_IMPORTED = re.compile(r".*/kubernetes/client/(api|models)/(?!__init__).*")
# A hash takes the place of the source's time, which no archive or copy has to keep.
_COMPILE = """
import json, py_compile, sys
for source, name, output in json.load(sys.stdin):
    mode = py_compile.PycInvalidationMode.CHECKED_HASH
    py_compile.compile(source, output, name, invalidation_mode=mode, quiet=2)
"""


def byte_code(files: Mapping[str, Blob], python: Path, fetcher: Fetcher) -> dict[str, Blob]:
    """Compile the Python files. Those that do not compile, such as templates, are skipped."""
    sources = {
        name: files[name].digest
        for name in sorted(files)
        if name.endswith(".py") and not _NEVER_IMPORTED.fullmatch(name)
    }

    def compile_all() -> Bundle:
        folder = Path(tempfile.mkdtemp(dir=fetcher.scratch))
        outputs = {name: folder / str(number) for number, name in enumerate(sources)}
        jobs = [(str(fetcher.content.path(sources[n])), n, str(outputs[n])) for n in sources]
        run_python(python, _COMPILE, json.dumps(jobs), failure="cannot compile the kit's code")
        made = {_cached_name(name): path for name, path in outputs.items() if path.exists()}
        return Bundle(files={name: fetcher.content.add_file(path) for name, path in made.items()})

    # The directory of `python` is named for its content.
    return cached(("byte code", python.parents[1].name, sources), compile_all, fetcher).files


def _cached_name(source: str) -> str:
    folder, name = posixpath.split(source.removesuffix(".py"))
    return f"{folder}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc"


def run_python(python: Path, code: str, stdin: str, *, failure: str) -> None:
    done = capture([python, "-B", "-W", "ignore", "-c", code], env={}, stdin=stdin.encode())
    if done.code:
        raise DunnageError(
            failure,
            detail=done.stderr.strip().rpartition("\n")[2] or f"Python ended with {done.code}.",
            remedy="Check that dunnage and each plugin work here, and declare their dependencies.",
        )
