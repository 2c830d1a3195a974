"""`dunnage kit`: packs dunnage as one file, for a machine with no Python and no network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from dunnage import disk, host
from dunnage.events import Emit, Note, ignore
from dunnage.kit.build import check_platform, gather
from dunnage.kit.distributions import required_by
from dunnage.kit.image import image_layout
from dunnage.kit.plugins import find_plugin
from dunnage.kit.tarballs import KitTree, below, gzipped, tar_of
from dunnage.packager.options import StrPath, explaining_os_errors
from dunnage.packager.settings import FetchSettings
from dunnage.protocol.plugins import installed_plugins
from dunnage.sources.downloads import reporting
from dunnage.version import __version__

_FOLDER = "dunnage-kit"


@explaining_os_errors()
def build_kit(
    output: StrPath = ".",
    *,
    image: bool = False,
    plugins: Sequence[StrPath] = (),
    platform: str | None = None,
    tmpdir: StrPath | None = None,
    on_event: Emit = ignore,
) -> Path:
    """Write the kit as the file `output`, or in it if it is a directory, and return its path."""
    check_platform(platform or host.this_platform(), image)
    target = _target(str(output), image)
    settings = FetchSettings(on_event, tmpdir)
    with settings.scratch() as scratch:
        fetcher = settings.fetcher(scratch)
        kinds = {kind: each.distribution for kind, each in installed_plugins().items()}
        found = [find_plugin(str(each), fetcher.scratch, kinds) for each in plugins]
        given = {str(canonicalize_name(each.name)): each for each in found}
        distributions = required_by(["dunnage", *given], given)
        target.parent.mkdir(parents=True, exist_ok=True)
        with disk.replacing(target, mode=0o644) as stream:
            files, glibc = gather(distributions, fetcher)
            if image:
                stream.writelines(
                    tar_of(KitTree(image_layout(files, glibc, fetcher)), fetcher.content)
                )
            else:
                plain = tar_of(KitTree(below(_FOLDER, files)), fetcher.content)
                stream.writelines(gzipped(reporting(plain, "writing the kit", None, fetcher)))
    if glibc and not image:
        on_event(Note(text=f"It runs on {host.this_platform()} with glibc 2.{glibc} or later"))
    return target


def _target(output: str, image: bool) -> Path:
    path = host.typed_path(output).absolute()
    if not (path.is_dir() or output.endswith("/")):
        return path
    stem = f"{__version__}-{host.this_platform().replace('/', '-')}"
    return path / (f"dunnage-image-{stem}.tar" if image else f"dunnage-kit-{stem}.tar.gz")
