"""The files in a chart's archive."""

from __future__ import annotations

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator, Mapping

from dunnage.errors import DunnageError


def read_chart(archive: bytes, name: str) -> dict[str, bytes]:
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
            streams = ((each.name, tar.extractfile(each)) for each in tar if each.isfile())
            files = {path: stream.read() for path, stream in streams if stream}
    except (tarfile.TarError, OSError, EOFError, zlib.error):
        files = {}
    if not any(path.partition("/")[2] == "Chart.yaml" for path in files):
        raise DunnageError(
            f"{name} is not a Helm chart", remedy="Name a chart's folder, or its .tgz archive."
        )
    return files


def with_subcharts(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """Subcharts that are archives are opened in place."""
    for path, data in sorted(files.items()):
        folder = path.rpartition("/")[0]
        if path.endswith(".tgz") and folder.endswith("/charts"):
            inner = with_subcharts(read_chart(data, path))
            yield from ((f"{folder}/{name}", content) for name, content in inner)
        else:
            yield path, data


def write_chart(files: Mapping[str, bytes]) -> bytes:
    """The same files always give the same bytes, which `helm package` does not promise."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path, data in sorted(files.items()):
            member = tarfile.TarInfo(path)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0)
