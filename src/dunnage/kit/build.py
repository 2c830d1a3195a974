"""Collects the files of a kit from the running dunnage. A kit needs no Python and no network."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path

from dunnage import host
from dunnage.archive import frames
from dunnage.archive.content_store import Blob, ContentStore
from dunnage.errors import DunnageError
from dunnage.events import Note
from dunnage.kit.distributions import Distributions, files_of, required_by
from dunnage.kit.image import image_layout
from dunnage.kit.runtime import PYTHON, SITE_PACKAGES, Prefix, libraries_of, python_runtime
from dunnage.kit.tarballs import below
from dunnage.process.capture import capture
from dunnage.sources import conda, elf
from dunnage.sources.builtin_tools import HELPERS, helper_tool
from dunnage.sources.bundles import Bundle, cached
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.tools import fetch_tool
from dunnage.version import __version__

# A script in the kit's `bin/`. It finds the kit relative to itself, so the kit can be moved.
# conda's OpenSSL looks for authorities where it was built, so it has to be told.
_LAUNCHER = """\
#!/bin/sh
self=$0
case $self in */*) ;; *) self=./$self ;; esac
while [ -h "$self" ]; do
    target=$(readlink "$self") || exit 1
    case $target in /*) self=$target ;; *) self=${self%/*}/$target ;; esac
done
kit=$(CDPATH= cd -P -- "${self%/*}/.." && pwd) || exit 1
case $kit in *:*) ;; *)
    case :$PATH: in *:"$kit/bin":*) ;; *) export PATH="${PATH:+$PATH:}$kit/bin" ;; esac
esac
if [ -z "$SSL_CERT_FILE$SSL_CERT_DIR" ]; then
    for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt \\
        /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem "$kit/python/ssl/cacert.pem"; do
        if [ -s "$bundle" ]; then export SSL_CERT_FILE="$bundle"; break; fi
    done
fi
exec "$kit/python/@PYTHON@" -c @CODE@ "$@"
"""
_SMOKE_TEST = """
import importlib.metadata, ssl
import dunnage.cli, dunnage.verbs.deploy, httpx, jsonschema, rattler
import dunnage.network.transport, socks, websocket
from dunnage.protocol.plugins import PROTOCOL
for entry in importlib.metadata.entry_points(group=f"dunnage.kinds.v{PROTOCOL}"):
    entry.load()
"""
# Generated classes that load on demand, and that dunnage never asks for.
_NEVER_IMPORTED = re.compile(r".*/kubernetes/client/(api|models)/(?!__init__).*")
# A hash takes the place of the source's time, which no archive or copy has to keep.
_COMPILE = """
import json, py_compile, sys
for source, name, output in json.load(sys.stdin):
    mode = py_compile.PycInvalidationMode.CHECKED_HASH
    py_compile.compile(source, output, name, invalidation_mode=mode, quiet=2)
"""


def check_platform(platform: str, image: bool) -> None:
    here = host.this_platform()
    if platform.startswith("windows"):
        raise DunnageError("there is no kit for Windows", remedy="Use the Linux kit under WSL.")
    if platform != here:
        raise DunnageError(
            f"cannot build a kit for {platform} on {here}",
            detail="A kit takes dunnage's compiled dependencies from the running installation.",
            remedy=f"Install dunnage on {platform}, in a container if need be, and build it there.",
        )
    if image and here not in ("linux/amd64", "linux/arm64"):
        raise DunnageError(
            f"cannot build the image on {here}", remedy="Build it on Linux, or leave out --image."
        )
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise DunnageError(
            "cannot build a kit from a free-threaded Python", remedy="Use an ordinary one."
        )


def kit_image(fetcher: Fetcher) -> dict[str, Blob]:
    """The running dunnage as an OCI layout. It is built again only when dunnage changes."""
    check_platform(host.this_platform(), image=True)
    # What goes into the kit is no part of the caller's lock.
    own = Fetcher(cache=fetcher.cache, scratch=fetcher.scratch, emit=fetcher.emit)
    distributions = required_by(["dunnage"], {})
    installed = {name: each.read_text("RECORD") for name, each in distributions.items()}
    code = {
        name: blob.digest for name, blob in files_of(distributions["dunnage"], own.content).items()
    }

    def build() -> Bundle:
        return Bundle(files=image_layout(*gather(distributions, own), own))

    return cached(
        ("kit image", PYTHON, conda.channel_name(), installed, code), build, fetcher
    ).files


def gather(distributions: Distributions, fetcher: Fetcher) -> tuple[dict[str, Blob], int]:
    """Return the kit's files, and the lowest minor version of glibc that they need."""
    content, platform = fetcher.content, host.this_platform()
    fetcher.emit(Note(text=f"Taking Python and the tools from {conda.channel_name()}"))
    runtime = python_runtime(fetcher)
    tools = [
        fetch_tool(helper_tool(name), platform=platform, base=Path(), fetcher=fetcher)
        for name, helper in HELPERS.items()
        if helper.in_kit
    ]
    fetcher.emit(Note(text=f"Compiling dunnage and {len(distributions) - 1} other distributions"))
    groups = [dict(runtime.files)]
    groups += [below(SITE_PACKAGES, files_of(each, content)) for each in distributions.values()]
    python = {name: blob for group in groups for name, blob in group.items()}
    glibc = _take_libraries(python, runtime, fetcher)
    python |= runtime.files

    bare = content.folder(runtime.files) / PYTHON
    for compiled in frames.in_order(partial(byte_code, each, bare, fetcher) for each in groups):
        python |= compiled
    _smoke_test(python, fetcher)

    files = below("python", python) | _launchers(distributions, content)
    for tool in tools:
        files |= tool.files
    summary = {
        "dunnage": __version__,
        "platform": platform,
        "glibc": f"2.{glibc}" if glibc else None,
        "tools": {tool.name: tool.version for tool in tools},
        "conda": {
            each.file_name: conda.digest_of(each) for _, each in sorted(runtime.used.items())
        },
        "distributions": {name: each.version for name, each in distributions.items()},
    }
    files[host.KIT_FILE] = content.add_bytes(json.dumps(summary, indent=2).encode() + b"\n")
    return files, glibc


def _take_libraries(files: Mapping[str, Blob], runtime: Prefix, fetcher: Fetcher) -> int:
    """Add the shared libraries that wheels load, and return the glibc version they need."""
    own = {posixpath.basename(name) for name in files}
    glibc = 0
    for name, blob in files.items():
        if name == PYTHON or re.search(r"\.so(\.|$)", name):
            for library in libraries_of(blob, fetcher):
                if library not in own and not runtime.take_library(library):
                    raise DunnageError(
                        f"{name.removeprefix(SITE_PACKAGES + '/')} needs this machine's {library}",
                        remedy="Install dunnage from wheels in a virtual environment, on a system "
                        "with glibc, and build the kit from there.",
                    )
            with elf.mapped(fetcher.content.path(blob.digest)) as data:
                glibc = max([glibc, *map(int, re.findall(rb"GLIBC_2\.(\d+)\0", data))])
    return glibc


def _smoke_test(python: Mapping[str, Blob], fetcher: Fetcher) -> None:
    """Start the kit's Python, so that a missing dependency shows before the air gap."""
    store = ContentStore(fetcher.scratch / "trial")
    for blob in python.values():
        store.adopt(fetcher.content, blob.digest)
    run_python(store.folder(python) / PYTHON, _SMOKE_TEST, "", failure="the kit would not start")


def _launchers(distributions: Distributions, content: ContentStore) -> dict[str, Blob]:
    """Return the scripts in `bin/`: for dunnage, and for the commands of its plugins."""
    incidental = required_by(["dunnage"], distributions).keys() - {"dunnage"}
    return {
        f"bin/{entry.name}": content.add_bytes(_launcher(entry))
        for name, distribution in distributions.items()
        if name not in incidental
        for entry in distribution.entry_points.select(group="console_scripts")
    }


def _launcher(entry: EntryPoint) -> bytes:
    code = (
        f"import pkgutil, sys; sys.argv[0] = {entry.name!r}; "
        f"sys.exit(pkgutil.resolve_name('{entry.module}:{entry.attr}')())"
    )
    return _LAUNCHER.replace("@PYTHON@", PYTHON).replace("@CODE@", shlex.quote(code)).encode()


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
