"""Files out of conda packages, with the shared libraries that they load and their licences."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from dunnage import host
from dunnage.archive.content_store import Blob
from dunnage.errors import DunnageError
from dunnage.sources import conda, elf
from dunnage.sources.fetcher import Fetcher

if TYPE_CHECKING:
    from rattler import RepoDataRecord

# Compiled dependencies come from the running installation, so the kit's Python has to match it.
MINOR = f"{sys.version_info.major}.{sys.version_info.minor}"
PYTHON = f"bin/python{MINOR}"
STANDARD_LIBRARY = f"lib/python{MINOR}"
SITE_PACKAGES = f"{STANDARD_LIBRARY}/site-packages"

_UNUSED = re.compile(
    r"(test|idlelib|tkinter|turtledemo|ensurepip|lib2to3|pydoc_data|site-packages|config-[^/]+)/.*"
    r"|.*/(__pycache__|tests?)/.*|__pycache__/.*|turtle\.py|.*\.(orig|exe)"
    r"|lib-dynload/(_tkinter|_test|_xx|xx|_ctypes_test).*"
)


class Prefix:
    """The part of a conda environment that is asked for, laid out as conda would."""

    def __init__(self, specs: Sequence[str], fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        try:
            solved = conda.solve(
                specs, preferred=[], platform=host.this_platform(), fetcher=fetcher
            )
        except conda.Unsolvable as error:
            raise _not_in_channel(specs, error.problems[0].detail) from None
        self._records = {record.name.normalized: record for record in solved}
        self.files: dict[str, Blob] = {}
        self.used: dict[str, RepoDataRecord] = {}

    def add_alone(self, spec: str) -> None:
        """Make one more package available, ignoring its dependencies."""
        builds = conda.search(spec, platform=host.this_platform(), fetcher=self._fetcher)
        if not builds:
            raise _not_in_channel([spec], "")
        self._records[builds[0].name.normalized] = builds[0]

    def offered(self, package: str) -> dict[str, Blob]:
        """Return all files of a package, with links resolved to files."""
        record = self._records[package]
        return self._fetcher.once(
            ("flattened", record.file_name),
            lambda: conda.contents(record, self._fetcher).flattened(),
        )

    def take(self, package: str, files: Mapping[str, Blob]) -> None:
        if package not in self.used:
            self.used[package] = self._records[package]
            for name, blob in self.offered(package).items():
                if name.startswith("info/licenses/"):
                    self.files[name.replace("info/licenses", f"share/licenses/{package}", 1)] = blob
        self.files |= files
        for name, blob in files.items():
            for library in libraries_of(blob, self._fetcher):
                if not self.take_library(library):
                    raise DunnageError(
                        f"{name} of the conda package {package} loads {library}, which none of "
                        "its dependencies holds",
                        remedy="Use a channel that has another build of it.",
                    )

    def take_library(self, library: str) -> bool:
        """Add a shared library, and return whether any package has it."""
        name = f"lib/{library}"
        if name in self.files:
            return True
        # The smallest first, so that the large ones that nothing loads are never downloaded.
        for package in sorted(self._records, key=lambda p: (self._records[p].size or 0, p)):
            if blob := self.offered(package).get(name):
                self.take(package, {name: blob})
                return True
        return False


def _not_in_channel(specs: Sequence[str], detail: str) -> DunnageError:
    return DunnageError(
        f"{conda.channel_name()} cannot supply {', '.join(specs)}, which a kit needs",
        detail=detail,
        remedy="Add what is missing to the channel, or use conda-forge itself.",
    )


def libraries_of(blob: Blob, fetcher: Fetcher) -> list[str]:
    binary = elf.inspect(fetcher.content.path(blob.digest))
    return [posixpath.basename(each) for each in binary.libraries] if binary else []


def python_runtime(fetcher: Fetcher) -> Prefix:
    cxx = ["libstdcxx"] if host.operating_system() == "linux" else []  # wheels may expect it
    abi = f"cp{MINOR.replace('.', '')}" if sys.version_info >= (3, 13) else "cpython"
    prefix = Prefix([f"python {MINOR}.* *_{abi}", "ca-certificates", *cxx], fetcher)
    wanted = {
        name: blob
        for name, blob in prefix.offered("python").items()
        if name == PYTHON
        or (
            name.startswith(f"{STANDARD_LIBRARY}/")
            and not _UNUSED.fullmatch(name.removeprefix(f"{STANDARD_LIBRARY}/"))
        )
    }
    prefix.take("python", wanted)
    authorities = "ssl/cacert.pem"
    prefix.take("ca-certificates", {authorities: prefix.offered("ca-certificates")[authorities]})
    # With this file, Python ignores PYTHONPATH, PYTHONHOME and the user's packages, however it is
    # started, and the variables still reach the user's own scripts.
    folders = (STANDARD_LIBRARY, f"{STANDARD_LIBRARY}/lib-dynload", SITE_PACKAGES)
    search_path = "".join(f"../{folder}\n" for folder in folders)
    prefix.files[f"{PYTHON}._pth"] = fetcher.content.add_bytes(search_path.encode())
    return prefix
