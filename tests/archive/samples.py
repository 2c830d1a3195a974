"""Archives for the tests: honest ones from the writer, and dishonest ones from `tarfile`."""

import hashlib
import io
import random
import tarfile
from pathlib import Path

from dunnage.archive import frames, index
from dunnage.archive.checksums import checksums_text
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.archive.writer import ArchiveEntry, write_archive
from dunnage.events import ignore

ZARF = Path(__file__).parent.parent / "fixtures" / "zarf"
SAMPLER = ZARF / "zarf-package-sampler-amd64-1.0.0.tar.zst"
SIGNED = ZARF / "zarf-package-signed-image-amd64-1.0.0.tar.zst"


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


SMALL = {"components/a.tar": b"first", "dunnage/manifest.json": b"{}", "empty": b""}
LARGE = {**SMALL, "blobs/engine": noise(2 * frames.FRAME_SIZE + 7), "blobs/tool": b"ab" * 600_000}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def checksums_of(files):
    return checksums_text({n: Blob(digest=sha256(d), size=len(d)) for n, d in files.items()})


def definition_for(checksums, more=""):
    return f"metadata:\n  name: demo\n  aggregateChecksum: {sha256(checksums)}\n{more}".encode()


def entries_of(files, folder):
    store = ContentStore(folder / "sources")
    blobs = {name: store.add_bytes(data) for name, data in files.items()}
    return {name: ArchiveEntry(store.path(blob.digest), blob) for name, blob in blobs.items()}


def build(target, files, *, cache=None, emit=ignore, entries=None):
    write_archive(
        target,
        definition=definition_for(checksums_of(files)),
        entries=entries or entries_of(files, target.parent),
        frame_cache=cache,
        emit=emit,
    )
    return target


def members_of(files, more=""):
    """What an honest package of `files` holds, as pairs of name and content."""
    checksums = checksums_of(files)
    definition = definition_for(checksums, more)
    return [("checksums.txt", checksums), *files.items(), ("zarf.yaml", definition)]


def link(name, target, kind=tarfile.SYMTYPE):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


def tar_of(members, tar_format=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tar_format) as archive:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                info.size = len(member[1])
                archive.addfile(info, io.BytesIO(member[1]))
    return buffer.getvalue()


def one_stream(target, members):
    """As Zarf writes: one frame, and no index."""
    target.write_bytes(frames.compress(tar_of(members)))
    return target


def index_of(path):
    """The frame sizes and places in a file's index, and the bytes before that index."""
    with path.open("rb") as stream:
        found = index.load(stream.fileno())
    sizes = [
        (found.file_offsets[n + 1] - found.file_offsets[n], end - found.tar_offsets[n])
        for n, end in enumerate(found.tar_offsets[1:])
    ]
    return sizes, found.places, path.read_bytes()[: found.file_offsets[-1]]
