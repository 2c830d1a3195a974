"""Builds a kit as an OCI image layout with a minimal base system, using no container tool."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dunnage import host
from dunnage.archive.content_store import Blob
from dunnage.kit.runtime import SITE_PACKAGES, Prefix
from dunnage.kit.tarballs import KitTree, below, gzipped, tar_of
from dunnage.oci.manifests import REF_NAME, Descriptor, compact_json
from dunnage.sources.bundles import Bundle, cached
from dunnage.sources.downloads import reporting
from dunnage.sources.fetcher import Fetcher
from dunnage.version import __version__

_TAG = re.sub(r"[^\w.-]", "-", __version__)
NAME = f"docker.io/library/dunnage:{_TAG}"
_FOLDER = "opt/dunnage"
_USER = 65532  # the usual number of "nonroot"
_HOME = "home/dunnage"
_AUTHORITIES = "etc/ssl/certs/ca-certificates.crt"
_COMMANDS = ("bash", "coreutils", "grep", "sed")
# Later builds of the C library need a newer processor.
_GLIBC = 34
_SYSROOTS = {"amd64": "sysroot_linux-64", "arm64": "sysroot_linux-aarch64"}
_IN_SYSROOT = re.compile(
    r"[^/]+/sysroot/(?:usr/)?lib(?:64)?/(ld-linux[\w.-]+|locale/C\.utf8/.+"
    r"|lib(?:c|m|dl|rt|pthread|resolv|util|anl|mvec|nss_files|nss_dns)\.so\.\d+)"
)
_LINKS = {
    "bin": "usr/bin",
    "lib": "usr/lib",
    "lib64": "usr/lib",
    "usr/lib64": "lib",
    "usr/bin/sh": "bash",
    "etc/ssl/cert.pem": "certs/ca-certificates.crt",
}
_SETTINGS = {
    "etc/passwd": f"root:x:0:0::/root:/bin/sh\ndunnage:x:{_USER}:{_USER}::/{_HOME}:/bin/sh\n",
    "etc/group": f"root:x:0:\ndunnage:x:{_USER}:\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "etc/hosts": "127.0.0.1 localhost\n::1 localhost\n",
}
# The home is open to group 0, for clusters that choose the user's number themselves.
_FOLDERS = {"tmp": (0o1777, 0), "root": (0o700, 0), _HOME: (0o770, _USER)}
_MOUNT_POINTS = dict.fromkeys(("dev", "proc", "sys"), (0o755, 0))
_OWN_CODE = re.compile(rf"python/{re.escape(SITE_PACKAGES)}/dunnage[/-]")
_MEDIA = "application/vnd.oci.image"


def image_layout(kit: Mapping[str, Blob], glibc: int, fetcher: Fetcher) -> dict[str, Blob]:
    """Build the image. `glibc` is the lowest minor version of glibc that the kit needs."""
    content = fetcher.content
    blobs: list[Blob] = []

    def described(blob: Blob, kind: str) -> dict[str, Any]:
        blobs.append(blob)
        return Descriptor.of(f"{_MEDIA}.{kind}", blob).as_json()

    def document(data: Any) -> Blob:
        return content.add_bytes(compact_json(data))

    # A new dunnage is then a small layer to build and to push.
    own = {name: blob for name, blob in kit.items() if _OWN_CODE.match(name)}
    rest = {name: blob for name, blob in kit.items() if name not in own}
    trees = (_system(glibc, fetcher), KitTree(below(_FOLDER, rest)), KitTree(below(_FOLDER, own)))
    layers, diff_ids = zip(*(_layer(tree, fetcher) for tree in trees), strict=True)
    platform = {"architecture": host.architecture(), "os": "linux"}
    rootfs = {"type": "layers", "diff_ids": diff_ids}
    config = document(platform | {"config": _configuration(), "rootfs": rootfs})
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_MEDIA}.manifest.v1+json",
        "config": described(config, "config.v1+json"),
        "layers": [described(layer, "layer.v1.tar+gzip") for layer in layers],
    }
    names = {REF_NAME: _TAG, "io.containerd.image.name": NAME}
    listed = described(document(manifest), "manifest.v1+json")
    index = {
        "schemaVersion": 2,
        "mediaType": f"{_MEDIA}.index.v1+json",
        "manifests": [listed | {"platform": platform, "annotations": names}],
    }
    for_docker_load = {
        "Config": _entry(config),
        "RepoTags": [f"dunnage:{_TAG}"],
        "Layers": [_entry(layer) for layer in layers],
    }
    return {_entry(blob): blob for blob in blobs} | {
        "oci-layout": document({"imageLayoutVersion": "1.0.0"}),
        "index.json": document(index),
        "manifest.json": document([for_docker_load]),
    }


def _entry(blob: Blob) -> str:
    return f"blobs/sha256/{blob.digest}"


def _configuration() -> dict[str, Any]:
    return {
        "User": f"{_USER}:{_USER}",
        "Env": [f"PATH=/{_FOLDER}/bin:/usr/bin", f"HOME=/{_HOME}", "LANG=C.UTF-8"],
        "Entrypoint": [f"/{_FOLDER}/bin/dunnage"],
        "WorkingDir": f"/{_HOME}",
        "Labels": {
            "org.opencontainers.image.title": "dunnage",
            "org.opencontainers.image.version": __version__,
        },
    }


def _layer(tree: KitTree, fetcher: Fetcher) -> tuple[Blob, str]:
    """The layer, and the digest of its plain tar."""
    plain = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in tar_of(tree, fetcher.content):
            plain.update(chunk)
            yield chunk

    def write() -> Bundle:
        blob = fetcher.content.add(gzipped(reporting(hashed(), "writing a layer", None, fetcher)))
        return Bundle(files={f"sha256:{plain.hexdigest()}": blob})

    digests = {name: blob.digest for name, blob in sorted(tree.files.items())}
    key = ("image layer", digests, dict(tree.links), dict(tree.folders))
    ((diff_id, layer),) = cached(key, write, fetcher).files.items()
    return layer, diff_id


def _system(glibc: int, fetcher: Fetcher) -> KitTree:
    sysroot = _SYSROOTS[host.architecture()]
    version = f"=2.{_GLIBC}" if glibc <= _GLIBC else f">=2.{glibc}"
    prefix = Prefix([*_COMMANDS, "ca-certificates"], fetcher)
    for package in _COMMANDS:
        offered = prefix.offered(package)
        commands = (name for name in offered if re.fullmatch(r"bin/(?!bashbug)[^/]+", name))
        prefix.take(package, {name: offered[name] for name in commands})
    prefix.add_alone(sysroot + version)
    found = ((_IN_SYSROOT.fullmatch(name), blob) for name, blob in prefix.offered(sysroot).items())
    prefix.take(sysroot, {f"lib/{match[1]}": blob for match, blob in found if match})
    prefix.take("ca-certificates", {})
    packages = {name: each.file_name for name, each in sorted(prefix.used.items())}
    texts = _SETTINGS | {"usr/share/conda-packages.json": json.dumps(packages, indent=2)}
    files = {
        **below("usr", prefix.files),
        **{name: fetcher.content.add_bytes(text.encode()) for name, text in texts.items()},
        _AUTHORITIES: prefix.offered("ca-certificates")["ssl/cacert.pem"],
    }
    files = {name: blob for name, blob in files.items() if name not in _LINKS}
    return KitTree(files, _LINKS, _FOLDERS | _MOUNT_POINTS)
