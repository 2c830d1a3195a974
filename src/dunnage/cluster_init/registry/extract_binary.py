"""Extracting the registry's executable and libraries from its image, to run in another image."""

from __future__ import annotations

import posixpath
import struct
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dunnage import limits
from dunnage.archive import errors, extract
from dunnage.archive.content_store import ContentStore
from dunnage.cluster_init.images import StoredImage
from dunnage.errors import DunnageError
from dunnage.sources.elf import elf_needs

_NAMES = ("registry", "docker-registry")
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LIBRARY_FOLDERS = [
    f"{prefix}/{folder}"
    for prefix in ("", "/usr", "/usr/local")
    for folder in ("lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "lib64", "lib")
]
_ELF = b"\x7fELF\x02\x01"
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MOST_LINKS = 40
_LARGEST_FILE = 512 << 20
_REMEDY = "Use an image of CNCF Distribution, such as docker.io/library/registry:3."


@dataclass(frozen=True)
class PortableBinary:
    files: dict[str, bytes]
    """The files' contents by name. They go into one directory."""
    dynamic: bool

    def command(self, folder: str) -> list[str]:
        """Return the command that starts it. glibc's and musl's loaders both take this flag."""
        loader = [f"{folder}/loader", "--library-path", folder] if self.dynamic else []
        return [*loader, f"{folder}/registry"]


class RegistryProgram:
    def __init__(self, image: StoredImage, content: ContentStore) -> None:
        self._name, self._files = image.name, _ImageFiles(image, content)
        document = image.config(content)
        self.architecture = str(document.get("architecture", ""))
        config = document.get("config") or {}
        self._environment = dict(each.partition("=")[::2] for each in config.get("Env") or ())
        folders = self._environment.get("PATH", _USUAL_PATH).split(":")
        # The official image's entry point is a script, which ends by running `registry serve`.
        started = [*(config.get("Entrypoint") or ()), *(config.get("Cmd") or ())]
        places = [each for each in started if posixpath.basename(each) in _NAMES and each[0] == "/"]
        places += [f"{folder}/{name}" for name in _NAMES for folder in (*folders, "")]
        if not (path := next(filter(self._files.has, places), None)):
            raise DunnageError(f"the image {image.name} has no program `registry`", remedy=_REMEDY)
        self.path = path

    def portable(self) -> PortableBinary:
        files = {"registry": self._files.read(self.path)}
        wanted = self._needs(self.path, files["registry"])
        if loader := next((each for each in wanted if each.startswith("/")), None):
            files["loader"] = self._library(loader)
        while wanted:
            name = wanted.pop()
            if "/" not in name and name not in files:
                files[name] = self._library(name)
                wanted += self._needs(name, files[name])
        return PortableBinary(files, dynamic=bool(loader))

    def _needs(self, name: str, data: bytes) -> list[str]:
        try:
            if data.startswith(_ELF):
                return elf_needs(data)
        except (struct.error, OverflowError):
            pass
        raise DunnageError(
            f"{name} in the image {self._name} is not a 64-bit Linux program", remedy=_REMEDY
        )

    def _library(self, name: str) -> bytes:
        folders = [*self._environment.get("LD_LIBRARY_PATH", "").split(":"), *_LIBRARY_FOLDERS]
        for folder in filter(None, folders):
            if self._files.has(path := posixpath.join(folder, name)):
                return self._files.read(path)
        raise DunnageError(
            f"cannot find {name} in the image {self._name}, and {self.path} needs it",
            remedy=_REMEDY,
        )


class _ImageFiles:
    """An image's files as a container would see them. Nothing is written to disk."""

    def __init__(self, image: StoredImage, content: ContentStore) -> None:
        self._entries: dict[str, tuple[Path, tarfile.TarInfo]] = {}
        for layer in image.layers(content):
            file = content.path(layer.hex)
            try:
                with _opened(file) as (_, entries):
                    self._stack(file, {_absolute(entry.name): entry for entry in entries})
            except (*extract.DAMAGE, errors.Malformed) as error:
                raise DunnageError(
                    f"cannot read a layer of the image {image.name}: {error}", remedy=_REMEDY
                ) from error

    def has(self, path: str) -> bool:
        return self._find(path) is not None

    def read(self, path: str) -> bytes:
        found = self._find(path)
        assert found is not None
        limits.check_size(found[1].size, _LARGEST_FILE, f"{path} in the registry's image")
        with _opened(found[0]) as (archive, _):
            stream = archive.extractfile(found[1])
            return stream.read() if stream else b""

    def _stack(self, file: Path, entries: dict[str, tarfile.TarInfo]) -> None:
        for path in entries:
            folder, name = posixpath.split(path)
            if name.startswith(_WHITEOUT):
                gone = posixpath.join(folder, "" if name == _OPAQUE else name[len(_WHITEOUT) :])
                below = gone.rstrip("/") + "/"
                self._entries = {
                    k: v for k, v in self._entries.items() if k != gone and not k.startswith(below)
                }
        for path, entry in entries.items():
            same = self._entries.get(_absolute(entry.linkname)) if entry.islnk() else None
            self._entries[path] = same or (file, entry)

    def _find(self, path: str) -> tuple[Path, tarfile.TarInfo] | None:
        """Find a regular file, following symbolic links in any part of its path."""
        here, ahead, links = "/", path.split("/"), 0
        while ahead and links < _MOST_LINKS:
            step = _absolute(f"{here}/{ahead.pop(0)}")
            if (found := self._entries.get(step)) and found[1].issym():
                ahead[:0] = found[1].linkname.split("/")
                here, links = "/" if found[1].linkname.startswith("/") else here, links + 1
            else:
                here = step
        found = None if ahead else self._entries.get(here)
        return found if found and found[1].isreg() else None


def _absolute(name: str) -> str:
    return posixpath.normpath("/" + name.lstrip("/"))


@contextmanager
def _opened(file: Path) -> Iterator[tuple[tarfile.TarFile, Iterator[tarfile.TarInfo]]]:
    with file.open("rb") as stream, extract.open_tar(stream) as opened:
        yield opened
