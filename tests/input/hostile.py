"""Files that no honest tool writes, and a ceiling on the memory that reading them may take."""

import hashlib
import io
import json
import resource
import tarfile
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from dunnage.archive.manifest import PackageId
from dunnage.sources.fetcher import Fetcher
from dunnage.state.backup_file import BackupManifest, write_backup
from tests.archive.samples import checksums_of, one_stream, sha256


@contextmanager
def memory_within(megabytes):
    """More address space than this is a MemoryError."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def written(name, content):
    """A number gives a file of that size, which takes no space."""
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        if isinstance(content, int):
            stream.truncate(content)
        else:
            stream.write(content if isinstance(content, bytes) else content.encode())
    return path


def header(name, size=0, kind=tarfile.REGTYPE):
    """A tar header alone, whatever it claims."""
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def zip_of(members, *, claiming=None, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
        for entry in archive.filelist[-1:] if claiming else ():
            entry.file_size = claiming
    return buffer.getvalue()


def fetcher():
    return Fetcher(cache=Path("cache").absolute(), scratch=Path("scratch").absolute())


def backup(path, entries, deployment="dev"):
    package = PackageId(name="demo", digest="sha256:0")
    made = datetime(2030, 1, 1, tzinfo=UTC)
    write_backup(
        path, BackupManifest(deployment=deployment, package=package, made=made, who=""), entries
    )
    return path


def definition_of(files, name="demo", components=({"name": "app"},)):
    metadata = {"name": name, "aggregateChecksum": sha256(checksums_of(files))}
    built = {"kind": "ZarfPackageConfig", "metadata": metadata, "components": components}
    return json.dumps(built | {"build": {"architecture": "amd64"}}).encode()


def package(files, **definition):
    """An archive whose checksums are all in order."""
    members = [("checksums.txt", checksums_of(files)), *files.items()]
    members.append(("zarf.yaml", definition_of(files, **definition)))
    return one_stream(Path("package.tar.zst"), members)


def nested_package(depth, width):
    """Each level holds the one below it `width` times, and stores it once."""

    def stored(data):
        blobs[f"dunnage/blobs/sha256/{sha256(data)}"] = data
        return {"digest": hashlib.sha256(data).hexdigest(), "size": len(data)}

    blobs, files, components = {}, {}, [{"name": "app"}]
    for _ in range(depth):
        listing = {
            "definition": stored(definition_of(files, components=components)),
            "entries": {name: stored(data) for name, data in files.items()},
        }
        components = [{"name": f"c{n}", "package": {"source": "."}} for n in range(width)]
        packed = {each["name"]: {"package": {"data": listing}} for each in components}
        files = blobs | {"dunnage/manifest.json": json.dumps({"components": packed}).encode()}
    return package(files, components=components)
